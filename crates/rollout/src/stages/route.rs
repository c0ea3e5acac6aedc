//! A revision's way through the stages.
//!
//! A revision is always at the first stage that it has not passed, so no edit lets it skip a gate. It keeps running in
//! the stages that it has entered, so no edit but their removal stops it paging.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{Mode, Plan, RevisionStatus, Stage, StageRef, VisitedStage};

use crate::evidence::evidence_in;
use crate::share::Share;

/// Whether a revision may enter a stage, once it has passed those before it.
pub enum StageAccess {
    Open,
    /// Allowed by the named Approval.
    Approved(String),
    Blocked,
}

fn same_place(a: &StageRef, b: &StageRef) -> bool {
    a.name == b.name && a.namespace == b.namespace
}

/// A revision's share of each stage, in plan order. Each pod belongs to the last stage that was entered and that picks
/// it.
pub fn shares<'a>(plan: &'a Plan, revision: &RevisionStatus) -> Vec<(&'a Stage, Share)> {
    let mut taken = BTreeMap::<&str, Share>::new();
    let mut shares = Vec::new();
    for stage in plan.stages().iter().rev().filter(|stage| revision.visit(&stage.id).is_some()) {
        let picked = Share::first(stage.percent);
        let taken = taken.entry(&stage.id.namespace).or_default();
        shares.extend(Some((stage, picked - *taken)).filter(|(_, share)| *share != Share::NONE));
        *taken = *taken | picked;
    }
    shares.reverse();
    shares
}

/// Puts a revision where it belongs in `plan`, which may have been edited.
pub fn follow(plan: &Plan, revision: &mut RevisionStatus, access: impl Fn(&Stage) -> StageAccess, now: Timestamp) {
    follow_renames(plan, revision);
    for stage @ Stage { id, .. } in plan.stages() {
        // A stage that was edited to Alerting must be entered again.
        revision.visited.retain(|visit| !same_place(&visit.stage, id) || visit.stage.mode >= id.mode);
        let known = revision.visited.iter_mut().find(|visit| same_place(&visit.stage, id));
        let (passed, has_entered) = match known {
            Some(visit) => {
                visit.stage.mode = id.mode;
                visit.percent = stage.percent;
                visit.on_trial &= id.mode == Mode::Alerting;
                (visit.passed, false)
            }
            None => (false, enter(revision, stage, access(stage))),
        };
        if !passed || plan.is_last(id) {
            if revision.stage != *id || has_entered {
                revision.stage = id.clone();
                revision.entered_at = Time(now);
                revision.proven = false;
            }
            return;
        }
    }
}

fn enter(revision: &mut RevisionStatus, stage: &Stage, access: StageAccess) -> bool {
    let approved_by = match access {
        StageAccess::Open => None,
        StageAccess::Approved(approval) => Some(approval),
        StageAccess::Blocked => return false,
    };
    revision.visited.push(VisitedStage {
        stage: stage.id.clone(),
        percent: stage.percent,
        approved_by,
        on_trial: stage.id.mode == Mode::Alerting,
        passed: false,
        record: None,
        waived_by: None,
    });
    // From now on that namespace may report violations, even after the stage is removed.
    evidence_in(revision, &stage.id.namespace);
    true
}

/// A removed stage counts as renamed to the widest new stage that has its namespace and mode, and is no wider.
fn follow_renames(plan: &Plan, revision: &mut RevisionStatus) {
    let is_planned = |visit: &VisitedStage| plan.stages().iter().any(|stage| same_place(&stage.id, &visit.stage));
    let (kept, gone): (Vec<_>, Vec<_>) = std::mem::take(&mut revision.visited).into_iter().partition(is_planned);
    revision.visited = kept;
    for old in gone {
        let is_renamed = |new: &&Stage| {
            (&new.id.namespace, new.id.mode) == (&old.stage.namespace, old.stage.mode)
                && new.percent <= old.percent
                && !revision.visited.iter().any(|visit| same_place(&visit.stage, &new.id))
        };
        if let Some(Stage { id: renamed, .. }) =
            plan.stages().iter().filter(is_renamed).min_by_key(|new| old.percent - new.percent)
        {
            if revision.stage == old.stage {
                revision.stage = renamed.clone();
            }
            revision.visited.push(VisitedStage { stage: renamed.clone(), ..old });
        }
    }
}
