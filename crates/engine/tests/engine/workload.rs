//! Seeded property tests of Workload checkers, end to end. A fault causes no violation, and checking resumes after it.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value as Json, json};
use telltale_engine::{Aggregate, Bundle};
use telltale_lang::checker::Checker;

use crate::cluster::{Cluster, Link, Listing};
use crate::store::{MODEL, Operation, Sent, Traffic, events, lines, stamped};
use crate::tally::replayed;
use crate::{compile, seeds, yaml};

const SETTINGS: &str = "
scope: Workload
events: {maxDelay: 40ms, maxDuration: 150ms, maxUnknown: 400ms, clockSkew: 5ms}";

const ACKNOWLEDGED: &str = r#"
name: acknowledged
key: "args.job"
afterGap: Reset
warmup: 500ms
rules:
- {ops: [ack], update: ["state.acknowledged = true"]}
- {ops: [job], assert: "has(state.acknowledged) || !alive(args.worker)", within: 200ms}"#;

static BUNDLES: LazyLock<[Bundle; 2]> =
    LazyLock::new(|| [MODEL, ACKNOWLEDGED].map(|checker| compile(yaml(&format!("{checker}{SETTINGS}"))).unwrap()));

const BEGIN: i64 = 1_000;
const FAULT: i64 = 3_000;
const OFFSETS: [i64; 3] = [0, 4, 2];
const LARGE_CAPACITY: usize = 1 << 20;

/// The events of three pods. Faults happen to the third.
struct Scenario {
    scripts: [Vec<Sent>; 3],
    shards: usize,
    end: i64,
}

impl Scenario {
    /// All is correct, but for one wrong read and one job that is not acknowledged, both shortly before the end.
    fn new(seed: u64, third_life: Range<i64>, end: i64) -> Scenario {
        let lives = [BEGIN..end, BEGIN..end, third_life];
        let clients = [0, 1, 2, 2].map(|pod| (pod, lives[pod].clone())).into();
        let ops = &["put", "put", "append", "cas", "get", "get", "peek"];
        let traffic =
            Traffic { clients, ops, keys: 4, values: 1000, duration: 120, pause: 80, time_outs: 0.03, overrun: 0 };
        let mut history = traffic.run(&mut StdRng::seed_from_u64(seed));
        let key = traffic.keys;
        let outcome = "ok";
        for (op, value, start) in [("put", "right", end - 300), ("get", "planted", end - 200)] {
            let value = value.into();
            let from = String::new();
            history.push(Operation { op, key, value, from, outcome, start, end: start + 9, client: 9, node: 0 });
        }
        let mut scripts = [0, 1, 2].map(|pod| {
            let by_its_clock =
                |it: &Operation| Operation { start: it.start + OFFSETS[pod], end: it.end + OFFSETS[pod], ..it.clone() };
            let own: Vec<_> = history.iter().filter(|it| it.node == pod).map(by_its_clock).collect();
            events(&own, || seed % 2 == 1)
        });
        let mut send = |pod: usize, op, session: &str, time, args: Json| {
            let event = stamped(op, session, time + OFFSETS[pod], json!({"args": args, "node": format!("n{pod}")}));
            scripts[pod].extend(lives[pod].contains(&time).then_some(event));
        };
        // The worker on the second pod exits for a while, and is then owed nothing.
        let absence = 2_000..2_600;
        send(1, "telltale.exit", "w1", absence.start, json!({}));
        for time in (BEGIN..end - 400).step_by(50) {
            let job = time / 50;
            let pod = (time / 50 % 3) as usize;
            let is_there = |time| lives[pod].contains(&time) && (pod != 1 || !absence.contains(&time));
            let worker = format!("w{pod}");
            if is_there(time + 30) {
                send(pod, "ack", &worker, time + 30, json!({"job": job}));
            }
            if is_there(time) || pod == 1 && time < absence.end - 300 {
                send(0, "job", "boss", time, json!({"job": job, "worker": worker}));
            }
        }
        send(0, "job", "boss", end - 300, json!({"job": "planted", "worker": "w0"}));
        for script in &mut scripts {
            script.sort_by_key(|(time, _)| *time);
        }
        Scenario { scripts, shards: 1 + (seed % 3) as usize, end }
    }

