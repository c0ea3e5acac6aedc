//! One CheckerBundle: keeps a CheckerRollout for each of its checkers, and its status up to date.
//!
//! The rollouts outlive the bundle, so there may be none.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Resource, ResourceExt};
use telltale_core::text::shorten;
use telltale_crds::{CheckerBundle, CheckerBundleStatus, CheckerRollout, Mode, Requests, requests};
use telltale_rollout::{BundleState, Cluster, StagePods, Urgency, is_expired, summarize};

use super::cadence::Cadence;
use super::concurrently;
use super::picture::Picture;
use super::store::{Error, Store};
use super::tracked::Tracked;
use super::wanted::{Wanted, compile};
use crate::watch::{BundleView, Key};

pub struct Served {
    key: Key,
    view: Option<Arc<BundleView>>,
    /// Filled in off the controller's task.
    wanted: Arc<OnceLock<Wanted>>,
    rollouts: BTreeMap<String, Tracked>,
    /// Why the rollouts are not yet as wanted.
    obstacle: Option<String>,
    cadence: Cadence,
}

impl Served {
    pub fn new(key: Key) -> Served {
        Served {
            key,
            view: None,
            wanted: compile(None),
            rollouts: BTreeMap::new(),
            obstacle: None,
            cadence: Cadence::new(Timestamp::now()),
        }
    }

    pub fn name(&self) -> &str {
        &self.key.1
    }

    pub fn namespace(&self) -> &str {
        &self.key.0
    }

    pub fn rollouts(&self) -> impl Iterator<Item = &Tracked> {
        self.rollouts.values()
    }

    pub fn rollouts_mut(&mut self) -> impl Iterator<Item = &mut Tracked> {
        self.rollouts.values_mut()
    }

    /// The watch lags behind our own writes, so it is believed only about which rollouts exist.
    pub fn observe(&mut self, view: Option<&Arc<BundleView>>, watched: &[&CheckerRollout]) {
        let edition = |view: &Arc<BundleView>| (view.object.uid(), view.object.metadata.generation);
        if view.map(edition) != self.view.as_ref().map(edition) {
            self.wanted = compile(view.cloned());
        }
        self.view = view.cloned();
        let watched: BTreeMap<_, _> = watched.iter().map(|rollout| (rollout.name_any(), *rollout)).collect();
        self.rollouts.retain(|name, tracked| {
            let is_watched =
                watched.get(name).is_some_and(|rollout| rollout.metadata.uid == tracked.stored.metadata.uid);
            tracked.was_watched |= is_watched;
            !tracked.is_gone && (is_watched || !tracked.was_watched)
        });
        for (name, rollout) in watched {
            if !self.rollouts.contains_key(&name) {
                self.rollouts.extend(Some(name).zip(Tracked::watched(rollout)));
            }
        }
    }

    /// Steps each checker, with what the bundle now asks of it.
    pub fn step(&mut self, picture: &Picture, now: Timestamp) {
        let wanted = self.wanted.get().and_then(|wanted| wanted.as_ref().ok());
        let bundle = self.view.as_ref().map(|view| &view.object);
        let reference = bundle.map(|bundle| bundle.object_ref(&ApiResource::erase::<CheckerBundle>(&())));
        for (name, tracked) in &mut self.rollouts {
            let is_wanted = wanted.and_then(|wanted| match wanted.get(name) {
                Some(rollout) => is_as_wanted(tracked, rollout).then_some(true),
                None => Some(false),
            });
            let requests = bundle.map(|bundle| requests_for(bundle, &tracked.stored.spec.checker));
            tracked.bundle.clone_from(&reference);
            tracked.step(picture, is_wanted, requests.as_ref(), now);
        }
    }

    /// With an invalid spec it does nothing, which leaves the last valid one running.
    pub async fn sync_rollouts(&mut self, store: &Store) {
        let wanted = self.wanted.clone();
        let Some(Ok(wanted)) = wanted.get() else { return };
        let (api, namespace) = (&store.api::<CheckerRollout>(self.namespace()), &self.namespace().to_owned());

        let missing = wanted.iter().filter(|(name, _)| !self.rollouts.contains_key(*name));
        let creations = missing.map(|(name, rollout)| {
            store.attempt(format!("create CheckerRollout {namespace}/{name}"), api.create(&store.post, rollout))
        });
        let mut errors = Vec::new();
        for created in concurrently(creations).await {
            let tracked = created.map_err(|error| errors.push(error)).ok().and_then(Tracked::new);
            self.rollouts.extend(tracked.map(|tracked| (tracked.stored.name_any(), tracked)));
        }
        let changes = self.rollouts.iter_mut().map(async |(name, tracked)| match wanted.get(name) {
            Some(rollout) if is_as_wanted(tracked, rollout) => Ok(()),
            Some(rollout) => tracked.replace(store, rollout).await,
            None if tracked.stored.status.as_ref().is_some_and(|status| is_expired(status, Timestamp::now())) => {
                tracked.delete(store).await
            }
            None => Ok(()),
        });
        errors.extend(concurrently(changes).await.into_iter().filter_map(Result::err));
        self.rollouts.retain(|_, tracked| !tracked.is_gone);
        self.obstacle = errors.iter().find(|error| matches!(error, Error::Failed(..))).map(ToString::to_string);
    }

