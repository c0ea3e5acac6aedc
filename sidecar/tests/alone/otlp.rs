//! OTLP, with and without a collector behind the sidecar.

use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use tokio::sync::mpsc;

use crate::harness::*;

const GRPC: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");

fn stateless() -> Json {
    json!([{"assert": "args.card == args.same && op != 'bad'"}])
}

/// One span for each name. That named `broken` cannot be an event.
fn request(names: &[&str]) -> Vec<u8> {
    let pair = |key: &str, text: &str| KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(any_value::Value::StringValue(text.into())) }),
        ..KeyValue::default()
    };
    let span = |name: &&str| {
        let outcome = pair("telltale.outcome", if *name == "broken" { "maybe" } else { "ok" });
        let attributes = vec![outcome, pair("telltale.args.card", "4111"), pair("telltale.args.same", "4111")];
        Span { name: (*name).into(), attributes, ..Span::default() }
    };
    let scope_spans = vec![ScopeSpans { spans: names.iter().map(span).collect(), ..ScopeSpans::default() }];
    ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { scope_spans, ..ResourceSpans::default() }] }
        .encode_to_vec()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn framed(is_compressed: bool, message: &[u8]) -> Vec<u8> {
    [&[is_compressed.into()][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// The status, the headers with any trailers, and the body.
async fn post(sidecar: &Sidecar, path: &str, headers: &[(&str, &str)], body: Vec<u8>) -> (u16, HeaderMap, Bytes) {
    let client = Client::builder(TokioExecutor::new()).http2_only(path == GRPC).build_http();
    let request = headers
        .iter()
        .fold(Request::post(format!("{}{path}", sidecar.url)), |request, (name, value)| request.header(*name, *value));
    let (mut head, body) =
        client.request(request.body(Full::new(Bytes::from(body))).unwrap()).await.unwrap().into_parts();
    let body = body.collect().await.unwrap();
    head.headers.extend(body.trailers().cloned().unwrap_or_default());
    (head.status.as_u16(), head.headers, body.to_bytes())
}

#[tokio::test]
async fn each_protocol_is_checked_once_and_told_what_was_rejected() {
    let sidecar = Sidecar::start(stateless(), &[]);
    let rejected = |reply: &[u8]| {
        ExportTraceServiceResponse::decode(reply).unwrap().partial_success.map(|partial| partial.rejected_spans)
    };
    for _retry in 0..2 {
        let (status, _, reply) =
            post(&sidecar, "/v1/traces", &[PROTOBUF, ("content-encoding", "gzip")], gzip(&request(&["a", "broken"])))
                .await;
        assert_eq!((status, rejected(&reply)), (200, Some(1)));
    }
    let grpc = [("content-type", "application/grpc"), ("grpc-encoding", "gzip")];
    let (_, headers, reply) = post(&sidecar, GRPC, &grpc, framed(true, &gzip(&request(&["b"])))).await;
    assert_eq!((headers["grpc-status"].as_bytes(), rejected(&reply[5..])), (&b"0"[..], None));
    let log = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [
        {"eventName": "bad", "attributes": [{"key": "telltale.args", "value": {"stringValue": r#"{"card":1,"same":1}"#}}]},
        {"attributes": [{"key": "telltale.args", "value": {"stringValue": "{cut"}}]},
    ]}]}]});
    let (_, _, reply) =
        post(&sidecar, "/v1/logs", &[("content-type", "application/json")], log.to_string().into()).await;
    assert_eq!(serde_json::from_slice::<Json>(&reply).unwrap()["partialSuccess"]["rejectedLogRecords"], "1");
    sidecar.await_metric(VIOLATIONS, 1);
    assert_eq!(sidecar.metric(PASSED), Some(2));
}

#[tokio::test]
async fn what_is_past_a_limit_or_unreadable_is_refused_with_its_cause() {
    let sidecar = Sidecar::start(stateless(), &[]);
    let bomb = gzip(&vec![b' '; 9 << 20]);
    for (path, header, body, expected, cause) in [
        ("/v1/traces", ("content-encoding", "gzip"), bomb.clone(), 413, "once decompressed"),
        ("/v1/events", ("content-encoding", "gzip"), bomb, 413, "once decompressed"),
        ("/v1/traces", ("content-encoding", "br"), Vec::new(), 415, "only gzip"),
        ("/v1/traces", ("accept", "*/*"), b"\x0a\x7f".into(), 400, "not a valid OTLP"),
    ] {
        let (status, _, reply) = post(&sidecar, path, &[PROTOBUF, header], body).await;
        assert!(status == expected && String::from_utf8_lossy(&reply).contains(cause), "{path}: {status} {reply:?}");
    }
    let (_, headers, _) = post(&sidecar, GRPC, &[("content-type", "application/grpc")], vec![0]).await;
    assert_eq!(headers["grpc-status"], "3");
}

/// It wants a client certificate, passes on what it gets, and answers with a status of its own.
async fn collector(folder: &TempDir) -> (String, mpsc::UnboundedReceiver<(String, HeaderMap, Bytes)>) {
    let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    std::fs::write(folder.path().join("tls.crt"), own.cert.pem()).unwrap();
    std::fs::write(folder.path().join("tls.key"), own.signing_key.serialize_pem()).unwrap();
    let (mut roots, provider) = (rustls::RootCertStore::empty(), telltale_protocol::tls_provider());
    roots.add(own.cert.der().clone()).unwrap();
    let clients =
        rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let mut tls = tls.with_client_cert_verifier(clients).with_single_cert(vec![own.cert.der().clone()], key).unwrap();
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let (tls, listener) =
        (tokio_rustls::TlsAcceptor::from(Arc::new(tls)), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (url, (seen, requests)) =
        (format!("https://localhost:{}/otlp", listener.local_addr().unwrap().port()), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (stream, seen) = (TokioIo::new(tls.accept(stream).await.unwrap()), seen.clone());
            let answer = hyper::service::service_fn(move |request: Request<hyper::body::Incoming>| {
                let (seen, (head, body)) = (seen.clone(), request.into_parts());
                async move {
                    seen.send((head.uri.path().to_owned(), head.headers, body.collect().await.unwrap().to_bytes()))
                        .unwrap();
                    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 8.into())]);
                    Response::builder().status(202).body(
                        Full::new(Bytes::from("its own reply")).with_trailers(std::future::ready(Some(Ok(trailers)))),
                    )
                }
            });
            tokio::spawn(async move {
                hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
                    .serve_connection(stream, answer)
                    .await
            });
        }
    });
    (url, requests)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_collector_gets_everything_unchanged_even_what_cannot_be_checked() {
    let folder = TempDir::new().unwrap();
    let (url, mut requests) = collector(&folder).await;
    let flags = format!(
        "--forward-endpoint={url} --forward-certificate=tls.crt --forward-client-certificate=tls.crt --forward-client-key=tls.key"
    );
    let sidecar = Sidecar::start_in(folder, stateless(), &json!({}), &flags.split(' ').collect::<Vec<_>>());
    for (path, content_type, body, arrives_at) in [
        ("/v1/traces", PROTOBUF.1, request(&["a"]), "/otlp/v1/traces"),
        (GRPC, "application/grpc", framed(false, &request(&["b"])), GRPC),
        ("/v1/metrics", PROTOBUF.1, b"metrics".into(), "/otlp/v1/metrics"),
        ("/v1/logs", PROTOBUF.1, b"not protobuf".into(), "/otlp/v1/logs"),
        ("/v1/traces", PROTOBUF.1, vec![7; 9 << 20], "/otlp/v1/traces"),
    ] {
        let (status, headers, reply) =
            post(&sidecar, path, &[("content-type", content_type), ("api-key", "secret")], body.clone()).await;
        assert_eq!((status, &reply[..]), (202, &b"its own reply"[..]), "{path}");
        assert!(path != GRPC || headers["grpc-status"] == "8");
        let (path, headers, got) = requests.recv().await.unwrap();
        assert!(path == arrives_at && headers["api-key"] == "secret" && got == body, "{path}");
    }
    sidecar.await_metric(PASSED, 2);
    sidecar.await_metric(r#"telltale_events_dropped_total{reason="too_large"}"#, 1);
}

#[tokio::test]
async fn a_collector_that_is_down_gets_a_retry_and_the_tail_shows_no_redacted_value() {
    // It takes connections, and speaks no TLS.
    let mute = Sidecar::start(stateless(), &[]);
    let flag = format!("--forward-endpoint={}", mute.url.replace("http", "https"));
    let sidecar = Sidecar::start_in(TempDir::new().unwrap(), stateless(), &json!({"redact": ["args.*"]}), &[&flag]);
    let tail = ureq::get(format!("{}/v1/tail", sidecar.url)).call().unwrap().into_body().into_reader();
    let (status, headers, _) = post(&sidecar, "/v1/traces", &[PROTOBUF], request(&["a", "broken"])).await;
    assert!(status == 503 && headers.contains_key("retry-after"));
    let shown: Vec<_> = BufReader::new(tail).lines().take(2).map(Result::unwrap).collect();
    assert!(shown[0].contains(r#""card":"redacted:"#) && shown[1].contains("`outcome` must be"), "{shown:?}");
    assert!(!shown[0].contains(r#""4111""#));
    sidecar.await_metric(PASSED, 1);
}
