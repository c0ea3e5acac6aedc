//! Cutting events into tests.

use serde_json::json;
use telltale_core::spec::Outcome;

use crate::harness::read;

#[test]
fn only_tests_that_passed_teach() {
    let trace = read(
        "file",
        r#"{"op":"setup"}
        {"op":"telltale.test.begin","args":{"name":"good","file":"t.py","line":3}}
        {"op":"get","result":1}
        {"op":"telltale.test.assert","args":{"source":"x == 1","values":[1]}}
        {"op":"telltale.test.end","result":{"passed":true}}
        {"op":"telltale.test.begin","args":{"name":"bad"}}
        {"op":"get"}
        {"op":"telltale.test.end","result":{"passed":false}}
        {"op":"telltale.test.begin","args":{"name":"idle"}}
        {"op":"telltale.test.end","result":{"passed":true}}
        {"op":"telltale.test.begin","args":{"name":"crashed"}}
        {"op":"get"}
        {"op":"telltale.test.begin","args":{"name":"hung"}}
        {"op":"get"}"#,
    );
    assert_eq!((trace.failed, trace.unfinished, trace.empty, trace.unmarked), (1, 2, 1, 1));
    let [test] = trace.tests.as_slice() else { panic!("{:?}", trace.tests) };
    assert_eq!(
        (test.name.as_str(), test.line, test.operations.len(), test.assertions[0].after),
        ("good", Some(3), 1, 1)
    );
}

#[test]
fn a_file_with_no_marks_is_one_passing_test() {
    let trace = read("run", "{\"op\":\"put\"}\n{\"op\":\"get\"}");
    let tests: Vec<_> = trace.tests.iter().map(|test| (&*test.name, test.operations.len())).collect();
    assert_eq!((tests, trace.unmarked), (vec![("run", 2)], 0));
}

#[test]
fn announcements_are_paired_and_resends_dropped() {
    let trace = read(
        "file",
        r#"{"op":"put","id":1,"outcome":"started","args":{"k":"a"},"time":1,"seq":1}
        {"op":"put","id":2,"outcome":"started","args":{"k":"b"},"time":2,"seq":2}
        {"op":"put","id":1,"time":3,"seq":3}
        {"op":"put","id":1,"time":3,"seq":3}"#,
    );
    let seen: Vec<_> = trace.tests[0]
        .operations
        .iter()
        .map(|each| (each.args.clone(), each.outcome, each.start.0 / 1_000_000_000))
        .collect();
    assert_eq!(seen, [(json!({"k": "a"}), Outcome::Ok, 1), (json!({"k": "b"}), Outcome::Unknown, 2)]);
}

#[test]
fn nothing_continues_across_a_broken_line_or_a_hole() {
    let trace = read("file", "{\"op\":\"a\",\"seq\":1}\n{\"op\":\"b\",\"seq\":3}\nbroken\n{\"op\":\"c\",\"seq\":4}");
    assert_eq!((trace.gaps, trace.tests.iter().map(|test| test.follows_gap).collect()), (2, vec![false, true, true]));
}

#[test]
fn what_others_did_during_a_hole_teaches_nothing() {
    let trace = read(
        "file",
        r#"{"op":"put","session":"w","seq":1}
        {"op":"get","session":"r"}
        {"op":"put","session":"w","seq":3}"#,
    );
    let ops: Vec<_> = trace.tests.iter().flat_map(|test| &test.operations).map(|each| &*each.op).collect();
    assert_eq!(ops, ["put", "put"]);
}

#[test]
fn tests_that_overlap_teach_nothing() {
    let trace = read(
        "file",
        r#"{"op":"telltale.test.begin","args":{"name":"a"}}
        {"op":"telltale.test.begin","args":{"name":"b"}}
        {"op":"get"}
        {"op":"telltale.test.end","args":{"name":"a"},"result":{"passed":true}}
        {"op":"telltale.test.end","args":{"name":"b"},"result":{"passed":false}}"#,
    );
    assert_eq!((trace.tests.len(), trace.unfinished), (0, 2));
}
