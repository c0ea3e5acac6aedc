//! What a batch holds. Sidecars and aggregators of different versions must agree on it.

use serde_json::{Value as Json, json};
use telltale_core::event::decode;
use telltale_core::gap::Gap;
use telltale_core::sequence::SenderId;
use telltale_core::shard::{Member, Shard};
use telltale_core::time::Time;
use telltale_engine::{Aggregate, Batch, BatchLosses, CheckerId, Membership, Progress, Relay, Stream, Vouched};

use crate::tally::Tally;
use crate::{compile, verdicts, yaml};
use telltale_sources::{LogReader, Record, RedactionKey};

const ANY: &str = r#"{scope: Workload, order: Linearizable, rules: [{ops: [put], assert: "args.value != 0"}]}"#;

fn relayed(checker: &str, lines: &[&str]) -> String {
    let mut stream = Stream::new("pod", 1 << 20);
    let mut relay = Relay::new(1 << 20);
    stream.set_relayed(true);
    relay.assign(vec![("case".into(), compile(yaml(checker)).unwrap().checkers.remove(0))], Time(1));
    relay.set_shards(1);
    relay.open(0, Time(2));
    for line in lines {
        match decode(line.as_bytes()) {
            Ok(event) => _ = stream.push(SenderId(0), event, Time(3_000_000_000), &mut Tally::default()),
            Err(_) => stream.lose(Time(4), Time(5), Gap::Crash, &mut Tally::default()),
        }
    }
    stream.close(SenderId(0), Time(4_000_000_000), &mut Tally::default());
    relay.drain(&mut stream, "", Time(4_000_000_000), &mut ());
    relay.advance([(None, Progress { through: Time(4_000_000_000), vouched: stream.vouched() })].into());
    serde_json::to_string(&relay.take(0)).unwrap()
}

#[test]
fn the_format_does_not_change() {
    let lines = [
        r#"{"op":"put","args":{"value":18446744073709551615},"session":"s","seq":1,"start":1,"end":2.5}"#,
        "broken",
        r#"{"op":"put","args":{"value":1.0},"id":7,"outcome":"started"}"#,
        r#"{"op":"put","id":8,"time":3}"#,
    ];
    let second = "1970-01-01T00:00:03Z";
    let golden = json!({
        "checkers": [{"name": "case", "number": 1, "since": 2}],
        "lost": {"since": 4, "until": 5, "gap": "crash"},
        "events": [
            {"to": [1], "event": {"op": "put", "args": {"value": u64::MAX}, "session": "s", "seq": 1, "node": "pod",
                "start": "1970-01-01T00:00:01Z", "end": "1970-01-01T00:00:02.5Z"}},
            {"to": [1], "untimed": true, "event": {"op": "put", "args": {"value": 1.0}, "id": 7, "node": "pod",
                "outcome": "started", "start": second, "end": second}},
            {"to": [1], "argsLost": true, "event": {"op": "put", "id": 8, "node": "pod", "start": second, "end": second}},
            {"to": [1], "untimed": true, "announced": true, "givenUp": true, "event": {"op": "put", "args": {"value": 1.0},
                "id": 7, "node": "pod", "outcome": "unknown", "start": second, "end": "1970-01-01T00:00:04Z"}},
        ],
        "through": 4_000_000_000_u64,
    });
    assert_eq!(serde_json::from_str::<Json>(&relayed(ANY, &lines)).unwrap(), golden);
    assert_eq!(json!(serde_json::from_str::<Batch>(&golden.to_string()).unwrap()), golden);
}

#[test]
fn a_batch_says_how_whole_the_stream_is() {
    let mut stream = Stream::new("pod", 1 << 20);
    let mut relay = Relay::new(1 << 20);
    stream.set_relayed(true);
    relay.hold_from_pod_start(1);
    relay.assign(vec![("case".into(), compile(yaml(ANY)).unwrap().checkers.remove(0))], Time(1));
    relay.set_shards(1);
    for line in [r#"{"op":"put","id":7,"outcome":"started","time":2}"#, r#"{"op":"telltale.vouch","time":3}"#] {
        relay.drain(&mut stream, "", Time(4), &mut ());
        stream.push(SenderId(0), decode(line.as_bytes()).unwrap(), Time(4), &mut Tally::default());
    }
    let mut connect = |now: i64, is_last: bool| {
        relay.close(0);
        relay.open(0, Time(now));
        relay.drain(&mut stream, "", Time(now), &mut ());
        relay.advance([(None, Progress { through: Time(now), vouched: stream.vouched() })].into());
        if is_last {
            relay.finish([(None, true)].into());
        }
        json!(relay.take(0))
    };
    let time = "1970-01-01T00:00:02Z";
    let started = json!({"op": "put", "id": 7, "node": "pod", "outcome": "started", "start": time, "end": time});
    let first = json!({
        "checkers": [{"name": "case", "number": 1, "since": 1, "whole": true}],
        "events": [{"to": [1], "event": started}],
        "through": 5, "vouchedUntil": 3_000_000_000_u64, "allVouch": true,
    });
    assert_eq!(connect(5, false), first);
    let second = json!({
        "checkers": [{"name": "case", "number": 1, "since": 6}],
        "events": [{"to": [1], "event": started, "inherited": true}],
        "through": 6, "vouchedUntil": 3_000_000_000_u64, "allVouch": true, "last": true,
    });
    assert_eq!(connect(6, true), second);
}

