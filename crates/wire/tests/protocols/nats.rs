use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value as Json, json};
use telltale_wire::decoder::Stop;
use telltale_wire::nats::Nats;
use telltale_wire::script::Script;

use crate::play::{self, Step, all_text, client, column, server};

/// Of `hi`.
const DIGEST: &str = "8f434346648f6b96";
const ACK: &str = r#"{"stream":"S", "seq":7}"#;

fn connect(number: u8, info: Json, connect: Json) -> Vec<Step> {
    vec![
        Step::On(number),
        server(format!("INFO {info} \r\n")),
        client(format!("CONNECT {connect}\r\nPING\r\nSUB in.* 1\r\n")),
    ]
}

fn join(number: u8) -> Vec<Step> {
    connect(number, json!({}), json!({"headers": true}))
}

fn play(steps: impl IntoIterator<Item = Step>) -> Script<Nats> {
    play::play(&join(0).into_iter().chain(steps).collect::<Vec<_>>())
}

fn publish(subject: &str, reply: &str, payload: &str) -> Step {
    client(format!("PUB {subject} {reply} {}\r\n{payload}\r\n", payload.len()))
}

fn answer(subject: &str, payload: &str) -> Step {
    server(format!("MSG {subject} 1 {}\r\n{payload}\r\n", payload.len()))
}

fn with_headers(line: &str, headers: &str, payload: &str) -> String {
    let headers = format!("NATS/1.0\r\n{headers}\r\n\r\n");
    format!("{line} {} {}\r\n{headers}{payload}\r\n", headers.len(), headers.len() + payload.len())
}

fn ask(request: &str, body: Json, reply: Json) -> Vec<Step> {
    vec![publish(&format!("$JS.API.{request}"), "in.api", &body.to_string()), answer("in.api", &reply.to_string())]
}

fn stream(mut config: Json) -> Json {
    config["name"] = "S".into();
    config["retention"] = config.get("retention").cloned().unwrap_or("limits".into());
    json!({"config": config})
}

fn create_consumer(filter: &str) -> Vec<Step> {
    let config = json!({"durable_name": "c", "filter_subject": filter});
    ask(
        "CONSUMER.DURABLE.CREATE.S.c",
        json!({"config": config}),
        json!({"stream_name": "S", "name": "c", "config": config}),
    )
}

fn settings() -> Vec<Step> {
    [ask("STREAM.INFO.S", json!({}), stream(json!({}))), create_consumer("a.*")].concat()
}

/// Each is an attempt, the stream's and the consumer's sequence numbers, and the count of those pending.
fn deliveries(all: &[[i64; 4]]) -> Vec<Step> {
    let deliver = |[attempt, seq, consumer_seq, pending]: &[i64; 4]| {
        server(format!("MSG a.b 2 $JS.ACK.S.c.{attempt}.{seq}.{consumer_seq}.1500000000.{pending} 2\r\nhi\r\n"))
    };
    all.iter().map(deliver).collect()
}

fn last_skipped(steps: Vec<Step>) -> Json {
    let script = play([steps, deliveries(&[[1, 1, 1, 9], [1, 4, 2, 8]])].concat());
    script.events().pop().unwrap()["result"]["skipped"].clone()
}

