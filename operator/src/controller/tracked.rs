//! One CheckerRollout: the object as stored, and a status that runs ahead of it.
//!
//! Every write names the version that it replaces, and holds totals. So a write that is repeated, or that races with
//! another operator's, can lose passes but never adds anything twice.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use serde_json::Value as Json;
use telltale_crds::{CheckerRollout, CheckerRolloutStatus, Counts, Cursor, Plan, Requests};
use telltale_rollout::{Pace, Placement, Role, Rollout, Urgency, all_revisions, notices, revisions};
use tracing::warn;

use super::cadence::Cadence;
use super::picture::Picture;
use super::store::{Error, Store};

pub struct Tracked {
    pub stored: CheckerRollout,
    pub status: CheckerRolloutStatus,
    /// That of the spec.
    pub plan: Plan,
    /// The plan that the stored status was decided on.
    stored_plan: Plan,
    pace: Pace,
    cadence: Cadence,
    /// The watch has shown it, so its absence there means that it was deleted.
    pub was_watched: bool,
    pub is_gone: bool,
    /// It has violations that are not stored, and that no sidecar would send again.
    is_pressing: bool,
    /// Since this process began, by role and stage.
    pub counted: BTreeMap<(Role, String), Counts>,
    /// By assignment, as stored: each program as JSON, and its bytes.
    programs: HashMap<String, (Arc<Json>, usize)>,
    /// Its bundle, while it has one.
    pub bundle: Option<ObjectReference>,
}

impl Tracked {
    pub fn new(stored: CheckerRollout) -> Option<Tracked> {
        let plan = plan_of(&stored)?;
        Some(Tracked {
            status: stored.status.clone().unwrap_or_default(),
            programs: programs(&stored),
            bundle: None,
            stored,
            stored_plan: plan.clone(),
            plan,
            pace: Pace::default(),
            cadence: Cadence::new(Timestamp::now()),
            was_watched: false,
            is_gone: false,
            is_pressing: false,
            counted: BTreeMap::new(),
        })
    }

    pub fn watched(stored: &CheckerRollout) -> Option<Tracked> {
        Some(Tracked { was_watched: true, ..Tracked::new(stored.clone())? })
    }

    /// Whether the stored status is about the stored spec.
    pub fn is_observed(&self) -> bool {
        self.stored.status.as_ref().is_some_and(|status| status.observed_generation == self.stored.metadata.generation)
    }

    /// Its status, with the latest figures but with no decision that is not stored.
    pub fn decided(&self) -> Option<&CheckerRolloutStatus> {
        let stored = self.stored.status.as_ref()?;
        Some(if Urgency::of_rollout(stored, &self.status) == Urgency::Decision { stored } else { &self.status })
    }

    /// As stored.
    pub fn is_removed(&self) -> bool {
        self.stored.status.as_ref().is_some_and(|status| status.removed_at.is_some())
    }

    pub fn program(&self, assignment: &str) -> Option<&(Arc<Json>, usize)> {
        self.programs.get(assignment)
    }

    pub fn namespace(&self) -> &str {
        self.stored.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn describe(&self) -> String {
        format!("CheckerRollout {}/{}", self.namespace(), self.stored.name_any())
    }

    pub fn step(&mut self, picture: &Picture, is_wanted: Option<bool>, requests: Option<&Requests>, now: Timestamp) {
        let rollout = Rollout { is_wanted, requests, ..rollout(&self.stored, &self.plan) };
        let counted = rollout.step(&mut self.status, &mut self.pace, &picture.reports.intake, picture, now);
        let is_stored = |cursor: &Cursor| self.stored.status.iter().flat_map(cursors).any(|stored| stored == cursor);
        self.is_pressing = cursors(&self.status)
            .any(|cursor| !picture.reports.loaded.contains_key(&cursor.pod_uid) && !is_stored(cursor));
        self.counted.retain(|key, _| counted.iter().any(|(role, stage, _)| (*role, stage) == (key.0, &key.1)));
        for (role, stage, counts) in counted {
            *self.counted.entry((role, stage)).or_default() += counts;
        }
    }

    /// From the stored status: a checker does not page on a promotion that a crash could undo.
    pub fn placements(&self, picture: &Picture) -> Vec<Placement<'_>> {
        let rollout = rollout(&self.stored, &self.stored_plan);
        self.stored.status.iter().flat_map(|status| rollout.placements(status, picture)).collect()
    }

    /// The assignments that have violations which are not stored.
    pub fn unsaved(&self) -> impl Iterator<Item = &str> {
        let is_saved = self.stored.status.iter().flat_map(cursors).eq(cursors(&self.status));
        all_revisions(&self.status).filter(move |_| !is_saved).map(|revision| revision.assignment.as_str())
    }

