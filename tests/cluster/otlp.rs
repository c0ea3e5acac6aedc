//! Events from telemetry that an application has already: the spans of examples/otel, and a log file.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value as Json, json};

use crate::harness::*;

/// At three spans each, more than the SDK sends in one batch, and fewer than its queue holds.
const VISITS: u64 = 300;
/// Part of every value that the applications handle.
const SECRET: &str = "@example.com";
const STATEFUL: &str = "reads-see-the-last-write";

fn example(here: Namespace, file: &str) -> Json {
    let manifest = std::fs::read_to_string(format!("{ROOT}/examples/otel/{file}")).unwrap();
    serde_json::from_str(&here.try_run("create --dry-run=client --output=json --filename=-", &manifest).unwrap())
        .unwrap()
}

fn example_bundle(here: Namespace) -> Json {
    let mut bundle = example(here, "bundle.yaml");
    bundle["metadata"]["name"] = "test".into();
    // A violation waits this long, and a stall of the busy machine meanwhile would make it inconclusive.
    bundle["spec"]["events"]["maxDuration"] = "2s".into();
    bundle
}

fn redacting(name: &'static str, paths: &str) -> Namespace {
    let here = Namespace::opted_in(name);
    here.run(&format!("annotate namespace {name} telltale.dev/redact={paths}"));
    here
}

/// Starts the example as the pod `app`, and the collector that it names.
fn start_store(here: Namespace, bundle: &Json, protocol: &str, port: u16) {
    let mut app = pod("app");
    let template = example(here, "workload.yaml")["spec"]["template"].take();
    (app["metadata"], app["spec"]) = (template["metadata"].clone(), template["spec"].clone());
    app["metadata"]["name"] = "app".into();
    app["spec"]["containers"][0]["env"] = json!([
        {"name": "OTEL_EXPORTER_OTLP_PROTOCOL", "value": protocol},
        {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": format!("http://collector:{port}")},
    ]);

    let metadata = json!({"name": "collector", "labels": {"app": "collector"}});
    let mut collector = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    let container = &mut collector["spec"]["containers"][0];
    container["command"] = json!(["python", "-c", include_str!("collector.py")]);
    container["readinessProbe"]["tcpSocket"]["port"] = port.into();
    let service = json!({"selector": metadata["labels"], "ports": [{"port": port}]});
    here.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}));
    here.apply(&collector);

    here.serve(bundle);
    here.start_pod(&app);
    here.run("wait --for=condition=Ready --timeout=2m pod/collector");
    eventually("both checkers run", || metric(here, "telltale_checkers_loaded", "") == 2);
}

fn fetch(here: Namespace, port: u16, path: &str) -> String {
    here.run(&format!("get --raw /api/v1/namespaces/{}/pods/app:{port}/proxy/{path}", here.0))
}

/// Gives the spans that the store made for this request.
fn ask(here: Namespace, path: &str) -> Vec<Json> {
    serde_json::from_str(&fetch(here, 8080, path)).unwrap()
}