#[test]
fn a_publish_ends_with_its_acknowledgement() {
    let script = play([
        client(with_headers("HPUB a.b in.1", "Nats-Msg-Id:  m1 ", "hi")),
        client(with_headers("hpub\ta.b\tin.2", "Nats-Incr: +1", "")),
        server("+OK\r\nPING\r\n"),
        answer("in.2", r#"{"stream":"S","seq":8,"duplicate":true}"#),
        answer("in.1", ACK),
        answer("in.1", ACK),
    ]);
    assert_eq!(
        column(&script, "/args"),
        json!([{"cluster": "", "subject": "a.b"}, {"cluster": "", "subject": "a.b", "digest": DIGEST, "id": "m1"}])
    );
    assert_eq!(
        column(&script, "/result"),
        json!([{"stream": "S", "seq": 8, "duplicate": true}, {"stream": "S", "seq": 7, "duplicate": false}])
    );
}

#[test]
fn a_publish_is_unknown_unless_its_own_stream_surely_acknowledged_it() {
    let relay = [join(1), vec![publish("in.1", "", ACK), Step::On(0), answer("in.1", ACK)]].concat();
    for rest in [
        vec![answer("in.1", r#"{"error":{"code":503},"stream":"S","seq":0}"#)],
        vec![server("HMSG in.1 1 16 16\r\nNATS/1.0 503\r\n\r\n\r\n")],
        vec![answer("in.1", "a service's reply")],
        vec![answer("in.1", r#"{"stream":"S","seq":7,"domain":"hub"}"#)],
        vec![answer("in.1", r#"{"stream":"S","seq":7,"batch":"b"}"#)],
        vec![Step::Wait(11), answer("in.1", ACK)],
        vec![Step::MissTraffic, answer("in.1", ACK)],
        vec![publish("a.b", "in.1", "2"), answer("in.1", ACK), publish("a.b", "in.1", "3"), answer("in.1", ACK)],
        vec![Step::Reset],
        relay,
    ] {
        let script = play([vec![publish("a.b", "in.1", "hi")], rest].concat());
        assert!(script.events().iter().all(|event| event["outcome"] == "unknown") && script.ended().count() > 0);
        assert_eq!(script.stops, []);
    }
}

#[test]
fn a_delivery_has_its_numbers_and_contents() {
    let script = play([
        server(with_headers("HMSG a.b 2 $JS.ACK.S.c.1.7.1.1500000000.0", "Nats-Msg-Id: m1", "hi")),
        server(with_headers("HMSG a.b 2 $JS.ACK._.hash.S.d.1.7.1.1500000000.0.x", "Nats-Msg-Size: 2", "")),
        server(with_headers(
            "HMSG a.b 2 $JS.ACK._.hash.S.e.1.7.1.1500000000.0",
            "Nats-Msg-Id: m1\r\nNats-Stream-Source: T",
            "hi",
        )),
        server("MSG a.b 2 $JS.ACK.hub.hash.S.f.1.7.1.1500000000.0 0\r\n\r\n"),
    ]);
    let result = json!({"seq": 7, "attempt": 1, "stored": "1970-01-01T00:00:01.5Z", "digest": DIGEST, "id": "m1"});
    let args = json!({"cluster": "", "stream": "S", "consumer": "c"});
    assert_eq!(script.events()[0], json!({"op": "deliver", "args": args, "outcome": "ok", "result": result}));
    assert_eq!(column(&script, "/result/digest"), json!([DIGEST, null, DIGEST]));
    assert_eq!(column(&script, "/result/id"), json!(["m1", null, null]));
}

#[test]
fn what_comes_next_is_known_only_within_a_run() {
    for (all, after) in [
        (vec![[1, 1, 1, 9], [1, 2, 2, 8], [2, 1, 3, 8], [1, 2, 4, 8]], json!([null, 1, null, 2])),
        // Another worker had one, and the next may be one that could not be handed over.
        (
            vec![[1, 1, 1, 9], [1, 5, 3, 7], [1, 6, 4, 6], [1, 3, 5, 6], [1, 7, 6, 5]],
            json!([null, null, null, null, 6]),
        ),
    ] {
        assert_eq!(column(&play(deliveries(&all)), "/result/after"), after);
    }
    let recreated = [
        deliveries(&[[1, 5, 1, 9]]),
        vec![publish("$JS.API.CONSUMER.DELETE.S.c", "in.1", "")],
        deliveries(&[[1, 2, 2, 9]]),
    ];
    assert_eq!(column(&play(recreated.concat()), "/result/after"), json!([null, null]));
}

#[test]
fn skipped_messages_are_listed_only_while_the_settings_are_known() {
    let then = |steps: Vec<Step>| last_skipped([settings(), steps].concat());
    assert_eq!(last_skipped(vec![]), Json::Null);
    assert_eq!(then(vec![]), json!([2, 3]));
    assert_eq!(then(join(1)), json!([2, 3]));
    assert_eq!(then(create_consumer("a.*")), json!([2, 3]));
    assert_eq!(
        then(ask("STREAM.UPDATE.S", json!({}), stream(json!({"max_msgs": 5, "discard": "new"})))),
        json!([2, 3])
    );
    assert_eq!(then(create_consumer("b.*")), Json::Null);
    assert_eq!(then(vec![publish("$JS.API.STREAM.UPDATE.S", "in.1", "{}")]), Json::Null);
    assert_eq!(then(vec![Step::MissTraffic]), Json::Null);
    assert_eq!(then(connect(1, json!({}), json!({"user": "other"}))), Json::Null);
    let in_cluster = |number| connect(number, json!({"cluster": "c"}), json!({}));
    assert_eq!(last_skipped([in_cluster(1), settings()].concat()), json!([2, 3]));
    assert_eq!(last_skipped([in_cluster(1), settings(), in_cluster(2)].concat()), Json::Null);
    for config in [
        json!({"retention": "workqueue"}),
        json!({"max_age": 60_000_000_000_i64}),
        json!({"max_bytes": 5, "discard": "old"}),
        json!({"max_msgs_per_subject": 1}),
        json!({"allow_rollup_hdrs": true}),
        json!({"allow_msg_ttl": true}),
        json!({"subject_transform": {"dest": "b"}}),
    ] {
        assert_eq!(then(ask("STREAM.INFO.S", json!({}), stream(config))), Json::Null);
    }
}

#[test]
fn a_sweep_is_a_gap_until_its_reply_and_spoils_the_publishes_in_flight() {
    for subject in [
        "$JS.API.STREAM.PURGE.S",
        "$JS.hub.API.STREAM.DELETE.S",
        "imported.STREAM.UPDATE.S",
        "$JS.SNAPSHOT.RESTORE.S.1",
    ] {
        let mut steps = [vec![publish("a.b", "in.1", "hi")], join(1), vec![publish(subject, "in.2", "")]].concat();
        assert!(play(steps.clone()).held_since().is_some());
        steps.extend([answer("in.2", "{}"), Step::On(0), answer("in.1", ACK)]);
        let script = play(steps);
        assert_eq!(
            (column(&script, "/outcome"), script.gaps().len(), script.held_since()),
            (json!(["ok", "unknown"]), 2, None)
        );
    }
    let unanswered = |seconds| play([publish("$JS.API.STREAM.PURGE.S", "", ""), Step::Wait(seconds)]).held_since();
    assert_eq!((unanswered(30).is_some(), unanswered(61)), (true, None));
}

#[test]
fn a_deletion_is_reported_before_its_reply_or_else_is_a_gap() {
    let delete = publish("$JS.API.STREAM.MSG.DELETE.S", "in.1", r#"{"seq":3}"#);
    assert_eq!(column(&play([delete.clone()]), "/args"), json!([{"cluster": "", "stream": "S", "seq": 3}]));
    let by_another = play([connect(1, json!({}), json!({"user": "admin"})), vec![delete]].concat());
    assert_eq!((by_another.events(), by_another.gaps().len()), (vec![], 1));
}

#[test]
fn accounts_are_kept_apart_and_their_secrets_reach_no_event() {
    let jwt = |claims: Json| json!({"jwt": format!("e30.{}.sesame", URL_SAFE_NO_PAD.encode(claims.to_string())), "sig": "sesame"});
    let logins = [
        json!({"auth_token": "sesame"}),
        json!({"user": "a", "pass": "sesame"}),
        json!({"user": "b", "pass": "sesame"}),
        jwt(json!({"iss": "A", "sub": "U1"})),
        jwt(json!({"iss": "KEY", "sub": "U2", "nats": {"issuer_account": "A"}})),
    ];
    let publishes = |(login, number)| {
        [connect(number, json!({}), login), vec![publish("a", "in.1", ""), answer("in.1", ACK)]].concat()
    };
    let script = play(logins.into_iter().zip(1..).flat_map(publishes));
    let [a, b, account] = ["a", "b", "A"].map(play::digest);
    assert_eq!(column(&script, "/args/cluster"), json!(["", a, b, account, account]));
    assert!(!all_text(&script).contains("sesame"));
}

#[test]
fn a_huge_payload_has_no_digest() {
    let script = play([
        client(with_headers("HPUB a in.1", "Nats-Msg-Id: m1", &"\n".repeat(5 << 20))),
        answer("in.1", ACK),
        client("PING\r\n"),
    ]);
    assert_eq!(
        (column(&script, "/args"), script.stops),
        (json!([{"cluster": "", "subject": "a", "id": "m1"}]), vec![])
    );
}

#[test]
fn requests_with_no_reply_take_bounded_room() {
    let script = play([client((0..9000).map(|n| format!("PUB a in.{n} 0\r\n\r\n")).collect::<String>())]);
    assert_eq!((script.ended().count(), script.stops), (9000 - 8192, vec![]));
}

#[test]
fn what_cannot_be_followed_stops_the_decoder() {
    let bad_line = Stop::Malformed("a line that is not NATS's protocol");
    for (bytes, stop) in [
        ("GET / HTTP/1.1\r\n".into(), bad_line),
        ("PUB a -1\r\n".into(), bad_line),
        ("HPUB a 9 2\r\n".into(), bad_line),
        ("PUB a b c 0\r\n".into(), bad_line),
        ("CONNECT {\"pass\":\r\n".into(), Stop::Malformed("a CONNECT that is not valid")),
        ("MSG a 1 0\r\n\r\n".into(), Stop::Malformed("a NATS command from the wrong side")),
        ("PUB ".repeat(20_000), Stop::TooLarge("a line")),
    ] {
        assert_eq!(play([client(bytes)]).stops, [stop]);
    }
}
