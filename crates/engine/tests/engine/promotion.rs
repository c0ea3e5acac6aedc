//! What the engine tells promotion: which passes count, whether a checker can fail, and what a new operation may explain.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use telltale_engine::{Bundle, MutantScore};
use telltale_lang::checker::Checker;

use crate::cluster::{Cluster, Listing};
use crate::store::at;
use crate::tally::{Tally, live};
use crate::{compile, yaml};

pub const ORDERS: [&str; 3] = ["Sequential", "Linearizable", "Reported"];
const REGISTER: &str = r#"
key: args.key
rules:
- {ops: [put], update: ["state.value = args.value"]}
- {ops: [get], assert: "result.value == state.value"}"#;

/// One event a second, from second 20 on.
fn timed(events: &[Json]) -> Vec<(i64, String)> {
    let with_time = |(second, event): (i64, &Json)| {
        let mut event = event.clone();
        event["time"] = at(second * 1000).to_string().into();
        (second * 1000, event.to_string())
    };
    (20..).zip(events).map(with_time).collect()
}

pub fn in_pod(bundle: &Bundle, events: &[Json]) -> Tally {
    live(bundle, &timed(events), 0, 60_000)
}

pub fn in_shards(bundle: &Bundle, events: &[Json], shards: usize) -> Tally {
    let mut cluster = Cluster::new(&bundle.checkers, shards);
    cluster.start_pod(timed(events), 0, 64 << 20);
    cluster.list(0, Listing::Running);
    cluster.connect(0);
    cluster.run_until(60_000);
    cluster.total(0)
}

pub fn put(key: &str, value: u32) -> Json {
    json!({"op": "put", "args": {"key": key, "value": value}})
}

pub fn get(key: &str, value: u32) -> Json {
    json!({"op": "get", "args": {"key": key}, "result": {"value": value}})
}

#[test]
fn an_event_counts_once_for_each_rule_however_long_its_list() {
    let scan = json!({"op": "scan", "result": {"items": Vec::from_iter(0..2000)}});
    for order in ORDERS {
        // The first items make no check.
        let rule = json!({"each": "result.items", "key": "item", "if": "item >= 500", "assert": "item < 9000"});
        let bundle = compile(json!({"order": order, "rules": [rule]})).unwrap();
        let events = [scan.clone(), scan.clone()];
        let counted = |tally: Tally| (tally.counts.passed, tally.counts.passed - tally.repeats - tally.unproving);
        assert_eq!(counted(in_pod(&bundle, &events)), (3000, 2), "{order}");
        assert_eq!(counted(in_shards(&bundle, &events, 3)), (3000, 2), "{order}");
    }
    let deadline =
        json!({"ops": ["scan"], "each": "result.items", "key": "item", "assert": "has(state.done)", "within": "5s"});
    let done = json!({"ops": ["done"], "each": "result.items", "key": "item", "update": ["state.done = true"]});
    let bundle = compile(json!({"afterGap": "Reset", "rules": [deadline, done]})).unwrap();
    let tally = in_pod(&bundle, &[scan.clone(), json!({"op": "done", "result": scan["result"]})]);
    assert_eq!((tally.counts.passed, tally.repeats), (2000, 1999));
}

fn score(checker: Json, events: &[Json]) -> MutantScore {
    let tally = in_pod(&compile(checker).unwrap(), events);
    assert_eq!(tally.violations, [""; 0]);
    let scores = tally.excerpts.iter().map(|excerpt| excerpt.try_mutants());
    scores.fold(MutantScore::default(), |sum, it| MutantScore {
        tried: sum.tried + it.tried,
        caught: sum.caught + it.caught,
    })
}

#[test]
fn mutants_are_caught_by_a_checker_that_can_fail_and_by_no_other() {
    let events = [put("a", 1), put("b", 5), put("a", 2), get("a", 2)];
    for order in ORDERS {
        for (assertion, can_fail) in [
            ("result.value == state.value", true),
            ("result.value >= state.value", true),
            ("!has(result.valeu) || result.value == state.value", false),
            ("result.value == state.value || result.value != state.value", false),
        ] {
            let mut checker = yaml(&format!("order: {order}{REGISTER}"));
            checker["rules"][1]["assert"] = assertion.into();
            let MutantScore { tried, caught } = score(checker, &events);
            assert!(tried >= 5 && (caught > 0) == can_fail, "{order}, {assertion}: {caught} of {tried}");
        }
    }
}

