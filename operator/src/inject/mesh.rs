//! The containers that service meshes add.

use serde_json::Value as Json;

use super::pod_spec::items;

/// Those of Istio, Linkerd, Kuma and Consul.
const PROXIES: [&str; 4] = ["istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane"];
const NETWORK_SETUP: [&str; 6] = [
    "istio-init",
    "istio-validation",
    "linkerd-init",
    "linkerd-network-validator",
    "kuma-init",
    "consul-connect-inject-init",
];

pub fn belongs_to_mesh(container: &Json) -> bool {
    PROXIES.iter().chain(&NETWORK_SETUP).any(|name| container["name"] == *name)
}

/// The sidecar's index among the init containers. It is first, so that it starts before the application and stops after
/// it. But its traffic goes through a mesh's native proxy, which must still run when it sends its last reports.
pub fn sidecar_index(spec: &Json) -> usize {
    let indexed = items(spec, "initContainers").enumerate();
    let proxies = indexed.filter(|(_, container)| PROXIES.iter().any(|name| container["name"] == *name));
    proxies.last().map_or(0, |(index, _)| index + 1)
}
