//! Seeded property tests: a Sequential checker never accuses a correct service whose clients overlap, whatever its
//! rules do to the state, and it still catches wrong results.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value as Json, json};
use telltale_core::counts::Counts;

use crate::store::{lines, stamped};
use crate::tally::{replayed, shown};
use crate::{compile, seeds, yaml};

const MODEL: &str = r#"
initial: ["state.a = 0", "state.b = 0", "state.top = 0", "state.log = ''", "state.rows = {}"]
events: {maxUnknown: 60ms, clockSkew: 3ms}
rules:
- {ops: [put], update: ["state.a = args.n"]}
- {ops: [add], update: ["state.a = state.a + args.n"]}
- {ops: [swap], assert: "result == state.a", update: ["state.a = args.n"]}
- {ops: [copy], update: ["state.b = state.a"]}
- {ops: [ifEven], if: "state.a % 2 == 0", update: ["state.b = args.n"]}
- {ops: [raise], update: ["state.top = [state.top, args.n].max()"]}
- {ops: [append], update: ["state.log = state.log + string(args.row)"]}
- {ops: [truncate], update: ["state.log = ''"]}
- {ops: [insert], update: ["state.rows[args.row] = args.n"]}
- {ops: [insertNew], if: "!(args.row in state.rows)", update: ["state.rows[args.row] = args.n"]}
- {ops: [bump], update: ["state.rows[args.row] = state.rows[?args.row].orValue(0) + 1"]}
- {ops: [move], update: ["state.rows[state.a % 8] = args.n"]}
- {ops: [remove], update: ["delete state.rows[args.row]"]}
- {ops: [clear], update: ["state.rows = {}"]}
- {ops: [getA], assert: "result == state.a"}
- {ops: [getB], assert: "result == state.b"}
- {ops: [getTop], assert: "result == state.top"}
- {ops: [getLog], assert: "result == state.log"}
- {ops: [getRow], assert: "result == state.rows[?args.row].orValue(null)"}
- {ops: [getSize], assert: "result == size(state.rows)"}
"#;
const WRITES: [&str; 14] = [
    "put",
    "add",
    "swap",
    "copy",
    "ifEven",
    "raise",
    "append",
    "truncate",
    "insert",
    "insertNew",
    "bump",
    "move",
    "remove",
    "clear",
];
const READS: [&str; 6] = ["getA", "getB", "getTop", "getLog", "getRow", "getSize"];

/// What [`MODEL`] describes.
#[derive(Default)]
struct Service {
    a: i64,
    b: i64,
    top: i64,
    log: String,
    rows: BTreeMap<i64, i64>,
}

impl Service {
    fn call(&mut self, op: &str, n: i64, row: i64) -> Json {
        match op {
            "put" => self.a = n,
            "add" => self.a += n,
            "swap" => return std::mem::replace(&mut self.a, n).into(),
            "copy" => self.b = self.a,
            "ifEven" => self.b = if self.a % 2 == 0 { n } else { self.b },
            "raise" => self.top = self.top.max(n),
            "append" => self.log += &row.to_string(),
            "truncate" => self.log.clear(),
            "insert" => _ = self.rows.insert(row, n),
            "insertNew" => _ = self.rows.entry(row).or_insert(n),
            "bump" => *self.rows.entry(row).or_default() += 1,
            "move" => _ = self.rows.insert(self.a % 8, n),
            "remove" => _ = self.rows.remove(&row),
            "clear" => self.rows.clear(),
            "getA" => return self.a.into(),
            "getB" => return self.b.into(),
            "getTop" => return self.top.into(),
            "getLog" => return self.log.clone().into(),
            "getRow" => return json!(self.rows.get(&row)),
            _ => return self.rows.len().into(),
        }
        json!({})
    }
}

struct Load {
    ops: Vec<&'static str>,
    clients: usize,
    /// The longest usual pause and duration of an operation, in milliseconds.
    pause: i64,
    duration: i64,
    /// The shares of operations that take a hundred times as long, that time out, and whose result is wrong.
    slow: f64,
    time_outs: f64,
    wrong: f64,
}

