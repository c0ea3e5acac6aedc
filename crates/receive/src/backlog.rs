//! Tracks the connections that have more bytes waiting than one read takes, so that no watermark passes those bytes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use telltale_core::time::Time;

/// Clones share one state.
#[derive(Clone, Default)]
pub struct Backlog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The last answer of `read_through`.
    read_through: Time,
    /// For each connection that is behind, a time before which all that was written to it has been read.
    behind: HashMap<u64, Time>,
    connections: u64,
    open_connections: usize,
}

impl Backlog {
    /// A time before which all that was written has been read. Every connection must have had a turn since `turn`.
    pub fn read_through(&self, turn: Time) -> Time {
        let mut state = self.0.lock();
        state.read_through = state.behind.values().copied().fold(turn, Time::min);
        state.read_through
    }

    /// Whether more bytes can still come, on a connection that has not been read to its end.
    pub fn has_open_connections(&self) -> bool {
        self.0.lock().open_connections > 0
    }

    pub(crate) fn track(&self) -> ReadProgress {
        let mut state = self.0.lock();
        state.connections += 1;
        state.open_connections += 1;
        ReadProgress { backlog: self.clone(), connection: state.connections, target: None }
    }
}

/// One connection's part in the backlog.
pub(crate) struct ReadProgress {
    backlog: Backlog,
    connection: u64,
    /// A time, and how many of the bytes that were written before it are still unread.
    target: Option<(Time, u64)>,
}

impl ReadProgress {
    /// `read` bytes have gone to the output, and at `now` the kernel held `unread` more.
    pub fn note(&mut self, read: u64, unread: u64, now: Time) {
        if unread == 0 && self.target.is_none() {
            return;
        }
        let mut state = self.backlog.0.lock();
        match self.target {
            _ if unread == 0 => {
                self.target = None;
                state.behind.remove(&self.connection);
            }
            Some((time, left)) if left > read => self.target = Some((time, left - read)),
            reached => {
                let through = reached.map_or(state.read_through, |(time, _)| time);
                state.behind.insert(self.connection, through);
                self.target = Some((now, unread));
            }
        }
    }
}

impl Drop for ReadProgress {
    fn drop(&mut self) {
        let mut state = self.backlog.0.lock();
        state.behind.remove(&self.connection);
        state.open_connections -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_waits_for_unread_bytes_and_still_moves_under_a_flood() {
        let backlog = Backlog::default();
        assert_eq!(backlog.read_through(Time(10)), Time(10));
        let mut flood = backlog.track();
        for (now, read, unread, through) in
            [(20, 0, 100, 10), (30, 60, 90, 10), (40, 60, 70, 20), (50, 70, 5, 40), (60, 5, 0, 60), (70, 60, 9, 60)]
        {
            flood.note(read, unread, Time(now));
            assert_eq!(backlog.read_through(Time(now)), Time(through), "at {now}");
        }
        assert!(backlog.has_open_connections());
        drop(flood);
        assert!(!backlog.has_open_connections());
        assert_eq!(backlog.read_through(Time(80)), Time(80));
    }
}
