//! Where the sidecar's image has run, and where it could not. Each replica works that out from its own watch of pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use telltale_crds::injection::{RESUME, StartFailure};

use super::cache::{Key, in_namespace, key};
use super::pod::PodView;
use crate::inject::{ImageProof, Node, has_run, start_failure};

/// Twice the nodes, and the namespaces, that Kubernetes supports. Those that are gone are not otherwise forgotten.
const MAX_NODES: usize = 10_000;
const MAX_NAMESPACES: usize = 20_000;

type Pods = BTreeMap<Key, Arc<PodView>>;

#[derive(Default)]
pub struct SidecarStarts {
    image: String,
    own_namespace: String,
    proof: Mutex<ImageProof>,
    /// By namespace, the latest failure whose pod has been deleted. A failure that heals by itself is not kept.
    failures: Mutex<BTreeMap<String, StartFailure>>,
}

/// Failures in pods that were created until then do not count in a namespace.
pub struct Resumption {
    /// A failure in an earlier namespace of the same name is not this one's.
    created: Option<Timestamp>,
    annotated: Option<Timestamp>,
}

impl Resumption {
    pub fn new(namespace: DynamicObject) -> Option<Resumption> {
        let annotated = namespace.annotations().get(RESUME).and_then(|time| time.parse().ok());
        Some(Resumption { created: namespace.creation_timestamp().map(|time| time.0), annotated })
    }

    /// A time in the future would excuse every failure, and each evicted pod's successor would be stuck again.
    fn excuses(&self, failure: &StartFailure, now: Timestamp) -> bool {
        let failed = failure.created.0;
        self.created.is_some_and(|created| failed < created)
            || self.annotated.is_some_and(|resumed| failed < resumed && resumed <= now)
    }
}

impl SidecarStarts {
    pub fn new(image: &str, own_namespace: &str) -> SidecarStarts {
        SidecarStarts { image: image.into(), own_namespace: own_namespace.into(), ..SidecarStarts::default() }
    }

    /// Call this with each pod that is listed, changed or deleted, before the cache has it.
    pub fn observe(&self, pod: &DynamicObject) {
        let namespace = pod.namespace().unwrap_or_default();
        if let Some(node) = pod.data["spec"]["nodeName"].as_str()
            && has_run(pod, &self.image, namespace == self.own_namespace)
        {
            let nodes = &mut self.proof.lock().nodes;
            if nodes.insert(node.into()) && nodes.len() > MAX_NODES {
                nodes.pop_first();
            }
        }
        if pod.metadata.deletion_timestamp.is_some()
            && let Some(failure) = start_failure(pod)
        {
            self.remember(&namespace, failure);
        }
    }

    /// For a replica that has just started: takes the failures that pods were skipped for, unless they have healed.
    pub fn recall(&self, pods: &Pods) {
        for pod in pods.values() {
            let Some(failure) = pod.skipped.as_ref().and_then(|skipped| skipped.failure.as_ref()) else { continue };
            if !pods.get(&key(&pod.namespace, &failure.pod)).is_some_and(|failed| failed.has_sidecar) {
                self.remember(&pod.namespace, failure.clone());
            }
        }
    }

    fn remember(&self, namespace: &str, failure: StartFailure) {
        let mut failures = self.failures.lock();
        if failure.image == self.image && failures.get(namespace).is_none_or(|known| known.created < failure.created) {
            failures.insert(namespace.into(), failure);
            if failures.len() > MAX_NAMESPACES {
                failures.pop_first();
            }
        }
    }

    /// An architecture stays proven after its nodes have gone.
    pub fn proof(&self, nodes: &[Arc<Node>]) -> ImageProof {
        let mut proof = self.proof.lock();
        for node in nodes {
            if proof.nodes.contains(&node.name) {
                proof.architectures.extend(node.architecture.clone());
            }
        }
        proof.clone()
    }

