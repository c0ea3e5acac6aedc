//! JSON Lines on a Unix socket. Each connection is one sender.

use std::fs::Permissions;
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use telltale_core::time::Time;
use telltale_net::{Accepted, Acceptor};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::backlog::{Backlog, ReadProgress};
use crate::clock;
use crate::input::{Origin, new_sender};
use crate::limits::{MAX_CONNECTIONS, MemoryLimits};
use crate::loss::{InputLoss, LossCause};
use crate::process_lock::ProcessLock;
use crate::reader::EventReader;
use crate::source::{Backpressure, Output, Shutdown, Source};

const READ_BYTES: usize = 64 * 1024;
/// A socket can be read many times faster than its events are checked. Under backpressure, a full read is followed by
/// this pause, so that a burst does not overflow the output. That still takes tens of megabytes a second.
const BURST_PAUSE: Duration = Duration::from_millis(1);
/// The most that is read from a connection at a shutdown, which is more than the kernel buffers. These limits
/// keep a sender that goes on after a shutdown from holding it up.
const MAX_DRAINED_BYTES: u64 = 16 << 20;
const MAX_DRAINED_CONNECTIONS: usize = 16 * MAX_CONNECTIONS;

/// Reads events from the Unix socket. At a shutdown it still reads all that was written before, also
/// on connections that it has yet to accept.
pub struct SocketSource {
    listener: UnixListener,
    folder: Arc<Path>,
    limits: MemoryLimits,
    backlog: Backlog,
}

impl SocketSource {
    pub fn bind(path: &Path, limits: MemoryLimits) -> Result<SocketSource> {
        let listener = bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(SocketSource { listener, folder: path.with_file_name(".").into(), limits, backlog: Backlog::default() })
    }

    /// Keeps `backlog` told of the bytes that wait in connections.
    pub fn with_backlog(self, backlog: Backlog) -> SocketSource {
        SocketSource { backlog, ..self }
    }
}

impl Source for SocketSource {
    async fn run(self, output: Arc<dyn Output>, mut shutdown: Shutdown) {
        let acceptor = Acceptor::new(self.listener, MAX_CONNECTIONS);
        let report = |cause| output.report_loss(InputLoss::now(Origin::SOCKET, new_sender(), cause));
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = shutdown.requested() => break,
                Some(_) = connections.join_next() => {}
                accepted = acceptor.accept_or_refuse(|| report(LossCause::TooManyConnections)) => {
                    let folder = self.folder.clone();
                    let limits = self.limits.clone();
                    let mut progress = self.backlog.track();
                    note_unread(&mut progress, &accepted.stream, 0);
                    connections.spawn(read(accepted, progress, folder, output.clone(), limits, shutdown.clone()));
                }
            }
        }
        while connections.join_next().await.is_some() {}
        let Ok(listener) = acceptor.into_listener().into_std() else { return report(LossCause::CutOff) };
        for stream in listener.incoming().map_while(Result::ok).take(MAX_DRAINED_CONNECTIONS) {
            drain(stream, EventReader::for_connection(&*output, &self.limits));
        }
    }
}

pub fn is_listening(path: &Path) -> bool {
    StdUnixStream::connect(path).is_ok()
}

/// Listens, in place of any socket that nothing listens on.
pub fn bind(path: &Path) -> Result<UnixListener> {
    // A process that was killed leaves its socket behind.
    if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket()) {
        ensure!(!is_listening(path), "another process is listening there");
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    // The application may run as any user. The socket's folder decides who can reach it.
    std::fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

async fn read(
    accepted: Accepted<UnixListener>,
    mut progress: ReadProgress,
    folder: Arc<Path>,
    output: Arc<dyn Output>,
    limits: MemoryLimits,
    mut shutdown: Shutdown,
) {
    let Accepted { mut stream, permit: _permit, .. } = accepted;
    let mut reader = EventReader::for_connection(&*output, &limits);
    let mut shutdown = pin!(shutdown.requested());
    // The outer `None` is until the first read.
    let mut lock: Option<Option<ProcessLock>> = None;
    let mut has_process_ended = false;
    loop {
        let received = tokio::select! {
            biased;
            () = &mut shutdown => break,
            received = next_chunk(&mut stream) => received,
            () = ProcessLock::released(lock.flatten(), &folder) => {
                has_process_ended = true;
                break;
            }
        };
        let Some(buffer) = received else { return reader.finish_connection() };
        lock.get_or_insert_with(|| ProcessLock::named_in(&buffer));
        let length = buffer.len();
        reader.read(&buffer);
        drop(buffer);
        if length < READ_BYTES {
            progress.note(length as u64, 0, Time::MIN);
        } else {
            note_unread(&mut progress, &stream, length);
        }
        if length >= READ_BYTES && output.backpressure() == Backpressure::High {
            tokio::time::sleep(BURST_PAUSE).await;
        } else {
            // A flood on one connection must not keep the others, or the clock, waiting.
            tokio::task::yield_now().await;
        }
    }
    if let Ok(stream) = stream.into_std() {
        if has_process_ended {
            // What was written is still read, and then the connection ends as if it had been closed.
            drop(stream.shutdown(std::net::Shutdown::Both));
        }
        drain(stream, reader);
    }
}

fn note_unread(progress: &mut ReadProgress, stream: &UnixStream, read: usize) {
    let now = clock::now();
    progress.note(read as u64, rustix::io::ioctl_fionread(stream).unwrap_or(0), now);
}

/// Gives nothing once the connection has ended. Each read has its own buffer, so that an idle connection has none.
async fn next_chunk(stream: &mut UnixStream) -> Option<Vec<u8>> {
    stream.readable().await.ok()?;
    let mut buffer = Vec::with_capacity(READ_BYTES);
    let length = stream.read_buf(&mut buffer).await.ok()?;
    (length > 0).then_some(buffer)
}

/// Reads straight from the kernel, since the runtime may not have heard of the last write yet.
fn drain(stream: StdUnixStream, mut reader: EventReader) {
    if stream.set_nonblocking(true).is_err() {
        return;
    }
    let mut rest = Vec::new();
    // If the sender is still connected, this ends in an error and keeps what it has read.
    let has_closed = stream.take(MAX_DRAINED_BYTES).read_to_end(&mut rest).is_ok();
    reader.read(&rest);
    if has_closed { reader.finish_connection() } else { reader.stop() }
}