    /// With `flush`, it also writes what could otherwise wait.
    pub async fn save(&mut self, store: &Store, flush: bool, now: Timestamp) {
        let urgency =
            self.stored.status.as_ref().map_or(Urgency::Decision, |stored| Urgency::of_rollout(stored, &self.status));
        if urgency == Urgency::Unchanged || !(flush || self.is_pressing || self.cadence.is_due(urgency, now)) {
            return;
        }
        let object = CheckerRollout { status: Some(self.status.clone()), ..self.stored.clone() };
        let (api, name) = (store.api::<CheckerRollout>(self.namespace()), object.name_any());
        let written = store
            .attempt(
                format!("write the status of {}", self.describe()),
                api.replace_status(&name, &store.post, &object),
            )
            .await;
        if written.is_ok() {
            self.announce(store);
            self.cadence.wrote(now);
            self.stored_plan = self.plan.clone();
        }
        drop(self.settle(store, written).await);
    }

    /// Gives the object another spec. It has no owner, since its evidence outlives its bundle.
    pub async fn replace(&mut self, store: &Store, wanted: &CheckerRollout) -> Result<(), Error> {
        let object = CheckerRollout { spec: wanted.spec.clone(), ..self.stored.clone() };

        let (api, name) = (store.api::<CheckerRollout>(self.namespace()), object.name_any());
        let written =
            store.attempt(format!("update {}", self.describe()), api.replace(&name, &store.post, &object)).await;
        self.settle(store, written).await
    }

    pub async fn delete(&mut self, store: &Store) -> Result<(), Error> {
        let deleted = store.delete(format!("delete {}", self.describe()), &self.stored).await;
        match &deleted {
            Ok(()) => self.is_gone = true,
            Err(error) => self.recover(store, error).await,
        }
        deleted
    }

    async fn settle(&mut self, store: &Store, written: Result<CheckerRollout, Error>) -> Result<(), Error> {
        if let Err(error) = &written {
            self.recover(store, error).await;
        }
        written.map(|object| self.accept(object))
    }

    /// Catches up with whatever made a write fail.
    async fn recover(&mut self, store: &Store, error: &Error) {
        self.is_gone = matches!(error, Error::Gone(_));
        if matches!(error, Error::Conflict(_)) {
            let (api, name) = (store.api::<CheckerRollout>(self.namespace()), self.stored.name_any());
            if let Ok(current) = store.attempt(format!("read {}", self.describe()), api.get(&name)).await {
                // Ours may or may not be part of it. The violations that it lacks will come again from their tallies.
                if current.status != self.stored.status || current.uid() != self.stored.uid() {
                    self.status = current.status.clone().unwrap_or_default();
                }
                self.accept(current);
            }
        }
    }

    fn accept(&mut self, object: CheckerRollout) {
        if let Some(plan) = plan_of(&object) {
            self.plan = plan;
        }
        (self.programs, self.stored) = (programs(&object), object);
    }

    fn announce(&self, store: &Store) {
        let (rollout, before) = (self.stored.object_ref(&()), self.stored.status.clone().unwrap_or_default());
        for notice in notices(&before, &self.status) {
            store.announcer.announce(self.bundle.as_ref(), &rollout, &self.stored.spec.checker, notice);
        }
    }
}

fn programs(object: &CheckerRollout) -> HashMap<String, (Arc<Json>, usize)> {
    let programs = object.status.iter().flat_map(revisions).map(|(_, revision)| {
        let program = serde_json::json!(revision.program);
        (revision.assignment.clone(), (program.to_string().len(), program))
    });
    programs.map(|(assignment, (bytes, program))| (assignment, (Arc::new(program), bytes))).collect()
}

fn cursors(status: &CheckerRolloutStatus) -> impl Iterator<Item = &Cursor> {
    all_revisions(status).flat_map(|revision| &revision.evidence).flat_map(|evidence| &evidence.cursors)
}

fn plan_of(object: &CheckerRollout) -> Option<Plan> {
    let plan = Plan::new(&object.spec.rollout, &object.namespace()?);
    plan.inspect_err(|faults| warn!("CheckerRollout {} is invalid: {faults}", object.name_any())).ok()
}

fn rollout<'a>(object: &'a CheckerRollout, plan: &'a Plan) -> Rollout<'a> {
    let metadata = &object.metadata;
    Rollout {
        name: metadata.name.as_deref().unwrap_or_default(),
        namespace: metadata.namespace.as_deref().unwrap_or_default(),
        uid: metadata.uid.as_deref().unwrap_or_default(),
        generation: metadata.generation.unwrap_or_default(),
        spec: &object.spec,
        plan,
        is_wanted: None,
        requests: None,
    }
}
