//! Hellos and vouches, from the socket to the verdict.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::SystemTime;

use crate::harness::*;

const RIGHT_GET: &str = r#"{"op":"get","args":{"value":1}}"#;
const SOCKET_EVENTS: &str = r#"telltale_events_total{source="socket"}"#;

/// With this `maxDuration`, only vouches can bring a verdict.
fn start() -> Sidecar {
    let events = json!({"maxDuration": "1h", "redact": ["args.name"]});
    Sidecar::start_in(TempDir::new().unwrap(), register(), &events, &[])
}

fn send(mut connection: &UnixStream, lines: &[&str]) {
    connection.write_all((lines.join("\n") + "\n").as_bytes()).unwrap();
}

fn connect(sidecar: &Sidecar, lines: &[&str]) -> UnixStream {
    let connection = sidecar.connect();
    send(&connection, lines);
    connection
}

fn vouch() -> String {
    json!({"op": "telltale.vouch", "time": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64}).to_string()
}

/// Has a read fail, and waits until a later one has passed.
fn fail_a_read(sidecar: &Sidecar) -> UnixStream {
    let reader = connect(sidecar, &[HELLO, STANDING_VOUCH, PUT, WRONG_GET, PUT, RIGHT_GET]);
    sidecar.await_metric(PASSED, 1);
    reader
}

#[test]
fn a_verdict_waits_for_every_sender_and_vouches_are_no_events() {
    let sidecar = start();
    let slow = connect(&sidecar, &[HELLO]);
    let _reader = fail_a_read(&sidecar);
    assert_eq!(sidecar.metric(VIOLATIONS), Some(0));
    send(&slow, &[vouch().as_str()]);
    sidecar.await_metric(VIOLATIONS, 1);
    assert_eq!(sidecar.metric(SOCKET_EVENTS), Some(4));
}

#[test]
fn a_sender_that_closes_is_a_gap_only_while_it_is_queuing() {
    for (last_line, verdict) in [(r#"{"op":"telltale.flushed"}"#, VIOLATIONS), ("", INCONCLUSIVE)] {
        let sidecar = start();
        let guard = connect(&sidecar, &[HELLO, r#"{"op":"telltale.queuing"}"#]);
        let _reader = fail_a_read(&sidecar);
        send(&guard, &[last_line]);
        drop(guard);
        sidecar.await_metric(verdict, 1);
    }
}

#[test]
fn a_request_can_neither_say_hello_nor_vouch() {
    let sidecar = start();
    assert_eq!(sidecar.post(&[HELLO, vouch().as_str()].join("\n")).0, 200);
    let _reader = fail_a_read(&sidecar);
    sidecar.await_metric(VIOLATIONS, 1);
    assert_eq!(sidecar.metric(r#"telltale_events_total{source="http"}"#), Some(0));
}

#[test]
fn a_checker_that_starts_later_waits_for_the_senders_from_before() {
    let sidecar = Sidecar::start(json!([{"ops": ["a"], "assert": "true"}]), &[]);
    let slow = connect(&sidecar, &[HELLO]);
    // Another redaction takes another stream.
    let checkers =
        json!([{"name": "c", "rules": register()}, {"name": "d", "rules": [{"ops": ["a"], "assert": "true"}]}]);
    write_bundle_with(&sidecar.folder, checkers, &json!({"maxDuration": "50ms", "redact": ["args.name"]}));
    sidecar.await_metric("telltale_checkers_loaded", 2);
    let reader = fail_a_read(&sidecar);
    send(&reader, &[RIGHT_GET]);
    sidecar.await_metric(PASSED, 2);
    assert_eq!(sidecar.metric(VIOLATIONS), Some(0));
    drop(slow);
    sidecar.await_metric(VIOLATIONS, 1);
}

#[test]
fn a_stalled_sidecar_reads_what_has_waited_before_it_judges() {
    let sidecar = start();
    let signal = |name: &str| {
        assert!(Command::new("kill").args([name, &sidecar.process.id().to_string()]).status().unwrap().success())
    };
    let sender = connect(&sidecar, &[HELLO, STANDING_VOUCH, PUT, RIGHT_GET]);
    sidecar.await_metric(PASSED, 1);
    signal("-STOP");
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
    // Several reads' worth, which the kernel holds.
    let timed = |op| json!({"op": op, "args": {"value": 2}, "time": now, "padding": "x".repeat(1_000)}).to_string();
    send(&sender, &[timed("noise").as_str(); 100]);
    send(&sender, &[timed("get").as_str()]);
    // The stall is the test's input.
    std::thread::sleep(std::time::Duration::from_millis(1_500));
    signal("-CONT");
    sidecar.await_metric(VIOLATIONS, 1);
    for cause in ["stall", "late"] {
        assert_eq!(sidecar.metric(&format!(r#"telltale_gaps_total{{cause="{cause}"}}"#)), Some(0));
    }
}

#[test]
fn the_last_checks_of_a_sender_that_has_gone_get_a_verdict_at_shutdown() {
    let mut sidecar = Sidecar::start_in(TempDir::new().unwrap(), register(), &json!({"maxDelay": "1h"}), &[]);
    drop(connect(&sidecar, &[HELLO, PUT, WRONG_GET]));
    assert!(Command::new("kill").arg(sidecar.process.id().to_string()).status().unwrap().success());
    assert!(sidecar.process.wait().unwrap().success());
    eventually("the violation is logged", || sidecar.times_logged("violation: ") == 1);
}
