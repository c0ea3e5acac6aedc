//! HTTP over TLS, with whichever certificate is current.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use telltale_net::{HttpServer, STALL_TIMEOUT};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::certificates::CurrentTls;

/// A link stops counting against this limit once it is upgraded. There is one link for each pod.
const MAX_CONNECTIONS: usize = 1024;
/// After a restart every sidecar calls at once, and each must get its turn. The API server waits longer for a webhook.
const PATIENCE: Duration = Duration::from_secs(3);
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
    let server = HttpServer {
        routes: with_time_limit(routes),
        max_connections: MAX_CONNECTIONS,
        patience: PATIENCE,
        idle_timeout: Some(IDLE_TIMEOUT),
        speaks_http2: false,
        on_cut_off: Box::new(|| ()),
    };
    let handshake = move |stream: TcpStream| {
        let tls = TlsAcceptor::from(tls.borrow().clone());
        async move {
            stream.set_nodelay(true)?;
            timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await?
        }
    };
    server.serve_after(handshake, listener, std::future::pending()).await;
}

/// Ends a request whose body never comes. The API server waits no longer than this for any webhook.
fn with_time_limit(routes: Router) -> Router {
    routes.layer(from_fn(async |request: Request, next: Next| {
        timeout(STALL_TIMEOUT, next.run(request)).await.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
    }))
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, Bytes};
    use axum::routing::post;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_that_never_comes_ends_its_request() {
        let routes = with_time_limit(Router::new().route("/", post(async |_: Bytes| ())));
        let body = Body::from_stream(futures::stream::pending::<std::io::Result<Bytes>>());
        let request = axum::http::Request::post("/").body(body).unwrap();
        let reply = TowerToHyperService::new(routes).call(request).await.unwrap();
        assert_eq!(reply.status(), StatusCode::REQUEST_TIMEOUT);
    }
}
