//! A live violation waits until nothing can explain it, and no longer.

use serde_json::{Value as Json, json};
use telltale_core::event::decode;
use telltale_core::gap::Gap;
use telltale_core::reason::Reason;
use telltale_core::sequence::SenderId;
use telltale_engine::{CheckerId, Stream};

use crate::store::at;
use crate::tally::Tally;
use crate::{compile, verdicts, yaml};

const ORDERS: [&str; 2] = ["Sequential", "Linearizable"];
const WRITER: u64 = 1;
const READER: u64 = 2;

/// A pod with a writer and a reader, in which the register holds 1. Times are in milliseconds.
struct Pod {
    stream: Stream,
    tally: Tally,
    now: i64,
    vouching: Vec<u64>,
}

impl Pod {
    fn new(order: &str, vouching: &[u64]) -> Pod {
        let rules =
            r#"[{ops: [put], update: ["state.value = args.value"]}, {ops: [get], assert: "result == state.value"}]"#;
        let checker = compile(yaml(&format!("{{order: {order}, rules: {rules}}}"))).unwrap().checkers.remove(0);
        let mut pod =
            Pod { stream: Stream::new("pod", 1 << 20), tally: Tally::default(), now: 0, vouching: vouching.into() };
        pod.stream.load(CheckerId(0), checker, at(-60_000), &mut pod.tally);
        for sender in vouching {
            pod.send(*sender, json!({"op": "telltale.hello", "args": {"name": format!("process {sender}")}}));
        }
        pod.start_put(1);
        pod.end_put();
        pod
    }

    fn send(&mut self, sender: u64, mut event: Json) {
        event["session"] = sender.into();
        event.as_object_mut().unwrap().entry("end").or_insert(at(self.now).to_string().into());
        self.stream.push(
            SenderId(sender),
            decode(event.to_string().as_bytes()).unwrap(),
            at(self.now),
            &mut self.tally,
        );
    }

    fn start_put(&mut self, value: u8) {
        self.send(WRITER, json!({"op": "put", "args": {"value": value}, "id": 1, "outcome": "started"}));
        self.wait(10);
    }

    fn end_put(&mut self) {
        self.send(WRITER, json!({"op": "put", "id": 1}));
        self.wait(10);
    }

    fn get(&mut self, value: u8) {
        self.send(READER, json!({"op": "get", "result": value}));
    }

    /// Gives the verdicts so far.
    fn wait(&mut self, millis: i64) -> [u64; 4] {
        for _ in 0..millis / 10 {
            self.now += 10;
            for sender in self.vouching.clone().into_iter().filter(|_| self.now % 50 == 0).collect::<Vec<_>>() {
                self.send(sender, json!({"op": "telltale.vouch"}));
            }
            self.stream.advance(at(self.now), &mut self.tally);
        }
        verdicts(self.tally.counts)
    }

    fn close(&mut self, sender: u64) {
        self.vouching.retain(|other| *other != sender);
        self.stream.close(SenderId(sender), at(self.now), &mut self.tally);
    }
}

const NOTHING: [u64; 4] = [0; 4];
const PASSED: [u64; 4] = [1, 0, 0, 0];
const VIOLATED: [u64; 4] = [0, 1, 0, 0];
const INCONCLUSIVE: [u64; 4] = [0, 0, 1, 0];

#[test]
fn senders_that_vouch_get_their_verdict_just_after_max_delay() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[WRITER, READER]);
        pod.get(2);
        assert_eq!([pod.wait(100), pod.wait(10)], [NOTHING, VIOLATED], "{order}");
    }
}

#[test]
fn a_sender_that_cannot_vouch_is_waited_for_as_long_as_max_duration_also_after_it_has_gone() {
    for (order, is_gone) in ORDERS.into_iter().flat_map(|order| [(order, false), (order, true)]) {
        let mut pod = Pod::new(order, &[READER]);
        if is_gone {
            pod.close(WRITER);
        }
        pod.get(2);
        assert_eq!([pod.wait(10_100), pod.wait(10)], [NOTHING, VIOLATED], "{order}");
    }
}

#[test]
fn a_correct_write_whose_reply_takes_a_minute_is_never_accused() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[WRITER, READER]);
        pod.start_put(2);
        pod.get(2);
        pod.wait(60_000);
        pod.end_put();
        assert_eq!(pod.wait(200), PASSED, "{order}");
    }
}

#[test]
fn a_frozen_sender_delays_the_verdict_and_is_named() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[WRITER, READER]);
        pod.vouching = vec![READER];
        pod.wait(100);
        pod.get(2);
        assert_eq!(pod.wait(30_000), NOTHING, "{order}");
        assert_eq!(pod.stream.slowest_sender().unwrap().name, "process 1");
        pod.vouching.push(WRITER);
        assert_eq!(pod.wait(600), VIOLATED, "{order}");
    }
}

