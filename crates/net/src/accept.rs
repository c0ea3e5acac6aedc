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

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::sync::Mutex;

    use tokio::time::{Instant, timeout};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Each entry is a connection's number, or `None` for a failed accept.
    struct FakeListener(Mutex<VecDeque<Option<u8>>>);

    impl Listener for FakeListener {
        type Stream = u8;
        type Address = ();

        async fn accept(&self) -> io::Result<(u8, ())> {
            let next = self.0.lock().unwrap().pop_front();
            match next {
                Some(Some(number)) => Ok((number, ())),
                Some(None) => Err(io::Error::other("too many open files")),
                None => std::future::pending().await,
            }
        }
    }

    fn acceptor_of_one(backlog: &[Option<u8>]) -> Acceptor<FakeListener> {
        Acceptor::new(FakeListener(Mutex::new(backlog.iter().copied().collect())), 1)
    }

    #[tokio::test(start_paused = true)]
    async fn at_the_limit_a_client_waits_for_a_permit() {
        let acceptor = acceptor_of_one(&[Some(1), Some(2)]);
        let first = acceptor.accept().await;
        assert!(timeout(HOUR, acceptor.accept()).await.is_err());
        drop(first);
        assert_eq!(acceptor.accept().await.stream, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn at_the_limit_each_refusal_is_reported() {
        let acceptor = acceptor_of_one(&[Some(1), Some(2), Some(3)]);
        let mut refused = 0;
        let first = acceptor.accept_or_refuse(|| refused += 1).await;
        assert!(timeout(HOUR, acceptor.accept_or_refuse(|| refused += 1)).await.is_err());
        drop(first);
        acceptor.listener.0.lock().unwrap().push_back(Some(4));
        assert_eq!(acceptor.accept_or_refuse(|| refused += 1).await.stream, 4);
        assert_eq!(refused, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn each_failed_accept_is_followed_by_a_pause() {
        let began = Instant::now();
        assert_eq!(acceptor_of_one(&[None, None, Some(1)]).accept().await.stream, 1);
        assert_eq!(began.elapsed(), 2 * PAUSE_AFTER_ERROR);
    }
}
