//! Reads events, OTLP and log files from the application. It never waits for the checkers.

mod body;
mod feed;
pub mod files;
pub mod forward;
pub mod http;
mod otlp;
mod replies;
pub mod socket;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use feed::Feed;
use parking_lot::Mutex;
use telltale_core::event::{Decoded, Rejection};
use telltale_core::sequence::SenderId;
use telltale_core::spec::SourceKind;
use telltale_core::text::printable;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use tracing::warn;

use crate::clock;
use crate::inbox::Inbox;
use crate::metrics::{Gap, Metrics, Source};
use crate::tail::Tail;

/// Requests come and go, so all of them are one sender, with the log files: the pod.
pub const POD: SenderId = SenderId(0);
/// For each listener.
const MAX_CONNECTIONS: usize = 512;
/// Sender and sidecar share a clock. An event from further ahead would wait to be checked for as long.
const MAX_AHEAD: Duration = Duration::from_secs(60);
/// After a failed `accept`, which is most often for want of file descriptors.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Receiver {
    pub inbox: Arc<Inbox>,
    pub metrics: Arc<Metrics>,
    pub tail: Tail,
    /// The `path` of each File source.
    pub wanted_files: Mutex<BTreeSet<String>>,
    held_bytes: AtomicUsize,
    warnings: Mutex<Throttle>,
}

impl Receiver {
    pub fn new(inbox: Arc<Inbox>, metrics: Arc<Metrics>) -> Receiver {
        let warnings = Mutex::new(Throttle::new(20, Duration::from_secs(5)));
        Receiver {
            inbox,
            metrics,
            tail: Tail::default(),
            wanted_files: Mutex::default(),
            held_bytes: AtomicUsize::new(0),
            warnings,
        }
    }

    fn lose(&self, cause: Gap, why: impl FnOnce() -> String) {
        self.inbox.lose(clock::now(), clock::now());
        self.note_gap(cause, why);
    }

    /// A gap for those that rely on records of this kind.
    fn lose_records(&self, kind: SourceKind, cause: Gap, why: String) {
        self.inbox.lose_to(telltale_core::gap::Gap::Loss, Some(kind), clock::now(), clock::now());
        self.tail.dropped(kind.into(), &why);
        self.note_gap(cause, || why);
    }

    fn note_gap(&self, cause: Gap, why: impl FnOnce() -> String) {
        self.metrics.gap(cause);
        if self.warnings.lock().allows(clock::now()) {
            warn!("{}", printable(&why()));
        }
    }

    /// The caller marks the gap.
    pub fn note_rejection(&self, source: Source, line: u64, rejection: &Rejection) {
        self.metrics.dropped(rejection.into(), 1);
        self.tail.dropped(source, &format!("line {line}: {rejection}"));
        self.note_gap(Gap::Dropped, || format!("rejected an event, on line {line}: {rejection}"));
    }

    fn refuse_connection(&self) {
        self.lose(Gap::Connection, || format!("a connection was closed: there are {MAX_CONNECTIONS} already"));
    }
}

pub fn not_ahead(event: Decoded, now: Time) -> Result<Decoded, Rejection> {
    event.end().filter(|end| *end > now + MAX_AHEAD).map_or(Ok(event), |end| Err(Rejection::InTheFuture(end)))
}
