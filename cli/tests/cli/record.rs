//! `telltale record`, with this test in the place of the suite: the command only tells where to send, and waits.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use flate2::write::GzEncoder;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

const SUITE: &str = r#"echo "$TELLTALE_SOCKET"; echo "$TELLTALE_ENDPOINT"; read status; exit $status"#;

struct Run {
    child: Child,
    out: TempDir,
    socket: String,
    endpoint: String,
}

fn record(out: &Path, command: &[&str]) -> Command {
    let mut record = Command::new(env!("CARGO_BIN_EXE_telltale"));
    record.arg("record").arg("--out").arg(out).arg("--").args(command).process_group(0);
    record.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    record
}

impl Run {
    fn start() -> Run {
        let out = TempDir::new().unwrap();
        let mut child = record(out.path(), &["sh", "-c", SUITE]).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        Run { child, out, socket: lines.next().unwrap(), endpoint: lines.next().unwrap() }
    }

    fn send(&self, lines: &[String]) -> UnixStream {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        writeln!(stream, "{}", lines.join("\n")).unwrap();
        stream
    }

    fn post(&self, body: &[u8], coding: &str) -> (u16, Json) {
        let request = ureq::post(format!("{}/v1/events", self.endpoint)).header("content-encoding", coding);
        let mut response = request.config().proxy(None).http_status_as_error(false).build().send(body).unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap())
    }

    fn exit(mut self, status: u8) -> (i32, String, TempDir) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{status}").unwrap();
        self.wait()
    }

    fn wait(mut self) -> (i32, String, TempDir) {
        let _keeps_the_command_waiting = self.child.stdin.take();
        let output = self.child.wait_with_output().unwrap();
        assert!(!Path::new(&self.socket).exists());
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap(), self.out)
    }
}

fn begin(name: &str) -> String {
    json!({"op": "telltale.test.begin", "args": {"name": name}}).to_string()
}

fn end(name: &str, passed: bool) -> String {
    json!({"op": "telltale.test.end", "args": {"name": name}, "result": {"passed": passed}}).to_string()
}

fn put(seq: u32) -> String {
    json!({"op": "put", "args": {"value": u64::MAX}, "result": null, "seq": seq}).to_string()
}

