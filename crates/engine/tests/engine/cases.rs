//! Tables of one checker, its events and its verdicts.

use serde_json::json;

use crate::{compile, replay, verdicts, yaml};

/// Gives how many cases ran.
fn run(table: &str) -> usize {
    let table = yaml(table);
    let mut wrong = Vec::new();
    let cases = table.as_array().unwrap();
    for case in cases {
        let bundle = compile(case["checker"].clone()).unwrap_or_else(|faults| panic!("{}: {faults}", case["name"]));
        let summary = replay(&bundle, case["events"].as_str().unwrap().lines());
        let counts = summary.checkers[0].counts;
        let message = json!(summary.violations.first().map(|(_, violation)| &violation.message));
        let is_right = match case["violated"].as_bool() {
            Some(violated) => (counts.violations > 0, counts.errors) == (violated, 0),
            None => json!(verdicts(counts)) == case["counts"],
        };
        if !is_right || case.get("message").is_some_and(|expected| *expected != message) {
            wrong.push(format!("{}: {counts:?}, {message}, {:?}", case["name"], summary.checkers[0].error_messages));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    cases.len()
}

#[test]
fn the_conformance_cases_pass() {
    assert_eq!(run(include_str!("conformance.yaml")), 36);
}

#[test]
fn a_failure_stands_only_in_every_order() {
    assert!(run(include_str!("overlap.yaml")) > 0);
}

#[test]
fn doubt_is_as_narrow_as_its_cause() {
    assert!(run(include_str!("doubt.yaml")) > 0);
}

#[test]
fn the_edge_cases_pass() {
    assert!(run(include_str!("edges.yaml")) > 0);
}
