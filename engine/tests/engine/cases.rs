//! Tables of one checker, its events and its verdicts.

use serde_json::json;

use crate::{compile, replay, verdicts, yaml};

/// Gives how many cases ran, and how many were refused for being Linearizable.
fn run(table: &str) -> (usize, usize) {
    let (mut ran, mut refused, mut wrong) = (0, 0, Vec::new());
    for case in yaml(table).as_array().unwrap() {
        let compiled = compile(case["checker"].clone());
        if case["checker"]["order"] == "Linearizable" {
            assert!(compiled.unwrap_err().to_string().contains("Linearizable is not supported"));
            refused += 1;
            continue;
        }
        let bundle = compiled.unwrap_or_else(|faults| panic!("{}: {faults}", case["name"]));
        let summary = replay(&bundle, case["events"].as_str().unwrap().lines());
        let counts = json!(verdicts(summary.checkers[0].counts));
        let message = json!(summary.violations.first().map(|(_, violation)| &violation.message));
        if counts != case["counts"] || case.get("message").is_some_and(|expected| *expected != message) {
            wrong.push(format!("{}: {counts}, {message}, {:?}", case["name"], summary.checkers[0].error_messages));
        }
        ran += 1;
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    (ran, refused)
}

#[test]
fn the_sequential_conformance_cases_pass() {
    assert_eq!(run(include_str!("conformance.yaml")), (18, 4));
}

#[test]
fn the_edge_cases_pass() {
    assert!(run(include_str!("edges.yaml")).0 > 0);
}
