//! Serves HTTP so that no number of stalled or leaked connections closes the port.
//!
//! A connection that stops in the middle of a request times out. One that is idle between requests need not, since
//! closing it could race with its client's next write. When the port is full, an old connection makes room for a new one.

mod activity;
mod framing;
mod watched;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, warn};

pub use self::activity::STALL_TIMEOUT;
use self::activity::{Activity, choose_to_close};
use self::watched::{SharedActivity, WatchedRoutes, WatchedStream};
use crate::accept::{Accepted, Acceptor, Listener};

const MAX_BUFFER_BYTES: usize = 32 * 1024;
const MAX_HTTP2_STREAMS: u32 = 32;
const MAX_SCRAPERS: usize = 32;
/// Longer than any usual scrape interval.
const SCRAPER_IDLE_TIMEOUT: Duration = Duration::from_secs(150);
/// Well under the second that the kubelet gives a probe.
const SCRAPER_PATIENCE: Duration = Duration::from_millis(250);
const ROOM_POLL: Duration = Duration::from_millis(10);

pub struct HttpServer {
    pub routes: Router,
    /// A connection stops counting once it is upgraded.
    pub max_connections: usize,
    /// While the port is full, a new connection waits at most this long. One that has begun or ended a request more
    /// recently is closed for it only then.
    pub patience: Duration,
    /// Between requests. It must be at least `STALL_TIMEOUT`.
    pub idle_timeout: Option<Duration>,
    /// With HTTP/2, a connection cannot be upgraded.
    pub speaks_http2: bool,
    /// Called when a connection is closed while its client may have been sending a request.
    pub on_cut_off: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: Vec<(AbortHandle, SharedActivity)>,
    closed_for_room: u64,
}

impl HttpServer {
    /// For a port that only Prometheus and the kubelet call.
    pub fn for_scrapes(routes: Router) -> HttpServer {
        HttpServer {
            routes,
            max_connections: MAX_SCRAPERS,
            patience: SCRAPER_PATIENCE,
            idle_timeout: Some(SCRAPER_IDLE_TIMEOUT),
            speaks_http2: false,
            on_cut_off: Box::new(|| ()),
        }
    }

    /// Serves with no TLS, until `shutdown`.
    pub async fn serve<L>(self, listener: L, shutdown: impl Future<Output = ()>)
    where
        L: Listener<Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static>,
    {
        self.serve_after(|stream| std::future::ready(Ok(stream)), listener, shutdown).await;
    }

    /// Serves each connection once it has been through `handshake`, until `shutdown`.
    pub async fn serve_after<L, H, S>(
        self,
        handshake: impl Fn(L::Stream) -> H,
        listener: L,
        shutdown: impl Future<Output = ()>,
    ) where
        L: Listener,
        H: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        // The one more is the connection that waits for room.
        let acceptor = Acceptor::new(listener, self.max_connections + 1);
        let server = Arc::new(self);
        let mut connections = Connections::default();
        let accepting = async {
            loop {
                let Accepted { stream, permit, .. } = acceptor.accept().await;
                connections.make_room(&server).await;
                let activity = Arc::new(Mutex::new(Activity::new(Instant::now())));
                let connection = server.clone().serve_until_stalled(handshake(stream), activity.clone());
                let task = connections.tasks.spawn(async move {
                    connection.await;
                    drop(permit);
                });
                connections.open.push((task, activity));
            }
        };
        tokio::select! {
            biased;
            () = shutdown => {}
            () = accepting => {}
        }
        connections.tasks.shutdown().await;
    }

    async fn serve_until_stalled<S>(
        self: Arc<Self>,
        handshake: impl Future<Output = io::Result<S>>,
        activity: SharedActivity,
    ) where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let mut serving = pin!(async { self.serve_connection(handshake.await?, activity.clone()).await });
        tokio::select! {
            biased;
            served = &mut serving => drop(served.inspect_err(|cause| debug!("a connection failed: {cause}"))),
            () = self.stalled(&activity) => self.report_closing(&activity),
        }
    }

    async fn serve_connection<S>(&self, stream: S, activity: SharedActivity) -> io::Result<()>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let stream = TokioIo::new(WatchedStream { stream, activity: activity.clone() });
        let routes = WatchedRoutes { routes: TowerToHyperService::new(self.routes.clone()), activity };
        if self.speaks_http2 {
            let mut http = auto::Builder::new(TokioExecutor::new());
            http.http1().header_read_timeout(None).max_buf_size(MAX_BUFFER_BYTES).half_close(true);
            http.http2().max_concurrent_streams(MAX_HTTP2_STREAMS);
            http.serve_connection(stream, routes).await.map_err(io::Error::other)
        } else {
            let mut http = http1::Builder::new();
            http.header_read_timeout(None).max_buf_size(MAX_BUFFER_BYTES).half_close(true);
            http.serve_connection(stream, routes).with_upgrades().await.map_err(io::Error::other)
        }
    }

    async fn stalled(&self, activity: &SharedActivity) {
        loop {
            let now = Instant::now();
            // No deadline that is set from now on can be earlier.
            let next_look = now + STALL_TIMEOUT;
            let deadline = activity.lock().deadline(self.idle_timeout).unwrap_or(next_look);
            if deadline <= now {
                return;
            }
            sleep_until(deadline.min(next_look)).await;
        }
    }

    fn report_closing(&self, activity: &SharedActivity) {
        if activity.lock().is_receiving() {
            (self.on_cut_off)();
        }
    }
}

impl Connections {
    async fn make_room(&mut self, server: &HttpServer) {
        let began = Instant::now();
        loop {
            while self.tasks.try_join_next().is_some() {}
            self.open.retain(|(task, _)| !task.is_finished());
            if self.open.len() < server.max_connections {
                return;
            }
            let now = Instant::now();
            let settled_by = if now < began + server.patience { now - server.patience } else { now };
            match self.choose_to_close(settled_by) {
                Some(index) => self.close(index, server),
                None => sleep(ROOM_POLL).await,
            }
        }
    }

    fn choose_to_close(&self, settled_by: Instant) -> Option<usize> {
        let locked: Vec<_> = self.open.iter().map(|(_, activity)| activity.lock()).collect();
        choose_to_close(&locked.iter().map(|activity| &**activity).collect::<Vec<_>>(), settled_by)
    }

    fn close(&mut self, index: usize, server: &HttpServer) {
        let (task, activity) = self.open.remove(index);
        server.report_closing(&activity);
        task.abort();
        self.closed_for_room += 1;
        if self.closed_for_room.is_power_of_two() {
            let limit = server.max_connections;
            let closed = self.closed_for_room;
            warn!("a port has {limit} HTTP connections, so a quiet one is closed for each new one; {closed} so far");
        }
    }
}

#[cfg(test)]
mod tests;
