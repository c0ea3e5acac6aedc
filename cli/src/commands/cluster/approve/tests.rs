use serde_json::{Value as Json, json};

use super::Args;
use super::decide::{ApprovalDecision, ApprovalEffect, ApprovalTarget, SourceCluster, decide};
use crate::commands::cluster::fixtures::*;
use crate::output::format::Format;

fn proven(name: &str, at: &str) -> Json {
    rollout(name, at, json!({"proven": true}))
}

fn unproven(name: &str, at: &str) -> Json {
    rollout(name, at, waiting("NeedsChecks", "needs more"))
}

fn at(stage: &str) -> Args {
    Args { stage: Some(stage.into()), ..Args::default() }
}

fn approve(args: &Args, rollouts: Vec<Json>) -> anyhow::Result<ApprovalDecision> {
    decide(args, ApprovalTarget::Bundle(&bundle(rollouts, json!({}))), None)
}

fn staging(rollouts: Vec<Json>) -> SourceCluster {
    SourceCluster { context: "staging".into(), checkers: bundle(rollouts, json!({})).checkers }
}

#[test]
fn the_stage_is_the_one_that_is_waited_for_or_else_must_be_named() {
    let only = |checker: &str| Args { checkers: vec![checker.into()], ..Args::default() };
    let both = || vec![proven("a", "trial"), proven("b", "canary")];
    for (args, rollouts, expected) in [
        (Args::default(), vec![proven("a", "trial"), unproven("b", "canary")], "stage canary in prod"),
        (Args::default(), both(), "more than one stage; name one with --stage: canary, live"),
        (only("b"), both(), "stage live in prod"),
        // As after a first run, which a second must not carry on from.
        (Args::default(), vec![unproven("a", "canary")], "no checker waits for an approval now"),
        (at("live"), vec![unproven("a", "trial")], "stage live in prod"),
        (at("trial"), both(), "stage trial needs no approval"),
        (at("canray"), both(), "did you mean `canary`?"),
        (only("bb"), both(), "has no checker `bb`; did you mean `b`?"),
    ] {
        let said = approve(&args, rollouts)
            .map_or_else(|error| error.to_string(), |it| format!("stage {} in {}", it.spec.stage, it.namespace));
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn revisions_from_before_an_edit_are_not_approved() {
    let stale = bundle(vec![proven("a", "trial")], json!({"observedGeneration": 0}));
    let refusal = decide(&Args::default(), ApprovalTarget::Bundle(&stale), None).unwrap_err();
    assert!(refusal.to_string().contains("has not yet taken up the latest spec"), "{refusal}");
}

#[test]
fn the_name_changes_with_what_is_allowed_and_with_nothing_else() {
    let name = |args: Args, checkers: &[&str]| {
        let rollouts = checkers.iter().map(|name| proven(name, "trial")).collect();
        approve(&args, rollouts).unwrap().manifest()["metadata"]["name"].take()
    };
    let first = name(at("canary"), &["a", "b"]);
    assert_eq!(name(Args { note: Some("again".into()), ..at("canary") }, &["b", "a"]), first);
    assert_ne!(name(at("canary"), &["a"]), first);
    assert_ne!(name(Args { skip_gate: true, ..at("canary") }, &["a", "b"]), first);
}

#[test]
fn only_what_is_proven_in_the_other_cluster_is_approved() {
    let incumbent = |name: &str, changes| json!({"status": {"incumbent": revision(name, "live", changes)}});
    let silenced = json!({"proven": true, "quarantine": {"since": ago(1), "message": "noisy"}});
    let source = staging(vec![
        proven("a", "live"),
        merged(unproven("b", "trial"), incumbent("b0", json!({"proven": true}))),
        merged(unproven("c", "trial"), incumbent("c0", silenced)),
        proven("d", "live"),
        merged(proven("gone", "live"), json!({"status": {"phase": "Removed"}})),
    ]);
    let here = vec![proven("a", "trial"), rollout("d", "trial", json!({"revision": "v1-d2"})), unproven("e", "trial")];
    let decision = decide(&at("canary"), ApprovalTarget::Bundle(&bundle(here, json!({}))), Some(&source)).unwrap();
    assert_eq!(decision.spec.revisions, ["v1-a", "v1-b0", "v1-d"]);
    assert_eq!(decision.effects[&ApprovalEffect::EntersNow], ["a"]);
    assert_eq!(
        decision.warnings,
        [
            "left out: b (v1-b): in staging, needs more",
            "left out: c (v1-c): in staging, needs more",
            "left out: c (v1-c0): in staging, it is quarantined: noisy",
            "left out: d (v1-d2): staging runs v1-d instead; the checker, selector, params or events differ",
            "left out: e (v1-e): staging has no such checker",
        ]
    );
}

#[test]
fn a_manifest_can_be_made_ahead_of_the_bundle() {
    let target = ApprovalTarget::Absent { name: "orders", namespace: "prod" };
    let decision = decide(&at("live"), target, Some(&staging(vec![proven("a", "live")]))).unwrap();
    let expected = "apiVersion: telltale.dev/v1alpha1
kind: Approval
metadata:
  name: orders-live-ee7f8b0ea4
  namespace: prod
spec:
  bundle: orders
  revisions:
  - v1-a
  stage: live
";
    assert_eq!(Format::Yaml.encode(&decision.manifest()).unwrap(), expected);
}
