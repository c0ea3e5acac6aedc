//! Objects for tests: the bundle `home/orders`, whose stages are trial, canary and live.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};
use telltale_view::bundle::BundleView;

use crate::cluster::lookup::BundleObjects;
use crate::output::hints::CommandHints;

pub fn now() -> Timestamp {
    "2030-01-02T12:00:00Z".parse().unwrap()
}

pub fn ago(minutes: i64) -> String {
    (now() - SignedDuration::from_mins(minutes)).to_string()
}

pub fn hints() -> CommandHints {
    CommandHints::new("telltale", &[])
}

pub fn stage(name: &str) -> Json {
    let (namespace, mode) = if name == "trial" { ("home", "Shadow") } else { ("prod", "Alerting") };
    json!({"name": name, "namespace": namespace, "mode": mode})
}

/// A JSON merge patch.
pub fn merged(mut base: Json, changes: Json) -> Json {
    let Json::Object(changes) = changes else { return changes };
    for (field, change) in changes {
        base[&field] = merged(base[&field].take(), change);
    }
    base
}

pub fn evidence(namespace: &str, passed: u64) -> Json {
    let checks = json!({"passed": passed, "violations": 0, "inconclusive": 0, "errors": 0});
    json!({"namespace": namespace, "checks": checks, "firstCheckAt": (passed > 0).then(|| ago(360))})
}

pub fn waiting(reason: &str, message: &str) -> Json {
    waiting_for(json!([{"reason": reason, "message": message}]))
}

pub fn waiting_for(causes: Json) -> Json {
    json!({"waiting": telltale_crds::Waiting::new(serde_json::from_value(causes).unwrap())})
}

fn program(name: &str) -> Json {
    json!({"checker": {"name": name, "rules": [{"ops": ["put"], "update": ["state.a = 1"]}, {"ops": ["get"], "assert": "args.a"}]}})
}

/// A revision that entered stage `at` six hours ago, by way of the stages before.
pub fn revision(name: &str, at: &str, changes: Json) -> Json {
    let route = ["trial", "canary", "live"];
    let route = &route[..=route.iter().position(|stage| *stage == at).unwrap()];
    let visited: Vec<_> =
        route.iter().map(|name| json!({"stage": stage(name), "percent": 100, "passed": *name != at})).collect();
    let base = json!({
        "revision": format!("v1-{name}"), "assignment": name, "selector": {"matchLabels": {"app": "orders"}},
        "program": program(name), "stage": stage(at), "enteredAt": ago(360), "visited": visited,
        "evidence": [evidence(stage(at)["namespace"].as_str().unwrap(), 20_000)],
    });
    merged(base, changes)
}

pub fn rollout(name: &str, at: &str, changes: Json) -> Json {
    let canary = merged(stage("canary"), json!({"percent": 10, "approval": "Manual"}));
    let stages = [stage("trial"), canary, merged(stage("live"), json!({"approval": "Manual"}))];
    let newest = revision(name, at, changes);
    let spec = json!({
        "bundle": "orders", "checker": name, "revision": newest["revision"], "selector": newest["selector"],
        "program": program(name), "rollout": {"stages": stages},
    });
    json!({"metadata": {"name": format!("orders.{name}"), "namespace": "home"}, "spec": spec, "status": {"newest": newest}})
}

pub fn condition(kind: &str, status: &str, message: &str) -> Json {
    json!({"type": kind, "status": status, "reason": "R", "message": message, "lastTransitionTime": ago(5)})
}

pub fn bundle(rollouts: Vec<Json>, status: Json) -> BundleView {
    let metadata = json!({"name": "orders", "namespace": "home", "generation": 1, "creationTimestamp": ago(600)});
    let bundle = json!({"metadata": metadata, "status": merged(json!({"observedGeneration": 1}), status)});
    BundleObjects { bundle, rollouts }.parse().unwrap()
}