    /// The pods of each stage. A namespace that does not allow the bundle shows none.
    pub fn stages(&self, picture: &Picture) -> Vec<StagePods> {
        // Every rollout has the stages and the selector of the last valid spec.
        let running = || self.rollouts().filter(|rollout| !rollout.is_removed());
        let Some(any) = running().next() else { return Vec::new() };
        let revisions = running().flat_map(|rollout| telltale_rollout::revisions(&rollout.status));
        let assignments: Vec<&str> = revisions.map(|(_, revision)| revision.assignment.as_str()).collect();
        let spans_pods = running().any(|rollout| rollout.stored.spec.program.spans_pods());
        let stages = any.plan.stages().iter().map(|stage| {
            let allowed = picture.grant(&stage.id.namespace, self.namespace(), Mode::Shadow).is_some();
            let pods: Vec<_> =
                picture.pods(&stage.id.namespace, &any.stored.spec.selector, spans_pods).filter(|_| allowed).collect();
            let uncovered = pods.iter().filter_map(|pod| picture.uncovered(pod, &assignments)).collect();
            StagePods { stage: stage.clone(), pods: pods.len() as u32, uncovered }
        });
        stages.collect()
    }

    pub async fn save_status(&mut self, store: &Store, picture: &Picture, now: Timestamp) {
        let (Some(state), Some(view)) = (self.state(), &self.view) else { return };
        let stored: CheckerBundleStatus =
            serde_json::from_value(view.object.data["status"].clone()).unwrap_or_default();
        let running = self.rollouts().filter(|rollout| !rollout.is_removed());
        let checkers: Vec<_> =
            running.filter_map(|rollout| Some((&*rollout.stored.spec.checker, rollout.decided()?))).collect();
        let generation = view.object.metadata.generation.unwrap_or_default();
        let status = summarize(&stored, generation, &state, &self.stages(picture), &checkers, now);
        if !self.cadence.is_due(Urgency::of_bundle(&stored, &status), now) {
            return;
        }
        let mut object = view.object.clone();
        object.data["status"] = serde_json::json!(status);
        let api = Api::<DynamicObject>::namespaced_with(
            store.client(),
            self.namespace(),
            &ApiResource::erase::<CheckerBundle>(&()),
        );
        let action = format!("write the status of CheckerBundle {}/{}", self.namespace(), self.name());
        if store.attempt(action, api.replace_status(self.name(), &store.post, &object)).await.is_ok() {
            self.cadence.wrote(now);
        }
    }

    /// `None` while it is being compiled.
    fn state(&self) -> Option<BundleState> {
        let wanted = match self.wanted.get()? {
            Ok(wanted) => wanted,
            Err(faults) => return Some(BundleState::Invalid(faults.clone())),
        };
        let is_served = |(name, rollout): (&String, &CheckerRollout)| {
            self.rollouts
                .get(name)
                .is_some_and(|tracked| is_as_wanted(tracked, rollout) && tracked.is_observed() && !tracked.is_removed())
        };
        let done = self.rollouts().filter(|rollout| !rollout.is_removed()).count() == wanted.len()
            && wanted.iter().all(is_served);
        Some(if done { BundleState::Served } else { BundleState::Reconciling(self.obstacle.clone()) })
    }
}

fn is_as_wanted(tracked: &Tracked, wanted: &CheckerRollout) -> bool {
    tracked.stored.spec == wanted.spec
}

/// They are annotations, so that they work also while the spec is invalid, or is kept in step with git.
fn requests_for(bundle: &DynamicObject, checker: &str) -> Requests {
    let annotation =
        |prefix: &str| bundle.annotations().get(&format!("{prefix}{checker}")).map(|value| shorten(value.clone(), 256));
    let (quarantine, retry) = (annotation(requests::QUARANTINE), annotation(requests::RETRY));
    Requests { bundle_uid: bundle.uid(), quarantine, retry }
}
