//! The chart and the operator, beside the Prometheus Operator's kinds. Nothing acts on their objects here.

use serde_json::{Value as Json, json};

use crate::harness::*;
use crate::helm::*;

const KINDS: [(&str, &str); 3] =
    [("Prometheus", "prometheuses"), ("PodMonitor", "podmonitors"), ("PrometheusRule", "prometheusrules")];

/// As kube-prometheus-stack makes it, for a release of this name.
fn prometheus_of(release: &str) -> Json {
    let selector = json!({"matchLabels": {"release": release}});
    let spec = json!({
        "podMonitorSelector": selector, "podMonitorNamespaceSelector": {},
        "ruleSelector": selector, "ruleNamespaceSelector": {},
        "alerting": {"alertmanagers": [{"name": "alertmanager", "port": "http-web"}]},
    });
    json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "main"}, "spec": spec})
}

#[test]
#[ignore = "needs a cluster: make test"]
fn the_chart_labels_its_objects_for_the_clusters_prometheus_and_status_says_when_none_selects_them() {
    let operator = alone();
    let here = Namespace::opted_in("stack");
    here.serve(&here.bundle(&[checker("a")], here));
    let await_reason = |reason: &str| {
        let monitored = || condition(&here.get("checkerbundle/test"), "Monitored").clone();
        until(&format!("Monitored has the reason {reason}"), || Some(monitored()).filter(|it| it["reason"] == reason))
    };
    let telltale = |command: &str| {
        let output = std::process::Command::new(binaries().join("telltale")).args(command.split(' ')).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    // The cluster has a plain Prometheus with the rule file.
    assert_eq!(await_reason("Unverified")["status"], "Unknown");
    // `doctor` reads the leader's Lease, which is written after the bundle, at its next renewal.
    for command in ["status -n stack", "doctor -n stack"] {
        eventually(command, || {
            let text = telltale(command);
            text.contains("test") && !text.contains("nobody")
        });
    }

    for (kind, plural) in KINDS {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let name = format!("{plural}.monitoring.coreos.com");
        here.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec}));
        await_established(|| here.get(&format!("crd/{name}")));
    }
    // The first in the list selects nothing.
    let mut idle = prometheus_of("idle");
    idle["metadata"]["name"] = "another".into();
    idle["spec"] = json!({"ruleSelector": {"matchLabels": {"release": "idle"}}});
    here.apply(&idle);
    here.apply(&prometheus_of("stack"));
    // These are the defaults, which `scripts/install` turns off.
    operator.upgrade(CHART, "monitoring.podMonitor.enabled=auto,monitoring.prometheusRule.enabled=auto");
    let labels =
        SYSTEM.list("podmonitors,prometheusrules").into_iter().map(|it| it["metadata"]["labels"]["release"].clone());
    assert_eq!(labels.collect::<Vec<_>>(), ["stack"; 3]);
    assert_eq!(await_reason("Selected")["status"], "True");

    here.run("delete prometheus/another");
    here.apply(&prometheus_of("renamed"));
    await_reason("Misconfigured");
    // There is no bundle in `default`.
    for command in ["status -n stack", "doctor -n stack", "doctor -n default"] {
        eventually(command, || {
            let text = telltale(command);
            text.contains("Alerting may reach nobody") && text.contains("Prometheus stack/main wants release=renamed")
        });
    }

    operator.roll_back();
    for (_, plural) in KINDS {
        here.run(&format!("delete crd/{plural}.monitoring.coreos.com"));
    }
    await_reason("Unverified");
}
