//! What the operator knows of the cluster.

mod cache;
mod pod;
mod stream;
mod succeeded;

use std::sync::Arc;

pub use cache::{Cache, CacheSnapshot, Key, in_namespace, key};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
pub use pod::{PodView, ShardAccount};
use serde::de::DeserializeOwned;
pub use succeeded::SucceededPods;
use telltale_core::spec::parse_part;
use telltale_crds::{Approval, CheckerBundle, CheckerRollout, Finding, Plan, RolloutSpec, Selector, label_selector};
use telltale_rollout::Consent;
use tokio::task::JoinSet;

use crate::metrics::Metrics;

#[derive(Clone)]
pub struct Caches {
    pub namespaces: Arc<Cache<Consent>>,
    pub pods: Arc<Cache<PodView>>,
    pub succeeded_pods: Arc<SucceededPods>,
    pub bundles: Arc<Cache<BundleView>>,
    pub rollouts: Arc<Cache<CheckerRollout>>,
    pub findings: Arc<Cache<Finding>>,
    pub approvals: Arc<Cache<Approval>>,
}

/// A CheckerBundle whose spec stays JSON, since it may not be valid.
pub struct BundleView {
    pub object: DynamicObject,
    pub target: Option<InjectionTarget>,
}

/// The pods that a bundle wants a sidecar in, before its checkers have got to them.
pub struct InjectionTarget {
    pub selector: kube::core::Selector,
    pub plan: Plan,
}

impl Caches {
    pub fn empty() -> Caches {
        let succeeded_pods = Arc::<SucceededPods>::default();
        let observer = succeeded_pods.clone();
        Caches {
            namespaces: Cache::new::<Namespace>(consent),
            pods: Cache::observed::<Pod>(PodView::new, move |pod| observer.observe(pod)),
            succeeded_pods,
            bundles: Cache::new::<CheckerBundle>(bundle),
            rollouts: Cache::new::<CheckerRollout>(typed),
            findings: Cache::new::<Finding>(typed),
            approvals: Cache::new::<Approval>(typed),
        }
    }

    /// Returns once every cache is full, so that nothing is decided on a partial view of the cluster.
    pub async fn start(client: &Client, tasks: &mut JoinSet<()>, metrics: &Metrics) -> Caches {
        let caches = Caches::empty();
        let Caches { namespaces, pods, bundles, rollouts, findings, approvals, succeeded_pods: _ } = &caches;
        namespaces.start(client, tasks, metrics);
        pods.start(client, tasks, metrics);
        bundles.start(client, tasks, metrics);
        rollouts.start(client, tasks, metrics);
        findings.start(client, tasks, metrics);
        approvals.start(client, tasks, metrics);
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
    let target =
        selector.zip(plan).map(|(selector, plan)| InjectionTarget { selector: label_selector(&selector), plan });
    object.metadata.deletion_timestamp.is_none().then_some(BundleView { object, target })
}

/// One object that cannot be read must not stop the watch of all the others.
fn typed<K: DeserializeOwned>(object: DynamicObject) -> Option<K> {
    let unreadable = |error: &serde_json::Error| {
        tracing::warn!(namespace = object.namespace(), name = object.name_any(), "cannot read an object: {error}");
    };
    serde_json::to_value(&object).and_then(serde_json::from_value).inspect_err(unreadable).ok()
}
