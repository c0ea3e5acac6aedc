//! The stage machine of one checker.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{CheckerRolloutSpec, CheckerRolloutStatus, Counts, Mode, Plan, RevisionStatus, Stage, StageRef};

use crate::cluster::Cluster;
use crate::evidence::{Intake, count, evidence_in, trial};
use crate::findings::{self, Source};
use crate::pace::Pace;
use crate::waiting::{Candidate, headline};

/// A CheckerRollout, less its status.
pub struct Rollout<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub uid: &'a str,
    pub generation: i64,
    pub spec: &'a CheckerRolloutSpec,
    pub plan: &'a Plan,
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

/// A revision runs in a stage's namespace.
#[derive(Debug)]
pub struct Placement<'a> {
    pub role: Role,
    pub revision: &'a RevisionStatus,
    pub stage: &'a Stage,
    /// The stage's, unless the namespace allows only Shadow.
    pub mode: Mode,
}

pub fn revisions(status: &CheckerRolloutStatus) -> impl Iterator<Item = (Role, &RevisionStatus)> {
    let newest = status.newest.iter().map(|revision| (Role::Newest, revision));
    newest.chain(status.incumbent.iter().map(|revision| (Role::Incumbent, revision)))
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
        status.newest.iter_mut().chain(&mut status.incumbent).for_each(|revision| self.follow_plan(revision, now));
        findings::review(&mut status.findings, self.plan, cluster, now);
        let counted = self.absorb(status, intake, cluster, now);
        findings::cap(status);
        self.follow_spec(status, now);
        self.promote(status, pace, cluster, now);
        if self.incumbent_stages(status).next().is_none() {
            status.incumbent = None;
        }
        counted
    }

    /// Where the revisions of `status` may run now.
    pub fn placements(&self, status: &'a CheckerRolloutStatus, cluster: &dyn Cluster) -> Vec<Placement<'a>> {
        let newest =
            status.newest.iter().flat_map(|revision| self.reached(revision).map(move |stage| (revision, stage)));
        let newest = newest.map(|(revision, stage)| (Role::Newest, revision, stage));
        let incumbent = self.incumbent_stages(status).map(|(revision, stage)| (Role::Incumbent, revision, stage));
        let allowed = newest.chain(incumbent).filter_map(|(role, revision, stage)| {
            let mode = cluster.consent(&stage.id.namespace)?.grant(self.namespace, stage.id.mode)?;
            Some(Placement { role, revision, stage, mode })
        });
        allowed.collect()
    }

    /// For each namespace that a revision has reached, the last stage there that it entered.
    fn reached(&self, revision: &RevisionStatus) -> impl Iterator<Item = &'a Stage> + use<'a> {
        let entered = self.plan.stages().iter().take(self.plan.index_of(&revision.stage).map_or(0, |index| index + 1));
        entered.map(|stage| (&stage.id.namespace, stage)).collect::<BTreeMap<_, _>>().into_values()
    }

    fn paging(&self, revision: &RevisionStatus) -> impl Iterator<Item = &'a Stage> + use<'a> {
        self.reached(revision).filter(|stage| stage.id.mode == Mode::Alerting)
    }

    /// Where the incumbent pages and its successor does not yet.
    fn incumbent_stages<'s>(
        &self,
        status: &'s CheckerRolloutStatus,
    ) -> impl Iterator<Item = (&'s RevisionStatus, &'a Stage)> {
        let relieved: Vec<_> = status.newest.iter().flat_map(|newest| self.paging(newest)).collect();
        let paging =
            status.incumbent.iter().flat_map(|revision| self.paging(revision).map(move |stage| (revision, stage)));
        paging.filter(move |(_, stage)| relieved.iter().all(|taken| taken.id.namespace != stage.id.namespace))
    }

    /// After an edit of the stages. A revision whose stage has changed goes to the one after the last that it passed,
    /// so no edit makes a checker page that has passed no gate.
    fn follow_plan(&self, revision: &mut RevisionStatus, now: Timestamp) {
        if self.plan.index_of(&revision.stage).is_some_and(|index| index == 0 || !revision.passed.is_empty()) {
            return;
        }
        let stages = self.plan.stages();
        let same_place = |a: &StageRef, b: &StageRef| a.name == b.name && a.namespace == b.namespace;
        let passed =
            stages.iter().rposition(|stage| revision.passed.iter().any(|passed| same_place(passed, &stage.id)));
        let index = passed.map_or(0, |index| (index + 1).min(stages.len() - 1));
        (revision.stage, revision.entered_at) = (stages[index].id.clone(), Time(now));
        revision.passed.retain(|passed| stages.iter().any(|stage| same_place(passed, &stage.id)));
    }

    fn follow_spec(&self, status: &mut CheckerRolloutStatus, now: Timestamp) {
        let is_wanted = |revision: &mut RevisionStatus| revision.revision == self.spec.revision;
        let mut newest = status.newest.take_if(is_wanted).unwrap_or_else(|| {
            let restored = status.incumbent.take_if(is_wanted);
            let progress = |revision: &RevisionStatus| self.plan.index_of(&revision.stage);
            if let Some(outgoing) = status.newest.take()
                && status.incumbent.as_ref().is_none_or(|incumbent| progress(incumbent) <= progress(&outgoing))
            {
                status.incumbent = Some(RevisionStatus { waiting: None, ..outgoing });
            }
            restored.unwrap_or_else(|| self.first_stage(now))
        });
        // Prose can change within a revision.
        newest.program.clone_from(&self.spec.program);
        status.newest = Some(newest);
    }

    fn first_stage(&self, now: Timestamp) -> RevisionStatus {
        RevisionStatus {
            revision: self.spec.revision.clone(),
            assignment: format!("{}.{}", self.uid, self.generation),
            selector: self.spec.selector.clone(),
            program: self.spec.program.clone(),
            stage: self.plan.stages()[0].id.clone(),
            entered_at: Time(now),
            passed: Vec::new(),
            waiting: None,
            evidence: Vec::new(),
        }
    }

    fn absorb(
        &self,
        status: &mut CheckerRolloutStatus,
        intake: &BTreeMap<String, Intake>,
        cluster: &dyn Cluster,
        now: Timestamp,
    ) -> Vec<(Role, String, Counts)> {
        let mut counted = Vec::new();
        for (role, revision) in [(Role::Newest, &mut status.newest), (Role::Incumbent, &mut status.incumbent)] {
            let Some(revision) = revision else { continue };
            let intake = intake.get(&revision.assignment);
            for stage in self.reached(revision) {
                let namespace = &stage.id.namespace;
                let mut checks = Counts::default();
                if let Some(reported) = intake.and_then(|intake| intake.checks.get(namespace)) {
                    checks = Counts { violations: 0, ..*reported };
                    evidence_in(revision, namespace).checks += checks;
                }
                for report in
                    intake.iter().flat_map(|intake| &intake.tallies).filter(|tally| tally.namespace == *namespace)
                {
                    let new = count(evidence_in(revision, namespace), report);
                    checks += Counts { violations: new.violations, inconclusive: new.withdrawn, ..Counts::default() };
                    // What was raised in Shadow stays so after a promotion, and no sidecar can claim more than its stage.
                    let stage = StageRef { mode: report.tally.mode.min(stage.id.mode), ..stage.id.clone() };
                    findings::record(
                        &mut status.findings,
                        &Source { prefix: self.name, revision, stage, pod: &report.pod },
                        &new,
                        now,
                    );
                }
                counted.push((role, stage.id.name.clone(), checks));
            }
            for evidence in &mut revision.evidence {
                evidence.cursors.retain(|cursor| cluster.may_report(&cursor.pod_uid));
            }
        }
        counted
    }

    fn promote(&self, status: &mut CheckerRolloutStatus, pace: &mut Pace, cluster: &dyn Cluster, now: Timestamp) {
        let Some(revision) = &mut status.newest else { return };
        let Some(index) = self.plan.index_of(&revision.stage) else { return };
        let mut waiting = |revision: &RevisionStatus, index| {
            let (findings, namespace) = (&status.findings, &revision.stage.namespace);
            let subject = format!("{} {namespace}", revision.assignment);
            let checks_per_second = pace.observe(&subject, trial(revision, findings, namespace).checks, now);
            Candidate { revision, findings, home: self.namespace, cluster, checks_per_second, now }
                .waiting(self.plan, index)
        };
        revision.waiting = waiting(revision, index);
        if let Some(next) = self.plan.stages().get(index + 1).filter(|_| revision.waiting.is_none()) {
            let left = std::mem::replace(&mut revision.stage, next.id.clone());
            revision.passed.retain(|passed| passed.name != left.name);
            revision.passed.push(left);
            revision.entered_at = Time(now);
            revision.waiting = waiting(revision, index + 1);
        }
    }
}

/// Whether the change is worth a write at once. Counts alone can wait.
pub fn is_decision(stored: &CheckerRolloutStatus, current: &CheckerRolloutStatus) -> bool {
    let outline = |status: &'_ CheckerRolloutStatus| {
        let revisions = revisions(status).map(|(role, revision)| {
            (
                role,
                revision.assignment.clone(),
                revision.stage.clone(),
                revision.waiting.as_ref().map(|hold| headline(hold.reason, &hold.message)),
            )
        });
        let findings = status.findings.iter().map(|finding| {
            (finding.name.clone(), finding.status.phase, finding.verdict, finding.status.violations == 0)
        });
        (status.observed_generation, revisions.collect::<Vec<_>>(), findings.collect::<Vec<_>>())
    };
    outline(stored) != outline(current)
}
