//! A derived example holds none of the tests' values.

use serde_json::{Value as Json, json};
use telltale_core::spec::CheckerSpec;
use telltale_infer::validate;

use crate::harness::{compile, read};

/// Each value of the tests has one of these in it.
const TELLING: [&str; 4] = ["lice", "unter", "xample", "77"];

fn validated(assertion: &str, args: &Json, result: &Json) -> CheckerSpec {
    let event = json!({"op": "a", "args": args, "result": result, "session": "alice", "time": 1});
    let tests = read("test", &event.to_string()).tests;
    let candidate = json!({"name": "c", "rules": [{"ops": ["a"], "assert": assertion}]});
    let checker = validate(&serde_json::from_value(candidate).unwrap(), &[&tests[0]], &[]).unwrap().checker;
    let examples = json!(checker.examples).to_string();
    assert!(TELLING.iter().all(|part| !examples.contains(part)), "{assertion}: {examples}");
    // That runs the examples.
    compile(std::slice::from_ref(&checker));
    checker
}

#[test]
fn both_examples_keep_their_verdicts_whatever_relates_the_values() {
    let record = json!({"alice@example.org": [7701.5, -7702, "4111777712345678"], "d": {"telltale.digest": "ab77"}});
    for (assertion, args, result) in [
        ("result == args.name", json!({"name": "alice", "password": "hunter2"}), json!("alice")),
        ("result == session", json!({}), json!("alice")),
        ("result == args.record", json!({"record": record}), record.clone()),
        ("result == args.a + '/' + args.b", json!({"a": "/alice", "b": "hunter2"}), json!("/alice/hunter2")),
        ("result == args.a + args.b", json!({"a": "alice", "b": "hunter2"}), json!("alicehunter2")),
        ("result.startsWith('id-') && result.endsWith(args.a)", json!({"a": "alice"}), json!("id-hunter.alice")),
        ("result == size(args.a)", json!({"a": "alice@example.org"}), json!(17)),
        ("result == size(args.a)", json!({"a": [7701, 7702, 7703]}), json!(3)),
        ("result == args.a + args.b", json!({"a": 77001, "b": 100772}), json!(177773)),
        ("result == args.a + 1", json!({"a": 9_007_199_254_774_992_u64}), json!(9_007_199_254_774_993_u64)),
        ("int(result) == int(args.a) - 1", json!({"a": "7702"}), json!("7701")),
        ("result > 5000 && result == args.a", json!({"a": 7701}), json!(7701)),
    ] {
        assert_eq!(validated(assertion, &args, &result).examples.len(), 2, "{assertion}");
    }
}

#[test]
fn an_example_that_needs_its_real_value_is_left_out() {
    let checker = validated("result.matches('^h.nte.$')", &json!({}), &json!("hunter"));
    assert_eq!(checker.examples.iter().map(|example| json!(example.expect)).collect::<Vec<_>>(), ["Violation"]);
}
