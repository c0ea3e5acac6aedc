//! One connection to the sidecar. Nothing here blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use crate::feed::Feed;
use crate::frames::{self, Order};

/// More than the descriptors of all ports take.
const MAX_ORDER_BYTES: usize = 32 << 20;

pub struct Link {
    stream: UnixStream,
    received: Vec<u8>,
}

impl Link {
    pub fn new(stream: UnixStream) -> io::Result<Link> {
        stream.set_nonblocking(true)?;
        Ok(Link { stream, received: Vec::new() })
    }

    /// The latest order that has come whole since the last call.
    pub fn receive(&mut self) -> io::Result<Option<Order>> {
        let room = MAX_ORDER_BYTES - self.received.len();
        match (&self.stream).take(room as u64).read_to_end(&mut self.received) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            Err(cause) => return Err(cause),
            Ok(_) => return Err(io::Error::other("it has closed the connection")),
        }
        let mut rest = &self.received[..];
        let order = std::iter::from_fn(|| frames::split(&mut rest)).last().map(frames::read_json);
        self.received.drain(..self.received.len() - rest.len());
        order.map(|order| order.ok_or_else(|| io::Error::other("its order cannot be read"))).transpose()
    }

    /// Writes what the socket takes.
    pub fn send(&mut self, feed: &mut Feed) -> io::Result<()> {
        if feed.unwritten().is_empty() {
            return Ok(());
        }
        match self.stream.write(feed.unwritten()) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(()),
            written => written.map(|bytes| feed.mark_written(bytes)),
        }
    }
}
