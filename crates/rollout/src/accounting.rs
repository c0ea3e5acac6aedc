//! Adds what sidecars reported to each revision's evidence and findings.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{CheckerRolloutStatus, Counts, FindingRecord, Mode, Period, RevisionStatus, StageRef};

use crate::cluster::Cluster;
use crate::evidence::findings::{self, ViolationOrigin};
use crate::evidence::{ReportedChecks, count, cursor_of, evidence_in};
use crate::health;
use crate::model::{Role, Rollout};
use crate::stages::revisions::accepts_reports;

/// The stage name for violations that were in flight when an edit removed their stage.
const REMOVED_STAGE: &str = "removed-stage";

impl Rollout<'_> {
    /// Recently retired revisions are included, since their last violations may still have been in flight.
    pub(crate) fn account(
        &self,
        status: &mut CheckerRolloutStatus,
        reports: &BTreeMap<String, ReportedChecks>,
        cluster: &dyn Cluster,
        now: Timestamp,
    ) -> Vec<(Role, String, Counts)> {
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
                let counts = self.account_namespace(last, stages, revision, &mut status.findings, reported, now);
                counted
                    .extend(role.filter(|_| last.name != REMOVED_STAGE).map(|role| (role, last.name.clone(), counts)));
            }
            for evidence in &mut revision.evidence {
                evidence.cursors.retain(|cursor| cluster.may_report(&cursor.pod_uid));
            }
        }
        counted
    }

    /// Counts what came from the namespace of `stages`, of which `last` is the latest.
    fn account_namespace(
        &self,
        last: &StageRef,
        stages: &[StageRef],
        revision: &mut RevisionStatus,
        findings: &mut Vec<FindingRecord>,
        reported: &ReportedChecks,
        now: Timestamp,
    ) -> Counts {
        let namespace = &last.namespace;
        let mut counted = Counts::default();
        if let Some(checks) = reported.checks.get(namespace) {
            counted = Counts { violations: 0, ..*checks };
            evidence_in(revision, namespace).checks += counted;
        }
        for report in reported.tallies.iter().filter(|report| report.namespace == *namespace) {
            let new = count(evidence_in(revision, namespace), report);
            counted += Counts { violations: new.violations, inconclusive: new.withdrawn, ..Counts::default() };
            // A violation raised in Shadow stays so after a promotion, and a sidecar cannot claim a higher mode.
            let stage = stages.iter().rfind(|stage| stage.mode == report.tally.mode).unwrap_or(last);
            let stage = StageRef { mode: report.tally.mode.min(stage.mode), ..stage.clone() };
            let source = ViolationOrigin { prefix: self.name, revision, stage, pod: report.pod.as_deref() };
            let finding = findings::record(findings, &source, &new, now);
            cursor_of(evidence_in(revision, namespace), report).finding = finding;
        }
        let unproving = reported.unproving.get(namespace).copied().unwrap_or_default();
        if counted != Counts::default() || unproving > 0 {
            let evidence = evidence_in(revision, namespace);
            let inconclusive = reported.inconclusive.get(namespace).cloned().unwrap_or_default();
            let new = Period { since: Time(now), checks: counted, unproving, inconclusive };
            health::record_checks(&mut evidence.health, new, &self.plan.gate_of(&last.name));
            if counted.passed > 0 || counted.violations > 0 || counted.errors > 0 {
                evidence.first_check_at.get_or_insert(Time(now));
            }
        }
        counted
    }
}