    /// The failure that stops injection in a namespace. `pods` must have been read first, or a pod that is being deleted
    /// could be missed in both.
    pub fn failure(
        &self,
        namespace: &str,
        pods: &Pods,
        resumption: Option<&Resumption>,
        now: Timestamp,
    ) -> Option<StartFailure> {
        let remembered = self.failures.lock().get(namespace).cloned();
        let current = in_namespace(pods, namespace).filter_map(|pod| Some(pod.stuck.as_ref()?.failure.clone()));
        let latest = current.filter(|it| it.image == self.image).chain(remembered).max_by_key(|it| it.created.0);
        latest.filter(|failure| !resumption.is_some_and(|resumption| resumption.excuses(failure, now)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, from_value, json};

    use super::*;

    const CREATED: &str = "2026-01-01T10:00:00Z";

    fn pod(image: &str, status: Json) -> DynamicObject {
        let record = json!({"image": image, "qosClass": "Burstable", "env": {}}).to_string();
        let annotations = json!({"telltale.dev/injected": record, "telltale.dev/image": "i"});
        let sidecar = json!({"name": "telltale", "image": image, "restartPolicy": "Always", "command": ["/bin/telltale-sidecar"]});
        let mut statuses = json!([{"name": "telltale"}]);
        json_patch::merge(&mut statuses[0], &status);
        from_value(json!({
            "metadata": {"namespace": "shop", "name": "p", "uid": "u", "creationTimestamp": CREATED, "annotations": annotations},
            "spec": {"nodeName": "n", "initContainers": [sidecar]},
            "status": {"phase": "Pending", "initContainerStatuses": statuses},
        }))
        .unwrap()
    }

    fn waiting(reason: &str) -> Json {
        json!({"state": {"waiting": {"reason": reason}}})
    }

    fn cached(pod: DynamicObject) -> Pods {
        [(key("shop", &pod.name_any()), Arc::new(PodView::new(pod).unwrap()))].into()
    }

    fn is_stopped(starts: &SidecarStarts, pods: &Pods, namespace: Json) -> bool {
        let resumption = Resumption::new(from_value(json!({"metadata": namespace})).unwrap());
        starts.failure("shop", pods, resumption.as_ref(), "2026-01-01T12:00:00Z".parse().unwrap()).is_some()
    }

    #[test]
    fn injection_stops_while_a_sidecar_of_the_current_image_holds_up_its_application() {
        for (image, status, stops) in [
            ("i", waiting("ImagePullBackOff"), true),
            ("i", waiting("CreateContainerConfigError"), true),
            ("i", json!({"restartCount": 2, "state": {"terminated": {"exitCode": 255}}}), true),
            ("i", waiting("PodInitializing"), false),
            ("i", json!({"restartCount": 2, "started": true}), false),
            ("older", waiting("ImagePullBackOff"), false),
        ] {
            let starts = SidecarStarts::new("i", "system");
            let pod = pod(image, status.clone());
            starts.observe(&pod);
            assert_eq!(is_stopped(&starts, &cached(pod), json!({})), stops, "{image} {status}");
            assert!(!is_stopped(&starts, &Pods::new(), json!({})), "a failure that healed is kept");
        }
        let mut restarting = pod("i", waiting("CrashLoopBackOff"));
        restarting.data["status"]["containerStatuses"] = json!([{"name": "app", "containerID": "c"}]);
        assert_eq!(start_failure(&restarting), None);
        for (place, is_stuck) in [(0, true), (1, false)] {
            let mut migrating = pod("i", waiting("CrashLoopBackOff"));
            let statuses = migrating.data["status"]["initContainerStatuses"].as_array_mut().unwrap();
            statuses.insert(place, json!({"name": "migrate", "containerID": "c"}));
            assert_eq!(start_failure(&migrating).is_some(), is_stuck);
        }
    }

    #[test]
    fn a_failure_outlasts_its_pod_and_the_operator_until_injection_is_resumed() {
        let mut deleted = pod("i", waiting("ErrImagePull"));
        deleted.metadata.deletion_timestamp = deleted.creation_timestamp();
        let witness = SidecarStarts::new("i", "system");
        witness.observe(&deleted);
        let skipped = json!({"cause": "StartFailure", "message": "", "failure": start_failure(&deleted)}).to_string();
        let metadata =
            json!({"namespace": "shop", "name": "q", "uid": "v", "annotations": {"telltale.dev/skipped": skipped}});
        let successor = cached(from_value(json!({"metadata": metadata})).unwrap());
        let restarted = SidecarStarts::new("i", "system");
        restarted.recall(&successor);
        for (namespace, stops) in [
            (json!({}), true),
            (json!({"annotations": {RESUME: "2026-01-01T09:00:00Z"}}), true),
            (json!({"annotations": {RESUME: "2026-01-01T11:00:00Z"}}), false),
            (json!({"annotations": {RESUME: "2030-01-01T00:00:00Z"}}), true),
            (json!({"creationTimestamp": CREATED}), true),
            (json!({"creationTimestamp": "2026-01-01T11:00:00Z"}), false),
        ] {
            for starts in [&witness, &restarted] {
                assert_eq!(is_stopped(starts, &Pods::new(), namespace.clone()), stops, "{namespace}");
            }
        }
        let upgraded = SidecarStarts::new("newer", "system");
        upgraded.recall(&successor);
        assert!(!is_stopped(&upgraded, &successor, json!({})));
    }

    #[test]
    fn only_a_program_that_worked_proves_the_image() {
        let node = json!({"metadata": {"name": "n", "labels": {"kubernetes.io/arch": "arm64"}}});
        let nodes = [Arc::new(Node::new(from_value(node).unwrap()).unwrap())];
        for (own_namespace, image, status, proves) in [
            ("system", "i", json!({"ready": true}), true),
            ("system", "i", json!({"state": {"terminated": {"exitCode": 0}}}), true),
            ("system", "i", json!({"state": {"running": {}}, "ready": false}), false),
            ("system", "mirror/i", json!({"ready": true}), false),
            ("shop", "mirror/i", json!({"ready": true}), true),
        ] {
            let starts = SidecarStarts::new("i", own_namespace);
            starts.observe(&pod(image, status.clone()));
            assert_eq!(starts.proof(&nodes).architectures.contains("arm64"), proves, "{image} {status}");
        }
    }
}
