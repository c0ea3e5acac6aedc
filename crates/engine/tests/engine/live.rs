//! A stream on a clock, with senders that come and go.

use serde_json::json;
use telltale_core::event::decode;
use telltale_core::gap::Gap;
use telltale_core::sequence::SenderId;
use telltale_core::time::Time;
use telltale_engine::{CheckerId, Loss, PushOutcome, Report, Sink, Stream};

use crate::{compile, yaml};

const REGISTER: &str = r#"
rules:
- {ops: [put], update: ["state.value = args.value"]}
- {ops: [get], assert: "args.value == state.value"}"#;

/// What was reported, and whether the checkers are suspended.
#[derive(Default)]
struct Log {
    reports: Vec<&'static str>,
    is_suspended: bool,
}

impl Sink for Log {
    fn is_suspended(&self, _: CheckerId) -> bool {
        self.is_suspended
    }

    fn record(&mut self, _: CheckerId, report: Report) {
        self.reports.push(match report {
            Report::Passed { proving: true, .. } => "passed",
            Report::Passed { proving: false, .. } => "unproving",
            Report::Violation(_) => "violation",
            Report::Inconclusive(_) => "inconclusive",
            Report::Error(_) => "error",
            Report::Lost(Loss::Eviction) => "evicted",
            Report::Lost(_) => "lost",
        });
    }
}

struct Pod {
    stream: Stream,
    log: Log,
    now: Time,
}

impl Pod {
    fn running(checker: &str) -> Pod {
        let mut pod = Pod { stream: Stream::new("pod", 1 << 20), log: Log::default(), now: Time(0) };
        pod.load(0, checker);
        pod
    }

    fn load(&mut self, id: usize, checker: &str) {
        let mut checker = yaml(checker);
        // These senders do not vouch, so a verdict waits this long.
        checker.as_object_mut().unwrap().entry("events").or_insert(json!({"maxDuration": "500ms"}));
        self.stream.load(CheckerId(id), compile(checker).unwrap().checkers.remove(0), self.now, &mut self.log);
    }

    fn send(&mut self, sender: u64, line: &str) -> PushOutcome {
        self.stream.push(SenderId(sender), decode(line.as_bytes()).unwrap(), self.now, &mut self.log)
    }

    fn close(&mut self, sender: u64) {
        self.stream.close(SenderId(sender), self.now, &mut self.log);
    }

    /// Lets time pass, and gives what was reported since the last wait.
    fn wait(&mut self, seconds: i64) -> Vec<&'static str> {
        self.now.0 += seconds * 1_000_000_000;
        self.stream.advance(self.now, &mut self.log);
        std::mem::take(&mut self.log.reports)
    }
}

