//! What is refused, what is warned of, and what makes a new revision.

use serde_json::{Value as Json, json};
use telltale_lang::manifest::Manifest;

use crate::{compile, yaml};

#[test]
fn a_fault_names_the_checker_and_the_field_and_has_a_caret() {
    let faults = compile(yaml(r#"{name: reads, rules: [{update: ["state.value = reslt.value"]}]}"#)).unwrap_err();
    let expected = r#"checker "reads": rules[0].update[0]: unknown name `reslt`; did you mean `result`?
  | state.value = reslt.value
  |               ^"#;
    assert_eq!(faults.to_string(), expected);
}

#[test]
fn each_kind_of_fault_is_named() {
    let example = |expect: &str, events: &str| json!({"examples": [{"name": "e", "expect": expect, "events": events}]});
    for (change, fault) in [
        (json!({"name": "Reads"}), "name: a name is"),
        (json!({"rules": []}), "at least one rule"),
        (json!({"aftergap": "Reset"}), "aftergap: unknown field; did you mean `afterGap`?"),
        (json!({"severity": "High"}), "severity: unknown value `High`"),
        (json!({"key": "state.x"}), "key: state cannot be read here"),
        (json!({"key": ""}), "key: the expression is empty"),
        (json!({"warmup": "1s"}), "needs `afterGap: Reset`"),
        (json!({"initial": ["state.x = args.x"]}), "initial[0]: `args` belongs to an event"),
        (json!({"retain": {"nothing": "1m"}}), "retain.nothing: no rule uses"),
        (json!({"memoryLimit": "lots"}), "not an amount of memory"),
        (json!({"params": {"a": "1 / 0"}}), "spec.params.a: division by zero"),
        (json!({"params": {"a": 1}}), "expected a string; put it in quotes"),
        (json!({"rules": [{"assert": "params.none"}]}), "not in spec.params"),
        (json!({"rules": [{"assert": "item"}]}), "only in a rule with `each`"),
        (json!({"rules": [{"ops": []}]}), "rules[0].ops: an empty list"),
        (json!({"rules": [{"within": "1s"}]}), "needs an `assert`"),
        (json!({"rules": [{"assert": "true", "within": "1"}]}), "within: \"1\" is not a duration"),
        (json!({"rules": [{"update": ["args.x = 1"]}]}), "update[0]: write `state.NAME"),
        (json!({"rules": [{"update": ["state.x == 1"]}]}), "update[0]: write `state.NAME"),
        (json!({"rules": [{"let": ["op = 1"]}]}), "`op` is already in use"),
        (json!({"events": {"maxDelay": "100h"}}), "at most 1h"),
        (
            json!({"initial": vec![format!("state.x = ['aaaaaaaa']{}", ".map(s, s + s)".repeat(16)); 40]}),
            "over 16 MiB together",
        ),
        (json!({"order": "Linearizable", "rules": [{"assert": "true", "within": "1s"}]}), "within: a Linearizable"),
        (json!({"rules": [{"assert": "true", "staleness": "1s"}]}), "staleness: this needs `order: Linearizable`"),
        (json!({"events": {"redact": ["card"]}}), "events.redact[0]: it must begin with"),
        (json!({"events": {"sources": [{"name": "s", "type": "File"}]}}), "sources[0].path: a File source needs"),
        (
            json!({"events": {"sources": [{"name": "s", "type": "Logs", "event": {}}]}}),
            "sources[0].event.op: only a span",
        ),
        (
            json!({"events": {"sources": [{"name": "s", "type": "Spans", "if": "spam.name == 'a'"}]}}),
            "did you mean `span`?",
        ),
        (
            json!({"events": {"sources": [{"name": "s", "type": "Spans", "if": "span.atributes.a"}]}}),
            "did you mean `attributes`?",
        ),
        (
            json!({"events": {"sources": [{"name": "s", "type": "Spans", "event": {"arg": "1"}}]}}),
            "did you mean `args`?",
        ),
        (json!({"events": {"maxDuration": "2h"}}), "events.maxDuration: every event is held"),
        (json!({"events": {"maxUnknown": "1d"}}), "events.maxUnknown: \"1d\" is not a duration"),
        (json!({"events": {"clockSkew": "-1s"}}), "events.clockSkew: \"-1s\" is negative"),
        (example("Violation", r#"{"op":"a"}"#), "expects a violation but gets none (1 passed"),
        (example("Pass", ""), "expects a pass but gets none"),
        (example("Pass", "\nnope"), "a bad event on line 2"),
    ] {
        let faults = compile(changed(json!({"rules": [{"assert": "true"}]}), &change)).unwrap_err().to_string();
        assert!(faults.contains(fault), "{change}: {faults}");
    }
}

#[test]
fn what_may_be_a_mistake_is_warned_of() {
    let joins = r#"{rules: [{assert: "!has(state.x)", update: ["state.x = 1"]}], examples: [{name: e, expect: Pass, events: '{"op":"a"}'}]}"#;
    for (checker, warning) in [
        (r#"{rules: [{assert: "state.other == 1 && args.fine"}]}"#, "is read but never set"),
        (r#"{rules: [{update: ["state.value = true"]}]}"#, "nothing is checked"),
        (joins, "when the checker joins a running stream"),
    ] {
        let warnings = compile(yaml(checker)).unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.to_string().contains(warning)), "{warnings:?}");
    }
}

fn changed(mut checker: Json, change: &Json) -> Json {
    checker.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
    checker
}

#[test]
fn a_revision_changes_with_verdicts_and_with_nothing_else() {
    let rule = json!({"ops": ["a", "b"], "assert": "args.n < params.most", "within": "1m"});
    let base = json!({"afterGap": "Reset", "params": {"most": "3"}, "rules": [rule]});
    let revision = |change: &Json| {
        let bundle = compile(changed(base.clone(), change)).unwrap();
        bundle.revision(&bundle.checkers[0])
    };
    let in_rule = |change: Json| json!({"rules": [changed(rule.clone(), &change)]});
    // Stored evidence is found by this. It must be the same in every later version.
    let original = "v1-5850d11182092903";
    for same in [
        json!({}),
        json!({"description": "d", "severity": "Info", "scope": "Pod", "order": "Sequential", "warmup": "10s"}),
        json!({"params": {"most": "3", "unused": "1"}, "events": {"maxDelay": "0.1s"}}),
        in_rule(
            json!({"name": "n", "message": "m", "ops": ["b", "a"], "outcomes": ["ok"], "within": "60s", "onUnknown": "Doubt"}),
        ),
    ] {
        assert_eq!(revision(&same), original, "{same}");
    }
    for different in [
        json!({"params": {"most": "4"}}),
        json!({"events": {"maxDelay": "1s"}}),
        json!({"key": "session"}),
        json!({"scope": "Workload"}),
        json!({"afterGap": "Unknown"}),
        json!({"warmup": "0s"}),
        json!({"initial": ["state.x = 1"]}),
        in_rule(json!({"ops": ["a"]})),
        in_rule(json!({"outcomes": ["fail"]})),
        in_rule(json!({"if": "true"})),
        in_rule(json!({"within": "2m"})),
        in_rule(json!({"onUnknown": "Skip"})),
    ] {
        assert_ne!(revision(&different), original, "{different}");
    }
}

#[test]
fn a_bundle_is_found_among_other_documents() {
    let bundle = "apiVersion: telltale.dev/v1alpha1\r\nkind: CheckerBundle\r\nmetadata: {name: b}\r\nspec: {}\r\n";
    let file = format!("\u{feff}# comment\n---\nkind: Namespace\n---\n{bundle}---\n");
    assert_eq!(Manifest::parse(file.as_bytes()).unwrap().name, "b");
    for (file, fault) in [
        ("", "no document"),
        ("a: [", "not valid YAML"),
        ("[1]", "no document"),
        ("a: 1\nassert: ! has(args.x)", "near line 2: YAML drops a `!`"),
        ("assert: !has(args.x)", "YAML drops a `!`"),
        (&format!("{bundle}---\n{bundle}"), "2 bundles"),
    ] {
        assert!(Manifest::parse(file.as_bytes()).unwrap_err().to_string().contains(fault), "{file}");
    }
}
