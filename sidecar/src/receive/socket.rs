//! The Unix socket. Each connection is one sender, whose sessions exit when it closes.

use std::fs::Permissions;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use telltale_core::sequence::SenderId;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::{ACCEPT_PAUSE, Feed, MAX_CONNECTIONS, Receiver};
use crate::clock;
use crate::inbox::Message;
use crate::metrics::Source;

const READ_BYTES: usize = 64 * 1024;
/// A socket can be read many times faster than its events are checked. While the checkers are behind, a full read is
/// followed by this pause, so that a burst does not overflow the inbox. That still takes tens of megabytes a second.
const BURST_PAUSE: Duration = Duration::from_millis(1);

pub fn serve(path: &Path, receiver: Arc<Receiver>) -> Result<()> {
    let listener = bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    tracing::info!("taking events on {}", path.display());
    tokio::spawn(async move {
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        // Sender 0 is HTTP.
        for sender in (1..u64::MAX).map(SenderId) {
            match (listener.accept().await, connections.clone().try_acquire_owned()) {
                (Ok((stream, _)), Ok(permit)) => {
                    let receiver = receiver.clone();
                    tokio::spawn(async move {
                        read(stream, sender, &receiver).await;
                        drop(permit);
                    });
                }
                (Ok(_), Err(_)) => receiver.refuse_connection(),
                (Err(_), _) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    Ok(())
}

fn bind(path: &Path) -> Result<UnixListener> {
    // One that was killed leaves its socket behind.
    if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket()) {
        ensure!(!is_listening(path), "another process is listening there");
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    // The application may run as any user. Its folder decides who can reach it.
    std::fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

async fn read(mut stream: UnixStream, sender: SenderId, receiver: &Receiver) {
    let mut feed = Feed::new(receiver, Source::Socket, sender);
    while stream.readable().await.is_ok() {
        // Made for each read, so that a connection that is idle has none.
        let mut buffer = Vec::with_capacity(READ_BYTES);
        let Ok(length @ 1..) = stream.read_buf(&mut buffer).await else { break };
        feed.take(&buffer);
        drop(buffer);
        match length >= READ_BYTES && receiver.inbox.is_behind() {
            true => tokio::time::sleep(BURST_PAUSE).await,
            // A flood on one connection must not keep the others, or the clock, waiting.
            false => tokio::task::yield_now().await,
        }
    }
    if feed.finish().accepted > 0 {
        receiver.inbox.send(Message::Closed { sender, at: clock::now() });
    }
}

fn is_listening(path: &Path) -> bool {
    std::os::unix::net::UnixStream::connect(path).is_ok()
}

/// Gives up after two seconds, and the application then starts unchecked.
pub fn wait_for(path: &Path) {
    for _ in (0..100).take_while(|_| !is_listening(path)) {
        std::thread::sleep(Duration::from_millis(20));
    }
}
