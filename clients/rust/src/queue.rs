//! Numbers events and holds them, within a bound, until they are written.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::Stats;
use crate::line::Line;

const MAX_BYTES: usize = 4 << 20;
/// One ping is enough to show a gap. The others only keep the same loss from showing again later.
const MAX_OWED: usize = 1024;
/// The longest `seq`, a brace and a newline.
const ENDING_BYTES: usize = 22;
/// A connection that begins with this and does not end with `FLUSHED` is a gap: its queue died with it.
pub const QUEUING: &[u8] = b"{\"op\":\"telltale.queuing\"}\n";
const FLUSHED: &[u8] = b"{\"op\":\"telltale.flushed\"}\n";

/// A session's count. It changes only under the queue's lock, so events are queued in its order.
pub struct Counter {
    fields: String,
    seq: AtomicU64,
    is_owed: AtomicBool,
}

impl Counter {
    pub fn new(name: &str, seq: u64) -> Counter {
        let fields = format!(",\"session\":{},\"seq\":", serde_json::Value::from(name));
        Counter { fields, seq: seq.into(), is_owed: false.into() }
    }

    pub fn append(&self, line: &[u8], to: &mut Vec<u8>) {
        to.extend_from_slice(line);
        to.extend_from_slice(self.fields.as_bytes());
        drop(serde_json::to_writer(&mut *to, &(self.seq.fetch_add(1, Relaxed) + 1)));
        to.extend_from_slice(b"}\n");
    }
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    filled: Condvar,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    bytes_in_flight: usize,
    dropped: u64,
    sessions: HashMap<String, Weak<Counter>>,
    /// Sessions that are owed a ping, to show a hole even if they never send again.
    owed: Vec<Arc<Counter>>,
    /// Holds from a drop until its pings are queued, so that no event overtakes the news of a loss.
    is_full: bool,
    /// There have been events since the last `FLUSHED`.
    is_unflushed: bool,
    is_writer_asleep: bool,
    is_closed: bool,
}

impl State {
    fn bytes(&self) -> usize {
        self.waiting.len() + self.bytes_in_flight
    }

    fn has_work(&self) -> bool {
        !self.waiting.is_empty() || !self.owed.is_empty()
    }

    fn append(&mut self, counter: &Counter, line: &Line) -> bool {
        let room = (MAX_BYTES - self.bytes()).saturating_sub(counter.fields.len() + ENDING_BYTES);
        line.bytes().filter(|line| line.len() <= room).map(|line| counter.append(line, &mut self.waiting)).is_some()
    }

    fn lose(&mut self, counter: &Arc<Counter>, line: &Line) {
        counter.seq.fetch_add(1, Relaxed);
        self.dropped += 1;
        // A bad value costs only its own event: a ping takes its place.
        self.is_full = self.is_full || line.bytes().is_some() || !self.append(counter, &Line::ping());
        if self.is_full && self.owed.len() < MAX_OWED {
            self.owe(counter);
        }
    }

    fn owe(&mut self, counter: &Arc<Counter>) {
        if !counter.is_owed.swap(true, Relaxed) {
            self.owed.push(counter.clone());
        }
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sessions with one name share a count, or each would look like a hole in the other.
    pub fn counter(&self, name: &str) -> Arc<Counter> {
        let sessions = &mut self.lock().sessions;
        sessions.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if sessions.len() == sessions.capacity() {
                sessions.retain(|_, counter| counter.strong_count() > 0);
                sessions.reserve(sessions.len());
            }
            let counter = Arc::new(Counter::new(name, 0));
            sessions.insert(name.into(), Arc::downgrade(&counter));
            counter
        })
    }

    pub fn push(&self, counter: &Arc<Counter>, line: &Line) {
        let mut state = self.lock();
        state.is_unflushed = true;
        if state.is_full || !state.append(counter, line) {
            state.lose(counter, line);
        }
        // Waking costs a system call, which a busy application seldom pays.
        if std::mem::take(&mut state.is_writer_asleep) {
            drop(state);
            self.filled.notify_one();
        }
    }

    /// Waits for lines. They count toward the bound until `written`. Gives `None` once no more can come.
    pub fn take(&self) -> Option<Vec<u8>> {
        let mut state = self.lock();
        while !state.has_work() {
            if state.is_closed {
                return std::mem::take(&mut state.is_unflushed).then(|| FLUSHED.into());
            }
            state.is_writer_asleep = true;
            state = self.filled.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        while let Some(counter) = state.owed.last().cloned()
            && state.append(&counter, &Line::ping())
        {
            counter.is_owed.store(false, Relaxed);
            state.owed.pop();
        }
        state.is_full &= !state.owed.is_empty();
        state.bytes_in_flight = state.waiting.len();
        Some(std::mem::take(&mut state.waiting))
    }

    pub fn written(&self) {
        self.lock().bytes_in_flight = 0;
        self.emptied.notify_all();
    }

    /// After a broken connection, any session's last events may be lost.
    pub fn ping_all(&self) {
        let mut state = self.lock();
        let live: Vec<_> = state.sessions.values().filter_map(Weak::upgrade).collect();
        live.iter().filter(|counter| counter.seq.load(Relaxed) > 0).for_each(|counter| state.owe(counter));
    }

    pub fn flush(&self, timeout: Duration) -> bool {
        let (began, is_busy) = (Instant::now(), |state: &mut State| state.has_work() || state.bytes_in_flight > 0);
        let Ok((mut state, _)) = self.emptied.wait_timeout_while(self.lock(), timeout, is_busy) else { return false };
        let is_empty = !is_busy(&mut state);
        if is_empty && std::mem::take(&mut state.is_unflushed) {
            state.waiting.extend_from_slice(FLUSHED);
            self.filled.notify_one();
            drop(self.emptied.wait_timeout_while(state, timeout.saturating_sub(began.elapsed()), is_busy));
        }
        is_empty
    }

    pub fn stats(&self) -> Stats {
        let state = self.lock();
        Stats { queued_bytes: state.bytes(), dropped: state.dropped }
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
        self.filled.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.lock().is_closed
    }
}
