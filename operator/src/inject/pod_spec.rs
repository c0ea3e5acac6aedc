//! Questions about a pod. It is read as JSON and never written back, so fields newer than our types are safe.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use telltale_rollout::INJECT;

use super::{CONTAINER, SOCKET_FOLDER, SOCKET_VOLUME, TOKEN_VOLUME};

pub struct PodSpec<'a> {
    pub labels: &'a BTreeMap<String, String>,
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QosClass {
    Guaranteed,
    Burstable,
    /// Any container's resources would change the class, or overdraw what the pod sets for all of them.
    WithoutContainerResources,
}

/// Why a pod cannot be given a sidecar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SkipReason {
    #[error("it opts out with {INJECT}")]
    OptedOut,
    #[error("it uses hostNetwork, where the sidecar's ports would be the node's")]
    HostNetwork,
    #[error("it runs on Windows")]
    Windows,
    #[error("it has a container or volume with one of Telltale's names, or a mount at {SOCKET_FOLDER}")]
    NameClash,
}

pub fn items<'a>(json: &'a Json, field: &str) -> impl Iterator<Item = &'a Json> + use<'a> {
    json[field].as_array().into_iter().flatten()
}

pub fn containers(spec: &Json) -> impl Iterator<Item = &Json> {
    items(spec, "initContainers").chain(items(spec, "containers"))
}

impl<'a> PodSpec<'a> {
    pub fn of(pod: &'a DynamicObject) -> PodSpec<'a> {
        PodSpec { labels: pod.labels(), annotations: pod.annotations(), spec: &pod.data["spec"] }
    }

    /// Whether the pod asks for a sidecar, or for none. On a namespace the same key is a label, so that is taken too.
    pub fn wants_sidecar(&self) -> Option<bool> {
        match self.annotations.get(INJECT).or(self.labels.get(INJECT))?.as_str() {
            "enabled" | "true" => Some(true),
            "disabled" | "false" => Some(false),
            _ => None,
        }
    }

    pub fn has_sidecar(&self) -> bool {
        items(self.spec, "initContainers")
            .any(|container| container["name"] == CONTAINER && container["restartPolicy"] == "Always")
    }

    /// Why the pod must be left as it is.
    pub fn skip_reason(&self) -> Option<SkipReason> {
        let windows =
            self.spec["os"]["name"] == "windows" || self.spec["nodeSelector"]["kubernetes.io/os"] == "windows";
        let mut mounts = self.containers().flat_map(|container| items(container, "volumeMounts"));
        let clashes = self.containers().any(|container| container["name"] == CONTAINER)
            || items(self.spec, "volumes")
                .any(|volume| volume["name"] == SOCKET_VOLUME || volume["name"] == TOKEN_VOLUME)
            || mounts.any(|mount| mount["mountPath"].as_str().is_some_and(|path| collides_with_socket(path, mount)));
        let reasons = [
            (self.wants_sidecar() == Some(false), SkipReason::OptedOut),
            (self.spec["hostNetwork"] == true, SkipReason::HostNetwork),
            (windows, SkipReason::Windows),
            (clashes, SkipReason::NameClash),
        ];
        reasons.into_iter().find(|(applies, _)| *applies && !self.has_sidecar()).map(|(_, reason)| reason)
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a Json> + use<'a> {
        containers(self.spec)
    }

    pub fn ports(&self) -> impl Iterator<Item = &'a Json> + use<'a> {
        self.containers().flat_map(|container| items(container, "ports"))
    }

    pub fn qos_class(&self) -> QosClass {
        let amounts = |owner: &'a Json| {
            ["cpu", "memory"].map(|name| (&owner["resources"]["requests"][name], &owner["resources"]["limits"][name]))
        };
        let is_set = |amount: &Json| !amount.is_null() && amount != "0";
        let sets_any = |owner| amounts(owner).into_iter().any(|(request, limit)| is_set(request) || is_set(limit));
        let is_fixed = |owner| {
            amounts(owner).into_iter().all(|(request, limit)| is_set(limit) && (request.is_null() || request == limit))
        };
        if sets_any(self.spec) || !self.containers().any(sets_any) {
            QosClass::WithoutContainerResources
        } else if self.containers().all(is_fixed) {
            QosClass::Guaranteed
        } else {
            QosClass::Burstable
        }
    }
}

/// The same path twice is invalid, and a mount point cannot be made inside a volume that is read-only.
fn collides_with_socket(path: &str, mount: &Json) -> bool {
    let folder = std::path::Path::new(SOCKET_FOLDER);
    std::path::Path::new(path).starts_with(folder) || folder.starts_with(path) && mount["readOnly"] == true
}
