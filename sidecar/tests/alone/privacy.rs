//! Which values of events come out of the sidecar.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;

use crate::harness::*;

#[test]
fn a_span_holds_what_rules_read_or_the_bundle_asks_for_and_the_log_holds_no_value() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let spans = Arc::<Mutex<String>>::default();
    let received = spans.clone();
    let collector = axum::Router::new().fallback(move |body: Bytes| {
        received.lock().unwrap().push_str(&String::from_utf8_lossy(&body));
        std::future::ready(())
    });
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(async { axum::serve(listener, collector).await });

    let rules = json!([
        {"ops": ["login"], "key": "args.user", "assert": "args.?role.orValue('') == 'guest'"},
        {"ops": ["convert"], "assert": "int(args.text) > 0"},
        {"ops": ["find"], "assert": "args.map[args.text] > 0"},
    ]);
    let mapping = json!({"op": "'login'", "args": "{'user': int(log.body.user)}"});
    let source = json!({"name": "s", "type": "Logs", "event": mapping});
    let events = json!({"maxDelay": "100ms", "evidence": ["args.order"], "sources": [source]});
    let sidecar = Sidecar::start_in(TempDir::new().unwrap(), rules, &events, &["--otlp-endpoint", &url]);
    let args = json!({"user": "VALUE-key", "role": "VALUE-read", "order": "VALUE-asked", "password": "SECRET"});
    for event in [
        json!({"op": "login", "args": args, "result": "SECRET", "cookie": "SECRET"}),
        json!({"op": "convert", "args": {"text": "VALUE"}}),
        json!({"op": "find", "args": {"text": "VALUE", "map": {}}}),
        json!({"op": "login", "outcome": "SECRET"}),
    ] {
        sidecar.post(&event.to_string());
    }
    let body = json!({"kvlistValue": {"values": [{"key": "user", "value": {"stringValue": "VALUE"}}]}});
    let logs = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": body}]}]}]});
    ureq::post(format!("{}/v1/logs", sidecar.url)).send_json(logs).unwrap();

    for line in ["violation: `args.?role", "rules[1].assert", "args.map has no such entry", "`outcome`", "event.args"] {
        eventually(&format!("{line} is logged"), || sidecar.times_logged(line) == 1);
    }
    eventually("the span has come", || !spans.lock().unwrap().is_empty());
    let span = spans.lock().unwrap().clone();
    assert!(["VALUE-key", "VALUE-read", "VALUE-asked"].iter().all(|value| span.contains(value)), "{span}");
    assert!(!span.contains("SECRET") && !span.contains("password"), "{span}");
    let said = sidecar.log() + &sidecar.scrape();
    assert!(!said.contains("SECRET") && !said.contains("VALUE"), "{said}");
}
