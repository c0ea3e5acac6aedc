//! Adds what sidecars report to a revision's evidence, once.

pub mod findings;

use std::collections::BTreeMap;
use std::sync::Arc;

use telltale_crds::{Counts, Cursor, FindingRecord, InconclusiveChecks, NamespaceEvidence, RevisionStatus, Verdict};
use telltale_protocol::{Sample, Tally};

use crate::gate::Trial;

/// What sidecars have reported for one assignment.
#[derive(Clone, Debug, Default)]
pub struct ReportedChecks {
    /// New checks since the last step, by namespace. Each must be passed to only one step.
    pub checks: BTreeMap<String, Counts>,
    /// New passes, by namespace, that were made while a failure would have been inconclusive.
    pub unproving: BTreeMap<String, u64>,
    /// Why the new inconclusive checks were so, by namespace.
    pub inconclusive: BTreeMap<String, Vec<InconclusiveChecks>>,
    /// The latest tally of each pod and mode. A tally may be passed to any number of steps.
    pub tallies: Vec<Arc<PodTally>>,
}

#[derive(Clone, Debug)]
pub struct PodTally {
    pub namespace: String,
    /// `None` for a shard of the aggregator, whose samples name their own pods.
    pub pod: Option<String>,
    pub pod_uid: String,
    pub tally: Tally,
}

/// The part of a tally that had not been counted.
pub(crate) struct Uncounted<'a> {
    pub violations: u64,
    pub withdrawn: u64,
    pub samples: Vec<&'a Sample>,
    /// The finding that the pod's last counted violation went into.
    pub finding: Option<String>,
}

pub(crate) fn evidence_in<'a>(revision: &'a mut RevisionStatus, namespace: &str) -> &'a mut NamespaceEvidence {
    let known = revision.evidence.iter().position(|evidence| evidence.namespace == namespace);
    let index = known.unwrap_or_else(|| {
        revision.evidence.push(NamespaceEvidence { namespace: namespace.into(), ..NamespaceEvidence::default() });
        revision.evidence.len() - 1
    });
    &mut revision.evidence[index]
}

/// The cursor of a pod's tally. It starts from zero when the tally does.
pub(crate) fn cursor_of<'a>(evidence: &'a mut NamespaceEvidence, report: &PodTally) -> &'a mut Cursor {
    let cursors = &mut evidence.cursors;
    let Tally { mode, run, .. } = &report.tally;
    let is_same_source = |cursor: &Cursor| cursor.pod_uid == report.pod_uid && cursor.mode == *mode;
    cursors.retain(|cursor| !is_same_source(cursor) || cursor.run == *run);
    let index = cursors.iter().position(is_same_source).unwrap_or_else(|| {
        let pod_uid = report.pod_uid.clone();
        cursors.push(Cursor { pod_uid, mode: *mode, run: run.clone(), violations: 0, withdrawn: 0, finding: None });
        cursors.len() - 1
    });
    &mut cursors[index]
}

/// Counts what is new in a tally, and moves the pod's cursor past it.
pub(crate) fn count<'a>(evidence: &mut NamespaceEvidence, report: &'a PodTally) -> Uncounted<'a> {
    let tally = &report.tally;
    let cursor = cursor_of(evidence, report);
    let violations = tally.violations.saturating_sub(cursor.violations);
    let withdrawn = tally.withdrawn.saturating_sub(cursor.withdrawn);
    let unseen = tally.samples.iter().filter(|kept| kept.number > cursor.violations);
    let samples = unseen.map(|kept| &kept.sample).collect();
    cursor.violations += violations;
    cursor.withdrawn += withdrawn;
    let finding = cursor.finding.clone();
    evidence.checks += Counts { violations, inconclusive: withdrawn, ..Counts::default() };
    evidence.checks.violations = evidence.checks.violations.saturating_sub(withdrawn);
    Uncounted { violations, withdrawn, samples, finding }
}

/// A revision's record in a namespace. Errors count against it, and so does every violation not marked true.
pub fn trial(revision: &RevisionStatus, findings: &[FindingRecord], namespace: &str) -> Trial {
    let Some(evidence) = revision.evidence_of(namespace) else {
        return Trial::default();
    };
    let confirmed =
        findings_of(revision, findings, namespace).filter(|finding| finding.verdict == Verdict::TruePositive);
    let confirmed =
        confirmed.fold(evidence.archived_true_positives, |sum, finding| sum.saturating_add(finding.status.violations));
    let Counts { passed, violations, errors, .. } = evidence.checks;
    Trial {
        checks: passed.saturating_add(violations).saturating_add(errors),
        false_positives: violations.saturating_sub(confirmed).saturating_add(errors),
    }
}

pub(crate) fn findings_of<'a>(
    revision: &'a RevisionStatus,
    findings: &'a [FindingRecord],
    namespace: &'a str,
) -> impl Iterator<Item = &'a FindingRecord> {
    findings
        .iter()
        .filter(move |finding| finding.assignment == revision.assignment && finding.stage.namespace == namespace)
}
