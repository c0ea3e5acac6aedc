//! The tap's loop. It ends only when it is told to: whatever else goes wrong, it tells the sidecar and goes on.

use std::io;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tracing::{error, info, warn};

use crate::capture::Capture;
use crate::clock;
use crate::fault::Fault;
use crate::feed::Feed;
use crate::frames::{Health, Notice, Order};
use crate::link::Link;

/// The longest between two vouches.
const IDLE_WAIT: Duration = Duration::from_millis(50);
/// For the sidecar to take more, or to give its first order.
const BUSY_WAIT: Duration = Duration::from_millis(2);
const HEALTH_INTERVAL: Duration = Duration::from_secs(1);
/// For the application's sockets to close, and then for the sidecar to take the last frames.
const LAST_WAIT: Duration = Duration::from_millis(700);

pub struct Service<D> {
    capture: Result<Capture, Fault>,
    dial: D,
    link: Option<Link>,
    feed: Feed,
    /// Packets are left in the ring for the first order, so that a pod's start is no gap.
    is_holding: bool,
    is_at_pod_start: bool,
    health_due: Instant,
}

impl<D: FnMut() -> io::Result<UnixStream>> Service<D> {
    /// `is_at_pod_start` says that the application had not started when the capture was opened.
    pub fn new(capture: Result<Capture, Fault>, is_at_pod_start: bool, dial: D) -> Service<D> {
        if let Err(fault) = &capture {
            error!("{fault}");
        }
        let (feed, health_due) = (Feed::default(), Instant::now());
        Service { capture, dial, link: None, feed, is_holding: true, is_at_pod_start, health_due }
    }

    pub fn run(mut self, stop: &AtomicBool) {
        while !stop.load(Ordering::Relaxed) {
            self.turn();
        }
        let deadline = Instant::now() + LAST_WAIT;
        while Instant::now() < deadline {
            if self.capture.as_ref().is_ok_and(Capture::is_deserted) {
                return self.finish();
            }
            self.turn();
        }
    }

    fn turn(&mut self) {
        if catch_unwind(AssertUnwindSafe(|| self.work())).is_err() {
            error!("a bug in Telltale stopped the decoders; they start again, after a gap");
            self.disconnect();
            self.capture.iter_mut().for_each(|capture| capture.restart(&mut self.feed));
        }
        let is_busy = !self.feed.unwritten().is_empty();
        match &self.capture {
            Ok(capture) if !self.is_holding => capture.wait(if is_busy { BUSY_WAIT } else { IDLE_WAIT }),
            _ => sleep(IDLE_WAIT),
        }
    }

    fn work(&mut self) {
        if self.link.is_none() {
            self.link = (self.dial)().and_then(Link::new).inspect(|_| info!("connected to the sidecar")).ok();
        }
        if let Ok(capture) = &mut self.capture {
            self.is_holding &= !capture.is_half_full();
            if !self.is_holding {
                capture.read(&mut self.feed);
            }
        }
        if let Err(cause) = self.talk() {
            warn!("the sidecar is gone: {cause}; connections are still followed");
            self.disconnect();
        }
    }

    fn talk(&mut self) -> io::Result<()> {
        let has_room = self.link.is_some() && !self.feed.is_full();
        if let Some(capture) = self.capture.as_ref().ok().filter(|_| has_room && !self.feed.ports.is_empty()) {
            self.feed.vouch(capture.vouched());
        }
        if let Some(order) = self.link.as_mut().filter(|_| has_room).map(Link::receive).transpose()?.flatten() {
            self.obey(order);
        }
        if self.health_due <= Instant::now() {
            self.health_due = Instant::now() + HEALTH_INTERVAL;
            let blind = |fault: &mut Fault| Health { fault: Some(fault.clone()), ..Health::default() };
            let health = self.capture.as_mut().map_or_else(blind, Capture::survey);
            if has_room {
                self.feed.notify(&Notice::Health(health));
            }
        }
        self.link.as_mut().map_or(Ok(()), |link| link.send(&mut self.feed))
    }

    fn obey(&mut self, order: Order) {
        let Ok(capture) = &mut self.capture else { return };
        capture.set_peers(order.peers);
        let ports = capture.watch(&order.ports, &mut self.feed);
        let was_holding = std::mem::take(&mut self.is_holding);
        let is_whole = was_holding && self.is_at_pod_start;
        self.feed.ports = ports.keys().copied().collect();
        let missing_until = (!is_whole).then(|| if was_holding { capture.opened } else { clock::now() });
        self.feed.notify(&Notice::Watching { order: order.number, ports, missing_until });
        capture.open_operations().for_each(|(port, started)| self.feed.repeat(port, &started));
    }

    fn disconnect(&mut self) {
        (self.link, self.feed, self.health_due) = (None, Feed::default(), Instant::now());
    }

    fn finish(mut self) {
        let (Ok(capture), Some(link)) = (&mut self.capture, &mut self.link) else { return };
        capture.finish(&mut self.feed);
        self.feed.vouch(capture.vouched());
        self.feed.notify(&Notice::Ended);
        let deadline = Instant::now() + LAST_WAIT;
        while link.send(&mut self.feed).is_ok() && !self.feed.unwritten().is_empty() && Instant::now() < deadline {
            sleep(BUSY_WAIT);
        }
    }
}
