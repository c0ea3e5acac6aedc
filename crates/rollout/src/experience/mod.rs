//! What a revision must have met, beside clean checks, before it is promoted and before each violation pages.

mod operations;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
pub use operations::accept_new_operations;
use telltale_core::event::START;
use telltale_crds::{Experience, FindingRecord, Plan, RevisionStatus, RuleSpec, WaitCause, WaitReason, capped_sum};
use telltale_protocol::{Activity, Holds};

use crate::evidence::true_positives;
use crate::words::{elapsed, rule_name};

/// A rule pages once this many events have reached it.
const EVENTS_TO_PAGE: u64 = 100;
const MAX_NAMED_RULES: usize = 3;

/// Gives its experience to a revision that version 0.1.0 stored. If it was paging, it goes on.
pub fn migrate(revision: &mut RevisionStatus) {
    if revision.experience.is_none() {
        let exempted_by = revision.has_begun_paging().then(|| "it paged under version 0.1.0".into());
        revision.experience = Some(Experience { exempted_by, ..Experience::default() });
    }
}

pub fn record(revision: &mut RevisionStatus, namespace: &str, activity: &Activity, now: Timestamp) {
    let rules = revision.rules().len();
    let Some(experience) = revision.experience.as_mut().filter(|_| rules > 0) else { return };
    experience.mutants_tried = capped_sum(experience.mutants_tried, activity.mutants_tried);
    experience.mutants_caught = capped_sum(experience.mutants_caught, activity.mutants_caught);
    if !activity.rules.is_empty() {
        experience.rule_events.resize(rules, 0);
        for (events, more) in experience.rule_events.iter_mut().zip(&activity.rules) {
            *events = events.saturating_add(*more).min(EVENTS_TO_PAGE);
        }
        if experience.exempted_by.is_some() && !experience.holds_new_operations {
            experience.learning_since.get_or_insert(Time(now));
        }
    }
    for (name, events) in &activity.operations {
        operations::record(revision, namespace, name, *events, now);
    }
}

/// Lets all its rules page, and accepts the new operations that it has met so far.
pub fn exempt(revision: &mut RevisionStatus, by: String) {
    let Some(experience) = revision.experience.as_mut().filter(|it| it.exempted_by.is_none()) else { return };
    experience.exempted_by = Some(by);
    accept_new_operations(revision);
}

/// Call it once the revision is in its stage for this step.
pub fn update(revision: &mut RevisionStatus, findings: &[FindingRecord], plan: &Plan, now: Timestamp) {
    let gate = plan.gate_of(&revision.stage.name);
    let has_begun_paging = revision.has_begun_paging();
    let Some(experience) = &mut revision.experience else { return };
    let has_learnt = match (&experience.exempted_by, &experience.learning_since) {
        // Sidecars of version 0.1.0 report no operations.
        (None, _) => !experience.operations.is_empty(),
        (Some(_), since) => since.as_ref().is_some_and(|since| elapsed(since, now) >= gate.window),
    };
    experience.holds_new_operations |= has_begun_paging && has_learnt;
    operations::accept_harmless(revision, findings, &gate, now);
}

/// Whether a mutant or a true finding has shown that the revision can fail.
pub fn has_failed(revision: &RevisionStatus, findings: &[FindingRecord]) -> bool {
    revision.experience.as_ref().is_some_and(|experience| experience.mutants_caught > 0)
        || revision.evidence.iter().any(|evidence| true_positives(revision, evidence, findings) > 0)
}

/// Which of the revision's violations sidecars must keep in Shadow.
pub fn holds(revision: &RevisionStatus) -> Holds {
    let Some(experience) = &revision.experience else { return Holds::default() };
    Holds {
        rules: held_rules(revision).map(|(index, _)| index).collect(),
        familiar_ops: experience.operations.iter().cloned().collect(),
        new_ops: experience.holds_new_operations,
    }
}

/// The same, in words.
pub fn causes(revision: &RevisionStatus) -> Vec<WaitCause> {
    let held: Vec<_> = held_rules(revision).collect();
    let describe = |(index, events): &(usize, u64)| format!("{} has had {events}", rule_name(revision.rules(), *index));
    let mut rules: Vec<_> = held.iter().take(MAX_NAMED_RULES).map(describe).collect();
    rules.extend((held.len() > MAX_NAMED_RULES).then(|| format!("and {} more", held.len() - MAX_NAMED_RULES)));
    let message = format!("a rule stays in Shadow until {EVENTS_TO_PAGE} events have reached it: {}", rules.join(", "));
    let rules = (!held.is_empty()).then(|| WaitCause::new(WaitReason::RuleNeedsEvents, message));
    operations::causes(revision).chain(rules).collect()
}

/// The rules of a paging revision that do not page yet, each with its index and its events.
pub(crate) fn held_rules(revision: &RevisionStatus) -> impl Iterator<Item = (usize, u64)> {
    let experience = revision.experience.as_ref().filter(|it| it.exempted_by.is_none() && revision.has_begun_paging());
    experience.into_iter().flat_map(|experience| {
        let counted = revision.rules().iter().enumerate().filter(|(_, rule)| needs_events(rule));
        let events = counted.map(|(index, _)| (index, experience.rule_events.get(index).copied().unwrap_or(0)));
        events.filter(|(_, events)| *events < EVENTS_TO_PAGE)
    })
}

/// `telltale.start` reaches its rules in every pod that runs the checker in Shadow, but only once.
fn needs_events(rule: &RuleSpec) -> bool {
    rule.assert.is_some() && !rule.ops.iter().flatten().any(|op| op == START)
}
