//! Connections to the sidecar. Nothing here blocks or raises SIGPIPE.

use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use socket2::{Domain, SockAddr, Socket, Type};

/// The kernel charges most of a kilobyte for each write, and caps this at `net.core.wmem_max`.
const SEND_BUFFER_BYTES: usize = 1 << 20;

pub struct Connection(UnixStream);

impl Connection {
    pub fn open(path: &Path, first_lines: &[u8]) -> Option<Connection> {
        // The standard library's `connect` waits while the listener's backlog is full.
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None).ok()?;
        socket.set_nonblocking(true).ok()?;
        socket.connect(&SockAddr::unix(path).ok()?).ok()?;
        drop(socket.set_send_buffer_size(SEND_BUFFER_BYTES));
        let connection = Connection(OwnedFd::from(socket).into());
        (connection.send(first_lines).ok()? == first_lines.len()).then_some(connection)
    }

    /// Gives the number of bytes that the socket took. An error means that it is broken.
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        match (&self.0).write(bytes) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
            sent => sent,
        }
    }
}
