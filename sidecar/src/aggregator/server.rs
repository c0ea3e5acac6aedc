//! Takes the sidecars' feeds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt};
use telltale_protocol::{FEED_PATH, HEARTBEAT, SHARD_HEADER, SILENCE};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::StatusCode;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tracing::{debug, info};

use super::door::{Door, Pass, Refusal};
use super::merging::Message;
use crate::receive::ACCEPT_PAUSE;

/// Once admitted, a connection is not among these. There is one of those for each pod.
const MAX_HANDSHAKES: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// A batch, and the largest event that can end it.
const MAX_BATCH_BYTES: usize = 4 << 20;

type Connection = tokio_tungstenite::WebSocketStream<tokio_rustls::server::TlsStream<TcpStream>>;

pub async fn serve(listener: TcpListener, door: Arc<Door>, queue: mpsc::Sender<Message>) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Ok(permit) = handshakes.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (door, queue) = (door.clone(), queue.clone());
        tokio::spawn(async move {
            let admitted = timeout(HANDSHAKE_TIMEOUT, admit(stream, &door)).await.context("timed out").flatten();
            drop(permit);
            let (connection, pass) = match admitted {
                Ok((connection, pass)) => (connection, Arc::new(pass)),
                Err(cause) => return debug!("a connection from {peer} was refused: {cause}"),
            };
            if let Err(cause) = read(connection, &pass, &door, &queue).await {
                info!(namespace = pass.namespace, pod = &*pass.pod.name, "a feed has ended: {cause}");
            }
            drop(queue.send(Message::HungUp(pass)).await);
        });
    }
}

async fn admit(stream: TcpStream, door: &Door) -> Result<(Connection, Pass)> {
    let tls =
        TlsAcceptor::from(door.tls().context("the operator has given no certificate yet")?).accept(stream).await?;
    let mut admitted = None;
    let check = |request: &Request, response: Response| {
        let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let ticket = header("authorization").strip_prefix("Bearer ").filter(|_| request.uri().path() == FEED_PATH);
        admitted = Some(door.admit(ticket.unwrap_or_default(), header(SHARD_HEADER)).map_err(refuse)?);
        Ok(response)
    };
    let limits = WebSocketConfig::default().read_buffer_size(16 * 1024).max_message_size(Some(MAX_BATCH_BYTES));
    let connection = tokio_tungstenite::accept_hdr_async_with_config(tls, check, Some(limits)).await?;
    Ok((connection, admitted.context("it was not admitted")?))
}

fn refuse(refusal: Refusal) -> ErrorResponse {
    let mut response = ErrorResponse::new(Some(refusal.to_string()));
    *response.status_mut() = match refusal {
        Refusal::UnknownTicket => StatusCode::UNAUTHORIZED,
        Refusal::OtherShard(_) => StatusCode::CONFLICT,
    };
    response
}

async fn read(mut connection: Connection, pass: &Arc<Pass>, door: &Door, queue: &mpsc::Sender<Message>) -> Result<()> {
    let mut spoke = Instant::now();
    loop {
        let Some(frame) = timeout(SILENCE, connection.next()).await.context("it has gone silent")? else {
            return Ok(());
        };
        ensure!(door.honours(pass), "the pod or the shards have changed");
        if let Frame::Text(text) = frame? {
            let place = pass.places.clone().acquire_owned().await?;
            let batch = serde_json::from_str(&text).context("cannot read a batch")?;
            queue.send(Message::Batch(pass.clone(), batch, place)).await.ok().context("the shard is stopping")?;
        }
        if spoke.elapsed() >= HEARTBEAT {
            timeout(SILENCE, connection.send(Frame::Ping(Default::default()))).await??;
            spoke = Instant::now();
        }
    }
}
