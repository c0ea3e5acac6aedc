//! Events and OTLP on one port, over HTTP/1, HTTP/2 and gRPC.

mod body;
mod events;
mod forward;
mod otlp;
mod replies;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::post;
pub use forward::{Collector, Forwarder};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use telltale_net::{Accepted, Acceptor};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::body::BodyBudget;
use self::events::EventsEndpoint;
use self::otlp::OtlpEndpoint;
use crate::input::{CONNECTIONLESS, Origin};
use crate::limits::{MAX_CONNECTIONS, MemoryLimits};
use crate::loss::{InputLoss, LossCause};
use crate::source::{Output, Shutdown, Source};

/// Unless a request is forwarded, it is answered only once the output has it. So a shutdown loses nothing that was
/// acknowledged.
pub struct HttpSource {
    listener: TcpListener,
    limits: MemoryLimits,
    forwarder: Option<Forwarder>,
    other_routes: Router,
}

impl HttpSource {
    pub async fn bind(address: SocketAddr, limits: MemoryLimits) -> Result<HttpSource> {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(HttpSource { listener, limits, forwarder: None, other_routes: Router::new() })
    }

    pub fn url(&self) -> std::io::Result<String> {
        Ok(format!("http://{}", self.listener.local_addr()?))
    }

    pub fn with_forwarder(self, forwarder: Option<Forwarder>) -> HttpSource {
        HttpSource { forwarder, ..self }
    }

    /// Serves the program's own routes on the same port.
    pub fn with_routes(self, other_routes: Router) -> HttpSource {
        HttpSource { other_routes, ..self }
    }
}

impl Source for HttpSource {
    async fn run(self, output: Arc<dyn Output>, mut shutdown: Shutdown) {
        let bodies = Arc::new(BodyBudget::new(self.limits.max_body_bytes));
        let events = Arc::new(EventsEndpoint { output: output.clone(), bodies: bodies.clone(), limits: self.limits });
        let otlp = Arc::new(OtlpEndpoint::new(output.clone(), bodies, self.forwarder));
        let routes = Router::new()
            .route("/v1/events", post(events::handle).with_state(events))
            .fallback(otlp::handle)
            .with_state(otlp)
            .merge(self.other_routes);

        let mut http = auto::Builder::new(TokioExecutor::new());
        // An idle connection stays open: closing it could race with the application's next write.
        http.http1().timer(TokioTimer::new()).header_read_timeout(None).max_buf_size(32 * 1024).half_close(true);
        http.http2().max_concurrent_streams(32);

        let acceptor = Acceptor::new(self.listener, MAX_CONNECTIONS);
        let refused =
            || output.report_loss(InputLoss::now(Origin::HTTP, CONNECTIONLESS, LossCause::TooManyConnections));
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = shutdown.requested() => break,
                Some(_) = connections.join_next() => {}
                Accepted { stream, permit, .. } = acceptor.accept_or_refuse(refused) => {
                    let service = TowerToHyperService::new(routes.clone());
                    let connection = http.serve_connection(TokioIo::new(stream), service).into_owned();
                    connections.spawn(async move {
                        drop(connection.await);
                        drop(permit);
                    });
                }
            }
        }
        connections.shutdown().await;
    }
}
