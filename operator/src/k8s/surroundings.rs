//! Gathers what decides whether a new pod can take a sidecar.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ReplicationController, ResourceQuota};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use serde_json::Value as Json;
use tokio::time::timeout;

use super::watch::{Caches, in_namespace};
use crate::inject::{Quota, QuotaRoom, Surroundings, Workload, WorkloadKind};

/// Under the webhook's time-out in the chart, so that the pod can still be told why it has no sidecar.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Only a pod under a quota costs the API server any call.
pub async fn surroundings(client: &Client, caches: &Caches, namespace: &str, pod: &DynamicObject) -> Surroundings {
    let known = &caches.injection;
    let pods = caches.pods.snapshot();
    let nodes: Vec<_> = known.nodes.snapshot().values().cloned().collect();
    let resumption = known.resumptions.get("", namespace);
    let workload = Workload::of(pod);
    let failures = known.starts.failures(namespace, workload.as_ref(), &pods, resumption.as_deref(), Timestamp::now());
    let limit_ranges = in_namespace(&known.limit_ranges.snapshot(), namespace).cloned().collect();
    let has_quota = in_namespace(&known.quotas.snapshot(), namespace).any(|it| it.limits_sidecar_of(&pod.data["spec"]));
    let existing = in_namespace(&pods, namespace).filter(|pod| !pod.terminating && pod.workload == workload).count();
    // While a snapshot is held, each change to a pod copies the cache.
    drop(pods);
    let room = if has_quota {
        let lookup = Lookup { client, namespace, counts_autoscalers: Workload::reserves_for_autoscaler(pod) };
        match timeout(LOOKUP_TIMEOUT, lookup.room(workload.as_ref(), existing as u64, nodes.len() as u64)).await {
            Ok(room) => room.unwrap_or_else(|error| QuotaRoom::Unknown(error.to_string())),
            Err(_) => QuotaRoom::Unknown("the API server did not answer in time".into()),
        }
    } else {
        QuotaRoom::default()
    };
    Surroundings { limit_ranges, room, proof: known.starts.proof(&nodes), nodes, failures, tap: Default::default() }
}

struct Lookup<'a> {
    client: &'a Client,
    namespace: &'a str,
    counts_autoscalers: bool,
}

impl Lookup<'_> {
    /// The quotas are read anew, after the pods were counted, so that their usage includes each of those.
    async fn room(&self, workload: Option<&Workload>, existing: u64, nodes: u64) -> kube::Result<QuotaRoom> {
        let (quotas, most_pods) =
            tokio::try_join!(self.list(ApiResource::erase::<ResourceQuota>(&())), self.most_pods(workload, nodes))?;
        let quotas = quotas.into_iter().filter_map(Quota::new).map(Arc::new).collect();
        Ok(QuotaRoom::Known { quotas, pods_to_come: most_pods.saturating_sub(existing).max(1) })
    }

    async fn most_pods(&self, workload: Option<&Workload>, nodes: u64) -> kube::Result<u64> {
        let Some(workload) = workload else { return Ok(1) };
        let api = self.api(&match workload.kind {
            WorkloadKind::Deployment => ApiResource::erase::<Deployment>(&()),
            WorkloadKind::ReplicaSet => ApiResource::erase::<ReplicaSet>(&()),
            WorkloadKind::ReplicationController => ApiResource::erase::<ReplicationController>(&()),
            WorkloadKind::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            WorkloadKind::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            WorkloadKind::Job => ApiResource::erase::<Job>(&()),
        });
        let autoscalers = self.list(ApiResource::erase::<HorizontalPodAutoscaler>(&()));
        let (object, autoscalers) = tokio::try_join!(api.get_opt(&workload.name), autoscalers)?;
        let autoscalers: Vec<Json> =
            autoscalers.into_iter().filter(|_| self.counts_autoscalers).map(|autoscaler| autoscaler.data).collect();
        Ok(object.map_or(1, |object| workload.most_pods(&object.data, &autoscalers, nodes)))
    }

    async fn list(&self, resource: ApiResource) -> kube::Result<Vec<DynamicObject>> {
        Ok(self.api(&resource).list(&ListParams::default()).await?.items)
    }

    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), self.namespace, resource)
    }
}