    /// A cluster with the first two pods running.
    fn begin(&self) -> Cluster {
        let checkers: Vec<Arc<Checker>> = BUNDLES.iter().map(|bundle| bundle.checkers[0].clone()).collect();
        let mut cluster = Cluster::new(&checkers, self.shards);
        for _ in 0..2 {
            self.join(&mut cluster, LARGE_CAPACITY);
        }
        cluster
    }

    fn start(&self, cluster: &mut Cluster, capacity: usize) {
        let pod = cluster.pods.len();
        cluster.start_pod(lines(&self.scripts[pod]), OFFSETS[pod], capacity);
    }

    fn join(&self, cluster: &mut Cluster, capacity: usize) {
        self.start(cluster, capacity);
        cluster.list(cluster.pods.len() - 1, Listing::Running);
        cluster.connect(cluster.pods.len() - 1);
    }

    /// A cluster with all three pods running, at the time of the fault.
    fn until_the_fault(&self, capacity: usize) -> Cluster {
        let mut cluster = self.begin();
        self.join(&mut cluster, capacity);
        cluster.run_until(FAULT);
        cluster
    }

    fn assert_only_planted_violations(&self, cluster: &mut Cluster) {
        cluster.run_until(self.end + 1000);
        for total in [cluster.total(0), cluster.total(1)] {
            let violations: Vec<_> = total.violations.iter().collect();
            assert!(
                matches!(violations[..], [only] if only.contains("planted")),
                "{} shards: {violations:#?}",
                self.shards
            );
            assert!(total.counts.errors == 0 && total.counts.passed - total.unproving > 10, "{total:?}");
        }
    }

    /// The fault must also show: some checks are inconclusive, or prove nothing.
    fn assert_survived(&self, cluster: &mut Cluster) {
        self.assert_only_planted_violations(cluster);
        let jobs = cluster.total(1);
        assert!(jobs.counts.inconclusive + jobs.unproving > 0, "{jobs:?}");
    }

    fn assert_same_as_a_replay(&self, cluster: &mut Cluster) {
        self.assert_only_planted_violations(cluster);
        let mut recording = self.scripts.concat();
        recording.push(stamped("tick", "", self.end + 1000, json!({})));
        recording.sort_by_key(|(time, _)| *time);
        for (checker, bundle) in BUNDLES.iter().enumerate() {
            let total = cluster.total(checker);
            let replayed = replayed(bundle, &lines(&recording));
            assert_eq!((total.counts, &total.losses[..]), (replayed.checkers[0].counts, &[][..]));
        }
        assert_eq!([cluster.dropped, cluster.losses, cluster.gaps, cluster.total(1).unproving], [0; 4]);
    }
}

/// One scenario for each number of shards. Every other one announces its operations.
fn scenarios(third_life: Range<i64>, end: i64) -> impl Iterator<Item = Scenario> {
    seeds(3).map(move |seed| Scenario::new(seed, third_life.start..third_life.end.min(end), end))
}

const ALWAYS: Range<i64> = BEGIN..i64::MAX;

#[test]
fn with_no_fault_the_verdicts_are_those_of_a_replay() {
    for scenario in scenarios(ALWAYS, 5_000) {
        scenario.assert_same_as_a_replay(&mut scenario.until_the_fault(LARGE_CAPACITY));
    }
}

#[test]
fn a_pod_that_is_slow_is_waited_for() {
    for scenario in scenarios(ALWAYS, 11_000) {
        let cluster = &mut scenario.until_the_fault(LARGE_CAPACITY);
        cluster.pods[2].link = Link::Stalled;
        cluster.run_until(FAULT + 6_500);
        cluster.pods[2].link = Link::Up;
        scenario.assert_same_as_a_replay(cluster);
    }
}

#[test]
fn a_pod_is_too_slow_to_wait_for() {
    for scenario in scenarios(ALWAYS, 21_000) {
        let cluster = &mut scenario.until_the_fault(LARGE_CAPACITY);
        cluster.pods[2].link = Link::Stalled;
        cluster.run_until(FAULT + 16_500);
        cluster.pods[2].link = Link::Up;
        scenario.assert_survived(cluster);
    }
}