#[test]
fn what_a_frozen_sender_had_yet_to_report_is_no_violation() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[WRITER, READER]);
        pod.vouching = vec![READER];
        let written = at(pod.now).to_string();
        pod.wait(100);
        pod.get(2);
        pod.wait(30_000);
        pod.send(WRITER, json!({"op": "put", "args": {"value": 2}, "end": written}));
        pod.vouching.push(WRITER);
        assert_eq!(pod.wait(1000), INCONCLUSIVE, "{order}");
        assert_eq!(pod.tally.reasons, [(Reason::LateEvent, 1)].into());
    }
}

#[test]
fn a_writer_that_is_frozen_and_then_killed_may_have_written() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[WRITER, READER]);
        pod.start_put(2);
        pod.vouching = vec![READER];
        pod.get(2);
        pod.wait(30_000);
        pod.close(WRITER);
        assert_eq!(pod.wait(1000), PASSED, "{order}");
    }
}

#[test]
fn a_pass_proves_nothing_while_a_sender_is_far_behind_and_a_suspect_does_not_wait_for_ever() {
    let mut pod = Pod::new("Sequential", &[WRITER, READER]);
    pod.vouching = vec![READER];
    pod.wait(20_000);
    pod.get(1);
    pod.get(2);
    assert_eq!(pod.wait(602_000), [1, 0, 1, 0]);
    assert_eq!((pod.tally.unproving, pod.tally.reasons), (1, [(Reason::SenderBehind, 1)].into()));
}

#[test]
fn a_standing_vouch_holds_nothing_back() {
    let mut pod = Pod::new("Sequential", &[WRITER, READER]);
    pod.vouching = vec![READER];
    pod.send(WRITER, json!({"op": "telltale.vouch", "args": {"standing": true}}));
    pod.wait(1000);
    pod.get(2);
    assert_eq!(pod.wait(110), VIOLATED);
}

#[test]
fn a_loss_that_is_found_while_a_suspect_waits_makes_it_inconclusive() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[]);
        let crashed_at = at(pod.now);
        pod.wait(100);
        pod.get(2);
        pod.wait(5000);
        pod.stream.lose(crashed_at, at(pod.now), Gap::Crash, &mut pod.tally);
        assert_eq!(pod.wait(30_000), INCONCLUSIVE, "{order}");
        assert_eq!(pod.tally.reasons, [(Reason::LostEvents, 1)].into());
    }
}

#[test]
fn events_with_no_time_are_in_order_only_within_a_connection() {
    for (order, reader) in ORDERS.into_iter().flat_map(|order| [(order, WRITER), (order, READER)]) {
        let mut pod = Pod::new(order, &[]);
        pod.wait(20_000);
        pod.send(WRITER, json!({"op": "put", "args": {"value": 2}, "end": null}));
        pod.wait(1000);
        pod.send(reader, json!({"op": "get", "result": 1, "end": null}));
        assert_eq!(pod.wait(30_000)[1], u64::from(reader == WRITER), "{order}");
    }
}

#[test]
fn a_checker_with_no_scope_judges_only_while_its_pod_is_alone() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[WRITER, READER]);
        pod.stream.set_has_other_pods(CheckerId(0), true, at(pod.now), &mut pod.tally);
        pod.get(2);
        assert_eq!(pod.wait(1000), INCONCLUSIVE, "{order}");
        assert_eq!(pod.tally.reasons, [(Reason::NoScope, 1)].into());
        pod.stream.set_has_other_pods(CheckerId(0), false, at(pod.now), &mut pod.tally);
        pod.wait(10);
        pod.get(2);
        assert_eq!(pod.wait(1000), [0, 0, 2, 0], "the other pod may have written");
        pod.start_put(3);
        pod.end_put();
        pod.get(2);
        assert_eq!(pod.wait(1000), [0, 1, 2, 0], "{order}");
    }
}

#[test]
fn suspects_are_bounded_and_those_that_have_no_room_are_counted() {
    let mut pod = Pod::new("Sequential", &[]);
    for _ in 0..2000 {
        pod.get(2);
        pod.wait(if pod.now < 4000 { 10 } else { 0 });
    }
    let [_, violations, inconclusive, _] = pod.wait(20_000);
    assert!(violations > 50 && inconclusive > 0 && violations + inconclusive == 2000, "{:?}", pod.tally.counts);
    assert_eq!(pod.tally.reasons, [(Reason::MemoryLimit, inconclusive)].into());
}

#[test]
fn a_write_whose_end_was_lost_explains_only_its_own_value() {
    for order in ORDERS {
        let mut pod = Pod::new(order, &[WRITER, READER]);
        pod.start_put(2);
        pod.stream.lose(at(pod.now), at(pod.now), Gap::Loss, &mut pod.tally);
        pod.wait(60_000);
        pod.send(READER, json!({"op": "put", "args": {"value": 3}}));
        pod.wait(10);
        pod.get(2);
        pod.wait(10);
        pod.get(7);
        assert_eq!(pod.wait(20_000), [1, 1, 0, 0], "{order}");
    }
}
