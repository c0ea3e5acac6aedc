//! The evidence of a violation is short and true, and the search for an order is bounded.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value as Json, json};
use telltale_core::time::Time;
use telltale_engine::{Bundle, Loss, Violation};

use crate::store::{MODEL, Operation, Traffic, events, lines};
use crate::tally::{live, replayed, shown};
use crate::{compile, replay, seeds, yaml};

/// The same model in each order.
fn models() -> [Bundle; 2] {
    let sequential = MODEL.replace("order: Linearizable", "").replace("staleness: 4ms, ", "");
    [&sequential, MODEL].map(|text| compile(yaml(&format!("{text}events: {{maxUnknown: 0s}}"))).unwrap())
}

fn violations(bundle: &Bundle, events: &[Json]) -> Vec<Violation> {
    let lines: Vec<_> = events.iter().map(Json::to_string).collect();
    replay(bundle, lines.iter().map(String::as_str)).violations.into_iter().map(|(_, violation)| violation).collect()
}

fn proof(violation: &Violation) -> Vec<Json> {
    violation.evidence.events.iter().map(|event| event.to_json()).collect()
}

/// A line as evidence would show it.
fn as_shown(line: &str) -> Json {
    let mut event: Json = serde_json::from_str(line).unwrap();
    for field in ["start", "end"] {
        event[field] = Time::parse(&event[field].to_string()).unwrap().to_string().into();
    }
    event.as_object_mut().unwrap().retain(|_, value| *value != "ok" && *value != json!({}));
    event
}