fn trace(out: &TempDir, name: &str) -> Vec<Json> {
    let text = std::fs::read_to_string(out.path().join(format!("{name}.ndjson"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn verdict(out: &TempDir, name: &str) -> Json {
    trace(out, name).pop().unwrap()["result"].take()
}

#[test]
fn each_test_gets_a_trace_though_the_sender_outlives_the_command() {
    let run = Run::start();
    let _still_open = run.send(&[
        put(1),
        begin("../a"),
        put(2),
        end("../a", true),
        begin("failed"),
        put(3),
        end("failed", false),
        begin("broken"),
        "{\"op\":".into(),
        end("broken", true),
        begin("crashed"),
    ]);
    let (status, summary, out) = run.exit(3);
    assert_eq!((status, std::fs::read_dir(&out).unwrap().count()), (3, 4));
    let [_, event, last] = &trace(&out, "a")[..] else { panic!("{summary}") };
    assert_eq!(event, &json!({"op": "put", "args": {"value": u64::MAX}, "result": null, "time": last["time"]}));
    assert_eq!((verdict(&out, "a"), verdict(&out, "failed")), (json!({"passed": true}), json!({"passed": false})));
    assert_eq!((&verdict(&out, "broken")["passed"], trace(&out, "crashed").len()), (&json!(false), 1));
    for expected in [
        "Recorded 2 events of 4 tests",
        "1 passed, and can be learnt from",
        "1 failed or skipped",
        "1 never ended",
        "broken is spoiled: a line was rejected: not valid JSON",
        "left out 1 event",
    ] {
        assert!(summary.contains(expected), "{summary}");
    }
}

#[test]
fn http_takes_what_the_sidecar_takes_and_a_refusal_spoils_its_test() {
    let run = Run::start();
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(zipped, "[{},\n{{\n \"op\": \"get\", \"args\": [\n  1]\n}},{}]", begin("a"), end("a", true)).unwrap();
    let (status, receipt) = run.post(&zipped.finish().unwrap(), "gzip");
    assert_eq!((status, receipt), (200, json!({"accepted": 3, "rejected": 0, "dropped": 0, "errors": []})));
    let statuses =
        [(begin("b"), "identity"), ("{}".into(), "gzip"), ("{}".into(), "identity"), (end("b", true), "identity")]
            .map(|(body, coding)| run.post(body.as_bytes(), coding).0);
    let (_, summary, out) = run.exit(0);
    assert_eq!((statuses, &trace(&out, "a")[1]["args"]), ([200, 400, 400, 200], &json!([1])));
    assert_eq!(verdict(&out, "b"), json!({"passed": false, "spoiled": "a request could not be decompressed"}));
    assert!(summary.contains("lost or broken 2 times"), "{summary}");
}

#[test]
fn a_run_with_no_marks_is_one_test_which_passes_if_the_command_does() {
    for status in [0, 1] {
        let run = Run::start();
        run.send(&[put(1)]);
        assert_eq!(verdict(&run.exit(status).2, "run"), json!({"passed": status == 0}));
    }
}

#[test]
fn an_interruption_keeps_what_was_recorded() {
    for (signal, expected) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let run = Run::start();
        run.send(&[begin("a"), put(1), end("a", true), begin("b")]);
        kill_process(Pid::from_child(&run.child), signal).unwrap();
        let (status, _, out) = run.wait();
        assert_eq!((status, verdict(&out, "a"), trace(&out, "b").len()), (expected, json!({"passed": true}), 1));
    }
}

#[test]
fn a_folder_in_use_is_refused_and_a_run_with_nothing_to_show_says_why() {
    let said = |out: &TempDir, command| {
        let output = record(out.path(), &[command]).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let run = Run::start();
    assert!(matches!(said(&run.out, "true"), (2, error) if error.contains("is not empty")));
    run.send(&[begin("a"), end("a", true)]);
    let (_, summary, out) = run.exit(0);
    assert!(summary.contains("none reported an operation"), "{summary}");
    assert_eq!((said(&out, "true").0, trace(&out, "a").len()), (2, 2));
    let empty = TempDir::new().unwrap();
    assert!(matches!(said(&empty, "./absent"), (127, error) if error.contains("cannot run ./absent")));
    assert!(matches!(said(&empty, "true"), (0, error) if error.contains("no event came")));
}

#[test]
fn a_client_that_ends_without_flushing_spoils_the_run() {
    let [queuing, flushed] = ["queuing", "flushed"].map(|name| format!(r#"{{"op":"telltale.{name}"}}"#));
    for (last, passed) in [(flushed, true), (put(2), false)] {
        let run = Run::start();
        drop(run.send(&[queuing.clone(), put(1), last]));
        let (_, summary, out) = run.exit(0);
        assert_eq!(verdict(&out, "run")["passed"], passed, "{summary}");
        assert!(trace(&out, "run").iter().all(|event| event["op"] != "telltale.queuing"));
    }
}

#[test]
fn a_trace_that_cannot_be_written_loses_nothing() {
    let run = Run::start();
    std::fs::create_dir(run.out.path().join("a.ndjson")).unwrap();
    drop(run.send(&[begin("a"), put(1), end("a", true), begin("b"), put(2), end("b", true)]));
    let (status, message, out) = run.exit(0);
    assert!(status == 2 && message.contains("kept in .recording"), "{message}");
    assert_eq!(std::fs::read_to_string(out.path().join(".recording")).unwrap().lines().count(), 2);
    assert!(out.path().join("b.ndjson").exists());
}
