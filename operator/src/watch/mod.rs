//! What the operator knows of the cluster.

mod cache;
mod follow;
mod pod;

use std::sync::Arc;

pub use cache::{Cache, Key, Snapshot, in_namespace, key};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
pub use pod::{PodView, ShardAccount};
use serde::de::DeserializeOwned;
use telltale_core::spec::parse_part;
use telltale_crds::{Approval, CheckerBundle, CheckerRollout, Finding, Plan, RolloutSpec, Selector};
use telltale_rollout::Consent;
use tokio::task::JoinSet;

use crate::metrics::Exposition;

#[derive(Clone)]
pub struct Caches {
    pub namespaces: Arc<Cache<Consent>>,
    pub pods: Arc<Cache<PodView>>,
    pub bundles: Arc<Cache<BundleView>>,
    pub rollouts: Arc<Cache<CheckerRollout>>,
    pub findings: Arc<Cache<Finding>>,
    pub approvals: Arc<Cache<Approval>>,
}

/// Its spec stays JSON, since it may not be valid.
pub struct BundleView {
    pub object: DynamicObject,
    pub reach: Option<Reach>,
}

/// The pods that a bundle wants a sidecar in, before its checkers have got to them.
pub struct Reach {
    pub selector: Selector,
    pub plan: Plan,
}

impl Caches {
    /// Returns once every cache is full, so that nothing is decided on a part of the picture.
    pub async fn start(client: &Client, tasks: &mut JoinSet<()>, exposition: &Arc<Exposition>) -> Caches {
        let caches = Caches {
            namespaces: Cache::start::<Namespace>(client, tasks, exposition, consent),
            pods: Cache::start::<Pod>(client, tasks, exposition, PodView::new),
            bundles: Cache::start::<CheckerBundle>(client, tasks, exposition, bundle),
            rollouts: Cache::start::<CheckerRollout>(client, tasks, exposition, typed),
            findings: Cache::start::<Finding>(client, tasks, exposition, typed),
            approvals: Cache::start::<Approval>(client, tasks, exposition, typed),
        };
        let Caches { namespaces, pods, bundles, rollouts, findings, approvals } = &caches;
        tokio::join!(
            namespaces.filled(),
            pods.filled(),
            bundles.filled(),
            rollouts.filled(),
            findings.filled(),
            approvals.filled()
        );
        caches
    }
}

fn consent(namespace: DynamicObject) -> Option<Consent> {
    Some(Consent::new(&namespace.name_any(), namespace.labels(), namespace.annotations()))
}

fn bundle(object: DynamicObject) -> Option<BundleView> {
    let spec = &object.data["spec"];
    let selector =
        parse_part::<Selector>("", &spec["workload"]["selector"]).ok().filter(|selector| selector.validate().is_ok());
    let plan = RolloutSpec::of_bundle(spec).ok().and_then(|rollout| Plan::new(&rollout, &object.namespace()?).ok());
    let reach = selector.zip(plan).map(|(selector, plan)| Reach { selector, plan });
    object.metadata.deletion_timestamp.is_none().then_some(BundleView { object, reach })
}

/// One object that cannot be read must not stop the watch of all the others.
fn typed<K: DeserializeOwned>(object: DynamicObject) -> Option<K> {
    let unreadable = |error: &serde_json::Error| {
        tracing::warn!(namespace = object.namespace(), name = object.name_any(), "cannot read an object: {error}");
    };
    serde_json::to_value(&object).and_then(serde_json::from_value).inspect_err(unreadable).ok()
}
