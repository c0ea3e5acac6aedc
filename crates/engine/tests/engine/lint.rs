//! Mistakes in checkers that compile.

use serde_json::{Value as Json, json};
use telltale_core::spec::Program;
use telltale_engine::Bundle;
use telltale_lang::lint::live_warnings;
use telltale_lang::manifest::Manifest;

use crate::{compile, yaml};

/// The errors, or else the warnings.
fn diagnostics(checker: Json) -> Result<Vec<String>, Vec<String>> {
    let texts = |found: &[_]| found.iter().map(ToString::to_string).collect();
    compile(checker).map(|bundle| texts(&bundle.warnings)).map_err(|faults| texts(&faults.0))
}

#[test]
fn each_case_gets_exactly_the_diagnostics_that_it_lists() {
    let mut wrong = Vec::new();
    for case in yaml(include_str!("lint.yaml")).as_array().unwrap() {
        let mut checker = case.clone();
        let fields = checker.as_object_mut().unwrap();
        let [error, warnings, rule, assertion] = ["error", "warns", "rule", "assert"].map(|field| fields.remove(field));
        if let Some(rule) = rule.or(assertion.map(|assertion| json!({"assert": assertion}))) {
            fields.insert("rules".into(), json!([rule]));
        }
        let agree = |found: &[String], expected: &[Json]| {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(found, part)| found.contains(part.as_str().unwrap()))
        };
        let found = diagnostics(checker);
        let is_right = match (&found, error) {
            (Err(found), Some(error)) => agree(found, &[error]),
            (Ok(found), None) => agree(found, warnings.unwrap_or(json!([])).as_array().unwrap()),
            _ => false,
        };
        if !is_right {
            wrong.push(format!("{case}\n  {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_type_error_has_its_caret() {
    let rule = json!({"let": ["slow = end - start > 5"], "assert": "!slow"});
    let expected = r#"checker "case": rules[0].let[0]: `>` does not apply to duration and int; write a duration, such as duration('5s')
  | slow = end - start > 5
  |                    ^"#;
    assert_eq!(diagnostics(json!({"rules": [rule]})), Err(vec![expected.into()]));
}

#[test]
fn a_sidecar_runs_what_was_admitted_without_judging_it_again() {
    let program = json!({"checker": {"name": "old", "rules": [{"assert": "state.valeu > op + 1", "update": ["state.value = 1"]}]}});
    assert!(telltale_lang::checker::Checker::compile(&serde_json::from_value::<Program>(program).unwrap()).is_ok());
}

#[test]
fn types_that_settle_slowly_are_dyn() {
    let mut updates: Vec<_> = (0..30).map(|n| format!("state.v{n} = state.v{}", n + 1)).collect();
    updates.push("state.v30 = 1".into());
    let rule = json!({"assert": "state.v0 > 0", "update": updates});
    assert_eq!(diagnostics(json!({"initial": ["state.v0 = null"], "rules": [rule]})), Ok(Vec::new()));
}

#[test]
fn the_example_bundles_are_clean() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
    let failures = std::fs::read_dir(format!("{examples}/failures")).unwrap().map(|folder| folder.unwrap().path());
    for folder in failures.chain(["etcd", "otel", "tutorial"].map(|name| format!("{examples}/{name}").into())) {
        for manifest in Manifest::parse_all(&std::fs::read(folder.join("bundle.yaml")).unwrap()).unwrap() {
            let bundle = Bundle::compile(&manifest.spec).unwrap_or_else(|faults| panic!("{folder:?}: {faults}"));
            let live = bundle.checkers.iter().flat_map(|checker| live_warnings(checker)).collect();
            assert_eq!([manifest.warnings, bundle.warnings, live].concat(), [], "{folder:?}");
        }
    }
}
