//! Requests and limits as numbers, and how Kubernetes adds them up for a pod.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::pod_spec::items;

/// By the name of the resource, in thousandths of its unit. Kubernetes rounds to that.
pub type Amounts = BTreeMap<String, f64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirements {
    pub requests: Amounts,
    pub limits: Amounts,
}

fn parse_quantity(text: &str) -> Option<f64> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(suffix, n)| (suffix, 1024f64.powi(n)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let mut units = binary.chain(decimal.map(|(suffix, n)| (suffix, 1000f64.powi(n))));
    let amount = units.find_map(|(suffix, unit)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * unit))?;
    amount.is_finite().then(|| (amount * 1000.0).round())
}

/// Reads a map such as `{"cpu": "50m"}`.
pub fn amounts(list: &Json) -> Amounts {
    let entries = list.as_object().into_iter().flatten();
    entries.filter_map(|(name, quantity)| Some((name.clone(), parse_quantity(quantity.as_str()?)?))).collect()
}

/// `resource` may have a quota's prefix.
pub fn quantity_text(resource: &str, amount: f64) -> String {
    if resource.ends_with("cpu") {
        format!("{amount}m")
    } else {
        format!("{}Mi", (amount / 1000.0 / f64::from(1 << 20) * 10.0).round() / 10.0)
    }
}

fn combine(total: &mut Amounts, more: &Amounts, operation: fn(f64, f64) -> f64) {
    for (name, amount) in more {
        let entry = total.entry(name.clone()).or_default();
        *entry = operation(*entry, *amount);
    }
}

/// Sidecars run beside all that starts after them, and other init containers run one at a time.
fn peak(spec: &Json, side: &str) -> Amounts {
    let own = |container: &Json| amounts(&container["resources"][side]);
    let mut running = Amounts::new();
    let mut peak = Amounts::new();
    for container in items(spec, "initContainers") {
        let mut during = running.clone();
        combine(&mut during, &own(container), |a, b| a + b);
        combine(&mut peak, &during, f64::max);
        if container["restartPolicy"] == "Always" {
            running = during;
        }
    }
    for container in items(spec, "containers") {
        combine(&mut running, &own(container), |a, b| a + b);
    }
    combine(&mut peak, &running, f64::max);
    peak
}

impl Requirements {
    /// What a container, or a pod's spec, sets in its own `resources`.
    pub fn set_by(owner: &Json) -> Requirements {
        let resources = &owner["resources"];
        Requirements { requests: amounts(&resources["requests"]), limits: amounts(&resources["limits"]) }
    }

    pub fn of_containers(spec: &Json) -> Requirements {
        Requirements { requests: peak(spec, "requests"), limits: peak(spec, "limits") }
    }

    /// What the pod sets for all its containers stands in place of their sum.
    pub fn of_pod(spec: &Json) -> Requirements {
        let mut total = Requirements::of_containers(spec);
        let own = Requirements::set_by(spec);
        total.requests.extend(own.requests);
        total.limits.extend(own.limits);
        total
    }

    /// What quotas and the scheduler count.
    pub fn with_overhead(spec: &Json) -> Requirements {
        let mut total = Requirements::of_pod(spec);
        let mut overhead = amounts(&spec["overhead"]);
        combine(&mut total.requests, &overhead, |a, b| a + b);
        overhead.retain(|name, _| total.limits.contains_key(name));
        combine(&mut total.limits, &overhead, |a, b| a + b);
        total
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_a_quantity_is_read() {
        for (text, thousandths) in [
            ("0", Some(0.0)),
            ("0.1", Some(100.0)),
            ("250m", Some(250.0)),
            ("2000u", Some(2.0)),
            ("1.5Ki", Some(1_536_000.0)),
            ("2k", Some(2e6)),
            ("12e3", Some(12e6)),
            ("1E", Some(1e21)),
            ("1MB", None),
            ("inf", None),
        ] {
            assert_eq!(parse_quantity(text), thousandths, "{text}");
        }
    }

    #[test]
    fn a_sidecar_counts_beside_the_init_containers_after_it_only() {
        let init = json!({"resources": {"requests": {"cpu": "1"}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "50m"}}});
        let app = json!({"resources": {"requests": {"cpu": "100m"}}});
        for (order, cpu) in
            [(json!([sidecar, init]), 1050.0), (json!([init, sidecar]), 1000.0), (json!([sidecar]), 150.0)]
        {
            let spec = json!({"initContainers": order, "containers": [app]});
            assert_eq!(Requirements::of_pod(&spec).requests["cpu"], cpu);
        }
    }
}
