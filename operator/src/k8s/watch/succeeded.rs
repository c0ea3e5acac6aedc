//! The pods that have lately ended in good order. The cache of pods drops them, and they are often deleted at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::{Selector, SelectorExt};

use crate::inject::PodSpec;

/// Far more than end between two lists that a shard is sent.
const MAX_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct SucceededPods(Mutex<VecDeque<SucceededPod>>);

struct SucceededPod {
    namespace: String,
    uid: Arc<str>,
    labels: BTreeMap<String, String>,
}

impl SucceededPods {
    /// Call this with each change to a pod, before the cache has it.
    pub fn observe(&self, pod: &DynamicObject) {
        if pod.data["status"]["phase"] != "Succeeded" || !PodSpec::of(pod).has_sidecar() {
            return;
        }
        let (Some(namespace), Some(uid)) = (pod.namespace(), pod.uid()) else { return };
        let mut pods = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if pods.iter().all(|known| *known.uid != *uid) {
            if pods.len() == MAX_REMEMBERED {
                pods.pop_front();
            }
            pods.push_back(SucceededPod { namespace, uid: uid.into(), labels: pod.labels().clone() });
        }
    }

    /// Their UIDs.
    pub fn matching(&self, namespace: &str, selector: &Selector) -> Vec<Arc<str>> {
        let pods = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let selected = pods.iter().filter(|pod| pod.namespace == namespace && selector.matches(&pod.labels));
        selected.map(|pod| pod.uid.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::inject::CONTAINER;

    fn pod(uid: &str, namespace: &str, app: &str, phase: &str) -> DynamicObject {
        let metadata = json!({"uid": uid, "namespace": namespace, "labels": {"app": app}});
        let spec = json!({"initContainers": [{"name": CONTAINER, "restartPolicy": "Always"}]});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}})).unwrap()
    }

    #[test]
    fn a_workload_is_told_only_of_its_own_pods_that_succeeded() {
        let succeeded = SucceededPods::default();
        for (uid, namespace, app, phase) in [
            ("own", "n", "a", "Succeeded"),
            ("own", "n", "a", "Succeeded"),
            ("killed", "n", "a", "Failed"),
            ("running", "n", "a", "Running"),
            ("elsewhere", "m", "a", "Succeeded"),
            ("other", "n", "b", "Succeeded"),
        ] {
            succeeded.observe(&pod(uid, namespace, app, phase));
        }
        assert_eq!(succeeded.matching("n", &Selector::from_iter([("app", "a")])), [Arc::from("own")]);
    }
}