#[test]
fn what_a_later_version_adds_is_passed_over_or_taken_as_a_loss() {
    let mut aggregate = Aggregate::new(Shard::default(), 1 << 20);
    let tally = &mut Tally::default();
    aggregate.load(CheckerId(0), "case", compile(yaml(ANY)).unwrap().checkers.remove(0), 100, Time(0), tally);
    aggregate.set_members(
        "case",
        Membership { running: &[Member::default()], ..Membership::default() },
        Time(0),
        tally,
    );
    let batch = r#"{"checkers": [{"name": "case", "number": 1, "since": 0, "new": 1}], "new": 1, "through": 9,
        "lost": {"since": 1, "until": 2, "gap": "new"}, "events": [{"to": [1, 5], "event": {"outcome": "new"}, "new": 1}]}"#;
    let losses = aggregate.take(&Member::default(), 1, serde_json::from_str(batch).unwrap(), Time(9), tally);
    assert_eq!(losses, BatchLosses { stream_started: true, lost: true, late: 0, malformed: 1 });
}

#[test]
fn what_no_checker_reads_stays_in_the_pod() {
    let event = r#"{"op":"a","args":{"key":"k","card":"secret","user":{"id":1,"name":"secret"},"tags":{"k":1,"x":2}},"result":{"n":1,"body":"secret"}}"#;
    for (rule, args, result) in [
        (r#"assert: "args.key != ''""#, json!({"key": "k"}), Json::Null),
        (
            r#"assert: "has(args.user.id) && args.?none.orValue(1) == result['n']""#,
            json!({"user": {"id": "…"}}),
            json!({"n": 1}),
        ),
        (r#"assert: "args.tags[args.key] == 1""#, json!({"key": "k", "tags": {"k": 1, "x": 2}}), Json::Null),
        (
            r#"each: "[result.n]", key: "args.user.id", assert: "item == 1", messageExpression: "args.key""#,
            json!({"key": "k", "user": {"id": 1}}),
            json!({"n": 1}),
        ),
    ] {
        let checker = format!("{{scope: Workload, rules: [{{ops: [a], {rule}}}]}}");
        let batch = relayed(&checker, &[event, r#"{"op":"secret"}"#]);
        let sent = &serde_json::from_str::<Json>(&batch).unwrap()["events"][0]["event"];
        assert_eq!((&sent["args"], &sent["result"]), (&args, &result), "{rule}");
        assert!(!batch.contains("secret"), "{batch}");
    }
}

#[test]
fn a_shard_sees_the_kinds_that_json_lacks() {
    let checker = r#"{scope: Workload,
        events: {maxDelay: 0s, redact: [line.user], sources: [{name: s, type: File, path: a/b, complete: true, event: {op: "'put'",
            args: "{'b': [1, b'\\xff\\x00'], 't': timestamp(5), 'd': duration('1.5s'), 'o': line.opaque, 'm': {'u/' + line.user: line.wide}}"}}]},
        rules: [{assert: "args.b[1] == b'\\xff\\x00' && args.t == timestamp(5) && args.d == duration('1500ms')"},
            {assert: "args.o.exists(o, o == args.o[2])"}, {assert: "args.o[0] == args.o[1] || size(args.o[1]) > 0"},
            {assert: "args.m.all(key, key == 'u/ann')"}, {assert: "args.m.all(key, size(args.m[key]) == 0)"}]}"#;
    let checker = compile(yaml(checker)).unwrap().checkers.remove(0);
    let line =
        br#"{"user":"ann","wide":1e999,"opaque":["<Order>",{"telltale.uncaptured":"x"},{"telltale.digest":"aa"}]}"#;
    let record = Record::of_line(&"a/b".into(), &LogReader::default().read(1, line).unwrap().unwrap());
    let event = checker.ingest.map(&record, &RedactionKey::default(), &mut Default::default()).unwrap().event.unwrap();
    let at = |seconds: i64| Time(seconds * 1_000_000_000);
    let tally = &mut Tally::default();

    let mut stream = Stream::new("pod", 1 << 20);
    let mut relay = Relay::new(1 << 20);
    stream.set_relayed(true);
    relay.assign(vec![("case".into(), checker.clone())], at(0));
    relay.set_shards(1);
    relay.open(0, at(0));
    stream.push(SenderId(0), event, at(1), tally);
    relay.drain(&mut stream, &checker.ingest.id, at(1), &mut ());
    relay.advance([(None, Progress { through: at(2), vouched: Vouched::BY_NONE })].into());
    let batch = serde_json::to_string(&relay.take(0)).unwrap();

    let mut aggregate = Aggregate::new(Shard::default(), 1 << 20);
    aggregate.load(CheckerId(0), "case", checker, 100, at(0), tally);
    aggregate.set_members("case", Membership { running: &[Member::default()], ..Membership::default() }, at(0), tally);
    aggregate.confirm_members(at(2), tally);
    aggregate.take(&Member::default(), 1, serde_json::from_str(&batch).unwrap(), at(2), tally);
    aggregate.advance(at(2), tally);
    assert_eq!(verdicts(tally.counts), [2, 0, 3, 0], "{batch}");
}
