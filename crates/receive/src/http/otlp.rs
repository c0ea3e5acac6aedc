//! OTLP over gRPC and HTTP. In front of a collector, the reply is the collector's, and checking never holds it up.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use hashlink::LruCache;
use parking_lot::Mutex;
use telltale_sources::otlp::{self, Encoding, Signal};

use super::body::{BodyBudget, decompress};
use super::forward::{Forwarder, Service};
use super::replies::{OtlpProtocol, PartialSuccess};
use crate::clock;
use crate::input::{CONNECTIONLESS, Data, Input, Origin, OtlpRequest};
use crate::loss::{InputLoss, LossCause, RequestError};
use crate::source::{Backpressure, Output};

const REMEMBERED_REQUESTS: usize = 1024;

pub struct OtlpEndpoint {
    output: Arc<dyn Output>,
    bodies: Arc<BodyBudget>,
    forwarder: Option<Forwarder>,
    /// The hashes of recent requests, to recognize a retry.
    recent: Mutex<LruCache<u64, ()>>,
    hasher: RandomState,
}

/// Whose reply the client gets. Records are validated here only for a reply of our own.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Responder {
    Telltale,
    Collector,
}

/// Handles every path but Telltale's own.
pub async fn handle(State(endpoint): State<Arc<OtlpEndpoint>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let service = Service::of_path(head.uri.path());
    let signal = service.signal().filter(|_| head.method == Method::POST);
    let protocol = OtlpProtocol::of(&head.headers).unwrap_or(OtlpProtocol::Http(Encoding::Json));

    if let Some(forwarder) = &endpoint.forwarder
        && let Some(url) = forwarder.url_for(service, &head)
    {
        let body = match signal {
            Some(signal) => endpoint.clone().receive_copy(signal, head.headers.clone(), body).await,
            None => body,
        };
        return forwarder.send(url, head, body).await.unwrap_or_else(|cause| {
            protocol.unavailable(&format!("Telltale's sidecar cannot reach the collector: {cause:#}"))
        });
    }
    if service == Service::Other || head.method != Method::POST {
        return protocol.not_found();
    }
    let buffered = endpoint.bodies.buffer(body).await;
    let received = match signal {
        Some(signal) => endpoint.receive(signal, head.headers, buffered.whole(), Responder::Telltale).await,
        // Metrics are of no use here, and refusing them would fill the application's log.
        None => Ok(None),
    };
    match received {
        Ok(partial) => protocol.success(signal, partial),
        Err(error) => protocol.refusal(&error),
    }
}

impl OtlpEndpoint {
    pub fn new(output: Arc<dyn Output>, bodies: Arc<BodyBudget>, forwarder: Option<Forwarder>) -> OtlpEndpoint {
        let recent = Mutex::new(LruCache::new(REMEMBERED_REQUESTS));
        OtlpEndpoint { output, bodies, forwarder, recent, hasher: RandomState::new() }
    }

    /// Receives a copy of the request in the background, and gives the body back to be forwarded.
    async fn receive_copy(self: Arc<Self>, signal: Signal, headers: HeaderMap, body: Body) -> Body {
        let mut buffered = self.bodies.buffer(body).await;
        let permit = buffered.permit.take();
        let receiving = self.receive(signal, headers, buffered.whole(), Responder::Collector);
        tokio::spawn(async move {
            drop(receiving.await);
            drop(permit);
        });
        buffered.into_body()
    }

    /// Sends the request to the output from a blocking thread, or reports its loss.
    async fn receive(
        self: Arc<Self>,
        signal: Signal,
        headers: HeaderMap,
        body: Result<Bytes, RequestError>,
        responder: Responder,
    ) -> Result<Option<PartialSuccess>, RequestError> {
        let _permit = self.bodies.decompression.acquire().await;
        let endpoint = self.clone();
        let sent = tokio::task::spawn_blocking(move || endpoint.send(signal, &headers, &body?, responder)).await;
        sent.unwrap_or(Err(RequestError::Panicked)).inspect_err(|error| {
            self.output.report_loss(InputLoss::now(origin(signal), CONNECTIONLESS, LossCause::Request(error.clone())));
        })
    }

    fn send(
        &self,
        signal: Signal,
        headers: &HeaderMap,
        body: &[u8],
        responder: Responder,
    ) -> Result<Option<PartialSuccess>, RequestError> {
        if self.output.backpressure() == Backpressure::Full {
            return Err(RequestError::Busy);
        }
        let (encoding, body) = unpack(headers, body)?;
        let partial = if responder == Responder::Telltale { validate(signal, encoding, &body)? } else { None };
        let is_repeat = self.recent.lock().insert(self.hasher.hash_one((signal, &body)), ()).is_some();
        let data = Data::Otlp(OtlpRequest { signal, encoding, body, is_repeat });
        drop(self.output.send(Input { origin: origin(signal), sender: CONNECTIONLESS, arrival: clock::now(), data }));
        Ok(partial)
    }
}

fn origin(signal: Signal) -> Origin {
    match signal {
        Signal::Traces => Origin::SPANS,
        Signal::Logs => Origin::LOGS,
    }
}

/// Counts the records that cannot be events, if there are any.
fn validate(signal: Signal, encoding: Encoding, body: &[u8]) -> Result<Option<PartialSuccess>, RequestError> {
    let mut partial = None;
    let read = otlp::read(signal, encoding, body, |record| {
        if let Err(cause) = record.and_then(|record| record.as_event().transpose()) {
            partial.get_or_insert_with(|| PartialSuccess { rejected: 0, first_error: cause.to_string() }).rejected += 1;
        }
    });
    read.map_err(RequestError::InvalidOtlp)?;
    Ok(partial)
}

/// Removes gRPC's framing and any compression.
fn unpack(headers: &HeaderMap, body: &[u8]) -> Result<(Encoding, Vec<u8>), RequestError> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    match OtlpProtocol::of(headers).ok_or(RequestError::UnsupportedContentType)? {
        OtlpProtocol::Http(encoding) => Ok((encoding, decompress(body, header("content-encoding"))?)),
        OtlpProtocol::Grpc => {
            let ([is_compressed, length @ ..], message) =
                body.split_first_chunk::<5>().ok_or(RequestError::GrpcFraming)?;
            if u32::from_be_bytes(*length) as usize != message.len() {
                return Err(RequestError::GrpcFraming);
            }
            let coding = if *is_compressed == 0 { "identity" } else { header("grpc-encoding") };
            Ok((Encoding::Protobuf, decompress(message, coding)?))
        }
    }
}
