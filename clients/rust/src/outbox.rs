//! Dates and numbers events, holds their lines within a bound, and makes every loss show. It does no I/O.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use crate::{Stats, names};

const MAX_BYTES: usize = 4 << 20;
/// The rest is kept free for ending the operations that were announced before the queue filled.
const USUAL_BYTES: usize = MAX_BYTES - (256 << 10);
/// One ping is enough to show a gap. The others only keep the same loss from showing again later.
const MAX_OWED: usize = 1024;
/// More than the fields that end a line take, apart from the name of the session.
const MAX_ENDING_BYTES: usize = 128;
/// The sidecar takes a longer step of the clock for a gap, and then goes by the new time.
const MAX_STEP_MICROSECONDS: u64 = 1_000_000;

/// A session's count. It changes only in its outbox.
pub struct Counter {
    quoted: String,
    seq: AtomicU64,
    is_owed: AtomicBool,
}

impl Counter {
    fn new(name: &str, seq: u64) -> Arc<Counter> {
        let quoted = serde_json::Value::from(name).to_string();
        Arc::new(Counter { quoted, seq: seq.into(), is_owed: false.into() })
    }
}

/// What the events of one operation share.
pub struct Call {
    pub counter: Arc<Counter>,
    /// The start of each line. It is `None` if the arguments could not be serialized.
    pub head: Option<Vec<u8>>,
    /// How much of `head` is the `op` and the `id`.
    pub short_head: usize,
}

struct OpenCall {
    call: Arc<Call>,
    start: u64,
    /// On the present connection.
    is_announced: bool,
}

#[derive(Default)]
pub struct Outbox {
    lines: VecDeque<u8>,
    dropped: u64,
    sessions: HashMap<String, Weak<Counter>>,
    open: BTreeMap<u64, OpenCall>,
    /// How many of the open operations cannot be announced.
    unserialized: usize,
    /// Sessions that are owed a ping, to show a hole even if they never send again.
    owed: Vec<Arc<Counter>>,
    /// Holds from a loss until its news is queued, so that no event overtakes that.
    has_lost: bool,
    latest: u64,
}

