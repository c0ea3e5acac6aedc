//! The object that creates a pod, and how many pods it may have at once.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value as Json;

/// On a pod: `replicas` keeps no room in a quota for the pods that an autoscaler may add.
pub const QUOTA_RESERVE: &str = "telltale.dev/quota-reserve";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadKind {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
}

impl Workload {
    /// Nothing for a pod with no controller, or with one that is not built in.
    pub fn of(pod: &DynamicObject) -> Option<Workload> {
        let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true))?;
        let deployment = || owner.name.strip_suffix(pod.labels().get("pod-template-hash")?)?.strip_suffix('-');
        let name = owner.name.as_str();
        let (kind, name) = match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "ReplicaSet") => {
                deployment().map_or((WorkloadKind::ReplicaSet, name), |name| (WorkloadKind::Deployment, name))
            }
            ("apps/v1", "StatefulSet") => (WorkloadKind::StatefulSet, name),
            ("apps/v1", "DaemonSet") => (WorkloadKind::DaemonSet, name),
            ("batch/v1", "Job") => (WorkloadKind::Job, name),
            ("v1", "ReplicationController") => (WorkloadKind::ReplicationController, name),
            _ => return None,
        };
        Some(Workload { kind, name: name.into() })
    }

    /// Whether room in a quota is kept up to an autoscaler's `maxReplicas`.
    pub fn reserves_for_autoscaler(pod: &DynamicObject) -> bool {
        pod.annotations().get(QUOTA_RESERVE).is_none_or(|value| value != "replicas")
    }

    /// Such as `deployment/orders`, if `kubectl rollout restart` can take it.
    pub fn restartable(&self) -> Option<String> {
        let is_restartable =
            matches!(self.kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet | WorkloadKind::DaemonSet);
        is_restartable.then(|| format!("{}/{}", format!("{:?}", self.kind).to_lowercase(), self.name))
    }

    /// A Job would count the pod as a failure, and may then give up.
    pub fn replaces_pods_freely(&self) -> bool {
        self.kind != WorkloadKind::Job
    }

    /// At its largest scale and in a rolling update. `object` is the workload's, and `autoscalers` are its namespace's.
    pub fn most_pods(&self, object: &Json, autoscalers: &[Json], nodes: u64) -> u64 {
        let spec = &object["spec"];
        let own = autoscalers.iter().map(|autoscaler| &autoscaler["spec"]).filter(|spec| {
            spec["scaleTargetRef"]["kind"] == format!("{:?}", self.kind) && spec["scaleTargetRef"]["name"] == self.name
        });
        let scaled = own.filter_map(|spec| spec["maxReplicas"].as_u64());
        let replicas = scaled.fold(spec["replicas"].as_u64().unwrap_or(1), u64::max);
        match self.kind {
            WorkloadKind::Deployment => with_surge(replicas, &spec["strategy"]),
            WorkloadKind::DaemonSet => {
                // A new DaemonSet creates its pods before it writes its status.
                let desired = object["status"]["desiredNumberScheduled"].as_u64().filter(|desired| *desired > 0);
                with_surge(desired.unwrap_or(nodes), &spec["updateStrategy"])
            }
            WorkloadKind::Job => {
                spec["parallelism"].as_u64().unwrap_or(1).min(spec["completions"].as_u64().unwrap_or(u64::MAX))
            }
            WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController | WorkloadKind::StatefulSet => replicas,
        }
    }
}

fn with_surge(replicas: u64, strategy: &Json) -> u64 {
    let surge = &strategy["rollingUpdate"]["maxSurge"];
    let percent = surge.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u64>().ok());
    let surge = percent.map(|percent| replicas.saturating_mul(percent).div_ceil(100)).or(surge.as_u64());
    replicas.saturating_add(surge.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::WorkloadKind::*;
    use super::*;

    #[test]
    fn a_workload_is_counted_at_its_largest() {
        let rolling = |surge: Json| json!({"rollingUpdate": {"maxSurge": surge}});
        let autoscaler = |kind| json!({"spec": {"scaleTargetRef": {"kind": kind, "name": "web"}, "maxReplicas": 8}});
        for (kind, spec, scaled, most) in [
            (Deployment, json!({"replicas": 3, "strategy": rolling(json!("25%"))}), "StatefulSet", 4),
            (Deployment, json!({"replicas": 3, "strategy": rolling(json!("25%"))}), "Deployment", 10),
            (Deployment, json!({"replicas": 3, "strategy": {"type": "Recreate"}}), "", 3),
            (StatefulSet, json!({"replicas": 3}), "StatefulSet", 8),
            (DaemonSet, json!({"updateStrategy": rolling(json!(2))}), "", 7),
            (Job, json!({"parallelism": 6, "completions": 2}), "", 2),
        ] {
            let workload = Workload { kind, name: "web".into() };
            assert_eq!(workload.most_pods(&json!({"spec": spec}), &[autoscaler(scaled)], 5), most, "{spec}");
        }
    }
}
