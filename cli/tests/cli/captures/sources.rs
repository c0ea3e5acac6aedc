//! Wire sources: their faults, and how they map HTTP.

use serde_json::{Value as Json, json};

use super::frames::Dialogue;
use super::{Run, telltale};

pub fn bundle(sources: &str, rule: &str) -> String {
    format!(
        "apiVersion: telltale.dev/v1alpha1\nkind: CheckerBundle\nmetadata: {{name: b}}\nspec:\n  \
         workload: {{selector: {{matchLabels: {{app: a}}}}}}\n  checkers: [{{name: c, rules: [{rule}]}}]\n  \
         events:\n    sources: {sources}\n"
    )
}

#[test]
fn lint_names_each_fault_of_a_source() {
    let http = "type: Wire, protocol: HTTP, port: 80";
    for (fields, status, said) in [
        ("type: Wire, protocol: Redis".into(), 0, ""),
        ("type: Wire".into(), 2, "protocol: a Wire source needs one"),
        ("type: Wire, protocol: Redis, port: 70000".into(), 2, "port: it must be"),
        ("type: Wire, protocol: HTTP, event: {op: request.method}".into(), 2, "port: it must be"),
        ("type: Wire, protocol: Etcd, if: 'true'".into(), 2, "only HTTP and GRPC are mapped"),
        ("type: Wire, protocol: NATS, complete: false".into(), 2, "a Wire source is complete"),
        ("type: Spans, port: 1".into(), 2, "only a Wire source has this"),
        ("type: Wire, protocol: Redis}, {name: b, type: Spans".into(), 2, "would each report an operation"),
        (
            "type: Wire, protocol: Redis}, {name: b, type: Wire, protocol: Etcd, port: 6379".into(),
            2,
            "another source reads",
        ),
        ("type: Wire, protocol: GRPC, port: 1, event: {op: request.method}".into(), 2, "GRPC needs them"),
        ("type: Wire, protocol: GRPC, port: 1, event: {op: request.method}, descriptors: '?'".into(), 2, "not base64"),
        (
            "type: Wire, protocol: GRPC, port: 1, event: {op: request.method}, descriptors: AAAA".into(),
            2,
            "descriptor set",
        ),
        (http.into(), 2, "event.op: it must be given"),
        (format!("{http}, event: {{op: request.methd}}"), 2, "a request has no field `methd`"),
        (format!("{http}, event: {{op: request.method, seq: '1'}}"), 2, "sets this itself"),
    ] as [(String, _, _); 15]
    {
        let run =
            telltale(&["lint", "@"], &[bundle(&format!("[{{name: a, {fields}}}]"), "{assert: args.ok}").as_bytes()]);
        assert!(run.status == status && run.said.contains(said), "{fields}: {}", run.said);
    }
}

/// Plays a POST that succeeds, a GET that gets an error, and a DELETE with no reply. Gives the events that they map to.
fn map(sources: &[&str], more: &str) -> (Vec<Json>, Run) {
    let source = |(index, fields)| format!("{{name: s{index}, type: Wire, protocol: HTTP, port: 80, {fields}}}");
    let sources = format!("[{}]{more}", sources.iter().enumerate().map(source).collect::<Vec<_>>().join(", "));
    let bundle = bundle(&sources, "{outcomes: [ok, fail, unknown], assert: 'op == \"\"'}");
    let json = "Content-Type: application/json\r\nContent-Length: 8\r\n\r\n";
    let mut dialogue = Dialogue::new(80, 1);
    dialogue.request(0, format!("POST /a HTTP/1.1\r\n{json}{{\"n\":\"\"}}"));
    dialogue.reply(0, format!("HTTP/1.1 201 Created\r\n{json}{{\"id\":7}}"));
    dialogue.request(0, "GET /b HTTP/1.1\r\n\r\n").reply(0, "HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n");
    dialogue.request(0, "DELETE /c HTTP/1.1\r\n\r\n");
    let run = telltale(&["check", "@", "@", "-o", "json"], &[bundle.as_bytes(), &dialogue.file()]);
    let violations = run.report["violations"].as_array().unwrap_or_else(|| panic!("{}", run.said)).iter();
    let events = violations.map(|violation| &violation["evidence"][0]);
    (events.map(|it| json!([it["op"], it["args"], it["outcome"], it["result"]])).collect(), run)
}

#[test]
fn the_first_source_that_takes_an_exchange_maps_it() {
    let post = "if: \"request.method == 'POST'\", event: {op: \"'add'\", args: request.body, result: response.body}";
    let (events, run) = map(&[post, "event: {op: request.method, result: response.body}"], "");
    let unknown = |op| json!([op, null, "unknown", null]);
    assert_eq!(events, [json!(["add", {"n": ""}, null, {"id": 7}]), unknown("GET"), unknown("DELETE")], "{}", run.said);
    let (events, run) = map(&[post], "\n    redact: [response.body.id]");
    assert!(events[0][3]["id"].as_str().unwrap().starts_with("redacted:"));
    assert!(run.said.contains("2 request(s) are taken by no source"), "{}", run.said);
}

#[test]
fn an_exchange_that_cannot_be_mapped_is_a_gap() {
    let (events, run) = map(&["event: {op: request.method, args: response.body}"], "");
    assert_eq!((events, &run.report["rejected"]), (vec![json!(["POST", {"id": 7}, null, null])], &json!(1)));
    assert!(run.said.contains("packet 6: ") && run.said.contains("1 request(s) with no reply"), "{}", run.said);
}
