//! Seeded property tests: no detectable loss causes a violation in a correct system.

use std::collections::HashMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value as Json, json};
use telltale_engine::Bundle;

use crate::{compile, replay, yaml};

const SESSIONS: usize = 3;

/// Three models of one store: by key, as one map, and as a promise with a deadline.
fn checkers(extra: &str) -> Vec<Bundle> {
    let by_key = r#"
        key: "args.key"
        initial: ["state.value = null"]
        rules:
        - {ops: [put], update: ["state.value = args.value"]}
        - {ops: [delete], update: ["state.value = null"]}
        - {ops: [get], assert: "result.value == state.value"}"#;
    let as_map = r#"
        initial: ["state.all = {}"]
        rules:
        - {ops: [put], update: ["state.all[args.key] = args.value"]}
        - {ops: [delete], update: ["delete state.all[args.key]"]}
        - {ops: [get], assert: "result.value == state.all[?args.key].orValue(null)"}"#;
    let acknowledged = r#"
        key: "args.value"
        afterGap: Reset
        warmup: 1s
        rules:
        - {ops: [ack], update: ["state.acknowledged = true"]}
        - {ops: [put], assert: "has(state.acknowledged)", within: 1s}"#;
    [by_key, as_map, acknowledged].map(|text| compile(yaml(&format!("{text}\n        {extra}"))).unwrap()).into()
}

/// What a correct store would do, an event every 70 ms. Some writes time out, and take effect or not.
fn history(random: &mut StdRng) -> Vec<Json> {
    let mut store = HashMap::new();
    let mut events = Vec::new();
    for value in 0..60 {
        let key = random.random_range(0..4);
        let timed_out = random.random_bool(0.1);
        let takes_effect = !timed_out || random.random();
        let outcome = if timed_out { "unknown" } else { "ok" };
        match random.random_range(0..5) {
            0 | 1 => {
                store.extend(takes_effect.then_some((key, value)));
                events.push(json!({"op": "put", "args": {"key": key, "value": value}, "outcome": outcome}));
                events.push(json!({"op": "ack", "args": {"value": value}}));
            }
            2 => {
                store.retain(|stored, _| *stored != key || !takes_effect);
                events.push(json!({"op": "delete", "args": {"key": key}, "outcome": outcome}));
            }
            _ => events.push(json!({"op": "get", "args": {"key": key}, "result": {"value": store.get(&key)}})),
        }
    }
    // A hole shows only between two events of its session.
    let ticks = || (0..SESSIONS).map(|session| json!({"op": "tick", "session": session}));
    let mut seqs = [0; SESSIONS];
    let numbered = ticks().chain(events).chain(ticks()).enumerate().map(|(index, mut event)| {
        let session = event["session"].as_u64().map_or(random.random_range(0..SESSIONS), |session| session as usize);
        seqs[session] += 1;
        event["session"] = session.into();
        event["seq"] = seqs[session].into();
        event["time"] = (1_700_000_000_000 + 70 * index).into();
        event
    });
    numbered.collect()
}

/// Drops, breaks, repeats and delays events. Without `seq`, only broken and late ones can be known of.
fn damaged(mut events: Vec<Json>, numbered: bool, random: &mut StdRng) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, event) in events.iter_mut().enumerate() {
        if !numbered {
            event["seq"].take();
        }
        let line = event.to_string();
        match if event["op"] == "tick" { 99 } else { random.random_range(0..100) } {
            0..2 if numbered => {}
            2..4 if numbered => lines.extend([(index, line.clone()), (index + random.random_range(0..9), line)]),
            4 => lines.push((index, line[..line.len() / 2].into())),
            5..8 => lines.push((index + random.random_range(1..30), line)),
            _ => lines.push((index, line)),
        }
    }
    lines.sort_by_key(|(arrival, _)| *arrival);
    lines.into_iter().map(|(_, line)| line).collect()
}

#[test]
fn a_correct_store_has_no_violation() {
    for bundle in checkers("").iter().chain(&checkers("memoryLimit: 3Ki")) {
        let mut passed = 0;
        for seed in 0..150 {
            let random = &mut StdRng::seed_from_u64(seed);
            let lines = damaged(history(random), seed % 2 == 0, random);
            let counts = replay(bundle, lines.iter().map(String::as_str)).checkers[0].counts;
            assert_eq!((counts.violations, counts.errors), (0, 0), "seed {seed}:\n{}", lines.join("\n"));
            passed += counts.passed;
        }
        assert!(passed > 500, "with {passed} passes the checker was too blind to prove anything");
    }
}

#[test]
fn with_nothing_lost_every_wrong_read_is_caught() {
    for bundle in &checkers("")[..2] {
        for seed in 0..50 {
            let mut events = history(&mut StdRng::seed_from_u64(seed));
            let clean =
                replay(bundle, events.iter().map(Json::to_string).collect::<Vec<_>>().iter().map(String::as_str));
            for read in events.iter_mut().filter(|event| event["op"] == "get") {
                read["result"]["value"] = "wrong".into();
            }
            let wrong =
                replay(bundle, events.iter().map(Json::to_string).collect::<Vec<_>>().iter().map(String::as_str));
            assert_eq!(wrong.checkers[0].counts.violations, clean.checkers[0].counts.passed, "seed {seed}");
        }
    }
}
