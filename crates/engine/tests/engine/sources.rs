//! Spans, log records and log lines on their way to being events, and redaction.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use prost::Message;
use serde_json::{Value as Json, json};
use telltale_core::event::decode;
use telltale_engine::{Bundle, Replay};
use telltale_sources::otlp::{Encoding, Signal};
use telltale_sources::{LogReader, Record, RedactionKey, otlp};

use crate::{compile, replay, verdicts, yaml};

const SECRET: &str = "4111-1111";

fn bundle(events: &str) -> Bundle {
    let rules =
        json!([{"ops": ["put"], "update": ["state.v = args.v"]}, {"ops": ["get"], "assert": "args.v == state.v"}]);
    compile(json!({"events": yaml(events), "rules": rules})).unwrap()
}

/// An event, an error's text, or null.
fn mapped(bundle: &Bundle, record: &Record) -> Json {
    let mapped = bundle.checkers[0].ingest.map(record, &RedactionKey::default(), &mut Default::default());
    mapped.map_or(Json::Null, |mapped| {
        mapped.event.map_or_else(|cause| cause.to_string().into(), |event| event.to_json())
    })
}

fn records(signal: Signal, encoding: Encoding, request: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    otlp::read(signal, encoding, request, |record| records.push(record.unwrap())).unwrap();
    records
}

fn line(text: &str) -> Record {
    Record::of_line(&"logs/app.log".into(), &LogReader::default().read(1, text.as_bytes()).unwrap().unwrap())
}

fn span(attributes: Json) -> Record {
    let pairs =
        attributes.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}));
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "put", "attributes": pairs.collect::<Json>()}]}]}]});
    records(Signal::Traces, Encoding::Json, request.to_string().as_bytes()).remove(0)
}

fn pair(key: &str, value: Any) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

#[test]
fn a_span_is_the_same_in_protobuf_and_in_json() {
    let list = Any::ArrayValue(ArrayValue { values: vec![AnyValue { value: Some(Any::BoolValue(true)) }] });
    let span = Span {
        trace_id: vec![0xAB; 16],
        span_id: vec![1; 8],
        name: "SET".into(),
        kind: 3,
        start_time_unix_nano: 1_700_000_000_000_000_001,
        end_time_unix_nano: 1_700_000_001_000_000_000,
        attributes: vec![
            pair("n", Any::IntValue(-i64::MAX)),
            pair("x", Any::DoubleValue(1.0)),
            pair("l", list),
            pair("b", Any::BytesValue(b"hi".into())),
        ],
        status: Some(Status { code: 2, message: "timed out".into() }),
        ..Span::default()
    };
    let scope = ScopeSpans {
        scope: Some(InstrumentationScope { name: "redis".into(), ..Default::default() }),
        spans: vec![span],
        ..Default::default()
    };
    let resource =
        Resource { attributes: vec![pair("service.name", Any::StringValue("orders".into()))], ..Default::default() };
    let request = ExportTraceServiceRequest {
        resource_spans: vec![ResourceSpans {
            resource: Some(resource),
            scope_spans: vec![scope],
            ..Default::default()
        }],
    };
    let in_json = json!({"resourceSpans": [{
        "scopeSpans": [{"scope": {"name": "redis"}, "unknown": 1, "spans": [{
            "traceId": "AB".repeat(16), "spanId": "01".repeat(8), "name": "SET", "kind": 3,
            "startTimeUnixNano": "1700000000000000001", "endTimeUnixNano": 1_700_000_001_000_000_000_u64,
            "attributes": [
                {"key": "n", "value": {"intValue": "-9223372036854775807"}}, {"key": "x", "value": {"doubleValue": 1}},
                {"key": "l", "value": {"arrayValue": {"values": [{"boolValue": true}]}}}, {"key": "b", "value": {"bytesValue": "aGk="}},
            ],
            "status": {"code": "STATUS_CODE_ERROR", "message": "timed out"},
        }]}],
        "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "orders"}}]},
    }]});
    let bundle = bundle(
        r#"sources:
        - {name: other, type: Spans, if: "span.attributes['absent'] == 1", event: {}}
        - name: redis
          type: Spans
          if: "span.scope.name == 'redis' && span.kind == 'client'"
          event: {args: "span.attributes", result: "span.attributes.reply", node: "span.resource['service.name']"}"#,
    );
    let expected = json!({
        "op": "SET", "args": {"n": -i64::MAX, "x": 1.0, "l": [true], "b": "hi"}, "outcome": "unknown", "node": "orders",
        "start": "2023-11-14T22:13:20.000000001Z", "end": "2023-11-14T22:13:21Z",
        "traceparent": format!("00-{}-{}-01", "ab".repeat(16), "01".repeat(8)),
    });
    for (encoding, request) in
        [(Encoding::Protobuf, request.encode_to_vec()), (Encoding::Json, in_json.to_string().into())]
    {
        assert_eq!(mapped(&bundle, &records(Signal::Traces, encoding, &request)[0]), expected, "{encoding:?}");
        assert!(otlp::read(Signal::Traces, encoding, &request[..request.len() - 1], drop).is_err());
    }
}

