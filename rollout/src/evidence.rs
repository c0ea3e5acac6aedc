//! Adds what sidecars report to a revision's evidence, once.

use std::collections::BTreeMap;
use std::sync::Arc;

use telltale_crds::{Counts, Cursor, Evidence, FindingRecord, RevisionStatus, Verdict};
use telltale_link::{Sample, Tally};

use crate::gate::Trial;

/// What sidecars have reported for one assignment.
#[derive(Clone, Debug, Default)]
pub struct Intake {
    /// By namespace, since the last step. They must be given only once.
    pub checks: BTreeMap<String, Counts>,
    /// The latest of each pod and mode. They may be given any number of times.
    pub tallies: Vec<Arc<PodTally>>,
}

#[derive(Clone, Debug)]
pub struct PodTally {
    pub namespace: String,
    pub pod: String,
    pub pod_uid: String,
    pub tally: Tally,
}

/// The part of a tally that had not been counted.
pub(crate) struct Uncounted<'a> {
    pub violations: u64,
    pub withdrawn: u64,
    pub samples: &'a [Sample],
}

pub(crate) fn evidence_in<'a>(revision: &'a mut RevisionStatus, namespace: &str) -> &'a mut Evidence {
    let known = revision.evidence.iter().position(|evidence| evidence.namespace == namespace);
    let index = known.unwrap_or_else(|| {
        revision.evidence.push(Evidence { namespace: namespace.into(), ..Evidence::default() });
        revision.evidence.len() - 1
    });
    &mut revision.evidence[index]
}

/// Counts what is new in a tally, and moves the pod's cursor past it.
pub(crate) fn count<'a>(evidence: &mut Evidence, report: &'a PodTally) -> Uncounted<'a> {
    let tally = &report.tally;
    let mut cursor = Cursor {
        pod_uid: report.pod_uid.clone(),
        mode: tally.mode,
        run: tally.run.clone(),
        violations: tally.violations,
        withdrawn: tally.withdrawn,
    };
    let (mut violations, mut withdrawn) = (tally.violations, tally.withdrawn);
    match evidence.cursors.iter_mut().find(|known| known.pod_uid == cursor.pod_uid && known.mode == cursor.mode) {
        Some(known) => {
            if known.run == cursor.run {
                violations = violations.saturating_sub(known.violations);
                withdrawn = withdrawn.saturating_sub(known.withdrawn);
                cursor.violations = known.violations + violations;
                cursor.withdrawn = known.withdrawn + withdrawn;
            }
            *known = cursor;
        }
        None => evidence.cursors.push(cursor),
    }
    evidence.checks += Counts { violations, inconclusive: withdrawn, ..Counts::default() };
    evidence.checks.violations = evidence.checks.violations.saturating_sub(withdrawn);
    let seen_before = tally.samples.len().saturating_sub(violations.try_into().unwrap_or(usize::MAX));
    Uncounted { violations, withdrawn, samples: &tally.samples[seen_before..] }
}

/// A revision's record in a namespace. Errors count against it, and so does every violation not marked true.
pub fn trial(revision: &RevisionStatus, findings: &[FindingRecord], namespace: &str) -> Trial {
    let Some(evidence) = revision.evidence.iter().find(|evidence| evidence.namespace == namespace) else {
        return Trial::default();
    };
    let confirmed =
        findings_of(revision, findings, namespace).filter(|finding| finding.verdict == Verdict::TruePositive);
    let confirmed = confirmed
        .fold(evidence.archived_true_positives, |sum, true_one| sum.saturating_add(true_one.status.violations));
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
