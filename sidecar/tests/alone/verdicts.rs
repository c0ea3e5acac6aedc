//! What the metrics say of a verdict, and of one that waits.

use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::harness::*;

const BY_REASON: &str = "telltale_inconclusive_checks_total";

fn unix_now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

fn inconclusive(op: &str, reason: &str, rule: &str) -> String {
    let labels = format!(r#"checker="c",op="{op}",reason="{reason}",rule="{rule}""#);
    format!(r#"{BY_REASON}{{bundle="b",bundle_namespace="default",{labels}}}"#)
}

fn start(rules: Json, max_duration: &str) -> Sidecar {
    Sidecar::start_in(TempDir::new().unwrap(), rules, &json!({"maxDuration": max_duration}), &[])
}

#[test]
fn a_violation_sets_the_time_that_the_alert_reads() {
    let sidecar = start(json!([{"assert": "args.fine"}]), "1s");
    let time = VIOLATIONS.replace("violations_total", "last_violation_timestamp_seconds");
    assert_eq!(sidecar.metric(&time), Some(0));
    let before = unix_now() as u64;
    sidecar.post(r#"{"op":"a","args":{"fine":false}}"#);
    sidecar.await_metric(VIOLATIONS, 1);
    assert!((before..=unix_now() as u64).contains(&sidecar.metric(&time).unwrap()));
}

#[test]
fn operations_that_senders_choose_get_a_few_series_and_the_rest_are_counted_together() {
    let rules = json!([
        {"ops": ["put"], "update": ["state.value = args.value"]},
        {"name": "any", "if": "op != 'get'", "assert": "args.value == state.value"},
        {"ops": ["get"], "assert": "args.value == state.value"},
    ]);
    let sidecar = start(rules, "1s");
    let ops = ["x".repeat(1000), "a\"}\nb".into()].into_iter().chain((0..100).map(|number| format!("op-{number}")));
    let events = ops.chain(["get".into()]).map(|op| json!({"op": op, "args": {"value": 1}}).to_string());
    sidecar.post(&events.collect::<Vec<_>>().join("\n"));
    sidecar.await_metric(&inconclusive("get", "unknown_state", "rules[2]"), 1);
    assert_eq!(sidecar.metric(&inconclusive("(other)", "unknown_state", "any")), Some(86));
    assert_eq!(sidecar.metric(&inconclusive(r#"a\"}\\nb"#, "unknown_state", "any")), Some(1));
    assert_eq!(sidecar.scrape().lines().filter(|line| line.starts_with(BY_REASON)).count(), 18);

    write_bundle(&sidecar.folder, json!([]));
    eventually("the series go with their checker", || !sidecar.scrape().contains("op-1"));
}

#[test]
fn a_silent_sender_is_named_and_its_verdict_comes_when_it_resumes() {
    let sidecar = start(register(), "100ms");
    let lag = || {
        let scrape = sidecar.scrape();
        scrape.lines().find_map(|line| line.strip_prefix("telltale_sender_lag_seconds ")?.parse::<f64>().ok()).unwrap()
    };
    let mut sender = sidecar.connect();
    writeln!(sender, "{}\n{PUT}\n{WRONG_GET}", json!({"op": "telltale.hello", "args": {"name": "worker 7"}})).unwrap();
    eventually("it is named", || sidecar.times_logged("sender `worker 7` has not vouched") == 1);
    assert!(lag() > 1.0 && sidecar.metric(VIOLATIONS) == Some(0));
    eventually("it has caught up", || {
        writeln!(sender, "{}", json!({"op": "telltale.vouch", "time": unix_now()})).unwrap();
        lag() < 1.0 && sidecar.times_logged("no sender is behind") > 0 && sidecar.metric(VIOLATIONS) == Some(1)
    });
}
