//! The operations that a revision has met in Shadow, and how one that comes later joins them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_core::text::printable;
use telltale_crds::{
    Experience, FindingRecord, Gate, Mode, NamespaceEvidence, NewOperation, RevisionStatus, WaitCause, WaitReason,
};

use super::EVENTS_TO_PAGE;
use crate::evidence::evidence_in;
use crate::evidence::findings::counts_against;
use crate::gate::checks_to_pass;
use crate::words::elapsed;

const MAX_FAMILIAR: usize = 128;
/// In each namespace. Sidecars hold violations for any others too, and report them until there is room.
const MAX_NEW: usize = 8;

pub fn record(revision: &mut RevisionStatus, namespace: &str, name: &str, events: u64, now: Timestamp) {
    let Some(experience) = &revision.experience else { return };
    if is_familiar(experience, name) || !experience.holds_new_operations && make_familiar(revision, name) {
        return;
    }
    let NamespaceEvidence { new_operations, checks, .. } = evidence_in(revision, namespace);
    if new_operations.len() < MAX_NEW && new_operations.iter().all(|new| new.name != name) {
        new_operations.push(NewOperation {
            name: name.into(),
            since: Time(now),
            events: 0,
            passed_before: checks.passed,
        });
    }
    if let Some(new) = new_operations.iter_mut().find(|new| new.name == name) {
        new.events = new.events.saturating_add(events).min(EVENTS_TO_PAGE);
    }
}

fn is_familiar(experience: &Experience, name: &str) -> bool {
    experience.operations.binary_search_by(|known| known.as_str().cmp(name)).is_ok()
}

/// Returns whether there was room.
fn make_familiar(revision: &mut RevisionStatus, name: &str) -> bool {
    let is_named = is_named(revision, name);
    let Some(Experience { operations, .. }) = &mut revision.experience else { return false };
    match operations.binary_search_by(|known| known.as_str().cmp(name)) {
        Err(index) if is_named || operations.len() < MAX_FAMILIAR => operations.insert(index, name.into()),
        Err(_) => return false,
        Ok(_) => {}
    }
    for evidence in &mut revision.evidence {
        evidence.new_operations.retain(|new| new.name != name);
    }
    true
}

/// Takes all its new operations as familiar, on a person's word.
pub fn accept_new_operations(revision: &mut RevisionStatus) {
    let names: Vec<String> = new_operations(revision).map(|(_, new)| new.name.clone()).collect();
    for name in names {
        make_familiar(revision, &name);
    }
}

/// The violations that a new operation may explain are in Shadow. So in time it has been met there too.
pub fn accept_harmless(revision: &mut RevisionStatus, findings: &[FindingRecord], gate: &Gate, now: Timestamp) {
    let harmless = new_operations(revision).filter(|(evidence, new)| {
        let has_soaked = elapsed(&new.since, now) >= gate.window;
        if is_modelled(revision, &new.name) {
            return has_soaked || new.events >= EVENTS_TO_PAGE;
        }
        let passed = evidence.checks.passed.saturating_sub(new.passed_before);
        let passes_bound = || passed >= checks_to_pass(0, gate.max_false_positive_rate, gate.confidence);
        has_soaked && passes_bound() && !may_have_misled(revision, findings, new)
    });
    let names: Vec<String> = harmless.map(|(_, new)| new.name.clone()).collect();
    for name in names {
        make_familiar(revision, &name);
    }
}

/// Whether a violation in Shadow has come since the operation did, and is not marked true.
fn may_have_misled(revision: &RevisionStatus, findings: &[FindingRecord], new: &NewOperation) -> bool {
    let own = findings.iter().filter(|it| it.assignment == revision.assignment && it.stage.mode == Mode::Shadow);
    own.filter(|finding| counts_against(finding)).any(|finding| finding.status.last_seen >= new.since)
}

pub fn causes(revision: &RevisionStatus) -> impl Iterator<Item = WaitCause> {
    let is_holding = revision.experience.as_ref().is_some_and(|experience| experience.holds_new_operations);
    new_operations(revision).filter(move |_| is_holding).map(|(evidence, new)| {
        let until = if is_modelled(revision, &new.name) {
            format!("until {EVENTS_TO_PAGE} of them have come")
        } else {
            "for now; if it writes, give it a rule, and if not, retry the checker".into()
        };
        let name = printable(&new.name);
        let namespace = &evidence.namespace;
        let message =
            format!("operation `{name}` is new in {namespace}, so violations on its keys stay in Shadow {until}");
        WaitCause::new(WaitReason::NewOperation, message)
    })
}

fn new_operations(revision: &RevisionStatus) -> impl Iterator<Item = (&NamespaceEvidence, &NewOperation)> {
    revision.evidence.iter().flat_map(|evidence| evidence.new_operations.iter().map(move |new| (evidence, new)))
}

/// Whether the operation cannot be a write that the checker does not know of.
fn is_modelled(revision: &RevisionStatus, name: &str) -> bool {
    !revision.has_state() || is_named(revision, name)
}

fn is_named(revision: &RevisionStatus, name: &str) -> bool {
    revision.rules().iter().flat_map(|rule| rule.ops.iter().flatten()).any(|op| op == name)
}
