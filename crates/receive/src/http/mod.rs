//! Events and OTLP on one port, over HTTP/1, HTTP/2 and gRPC.

mod body;
mod events;
mod forward;
mod otlp;
mod replies;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::post;
pub use forward::{Collector, Forwarder};
use telltale_net::HttpServer;
use tokio::net::TcpListener;

use self::body::BodyBudget;
use self::events::EventsEndpoint;
use self::otlp::OtlpEndpoint;
use crate::input::{CONNECTIONLESS, Origin};
use crate::limits::{MAX_CONNECTIONS, MemoryLimits};
use crate::loss::{InputLoss, LossCause};
use crate::source::{Output, Shutdown, Source};

/// How long the application may wait for a connection while the port is full.
const PATIENCE: Duration = Duration::from_millis(250);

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

        let server = HttpServer {
            routes,
            max_connections: MAX_CONNECTIONS,
            patience: PATIENCE,
            // Closing an idle connection could race with the application's next write.
            idle_timeout: None,
            speaks_http2: true,
            on_cut_off: Box::new(move || {
                output.report_loss(InputLoss::now(Origin::HTTP, CONNECTIONLESS, LossCause::CutOff));
            }),
        };
        server.serve(self.listener, shutdown.requested()).await;
    }
}
