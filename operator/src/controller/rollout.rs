//! One CheckerRollout: the object as stored, and a status that runs ahead of it.
//!
//! Every write names the version that it replaces, and holds totals. So a write that is repeated, or that races with
//! another operator's, can lose passes but never adds anything twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use serde_json::Value as Json;
use telltale_crds::{CheckerRollout, CheckerRolloutStatus, Counts, Cursor, Plan, Requests};
use telltale_rollout::{Placement, Role, Rollout, RolloutMemory, Urgency, all_revisions, notices, revisions};
use tracing::{instrument, warn};

use super::snapshot::ClusterSnapshot;
use super::write_limiter::WriteLimiter;
use crate::k8s::writer::{ApiWriter, WriteError};

pub struct RolloutReconciler {
    pub stored: CheckerRollout,
    pub status: CheckerRolloutStatus,
    /// The plan in the stored spec.
    pub plan: Plan,
    /// The plan that the stored status was decided on.
    stored_plan: Plan,
    pub memory: RolloutMemory,
    write_limiter: WriteLimiter,
    /// The watch has shown the object, so its absence there means that it was deleted.
    pub was_watched: bool,
    pub is_gone: bool,
    /// The status has violations that are not stored, and that no sidecar would send again.
    must_write: bool,
    /// The checks counted since this replica began to lead, by role and stage.
    pub counted: BTreeMap<(Role, String), Counts>,
    /// By assignment, as stored: each program as JSON, and its bytes.
    programs: HashMap<String, (Arc<Json>, usize)>,
    /// The rollout's bundle, while it has one.
    pub bundle: Option<ObjectReference>,
}

impl RolloutReconciler {
    pub fn new(stored: CheckerRollout) -> Option<RolloutReconciler> {
        let plan = plan_of(&stored)?;
        Some(RolloutReconciler {
            status: stored.status.clone().unwrap_or_default(),
            programs: programs(&stored),
            bundle: None,
            stored,
            stored_plan: plan.clone(),
            plan,
            memory: RolloutMemory::default(),
            write_limiter: WriteLimiter::new(Timestamp::now()),
            was_watched: false,
            is_gone: false,
            must_write: false,
            counted: BTreeMap::new(),
        })
    }

    pub fn watched(stored: &CheckerRollout) -> Option<RolloutReconciler> {
        Some(RolloutReconciler { was_watched: true, ..RolloutReconciler::new(stored.clone())? })
    }

    /// Whether the stored status is about the stored spec.
    pub fn is_observed(&self) -> bool {
        self.stored.status.as_ref().is_some_and(|status| status.observed_generation == self.stored.metadata.generation)
    }

    /// The status, with the latest figures but with no decision that is not stored.
    pub fn decided(&self) -> Option<&CheckerRolloutStatus> {
        let stored = self.stored.status.as_ref()?;
        Some(if Urgency::of_rollout(stored, &self.status) == Urgency::Decision { stored } else { &self.status })
    }

    /// Whether the stored status says that the checker was removed.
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

    pub fn step(
        &mut self,
        snapshot: &ClusterSnapshot,
        is_wanted: Option<bool>,
        requests: Option<&Requests>,
        now: Timestamp,
    ) {
        let rollout = Rollout { is_wanted, requests, ..rollout(&self.stored, &self.plan) };
        let counted = rollout.step(&mut self.status, &mut self.memory, &snapshot.reports.by_assignment, snapshot, now);
        let stored: HashSet<&Cursor> = self.stored.status.iter().flat_map(cursors).collect();
        self.must_write = cursors(&self.status)
            .any(|cursor| !snapshot.reports.loaded.contains_key(&cursor.pod_uid) && !stored.contains(cursor));
        self.counted.retain(|key, _| counted.iter().any(|(role, stage, _)| (*role, stage) == (key.0, &key.1)));
        for (role, stage, counts) in counted {
            *self.counted.entry((role, stage)).or_default() += counts;
        }
    }