#[test]
fn loading_is_a_gap_and_passes_in_the_warm_up_prove_nothing() {
    let mut pod = Pod::running(r#"{afterGap: Reset, rules: [{assert: "args.fine"}]}"#);
    for expected in [["unproving", "inconclusive"], ["passed", "violation"]] {
        pod.send(0, r#"{"op":"a","args":{"fine":true}}"#);
        pod.send(0, r#"{"op":"a","args":{"fine":false}}"#);
        assert_eq!(pod.wait(10), expected);
    }
}

#[test]
fn silence_misses_a_deadline_on_the_clock_alone() {
    let mut pod = Pod::running(r#"{rules: [{ops: [telltale.start], assert: "false", within: 5s}]}"#);
    assert_eq!([pod.wait(5), pod.wait(1)], [vec![], vec!["violation"]]);
}

#[test]
fn a_suspension_is_reported_and_is_a_gap() {
    for order in ["Sequential", "Linearizable"] {
        let mut pod = Pod::running(&format!("order: {order}{REGISTER}"));
        let mut call = |is_suspended: bool, op: &str, value: u8| {
            pod.log.is_suspended = is_suspended;
            pod.send(0, &json!({"op": op, "args": {"value": value}}).to_string());
            pod.wait(60)
        };
        assert_eq!([call(false, "put", 1), call(false, "get", 1)].concat(), ["passed"], "{order}");
        assert_eq!([call(true, "put", 2), call(true, "get", 3)].concat(), ["lost", "inconclusive"], "{order}");
        assert_eq!(call(false, "get", 2), ["inconclusive"], "{order}");
        assert_eq!([call(false, "put", 4), call(false, "get", 5)].concat(), ["violation"], "{order}");
    }
}

#[test]
fn a_suspension_ends_in_silence_too() {
    let mut pod = Pod::running(r#"{rules: [{ops: [telltale.start], assert: "false", within: 5s}]}"#);
    pod.log.is_suspended = true;
    assert_eq!(pod.wait(1), ["lost"]);
    pod.log.is_suspended = false;
    assert_eq!([pod.wait(1), pod.wait(6)], [vec![], vec!["violation"]]);
}

#[test]
fn a_write_that_timed_out_in_a_suspension_may_take_effect_long_after() {
    let mut pod = Pod::running(&format!("order: Linearizable{REGISTER}"));
    pod.log.is_suspended = true;
    pod.send(0, r#"{"op":"put","args":{"value":2},"outcome":"unknown"}"#);
    pod.wait(30);
    pod.log.is_suspended = false;
    pod.wait(1);
    pod.wait(30);
    pod.send(0, r#"{"op":"put","args":{"value":4}}"#);
    pod.send(0, r#"{"op":"get","args":{"value":2}}"#);
    assert_eq!(pod.wait(60), ["inconclusive"]);
}

#[test]
fn new_prose_keeps_the_state() {
    let mut pod = Pod::running(REGISTER);
    pod.send(0, r#"{"op":"put","args":{"value":1}}"#);
    pod.wait(1);
    pod.load(0, &REGISTER.replace("assert:", r#"messageExpression: "string(state.other)", assert:"#));
    pod.send(0, r#"{"op":"get","args":{"value":2}}"#);
    assert_eq!(pod.wait(1), ["violation"]);
}

#[test]
fn a_session_exits_with_the_last_sender_that_it_used() {
    let mut pod = Pod::running(r#"{rules: [{ops: [look], assert: "alive('s')"}]}"#);
    pod.send(1, r#"{"op":"a","session":"s"}"#);
    pod.send(2, r#"{"op":"a","session":"s"}"#);
    for (sender, expected) in [(1, "passed"), (2, "violation")] {
        pod.close(sender);
        pod.wait(1);
        pod.send(0, r#"{"op":"look"}"#);
        assert_eq!(pod.wait(1), [expected]);
    }
}

#[test]
fn a_count_carries_over_a_reconnection() {
    let event = |seq: u64| json!({"op": "a", "seq": seq}).to_string();
    for (seq, resend, after_hole) in [(2, true, false), (3, false, false), (4, false, true), (1, false, false)] {
        let mut pod = Pod::running(REGISTER);
        for seq in 1..=2 {
            assert_eq!(pod.send(1, &event(seq)), PushOutcome::default());
        }
        pod.close(1);
        assert_eq!(pod.send(2, &event(seq)), PushOutcome { resend, after_hole, ..PushOutcome::default() }, "seq {seq}");
    }
}

#[test]
fn a_count_that_is_joined_midway_is_told_from_one_that_skips() {
    let mut pod = Pod::running(REGISTER);
    for (seq, after_hole, is_first_seen) in [(900, true, true), (901, false, false), (903, true, false)] {
        let admission = pod.send(1, &json!({"op": "a", "seq": seq}).to_string());
        assert_eq!(admission, PushOutcome { after_hole, is_first_seen, ..PushOutcome::default() }, "seq {seq}");
    }
}

#[test]
fn the_heaviest_checker_is_the_one_evicted() {
    let mut pod = Pod::running(REGISTER);
    pod.load(1, r#"{key: "args.n", rules: [{ops: [fill], update: ["state.n = args.n"]}]}"#);
    pod.send(0, r#"{"op":"put","args":{"value":1}}"#);
    for n in 0..4000 {
        pod.send(0, &json!({"op": "fill", "args": {"n": n}}).to_string());
    }
    assert!(pod.wait(1).contains(&"evicted"));
    pod.send(0, r#"{"op":"get","args":{"value":1}}"#);
    assert_eq!(pod.wait(1), ["passed"]);
}

#[test]
fn a_senders_open_operations_end_with_it_even_if_its_session_lives_on() {
    let mut pod = Pod::running(REGISTER);
    pod.send(1, r#"{"op":"put","args":{"value":1}}"#);
    pod.send(1, r#"{"op":"put","args":{"value":2},"id":1,"outcome":"started"}"#);
    pod.send(2, r#"{"op":"other"}"#);
    pod.close(1);
    pod.send(2, r#"{"op":"get","args":{"value":2}}"#);
    assert_eq!(pod.wait(1), ["inconclusive"]);
}

#[test]
fn where_events_carry_times_a_loss_may_be_older_than_what_arrived_before_it() {
    let mut pod = Pod::running(REGISTER);
    pod.send(0, r#"{"op":"put","args":{"value":1},"time":0}"#);
    pod.wait(1);
    pod.send(0, r#"{"op":"get","args":{"value":2}}"#);
    pod.stream.lose(pod.now, pod.now, Gap::Loss, &mut pod.log);
    assert_eq!(pod.wait(1), ["inconclusive"]);
}

#[test]
fn an_event_from_the_future_does_not_bring_a_deadline_forward() {
    let mut pod = Pod::running(r#"{rules: [{ops: [a], assert: "false", within: 10s}]}"#);
    pod.send(0, r#"{"op":"a"}"#);
    pod.send(0, r#"{"op":"b","time":30}"#);
    pod.stream.finish(None, &mut pod.log);
    assert_eq!(pod.log.reports, ["lost", "inconclusive"]);
}

#[test]
fn a_batch_is_not_charged_in_full_to_each_of_its_keys() {
    let mut pod = Pod::running(
        r#"{rules: [{each: "args", key: "item.id", assert: "false", within: 9s, update: ["state.x = 1"]}]}"#,
    );
    pod.send(0, &json!({"op": "poll", "args": (0..100).map(|id| json!({"id": id})).collect::<Vec<_>>()}).to_string());
    assert_eq!(pod.wait(10), ["violation"; 100]);
}

#[test]
fn evidence_does_not_crowd_out_state() {
    let mut pod = Pod::running(&format!("key: args.key{REGISTER}"));
    for turn in 0..2000 {
        pod.send(
            0,
            &json!({"op": "put", "args": {"key": turn % 400, "value": turn}, "result": {"revision": turn}}).to_string(),
        );
    }
    assert_eq!(pod.wait(1), [""; 0], "400 keys must fit in a budget of 1 MiB");
}

#[test]
fn a_linearizable_verdict_waits_only_for_operations_that_could_explain_it() {
    let send = |pod: &mut Pod, op: &str, id: u8, outcome: &str| {
        pod.send(0, &json!({"op": op, "id": id, "outcome": outcome, "args": {"value": id}}).to_string());
    };
    let linearizable = format!("order: Linearizable{REGISTER}");
    let unannounced = format!("events: {{maxDuration: 10s}}\n{linearizable}");
    let mut pod = Pod::running(&linearizable);
    pod.wait(1);
    for (op, id) in [("put", 1), ("get", 2)] {
        send(&mut pod, op, id, "started");
        send(&mut pod, op, id, "ok");
    }
    assert_eq!(pod.wait(1), ["violation"]);

    for (op, id, outcome) in [("put", 1, "started"), ("put", 1, "ok"), ("put", 3, "started")] {
        send(&mut pod, op, id, outcome);
    }
    for outcome in ["started", "ok"] {
        send(&mut pod, "get", 2, outcome);
    }
    assert_eq!(pod.wait(30), [""; 0]);
    send(&mut pod, "put", 3, "ok");
    assert_eq!(pod.wait(1), ["violation"]);

    let mut pod = Pod::running(&unannounced);
    pod.send(0, r#"{"op":"put","args":{"value":1}}"#);
    pod.send(0, r#"{"op":"get","args":{"value":2}}"#);
    assert_eq!([pod.wait(10), pod.wait(1)], [vec![], vec!["violation"]]);
}
