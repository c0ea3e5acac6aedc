//! The thread that owns the connection.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use crate::line::Line;
use crate::names;
use crate::queue::{Counter, QUEUING, Queue};

/// After a write, so that a busy application's events share the next one. It is well within the default `maxDelay`.
const PAUSE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(50);
const WARNING_TIMEOUT: Duration = Duration::from_millis(100);

/// The application's end of the thread. Once it is dropped, the thread writes what is left and ends.
pub struct Sender {
    pub queue: Arc<Queue>,
    path: PathBuf,
    is_warning: Arc<AtomicBool>,
}

impl Sender {
    pub fn start(path: PathBuf) -> Option<Sender> {
        let sender = Sender { queue: Arc::default(), path: path.clone(), is_warning: Arc::default() };
        let queue = sender.queue.clone();
        thread::Builder::new().name("telltale".into()).spawn(move || run(&queue, &path)).ok()?;
        Some(sender)
    }

    pub fn flush(&self, timeout: Duration) -> bool {
        let is_empty = self.queue.flush(timeout);
        if !is_empty && !self.is_warning.swap(true, Relaxed) {
            // The kernel takes a new connection and its first line even for a frozen sidecar. Connecting may block.
            let (path, is_warning, (done, wait)) = (self.path.clone(), self.is_warning.clone(), mpsc::channel::<()>());
            drop(thread::Builder::new().spawn(move || {
                drop(connect(&path, true));
                is_warning.store(false, Relaxed);
                drop(done);
            }));
            wait.recv_timeout(WARNING_TIMEOUT).ok();
        }
        is_empty
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.queue.close();
    }
}

fn run(queue: &Queue, path: &Path) {
    let (mut socket, mut has_broken) = (None, false);
    while let Some(batch) = queue.take() {
        let mut rest = &batch[..];
        while !rest.is_empty() {
            socket =
                socket.or_else(|| connect(path, has_broken).filter(|mut stream| stream.write_all(QUEUING).is_ok()));
            match &mut socket {
                Some(stream) => rest = write(stream, rest),
                None if queue.is_closed() => return,
                None => {}
            }
            if !rest.is_empty() {
                if socket.take().is_some() {
                    has_broken = true;
                    queue.ping_all();
                }
                thread::sleep(RETRY);
            }
        }
        drop(batch);
        queue.written();
        thread::sleep(PAUSE);
    }
}

fn connect(path: &Path, after_loss: bool) -> Option<UnixStream> {
    let mut stream = UnixStream::connect(path).ok()?;
    if after_loss {
        // A count that begins at 2 is a gap. It stands for sessions that are gone, and cannot be pinged.
        let mut ping = Vec::new();
        Counter::new(&names::unique(), 1).append(Line::ping().bytes()?, &mut ping);
        stream.write_all(&ping).ok()?;
    }
    Some(stream)
}

/// Gives the lines that were not written whole, so that the next connection begins with the start of one.
fn write<'a>(stream: &mut UnixStream, lines: &'a [u8]) -> &'a [u8] {
    let mut sent = 0;
    while sent < lines.len() {
        match stream.write(&lines[sent..]) {
            Ok(count @ 1..) => sent += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => break,
        }
    }
    &lines[lines[..sent].iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1)..]
}
