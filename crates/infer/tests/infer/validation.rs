//! Each way in which a candidate is dropped.

use serde_json::json;
use telltale_core::spec::CheckerSpec;
use telltale_infer::{Stage, validate};

use crate::harness::read;

#[test]
fn a_flaw_names_its_stage_and_its_cause() {
    let own = read("own", "{\"op\":\"add\"}\n{\"op\":\"get\",\"args\":{\"n\":1},\"result\":1}").tests;
    let other = read("other", r#"{"op":"get","args":{"n":2},"result":2}"#).tests;
    let get = |assert: &str| json!({"rules": [{"ops": ["get"], "assert": assert}]});
    let counting = json!({"initial": ["state.n = 0"], "rules": [
        {"ops": ["add"], "update": ["state.n = state.n + 1"]}, {"ops": ["get"], "if": "args.n == 1", "assert": "result == state.n"}]});
    for (mut checker, stage, cause) in [
        (get("reslt == 1"), Stage::Compile, "did you mean `result`"),
        (get("size(args) >= 0"), Stage::Compile, "can never fail"),
        (get("result == 0"), Stage::OwnTests, "false alarm in the passing test own"),
        (get("args.missing == 0"), Stage::OwnTests, "ends in an error"),
        (json!({"rules": [{"ops": ["put"], "assert": "result == 1"}]}), Stage::OwnTests, "makes no check"),
        (get("result == 1"), Stage::OtherTests, "false alarm in the passing test other"),
        (get("args.n > 0"), Stage::Mutants, "catches no mutant"),
        (counting, Stage::Mutants, "joins a running stream"),
    ] {
        checker["name"] = json!("candidate");
        let checker: CheckerSpec = serde_json::from_value(checker).unwrap();
        let flaw = validate(&checker, &[&own[0]], &[&other[0]]).unwrap_err();
        assert!(flaw.stage == stage && flaw.reason.contains(cause), "{cause}: {flaw:?}");
    }
}
