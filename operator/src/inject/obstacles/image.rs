//! Whether the sidecar's image has been shown to run where a pod may be scheduled.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::nodes::{ARCHITECTURE, Node, named_values};
use crate::inject::SidecarConfig;
use crate::inject::pod_spec::{containers, items};

/// Where the sidecar's image has run, in any pod.
#[derive(Clone, Debug, Default)]
pub struct ImageProof {
    pub nodes: BTreeSet<String>,
    pub architectures: BTreeSet<String>,
}

fn registry(image: &str) -> &str {
    let host = image.split_once('/').map(|(first, _)| first);
    host.filter(|host| host.contains(['.', ':']) || *host == "localhost").unwrap_or("docker.io")
}

pub fn check(proof: &ImageProof, config: &SidecarConfig, candidates: &[&Node], spec: &Json) -> Result<(), String> {
    let image = &config.image;
    if proof.nodes.is_empty() && proof.architectures.is_empty() {
        return Err(format!("the sidecar's image {image} has not been seen to run in this cluster"));
    }
    if registry(image) == "localhost" || config.pull_policy == "Never" {
        let lacking = candidates.iter().find(|node| !proof.nodes.contains(&node.name) && !node.lists_image(image));
        return match lacking {
            Some(node) if node.may_have_unlisted_images => Err(format!(
                "the sidecar's image {image} is pulled from no registry, and node {} lists too few of its images to \
                 tell whether it has it; push the image to a registry",
                node.name
            )),
            Some(node) => {
                Err(format!("the sidecar's image {image} is pulled from no registry, and node {} lacks it", node.name))
            }
            None if candidates.is_empty() => {
                Err(format!("the sidecar's image {image} is pulled from no registry, and the pod waits for a new node"))
            }
            None => Ok(()),
        };
    }
    let from_same_registry = containers(spec).any(|it| it["image"].as_str().map(registry) == Some(registry(image)));
    let has_secret = items(spec, "imagePullSecrets")
        .any(|secret| from_same_registry || config.operator_pull_secrets.iter().any(|name| secret["name"] == *name));
    if !config.operator_pull_secrets.is_empty() && config.pull_secrets.is_empty() && !has_secret {
        return Err("Telltale's own pods have a pull secret, and this pod has none for that registry; \
                    set the Helm value sidecar.imagePullSecrets"
            .into());
    }
    Ok(())
}

pub fn check_architectures(
    proof: &ImageProof,
    config: &SidecarConfig,
    candidates: &[&Node],
    spec: &Json,
) -> Result<(), String> {
    let possible = match candidates {
        [] => named_values(spec, ARCHITECTURE),
        nodes => nodes.iter().filter_map(|node| node.architecture.as_deref()).collect(),
    };
    let is_known = |name: &str| proof.architectures.iter().chain(&config.architectures).any(|known| known == name);
    match possible.into_iter().find(|name| !is_known(name)) {
        Some(name) => Err(format!(
            "it may run on {name}, where the sidecar's image has not run; keep it off those nodes, or add {name} to \
             the Helm value sidecar.architectures if the image is built for it"
        )),
        None => Ok(()),
    }
}
