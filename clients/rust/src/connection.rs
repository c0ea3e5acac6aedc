//! Connections to the sidecar. Nothing here blocks or raises SIGPIPE.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use socket2::{Domain, SockAddr, Socket, Type};

/// The kernel charges most of a kilobyte for each write, and caps this at `net.core.wmem_max`.
const SEND_BUFFER_BYTES: usize = 1 << 20;

pub struct Connection {
    /// Only `drop` takes it.
    stream: Option<UnixStream>,
    identity: (u64, u64),
}

impl Connection {
    pub fn open(path: &Path, first_lines: &[u8]) -> Option<Connection> {
        // The standard library's `connect` waits while the listener's backlog is full.
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None).ok()?;
        socket.set_nonblocking(true).ok()?;
        socket.connect(&SockAddr::unix(path).ok()?).ok()?;
        drop(socket.set_send_buffer_size(SEND_BUFFER_BYTES));
        let file = File::from(OwnedFd::from(socket));
        let identity = identity_of(&file)?;
        let connection = Connection { stream: Some(UnixStream::from(OwnedFd::from(file))), identity };
        (connection.send(first_lines).ok()? == first_lines.len()).then_some(connection)
    }

    /// Gives the number of bytes that the socket took. An error means that it is broken.
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let Some(mut stream) = self.stream.as_ref() else { return Err(ErrorKind::NotConnected.into()) };
        match stream.write(bytes) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
            sent => sent,
        }
    }
}

impl Drop for Connection {
    /// A forked child that made itself a daemon may have closed the number, and then opened its own file under it.
    fn drop(&mut self) {
        let Some(stream) = self.stream.take() else { return };
        let file = File::from(OwnedFd::from(stream));
        if identity_of(&file) != Some(self.identity) {
            mem::forget(file);
        }
    }
}

/// The device and the inode.
fn identity_of(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_number_that_is_now_the_applications_stays_open() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("s");
        let _listener = UnixListener::bind(&path).unwrap();
        let mut connection = Connection::open(&path, b"hello").unwrap();
        let (applications, mut peer) = UnixStream::pair().unwrap();
        connection.stream = Some(applications);
        drop(connection);
        peer.set_nonblocking(true).unwrap();
        assert_eq!(peer.read(&mut [0; 1]).unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}
