//! Takes spans to the collector, and counts each one that does not get there.
//!
//! The SDK's exporter keeps to OTLP's rules: it tries again after a 429, 502, 503 or 504 or with no reply, waits out a
//! Retry-After of up to 30 s, and never repeats a partial success. It counts nothing that it drops.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanExporter};
use prometheus_client::metrics::counter::Counter;
use prost::Message;
use telltale_protocol::Mode;

use crate::common::metrics::Metrics;

const MAX_WAITING: usize = 512;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For one batch, with all its attempts.
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);
/// The pauses double, and add up to 16 s: enough for a collector to restart.
const RETRIES: usize = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const MAX_REPLY_BYTES: u64 = 64 * 1024;

/// Counts the spans in the SDK's queue. A span that is reserved here first is never dropped there.
#[derive(Clone, Debug, Default)]
pub struct Backlog(Arc<AtomicUsize>);

impl Backlog {
    /// Half of the queue is kept for checkers that page.
    pub fn try_reserve(&self, mode: Mode) -> bool {
        let limit = if mode == Mode::Alerting { MAX_WAITING } else { MAX_WAITING / 2 };
        self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, |taken| (taken < limit).then_some(taken + 1)).is_ok()
    }
}

pub fn processor(url: String, backlog: Backlog, metrics: &Metrics) -> Result<BatchSpanProcessor> {
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(telltale_protocol::tls_provider());
    let config = ureq::Agent::config_builder().timeout_global(Some(REQUEST_TIMEOUT)).http_status_as_error(false);
    let failures = metrics.span_exports_failed.clone();
    let lost = metrics.spans_throttled.clone();
    let client = Client { agent: config.tls_config(tls.build()).build().into(), failures, lost: lost.clone() };
    let retries = RetryPolicy::recommended()
        .with_max_retries(RETRIES)
        .with_initial_delay(FIRST_PAUSE)
        .with_max_delay(LONGEST_PAUSE);
    let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client).with_endpoint(url);
    let otlp = otlp.with_retry_policy(retries).with_timeout(BATCH_TIMEOUT).build().context("cannot set up OTLP")?;
    let batches =
        BatchConfigBuilder::default().with_scheduled_delay(Duration::from_secs(1)).with_max_queue_size(MAX_WAITING);
    Ok(BatchSpanProcessor::builder(Exporter { otlp, backlog, lost }).with_batch_config(batches.build()).build())
}

#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    backlog: Backlog,
    lost: Counter,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        self.backlog.0.fetch_sub(spans, Ordering::AcqRel);
        self.otlp.export(batch).await.inspect_err(|_| _ = self.lost.inc_by(spans as u64))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

/// The exporter has a thread of its own, so it may block. Its usual client needs root certificates on disk, which the
/// image does not have.
#[derive(Debug)]
struct Client {
    agent: ureq::Agent,
    failures: Counter,
    lost: Counter,
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) =
            self.agent.run(request.map(Vec::from)).inspect_err(|_| _ = self.failures.inc())?.into_parts();
        // The status alone decides. An error here would have the batch sent again, even after a 200.
        let body = body.with_config().limit(MAX_REPLY_BYTES).read_to_vec().unwrap_or_default();
        if head.status.is_success() {
            self.lost.inc_by(rejected_spans(&body).into());
        } else {
            self.failures.inc();
        }
        Ok(Response::from_parts(head, body.into()))
    }
}

/// A reply that is no partial success, or whose count no batch could reach, rejects none.
fn rejected_spans(reply: &[u8]) -> u16 {
    let partial_success = ExportTraceServiceResponse::decode(reply).ok().and_then(|reply| reply.partial_success);
    partial_success.and_then(|partial| partial.rejected_spans.try_into().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use axum::http::StatusCode;
    use opentelemetry::trace::{Tracer, TracerProvider};
    use opentelemetry_proto::tonic::collector::trace::v1::ExportTracePartialSuccess;
    use opentelemetry_sdk::trace::SdkTracerProvider;
    use parking_lot::Mutex;

    use super::*;

    fn partial_success(rejected_spans: i64) -> Vec<u8> {
        let partial_success = Some(ExportTracePartialSuccess { rejected_spans, error_message: "why ".repeat(50) });
        ExportTraceServiceResponse { partial_success }.encode_to_vec()
    }

    #[test]
    fn the_backlog_is_bounded_and_shadow_leaves_room() {
        let backlog = Backlog::default();
        let fill = |mode| (0..2 * MAX_WAITING).filter(|_| backlog.try_reserve(mode)).count();
        assert_eq!([fill(Mode::Shadow), fill(Mode::Alerting)], [MAX_WAITING / 2; 2]);
    }

    #[test]
    fn only_a_partial_success_has_rejected_spans() {
        let replies = [partial_success(300), partial_success(0), Vec::new(), b"\n<html>".into(), b"\n\xff".into()];
        assert_eq!(replies.map(|reply| rejected_spans(&reply)), [300, 0, 0, 0, 0]);
    }

    #[test]
    fn only_what_otlp_allows_is_sent_again_and_what_is_lost_is_counted() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let long = vec![0; 2 * MAX_REPLY_BYTES as usize];
        for (status, retry_after, body, requests, lost) in [
            (429, 1, Vec::new(), 2, 0),
            (502, 0, Vec::new(), 2, 0),
            (503, 0, Vec::new(), 2, 0),
            (504, 0, Vec::new(), 2, 0),
            (500, 0, Vec::new(), 1, 1),
            (400, 0, long.clone(), 1, 1),
            (200, 0, long, 1, 0),
            (200, 0, partial_success(1), 1, 1),
        ] {
            let arrivals = Arc::new(Mutex::new(Vec::new()));
            let seen = arrivals.clone();
            let collector = axum::Router::new().fallback(move |_request: Bytes| {
                let mut seen = seen.lock();
                seen.push(Instant::now());
                let (status, body) = if seen.len() == 1 { (status, body.clone()) } else { (200, Vec::new()) };
                let headers = [("retry-after", format!("{retry_after}"))];
                std::future::ready((StatusCode::from_u16(status).unwrap(), headers, body))
            });
            let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
            let url = format!("http://{}/v1/traces", listener.local_addr().unwrap());
            runtime.spawn(async { axum::serve(listener, collector).await });

            let backlog = Backlog::default();
            let metrics = Metrics::default();
            let processor = processor(url, backlog.clone(), &metrics).unwrap();
            let provider = SdkTracerProvider::builder().with_span_processor(processor).build();
            assert!(backlog.try_reserve(Mode::Shadow));
            drop(provider.tracer("test").start("span"));
            provider.shutdown_with_timeout(BATCH_TIMEOUT).unwrap();

            let arrivals = arrivals.lock();
            let waiting = backlog.0.load(Ordering::Acquire);
            assert_eq!((arrivals.len(), metrics.spans_throttled.get(), waiting), (requests, lost, 0), "{status}");
            assert!(arrivals[requests - 1] - arrivals[0] >= Duration::from_secs(retry_after));
        }
    }
}
