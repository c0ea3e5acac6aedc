//! What a checker's `if` and `keys` leave out is not counted, relayed or blamed. Their verdicts are in `conformance.yaml`.

use serde_json::{Value as Json, json};
use telltale_core::event::decode;
use telltale_core::sequence::SenderId;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_engine::{Bundle, CheckerId, Relay, RelayCosts, Report, Sink, Stream};

use crate::privacy::{assert_replays, leaving_the_pod};
use crate::promotion::{ORDERS, get, in_pod, in_shards, paging, put};
use crate::store::at;
use crate::tally::Tally;
use crate::{compile, yaml};

/// A register for the keys that begin with `a`, in database 0.
fn filtered(order: &str) -> Json {
    let mut checker = yaml(
        r#"
functions: {"isMine(name)": "name.startsWith('a')"}
if: "!has(args.db) || args.db == 0"
key: "args.key"
keys: "isMine(key)"
rules:
- {ops: [put], update: ["state.value = args.value"]}
- {ops: [get], assert: "result.value == state.value"}
- {ops: [scan], each: "result.keys", key: "item", assert: "size(item) < 9"}
- {ops: [flush], keys: "true", update: ["state.value = null"]}"#,
    );
    checker["order"] = order.into();
    checker
}

fn with(mut event: Json, field: &str, value: impl Into<Json>) -> Json {
    event[field] = value.into();
    event
}

fn in_other_db(mut event: Json) -> Json {
    event["args"]["db"] = 1.into();
    event
}

fn started(event: Json, id: u32) -> Json {
    with(with(event, "outcome", "started"), "id", id)
}

/// One event of each kind that `filtered` leaves out.
fn left_out() -> Vec<Json> {
    vec![
        put("b", 1),
        get("b", 2),
        in_other_db(put("a", 9)),
        in_other_db(json!({"op": "flush"})),
        with(put("b", 3), "outcome", "unknown"),
        started(put("b", 4), 1),
        json!({"op": "put", "id": 1}),
        started(in_other_db(put("a", 9)), 2),
        json!({"op": "scan", "result": {"keys": ["b", "c"]}}),
        json!({"op": "upsert", "args": {"key": "b"}}),
        in_other_db(json!({"op": "clear"})),
    ]
}

fn push_all(stream: &mut Stream, events: &[Json], sink: &mut dyn Sink) {
    for (second, event) in (1..).zip(events) {
        stream.push(SenderId(0), decode(event.to_string().as_bytes()).unwrap(), at(second * 1000), sink);
    }
}

#[test]
fn what_is_left_out_has_no_part_in_a_verdict_and_is_not_blamed_as_new() {
    for order in ORDERS {
        let bundle = paging(filtered(order), &["put", "get"]);
        for (last, blamed) in [(get("b", 0), None), (json!({"op": "upsert", "args": {"key": "a"}}), Some("upsert"))] {
            let events = [vec![put("a", 1)], left_out(), vec![last, get("a", 9)]].concat();
            for tally in [in_pod(&bundle, &events), in_shards(&bundle, &events, 1), in_shards(&bundle, &events, 3)] {
                assert_eq!(crate::verdicts(tally.counts), [0, 1, 0, 0], "{order}");
                assert_eq!((tally.new_ops, tally.losses.len()), (vec![blamed.map(String::from)], 0), "{order}");
            }
        }
    }
}

#[test]
fn an_event_counts_once_across_shards_when_its_first_key_is_left_out() {
    let keys: Vec<_> = ["b".to_owned()].into_iter().chain((0..30).map(|n| format!("a{n}"))).collect();
    for order in ORDERS {
        let tally =
            in_shards(&compile(filtered(order)).unwrap(), &[json!({"op": "scan", "result": {"keys": keys}})], 3);
        assert_eq!((tally.counts.passed, tally.repeats + tally.unproving), (30, 29), "{order}");
    }
}

struct Costs {
    is_suspended: bool,
}

impl RelayCosts for Costs {
    fn charge(&mut self, _: usize, _: u64) {}

    fn is_suspended(&self, _: usize) -> bool {
        self.is_suspended
    }
}

