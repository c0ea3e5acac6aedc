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