#[test]
fn each_common_kind_of_checker_catches_a_mutant() {
    let event = |op: &str, id: u32| json!({"op": op, "args": {"id": id, "fine": true}, "result": {"status": "kept", "items": [1, 2], "ms": 3.5}});
    let seen = r#"{afterGap: Reset, initial: ["state.seen = {}"], rules: "#;
    for checker in [
        r#"{rules: [{assert: "args.fine"}]}"#,
        r#"{rules: [{assert: "result.status != 'lost'"}]}"#,
        r#"{rules: [{assert: "has(result.status)"}]}"#,
        r#"{rules: [{assert: "result.ms < 500.0"}]}"#,
        r#"{rules: [{assert: "size(result.items) <= 2"}]}"#,
        &format!(
            r#"{seen}[{{ops: [send], assert: "!(args.id in state.seen)", update: ["state.seen[args.id] = true"]}}]}}"#
        ),
        &format!(
            r#"{seen}[{{ops: [send], assert: "args.id in state.seen", within: 5s}}, {{ops: [ack], update: ["state.seen[args.id] = true"]}}]}}"#
        ),
        r#"{rules: [{ops: [ack], update: ["state.last = end"]}, {ops: [ack], assert: "state.last > end", within: 1h}]}"#,
    ] {
        let score = score(yaml(checker), &[event("send", 1), event("ack", 1), event("send", 2), event("ack", 2)]);
        assert!(score.caught > 0, "{checker}: {score:?}");
    }
}

#[test]
fn excerpts_become_rare() {
    let bundle = compile(json!({"rules": [{"assert": "args.fine"}]})).unwrap();
    let line = json!({"op": "a", "args": {"fine": true}}).to_string();
    let tally = live(&bundle, &Vec::from_iter((0..50_000).map(|time| (time, line.clone()))), 0, 1000);
    assert_eq!(tally.counts.passed, 50_000);
    assert!((10..30).contains(&tally.excerpts.len()), "{}", tally.excerpts.len());
}

pub fn paging(checker: Json, familiar: &[&str]) -> Bundle {
    let mut bundle = compile(checker).unwrap();
    let familiar_ops = Some(familiar.iter().map(|op| (*op).into()).collect());
    bundle.checkers =
        vec![Arc::new(Checker { familiar_ops, ..Checker::compile(&bundle.checkers[0].program).unwrap() })];
    bundle
}

#[test]
fn a_new_operation_is_blamed_for_violations_on_the_keys_that_it_may_have_written() {
    let keyed = json!({"key": "a", "value": 2});
    // Each case has an event, and what is blamed for wrong reads of `a` and of `b` after it.
    for (event, blamed) in [
        (json!({"op": "set", "args": keyed}), [Some("set"), None]),
        (json!({"op": "set", "args": keyed, "outcome": "unknown"}), [Some("set"), None]),
        (json!({"op": "set", "args": keyed, "outcome": "started", "id": 1}), [Some("set"), None]),
        (json!({"op": "mset", "args": {"pairs": {"a": 2}}}), [Some("mset"); 2]),
        (json!({"op": "clear"}), [Some("clear"); 2]),
        (json!({"op": "clear", "outcome": "fail"}), [None; 2]),
        (json!({"op": "ping"}), [None; 2]),
        (json!({"op": "peek"}), [None; 2]),
    ] {
        for order in ORDERS {
            let mut checker = yaml(&format!("order: {order}{REGISTER}"));
            let more = [
                json!({"ops": ["peek"], "key": "'x'", "assert": "!has(result.wrong)"}),
                json!({"ops": ["flush"], "key": "'any'", "update": ["delete state.value"]}),
            ];
            checker["rules"].as_array_mut().unwrap().extend(more);
            let bundle = paging(checker, &["put", "get", "ping"]);
            let events = [put("a", 1), put("b", 1), event.clone(), get("a", 2), get("b", 2)];
            for mut tally in [in_pod(&bundle, &events), in_shards(&bundle, &events, 3)] {
                let mut expected = blamed.map(|op| op.map(String::from));
                expected.sort();
                tally.new_ops.sort();
                assert_eq!(tally.new_ops, expected, "{order}: {event}");
            }
        }
    }
}

#[test]
fn a_check_with_no_state_is_held_only_for_its_own_operation() {
    let bundle = paging(json!({"rules": [{"assert": "args.fine"}]}), &["old"]);
    let wrong = |op: &str| json!({"op": op, "args": {"fine": false}});
    assert_eq!(in_pod(&bundle, &[wrong("new"), wrong("old")]).new_ops, [Some("new".into()), None]);
}