/// How many events the shards get, all together.
fn relayed(bundle: &Bundle, events: &[Json], shards: usize, is_suspended: bool) -> usize {
    let mut stream = Stream::new("pod", 1 << 24);
    let mut relay = Relay::new(1 << 20);
    stream.set_relayed(true);
    relay.assign(vec![("case".into(), bundle.checkers[0].clone())], Time(0));
    relay.set_shards(shards);
    (0..shards).for_each(|shard| relay.open(shard, Time(0)));
    push_all(&mut stream, events, &mut Tally::default());
    relay.drain(&mut stream, "", at(60_000), &mut Costs { is_suspended });
    (0..shards).map(|shard| json!(relay.take(shard))["events"].as_array().map_or(0, Vec::len)).sum()
}

#[test]
fn what_is_left_out_is_not_relayed() {
    let bundle = paging(filtered("Sequential"), &["put", "get", "scan", "flush"]);
    for (shards, is_suspended) in [(1, false), (3, false), (1, true)] {
        assert_eq!(relayed(&bundle, &left_out(), shards, is_suspended), 0, "{shards}, {is_suspended}");
        assert_eq!(relayed(&bundle, &[put("a", 1)], shards, is_suspended), 1, "{shards}, {is_suspended}");
    }
}

#[test]
fn a_shard_that_is_told_of_a_start_is_told_of_its_end() {
    let bundle = compile(filtered("Sequential")).unwrap();
    let events = [started(put("a", 1), 1), in_other_db(json!({"op": "put", "id": 1}))];
    assert_eq!([1, 3].map(|shards| relayed(&bundle, &events, shards, false)), [2, 2]);
}

#[test]
fn what_is_left_out_reaches_no_rule_and_makes_no_operation_familiar() {
    let checker = compile(filtered("Sequential")).unwrap().checkers.remove(0);
    let mut stream = Stream::new("pod", 1 << 24);
    stream.count_ops_for([checker.clone()].into_iter());
    let taken = vec![get("a", 1), json!({"op": "scan", "result": {"keys": ["b", "a"]}}), json!({"op": "ping"})];
    push_all(&mut stream, &[left_out(), taken].concat(), &mut Tally::default());
    let counts = stream.take_op_counts();
    let mut by_op: Vec<_> = counts.by_op(&checker).collect();
    by_op.sort_by_key(|(op, ..)| *op);
    assert_eq!(by_op, ["get", "ping", "scan"].map(|op| (op, Outcome::Ok, 1)));
    assert_eq!(counts.by_rule(&checker), [0, 1, 1, 0]);
}

struct Suspending(Tally);

impl Sink for Suspending {
    fn record(&mut self, checker: CheckerId, report: Report) {
        self.0.record(checker, report);
    }

    fn is_suspended(&self, _: CheckerId) -> bool {
        true
    }
}

#[test]
fn a_suspended_checker_misses_no_check_of_what_it_leaves_out() {
    let mut sink = Suspending(Tally::default());
    let mut stream = Stream::new("pod", 1 << 24);
    stream.load(CheckerId(0), compile(filtered("Sequential")).unwrap().checkers.remove(0), at(0), &mut sink);
    push_all(&mut stream, &[left_out(), vec![get("a", 1)]].concat(), &mut sink);
    stream.advance(at(60_000), &mut sink);
    assert_eq!(sink.0.counts.inconclusive, 1);
}

#[test]
fn evidence_keeps_what_the_filter_and_the_functions_read_and_no_more() {
    let checker = json!({
        "functions": {"isNamed(user, name)": "user.name == name"},
        "if": "isNamed(args.owner, 'ann')",
        "rules": [{"assert": "isNamed(args.user, 'bob')"}],
    });
    let bundle = compile(checker).unwrap();
    let user = json!({"name": "ann", "password": "SECRET"});
    let (sample, batch) = leaving_the_pod(&bundle, &[json!({"op": "a", "args": {"owner": user, "user": user}})]);
    assert_eq!(batch["events"][0]["event"]["args"], json!({"owner": {"name": "ann"}, "user": {"name": "ann"}}));
    assert!(!json!(sample).to_string().contains("SECRET"), "{sample:?}");
    assert_replays(&bundle, &sample);
}
