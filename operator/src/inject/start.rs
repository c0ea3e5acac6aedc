//! What a pod's status shows of whether Telltale's image runs.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value as Json;
use telltale_crds::injection::StartFailure;

use super::record::Record;
use super::{CONTAINER, PodSpec, TAP, items};

/// The chart puts the image's name on its own pods, since another webhook may point their containers at a mirror.
const IMAGE: &str = "telltale.dev/image";
/// The kubelet's reasons for waiting that are no failure.
const STARTING: [&str; 3] = ["PodInitializing", "ContainerCreating", "ContainerStatusUnknown"];
/// A sidecar that keeps exiting is not always seen while it waits.
const MAX_RESTARTS: u64 = 1;

/// Whether one of Telltale's programs has run from `image` in the pod. `is_own` is for a pod in Telltale's namespace.
pub fn has_run(pod: &DynamicObject, image: &str, is_own: bool) -> bool {
    let status = &pod.data["status"];
    let is_named = is_own && pod.annotations().get(IMAGE).is_some_and(|named| named == image);
    let mut ours = PodSpec::of(pod).containers().filter(|container| {
        (is_named || container["image"] == image)
            && container["command"][0].as_str().is_some_and(|program| program.starts_with("/bin/telltale"))
    });
    // A program for another architecture counts as running until it exits.
    let has_worked = |status: &Json| status["ready"] == true || status["state"]["terminated"]["exitCode"] == 0;
    ours.any(|container| {
        let mut statuses = items(status, "initContainerStatuses").chain(items(status, "containerStatuses"));
        statuses.any(|status| status["name"] == container["name"] && has_worked(status))
    })
}

/// How an injected sidecar or tap keeps its application from starting for the first time, if it does.
pub fn start_failure(pod: &DynamicObject) -> Option<StartFailure> {
    let status = &pod.data["status"];
    // The kubelet lists init containers in their order, and creates a later one only once ours has started.
    let mut later = items(status, "initContainerStatuses");
    let sidecar = later.find(|it| (it["name"] == CONTAINER || it["name"] == TAP) && it["started"] != true)?;
    let has_begun = later.chain(items(status, "containerStatuses")).any(|it| !it["containerID"].is_null());
    if status["phase"] != "Pending" || has_begun {
        return None;
    }
    let waiting = sidecar["state"]["waiting"]["reason"].as_str().filter(|reason| !STARTING.contains(reason));
    let keeps_exiting = sidecar["restartCount"].as_u64().is_some_and(|restarts| restarts > MAX_RESTARTS);
    Some(StartFailure {
        reason: waiting.or(keeps_exiting.then_some("CrashLoopBackOff"))?.into(),
        pod: pod.name_any(),
        created: pod.creation_timestamp()?,
        image: Record::of(pod.annotations())?.image,
        is_tap: sidecar["name"] == TAP,
    })
}
