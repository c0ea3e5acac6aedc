//! A rollout and the roles of its revisions. The other modules add their steps to [`Rollout`].

use telltale_crds::{CheckerRolloutSpec, CheckerRolloutStatus, Plan, Requests, RevisionStatus, Stage};

use crate::cluster::{ApprovalGrant, Cluster};

/// A CheckerRollout without its status.
pub struct Rollout<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub uid: &'a str,
    pub generation: i64,
    pub spec: &'a CheckerRolloutSpec,
    pub plan: &'a Plan,
    /// Whether its bundle has this checker, as it is in `spec`. That is not known while the bundle is invalid.
    pub is_wanted: Option<bool>,
    /// `None` if there is no bundle.
    pub requests: Option<&'a Requests>,
}

impl Rollout<'_> {
    pub(crate) fn approval_for(&self, stage: &Stage, revision: &str, cluster: &dyn Cluster) -> Option<ApprovalGrant> {
        cluster.approval(&stage.id, self.namespace, &self.spec.bundle, revision)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Newest,
    Incumbent,
}

impl Role {
    pub fn as_label(self) -> &'static str {
        match self {
            Role::Newest => "newest",
            Role::Incumbent => "incumbent",
        }
    }
}

/// The revisions that are not retired.
pub fn revisions(status: &CheckerRolloutStatus) -> impl Iterator<Item = (Role, &RevisionStatus)> {
    let newest = status.newest.iter().map(|revision| (Role::Newest, revision));
    newest.chain(status.incumbent.iter().map(|revision| (Role::Incumbent, revision)))
}

pub(crate) fn revisions_mut<'a>(
    newest: &'a mut Option<RevisionStatus>,
    incumbent: &'a mut Option<RevisionStatus>,
) -> impl Iterator<Item = (Role, &'a mut RevisionStatus)> {
    let newest = newest.iter_mut().map(|revision| (Role::Newest, revision));
    newest.chain(incumbent.iter_mut().map(|revision| (Role::Incumbent, revision)))
}

pub fn all_revisions(status: &CheckerRolloutStatus) -> impl Iterator<Item = &RevisionStatus> {
    status.newest.iter().chain(&status.incumbent).chain(&status.retired)
}
