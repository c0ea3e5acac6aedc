//! A revision's way through the stages.
//!
//! It is always at the first stage that it has not passed, so no edit lets it skip a gate. It keeps running in the
//! stages that it has entered, so no edit but their removal stops it paging.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{Plan, RevisionStatus, Stage, StageRef, VisitedStage};

use crate::evidence::evidence_in;
use crate::share::Share;

/// Whether a revision may enter a stage, once it has passed those before it.
pub enum Entry {
    Free,
    /// By this Approval.
    Approved(String),
    Barred,
}

fn same_place(a: &StageRef, b: &StageRef) -> bool {
    a.name == b.name && a.namespace == b.namespace
}

/// In the order of the plan. Each pod belongs to the last stage that was entered and that picks it.
pub fn shares<'a>(plan: &'a Plan, revision: &RevisionStatus) -> Vec<(&'a Stage, Share)> {
    let (mut taken, mut shares) = (BTreeMap::<&str, Share>::new(), Vec::new());
    for stage in plan.stages().iter().rev().filter(|stage| revision.visit(&stage.id).is_some()) {
        let (picked, taken) = (Share::first(stage.percent), taken.entry(&stage.id.namespace).or_default());
        shares.extend(Some((stage, picked - *taken)).filter(|(_, share)| *share != Share::NONE));
        *taken = *taken | picked;
    }
    shares.reverse();
    shares
}

/// Puts a revision where it belongs in `plan`, which may have been edited.
pub fn follow(plan: &Plan, revision: &mut RevisionStatus, entry: impl Fn(&Stage) -> Entry, now: Timestamp) {
    follow_renames(plan, revision);
    for stage @ Stage { id, .. } in plan.stages() {
        // A stage that has come to page must be entered again.
        revision.visited.retain(|visit| !same_place(&visit.stage, id) || visit.stage.mode >= id.mode);
        let known = revision.visited.iter_mut().find(|visit| same_place(&visit.stage, id));
        let (passed, has_entered) = match known {
            Some(visit) => {
                (visit.stage.mode, visit.percent) = (id.mode, stage.percent);
                (visit.passed, false)
            }
            None => (false, enter(revision, stage, entry(stage))),
        };
        if !passed || plan.is_last(id) {
            if revision.stage != *id || has_entered {
                (revision.stage, revision.entered_at, revision.proven) = (id.clone(), Time(now), false);
            }
            return;
        }
    }
}

fn enter(revision: &mut RevisionStatus, stage: &Stage, entry: Entry) -> bool {
    let approved_by = match entry {
        Entry::Free => None,
        Entry::Approved(approval) => Some(approval),
        Entry::Barred => return false,
    };
    revision.visited.push(VisitedStage {
        stage: stage.id.clone(),
        percent: stage.percent,
        approved_by,
        passed: false,
        record: None,
        waived_by: None,
    });
    // From now on violations may come from there, even if the stage goes.
    evidence_in(revision, &stage.id.namespace);
    true
}

/// A stage that is gone lives on in the widest new one of its namespace and mode, if there is one that is no wider.
fn follow_renames(plan: &Plan, revision: &mut RevisionStatus) {
    let is_planned = |visit: &VisitedStage| plan.stages().iter().any(|stage| same_place(&stage.id, &visit.stage));
    let (kept, gone): (Vec<_>, Vec<_>) = std::mem::take(&mut revision.visited).into_iter().partition(is_planned);
    revision.visited = kept;
    for old in gone {
        let is_heir = |new: &&Stage| {
            (&new.id.namespace, new.id.mode) == (&old.stage.namespace, old.stage.mode)
                && new.percent <= old.percent
                && !revision.visited.iter().any(|visit| same_place(&visit.stage, &new.id))
        };
        if let Some(Stage { id: heir, .. }) =
            plan.stages().iter().filter(is_heir).min_by_key(|new| old.percent - new.percent)
        {
            if revision.stage == old.stage {
                revision.stage = heir.clone();
            }
            revision.visited.push(VisitedStage { stage: heir.clone(), ..old });
        }
    }
}
