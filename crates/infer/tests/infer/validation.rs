//! Each way in which a candidate is dropped.

use serde_json::json;
use telltale_core::spec::CheckerSpec;
use telltale_infer::{ValidationStep, validate};

use crate::harness::{compile, read};

#[test]
fn a_flaw_names_its_stage_and_its_cause() {
    let own = read("own", "{\"op\":\"add\"}\n{\"op\":\"get\",\"args\":{\"n\":1},\"result\":1}").tests;
    let other = read("other", r#"{"op":"get","args":{"n":2},"result":2}"#).tests;
    let get = |assert: &str| json!({"rules": [{"ops": ["get"], "assert": assert}]});
    let counting = json!({"initial": ["state.n = 0"], "rules": [
        {"ops": ["add"], "update": ["state.n = state.n + 1"]}, {"ops": ["get"], "if": "args.n == 1", "assert": "result == state.n"}]});
    for (mut checker, stage, cause) in [
        (get("reslt == 1"), ValidationStep::Compile, "did you mean `result`"),
        (get("size(args) >= 0"), ValidationStep::Compile, "can never fail"),
        (get("result == 0"), ValidationStep::OwnTests, "false alarm in the passing test own"),
        (get("args.missing == 0"), ValidationStep::OwnTests, "ends in an error"),
        (json!({"rules": [{"ops": ["put"], "assert": "result == 1"}]}), ValidationStep::OwnTests, "makes no check"),
        (get("result == 1"), ValidationStep::OtherTests, "false alarm in the passing test other"),
        (get("args.n > 0"), ValidationStep::Mutants, "catches no mutant"),
        (counting, ValidationStep::Mutants, "joins a running stream"),
    ] {
        checker["name"] = json!("candidate");
        let checker: CheckerSpec = serde_json::from_value(checker).unwrap();
        let error = validate(&checker, &[&own[0]], &[&other[0]]).unwrap_err();
        assert!(error.stage == stage && error.reason.contains(cause), "{cause}: {error:?}");
    }
}

#[test]
fn a_candidates_filters_are_written_out() {
    let checker = json!({"name": "c", "scope": "Pod", "if": "args.mine", "key": "args.key", "keys": "key != 0", "rules": [
        {"ops": ["flush"], "keys": "key > args.from", "update": ["state.value = 0"]},
        {"ops": ["get"], "assert": "result == state.value"}]});
    let checker: CheckerSpec = serde_json::from_value(checker).unwrap();
    assert_eq!(compile(std::slice::from_ref(&checker)).checkers[0].program.checker, checker);
}
