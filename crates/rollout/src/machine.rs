//! The stage machine of one checker.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{
    CheckerRolloutSpec, CheckerRolloutStatus, CloseReason, Counts, Mode, Phase, Plan, Requests, RevisionStatus, Stage,
};

use crate::cluster::{Cluster, Leave};
use crate::evidence::{Intake, trial};
use crate::pace::Pace;
use crate::route::{self, Entry};
use crate::waiting::Candidate;
use crate::{findings, quarantine};

/// A CheckerRollout, less its status.
pub struct Rollout<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub uid: &'a str,
    pub generation: i64,
    pub spec: &'a CheckerRolloutSpec,
    pub plan: &'a Plan,
    /// Whether its bundle has this checker, as it is in `spec`. That is not known while the bundle is invalid.
    pub is_wanted: Option<bool>,
    /// `None` if there is no bundle.
    pub requests: Option<&'a Requests>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Newest,
    Incumbent,
}

impl Role {
    pub fn as_label(self) -> &'static str {
        match self {
            Role::Newest => "newest",
            Role::Incumbent => "incumbent",
        }
    }
}

/// Those that are not retired.
pub fn revisions(status: &CheckerRolloutStatus) -> impl Iterator<Item = (Role, &RevisionStatus)> {
    let newest = status.newest.iter().map(|revision| (Role::Newest, revision));
    newest.chain(status.incumbent.iter().map(|revision| (Role::Incumbent, revision)))
}

pub fn all_revisions(status: &CheckerRolloutStatus) -> impl Iterator<Item = &RevisionStatus> {
    status.newest.iter().chain(&status.incumbent).chain(&status.retired)
}

impl<'a> Rollout<'a> {
    /// Brings `status` up to `now`. `intake` is by assignment. Gives the checks that it counted, by role and stage.
    pub fn step(
        &self,
        status: &mut CheckerRolloutStatus,
        pace: &mut Pace,
        intake: &BTreeMap<String, Intake>,
        cluster: &dyn Cluster,
        now: Timestamp,
    ) -> Vec<(Role, String, Counts)> {
        // Kubernetes stores whole seconds, and a status must equal itself once stored.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        status.observed_generation = Some(self.generation);
        self.follow_bundle(status, now);
        findings::take_verdicts(&mut status.findings, cluster);
        let is_running = status.removed_at.is_none();
        if is_running {
            // Failure is judged first, and again once an edit has chosen who runs.
            self.review_revisions(status, cluster, now);
            self.follow_spec(status, now);
            self.requests.into_iter().for_each(|requests| quarantine::obey(status, requests, now));
            self.review_revisions(status, cluster, now);
        }
        self.close_findings(status, cluster, now);
        let counted = self.absorb(status, intake, cluster, now);
        findings::cap(status);
        if is_running {
            self.watch(status, cluster, now);
            self.promote(status, pace, cluster, now);
            self.relieve_incumbent(status, now);
        }
        self.headline(status, cluster);
        counted
    }

    fn review_revisions(&self, status: &mut CheckerRolloutStatus, cluster: &dyn Cluster, now: Timestamp) {
        for revision in status.newest.iter_mut().chain(&mut status.incumbent) {
            self.follow_plan(revision, cluster, now);
            quarantine::judge(revision, &status.findings, self.plan, now);
            revision.proven &= revision.quarantine.is_none();
        }
    }

    fn follow_plan(&self, revision: &mut RevisionStatus, cluster: &dyn Cluster, now: Timestamp) {
        let hash = revision.revision.clone();
        let entry = |stage: &Stage| match stage.needs_approval {
            true if self.plan.paused => Entry::Barred,
            true => self.leave(stage, &hash, cluster).map_or(Entry::Barred, |leave| Entry::Approved(leave.approval)),
            false if self.plan.paused && stage.id.mode == Mode::Alerting => Entry::Barred,
            false => Entry::Free,
        };
        route::follow(self.plan, revision, entry, now);
    }

    pub(crate) fn leave(&self, stage: &Stage, revision: &str, cluster: &dyn Cluster) -> Option<Leave> {
        cluster.approval(&stage.id, self.namespace, &self.spec.bundle, revision)
    }

    fn close_findings(&self, status: &mut CheckerRolloutStatus, cluster: &dyn Cluster, now: Timestamp) {
        let quarantined = revisions(status).filter(|(_, revision)| revision.quarantine.is_some());
        let quarantined: Vec<String> = quarantined.map(|(_, revision)| revision.assignment.clone()).collect();
        for finding in status.findings.iter_mut().filter(|finding| finding.status.is_open()) {
            let pages = finding.stage.mode == Mode::Alerting;
            let may_page =
                cluster.grant(&finding.stage.namespace, self.namespace, Mode::Alerting) == Some(Mode::Alerting);
            let ends = [
                (!finding.verdict.is_unreviewed(), CloseReason::Reviewed),
                (status.removed_at.is_some(), CloseReason::CheckerRemoved),
                (findings::is_quiet(finding, self.plan, now), CloseReason::Quiet),
                (pages && quarantined.contains(&finding.assignment), CloseReason::Quarantined),
                (pages && !may_page, CloseReason::NoConsent),
            ];
            if let Some((_, reason)) = ends.into_iter().find(|(ended, _)| *ended) {
                finding.status.close(Time(now), reason);
            }
        }
    }

    fn promote(&self, status: &mut CheckerRolloutStatus, pace: &mut Pace, cluster: &dyn Cluster, now: Timestamp) {
        let elsewhere = self.incumbent_shares(status);
        let Some(revision) = &mut status.newest else { return };
        let mut judge = |revision: &RevisionStatus| {
            let (findings, namespace) = (&status.findings, &revision.stage.namespace);
            let subject = format!("{} {namespace}", revision.assignment);
            let checks_per_second = pace.observe(&subject, trial(revision, findings, namespace).checks, now);
            let running = route::shares(self.plan, revision).into_iter().chain(elsewhere.iter().copied());
            Candidate { rollout: self, revision, findings, cluster, checks_per_second, now }
                .judge(running.map(|(stage, _)| stage))
        };
        let mut judgement = judge(revision);
        if let Some(exit) = judgement.exit.take() {
            for visit in revision.visited.iter_mut().filter(|visit| visit.stage == revision.stage) {
                (visit.passed, visit.record, visit.waived_by) =
                    (true, Some(exit.record.clone()), exit.waived_by.clone());
            }
            self.follow_plan(revision, cluster, now);
            judgement = judge(revision);
        }
        (revision.waiting, revision.proven) = (judgement.waiting, judgement.proven);
    }

    fn headline(&self, status: &mut CheckerRolloutStatus, cluster: &dyn Cluster) {
        let placed = self.placements(status, cluster).into_iter().filter(|placed| placed.role == Role::Newest);
        status.mode = placed.map(|placed| placed.mode).max();
        let blind =
            revisions(status).flat_map(|(_, revision)| revision.blindness()).map(|(_, blind)| blind.reason).next();
        status.blind = blind.filter(|_| status.removed_at.is_none());
        status.phase = match &status.newest {
            _ if status.removed_at.is_some() => Phase::Removed,
            Some(newest) if newest.quarantine.is_some() => Phase::Quarantined,
            Some(newest) if self.plan.is_last(&newest.stage) && newest.is_in(&newest.stage) => Phase::Promoted,
            _ => Phase::Climbing,
        };
    }
}
