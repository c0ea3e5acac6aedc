//! The connection to the tap, on the I/O thread: frames in, and orders out.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use telltale_receive::{Backpressure, clock};
use telltale_tap::capture::Capture;
use telltale_tap::frames::{self, MAX_FRAME_BYTES, Order};
use telltale_tap::ports::Port;
use telltale_tap::service::Service;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use crate::common::threads;
use crate::pod::queue::{InputQueue, Message};

const READ_BYTES: usize = 64 * 1024;
const BACKPRESSURE_PAUSE: Duration = Duration::from_millis(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct TapConnection {
    queue: Arc<InputQueue>,
    orders: watch::Receiver<Order>,
    is_open: Arc<AtomicBool>,
}

impl TapConnection {
    pub fn new(queue: Arc<InputQueue>, orders: watch::Receiver<Order>) -> TapConnection {
        TapConnection { queue, orders, is_open: Arc::default() }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    /// A pod has one tap, so a second connection waits for the first to end.
    pub async fn accept(self, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => self.clone().serve(stream).await,
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    /// Runs a tap on a thread of this process. It returns once packets are being captured.
    pub async fn start_own(self, ports: Vec<Port>, interface: String) -> Result<()> {
        let (tell, opened) = oneshot::channel();
        let (offer, mut offered) = mpsc::channel(1);
        // The tap dials again after a bug, and each connection begins with the latest order.
        let dial = move || {
            let (own, other) = std::os::unix::net::UnixStream::pair()?;
            own.set_nonblocking(true)?;
            offer.try_send(own).map_err(io::Error::other)?;
            Ok(other)
        };
        threads::spawn("tap", move || {
            let capture = Capture::open(&ports, &interface, "");
            if tell.send(capture.as_ref().map(drop).map_err(Clone::clone)).is_ok() && capture.is_ok() {
                Service::new(capture, false, dial).run(&AtomicBool::new(false));
            }
        })?;
        opened.await.context("the tap has not started")??;
        tokio::spawn(async move {
            while let Some(stream) = offered.recv().await {
                if let Ok(stream) = UnixStream::from_std(stream) {
                    self.clone().serve(stream).await;
                }
            }
        });
        Ok(())
    }

    async fn serve(self, mut stream: UnixStream) {
        self.is_open.store(true, Ordering::Relaxed);
        let (incoming, outgoing) = stream.split();
        tokio::select! {
            () = self.read(incoming) => {}
            () = write(self.orders.clone(), outgoing) => {}
        }
        self.queue.push(Message::TapClosed(clock::now()));
        self.is_open.store(false, Ordering::Relaxed);
    }

    /// Nothing is dropped here. Under backpressure the tap queues, and only it drops events.
    async fn read(&self, mut incoming: impl AsyncRead + Unpin) {
        let mut bytes = Vec::with_capacity(READ_BYTES);
        while bytes.len() <= MAX_FRAME_BYTES && incoming.read_buf(&mut bytes).await.is_ok_and(|length| length > 0) {
            let mut rest = &bytes[..];
            while frames::split(&mut rest).is_some() {}
            let whole: Vec<u8> = bytes.drain(..bytes.len() - rest.len()).collect();
            if !whole.is_empty() {
                self.queue.push(Message::TapFrames(whole, clock::now()));
            }
            tokio::task::yield_now().await;
            while self.queue.backpressure() != Backpressure::None {
                sleep(BACKPRESSURE_PAUSE).await;
            }
        }
    }
}

/// Never ends, since a tap that takes no more orders may have sent frames that are yet to be read.
async fn write(mut orders: watch::Receiver<Order>, mut outgoing: impl AsyncWrite + Unpin) {
    let mut sent = 0;
    loop {
        let mut frame = Vec::new();
        match orders.wait_for(|order| order.number > sent).await {
            Ok(order) => {
                sent = order.number;
                frames::put_json(&mut frame, &*order);
            }
            Err(_) => break,
        }
        drop(outgoing.write_all(&frame).await);
    }
    std::future::pending().await
}
