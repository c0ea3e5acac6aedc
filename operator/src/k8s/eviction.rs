//! Evicts pods whose sidecar cannot start. A container cannot be taken out of a pod, but the pod's successor gets none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use kube::{Api, Client};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::lease::{LeaderState, LeaseHandle};
use super::watch::{Cache, PATIENCE, PodView};
use crate::inject::Workload;

const INTERVAL: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Since when each pod, by its UID, has been seen stuck.
#[derive(Default)]
struct StuckPods(HashMap<String, Instant>);

impl StuckPods {
    /// Those whose controller will replace them, and whose time is up.
    fn due<'a>(&mut self, pods: impl Iterator<Item = &'a Arc<PodView>>, now: Instant) -> Vec<Arc<PodView>> {
        let is_replaced = |pod: &PodView| pod.workload.as_ref().is_some_and(Workload::replaces_pods_freely);
        let stuck: Vec<_> = pods.filter(|pod| pod.stuck.is_some() && !pod.terminating && is_replaced(pod)).collect();
        self.0 = stuck.iter().map(|pod| (pod.uid.clone(), self.0.get(&pod.uid).copied().unwrap_or(now))).collect();
        stuck
            .into_iter()
            .filter(|pod| self.0.get(&pod.uid).is_some_and(|since| now >= *since + PATIENCE))
            .cloned()
            .collect()
    }
}

pub async fn evict_stuck_pods(client: Client, pods: Arc<Cache<PodView>>, lease: LeaseHandle) {
    let mut stuck = StuckPods::default();
    loop {
        sleep(INTERVAL).await;
        let due = stuck.due(pods.snapshot().values(), Instant::now());
        for pod in due {
            if matches!(lease.state(), LeaderState::Leader(_)) {
                evict(&client, &pod).await;
            }
        }
    }
}

async fn evict(client: &Client, pod: &PodView) {
    let Some(stuck) = &pod.stuck else { return };
    // A pod that has changed may have started.
    let unchanged = Preconditions { uid: Some(pod.uid.clone()), resource_version: stuck.resource_version.clone() };
    let params =
        EvictParams { delete_options: Some(DeleteParams::default().preconditions(unchanged)), ..Default::default() };
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
    let outcome = match timeout(TIMEOUT, api.evict(&pod.name, &params)).await {
        Ok(Ok(_)) => "it was evicted".into(),
        Ok(Err(error)) => format!("it cannot be evicted: {error}"),
        Err(_) => "its eviction timed out".into(),
    };
    warn!(
        namespace = pod.namespace,
        pod = pod.name,
        "a pod's {} cannot start ({}); {outcome}",
        stuck.failure.container(),
        stuck.failure.reason
    );
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn pod(api_version: &str, kind: &str, reason: &str) -> Arc<PodView> {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": "o", "uid": "o", "controller": true});
        let record = json!({"image": "i", "qosClass": "Burstable", "env": {}}).to_string();
        let metadata = json!({
            "namespace": "n", "name": kind, "uid": kind, "creationTimestamp": "2026-01-01T00:00:00Z",
            "ownerReferences": [owner], "annotations": {"telltale.dev/injected": record},
        });
        let sidecar = json!({"name": "telltale", "state": {"waiting": {"reason": reason}}});
        let status = json!({"phase": "Pending", "initContainerStatuses": [sidecar]});
        Arc::new(PodView::new(from_value(json!({"metadata": metadata, "status": status})).unwrap()).unwrap())
    }

    #[test]
    fn only_a_pod_that_stays_stuck_and_costs_nothing_to_replace_is_evicted() {
        let pods = [
            pod("apps/v1", "StatefulSet", "ErrImagePull"),
            pod("apps/v1", "ReplicaSet", "PodInitializing"),
            pod("batch/v1", "Job", "ErrImagePull"),
            pod("db.example/v1", "Cluster", "ErrImagePull"),
        ];
        let start = Instant::now();
        let mut stuck = StuckPods::default();
        let mut due = |pods: &[Arc<PodView>], after: Duration| {
            stuck.due(pods.iter(), start + after).iter().map(|pod| pod.name.clone()).collect::<Vec<_>>()
        };
        assert!(due(&pods, Duration::ZERO).is_empty() && due(&pods, PATIENCE / 2).is_empty());
        assert_eq!(due(&pods, PATIENCE), ["StatefulSet"]);
        assert!(due(&[], PATIENCE).is_empty() && due(&pods, PATIENCE * 2).is_empty(), "a new failure waits anew");
    }
}
