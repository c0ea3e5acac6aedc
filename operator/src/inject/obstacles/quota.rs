//! The rules by which the API server counts a pod against a ResourceQuota.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value as Json, json};

use super::Change;
use crate::inject::amounts::{Amounts, Requirements, amounts, quantity_text};
use crate::inject::pod_spec::items;
use crate::inject::workload::QUOTA_RESERVE;

#[derive(Debug)]
pub struct Quota {
    name: String,
    /// Each as an expression of a `scopeSelector`.
    scopes: Vec<Json>,
    /// What is left of each hard limit.
    free: Amounts,
}

#[derive(Clone)]
pub enum QuotaRoom {
    Known {
        quotas: Vec<Arc<Quota>>,
        /// How many more pods the workload may create, this one included.
        pods_to_come: u64,
    },
    /// A quota applies, and this error came of asking about it.
    Unknown(String),
}

impl Default for QuotaRoom {
    fn default() -> QuotaRoom {
        QuotaRoom::Known { quotas: Vec::new(), pods_to_come: 1 }
    }
}

impl Quota {
    pub fn new(object: DynamicObject) -> Option<Quota> {
        let spec = &object.data["spec"];
        let status = &object.data["status"];
        // The API server goes by the status, which follows the spec a moment later.
        let mut free = amounts(&spec["hard"]);
        for (resource, hard) in amounts(&status["hard"]) {
            let known = free.entry(resource).or_insert(hard);
            *known = known.min(hard);
        }
        let used = amounts(&status["used"]);
        for (resource, left) in &mut free {
            *left = (*left - used.get(resource).unwrap_or(&0.0)).max(0.0);
        }
        let named = items(spec, "scopes").map(|scope| json!({"scopeName": scope, "operator": "Exists"}));
        let scopes = named.chain(items(&spec["scopeSelector"], "matchExpressions").cloned()).collect();
        Some(Quota { name: object.name_any(), scopes, free })
    }

    /// Whether a sidecar in this pod would count against the quota.
    pub fn limits_sidecar_of(&self, spec: &Json) -> bool {
        let is_compute = |resource: &String| ["cpu", "memory", "ephemeral-storage"].contains(&side_of(resource).1);
        self.free.keys().any(is_compute) && self.selects(spec)
    }

    fn selects(&self, spec: &Json) -> bool {
        self.scopes.iter().all(|scope| is_in_scope(scope, spec))
    }
}

fn is_in_scope(scope: &Json, spec: &Json) -> bool {
    let is_best_effort = || {
        let Requirements { requests, limits } = Requirements::of_pod(spec);
        requests.iter().chain(&limits).all(|(name, amount)| *amount == 0.0 || name != "cpu" && name != "memory")
    };
    match scope["scopeName"].as_str().unwrap_or_default() {
        "Terminating" => !spec["activeDeadlineSeconds"].is_null(),
        "NotTerminating" => spec["activeDeadlineSeconds"].is_null(),
        "BestEffort" => is_best_effort(),
        "NotBestEffort" => !is_best_effort(),
        "PriorityClass" => {
            let class = spec["priorityClassName"].as_str().filter(|class| !class.is_empty());
            let is_listed = class.is_some_and(|class| items(scope, "values").any(|value| value == class));
            match scope["operator"].as_str() {
                Some("In") => is_listed,
                Some("NotIn") => !is_listed,
                Some("DoesNotExist") => class.is_none(),
                _ => class.is_some(),
            }
        }
        "CrossNamespacePodAffinity" => ["podAffinity", "podAntiAffinity"].into_iter().any(|kind| {
            let affinity = &spec["affinity"][kind];
            let preferred = items(affinity, "preferredDuringSchedulingIgnoredDuringExecution");
            let mut terms = items(affinity, "requiredDuringSchedulingIgnoredDuringExecution")
                .chain(preferred.map(|weighted| &weighted["podAffinityTerm"]));
            terms.any(|term| items(term, "namespaces").next().is_some() || !term["namespaceSelector"].is_null())
        }),
        _ => false,
    }
}

/// Whether a quota's key is about limits, and its resource.
fn side_of(key: &str) -> (bool, &str) {
    key.strip_prefix("limits.").map_or((false, key.strip_prefix("requests.").unwrap_or(key)), |name| (true, name))
}

fn usage(requirements: &Requirements, key: &str) -> Option<f64> {
    match side_of(key) {
        (false, "pods" | "count/pods") => Some(1000.0),
        (false, resource) => requirements.requests.get(resource).copied(),
        (true, resource) => requirements.limits.get(resource).copied(),
    }
}

/// Sidecars must not lessen how many of the workload's pods fit. Every pod that is to come is counted with one, since a
/// controller creates many at once, and the answer for one must hold whatever the others get.
pub fn check(room: &QuotaRoom, change: Change) -> Result<(), String> {
    let (quotas, pods_to_come) = match room {
        QuotaRoom::Known { quotas, pods_to_come } => (quotas, *pods_to_come as f64),
        QuotaRoom::Unknown(error) => return Err(format!("a ResourceQuota may have no room for a sidecar: {error}")),
    };
    let before = Requirements::with_overhead(change.before);
    let after = Requirements::with_overhead(change.after);
    let selecting = quotas.iter().filter(|quota| quota.selects(change.after));
    let limits = selecting.flat_map(|quota| quota.free.iter().map(move |(key, free)| (&quota.name, key, *free)));
    let fitting = limits.clone().filter_map(|(_, key, free)| Some(free / usage(&before, key).filter(|it| *it > 0.0)?));
    let pods = fitting.fold(pods_to_come, f64::min).floor().max(1.0);
    let sidecar = Requirements::set_by(change.sidecar);
    let has_pod_resources = Requirements::set_by(change.before) != Requirements::default();
    for (name, key, free) in limits {
        if matches!(side_of(key).1, "cpu" | "memory") && !has_pod_resources && usage(&sidecar, key).is_none() {
            return Err(format!("ResourceQuota {name} demands {key}, and setting it would change the pod's QoS class"));
        }
        let each = usage(&after, key).unwrap_or(0.0);
        if each > usage(&before, key).unwrap_or(0.0) && pods * each > free {
            let [free, needed] = [free, pods * each].map(|amount| quantity_text(key, amount));
            let need = if pods > 1.0 {
                format!(
                    "{pods} more pods of this workload need {needed}; that counts up to any HPA's maxReplicas, unless \
                     the pod is annotated {QUOTA_RESERVE}=replicas"
                )
            } else {
                format!("this pod needs {needed}")
            };
            return Err(format!("ResourceQuota {name} had {free} of {key} left, and with sidecars {need}"));
        }
    }
    Ok(())
}
