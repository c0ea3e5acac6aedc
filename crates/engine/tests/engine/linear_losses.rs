//! Seeded property tests: no detectable loss makes a Linearizable checker report a violation in a correct store.

use std::collections::HashMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use telltale_engine::Loss;

use crate::store::{MODEL, Sent, Traffic, events, lines, stamped};
use crate::tally::{live, replayed, shown};
use crate::{compile, seeds, yaml};

const CLIENTS: usize = 4;
const LENGTH: i64 = 1000;
/// By then a late event has come, and a lost one has been shown by its session's next.
const LONGEST_DELAY: i64 = 500;
const EVENTS: &str = "events: {maxDelay: 10ms, maxDuration: 30ms, maxUnknown: 80ms}";

fn history(announced: bool, random: &mut StdRng) -> Vec<Sent> {
    let traffic = Traffic {
        clients: vec![(0, 0..LENGTH); CLIENTS],
        ops: &["put", "put", "append", "cas", "get", "get", "peek"],
        keys: 3,
        values: 1000,
        duration: 30,
        pause: 10,
        time_outs: 0.04,
        overrun: 50,
    };
    let mut events = events(&traffic.run(random), || announced);
    // Some completions repeat their arguments, so that they can be placed without their `started`.
    let mut args = HashMap::new();
    for (_, event) in events.iter_mut().filter(|_| announced) {
        let known = args.entry((event["session"].clone(), event["id"].clone())).or_insert(event["args"].clone());
        if random.random() {
            event["args"] = known.clone();
        }
    }
    // A hole shows only between two events of its session.
    let ticks = |time| (0..CLIENTS).map(move |client| stamped("tick", &format!("c{client}"), time, json!({})));
    ticks(-1).chain(events).chain(ticks(LENGTH + 400)).collect()
}

/// Drops, breaks, repeats and delays events. Without `seq`, only broken and late ones can be known of.
fn damaged(events: Vec<Sent>, numbered: bool, random: &mut StdRng) -> Vec<(i64, String)> {
    let mut lines = Vec::new();
    let mut seqs = HashMap::new();
    for (time, mut event) in events {
        if numbered {
            event["seq"] = (*seqs.entry(event["session"].clone()).and_modify(|seq| *seq += 1).or_insert(1)).into();
        }
        // Nothing can tell that a lost event was a time-out, which may take effect after the gap.
        let line = event.to_string();
        let can_be_lost = event["outcome"] != "unknown";
        match if event["op"] == "tick" { 999 } else { random.random_range(0..300) } {
            0..2 if numbered && can_be_lost => {}
            2 if can_be_lost => lines.push((time, line[..line.len() / 2].into())),
            3..6 if numbered => lines.extend([(time, line.clone()), (time + random.random_range(0..90), line)]),
            6 => lines.push((time + random.random_range(1..10), line)),
            7..9 => lines.push((time + random.random_range(10..200), line)),
            _ => lines.push((time, line)),
        }
    }
    lines.sort_by_key(|(arrival, _)| *arrival);
    lines
}

fn assert_no_violation(extra: &str, announced: bool) {
    let bundle = compile(yaml(&format!("{MODEL}{EVENTS}\n{extra}"))).unwrap();
    let mut passed = 0;
    let mut checks = 0;
    let mut evicted = false;
    for seed in seeds(8) {
        let random = &mut StdRng::seed_from_u64(seed);
        let lines = damaged(history(announced, random), seed % 2 == 0, random);
        let replayed = replayed(&bundle, &lines);
        let live = live(&bundle, &lines, LONGEST_DELAY, 1000);
        let failed = replayed.violations.first().map(|(_, violation)| violation.event.to_json());
        assert!(failed.is_none(), "seed {seed}, replayed: {}\n{}", json!(failed), shown(&lines));
        assert!(live.violations.is_empty(), "seed {seed}, live: {:?}\n{}", live.violations, shown(&lines));
        assert_eq!(live.counts.errors, 0, "seed {seed}");
        for counts in [replayed.checkers[0].counts, live.counts] {
            passed += counts.passed;
            checks += counts.passed + counts.inconclusive;
        }
        evicted |= live.losses.contains(&Loss::Eviction);
    }
    assert_eq!(evicted, extra.contains("memoryLimit"));
    assert!(passed * 3 > checks, "with {passed} passes in {checks} checks it was too blind to prove anything");
}

#[test]
fn with_whole_operations() {
    assert_no_violation("", false);
}

#[test]
fn with_announced_operations() {
    assert_no_violation("", true);
}

#[test]
fn with_evictions() {
    assert_no_violation("memoryLimit: 10Ki", false);
}

#[test]
fn with_evictions_of_announced_operations() {
    assert_no_violation("memoryLimit: 14Ki", true);
}

#[test]
fn with_nothing_lost_a_check_is_inconclusive_only_until_its_key_is_set() {
    let bundle = compile(yaml(&format!("{MODEL}{EVENTS}"))).unwrap();
    for seed in seeds(4) {
        let lines = lines(&history(seed % 2 == 0, &mut StdRng::seed_from_u64(seed)));
        let live = live(&bundle, &lines, LONGEST_DELAY, 1000);
        assert_eq!((live.counts, &live.losses[..]), (replayed(&bundle, &lines).checkers[0].counts, &[][..]));
        assert!(live.counts.passed > 2 * live.counts.inconclusive, "seed {seed}: {:?}", live.counts);
    }
}