#[test]
fn a_relay_fills_up() {
    for scenario in scenarios(ALWAYS, 7_500) {
        let cluster = &mut scenario.until_the_fault(6_000);
        cluster.pods[2].link = Link::Stalled;
        cluster.run_until(FAULT + 2_000);
        cluster.pods[2].link = Link::Up;
        scenario.assert_survived(cluster);
        assert!(cluster.dropped > 0 && cluster.losses > 0);
    }
}

#[test]
fn a_feed_breaks_and_reconnects() {
    for scenario in scenarios(ALWAYS, 6_500) {
        let cluster = &mut scenario.until_the_fault(LARGE_CAPACITY);
        cluster.pods[2].link = Link::Cut;
        cluster.run_until(FAULT + 400);
        cluster.disconnect(2);
        cluster.run_until(FAULT + 1_000);
        cluster.connect(2);
        scenario.assert_survived(cluster);
    }
}

#[test]
fn a_pod_that_runs_while_it_is_listed_as_pending_is_no_gap() {
    for (turn, scenario) in scenarios(FAULT..i64::MAX, 9_500).enumerate() {
        let cluster = &mut scenario.begin();
        cluster.run_until(FAULT);
        scenario.start(cluster, LARGE_CAPACITY);
        cluster.list(2, Listing::Pending);
        cluster.run_until(FAULT + 4_000);
        // Its start may be learnt only after its name.
        let started = cluster.pods[2].member.started.take_if(|_| turn % 3 != 0);
        cluster.list(2, Listing::Running);
        cluster.run_until(FAULT + 4_500);
        cluster.connect(2);
        cluster.pods[2].member.started = started;
        cluster.list(2, Listing::Running);
        scenario.assert_same_as_a_replay(cluster);
    }
}

#[test]
fn a_pod_has_more_events_than_it_can_hold_for_its_first_connection() {
    for scenario in scenarios(FAULT..i64::MAX, 7_500) {
        let cluster = &mut scenario.begin();
        cluster.run_until(FAULT);
        scenario.start(cluster, 6_000);
        cluster.list(2, Listing::Running);
        cluster.run_until(FAULT + 2_000);
        cluster.connect(2);
        scenario.assert_survived(cluster);
        assert!(cluster.dropped > 0 && cluster.losses > 0);
    }
}

#[test]
fn a_pod_reports_and_is_never_listed() {
    for scenario in scenarios(FAULT..FAULT + 1_500, 7_000) {
        let cluster = &mut scenario.begin();
        cluster.run_until(FAULT);
        scenario.start(cluster, LARGE_CAPACITY);
        cluster.connect(2);
        scenario.assert_survived(cluster);
        assert!(cluster.losses > 0);
    }
}

#[test]
fn a_pod_that_does_not_vouch_leaves_no_gap_only_if_it_has_succeeded() {
    for has_succeeded in [true, false] {
        for scenario in scenarios(BEGIN..FAULT + 500, 7_000) {
            let cluster = &mut scenario.until_the_fault(LARGE_CAPACITY);
            cluster.pods[2].member.leaving = true;
            cluster.list(2, Listing::Running);
            // One that is killed never reports its last operations.
            cluster.run_until(FAULT + if has_succeeded { 700 } else { 200 });
            cluster.finish(2);
            cluster.run_until(FAULT + 1_500);
            if has_succeeded {
                cluster.list(2, Listing::Succeeded);
                scenario.assert_same_as_a_replay(cluster);
            } else {
                cluster.list(2, Listing::Absent);
                scenario.assert_survived(cluster);
            }
        }
    }
}

#[test]
fn a_pod_dies() {
    for scenario in scenarios(BEGIN..FAULT, 11_000) {
        let cluster = &mut scenario.until_the_fault(LARGE_CAPACITY);
        cluster.disconnect(2);
        cluster.run_until(FAULT + 6_000);
        assert_eq!([0, 1].map(|checker| cluster.total(checker).counts.violations), [0, 0]);
        cluster.list(2, Listing::Absent);
        scenario.assert_survived(cluster);
    }
}