impl Load {
    /// The lines that the clients send, and how many results are wrong. The second node's clock is 3 ms ahead.
    fn run(&self, length: i64, random: &mut StdRng) -> (Vec<(i64, String)>, u64) {
        let mut calls = Vec::new();
        for client in 0..self.clients {
            let mut start = random.random_range(0..=self.pause);
            while start < length {
                let longest = self.duration * if random.random_bool(self.slow) { 100 } else { 1 };
                let end = start + random.random_range(0..=longest);
                let timed_out = random.random_bool(self.time_outs);
                let instant = random.random_range(start..=if timed_out { end.max(start + 60) } else { end });
                calls.push((instant, random.random::<u32>(), client, start, end, timed_out));
                start = end + 1 + random.random_range(0..=self.pause);
            }
        }
        calls.sort_unstable();
        let mut service = Service::default();
        let mut events = Vec::new();
        let mut wrong = 0;
        for (instant, _, client, start, end, timed_out) in calls {
            let op = self.ops[random.random_range(0..self.ops.len())];
            let (n, row) = (instant + random.random_range(0..50), random.random_range(0..8));
            let mut result = if timed_out && random.random() { json!({}) } else { service.call(op, n, row) };
            if READS.contains(&op) && !timed_out && random.random_bool(self.wrong) {
                result = json!(-1);
                wrong += 1;
            }
            let ahead = 3 * (client % 2) as i64;
            let (session, node) = (format!("c{client}"), format!("n{}", client % 2));
            let started = json!({"id": start, "outcome": "started", "args": {"n": n, "row": row}, "node": node});
            let outcome = if timed_out { "unknown" } else { "ok" };
            let mut ended =
                stamped(op, &session, end + ahead, json!({"outcome": outcome, "result": result, "node": node}));
            let started = stamped(op, &session, start + ahead, started);
            if client % 4 < 2 {
                ended.1["id"] = start.into();
                events.push(started);
            } else {
                ended.1["args"] = started.1["args"].clone();
                ended.1["start"] = started.1["end"].clone();
            }
            events.push(ended);
        }
        events.sort_by_key(|(time, _)| *time);
        (lines(&events), wrong)
    }
}

#[test]
fn no_mix_of_rules_accuses_a_correct_service() {
    let limits = ["", "memoryLimit: 12Ki", "retain: {rows: 1h}"];
    let bundles = limits.map(|extra| compile(yaml(&format!("{MODEL}{extra}"))).unwrap());
    let mut total = Counts::default();
    for seed in seeds(90) {
        let random = &mut StdRng::seed_from_u64(seed);
        let share = random.random_range(0.15..0.6);
        let load = Load {
            ops: WRITES.into_iter().filter(|_| random.random_bool(share)).chain(READS).collect(),
            clients: random.random_range(2..6),
            pause: [2, 20, 60][random.random_range(0..3)],
            duration: random.random_range(0..8),
            slow: [0.0, 0.02][random.random_range(0..2)],
            time_outs: [0.0, 0.0, 0.02][random.random_range(0..3)],
            wrong: 0.0,
        };
        let (lines, _) = load.run(30 * (load.pause + load.duration), random);
        let summary = replayed(&bundles[seed as usize % bundles.len()], &lines);
        let failed = summary.violations.first().map(|(_, violation)| (violation.event.to_json(), &violation.message));
        assert!(failed.is_none(), "seed {seed}: {failed:?}\n{}", shown(&lines));
        total += summary.checkers[0].counts;
    }
    assert!(total.errors == 0 && total.passed > 3 * total.inconclusive, "{total:?}");
}

#[test]
fn the_usual_kinds_of_state_stay_conclusive_on_a_key_that_is_never_at_rest() {
    let bundle = compile(yaml(MODEL)).unwrap();
    let kinds: [&[&str]; 6] = [
        &["put", "getA"],
        &["swap", "getA"],
        &["add", "getA"],
        &["raise", "getTop"],
        &["insert", "insert", "remove", "getRow", "getRow"],
        &["bump", "getRow"],
    ];
    for ops in kinds {
        let mut total = Counts::default();
        let mut planted = 0;
        for seed in seeds(2) {
            let load =
                Load { ops: ops.into(), clients: 6, pause: 6, duration: 6, slow: 0.0, time_outs: 0.0, wrong: 0.1 };
            let (lines, wrong) = load.run(800, &mut StdRng::seed_from_u64(seed));
            let summary = replayed(&bundle, &lines);
            assert!(
                summary.violations.iter().all(|(_, violation)| violation.event.to_json()["result"] == -1),
                "{ops:?}"
            );
            total += summary.checkers[0].counts;
            planted += wrong;
        }
        assert!(total.violations * 100 >= planted * 95, "{ops:?}: {total:?} with {planted} planted");
        assert!(total.passed >= 9 * total.inconclusive, "{ops:?}: {total:?}");
    }
}

#[test]
fn a_slow_increment_that_overlaps_more_than_the_window_leaves_a_counter_known() {
    let call = |op: &str, start: i64, end: i64, result: i64| {
        let started = stamped(op, "c", start, json!({})).1;
        stamped(op, "c", end, json!({"start": started["end"], "args": {"n": 1}, "result": result}))
    };
    let quick = (0..200).map(|turn| call("add", 20 + 10 * turn, 25 + 10 * turn, 0));
    let last = [call("add", 10, 3000, 0), call("getA", 4000, 4001, 202), call("getA", 5000, 5001, 201)];
    let events: Vec<_> = [call("put", 0, 1, 0)].into_iter().chain(quick).chain(last).collect();
    let counts = replayed(&compile(yaml(MODEL)).unwrap(), &lines(&events)).checkers[0].counts;
    assert_eq!(crate::verdicts(counts), [1, 1, 0, 0]);
}