#[test]
fn a_log_record_with_a_json_body_is_mapped() {
    let body = Some(AnyValue { value: Some(Any::StringValue(r#"{"did":"put"}"#.into())) });
    let log = LogRecord {
        observed_time_unix_nano: 1_700_000_000_000_000_000,
        severity_text: "INFO".into(),
        body,
        ..Default::default()
    };
    let scope = ScopeLogs { log_records: vec![log], ..Default::default() };
    let request = ExportLogsServiceRequest {
        resource_logs: vec![ResourceLogs { scope_logs: vec![scope], ..Default::default() }],
    };
    let bundle = bundle(r#"sources: [{name: s, type: Logs, event: {op: "log.body.did", args: "[log.severity]"}}]"#);
    let event = mapped(&bundle, &records(Signal::Logs, Encoding::Protobuf, &request.encode_to_vec())[0]);
    assert_eq!(
        event,
        json!({"op": "put", "args": ["INFO"], "start": "2023-11-14T22:13:20Z", "end": "2023-11-14T22:13:20Z"})
    );
}

#[test]
fn telltale_attributes_need_no_mapping() {
    for (attributes, expected) in [
        (
            json!({"telltale.args.user.id": "7", "telltale.result": "[null]", "x": "y"}),
            json!({"op": "put", "args": {"user": {"id": "7"}}, "result": [null]}),
        ),
        (json!({"telltale.op": "get", "telltale.outcome": "FAIL"}), json!({"op": "get", "outcome": "fail"})),
        (json!({"telltale.checker": "a violation's own span", "http.route": "/"}), Json::Null),
    ] {
        assert_eq!(mapped(&bundle("{}"), &span(attributes)), expected);
    }
}

#[test]
fn a_log_line_is_mapped_passed_over_or_refused_with_its_cause() {
    let bundle = bundle(
        r#"sources:
        - {name: other, type: File, path: logs/other.log, event: {op: "'wrong'"}}
        - {name: s, type: File, path: "logs/*.log", if: "line.level > 1", event: {op: "line.msg", end: "line.?ts", result: "line.r"}}"#,
    );
    for (text, expected) in [
        (r#"{"level":2,"msg":"put","r":1}"#, json!({"op": "put", "result": 1})),
        (r#"{"level":1}"#, Json::Null),
        (r#"{"op":"put"}"#, Json::Null),
        (r#"{"level":2,"msg":"put"}"#, json!(r#"`event.result`: line has no "r""#)),
    ] {
        assert_eq!(mapped(&bundle, &line(text)), expected, "{text}");
    }
    assert!(mapped(&bundle, &line(r#"{"level":"high"}"#)).as_str().unwrap().starts_with("`if`"));
}

#[test]
fn a_damaged_line_is_refused_only_if_a_source_might_have_taken_it() {
    let bundle = bundle(r#"sources: [{name: s, type: File, path: logs/app.log, if: "line.level == 20"}]"#);
    for (text, cause) in [
        ("plain", None),
        ("{braces} in text {}", None),
        (r#"got {"level":1,"op":"a"} and {"op":"a"}"#, None),
        (r#"body: {"op":"a","lev"#, None),
        (r#"{"level":1,"ratio":nan}"#, None),
        (r#"{"level":1} ms"#, None),
        (r#"{"cut"#, Some("not valid JSON")),
        ("{", Some("not valid JSON")),
        (r#"{"op":"a","level":2"#, Some("not valid JSON")),
        (r#"{"level":1,"te{"level":20,"op":"a"}"#, Some("not valid JSON")),
        (r#"{"level":1}{"level":20,"op":"a"}"#, Some("not valid JSON")),
        (r#"INFO {a} {"level":20,"op":"a"} ms"#, Some("other text")),
        (r#"[{"level":20,"op":"a"}]"#, Some("other text")),
        (r#".{"level":20,"op":"a","cu"#, Some("other text")),
    ] {
        let said = mapped(&bundle, &line(text));
        assert!(cause.map_or(said.is_null(), |cause| said.to_string().contains(cause)), "{text}: {said}");
    }
}

#[test]
fn a_source_that_reads_only_dockers_own_fields_gets_dockers_object() {
    let bundle = bundle(r#"sources: [{name: s, type: File, path: logs/app.log, event: {op: "line.log.trim()"}}]"#);
    let event = mapped(&bundle, &line(r#"{"log":"ready\n","stream":"stdout","time":"2026-01-02T03:04:05Z"}"#));
    assert_eq!([&event["op"], &event["end"]], ["ready", "2026-01-02T03:04:05Z"]);
}

#[test]
fn redaction_neither_equates_nor_shows_what_was_not_captured() {
    let args = r#"{"u":{"telltale.uncaptured":"4111-1111"},"list":["<Card>"],"d":{"telltale.digest":"aa"},
        "same":{"telltale.digest":"aa"},"text":"a"}"#;
    let bundle = |assertion| compile(json!({"events": {"redact": ["args.*"]}, "rules": [{"assert": assertion}]}));
    let event = format!(r#"{{"op":"x","args":{args}}}"#);
    for (assertion, counts) in [
        ("args.u == args.text", [0, 0, 1, 0]),
        ("args.list == args.text", [0, 0, 1, 0]),
        ("args.d == args.text", [0, 0, 1, 0]),
        ("args.d != args.same", [0, 1, 0, 0]),
    ] {
        let summary = replay(&bundle(assertion).unwrap(), [&*event]);
        assert_eq!(verdicts(summary.checkers[0].counts), counts, "{assertion}");
        assert!(!format!("{:?}", summary.violations).contains(SECRET));
    }
}

#[test]
fn only_a_complete_source_feeds_state_and_what_another_would_have_set_is_a_gap() {
    for (complete, counts, unfed) in [(true, [1, 0, 0, 0], 0), (false, [0, 0, 1, 0], 1)] {
        let bundle = bundle(&format!("sources: [{{name: s, type: Spans, complete: {complete}}}]"));
        assert_eq!(bundle.warnings.iter().any(|warning| warning.to_string().contains("will not feed")), !complete);
        let mut replay = Replay::new(bundle.checkers.clone(), 1 << 20);
        replay.push(0, decode(br#"{"op":"put","args":{"v":"old"},"time":1}"#).unwrap());
        let put = span(json!({"telltale.args.v": "new", "telltale.end": "2"}));
        replay.push(
            0,
            bundle.checkers[0]
                .ingest
                .map(&put, &RedactionKey::default(), &mut Default::default())
                .unwrap()
                .event
                .unwrap(),
        );
        replay.push(0, decode(br#"{"op":"get","args":{"v":"new"},"time":3}"#).unwrap());
        let checker = replay.finish().checkers.remove(0);
        assert_eq!((verdicts(checker.counts), checker.unfed), (counts, unfed));
    }
}

#[test]
fn redacted_values_still_compare_and_are_in_no_evidence() {
    let event = |op: &str, v: Json| json!({"op": op, "args": {"v": v}, "session": SECRET}).to_string();
    let lines =
        [event("put", json!([SECRET, 1])), event("get", json!([SECRET, 1.0])), event("get", json!([SECRET, 2]))];
    let summary = replay(&bundle("redact: [args.v, session]"), lines.iter().map(String::as_str));
    let sample = format!("{:?}", summary.violations[0].1.sample());
    assert_eq!(verdicts(summary.checkers[0].counts), [1, 1, 0, 0]);
    assert!(sample.contains("redacted:") && !sample.contains(SECRET), "{sample}");
}

#[test]
fn no_mapping_gets_round_a_redaction() {
    let in_line = json!({"args": {"users": [{"card": SECRET}], "card.number": SECRET}, "card": SECRET}).to_string();
    let in_span = json!({"telltale.args": json!({"users": [{"card": SECRET}]}).to_string(), "telltale.args.card": SECRET, "pay.card": SECRET});
    for (source, record) in [
        (r#"type: File, path: logs/app.log, event: {op: "'x'", result: "line"}"#, line(&in_line)),
        (
            r#"type: File, path: logs/app.log, event: {op: "string(int(line.other))"}"#,
            line(&json!({"other": SECRET}).to_string()),
        ),
        (r#"type: File, path: logs/app.log, event: {op: "[line.other]"}"#, line(&json!({"other": SECRET}).to_string())),
        (r#"type: Spans, event: {result: "span"}"#, span(in_span)),
    ] {
        let bundle = bundle(&format!(
            "{{redact: [args.users.card, args.card, line.card, span.attributes.pay.card], sources: [{{name: s, {source}}}]}}"
        ));
        let shown = mapped(&bundle, &record);
        assert!(!shown.is_null() && !shown.to_string().contains(SECRET), "{shown}");
    }
}

#[test]
fn sources_and_redaction_are_in_the_revision_but_their_names_and_order_of_paths_are_not() {
    let revision = |events: &str| {
        let bundle = bundle(events);
        bundle.revision(&bundle.checkers[0])
    };
    let base = revision("{sources: [{name: a, type: Spans}], redact: [args.a, args.b]}");
    assert_eq!(
        base,
        revision("{sources: [{name: b, type: Spans, complete: false}], redact: [args.b, args.a], maxDelay: 10s}")
    );
    for other in [
        "{sources: [{name: a, type: Spans, complete: true}], redact: [args.a, args.b]}",
        "{sources: [{name: a, type: Spans}]}",
        "{sources: [{name: a, type: Spans, timeZone: UTC}], redact: [args.a, args.b]}",
    ] {
        assert_ne!(base, revision(other));
    }
}

#[test]
fn what_a_hash_cannot_tell_is_inconclusive() {
    for (assertion, counts) in [
        ("args.v == args.w", [1, 0, 0, 0]),
        ("args.v == args.other", [0, 1, 0, 0]),
        ("args.v == null", [0, 1, 0, 0]),
        ("[args.v, 1] == ['a', 2]", [0, 1, 0, 0]),
        ("args.v in ['b', args.w]", [1, 0, 0, 0]),
        ("args.v == 'a'", [0, 0, 1, 0]),
        ("{'k': args.v} == {'k': 'a'}", [0, 0, 1, 0]),
        ("args.v in ['a']", [0, 0, 1, 0]),
        ("'k/' + args.v == 'k/' + args.w", [1, 0, 0, 0]),
        ("'k/' + args.v == 'k/a'", [0, 0, 1, 0]),
        ("[args.v, args.other].max() == args.other", [0, 0, 1, 0]),
        ("size(args.v) == 1", [0, 0, 1, 0]),
        ("args.v < args.other", [0, 0, 1, 0]),
        ("args.v.matches('^a')", [0, 0, 1, 0]),
        ("args.v in {'a': true}", [0, 0, 1, 0]),
        ("'a' in {args.v: true}", [0, 0, 1, 0]),
        ("args.w in {args.v: true}", [1, 0, 0, 0]),
        ("args.other in {args.v: true}", [0, 1, 0, 0]),
        ("[args.v, 'b'].join('/') == 'a/b'", [0, 0, 1, 0]),
        ("'%s/b'.format([args.v]) == args.w + '/b'", [1, 0, 0, 0]),
        ("args.v + 1 == 2", [0, 0, 1, 0]),
        ("args.v.field == 1", [0, 0, 1, 0]),
    ] {
        let bundle = compile(json!({"events": {"redact": ["args.*"]}, "rules": [{"assert": assertion}]})).unwrap();
        let summary = replay(&bundle, [r#"{"op":"x","args":{"v":"a","w":"a","other":"b"}}"#]);
        assert_eq!(verdicts(summary.checkers[0].counts), counts, "{assertion}");
    }
}

#[test]
fn a_path_covers_an_attribute_however_its_name_is_split() {
    for (path, attribute) in [
        ("span.attributes.*.card", "pay.card"),
        ("span.attributes.pay.*", "pay.card"),
        ("span.attributes.telltale.args.card", "telltale.args.card"),
    ] {
        let bundle =
            bundle(&format!("{{redact: ['{path}'], sources: [{{name: s, type: Spans, event: {{result: span}}}}]}}"));
        let shown = mapped(&bundle, &span(json!({attribute: SECRET}))).to_string();
        assert!(shown.contains("redacted:") && !shown.contains(SECRET), "{path}: {shown}");
    }
}

#[test]
fn a_misspelt_redaction_gets_a_warning() {
    for (path, warns) in [("args.crad", true), ("args.card", false), ("args.password", false)] {
        let bundle =
            compile(json!({"events": {"redact": [path]}, "rules": [{"assert": "args.card == result.card"}]})).unwrap();
        assert_eq!(bundle.warnings.iter().any(|warning| warning.to_string().contains("did you mean `card`")), warns);
    }
}

#[test]
fn text_that_only_looks_redacted_and_numbers_past_64_bits_are_not_misread() {
    let wide = "1267650600228229401496703205377";
    let line = format!(
        r#"{{"op":"x","args":{{"text":"x redacted:{}","a":{wide},"same":{wide},"next":1267650600228229401496703205378}}}}"#,
        "0".repeat(32)
    );
    for (assertion, counts) in [
        ("size(args.text) < 10", [0, 1, 0, 0]),
        ("args.a == args.same", [1, 0, 0, 0]),
        ("args.a == args.next", [0, 1, 0, 0]),
        ("args.a == 1", [0, 1, 0, 0]),
        ("args.a < args.next", [0, 0, 1, 0]),
    ] {
        let bundle = compile(json!({"rules": [{"assert": assertion}]})).unwrap();
        assert_eq!(verdicts(replay(&bundle, [&*line]).checkers[0].counts), counts, "{assertion}");
    }
}

#[test]
fn an_error_in_a_condition_is_never_taken_for_a_missing_field() {
    let bundle = bundle(r#"sources: [{name: s, type: File, path: logs/app.log, if: "int(line.code) < 300"}]"#);
    let error = mapped(&bundle, &line(r#"{"op":"put","code":"reply has no code"}"#));
    assert!(error.as_str().unwrap().starts_with("`if`: cannot convert"), "{error}");
    assert_eq!(mapped(&bundle, &line(r#"{"op":"put","ratio":NaN}"#)), Json::Null);
}

#[test]
fn a_record_that_would_take_too_much_memory_costs_only_itself() {
    let crowded = Span { events: vec![Default::default(); 200_000], ..Span::default() };
    let spans = vec![crowded, Span { name: "next".into(), ..Span::default() }];
    let scope_spans = vec![ScopeSpans { spans, ..Default::default() }];
    let request =
        ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { scope_spans, ..Default::default() }] };
    let in_json = json!({"resourceSpans": [{"scopeSpans": [{"spans": [{"events": vec![json!({}); 200_000]}, {"name": "next"}]}]}]});
    for (encoding, request) in
        [(Encoding::Protobuf, request.encode_to_vec()), (Encoding::Json, in_json.to_string().into())]
    {
        let mut read = Vec::new();
        otlp::read(Signal::Traces, encoding, &request, |record| read.push(record.err().map(|cause| cause.to_string())))
            .unwrap();
        assert_eq!(read, [Some("too many values in one event".into()), None], "{encoding:?}");
    }
}
