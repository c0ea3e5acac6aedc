//! The HTTP listeners: events, OTLP and the tail on loopback, and metrics.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::StreamExt;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use telltale_sources::otlp::Encoding;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit};
use tracing::info;

use super::body::{Bodies, Held, Refusal, decompress};
use super::forward::Forwarder;
use super::otlp::{self, Otlp};
use super::replies::Dialect;
use super::{ACCEPT_PAUSE, Feed, MAX_CONNECTIONS, POD, Receiver};
use crate::metrics::{Gap, Metrics, Source};

const MAX_SCRAPERS: usize = 32;
/// Longer than any usual scrape interval.
const SCRAPER_IDLE: Duration = Duration::from_secs(150);

pub async fn serve_events(address: SocketAddr, receiver: Arc<Receiver>, forwarder: Option<Forwarder>) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    info!("taking events on http://{}", listener.local_addr()?);
    let bodies = Arc::new(Bodies::default());
    let otlp = Router::new().fallback(otlp::serve).with_state(Arc::new(Otlp::new(
        receiver.clone(),
        bodies.clone(),
        forwarder,
    )));
    let own = Router::new().route("/v1/events", post(take_events)).route("/v1/tail", get(tail));
    let routes = own.with_state((receiver.clone(), bodies)).merge(metrics_route(receiver.metrics.clone())).merge(otlp);
    // An idle connection stays open: closing it could race with the application's next write.
    tokio::spawn(serve(listener, routes, MAX_CONNECTIONS, None, move || receiver.refuse_connection()));
    Ok(())
}

pub async fn serve_metrics(port: u16, metrics: Arc<Metrics>) -> Result<()> {
    tokio::spawn(serve(
        listen_everywhere(port).await?,
        metrics_route(metrics),
        MAX_SCRAPERS,
        Some(SCRAPER_IDLE),
        || (),
    ));
    Ok(())
}

pub async fn listen_everywhere(port: u16) -> Result<TcpListener> {
    let everywhere: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    TcpListener::bind(&everywhere[..]).await.with_context(|| format!("cannot listen on port {port}"))
}

fn metrics_route(metrics: Arc<Metrics>) -> Router {
    Router::new().route("/metrics", get(render_metrics)).with_state(metrics)
}

async fn serve(listener: TcpListener, routes: Router, most: usize, idle: Option<Duration>, refused: impl Fn()) {
    let connections = Arc::new(Semaphore::new(most));
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(idle).max_buf_size(32 * 1024).half_close(true);
    http.http2().max_concurrent_streams(32);
    // Only HTTP/1 has a time limit for idle connections.
    let http = if idle.is_some() { http.http1_only() } else { http };
    loop {
        match (listener.accept().await, connections.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(permit)) => {
                let connection =
                    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone())).into_owned();
                tokio::spawn(async move { (connection.await, drop(permit)) });
            }
            (Ok(_), Err(_)) => refused(),
            (Err(_), _) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

type Shared = State<(Arc<Receiver>, Arc<Bodies>)>;

async fn tail(State((receiver, _)): Shared) -> Response {
    let lines = receiver.tail.watch().map(Ok::<_, std::convert::Infallible>);
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
}

/// Also gives the turn that keeps other requests from being decompressed while this one is held.
async fn decompressed(
    bodies: &Bodies,
    body: Body,
    coding: String,
) -> Result<(Body, Option<SemaphorePermit<'_>>), Refusal> {
    let Held { bytes, rest, room: _room } = bodies.hold(body).await;
    rest.map_or(Ok(()), |(_, refusal)| Err(refusal))?;
    let turn = bodies.turn.acquire().await.ok();
    let whole = tokio::task::spawn_blocking(move || decompress(&bytes, &coding)).await;
    Ok((whole.unwrap_or(Err(Refusal::Busy))?.into(), turn))
}

async fn take_events(State((receiver, bodies)): Shared, headers: HeaderMap, body: Body) -> Response {
    let coding =
        headers.get(header::CONTENT_ENCODING).map(|coding| String::from_utf8_lossy(coding.as_bytes()).into_owned());
    let (body, _turn) = match coding.filter(|coding| coding != "identity") {
        None => (body, None),
        Some(coding) => match decompressed(&bodies, body, coding).await {
            Ok(whole) => whole,
            Err(refusal) => {
                receiver.metrics.dropped(refusal.reason(), 1);
                receiver.lose(Gap::Dropped, || refusal.to_string());
                return Dialect::Http(Encoding::Json).refusal(&refusal);
            }
        },
    };
    let mut feed = Feed::new(&receiver, Source::Http, POD);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        match chunk {
            Ok(chunk) => feed.read(&chunk).await,
            Err(_) => return (StatusCode::BAD_REQUEST, "the request was cut off").into_response(),
        }
    }
    let receipt = feed.finish();
    // An error invites a retry, and repeating the events that were taken would look like duplicates.
    let status = if receipt.accepted == 0 && receipt.rejected > 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    (status, Json(receipt)).into_response()
}

async fn render_metrics(State(metrics): State<Arc<Metrics>>) -> Response {
    match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
