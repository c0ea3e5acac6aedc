//! A revision's way through the stages.
//!
//! It is always in the first stage that it has not passed, so no edit lets it skip a gate. It keeps running in the
//! stages that it has entered, so no edit but their removal stops it paging.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{Plan, RevisionStatus, Stage, StageRef, Visit};

fn same_place(a: &StageRef, b: &StageRef) -> bool {
    a.name == b.name && a.namespace == b.namespace
}

/// For each namespace where a revision runs, the stage that decides its mode there.
pub fn reached<'a>(plan: &'a Plan, revision: &RevisionStatus) -> impl Iterator<Item = &'a Stage> + use<'a> {
    let entered = plan.stages().iter().filter(|stage| revision.visited.iter().any(|visit| visit.stage == stage.id));
    entered.map(|stage| (&stage.id.namespace, stage)).collect::<BTreeMap<_, _>>().into_values()
}

/// Leaves the current stage through its gate.
pub fn pass(plan: &Plan, revision: &mut RevisionStatus, now: Timestamp) {
    revision.visited.iter_mut().for_each(|visit| visit.passed |= visit.stage == revision.stage);
    follow(plan, revision, now);
}

/// Puts a revision where it belongs in `plan`, which may have been edited.
pub fn follow(plan: &Plan, revision: &mut RevisionStatus, now: Timestamp) {
    follow_renames(plan, revision);
    for Stage { id, .. } in plan.stages() {
        let known = revision.visited.iter().position(|visit| same_place(&visit.stage, id));
        let index = known.unwrap_or_else(|| {
            revision.visited.push(Visit { stage: id.clone(), passed: false });
            revision.visited.len() - 1
        });
        let visit = &mut revision.visited[index];
        visit.stage.mode = id.mode;
        if !visit.passed || plan.stages().last().is_some_and(|last| last.id == *id) {
            if revision.stage != *id {
                (revision.stage, revision.entered_at) = (id.clone(), Time(now));
            }
            return;
        }
    }
}

/// A stage that is gone lives on in a new one of its namespace and mode, if there is one.
fn follow_renames(plan: &Plan, revision: &mut RevisionStatus) {
    let is_planned = |visit: &Visit| plan.stages().iter().any(|stage| same_place(&stage.id, &visit.stage));
    let (kept, gone): (Vec<_>, Vec<_>) = std::mem::take(&mut revision.visited).into_iter().partition(is_planned);
    revision.visited = kept;
    for Visit { stage: old, passed } in gone {
        let is_heir = |new: &&StageRef| {
            (&new.namespace, new.mode) == (&old.namespace, old.mode)
                && !revision.visited.iter().any(|visit| same_place(&visit.stage, new))
        };
        if let Some(heir) = plan.stages().iter().map(|stage| &stage.id).find(is_heir) {
            if revision.stage == old {
                revision.stage = heir.clone();
            }
            revision.visited.push(Visit { stage: heir.clone(), passed });
        }
    }
}
