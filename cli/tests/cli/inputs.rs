//! `check` gives the same answer however a file was saved, and reads the same sources as a sidecar.

use std::io::Write;
use std::process::Command;

use serde_json::{Value as Json, json};

const CASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/failures/nats-duplicate");

/// The report, and standard error.
fn check(bundle: &[u8], (name, events): (&str, &[u8]), flags: &[&str]) -> (Json, String) {
    let folder = tempfile::tempdir().unwrap();
    [("bundle.yaml", bundle), (name, events)]
        .iter()
        .for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_telltale"));
    let output =
        command.current_dir(&folder).args(["check", "bundle.yaml", name, "-o", "json"]).args(flags).output().unwrap();
    (serde_json::from_slice(&output.stdout).unwrap_or_default(), String::from_utf8(output.stderr).unwrap())
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{CASE}/{name}")).unwrap()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.replace('\n', "\r\n").encode_utf16().flat_map(unit).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn events_give_one_answer_however_they_are_saved() {
    let (bundle, clean) = (sample("bundle.yaml"), sample("bad.ndjson"));
    let expected = check(bundle.as_bytes(), ("events", clean.as_bytes()), &[]);
    assert_eq!(expected.0["checkers"][0]["violations"], 2);
    // By hand, since a parser would round the times.
    let pretty: Vec<_> = clean
        .lines()
        .map(|line| line.replace("{\"", "{\n  \"").replace(",\"", ",\n  \"").replace('}', "\n}"))
        .collect();
    for (name, events) in [
        ("a BOM, CRLF and blank lines", format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n").trim_end()).into_bytes()),
        ("UTF-16", utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes)),
        ("big-endian UTF-16", utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes)),
        ("one array", format!("[{}]", clean.trim_end().replace('\n', ",")).into()),
        ("pretty", pretty.join("\n").into()),
        ("a pretty array", format!("[\n{}\n]\n", pretty.join(",\n")).into()),
        ("run together", clean.replace('\n', "").into()),
        ("gzip of UTF-16", gzip(&utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes))),
        ("two gzips", [&clean[..999], &clean[999..]].map(|part| gzip(part.as_bytes())).concat()),
    ] {
        assert_eq!(check(bundle.as_bytes(), ("events", &events), &[]), expected, "{name}");
    }
    let (report, said) = check(bundle.as_bytes(), ("events", &gzip(clean.as_bytes())[..300]), &[]);
    assert!(report.is_null() && said.contains("cannot read events"), "{said}");
}

#[test]
fn a_bundle_gives_one_answer_however_it_is_saved() {
    let (clean, events) = (sample("bundle.yaml"), sample("bad.ndjson"));
    let expected = check(clean.as_bytes(), ("events", events.as_bytes()), &[]);
    let mut stored: Json = serde_saphyr::from_str(&clean).unwrap();
    stored["metadata"] =
        json!({"name": "b", "uid": "u", "generation": 2, "annotations": {"last-applied": "{\"a\":{\"b\":1}}"}});
    stored["status"] = json!({"observedGeneration": 2});
    let listed = serde_saphyr::to_string(&json!({"apiVersion": "v1", "kind": "List", "items": [stored]})).unwrap();
    for (name, bundle) in [
        ("UTF-16", utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes)),
        (
            "among others",
            format!("# A note\n---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: a}}\n---\n{clean}\n---\n")
                .into(),
        ),
        ("with an anchor", clean.replacen("{name: ", "{labels: {a: &name b}, namespace: *name, name: ", 1).into()),
        ("as kubectl prints it", listed.into()),
    ] {
        assert_eq!(check(&bundle, ("events", events.as_bytes()), &[]), expected, "{name}");
    }
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let bundle = sample("bundle.yaml");
    let events = sample("bad.ndjson");
    let latin1 = [b"# a\n# caf\xE9\n", bundle.as_bytes()].concat();
    for (bundle, events, cause) in [
        (bundle.clone().into(), utf16(&events, u16::to_le_bytes), "events: it is not UTF-8, and UTF-16 needs a byte"),
        (
            utf16(&bundle, u16::to_be_bytes),
            events.clone().into(),
            "bundle.yaml: it is not UTF-8, and UTF-16 needs a byte",
        ),
        (latin1, events.clone().into(), "line 2 is not UTF-8"),
    ] {
        let (report, said) = check(&bundle, ("events", &events), &[]);
        assert!(report.is_null() && said.contains(cause), "{said}");
    }
}

#[test]
fn a_file_far_out_of_order_says_so_and_can_be_sorted() {
    let (bundle, clean) = (sample("bundle.yaml"), sample("bad.ndjson"));
    let backwards = clean.lines().rev().collect::<Vec<_>>().join("\n");
    assert!(check(bundle.as_bytes(), ("events", backwards.as_bytes()), &[]).1.contains("--sort"));
    assert_eq!(
        check(bundle.as_bytes(), ("events", backwards.as_bytes()), &["--sort"]),
        check(bundle.as_bytes(), ("events", clean.as_bytes()), &[])
    );
}

#[test]
fn logs_and_otlp_files_go_through_the_bundles_sources() {
    let sources = json!([
        {"name": "log", "type": "File", "path": "logs/app*.log", "complete": true, "if": "has(line.v)", "event": {"op": "line.msg", "args": "line"}},
        {"name": "spans", "type": "Spans", "complete": true, "event": {"args": "span.attributes"}},
    ]);
    let rules =
        json!([{"ops": ["put"], "update": ["state.v = args.v"]}, {"ops": ["get"], "assert": "args.v == state.v"}]);
    let spec = json!({"workload": {"selector": {"matchLabels": {"a": "b"}}}, "events": {"sources": sources}, "checkers": [{"name": "c", "rules": rules}]});
    let bundle = json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": {"name": "b"}, "spec": spec});
    let log = "starting up\n{\"msg\":\"put\",\"v\":1}\n[WARN] slow\n{\"msg\":\"ready\"}\n{\"msg\":\"get\",\"v\":2}\n";
    let span = |name: &str, v: &str, end: &str| json!({"name": name, "endTimeUnixNano": end, "attributes": [{"key": "v", "value": {"intValue": v}}]});
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": [span("get", "2", "2000000000"), span("put", "1", "1000000000")]}]}]});
    for (name, file) in [("app-1.log", log.into()), ("saved.txt", log.into()), ("traces.json", format!("{request:#}"))]
    {
        let (report, said) = check(format!("{bundle:#}").as_bytes(), (name, file.as_bytes()), &[]);
        assert_eq!(
            [&report["events"], &report["rejected"], &report["checkers"][0]["violations"]],
            [2, 0, 1],
            "{name}: {said}"
        );
    }
}
