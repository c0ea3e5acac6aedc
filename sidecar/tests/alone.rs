//! The sidecar as a process, with a bundle file.
#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

const VIOLATIONS: &str = r#"telltale_violations_total{bundle="b",bundle_namespace="default",checker="c",mode="alerting",severity="warning"}"#;
const PUT: &str = r#"{"op":"put","args":{"value":1}}"#;
const WRONG_GET: &str = r#"{"op":"get","args":{"value":2}}"#;

fn register() -> Json {
    json!([{"ops": ["put"], "update": ["state.value = args.value"]}, {"ops": ["get"], "assert": "args.value == state.value"}])
}

fn write_bundle(folder: &TempDir, checkers: Json) {
    let spec = json!({"workload": {"selector": {"matchLabels": {"a": "b"}}}, "checkers": checkers});
    let bundle = json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": {"name": "b"}, "spec": spec});
    std::fs::write(folder.path().join("bundle.yaml"), bundle.to_string()).unwrap();
}

fn command(folder: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_telltale-sidecar"));
    command.env_clear().current_dir(folder).args(["--bundle", "bundle.yaml", "--socket", "events.sock"]);
    command
}

struct Sidecar {
    process: Child,
    folder: TempDir,
    url: String,
}

impl Sidecar {
    fn start(rules: Json, args: &[&str]) -> Sidecar {
        let folder = TempDir::new().unwrap();
        write_bundle(&folder, json!([{"name": "c", "rules": rules}]));
        let mut process =
            command(&folder).args(["--listen", "127.0.0.1:0"]).args(args).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = log.find_map(|line| Some(line.split_once("taking events on ")?.1.to_owned())).unwrap();
        std::thread::spawn(|| log.for_each(drop));
        let sidecar = Sidecar { process, folder, url };
        sidecar.await_metric("telltale_checkers_loaded", 1);
        sidecar
    }

    fn post(&self, body: &str) -> (u16, Json) {
        let request = ureq::post(format!("{}/v1/events", self.url)).config().http_status_as_error(false).build();
        let mut response = request.send(body).unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap())
    }

    fn connect(&self) -> UnixStream {
        UnixStream::connect(self.folder.path().join("events.sock")).unwrap()
    }

    fn metric(&self, series: &str) -> Option<u64> {
        let text = ureq::get(format!("{}/metrics", self.url)).call().unwrap().body_mut().read_to_string().unwrap();
        text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    fn await_metric(&self, series: &str, value: u64) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.metric(series) != Some(value) {
            assert!(Instant::now() < deadline, "{series} is {:?}, not {value}", self.metric(series));
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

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
fn closing_the_socket_ends_its_sessions() {
    let sidecar = Sidecar::start(json!([{"ops": ["telltale.exit"], "assert": "session != 's'"}]), &[]);
    write!(sidecar.connect(), r#"{{"op":"a","session":"s"}}"#).unwrap();
    sidecar.await_metric(VIOLATIONS, 1);
    assert_eq!(sidecar.metric(r#"telltale_events_total{source="socket"}"#), Some(1));
}

#[test]
fn checkers_change_with_no_restart_and_a_bad_edit_changes_nothing() {
    let sidecar = Sidecar::start(register(), &[]);
    sidecar.post(PUT);
    write_bundle(&sidecar.folder, json!([{"name": "c", "rules": [{"assert": "("}]}]));
    sidecar.await_metric("telltale_checkers_current", 0);
    write_bundle(
        &sidecar.folder,
        json!([{"name": "c", "rules": register()}, {"name": "d", "rules": [{"assert": "false"}]}]),
    );
    sidecar.await_metric("telltale_checkers_loaded", 2);
    sidecar.post(WRONG_GET);
    sidecar.await_metric(VIOLATIONS, 1);
    sidecar.await_metric(&VIOLATIONS.replace(r#""c""#, r#""d""#), 1);
}

#[test]
fn a_costly_checker_sheds_events_and_never_holds_up_the_sender() {
    let slow = "args.l.all(a, args.l.all(b, args.l.all(c, args.l.all(d, args.l.all(e, args.l.all(f, true))))))";
    let sidecar = Sidecar::start(json!([{"assert": slow}]), &["--memory-budget", "1Mi"]);
    // Checking them all would take hours, so returning at all shows that the sender did not wait for it.
    let (_, receipt) = sidecar.post(&"{\"op\":\"a\",\"args\":{\"l\":[0,1,2,3,4,5,6,7,8,9]}}\n".repeat(30_000));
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
    sidecar.post(&[traced(PUT, "01"), traced(WRONG_GET, "02")].join("\n"));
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
fn a_hole_withdraws_the_violation_that_it_may_explain() {
    let sidecar = Sidecar::start(register(), &[]);
    sidecar.post(&[PUT, r#"{"op":"tick","session":"w","seq":1}"#, WRONG_GET].join("\n"));
    sidecar.await_metric(VIOLATIONS, 1);
    sidecar.post(r#"{"op":"tick","session":"w","seq":3}"#);
    sidecar.await_metric(&VIOLATIONS.replace("_total", "_withdrawn_total"), 1);
}
