//! Accepts TCP or Unix connections, up to a limit.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream, unix};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::warn;

/// `accept` most often fails for want of file descriptors, and an immediate retry would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// Listens on every IPv6 and IPv4 address, or only on IPv4 where the host has no IPv6.
pub async fn bind_dual_stack(port: u16) -> io::Result<TcpListener> {
    let addresses: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let bound = TcpListener::bind(&addresses[..]).await;
    bound.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on port {port}: {error}")))
}

pub trait Listener {
    type Stream;
    type Address;

    fn accept(&self) -> impl Future<Output = io::Result<(Self::Stream, Self::Address)>> + Send;
}

impl Listener for TcpListener {
    type Stream = TcpStream;
    type Address = SocketAddr;

    async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        TcpListener::accept(self).await
    }
}

impl Listener for UnixListener {
    type Stream = UnixStream;
    type Address = unix::SocketAddr;

    async fn accept(&self) -> io::Result<(UnixStream, unix::SocketAddr)> {
        UnixListener::accept(self).await
    }
}

pub struct Accepted<L: Listener> {
    pub stream: L::Stream,
    pub peer: L::Address,
    /// The connection counts against the limit until this is dropped.
    pub permit: OwnedSemaphorePermit,
}

/// A listener with a limit on connections. Cancelling an accept loses no connection.
pub struct Acceptor<L> {
    listener: L,
    permits: Arc<Semaphore>,
}

impl<L: Listener> Acceptor<L> {
    pub fn new(listener: L, max_connections: usize) -> Acceptor<L> {
        Acceptor { listener, permits: Arc::new(Semaphore::new(max_connections)) }
    }

    /// The next connection. At the limit, clients wait in the kernel's backlog.
    pub async fn accept(&self) -> Accepted<L> {
        let Ok(permit) = self.permits.clone().acquire_owned().await else {
            unreachable!("the semaphore is private, and never closed");
        };
        let (stream, peer) = self.accept_with_retries().await;
        Accepted { stream, peer, permit }
    }

    /// The next connection. At the limit, each new one is closed and `on_refused` is called, so no client waits.
    pub async fn accept_or_refuse(&self, mut on_refused: impl FnMut()) -> Accepted<L> {
        loop {
            let (stream, peer) = self.accept_with_retries().await;
            match self.permits.clone().try_acquire_owned() {
                Ok(permit) => return Accepted { stream, peer, permit },
                Err(_) => on_refused(),
            }
        }
    }

    pub fn into_listener(self) -> L {
        self.listener
    }

    async fn accept_with_retries(&self) -> (L::Stream, L::Address) {
        let mut has_warned = false;
        loop {
            match self.listener.accept().await {
                Ok(connection) => return connection,
                Err(error) if !has_warned => {
                    warn!("cannot accept a connection: {error}");
                    has_warned = true;
                }
                Err(_) => {}
            }
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }
}
