//! Adds what sidecars reported to each revision's evidence and findings.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{CheckerRolloutStatus, Counts, FindingRecord, Mode, Period, RevisionStatus, StageRef};

use crate::cluster::Cluster;
use crate::evidence::findings::{self, ViolationOrigin};
use crate::evidence::{PodTally, ReportedChecks, Uncounted, evidence_in, spread};
use crate::memory::RolloutMemory;
use crate::model::{Role, Rollout};
use crate::stages::revisions::accepts_reports;
use crate::{experience, health};

/// The stage name for violations that were in flight when an edit removed their stage.
const REMOVED_STAGE: &str = "removed-stage";

impl Rollout<'_> {
    /// Recently retired revisions are included, since their last violations may still have been in flight.
    pub(crate) fn account(
        &self,
        status: &mut CheckerRolloutStatus,
        memory: &mut RolloutMemory,
        reports: &BTreeMap<String, ReportedChecks>,
        cluster: &dyn Cluster,
        now: Timestamp,
    ) -> Vec<(Role, String, Counts)> {
        memory.cursors.tidy(status, cluster);
        let running = [(Role::Newest, &mut status.newest), (Role::Incumbent, &mut status.incumbent)];
        let running = running.into_iter().filter_map(|(role, revision)| Some((Some(role), revision.as_mut()?)));
        let mut counted = Vec::new();
        let nothing = ReportedChecks::default();
        for (role, revision) in running.chain(
            status
                .retired
                .iter_mut()
                .filter(|revision| accepts_reports(revision, now))
                .map(|revision| (None, revision)),
        ) {
            let reported = reports.get(&revision.assignment).unwrap_or(&nothing);
            // The stages that the revision has entered in each namespace, each with the highest mode that it allows.
            let mut stages = BTreeMap::<String, Vec<StageRef>>::new();
            for stage in self.plan.stages().iter().filter(|stage| revision.visit(&stage.id).is_some()) {
                let mode =
                    self.mode_in(stage, revision, cluster).filter(|_| role.is_some() && status.removed_at.is_none());
                let allowed = StageRef { mode: mode.unwrap_or(Mode::Shadow), ..stage.id.clone() };
                stages.entry(stage.id.namespace.clone()).or_default().push(allowed);
            }
            for namespace in revision.evidence.iter().map(|evidence| &evidence.namespace) {
                let gone =
                    || vec![StageRef { name: REMOVED_STAGE.into(), namespace: namespace.clone(), mode: Mode::Shadow }];
                stages.entry(namespace.clone()).or_insert_with(gone);
            }
            for stages in stages.values() {
                let Some(last) = stages.last() else { continue };
                let findings = &mut status.findings;
                let mut counts = Counts::default();
                for report in reported.tallies.iter().filter(|report| report.namespace == last.namespace) {
                    // A violation raised in Shadow stays so after a promotion, and a sidecar cannot claim a higher mode.
                    let stage = stages.iter().rfind(|stage| stage.mode == report.tally.mode).unwrap_or(last);
                    let stage = StageRef { mode: report.tally.mode.min(stage.mode), ..stage.clone() };
                    counts += self.account_tally(report, stage, revision, findings, memory, now);
                }
                let counts = self.account_checks(last, counts, revision, reported, now);
                counted
                    .extend(role.filter(|_| last.name != REMOVED_STAGE).map(|role| (role, last.name.clone(), counts)));
            }
        }
        counted
    }

    /// Counts what is new in one pod's tally, and puts it in a finding of `stage`.
    fn account_tally(
        &self,
        report: &PodTally,
        stage: StageRef,
        revision: &mut RevisionStatus,
        findings: &mut Vec<FindingRecord>,
        memory: &mut RolloutMemory,
        now: Timestamp,
    ) -> Counts {
        let evidence = evidence_in(revision, &report.namespace);
        let new = Uncounted::take(memory.cursors.cursor_of(evidence, report), &report.tally);
        new.add_to(evidence);
        let source = ViolationOrigin { prefix: self.name, revision, stage, report };
        let name = findings::record(findings, &source, &new, now);
        match findings.iter().rfind(|finding| Some(&finding.name) == name.as_ref()) {
            Some(finding) if new.violations > 0 => memory.samples.add(&finding.name, report, new.violations),
            Some(finding) => memory.samples.refill(finding, report),
            None => {}
        }
        memory.cursors.cursor_of(evidence_in(revision, &report.namespace), report).finding = name;
        new.counts()
    }

    /// Counts all else that came from the namespace of `stage`. Returns that together with what was `tallied`.
    fn account_checks(
        &self,
        stage: &StageRef,
        tallied: Counts,
        revision: &mut RevisionStatus,
        reported: &ReportedChecks,
        now: Timestamp,
    ) -> Counts {
        let namespace = &stage.namespace;
        let gate = &self.plan.gate_of(&stage.name);
        let activity = reported.activity.get(namespace);
        if let Some(activity) = activity {
            experience::record(revision, namespace, activity, now);
            health::record_activity(revision, namespace, activity, gate, now);
        }
        let mut counted = Counts { violations: 0, ..reported.checks.get(namespace).copied().unwrap_or_default() };
        let evidence = evidence_in(revision, namespace);
        evidence.checks += counted;
        spread::record(evidence, counted.passed, gate, now);
        counted += tallied;
        let mut seen = counted;
        seen += Counts { passed: activity.map_or(0, |activity| activity.repeats), ..Counts::default() };
        let unproving = reported.unproving.get(namespace).copied().unwrap_or_default();
        if seen != Counts::default() || unproving > 0 {
            let inconclusive = reported.inconclusive.get(namespace).cloned().unwrap_or_default();
            let new = Period { since: Time(now), checks: seen, unproving, inconclusive };
            health::record_checks(&mut evidence.health, new, gate);
        }
        if counted.passed > 0 || counted.violations > 0 || counted.errors > 0 {
            evidence.first_check_at.get_or_insert(Time(now));
        }
        counted
    }
}
