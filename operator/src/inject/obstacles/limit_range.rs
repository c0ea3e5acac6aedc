//! The rules of the API server's LimitRanger.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value as Json;

use super::Change;
use crate::inject::amounts::{Requirements, amounts, quantity_text};
use crate::inject::pod_spec::items;
use crate::inject::resources::MIN_MEMORY_LIMIT;

#[derive(Debug)]
pub struct LimitRange {
    name: String,
    spec: Json,
}

impl LimitRange {
    pub fn new(mut object: DynamicObject) -> Option<LimitRange> {
        Some(LimitRange { name: object.name_any(), spec: object.data.get_mut("spec")?.take() })
    }

    /// The API server would set them after the webhook, too late for them to be checked.
    pub fn set_defaults(&self, container: &mut Json) {
        for limit in items(&self.spec, "limits").filter(|limit| limit["type"] == "Container") {
            for (side, field) in [("limits", "default"), ("requests", "defaultRequest")] {
                for (resource, quantity) in limit[field].as_object().into_iter().flatten() {
                    let own = &mut container["resources"][side][resource];
                    if own.is_null() {
                        *own = quantity.clone();
                    }
                }
            }
        }
    }
}

pub fn check(ranges: &[Arc<LimitRange>], change: Change) -> Result<(), String> {
    let sidecar = Requirements::set_by(change.sidecar);
    let pod = Requirements::of_pod(change.after);
    for LimitRange { name, spec } in ranges.iter().map(|range| &**range) {
        for limit in items(spec, "limits") {
            let (whose, requirements) = match limit["type"].as_str() {
                Some("Container") => ("the sidecar's", &sidecar),
                Some("Pod") => ("with a sidecar, the pod's", &pod),
                _ => continue,
            };
            check_limit(limit, requirements).map_err(|fault| {
                format!("{whose} {fault} that LimitRange {name} sets; fit the sidecar with annotations such as telltale.dev/sidecar-memory-limit")
            })?;
        }
    }
    check_defaults(&sidecar, change.after)
        .map_err(|fault| format!("a LimitRange's defaults would give the sidecar {fault}"))
}

fn check_limit(limit: &Json, Requirements { requests, limits }: &Requirements) -> Result<(), String> {
    for (resource, min) in amounts(&limit["min"]) {
        if requests.get(&resource).is_none_or(|request| *request < min) {
            return Err(format!("{resource} request is under the minimum of {}", quantity_text(&resource, min)));
        }
    }
    for (resource, max) in amounts(&limit["max"]) {
        if limits.get(&resource).is_none_or(|limit| limit.max(requests.get(&resource).map_or(0.0, |it| *it)) > max) {
            return Err(format!("{resource} limit is over the maximum of {}", quantity_text(&resource, max)));
        }
    }
    for (resource, ratio) in amounts(&limit["maxLimitRequestRatio"]) {
        let both = limits.get(&resource).zip(requests.get(&resource));
        if both.is_none_or(|(limit, request)| *request == 0.0 || limit / request * 1000.0 > ratio) {
            return Err(format!("{resource} limit and request are over the ratio of {}", ratio / 1000.0));
        }
    }
    Ok(())
}

/// The sidecar's own resources cannot have these faults, so they come of defaults.
fn check_defaults(sidecar: &Requirements, spec: &Json) -> Result<(), String> {
    let mut resources = sidecar.requests.iter().chain(&sidecar.limits).filter(|(_, amount)| **amount > 0.0);
    if let Some((name, _)) =
        resources.find(|(name, _)| !["cpu", "memory", "ephemeral-storage"].contains(&name.as_str()))
    {
        return Err(format!("{name}, which the application may need"));
    }
    if sidecar.limits.get("memory").is_some_and(|limit| *limit < MIN_MEMORY_LIMIT as f64 * 1000.0) {
        return Err("too little memory to start".into());
    }
    let shared = Requirements::set_by(spec);
    let requested = Requirements::of_containers(spec).requests;
    let overdrawn = [(&requested, &shared.requests), (&requested, &shared.limits), (&sidecar.limits, &shared.limits)];
    for (wanted, available) in overdrawn {
        if let Some((name, _)) = available.iter().find(|(name, most)| wanted.get(*name).is_some_and(|it| it > *most)) {
            return Err(format!("more {name} than the pod's own `resources` leave"));
        }
    }
    Ok(())
}
