//! What each connection is doing, and so when it times out and which one makes room for a new one.

use std::time::Duration;

use tokio::time::Instant;

use super::framing::Framing;

/// How long a client may take over one part of a request, or leave a reply unread.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// For a connection on which nothing has ever come.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Activity {
    framing: Framing,
    /// Those whose head has come, and whose reply has not ended.
    requests: usize,
    /// When the connection was accepted, or a request last began or ended.
    changed_at: Instant,
    last_traffic: Instant,
    partial_since: Option<Instant>,
    unread_since: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Idle,
    InRequest,
    /// The head of its first or its next request has yet to come whole.
    Starting,
}

impl Activity {
    pub fn new(now: Instant) -> Activity {
        Activity {
            framing: Framing::Undecided(0),
            requests: 0,
            changed_at: now,
            last_traffic: now,
            partial_since: None,
            unread_since: None,
        }
    }

    pub fn note_read(&mut self, bytes: &[u8], now: Instant) {
        let progress = self.framing.read(bytes, self.requests > 0);
        let earlier = self.partial_since.filter(|_| !progress.has_finished_one);
        self.partial_since = progress.is_partial.then(|| earlier.unwrap_or(now));
        self.last_traffic = now;
    }

    pub fn note_write(&mut self, is_blocked: bool, now: Instant) {
        self.unread_since = is_blocked.then(|| self.unread_since.unwrap_or(now));
        if !is_blocked {
            self.last_traffic = now;
        }
    }

    pub fn begin_request(&mut self, now: Instant) {
        self.requests += 1;
        self.changed_at = now;
        if matches!(self.framing, Framing::Http1) {
            self.partial_since = None;
        }
    }

    pub fn end_request(&mut self, now: Instant) {
        self.requests -= 1;
        self.changed_at = now;
    }

    /// When to close the connection, if nothing more happens on it. A request's body is for its handler to time.
    pub fn deadline(&self, idle_timeout: Option<Duration>) -> Option<Instant> {
        let stalled = self.partial_since.into_iter().chain(self.unread_since).map(|since| since + STALL_TIMEOUT);
        let silent = self.is_silent().then(|| self.changed_at + SILENCE_TIMEOUT);
        let idle = idle_timeout.filter(|_| self.requests == 0).map(|timeout| self.changed_at + timeout);
        stalled.chain(silent).chain(idle).min()
    }

    /// Whether closing the connection may lose what its client was sending.
    pub fn is_receiving(&self) -> bool {
        self.partial_since.is_some() || self.requests > 0 && self.unread_since.is_none()
    }

    fn is_silent(&self) -> bool {
        matches!(self.framing, Framing::Undecided(0))
    }

    fn phase(&self) -> Phase {
        match self.requests {
            0 if self.is_silent() || self.partial_since.is_some() => Phase::Starting,
            0 => Phase::Idle,
            _ => Phase::InRequest,
        }
    }
}

/// Which connection of a full port to close, out of those that have not changed since `settled_by`.
///
/// It is the quietest of those in the commonest phase, since they are what fills the port. So stalled requests never
/// cost an idle client its connection, and leaked connections never cut off a request.
pub fn choose_to_close(connections: &[&Activity], settled_by: Instant) -> Option<usize> {
    let count = |phase: &Phase| connections.iter().filter(|activity| activity.phase() == *phase).count();
    let commonest = [Phase::Idle, Phase::InRequest, Phase::Starting].into_iter().max_by_key(count)?;
    let is_candidate = |activity: &Activity| activity.phase() == commonest && activity.changed_at <= settled_by;
    let candidates = connections.iter().enumerate().filter(|(_, activity)| is_candidate(activity));
    candidates.min_by_key(|(_, activity)| activity.last_traffic).map(|(index, _)| index)
}
