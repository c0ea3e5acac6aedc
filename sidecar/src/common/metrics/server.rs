//! `GET /metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use telltale_net::{Accepted, Acceptor};
use tokio::net::TcpListener;

use super::Metrics;

const MAX_SCRAPERS: usize = 32;
/// Longer than any usual scrape interval.
const IDLE_TIMEOUT: Duration = Duration::from_secs(150);

pub fn route(metrics: Arc<Metrics>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(metrics)
}

/// Serves nothing else, since this port is open to the cluster. It speaks HTTP/1, which can time idle connections out.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) {
    let acceptor = Acceptor::new(listener, MAX_SCRAPERS);
    let service = TowerToHyperService::new(route(metrics));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(32 * 1024).half_close(true);
    loop {
        let Accepted { stream, permit, .. } = acceptor.accept_or_refuse(|| ()).await;
        let connection = http.serve_connection(TokioIo::new(stream), service.clone());
        tokio::spawn(async move {
            drop(connection.await);
            drop(permit);
        });
    }
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
