//! What the client writes to a socket.
#![cfg(test)]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use telltale_client::{Client, Stats};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

fn listen() -> (Client, UnixListener, TempDir) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("s");
    (Client::new(&path), UnixListener::bind(path).unwrap(), folder)
}

fn accept(listener: &UnixListener) -> UnixStream {
    let (stream, _) = listener.accept().unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn events(listener: &UnixListener) -> impl Iterator<Item = Value> + use<> {
    let lines = BufReader::new(accept(listener)).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    lines.filter(|line: &Value| line["seq"].is_u64())
}

fn pick(event: &Value, fields: &[&str]) -> Value {
    fields.iter().map(|field| event[field].clone()).collect()
}

struct Panics;

impl Serialize for Panics {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("on purpose")
    }
}

struct Cycle;

impl Serialize for Cycle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [Cycle].serialize(serializer)
    }
}

#[test]
fn with_no_socket_nothing_is_even_serialized() {
    let client = Client::new("");
    client.session().operation("put", Panics).announce().ok(Panics);
    assert_eq!((client.is_enabled(), client.flush(Duration::ZERO), client.stats()), (false, true, Stats::default()));
}

#[test]
fn each_ending_has_its_outcome() {
    let (client, listener, _folder) = listen();
    let session = client.named_session("s").with_node("n");
    session.operation("put", [1]).with_traceparent("t").announce().announce().ok(2);
    session.operation("put", ()).fail("no");
    session.operation("put", ()).unknown();
    let crash = std::thread::spawn(move || {
        let _put = session.operation("put", ());
        panic!("on purpose")
    });
    assert!(crash.join().is_err());
    drop(client);

    let events: Vec<_> = events(&listener).collect();
    assert_eq!(
        events.iter().map(|event| pick(event, &["seq", "outcome", "result"])).collect::<Value>(),
        json!([
            [1, "started", null],
            [2, "ok", 2],
            [3, "started", null],
            [4, "fail", "no"],
            [5, "started", null],
            [6, "unknown", null],
            [7, "started", null],
            [8, "unknown", null]
        ])
    );
    assert_eq!(pick(&events[1], &["op", "args", "session", "node", "traceparent"]), json!(["put", [1], "s", "n", "t"]));
    assert_eq!(pick(&events[0], &["id", "start"]), pick(&events[1], &["id", "start"]));
    assert!(events[1]["id"].is_u64() && events[1]["start"].as_u64() <= events[1]["end"].as_u64());
}

#[test]
fn threads_that_share_a_name_send_in_order() {
    let (client, listener, _folder) = listen();
    for session in [(); 4].map(|()| client.named_session("s")) {
        std::thread::spawn(move || (0..2000).for_each(|n| session.emit("tick", n, ())));
    }
    assert!(events(&listener).take(8000).map(|event| event["seq"].as_u64().unwrap()).eq(1..=8000));
}

#[test]
fn names_differ_and_fit() {
    let client = Client::new("");
    assert_ne!(client.session().name(), client.session().name());
    let [a, b] = ["a", "b"].map(|end| client.named_session(&("é".repeat(200) + end)));
    assert!(a.name() != b.name() && a.name().len() <= 256);
}

#[test]
fn a_bad_value_is_converted_or_leaves_a_hole() {
    let (client, listener, _folder) = listen();
    let session = client.session();
    session.emit("a", Panics, ());
    session.emit("a", Cycle, ());
    session.emit("a", "x".repeat(1 << 20), ());
    session.operation("a", BTreeMap::from([((1, 2), 3)])).ok(());
    session.emit("a", (u128::MAX, -1i128, f64::NAN, RawValue::from_string("[\n1\n]".into()).unwrap()), ());
    let events: Vec<_> = events(&listener).take(5).collect();
    for (event, seq) in events.iter().zip([2, 4, 6, 8]) {
        assert_eq!(pick(event, &["op", "seq"]), json!(["telltale.ping", seq]));
    }
    assert_eq!((&events[4]["args"], client.stats().dropped), (&json!([u128::MAX.to_string(), -1, null, [1]]), 4));
}

#[test]
fn a_result_that_cannot_be_sent_is_not_captured_and_its_operation_still_ends() {
    let (client, listener, _folder) = listen();
    client.session().operation("get", "key").ok("x".repeat(4 << 20));
    let ended = events(&listener).nth(1).unwrap();
    let result = json!({"telltale.uncaptured": "<alloc::string::String>"});
    assert_eq!(pick(&ended, &["args", "outcome", "result", "seq"]), json!(["key", "ok", result, 2]));
}

#[test]
fn while_an_operation_that_cannot_be_announced_is_open_the_sender_is_queuing() {
    let (client, listener, _folder) = listen();
    let put = client.session().operation("put", Cycle);
    let _events = accept(&listener);
    let mut guard = BufReader::new(accept(&listener)).lines().map(Result::unwrap).skip(1);
    assert_eq!(guard.next().unwrap(), r#"{"op":"telltale.queuing"}"#);
    put.ok(());
    assert_eq!(guard.collect::<Vec<_>>(), [r#"{"op":"telltale.flushed"}"#]);
}

#[test]
fn with_nobody_listening_the_queue_is_bounded_and_a_session_that_is_gone_shows_its_hole() {
    let folder = TempDir::new().unwrap();
    let client = Client::new(folder.path().join("s"));
    let (busy, value) = (client.session(), "x".repeat(10_000));
    (0..500).for_each(|_| busy.emit("put", &value, ()));
    client.named_session("gone").emit("put", &value, ());
    let stats = client.stats();
    assert!(stats.dropped > 0 && stats.queued_bytes <= 4 << 20, "{stats:?}");

    let listener = UnixListener::bind(folder.path().join("s")).unwrap();
    let ping = events(&listener).find(|event| event["session"] == "gone").unwrap();
    assert_eq!(pick(&ping, &["op", "seq"]), json!(["telltale.ping", 2]));
}
