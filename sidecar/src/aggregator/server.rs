//! Accepts the sidecars' streams, and queues their batches.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt};
use telltale_net::{Accepted, Acceptor};
use telltale_protocol::{ClockProbe, FEED_PATH, SHARD_HEADER, SILENCE};
use telltale_receive::clock;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::StatusCode;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tracing::{debug, info};

use super::auth::{AuthError, Authenticator, Session};
use super::merge_loop::Message;

/// Authenticated connections need no limit: each pod can have only one.
const MAX_HANDSHAKES: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A connection's first batches are each answered with a probe, since one round trip may be a slow one.
const EARLY_PROBES: u32 = 8;
/// Room for a batch, and for the largest event that can end it.
const MAX_BATCH_BYTES: usize = 4 << 20;

type Connection = tokio_tungstenite::WebSocketStream<tokio_rustls::server::TlsStream<TcpStream>>;

pub async fn serve(listener: TcpListener, auth: Arc<Authenticator>, queue: mpsc::Sender<Message>) {
    let acceptor = Acceptor::new(listener, MAX_HANDSHAKES);
    loop {
        let Accepted { stream, peer, permit } = acceptor.accept().await;
        let auth = auth.clone();
        let queue = queue.clone();
        tokio::spawn(async move {
            let authenticated =
                timeout(HANDSHAKE_TIMEOUT, handshake(stream, &auth)).await.context("timed out").flatten();
            drop(permit);
            let (connection, session) = match authenticated {
                Ok((connection, session)) => (connection, Arc::new(session)),
                Err(cause) => return debug!("a connection from {peer} was refused: {cause}"),
            };
            if let Err(cause) = read(connection, &session, &auth, &queue).await {
                info!(namespace = session.namespace, pod = &*session.pod.name, "a feed has ended: {cause}");
            }
            drop(queue.send(Message::Disconnected(session)).await);
        });
    }
}

async fn handshake(stream: TcpStream, auth: &Authenticator) -> Result<(Connection, Session)> {
    // A probe that waited to be sent would widen the measured skew.
    stream.set_nodelay(true)?;
    let tls =
        TlsAcceptor::from(auth.tls().context("the operator has given no certificate yet")?).accept(stream).await?;
    let mut authenticated = None;
    let check = |request: &Request, response: Response| {
        let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let ticket = header("authorization").strip_prefix("Bearer ").filter(|_| request.uri().path() == FEED_PATH);
        authenticated =
            Some(auth.authenticate(ticket.unwrap_or_default(), header(SHARD_HEADER)).map_err(error_response)?);
        Ok(response)
    };
    let limits = WebSocketConfig::default().read_buffer_size(16 * 1024).max_message_size(Some(MAX_BATCH_BYTES));
    let connection = tokio_tungstenite::accept_hdr_async_with_config(tls, check, Some(limits)).await?;
    Ok((connection, authenticated.context("it was not admitted")?))
}

fn error_response(error: AuthError) -> ErrorResponse {
    let mut response = ErrorResponse::new(Some(error.to_string()));
    *response.status_mut() = match error {
        AuthError::UnknownTicket => StatusCode::UNAUTHORIZED,
        AuthError::OtherShard(_) => StatusCode::CONFLICT,
    };
    response
}

async fn read(
    mut connection: Connection,
    session: &Arc<Session>,
    auth: &Authenticator,
    queue: &mpsc::Sender<Message>,
) -> Result<()> {
    let mut next_probe = Instant::now();
    let mut early_probes = EARLY_PROBES;
    loop {
        if Instant::now() >= next_probe {
            let probe = serde_json::to_string(&ClockProbe { sent: clock::now() })?;
            timeout(SILENCE, connection.send(Frame::text(probe))).await??;
            early_probes = early_probes.saturating_sub(1);
            next_probe = Instant::now() + if early_probes > 0 { Duration::ZERO } else { PROBE_INTERVAL };
        }
        let Some(frame) = timeout(SILENCE, connection.next()).await.context("it has gone silent")? else {
            return Ok(());
        };
        ensure!(auth.is_valid(session), "the pod or the shards have changed");
        match frame? {
            Frame::Text(text) => {
                let arrival = clock::now();
                let permit = session.queue_permits.clone().acquire_owned().await?;
                let batch = serde_json::from_str(&text).context("cannot read a batch")?;
                let message = Message::Batch(session.clone(), batch, arrival, permit);
                queue.send(message).await.ok().context("the shard is stopping")?;
            }
            Frame::Close(_) => return Ok(timeout(SILENCE, connection.flush()).await??),
            _ => {}
        }
    }
}