impl Outbox {
    /// Sessions with one name share a count, or each would look like a hole in the other.
    pub fn counter(&mut self, name: &str) -> Arc<Counter> {
        let sessions = &mut self.sessions;
        sessions.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if sessions.len() == sessions.capacity() {
                sessions.retain(|_, counter| counter.strong_count() > 0);
                sessions.reserve(sessions.len());
            }
            let counter = Counter::new(name, 0);
            sessions.insert(name.into(), Arc::downgrade(&counter));
            counter
        })
    }

    pub fn stats(&self) -> Stats {
        Stats { queued_bytes: self.lines.len(), dropped: self.dropped }
    }

    /// Whether an operation has begun that the sidecar may not know of.
    pub fn is_behind(&self) -> bool {
        !self.lines.is_empty() || self.has_lost || self.unserialized > 0
    }

    pub fn has_open_operations(&self) -> bool {
        !self.open.is_empty()
    }

    /// The next bytes to write. It is empty only if nothing is queued.
    pub fn unwritten(&self) -> &[u8] {
        self.lines.as_slices().0
    }

    pub fn written(&mut self, bytes: usize) {
        self.lines.drain(..bytes);
        if self.lines.is_empty() {
            self.lines.clear();
            self.lines.shrink_to(64 << 10);
        }
    }

    /// Times rise in the order of the lines, also when the clock is set back.
    pub fn date(&mut self, now: u64) -> u64 {
        let is_behind = self.latest.checked_sub(now).is_some_and(|step| step < MAX_STEP_MICROSECONDS);
        self.latest = if is_behind { self.latest + 1 } else { now };
        self.latest
    }

    pub fn begin(&mut self, id: u64, call: Arc<Call>, now: u64) {
        self.recover(now);
        let start = self.date(now);
        let is_announced = !self.has_lost && self.append_event(&call, b"", "started", start, start);
        if call.head.is_none() {
            self.unserialized += 1;
        } else if !is_announced {
            self.lose(&call.counter);
        }
        self.open.insert(id, OpenCall { call, start, is_announced });
    }

    /// `fields` are those that only the completion has.
    pub fn end(&mut self, id: u64, outcome: &str, fields: &[u8], now: u64) {
        self.recover(now);
        let Some(OpenCall { call, start, is_announced }) = self.open.remove(&id) else { return };
        self.unserialized -= usize::from(call.head.is_none());
        let end = self.date(now).max(start);
        if is_announced && !self.has_lost && self.append_event(&call, fields, outcome, start, end) {
            return;
        }
        self.lose(&call.counter);
        if let Some(head) = call.head.as_ref().filter(|_| is_announced) {
            self.append(&call.counter, [&head[..call.short_head], b""], "unknown", (start, end), MAX_BYTES);
        }
        self.recover(now);
    }

    pub fn emit(&mut self, call: &Call, fields: &[u8], now: u64) {
        self.recover(now);
        let time = self.date(now);
        if self.has_lost || !self.append_event(call, fields, "ok", time, time) {
            self.lose(&call.counter);
            self.recover(now);
        }
    }

    /// Once there is room after a loss, shows it, and announces what is still under way.
    pub fn recover(&mut self, now: u64) {
        if !self.has_lost || self.lines.len() > MAX_BYTES / 2 {
            return;
        }
        let time = self.date(now);
        while let Some(counter) = self.owed.last().cloned() {
            if !self.append(&counter, [br#"{"op":"telltale.ping""#, b""], "ok", (time, time), USUAL_BYTES) {
                return;
            }
            counter.is_owed.store(false, Relaxed);
            self.owed.pop();
        }
        let mut open = std::mem::take(&mut self.open);
        self.has_lost = !open.values_mut().filter(|open| !open.is_announced && open.call.head.is_some()).all(|open| {
            open.is_announced = self.append_event(&open.call, b"", "started", open.start, time.max(open.start));
            open.is_announced
        });
        self.open = open;
    }

    /// For a new connection. Any session's last events may have been lost with the old one.
    pub fn restart(&mut self) {
        self.dropped += self.lines.drain(..).filter(|byte| *byte == b'\n').count() as u64;
        self.has_lost = true;
        for counter in self.owed.drain(..) {
            counter.is_owed.store(false, Relaxed);
        }
        let live: Vec<_> = self.sessions.values().filter_map(Weak::upgrade).collect();
        for counter in live.iter().filter(|counter| counter.seq.load(Relaxed) > 0) {
            self.owe(counter);
        }
        // A count that begins at 2 is a gap. It stands for sessions that are gone, and cannot be pinged.
        self.owe(&Counter::new(&names::unique(), 1));
        for open in self.open.values_mut() {
            open.is_announced = false;
        }
    }

    fn lose(&mut self, counter: &Arc<Counter>) {
        counter.seq.fetch_add(1, Relaxed);
        self.dropped += 1;
        self.has_lost = true;
        if self.owed.len() < MAX_OWED {
            self.owe(counter);
        }
    }

    fn owe(&mut self, counter: &Arc<Counter>) {
        if !counter.is_owed.swap(true, Relaxed) {
            self.owed.push(counter.clone());
        }
    }

    fn append_event(&mut self, call: &Call, fields: &[u8], outcome: &str, start: u64, end: u64) -> bool {
        let Some(head) = &call.head else { return false };
        self.append(&call.counter, [head, fields], outcome, (start, end), USUAL_BYTES)
    }

    fn append(&mut self, counter: &Counter, parts: [&[u8]; 2], outcome: &str, times: (u64, u64), limit: usize) -> bool {
        let [head, fields] = parts;
        if self.lines.len() + head.len() + fields.len() + counter.quoted.len() + MAX_ENDING_BYTES > limit {
            return false;
        }
        let (start, end) = times;
        let session = &counter.quoted;
        let seq = counter.seq.fetch_add(1, Relaxed) + 1;
        self.lines.extend(head);
        self.lines.extend(fields);
        writeln!(self.lines, r#","outcome":"{outcome}","start":{start},"end":{end},"session":{session},"seq":{seq}}}"#)
            .is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_rise_through_a_short_step_back_and_follow_a_long_one() {
        let mut outbox = Outbox::default();
        let dates = [5_000_000, 5_000_000, 4_500_000, 5_000_100, 1_000_000].map(|now| outbox.date(now));
        assert_eq!(dates, [5_000_000, 5_000_001, 5_000_002, 5_000_100, 1_000_000]);
    }
}