fn line(op: &str, key: i64, value: impl std::fmt::Display, time: i64) -> String {
    format!(r#"{{"op":"{op}","args":{{"key":{key},"value":"{value}"}},"result":{{"value":"{value}"}},"time":{time}}}"#)
}

fn assert_found_among_100_000(bundle: &Bundle) {
    let lines = (0..100_000).map(|time| {
        let key = time / 10 % 5;
        let round = time / 50;
        let value = round / 4 - i64::from(time == 70_060);
        match (time % 10, round % 4) {
            (0, 0) => line("put", key, value, time),
            (0, _) => line("get", key, value, time),
            _ => r#"{"op":"other"}"#.into(),
        }
    });
    let summary = replay(bundle, lines.collect::<Vec<_>>().iter().map(String::as_str));
    let [(_, only)] = &summary.violations[..] else { panic!("{:?}", summary.checkers) };
    let ops: Vec<_> = only.evidence.events.iter().map(|event| &*event.op).collect();
    assert_eq!((&ops[..], only.evidence.is_partial()), (&["put", "get"][..], false));
    assert_eq!(only.evidence.context.as_ref().unwrap().to_json()["args"]["value"], "349");
}

#[test]
fn a_buried_sequential_violation_has_short_evidence() {
    assert_found_among_100_000(&models()[0]);
}

#[test]
fn a_buried_linearizable_violation_has_short_evidence() {
    assert_found_among_100_000(&models()[1]);
}

/// A history with one read changed to a value that was seen at another time.
fn corrupted(clients: usize, random: &mut StdRng) -> Vec<Operation> {
    let (clients, ops) = (vec![(0, 0..120 / clients as i64); clients], &["put", "append", "cas", "get", "get"]);
    let mut history =
        Traffic { clients, ops, keys: 1, values: 50, duration: 6, pause: 2, time_outs: 0.0, overrun: 0 }.run(random);
    let value = history[random.random_range(0..history.len())].value.clone();
    if let Some(read) = history.iter_mut().rfind(|operation| operation.is_read()) {
        read.value = value;
    }
    history
}

#[test]
fn evidence_proves_its_violation_and_has_nothing_to_spare() {
    for (bundle, clients) in models().iter().zip([1, 3]) {
        let mut proofs = 0;
        for seed in seeds(60) {
            let history = corrupted(clients, &mut StdRng::seed_from_u64(seed));
            let lines = lines(&events(&history, || false));
            let writes = lines.iter().map(|(_, line)| as_shown(line));
            let writes: Vec<_> = writes.filter(|event| event["op"] != "get" && event["outcome"].is_null()).collect();
            for (_, found) in replayed(bundle, &lines).violations.iter().filter(|(_, it)| !it.evidence.is_partial()) {
                let proof = proof(found);
                let failed = found.event.to_json();
                let scenario = format!("seed {seed}: {:#}\n{}", json!(proof), shown(&lines));
                // It may show fewer of the values that the state could have had, but no other.
                let real = &found.expected[0].values;
                if real.iter().any(|value| value == "…") {
                    continue;
                }
                let is_same = |again: &Violation| {
                    again.event.to_json() == failed && again.expected[0].values.iter().all(|value| real.contains(value))
                };
                assert!(
                    proof.len() <= 10 && matches!(&violations(bundle, &proof)[..], [only] if is_same(only)),
                    "{scenario}"
                );
                // A proof must hold whether or not the writes that it leaves out took effect.
                let is_sound = |kept: &[Json]| {
                    let left_out = writes.iter().filter(|write| !kept.contains(write)).cloned();
                    let mut all: Vec<_> = left_out.collect();
                    for write in &mut all {
                        write["outcome"] = "unknown".into();
                    }
                    all.extend_from_slice(kept);
                    all.sort_by_key(|event| Time::parse(event["end"].as_str().unwrap()));
                    clients == 1 || violations(bundle, &all).iter().any(|again| again.event.to_json() == failed)
                };
                assert!(is_sound(&proof), "{scenario}");
                for spared in 0..proof.len() {
                    let rest = [&proof[..spared], &proof[spared + 1..]].concat();
                    let remains = matches!(&violations(bundle, &rest)[..], [only] if is_same(only));
                    assert!(!(remains && is_sound(&rest)), "{spared} of {scenario}");
                }
                proofs += 1;
            }
        }
        assert!(proofs > 20, "only {proofs} violations had a proof");
    }
}

#[test]
fn the_write_that_was_read_is_not_cut_away_to_make_a_shorter_proof() {
    let event = |op, value, start, end| json!({"op": op, "args": {"key": 0, "value": value}, "result": {"value": value}, "start": start, "end": end});
    // Without the slow write of 2, both reads would be wrong. The fault is that it shows twice.
    let history = [
        event("put", 1, 1, 2),
        event("get", 2, 4, 5),
        event("put", 3, 6, 7),
        event("get", 2, 8, 9),
        event("put", 2, 3, 10),
    ];
    let [only] = &violations(&models()[1], &history)[..] else { panic!() };
    let steps: Vec<_> = proof(only).iter().map(|event| format!("{} {}", event["op"], event["args"]["value"])).collect();
    assert_eq!(steps, [r#""put" 1"#, r#""get" 2"#, r#""put" 3"#, r#""get" 2"#, r#""put" 2"#]);
}

#[test]
fn where_the_proof_is_longer_than_the_window_the_state_is_shown() {
    for bundle in models() {
        let appends = (1..=200).map(|time| line("append", 0, "x", time));
        let lines: Vec<_> =
            [line("put", 0, "", 0)].into_iter().chain(appends).chain([line("get", 0, "x", 201)]).collect();
        let summary = replay(&bundle, lines.iter().map(String::as_str));
        let [(_, only)] = &summary.violations[..] else { panic!("{:?}", summary.checkers) };
        assert_eq!(only.evidence.states, [json!({"value": "x".repeat(200)})]);
        assert_eq!(proof(only), [only.event.to_json()]);
    }
}

#[test]
fn past_the_search_budget_a_checker_says_so_and_recovers() {
    let operation = |op, value: &str, start, end| {
        let value = value.into();
        let from = String::new();
        Operation { op, key: 0, value, from, outcome: "ok", start, end, client: 0, node: 0 }
    };
    let mut history = vec![operation("put", "", 0, 1)];
    history.extend((0..14).map(|value| operation("append", &format!("{value:02000}"), 10, 20)));
    history.extend(
        [("get", "wrong", 30), ("put", "a", 40), ("get", "a", 50), ("get", "b", 60)]
            .map(|(op, value, time)| operation(op, value, time, time)),
    );
    let tally = live(&models()[1], &lines(&events(&history, || false)), 0, 20_000);
    assert_eq!((crate::verdicts(tally.counts), &tally.losses[..]), ([1, 1, 1, 0], &[Loss::SearchBudget][..]));
}
