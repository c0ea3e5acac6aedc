//! Where the sidecar's image has run, and where it could not. Each replica works that out from its own watch of pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use telltale_crds::injection::{RESUME, StartFailure};

use super::cache::{Key, in_namespace, key};
use super::pod::PodView;
use crate::inject::{ImageProof, Node, Workload, has_run, start_failure};

/// Twice the nodes, and the namespaces, that Kubernetes supports. Those that are gone are not otherwise forgotten.
const MAX_NODES: usize = 10_000;
const MAX_NAMESPACES: usize = 20_000;
/// The kubelet tries a pull again after 10 seconds, so one that fails once costs no pod, and stops nothing for long.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How long after a failed pod was created another may try.
const RETRY_SECONDS: i64 = 3600;

type Pods = BTreeMap<Key, Arc<PodView>>;

#[derive(Default)]
pub struct SidecarStarts {
    image: String,
    own_namespace: String,
    evicts: bool,
    proof: Mutex<ImageProof>,
    /// By namespace and whether it is a tap's, the latest failure whose pod has been deleted. A failure that heals by itself is not kept.
    failures: Mutex<BTreeMap<(String, bool), StartFailure>>,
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
    pub fn new(image: &str, own_namespace: &str, evicts: bool) -> SidecarStarts {
        SidecarStarts { image: image.into(), own_namespace: own_namespace.into(), evicts, ..SidecarStarts::default() }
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
        if was_deleted_after_patience(pod)
            && let Some(failure) = start_failure(pod)
        {
            self.remember(&namespace, failure);
        }
    }

    /// For a replica that has just started: takes the failures that pods were skipped for, unless they have healed.
    pub fn recall(&self, pods: &Pods) {
        let mut newest_by_namespace = BTreeMap::new();
        for pod in pods.values() {
            let skipped = pod.skipped.as_ref().or(pod.tap.skipped.as_ref());
            let Some(failure) = skipped.and_then(|skipped| skipped.failure.as_deref()) else { continue };
            let is_there = pods
                .get(&key(&pod.namespace, &failure.pod))
                .is_some_and(|failed| has_container(failed, failure.is_tap));
            let newest = *newest_by_namespace
                .entry((pod.namespace.as_str(), failure.is_tap))
                .or_insert_with(|| newest_that_runs(pods, &pod.namespace, failure.is_tap));
            if !is_there && newest <= pod.created {
                self.remember(&pod.namespace, failure.clone());
            }
        }
    }

    fn remember(&self, namespace: &str, failure: StartFailure) {
        let mut failures = self.failures.lock();
        let place = (namespace.to_owned(), failure.is_tap);
        if failure.image == self.image && failures.get(&place).is_none_or(|known| known.created < failure.created) {
            failures.insert(place, failure);
            if failures.len() > MAX_NAMESPACES {
                failures.pop_first();
            }
        }
    }

