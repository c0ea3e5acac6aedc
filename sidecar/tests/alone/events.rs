use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use crate::harness::*;

#[test]
fn a_bad_event_is_counted_and_named_and_the_rest_go_on() {
    let sidecar = Sidecar::start(register(), &[]);
    assert_eq!(sidecar.metric(VIOLATIONS), Some(0));
    let huge = format!(r#"{{"op":"{}"}}"#, "x".repeat(2 << 20));
    let (status, receipt) =
        sidecar.post(&[PUT, "{}", WRONG_GET, &huge, r#"{"op":"a","time":9000000000}"#, PUT, WRONG_GET].join("\n"));
    assert_eq!((status, &receipt["accepted"], &receipt["rejected"]), (200, &json!(4), &json!(3)));
    assert_eq!(receipt["errors"][0], json!({"line": 2, "message": "`op` is missing"}));
    sidecar.await_metric(VIOLATIONS, 1);
    for reason in ["malformed", "too_large", "in_the_future"] {
        assert_eq!(sidecar.metric(&format!(r#"telltale_events_dropped_total{{reason="{reason}"}}"#)), Some(1));
    }
    let inconclusive =
        r#"telltale_checks_total{bundle="b",bundle_namespace="default",mode="alerting",verdict="inconclusive"}"#;
    assert_eq!((sidecar.metric(inconclusive), sidecar.post("nonsense").0), (Some(1), 400));
}

#[test]
fn the_lines_of_one_write_keep_their_order_with_each_other_and_with_a_gap() {
    let mut rules = register();
    let tick = json!({"ops": ["tick"], "if": "has(state.at)", "assert": "end > state.at"});
    rules.as_array_mut().unwrap().extend([tick, json!({"ops": ["tick"], "update": ["state.at = end"]})]);
    let sidecar = Sidecar::start(rules, &[]);
    let lines = [PUT, "bad", "worse", WRONG_GET, r#"{"op":"tick"}"#, r#"{"op":"tick"}"#, ""];
    sidecar.connect().write_all(lines.join("\n").as_bytes()).unwrap();
    sidecar.await_metric(PASSED, 1);
    assert_eq!(sidecar.metric(r#"telltale_events_dropped_total{reason="malformed"}"#), Some(2));
    assert_eq!(sidecar.metric(VIOLATIONS), Some(0));
}

#[test]
fn closing_the_socket_ends_its_sessions() {
    let sidecar = Sidecar::start(json!([{"ops": ["telltale.exit"], "assert": "session != 's'"}]), &[]);
    write!(sidecar.connect(), r#"{{"op":"a","session":"s"}}"#).unwrap();
    sidecar.await_metric(VIOLATIONS, 1);
    assert_eq!(sidecar.metric(r#"telltale_events_total{source="socket"}"#), Some(1));
}

#[test]
fn checkers_change_with_no_restart_and_a_bad_edit_changes_nothing() {
    let sidecar = Sidecar::start(register(), &[]);
    let mut connection = sidecar.connect();
    writeln!(connection, "{HELLO}\n{STANDING_VOUCH}\n{PUT}").unwrap();
    write_bundle(&sidecar.folder, json!([{"name": "c", "rules": [{"assert": "("}]}]));
    sidecar.await_metric("telltale_checkers_current", 0);
    write_bundle(
        &sidecar.folder,
        json!([{"name": "c", "rules": register()}, {"name": "d", "rules": [{"assert": "false"}]}]),
    );
    sidecar.await_metric("telltale_checkers_loaded", 2);
    writeln!(connection, "{WRONG_GET}").unwrap();
    sidecar.await_metric(VIOLATIONS, 1);
    sidecar.await_metric(&VIOLATIONS.replace(r#""c""#, r#""d""#), 1);
}

const SLOW: &str = "args.l.all(a, args.l.all(b, args.l.all(c, args.l.all(d, args.l.all(e, args.l.all(f, true))))))";
const TEN_ITEMS: &str = "{\"op\":\"a\",\"args\":{\"l\":[0,1,2,3,4,5,6,7,8,9]}}\n";

#[test]
fn a_backlog_of_many_minutes_becomes_a_gap_and_checking_comes_back() {
    let sidecar = Sidecar::start(json!([{"ops": ["a"], "assert": SLOW}, {"ops": ["b"], "assert": "op == 'a'"}]), &[]);
    assert_eq!(sidecar.post(&TEN_ITEMS.repeat(20_000)).1["dropped"], 0);
    sidecar.await_metric(r#"telltale_gaps_total{cause="suspended"}"#, 1);
    eventually("it checks again", || (sidecar.post(r#"{"op":"b"}"#), sidecar.metric(VIOLATIONS) > Some(0)).1);
}

#[test]
fn a_costly_checker_sheds_events_and_never_holds_up_the_sender() {
    let sidecar = Sidecar::start(json!([{"assert": SLOW}]), &["--memory-budget", "1Mi"]);
    // Checking them all would take hours, so returning at all shows that the sender did not wait for it.
    let (_, receipt) = sidecar.post(&TEN_ITEMS.repeat(30_000));
    let dropped = receipt["dropped"].as_u64().unwrap();
    assert!(dropped > 0 && dropped + receipt["accepted"].as_u64().unwrap() == 30_000, "{receipt}");
    assert_eq!(sidecar.metric(r#"telltale_events_dropped_total{reason="queue_full"}"#), Some(dropped));
}

#[test]
fn a_violation_is_a_child_span_linked_to_its_evidence_even_at_shutdown() {
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sidecar =
        Sidecar::start(register(), &["--otlp-endpoint", &format!("http://{}", collector.local_addr().unwrap())]);
    let traced = |event: &str, byte: &str| {
        event.replacen('{', &format!(r#"{{"traceparent":"00-{}-{}-00","#, byte.repeat(16), byte.repeat(8)), 1)
    };
    writeln!(sidecar.connect(), "{HELLO}\n{}\n{}", traced(PUT, "01"), traced(WRONG_GET, "02")).unwrap();
    assert!(Command::new("kill").arg(sidecar.process.id().to_string()).status().unwrap().success());
    assert!(sidecar.process.wait().unwrap().success());

    collector.set_nonblocking(true).unwrap();
    let mut request = Vec::new();
    collector.accept().unwrap().0.read_to_end(&mut request).unwrap();
    assert!(request.starts_with(b"POST /v1/traces "));
    let body = &request[request.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4..];
    let span = &ExportTraceServiceRequest::decode(body).unwrap().resource_spans[0].scope_spans[0].spans[0];
    assert_eq!(
        (&*span.name, &*span.trace_id, &*span.parent_span_id),
        ("telltale.violation", &[2; 16][..], &[2; 8][..])
    );
    assert_eq!(span.links.iter().map(|link| &*link.span_id).collect::<Vec<_>>(), [[1; 8]]);
}

#[test]
fn alone_it_stops_on_a_bad_bundle_or_an_open_address_and_says_why() {
    let folder = TempDir::new().unwrap();
    write_bundle(&folder, json!([{"name": "c", "rules": [{"assert": "nope"}]}]));
    for (listen, said) in [("127.0.0.1:0", "unknown name `nope`"), ("0.0.0.0:0", "loopback only")] {
        let output = command(&folder).args(["--listen", listen]).output().unwrap();
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(said),
            "{output:?}"
        );
    }
}

#[test]
fn a_hole_makes_the_waiting_failure_that_it_may_explain_inconclusive() {
    let sidecar = Sidecar::start_in(TempDir::new().unwrap(), register(), &json!({"maxDuration": "1h"}), &[]);
    let right_get = r#"{"op":"get","args":{"value":1}}"#;
    sidecar.post(&[PUT, r#"{"op":"tick","session":"w","seq":1}"#, WRONG_GET, PUT, right_get].join("\n"));
    sidecar.await_metric(PASSED, 1);
    sidecar.post(r#"{"op":"tick","session":"w","seq":3}"#);
    sidecar.await_metric(INCONCLUSIVE, 1);
    assert_eq!(sidecar.metric(VIOLATIONS), Some(0));
}
