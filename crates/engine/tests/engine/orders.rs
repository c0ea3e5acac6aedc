//! Seeded property tests: a Linearizable checker reports a violation exactly when brute force finds no order.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use telltale_engine::Bundle;

use crate::store::{MODEL, Operation, STALENESS, Traffic, events, lines};
use crate::tally::{live, replayed, shown};
use crate::{compile, seeds, yaml};

const REGISTER: &[&str] = &["put", "put", "cas", "get", "get", "peek"];
const LOG: &[&str] = &["append", "append", "put", "get", "get"];

#[derive(Clone, Copy)]
struct Oracle {
    skew: i64,
    max_unknown: i64,
}

impl Oracle {
    fn bundle(self) -> Bundle {
        let events = format!("events: {{clockSkew: {}ms, maxUnknown: {}ms}}", self.skew, self.max_unknown);
        compile(yaml(&format!("{MODEL}initial: [\"state.value = ''\"]\n{events}"))).unwrap()
    }

    fn precedes(self, a: &Operation, b: &Operation) -> bool {
        let end = if a.outcome == "unknown" { a.end.max(a.start + self.max_unknown) } else { a.end };
        let start = if b.op == "peek" { b.start - STALENESS } else { b.start };
        end + if a.node == b.node { 0 } else { self.skew } < start
    }

    fn finds_an_order(self, stored: &str, left: &[&Operation]) -> bool {
        let can_go_first = |first: &&Operation| {
            let (passed_over, rest): (Vec<&Operation>, Vec<_>) = left
                .iter()
                .filter(|other| !std::ptr::eq(**other, *first))
                .partition(|other| self.precedes(other, first));
            passed_over.iter().all(|other| other.outcome == "unknown")
                && first.applied_to(stored).is_some_and(|stored| self.finds_an_order(&stored, &rest))
        };
        left.iter().all(|operation| operation.outcome == "unknown") || left.iter().any(can_go_first)
    }

    fn allows(self, history: &[Operation]) -> bool {
        let matters = |it: &&Operation| it.outcome == "ok" || it.outcome == "unknown" && !it.is_read();
        self.finds_an_order("", &history.iter().filter(matters).collect::<Vec<_>>())
    }
}

/// Up to ten operations on one key. Most histories have a value changed to one that occurs elsewhere in them.
fn history(ops: &'static [&'static str], nodes: usize, random: &mut StdRng) -> Vec<Operation> {
    let clients = (0..random.random_range(2..5)).map(|client| (client % nodes, 0..24)).collect();
    let duration = random.random_range(1..9);
    let time_outs = [0.0, 0.15, 0.5][random.random_range(0..3)];
    let mut history =
        Traffic { clients, ops, keys: 1, values: 3, duration, pause: 3, time_outs, overrun: 8 }.run(random);
    history.truncate(10);
    for _ in 0..random.random_range(0..4) {
        let [to, from] = [(); 2].map(|()| random.random_range(0..history.len()));
        history[to].value = history[from].value.clone();
    }
    history
}

fn assert_agreement(oracle: Oracle, ops: &'static [&'static str], nodes: usize) {
    let bundle = oracle.bundle();
    let mut refuted = 0;
    for seed in seeds(200) {
        let random = &mut StdRng::seed_from_u64(seed);
        let history = history(ops, nodes, random);
        let lines = lines(&events(&history, || random.random_bool(0.3)));
        let counts = replayed(&bundle, &lines).checkers[0].counts;
        let checks = history.iter().filter(|it| it.outcome == "ok" && (it.is_read() || it.op == "cas")).count();
        assert_eq!(counts.violations == 0, oracle.allows(&history), "seed {seed}:\n{}", shown(&lines));
        assert_eq!(counts.passed + counts.violations + counts.inconclusive, checks as u64, "seed {seed}");
        assert!(counts.violations > 0 || counts.inconclusive == 0, "seed {seed}:\n{}", shown(&lines));
        refuted += counts.violations.min(1);
    }
    assert!(refuted > 10, "only {refuted} histories had no order");
}

#[test]
fn on_one_clock() {
    for ops in [REGISTER, LOG] {
        assert_agreement(Oracle { skew: 0, max_unknown: 600_000 }, ops, 1);
    }
}

#[test]
fn when_time_outs_run_out() {
    for ops in [REGISTER, LOG] {
        assert_agreement(Oracle { skew: 0, max_unknown: 6 }, ops, 1);
    }
}

#[test]
fn on_clocks_that_differ() {
    for ops in [REGISTER, LOG] {
        assert_agreement(Oracle { skew: 5, max_unknown: 6 }, ops, 2);
    }
}

#[test]
fn live_and_at_once_where_operations_are_announced() {
    let oracle = Oracle { skew: 0, max_unknown: 600_000 };
    let bundle = oracle.bundle();
    for seed in seeds(300) {
        let mut history = history(REGISTER, 1, &mut StdRng::seed_from_u64(seed));
        // A live checker joins a running stream, so `initial` does not hold.
        let clear =
            Operation { op: "put", value: "".into(), outcome: "ok", start: -20, end: -19, ..history[0].clone() };
        history.insert(0, clear);
        let lines = lines(&events(&history, || true));
        let failed = live(&bundle, &lines, 0, 200).counts.violations > 0;
        assert_eq!(!failed, oracle.allows(&history), "seed {seed}:\n{}", shown(&lines));
    }
}

#[test]
fn reads_that_renew_a_retained_value_do_not_exhaust_the_search() {
    let model = r#"{order: Linearizable, retain: {value: 10s}, rules: [
        {ops: [set], update: ["state.value = args.value"]},
        {ops: [get], assert: "result.value == state.value", update: ["state.value = result.value"]}]}"#;
    let event = |op: &str, value: u8, at: u64| {
        let value = serde_json::json!({"value": value});
        let start = 1_700_000_000_000 + at;
        serde_json::json!({"op": op, "args": value, "result": value, "start": start, "end": start + 20}).to_string()
    };
    let reads = (100..2100).map(|at| event("get", 1, at));
    let lines: Vec<_> = [event("set", 1, 0)].into_iter().chain(reads).chain([event("get", 2, 3000)]).collect();
    let summary = crate::replay(&compile(yaml(model)).unwrap(), lines.iter().map(String::as_str));
    assert_eq!(crate::verdicts(summary.checkers[0].counts), [2000, 1, 0, 0]);
}