/// The sum of the sidecar's series of this name that have `label` in their labels.
fn metric(here: Namespace, name: &str, label: &str) -> u64 {
    let text = fetch(here, 24771, "metrics");
    let series = text.lines().filter(|line| line.starts_with(name) && line.contains(label));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

fn checks(here: Namespace, verdict: &str) -> u64 {
    metric(here, "telltale_checks_total", verdict)
}

/// Waits until the collector has just these spans, and gives what it printed.
fn await_collected(here: Namespace, spans: &[Json]) -> Vec<Json> {
    let ids = |spans: &[Json]| -> BTreeSet<_> {
        spans.iter().map(|span| (span["trace"].to_string(), span["span"].to_string())).collect()
    };
    until("the collector has every span", || {
        let log = here.run("logs collector");
        let got: Vec<Json> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        (ids(&got) == ids(spans)).then_some(got)
    })
}

/// What the chart's OTLP endpoint logged of the span in this trace.
fn await_violation_span(trace: &str) -> String {
    until("the violation's span arrives", || {
        let log = Namespace("telltale-demo-monitoring").run("logs deployment/otlp --since=5m");
        // A span's last attribute shows that all of them have been logged.
        log.split("\nSpan #").find(|span| span.contains(trace) && span.contains("telltale.partial")).map(Into::into)
    })
}

struct Tail(Child);

impl Tail {
    /// Returns once the sidecar is being watched.
    fn start(here: Namespace, limit: usize) -> Tail {
        let plugin = binaries().join("telltale");
        let mut command = Command::new("timeout");
        command.arg("150").arg(plugin).args(["tail", "app", "-n", here.0, "-o", "json", "--limit", &limit.to_string()]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
        assert!(said.contains("from now on"), "{said}");
        Tail(child)
    }

    /// Waits for it to reach its limit, and gives the lines that are events.
    fn events(self) -> Vec<Json> {
        let output = self.0.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        assert_redacted("the tail", &text);
        let lines = text.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
        lines.filter(|line| line["event"].is_object()).collect()
    }
}

#[track_caller]
fn assert_redacted(what: &str, text: &str) {
    assert!(text.contains("redacted:") && !text.contains(SECRET), "{what} should have only hashes: {text}");
}

/// Gives the one Finding, having looked for the secret wherever its violation is told of.
fn await_redacted_finding(here: Namespace, checker: &str) -> Json {
    let finding = until("a Finding has a sample", || {
        here.list("findings").into_iter().find(|finding| finding["status"]["samples"][0].is_object())
    });
    assert_eq!((&finding["spec"]["checker"], &finding["status"]["violations"]), (&json!(checker), &json!(1)));
    assert_redacted("the Finding", &finding.to_string());
    assert_redacted("the span", &await_violation_span(finding["status"]["samples"][0]["traceId"].as_str().unwrap()));
    let log = here.run("logs app --container=telltale");
    assert!(log.contains(checker) && !log.contains(SECRET), "{log}");
    finding
}

fn the_sdk_is_checked(here: Namespace, protocol: &str, port: u16) {
    start_store(here, &example_bundle(here), protocol, port);
    let mut spans = ask(here, &format!("visits/{VISITS}"));
    assert_eq!(spans.len() as u64, 3 * VISITS);
    eventually("each put and get is checked", || checks(here, "") >= 2 * VISITS);
    // A busy machine can stall the sidecar. That is a gap, which costs a read its verdict.
    let (passed, inconclusive) = (checks(here, "passed"), checks(here, "inconclusive"));
    assert_eq!((passed + inconclusive, checks(here, "")), (2 * VISITS, 2 * VISITS));
    assert!(inconclusive <= metric(here, "telltale_gaps_total", "stall"), "{inconclusive} are inconclusive");
    assert_eq!(metric(here, "telltale_events_dropped_total", "malformed"), 0);
    assert_eq!(here.list("findings").len(), 0);

    let tail = Tail::start(here, 10);
    let fault = ask(here, "fault");
    spans.extend(fault.iter().cloned().chain(ask(here, "visits/5")));
    let shown = tail.events();
    let [kept, lost, read] = [0, 1, 2].map(|index| &shown[index]["event"]);
    assert_eq!(shown[0]["source"], "store-calls");
    assert_eq!([&kept["op"], &lost["op"], &read["op"], &read["args"]["key"]], ["put", "put", "get", "user/0"]);
    assert_eq!(read["result"]["value"], kept["args"]["value"]);
    assert_ne!(read["result"]["value"], lost["args"]["value"]);

    let get = fault.iter().find(|span| span["name"] == "get").unwrap();
    assert_eq!(await_redacted_finding(here, STATEFUL)["status"]["traceIds"], json!([get["trace"]]));
    let child = await_violation_span(get["trace"].as_str().unwrap());
    let field = |name| child.lines().find_map(|line| line.trim().strip_prefix(name)?.rsplit(' ').next());
    assert_eq!(
        [field("Name"), field("Trace ID"), field("Parent ID")],
        [Some("telltale.violation"), get["trace"].as_str(), get["span"].as_str()]
    );

    let collected = await_collected(here, &spans);
    assert!(collected.iter().all(|span| span["protocol"] == protocol));
    let forwarded = collected.iter().find(|span| span["span"] == get["span"]).unwrap();
    assert_eq!(forwarded["store.value"], format!("address-{VISITS}{SECRET}"), "what is forwarded is not redacted");
    assert_eq!(checks(here, "violation"), 1);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn the_python_sdk_is_checked_over_grpc() {
    let _operator = shared();
    the_sdk_is_checked(redacting("otel-grpc", "span.attributes.store.value"), "grpc", 4317);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn the_python_sdk_is_checked_over_http() {
    let _operator = shared();
    the_sdk_is_checked(redacting("otel-http", "args.value,result.value"), "http/protobuf", 4318);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_source_that_is_not_complete_feeds_no_checker_with_state() {
    let _operator = shared();
    let here = Namespace::opted_in("otel-sampled");
    let mut bundle = example_bundle(here);
    bundle["spec"]["events"]["sources"][0].as_object_mut().unwrap().remove("complete").unwrap();
    start_store(here, &bundle, "http/protobuf", 4318);

    // Events are checked in order, so the fault has had its turn once the last put has.
    let spans = [ask(here, "fault"), ask(here, "visits/5")].concat();
    let puts = spans.iter().filter(|span| span["name"] == "put").count() as u64;
    eventually("the checker with no state passes each put", || checks(here, "passed") >= puts);
    assert_eq!(checks(here, ""), puts);
    await_collected(here, &spans);

    let blind = until("the bundle is Blind", || {
        Some(condition(&here.get("checkerbundle/test"), "Blind").clone()).filter(|blind| blind["status"] == "True")
    });
    assert_eq!(blind["message"], format!("{STATEFUL} in {} (Unfed)", here.0));
    let status = here.get(&format!("checkerrollout/test.{STATEFUL}"))["status"].to_string();
    assert!(status.contains("unless their source in spec.events.sources is `complete: true`"), "{status}");
    assert_eq!(here.list("findings").len(), 0);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_log_file_on_a_volume_is_checked() {
    let _operator = shared();
    let here = redacting("otel-file", "line.payer");
    let rules = json!([
        {"ops": ["ordered"], "update": ["state.payer = args.payer"]},
        {"ops": ["charged"], "assert": "args.payer == state.payer"},
    ]);
    let checker = json!({"name": "the-buyer-pays", "scope": "Pod", "key": "args.order", "rules": rules});
    let mut bundle = here.bundle(&[checker], here);
    bundle["spec"]["events"] = json!({"maxDuration": "1s", "sources": [{
        "name": "payments",
        "type": "File",
        "path": "logs/app.log",
        "complete": true,
        "if": "line.level == 'info'",
        "event": {"op": "line.msg", "args": "{'order': line.order, 'payer': line.payer}"},
    }]});
    here.serve(&bundle);
    let mut app = pod("app");
    app["metadata"]["annotations"] = json!({"telltale.dev/log-volumes": "logs"});
    app["spec"]["volumes"] = json!([{"name": "logs", "emptyDir": {}}]);
    app["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "logs", "mountPath": "/logs"}]);
    here.start_pod(&app);
    here.await_metric("telltale_checkers_loaded 1");

    let tail = Tail::start(here, 4);
    let lines = [("ordered", 1, "ada"), ("charged", 1, "ada"), ("ordered", 2, "ada"), ("charged", 2, "bob")];
    let lines = lines.map(|(msg, order, name)| {
        format!("{}\n", json!({"level": "info", "msg": msg, "order": order, "payer": format!("{name}{SECRET}")}))
    });
    here.shell("busybox cat >>/logs/app.log", &format!("Starting up\n{}", lines.concat())).unwrap();
    let first = &tail.events()[0];
    assert_eq!([&first["source"], &first["event"]["op"]], ["payments", "ordered"]);

    assert_eq!(await_redacted_finding(here, "the-buyer-pays")["status"]["samples"][0]["key"], "2");
    assert_eq!((checks(here, "passed"), checks(here, "")), (1, 2));
}
