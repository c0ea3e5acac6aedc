//! Where each revision runs, and in which mode.

use telltale_crds::{CheckerRolloutStatus, Mode, RevisionStatus, Stage, VisitedStage};

use crate::cluster::Cluster;
use crate::model::{Role, Rollout};
use crate::share::Share;
use crate::stages::route::shares;

/// A revision runs on a share of a stage's namespace. The placements of one revision never overlap.
#[derive(Debug)]
pub struct Placement<'a> {
    pub role: Role,
    pub revision: &'a RevisionStatus,
    pub stage: &'a Stage,
    pub share: Share,
    /// The stage's mode, unless the revision is on trial or quarantined, or the namespace allows only Shadow.
    pub mode: Mode,
}

impl<'a> Rollout<'a> {
    /// Where the revisions of `status` may run now.
    pub fn placements<'s>(&self, status: &'s CheckerRolloutStatus, cluster: &dyn Cluster) -> Vec<Placement<'s>>
    where
        'a: 's,
    {
        let newest = status.newest.iter().map(|revision| (Role::Newest, revision, shares(self.plan, revision)));
        let incumbent =
            status.incumbent.iter().map(|revision| (Role::Incumbent, revision, self.incumbent_shares(status)));
        let running = newest.chain(incumbent).filter(|_| status.removed_at.is_none());
        let placed = running.flat_map(|(role, revision, shares)| {
            shares.into_iter().filter_map(move |(stage, share)| {
                Some(Placement { role, revision, stage, share, mode: self.mode_in(stage, revision, cluster)? })
            })
        });
        placed.collect()
    }

    /// `None` if the namespace does not allow the bundle.
    pub(crate) fn mode_in(&self, stage: &Stage, revision: &RevisionStatus, cluster: &dyn Cluster) -> Option<Mode> {
        let wanted =
            if revision.quarantine.is_some() || revision.is_on_trial(&stage.id) { Mode::Shadow } else { stage.id.mode };
        cluster.grant(&stage.id.namespace, self.namespace, &revision.tap_ports(), wanted)
    }

    /// Where `revision` pages, if every namespace consents.
    pub(crate) fn paging(&self, revision: &RevisionStatus) -> Vec<(&'a Stage, Share)> {
        let mut paging = shares(self.plan, revision);
        paging.retain(|(stage, _)| has_earned_paging(revision, stage) && revision.quarantine.is_none());
        paging
    }

    /// Where the incumbent has earned paging, and its successor does not page yet.
    pub(crate) fn incumbent_shares(&self, status: &CheckerRolloutStatus) -> Vec<(&'a Stage, Share)> {
        let Some(incumbent) = &status.incumbent else { return Vec::new() };
        let own = shares(self.plan, incumbent).into_iter().filter(|(stage, _)| has_earned_paging(incumbent, stage));
        let left = own.map(|(stage, share)| {
            let replaced_share =
                status.newest.as_ref().map(|newest| self.replaced_share(newest, incumbent, &stage.id.namespace));
            (stage, share - replaced_share.unwrap_or_default())
        });
        left.filter(|(_, share)| *share != Share::NONE).collect()
    }

    fn replaced_share(&self, newest: &RevisionStatus, incumbent: &RevisionStatus, namespace: &str) -> Share {
        let there = self.paging(newest).into_iter().filter(|(stage, _)| stage.id.namespace == namespace);
        let share = there.fold(Share::NONE, |all, (_, share)| all | share);
        // With other pods or other keys, the same buckets are not the same part of the workload.
        let is_comparable = newest.selector == incumbent.selector && !newest.spans_pods() && !incumbent.spans_pods();
        let is_final = self.plan.is_last(&newest.stage) && newest.is_in(&newest.stage);
        if is_comparable || is_final || share == Share::ALL { share } else { Share::NONE }
    }
}

fn has_earned_paging(revision: &RevisionStatus, stage: &Stage) -> bool {
    revision.visit(&stage.id).is_some_and(VisitedStage::pages)
}
