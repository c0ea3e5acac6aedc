//! OTLP over gRPC and HTTP. In front of a collector, the reply is the collector's, and checking never holds it up.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use futures::StreamExt;
use hashlink::LruCache;
use parking_lot::Mutex;
use telltale_sources::otlp;
use telltale_sources::otlp::{Encoding, Signal};

use super::Receiver;
use super::body::{Bodies, Held, Refusal, decompress};
use super::forward::{Forwarder, Kind};
use super::replies::{Dialect, Rejected};
use crate::clock;
use crate::inbox::Message;
use crate::metrics::{Dropped, Gap};

const REMEMBERED_REQUESTS: usize = 1024;

pub struct Otlp {
    receiver: Arc<Receiver>,
    bodies: Arc<Bodies>,
    forwarder: Option<Forwarder>,
    /// Requests that were taken. An SDK that gets no good reply sends the same bytes again.
    taken: Mutex<LruCache<u64, ()>>,
    hasher: RandomState,
}

impl Otlp {
    pub fn new(receiver: Arc<Receiver>, bodies: Arc<Bodies>, forwarder: Option<Forwarder>) -> Otlp {
        Otlp {
            receiver,
            bodies,
            forwarder,
            taken: Mutex::new(LruCache::new(REMEMBERED_REQUESTS)),
            hasher: RandomState::new(),
        }
    }

    /// Queues a request for checking. With `inspect`, it also finds the records that cannot be events.
    async fn take(
        self: Arc<Self>,
        signal: Signal,
        headers: HeaderMap,
        body: Result<Bytes, Refusal>,
        inspect: bool,
    ) -> Result<Rejected, Refusal> {
        let (this, _turn) = (self.clone(), self.bodies.turn.acquire().await);
        let taken = tokio::task::spawn_blocking(move || this.queue(signal, &headers, &body?, inspect)).await;
        let taken = taken.unwrap_or_else(|_| {
            Err(Refusal::Malformed("a bug in Telltale stopped it from reading the request".into()))
        });
        taken.inspect_err(|refusal| {
            self.receiver.metrics.dropped(refusal.reason(), 1);
            self.receiver.lose_records(
                signal.kind(),
                Gap::Dropped,
                format!("an OTLP request is not checked: {refusal}"),
            );
        })
    }

    fn queue(&self, signal: Signal, headers: &HeaderMap, body: &[u8], inspect: bool) -> Result<Rejected, Refusal> {
        if !self.receiver.inbox.has_room() {
            return Err(Refusal::Busy);
        }
        let (encoding, request) = unwrap(headers, body)?;
        let mut rejected = Rejected::default();
        if inspect {
            let read = otlp::read(signal, encoding, &request, |record| {
                if let Err(cause) = record.and_then(|record| record.as_event().transpose()) {
                    rejected.count += 1;
                    rejected.cause =
                        if rejected.count == 1 { cause.to_string() } else { std::mem::take(&mut rejected.cause) };
                }
            });
            read.map_err(|cause| Refusal::Malformed(cause.to_string()))?;
        }
        match self.taken.lock().insert(self.hasher.hash_one((signal, &request)), ()) {
            Some(()) => self.receiver.metrics.dropped(Dropped::Resend, 1),
            None => self.receiver.inbox.send(Message::Otlp { signal, encoding, request, arrival: clock::now() }),
        }
        Ok(rejected)
    }
}

/// Takes the compression off, and gRPC's frame.
fn unwrap(headers: &HeaderMap, body: &[u8]) -> Result<(Encoding, Vec<u8>), Refusal> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    match (Dialect::of(headers), body) {
        (Some(Dialect::Http(encoding)), _) => Ok((encoding, decompress(body, header("content-encoding"))?)),
        (Some(Dialect::Grpc), [is_compressed, a, b, c, d, message @ ..])
            if u32::from_be_bytes([*a, *b, *c, *d]) as usize == message.len() =>
        {
            Ok((
                Encoding::Protobuf,
                decompress(message, if *is_compressed == 0 { "" } else { header("grpc-encoding") })?,
            ))
        }
        (Some(Dialect::Grpc), _) => Err(Refusal::Malformed("the request is not one gRPC message".into())),
        (None, _) => {
            Err(Refusal::Unsupported("the Content-Type must be application/x-protobuf or application/json".into()))
        }
    }
}

/// For every path but Telltale's own.
pub async fn serve(State(otlp): State<Arc<Otlp>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let kind = Kind::of_path(head.uri.path());
    let signal = kind.signal().filter(|_| head.method == Method::POST);
    let dialect = Dialect::of(&head.headers).unwrap_or(Dialect::Http(Encoding::Json));
    let Some((forwarder, collector)) =
        otlp.forwarder.as_ref().and_then(|forwarder| Some((forwarder, forwarder.route(kind, &head)?)))
    else {
        if kind == Kind::Other || head.method != Method::POST {
            return dialect.no_such_route();
        }
        let Held { bytes, rest, room: _room } = otlp.bodies.hold(body).await;
        let body = rest.map_or(Ok(bytes), |(_, refusal)| Err(refusal));
        // Metrics are of no use here, and refusing them would fill the application's log.
        let taken = if let Some(signal) = signal {
            otlp.take(signal, head.headers, body, true).await
        } else {
            Ok(Rejected::default())
        };
        return taken.map_or_else(|refusal| dialect.refusal(&refusal), |rejected| dialect.success(signal, rejected));
    };
    let body = match signal {
        None => body,
        Some(signal) => {
            let Held { bytes, rest, room } = otlp.bodies.hold(body).await;
            let copy = rest.as_ref().map_or(Ok(bytes.clone()), |(_, refusal)| Err(refusal.clone()));
            let checking = otlp.clone().take(signal, head.headers.clone(), copy, false);
            tokio::spawn(async move { (checking.await, drop(room)) });
            match rest {
                None => bytes.into(),
                Some((rest, _)) => Body::from_stream(futures::stream::iter([Ok(bytes)]).chain(rest.into_data_stream())),
            }
        }
    };
    forwarder.send(collector, head, body).await.unwrap_or_else(|cause| {
        otlp.receiver.metrics.forwards_failed.inc();
        dialect.unavailable(&format!("Telltale's sidecar cannot reach the collector: {cause:#}"))
    })
}