#[test]
fn a_pod_comes_and_goes_while_the_list_has_run_out() {
    let back = FAULT + Aggregate::MEMBERSHIP_TTL.as_millis() as i64;
    for scenario in scenarios(FAULT..FAULT + 1_000, back + 2_500).take(1) {
        let cluster = &mut scenario.begin();
        cluster.run_until(FAULT - 1_000);
        cluster.is_operator_up = false;
        cluster.run_until(back);
        assert_eq!([0, 1].map(|checker| cluster.total(checker).counts.violations), [0, 0]);
        cluster.is_operator_up = true;
        scenario.assert_survived(cluster);
    }
}

#[test]
fn silence_is_no_violation_until_the_pods_are_known() {
    let silence = r#"{scope: Workload, rules: [{ops: [telltale.start], assert: "false", within: 1s}]}"#;
    for (listed, violations) in [(false, 0), (true, 1)] {
        let mut cluster = Cluster::new(&compile(yaml(silence)).unwrap().checkers, 2);
        if listed {
            cluster.start_pod(Vec::new(), 0, LARGE_CAPACITY);
            cluster.list(0, Listing::Running);
            cluster.connect(0);
        }
        cluster.run_until(2_000);
        assert_eq!(cluster.total(0).counts.violations, violations);
    }
}

#[test]
fn two_pods_never_share_a_clock() {
    let mut cluster = Cluster::new(&BUNDLES[0].checkers, 1);
    let event = |op, time, value: u8| {
        stamped(op, "", time, json!({"args": {"key": 0, "value": value}, "result": {"value": value}}))
    };
    for (pod, script) in
        [vec![event("put", 500, 1), event("put", 603, 2)], vec![event("get", 600, 2)]].iter().enumerate()
    {
        cluster.start_pod(lines(script), 0, LARGE_CAPACITY);
        cluster.list(pod, Listing::Running);
        cluster.connect(pod);
    }
    cluster.run_until(1_000);
    assert_eq!(crate::verdicts(cluster.total(0).counts), [1, 0, 0, 0]);
}

#[test]
fn events_with_no_time_are_in_order_only_within_their_pod() {
    let register = r#"{scope: Workload, rules: [
        {ops: [put], update: ["state.value = args.value"]}, {ops: [get], assert: "args.value == state.value"}]}"#;
    for (reader, violations) in [(0, 1), (1, 0)] {
        let mut cluster = Cluster::new(&compile(yaml(register)).unwrap().checkers, 1);
        let mut scripts = [Vec::new(), Vec::new()];
        for (pod, time, op, value) in [(0, 1_000, "put", 1), (0, 20_000, "put", 2), (reader, 21_000, "get", 1)] {
            scripts[pod].push((time, json!({"op": op, "args": {"value": value}}).to_string()));
        }
        for (pod, script) in scripts.into_iter().enumerate() {
            cluster.start_pod(script, 0, LARGE_CAPACITY);
            cluster.list(pod, Listing::Running);
            cluster.connect(pod);
        }
        cluster.run_until(35_000);
        assert_eq!(cluster.total(0).counts.violations, violations);
    }
}

#[test]
fn a_write_that_was_announced_before_a_feed_broke_still_explains_a_read() {
    let register = r#"{scope: Workload, rules: [
        {ops: [put], update: ["state.value = args.value"]}, {ops: [get], assert: "args.value == state.value"}]}"#;
    for (read, violations) in [(1, 0), (3, 1)] {
        let mut cluster = Cluster::new(&compile(yaml(register)).unwrap().checkers, 1);
        let script = [
            stamped("telltale.vouch", "", 100, json!({"args": {"standing": true}})),
            stamped("put", "slow", 200, json!({"id": 1, "outcome": "started", "args": {"value": 1}})),
            stamped("put", "quick", 20_000, json!({"args": {"value": 2}})),
            stamped("get", "quick", 21_000, json!({"args": {"value": read}})),
        ];
        cluster.start_pod(lines(&script), 0, LARGE_CAPACITY);
        cluster.list(0, Listing::Running);
        cluster.connect(0);
        cluster.pods[0].link = Link::Cut;
        cluster.run_until(1_000);
        cluster.disconnect(0);
        cluster.connect(0);
        cluster.run_until(35_000);
        assert_eq!(cluster.total(0).counts.violations, violations);
    }
}