    /// Takes the architectures on which an earlier operator saw the image run.
    pub fn add_proven(&self, architectures: impl IntoIterator<Item = String>) {
        self.proof.lock().architectures.extend(architectures);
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

    /// The failures that keep the sidecar or the tap from a new pod of `workload`. `pods` must have been read first, or
    /// a pod that is being deleted could be missed in both.
    pub fn failures(
        &self,
        namespace: &str,
        workload: Option<&Workload>,
        pods: &Pods,
        resumption: Option<&Resumption>,
        now: Timestamp,
    ) -> Vec<StartFailure> {
        // Only a pod that would be evicted may try again, since any other would stay stuck.
        let may_retry = self.evicts && workload.is_some_and(Workload::replaces_pods_freely);
        let latest = |is_tap| {
            let remembered = self.unhealed(namespace, is_tap, pods).filter(|it| !(may_retry && is_retry_due(it, now)));
            let current = in_namespace(pods, namespace).filter_map(|pod| Some(pod.stuck.as_ref()?.failure.clone()));
            let current = current.filter(|it| it.image == self.image && it.is_tap == is_tap);
            current.chain(remembered).max_by_key(|it| it.created.0)
        };
        let is_excused = |failure: &StartFailure| resumption.is_some_and(|it| it.excuses(failure, now));
        [false, true].into_iter().filter_map(latest).filter(|failure| !is_excused(failure)).collect()
    }

    /// Forgets a failure once a retry has worked. An earlier pod shows nothing: it may only have had a better node.
    fn unhealed(&self, namespace: &str, is_tap: bool, pods: &Pods) -> Option<StartFailure> {
        let mut failures = self.failures.lock();
        let place = (namespace.to_owned(), is_tap);
        let failure = failures.get(&place)?;
        if newest_that_runs(pods, namespace, is_tap).is_some_and(|created| is_retry_due(failure, created)) {
            failures.remove(&place);
        }
        failures.get(&place).cloned()
    }
}

/// It goes by the API server's times, so that each replica counts every pod that the leader has evicted.
fn was_deleted_after_patience(pod: &DynamicObject) -> bool {
    let metadata = &pod.metadata;
    metadata.creation_timestamp.as_ref().zip(metadata.deletion_timestamp.as_ref()).is_some_and(|(created, due)| {
        let deleted = due.0.as_second().saturating_sub(metadata.deletion_grace_period_seconds.unwrap_or(0));
        deleted.saturating_sub(created.0.as_second()) >= PATIENCE.as_secs() as i64
    })
}

fn is_retry_due(failure: &StartFailure, at: Timestamp) -> bool {
    at.as_second() - failure.created.0.as_second() >= RETRY_SECONDS
}

/// When the newest pod that runs with a sidecar, or with a tap, was created.
fn newest_that_runs(pods: &Pods, namespace: &str, with_tap: bool) -> Option<Timestamp> {
    let running = in_namespace(pods, namespace).filter(|pod| pod.running && has_container(pod, with_tap));
    running.filter_map(|pod| pod.created).max()
}

fn has_container(pod: &PodView, is_tap: bool) -> bool {
    if is_tap { !pod.tap.ports.is_empty() } else { pod.has_sidecar }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use serde_json::{Value as Json, from_value, json};

    use super::*;
    use crate::inject::WorkloadKind;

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

    fn after(seconds: u64) -> Timestamp {
        CREATED.parse::<Timestamp>().unwrap() + Duration::from_secs(seconds)
    }

    fn deleted_after(seconds: u64) -> DynamicObject {
        let mut deleted = pod("i", waiting("ErrImagePull"));
        deleted.metadata.deletion_grace_period_seconds = Some(60);
        deleted.metadata.deletion_timestamp = Some(Time(after(seconds + 60)));
        deleted
    }

    fn working_since(seconds: u64) -> Pods {
        let mut working = pod("i", json!({"started": true}));
        working.metadata.name = Some("working".into());
        working.metadata.creation_timestamp = Some(Time(after(seconds)));
        working.data["status"]["phase"] = "Running".into();
        cached(working)
    }

    fn is_stopped(starts: &SidecarStarts, pods: &Pods, namespace: Json) -> bool {
        let resumption = Resumption::new(from_value(json!({"metadata": namespace})).unwrap());
        !starts.failures("shop", None, pods, resumption.as_ref(), "2026-01-01T12:00:00Z".parse().unwrap()).is_empty()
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
            let starts = SidecarStarts::new("i", "system", true);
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
        let deleted = deleted_after(30);
        let witness = SidecarStarts::new("i", "system", true);
        witness.observe(&deleted);
        let skipped = json!({"cause": "StartFailure", "message": "", "failure": start_failure(&deleted)}).to_string();
        let metadata =
            json!({"namespace": "shop", "name": "q", "uid": "v", "annotations": {"telltale.dev/skipped": skipped}});
        let successor = cached(from_value(json!({"metadata": metadata})).unwrap());
        let restarted = SidecarStarts::new("i", "system", true);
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
        let upgraded = SidecarStarts::new("newer", "system", true);
        upgraded.recall(&successor);
        assert!(!is_stopped(&upgraded, &successor, json!({})));
    }

    #[test]
    fn a_taps_failure_is_kept_apart_and_is_not_healed_by_a_pod_that_has_only_a_sidecar() {
        let mut deleted = deleted_after(30);
        let mut tap = waiting("RunContainerError");
        tap["name"] = "telltale-tap".into();
        deleted.data["status"]["initContainerStatuses"] = json!([{"name": "telltale", "started": true}, tap]);
        let starts = SidecarStarts::new("i", "system", true);
        starts.observe(&deleted);
        let stopped = |pods: &Pods| {
            Vec::from_iter(starts.failures("shop", None, pods, None, after(4000)).iter().map(StartFailure::container))
        };
        assert_eq!(stopped(&Pods::new()), ["tap"]);
        starts.observe(&deleted_after(30));
        assert_eq!(stopped(&Pods::new()), ["sidecar", "tap"]);
        assert_eq!(stopped(&working_since(3600)), ["tap"]);

        // A StatefulSet's pod comes back under the same name.
        let mut successor = pod("i", json!({"started": true}));
        let skipped = json!({"cause": "StartFailure", "message": "", "failure": start_failure(&deleted)});
        successor.annotations_mut().insert("telltale.dev/tap-skipped".into(), skipped.to_string());
        let restarted = SidecarStarts::new("i", "system", true);
        restarted.recall(&cached(successor));
        assert!(is_stopped(&restarted, &Pods::new(), json!({})));
    }

    #[test]
    fn a_stop_needs_a_lasting_failure_and_lapses_only_for_pods_that_would_be_evicted() {
        for (stuck_for, evicts, kind, now, stops) in [
            (29, true, WorkloadKind::Deployment, 100, false),
            (30, true, WorkloadKind::Deployment, 3599, true),
            (30, true, WorkloadKind::Deployment, 3600, false),
            (30, false, WorkloadKind::Deployment, 3600, true),
            (30, true, WorkloadKind::Job, 3600, true),
        ] {
            let starts = SidecarStarts::new("i", "system", evicts);
            starts.observe(&deleted_after(stuck_for));
            let workload = Workload { kind, name: "w".into() };
            let failures = starts.failures("shop", Some(&workload), &Pods::new(), None, after(now));
            assert_eq!(!failures.is_empty(), stops, "{stuck_for} {evicts} {kind:?} {now}");
        }
    }

    #[test]
    fn a_retry_that_works_ends_the_stop_for_every_pod() {
        let starts = SidecarStarts::new("i", "system", true);
        starts.observe(&deleted_after(30));
        assert!(is_stopped(&starts, &working_since(1), json!({})));
        assert!(!is_stopped(&starts, &working_since(3600), json!({})));
        assert!(!is_stopped(&starts, &Pods::new(), json!({})));
    }

    #[test]
    fn a_failure_is_not_recalled_if_a_pod_after_the_skipped_one_has_a_sidecar() {
        let failure = start_failure(&deleted_after(30));
        let skipped = json!({"cause": "StartFailure", "message": "", "failure": failure}).to_string();
        let metadata = json!({
            "namespace": "shop", "name": "q", "uid": "v", "creationTimestamp": Time(after(10)),
            "annotations": {"telltale.dev/skipped": skipped},
        });
        for (created, stops) in [(5, true), (20, false)] {
            let mut pods = cached(from_value(json!({"metadata": metadata})).unwrap());
            pods.extend(working_since(created));
            let restarted = SidecarStarts::new("i", "system", true);
            restarted.recall(&pods);
            assert_eq!(is_stopped(&restarted, &pods, json!({})), stops, "{created}");
        }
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
            let starts = SidecarStarts::new("i", own_namespace, true);
            starts.observe(&pod(image, status.clone()));
            assert_eq!(starts.proof(&nodes).architectures.contains("arm64"), proves, "{image} {status}");
        }
    }
}
