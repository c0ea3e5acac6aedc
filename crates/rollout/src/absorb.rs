//! Takes what sidecars reported into each revision's evidence and findings.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{CheckerRolloutStatus, Counts, FindingRecord, Mode, RevisionStatus, StageRef};

use crate::cluster::Cluster;
use crate::evidence::{Intake, count, cursor_of, evidence_in};
use crate::findings::{self, Source};
use crate::machine::{Role, Rollout};
use crate::sight;
use crate::succession::is_heard;

/// The stage of violations that were on their way when their own was edited away.
const GONE: &str = "removed-stage";

impl Rollout<'_> {
    /// Retired revisions too: their last violations may have been on the way.
    pub(crate) fn absorb(
        &self,
        status: &mut CheckerRolloutStatus,
        intake: &BTreeMap<String, Intake>,
        cluster: &dyn Cluster,
        now: Timestamp,
    ) -> Vec<(Role, String, Counts)> {
        let running = [(Role::Newest, &mut status.newest), (Role::Incumbent, &mut status.incumbent)];
        let running = running.into_iter().filter_map(|(role, revision)| Some((Some(role), revision.as_mut()?)));
        let (mut counted, nothing) = (Vec::new(), Intake::default());
        for (role, revision) in running.chain(
            status.retired.iter_mut().filter(|revision| is_heard(revision, now)).map(|revision| (None, revision)),
        ) {
            let intake = intake.get(&revision.assignment).unwrap_or(&nothing);
            // The stages that it has entered in each namespace, with the most that each allows.
            let mut stages = BTreeMap::<String, Vec<StageRef>>::new();
            for stage in self.plan.stages().iter().filter(|stage| revision.visit(&stage.id).is_some()) {
                let mode =
                    self.mode_in(stage, revision, cluster).filter(|_| role.is_some() && status.removed_at.is_none());
                let allowed = StageRef { mode: mode.unwrap_or(Mode::Shadow), ..stage.id.clone() };
                stages.entry(stage.id.namespace.clone()).or_default().push(allowed);
            }
            for namespace in revision.evidence.iter().map(|evidence| &evidence.namespace) {
                let gone = || vec![StageRef { name: GONE.into(), namespace: namespace.clone(), mode: Mode::Shadow }];
                stages.entry(namespace.clone()).or_insert_with(gone);
            }
            for stages in stages.values() {
                let Some(last) = stages.last() else { continue };
                let counts = self.absorb_from(last, stages, revision, &mut status.findings, intake, now);
                counted.extend(role.filter(|_| last.name != GONE).map(|role| (role, last.name.clone(), counts)));
            }
            for evidence in &mut revision.evidence {
                evidence.cursors.retain(|cursor| cluster.may_report(&cursor.pod_uid));
            }
        }
        counted
    }

    /// Counts what came from the namespace of `stages`, of which `last` is the latest.
    fn absorb_from(
        &self,
        last: &StageRef,
        stages: &[StageRef],
        revision: &mut RevisionStatus,
        findings: &mut Vec<FindingRecord>,
        intake: &Intake,
        now: Timestamp,
    ) -> Counts {
        let namespace = &last.namespace;
        let mut counted = Counts::default();
        if let Some(reported) = intake.checks.get(namespace) {
            counted = Counts { violations: 0, ..*reported };
            evidence_in(revision, namespace).checks += counted;
        }
        for report in intake.tallies.iter().filter(|report| report.namespace == *namespace) {
            let new = count(evidence_in(revision, namespace), report);
            counted += Counts { violations: new.violations, inconclusive: new.withdrawn, ..Counts::default() };
            // What was raised in Shadow stays so after a promotion, and no sidecar can claim more than it is allowed.
            let stage = stages.iter().rfind(|stage| stage.mode == report.tally.mode).unwrap_or(last);
            let stage = StageRef { mode: report.tally.mode.min(stage.mode), ..stage.clone() };
            let source = Source { prefix: self.name, revision, stage, pod: report.pod.as_deref() };
            let finding = findings::record(findings, &source, &new, now);
            cursor_of(evidence_in(revision, namespace), report).finding = finding;
        }
        let unproving = intake.unproving.get(namespace).copied().unwrap_or_default();
        if counted != Counts::default() || unproving > 0 {
            let evidence = evidence_in(revision, namespace);
            sight::note_checks(&mut evidence.health, counted, unproving, &self.plan.gate_of(&last.name), now);
            if counted.passed > 0 || counted.violations > 0 || counted.errors > 0 {
                evidence.first_check_at.get_or_insert(Time(now));
            }
        }
        counted
    }
}
