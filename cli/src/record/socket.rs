//! Takes JSON Lines on a Unix socket.

use std::fs::Permissions;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::{Context, Result};
use telltale_core::event::{FLUSHED, LineSplitter, QUEUING, Rejection};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::intake::Intake;
use super::ledger::Sender;

pub const MAX_CONNECTIONS: usize = 512;
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// More than a socket buffers. It stops a process that outlives the command from keeping the recording open.
const MAX_LAST_BYTES: u64 = 16 << 20;
/// A socket's whole path has about 100 bytes.
const MAX_FOLDER_BYTES: usize = 70;

pub fn private_folder() -> Result<TempDir> {
    let parent = Some(std::env::temp_dir()).filter(|parent| parent.as_os_str().len() <= MAX_FOLDER_BYTES);
    let parent = std::path::absolute(parent.unwrap_or_else(|| "/tmp".into()))?;
    let folder =
        tempfile::Builder::new().prefix("telltale-").permissions(Permissions::from_mode(0o700)).tempdir_in(&parent);
    folder.with_context(|| format!("cannot make a folder for the socket in {}", parent.display()))
}

/// Once `finished`, it still takes all that was written before.
pub async fn serve(listener: UnixListener, intake: Intake, finished: watch::Receiver<bool>) -> Result<()> {
    let mut readers = JoinSet::new();
    let mut ending = finished.clone();
    loop {
        tokio::select! {
            biased;
            _ = ending.changed() => break,
            Some(_) = readers.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) if readers.len() < MAX_CONNECTIONS => {
                    readers.spawn(Connection::new(&intake).read(stream, finished.clone()));
                }
                Ok(_) => intake.lose(intake.new_sender(), "a connection was refused, as too many were open"),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
    readers.join_all().await;
    for stream in listener.into_std()?.incoming().map_while(Result::ok).take(16 * MAX_CONNECTIONS) {
        stream.set_nonblocking(true)?;
        Connection::new(&intake).read_the_rest(stream, LineSplitter::default());
    }
    Ok(())
}

struct Connection {
    intake: Intake,
    sender: Sender,
    is_queuing: bool,
    is_flushed: bool,
}

impl Connection {
    fn new(intake: &Intake) -> Connection {
        Connection { intake: intake.clone(), sender: intake.new_sender(), is_queuing: false, is_flushed: false }
    }

    async fn read(mut self, mut stream: UnixStream, mut finished: watch::Receiver<bool>) {
        let (mut lines, mut chunk) = (LineSplitter::default(), vec![0; 64 * 1024]);
        loop {
            tokio::select! {
                biased;
                _ = finished.changed() => break,
                length = stream.read(&mut chunk) => match length {
                    Ok(0) | Err(_) => break,
                    Ok(length) => lines.feed(&chunk[..length], |_, line| self.take(line)),
                },
            }
        }
        match stream.into_std() {
            Ok(stream) => self.read_the_rest(stream, lines),
            Err(_) => self.intake.lose(self.sender, "a connection broke"),
        }
    }

    /// Asks the kernel itself, since the runtime may not have heard of the last write yet.
    fn read_the_rest(mut self, stream: std::os::unix::net::UnixStream, mut lines: LineSplitter) {
        let mut rest = Vec::new();
        // It ends in an error if the sender is still there, and keeps what it has read.
        let has_gone = stream.take(MAX_LAST_BYTES).read_to_end(&mut rest).is_ok();
        lines.feed(&rest, |_, line| self.take(line));
        lines.finish(|_, line| self.take(line));
        if has_gone && self.is_queuing && !self.is_flushed {
            self.intake.lose(self.sender, "a process ended without flushing");
        }
    }

    fn take(&mut self, line: Result<&[u8], Rejection>) {
        self.is_flushed = matches!(line, Ok(FLUSHED));
        match line {
            Ok(QUEUING | FLUSHED) => self.is_queuing = true,
            line => drop(self.intake.take(self.sender, line)),
        }
    }
}
