//! HTTP over TLS, with whichever certificate is current.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use telltale_net::{Accepted, Acceptor};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::debug;

use crate::certificates::CurrentTls;

/// A link stops counting against this limit once it is upgraded. There is one link for each pod.
const MAX_CONNECTIONS: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never writes to one that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Once the replica is about to end, each reply closes its connection. The API server would not repeat a call that
/// was cut off, and its next connection goes to another replica.
#[derive(Clone, Default)]
pub struct Drain(Arc<AtomicBool>);

impl Drain {
    pub fn begin(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn applied_to(&self, routes: Router) -> Router {
        let is_draining = self.0.clone();
        routes.layer(map_response(move |mut response: Response| {
            if is_draining.load(Ordering::Relaxed) {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            std::future::ready(response)
        }))
    }
}

pub async fn serve(listener: TcpListener, tls: CurrentTls, routes: Router) {
    let acceptor = Acceptor::new(listener, MAX_CONNECTIONS);
    loop {
        let Accepted { stream, peer, permit } = acceptor.accept().await;
        let connection = serve_one(stream, tls.borrow().clone().into(), routes.clone());
        tokio::spawn(async move {
            if let Err(cause) = connection.await {
                debug!("a connection from {peer} failed: {cause}");
            }
            drop(permit);
        });
    }
}

async fn serve_one(stream: TcpStream, tls: TlsAcceptor, routes: Router) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    Ok(http.serve_connection(stream, TowerToHyperService::new(routes)).with_upgrades().await?)
}
