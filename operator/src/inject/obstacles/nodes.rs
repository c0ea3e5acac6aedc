//! The nodes that a pod may be scheduled to, and whether they can run a sidecar.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value as Json;

use super::Change;
use crate::inject::amounts::{Amounts, Requirements, amounts};
use crate::inject::pod_spec::items;

pub const ARCHITECTURE: &str = "kubernetes.io/arch";
const OS: &str = "kubernetes.io/os";
/// The first minor version whose kubelet runs native sidecars by default.
const NATIVE_SIDECARS: u32 = 29;
/// By default a kubelet lists only this many images, the largest.
const LISTED_IMAGES: usize = 50;
/// Taints that come and go by themselves, after which the node takes a pod that does not tolerate them.
const PASSING_TAINTS: [&str; 3] = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/"];

#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub architecture: Option<String>,
    labels: BTreeMap<String, String>,
    is_windows: bool,
    kubelet_minor: Option<u32>,
    taints: Vec<Json>,
    allocatable: Amounts,
    /// Hashes of their names, which would take kilobytes for each node.
    images: Vec<u64>,
    pub may_have_unlisted_images: bool,
}

fn hash(image: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(image)
}

impl Node {
    pub fn new(object: DynamicObject) -> Option<Node> {
        let status = &object.data["status"];
        let labels = object.labels();
        let fact = |label, field: &str| labels.get(label).map(String::as_str).or(status["nodeInfo"][field].as_str());
        let is_lasting = |taint: &&Json| {
            let key = taint["key"].as_str().unwrap_or_default();
            let is_passing = PASSING_TAINTS.iter().any(|prefix| key.starts_with(prefix)) || key.ends_with("not-ready");
            taint["effect"] != "PreferNoSchedule" && !is_passing
        };
        let version = status["nodeInfo"]["kubeletVersion"].as_str().unwrap_or_default();
        let names = items(status, "images").flat_map(|image| items(image, "names")).filter_map(Json::as_str);
        Some(Node {
            name: object.name_any(),
            architecture: fact(ARCHITECTURE, "architecture").filter(|name| !name.is_empty()).map(String::from),
            is_windows: fact(OS, "operatingSystem") == Some("windows"),
            labels: labels.clone(),
            kubelet_minor: version.split('.').nth(1).and_then(|minor| minor.parse().ok()),
            taints: items(&object.data["spec"], "taints").filter(is_lasting).cloned().collect(),
            allocatable: amounts(&status["allocatable"]),
            images: names.map(hash).collect(),
            may_have_unlisted_images: items(status, "images").count() >= LISTED_IMAGES,
        })
    }

    /// The runtime lists an image by its full name.
    pub fn lists_image(&self, image: &str) -> bool {
        ["", "docker.io/", "docker.io/library/"]
            .iter()
            .any(|prefix| self.images.contains(&hash(&format!("{prefix}{image}"))))
    }

    fn takes(&self, spec: &Json) -> bool {
        if let Some(name) = spec["nodeName"].as_str().filter(|name| !name.is_empty()) {
            return name == self.name;
        }
        let label = |key: &str| self.labels.get(key).map(String::as_str);
        let mut selector = spec["nodeSelector"].as_object().into_iter().flatten();
        let meets_term = |term: &Json| {
            items(term, "matchExpressions").all(|it| meets(it, label(it["key"].as_str().unwrap_or_default())))
                && items(term, "matchFields").all(|it| meets(it, Some(self.name.as_str())))
        };
        selector.all(|(key, value)| label(key) == value.as_str())
            && (required_terms(spec).next().is_none() || required_terms(spec).any(meets_term))
            && self.taints.iter().all(|taint| items(spec, "tolerations").any(|it| tolerates(it, taint)))
    }

    fn fits(&self, requests: &Amounts) -> bool {
        self.allocatable.iter().all(|(resource, most)| requests.get(resource).is_none_or(|request| request <= most))
    }
}

fn required_terms(spec: &Json) -> impl Iterator<Item = &Json> {
    items(&spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"], "nodeSelectorTerms")
}

fn meets(requirement: &Json, value: Option<&str>) -> bool {
    let is_listed = value.is_some_and(|value| items(requirement, "values").any(|listed| listed == value));
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(requirement["values"][0].as_str()));
    match requirement["operator"].as_str() {
        Some("In") => is_listed,
        Some("NotIn") => !is_listed,
        Some("Exists") => value.is_some(),
        Some("DoesNotExist") => value.is_none(),
        Some("Gt") => numbers.is_some_and(|(own, bound)| own > bound),
        Some("Lt") => numbers.is_some_and(|(own, bound)| own < bound),
        _ => true,
    }
}

fn tolerates(toleration: &Json, taint: &Json) -> bool {
    let [own, other] =
        [toleration, taint].map(|it| ["key", "effect", "value"].map(|field| it[field].as_str().unwrap_or("")));
    let compares_value = toleration["operator"].as_str().is_none_or(|operator| matches!(operator, "" | "Equal"));
    (own[0].is_empty() || own[0] == other[0])
        && (own[1].is_empty() || own[1] == other[1])
        && (!compares_value || own[2] == other[2])
}

/// The values of a node's label that the pod asks for by name. They tell of nodes that an autoscaler has yet to add.
pub fn named_values<'a>(spec: &'a Json, label: &str) -> BTreeSet<&'a str> {
    let keys = [label.to_owned(), format!("beta.{label}")];
    if let Some(value) = keys.iter().find_map(|key| spec["nodeSelector"][key].as_str()) {
        return [value].into();
    }
    let requirements = required_terms(spec).flat_map(|term| items(term, "matchExpressions"));
    let naming = requirements.filter(|it| it["operator"] == "In" && keys.iter().any(|key| it["key"] == *key));
    naming.flat_map(|it| items(it, "values")).filter_map(Json::as_str).collect()
}

/// A pod that could go to either Linux or Windows is taken to be for Linux: on the wrong one it fails by itself.
pub fn candidates<'a>(nodes: &'a [Arc<Node>], spec: &Json) -> Vec<&'a Node> {
    let taking = nodes.iter().map(|node| &**node).filter(|node| node.takes(spec));
    let (windows, linux): (Vec<&Node>, Vec<&Node>) = taking.partition(|node| node.is_windows);
    if linux.is_empty() { windows } else { linux }
}

pub fn check(candidates: &[&Node], change: Change) -> Result<(), String> {
    if candidates.iter().any(|node| node.is_windows) || named_values(change.before, OS).into_iter().eq(["windows"]) {
        return Err("it runs on Windows".into());
    }
    if let Some(node) = candidates.iter().find(|node| node.kubelet_minor.is_some_and(|minor| minor < NATIVE_SIDECARS)) {
        return Err(format!("it may run on node {}, whose kubelet is too old for native sidecars", node.name));
    }
    let fits = |spec| {
        let requests = Requirements::with_overhead(spec).requests;
        candidates.iter().any(|node| node.fits(&requests))
    };
    if fits(change.before) && !fits(change.after) {
        return Err("with a sidecar, it would request more than any of its nodes has".into());
    }
    Ok(())
}