    /// Placements follow the stored status: a checker does not page on a promotion that a crash could undo.
    pub fn placements(&self, snapshot: &ClusterSnapshot) -> Vec<Placement<'_>> {
        let rollout = rollout(&self.stored, &self.stored_plan);
        self.stored.status.iter().flat_map(|status| rollout.placements(status, snapshot)).collect()
    }

    /// The assignments that have violations which are not stored.
    pub fn unsaved(&self) -> impl Iterator<Item = &str> {
        let is_saved = self.stored.status.iter().flat_map(cursors).eq(cursors(&self.status));
        all_revisions(&self.status).filter(move |_| !is_saved).map(|revision| revision.assignment.as_str())
    }

    /// With `flush`, it also writes what could otherwise wait.
    pub async fn save(&mut self, writer: &ApiWriter, flush: bool, now: Timestamp) {
        let urgency =
            self.stored.status.as_ref().map_or(Urgency::Decision, |stored| Urgency::of_rollout(stored, &self.status));
        if urgency == Urgency::Unchanged || !(flush || self.must_write || self.write_limiter.is_due(urgency, now)) {
            return;
        }
        self.write_status(writer, now).await;
    }

    #[instrument(name = "rollout", skip_all, fields(namespace = self.namespace(), name = self.stored.name_any()))]
    async fn write_status(&mut self, writer: &ApiWriter, now: Timestamp) {
        let object = CheckerRollout { status: Some(self.status.clone()), ..self.stored.clone() };
        let api = writer.api::<CheckerRollout>(self.namespace());
        let name = object.name_any();
        let written = writer
            .attempt(
                format!("write the status of {}", self.describe()),
                api.replace_status(&name, &writer.post, &object),
            )
            .await;
        if written.is_ok() {
            self.publish_events(writer);
            self.write_limiter.record_write(now);
            self.stored_plan = self.plan.clone();
        }
        drop(self.handle_write(writer, written).await);
    }

    /// Gives the object another spec. It has no owner, since its evidence outlives its bundle.
    pub async fn replace(&mut self, writer: &ApiWriter, wanted: &CheckerRollout) -> Result<(), WriteError> {
        let object = CheckerRollout { spec: wanted.spec.clone(), ..self.stored.clone() };

        let api = writer.api::<CheckerRollout>(self.namespace());
        let name = object.name_any();
        let written =
            writer.attempt(format!("update {}", self.describe()), api.replace(&name, &writer.post, &object)).await;
        self.handle_write(writer, written).await
    }

    pub async fn delete(&mut self, writer: &ApiWriter) -> Result<(), WriteError> {
        let deleted = writer.delete(format!("delete {}", self.describe()), &self.stored).await;
        match &deleted {
            Ok(()) => self.is_gone = true,
            Err(error) => self.recover(writer, error).await,
        }
        deleted
    }

    async fn handle_write(
        &mut self,
        writer: &ApiWriter,
        written: Result<CheckerRollout, WriteError>,
    ) -> Result<(), WriteError> {
        if let Err(error) = &written {
            self.recover(writer, error).await;
        }
        written.map(|object| self.accept(object))
    }

    /// Catches up with whatever made a write fail.
    async fn recover(&mut self, writer: &ApiWriter, error: &WriteError) {
        self.is_gone = matches!(error, WriteError::Gone(_));
        if matches!(error, WriteError::Conflict(_)) {
            let api = writer.api::<CheckerRollout>(self.namespace());
            let name = self.stored.name_any();
            if let Ok(current) = writer.attempt(format!("read {}", self.describe()), api.get(&name)).await {
                // The stored status may or may not hold our write. Violations that it lacks come again from tallies.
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
        self.programs = programs(&object);
        self.stored = object;
    }

    fn publish_events(&self, writer: &ApiWriter) {
        let rollout = self.stored.object_ref(&());
        let before = self.stored.status.clone().unwrap_or_default();
        for notice in notices(&before, &self.status) {
            writer.events.publish(self.bundle.as_ref(), &rollout, &self.stored.spec.checker, notice);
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
