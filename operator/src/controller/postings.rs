//! What one rollout puts on the board.

use std::sync::Arc;

use telltale_crds::{Mode, RevisionStatus};
use telltale_protocol::{Assignment, Canary};
use telltale_rollout::{Cluster, Placement, Share, all_revisions};

use super::picture::Picture;
use super::tracked::Tracked;
use crate::link::Posting;

/// One for each revision and each namespace that it has entered, with that namespace.
pub fn postings(rollout: &Tracked, picture: &Picture) -> Vec<(String, Posting)> {
    let placements = rollout.placements(picture);
    let mut postings = Vec::new();
    for revision in rollout.stored.status.iter().flat_map(all_revisions) {
        for namespace in revision.evidence.iter().map(|evidence| &evidence.namespace) {
            let is_here = |placed: &&Placement| {
                placed.revision.assignment == revision.assignment && placed.stage.id.namespace == *namespace
            };
            let share_in = |mode: Mode| {
                placements
                    .iter()
                    .filter(is_here)
                    .filter(|placed| placed.mode == mode)
                    .fold(Share::NONE, |all, placed| all | placed.share)
            };
            let floor = picture.consent(namespace).map_or(&[][..], |consent| &consent.redacted);
            let assignments = assignments(rollout, revision, floor, share_in(Mode::Shadow), share_in(Mode::Alerting));
            let is_split = assignments.iter().any(|(share, _)| *share != Share::ALL);
            let posting = Posting {
                id: revision.assignment.clone(),
                selector: revision.selector.clone(),
                buckets: is_split.then(|| picture.buckets(namespace, &revision.selector)),
                spans_pods: revision.spans_pods(),
                bytes: rollout
                    .program(&revision.assignment)
                    .filter(|_| !assignments.is_empty())
                    .map_or(0, |(_, bytes)| *bytes),
                assignments,
            };
            postings.push((namespace.clone(), posting));
        }
    }
    postings
}

fn assignments(
    rollout: &Tracked,
    revision: &RevisionStatus,
    floor: &[String],
    shadow: Share,
    alerting: Share,
) -> Vec<(Share, Arc<Assignment>)> {
    let Some((program, _)) = rollout.program(&revision.assignment) else { return Vec::new() };
    let mut program = program.clone();
    // In the program, which a sidecar refuses if it does not understand all of it.
    if !floor.is_empty() {
        let own = revision.program.iter().flat_map(|program| &program.events.redact);
        Arc::make_mut(&mut program)["events"]["redact"] = own.chain(floor).cloned().collect();
    }
    let assignment = |mode: Mode, canary: Option<Canary>| {
        Arc::new(Assignment {
            id: revision.assignment.clone(),
            bundle: rollout.stored.spec.bundle.clone(),
            bundle_namespace: rollout.namespace().into(),
            revision: revision.revision.clone(),
            mode,
            program: program.clone(),
            canary,
        })
    };
    let by_pod =
        [(shadow, Mode::Shadow), (alerting, Mode::Alerting)].into_iter().filter(|(share, _)| *share != Share::NONE);
    match (shadow | alerting).buckets().last() {
        // A part of the pods would be a part of the history, so every pod feeds it and the shards pick keys.
        Some(last) if revision.spans_pods() && ![shadow, alerting].contains(&Share::ALL) => {
            let canary = Canary { checked: last + 1, alerting: alerting.buckets().collect() };
            vec![(Share::ALL, assignment(Mode::Shadow, Some(canary)))]
        }
        _ => by_pod.map(|(share, mode)| (share, assignment(mode, None))).collect(),
    }
}
