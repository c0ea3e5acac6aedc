//! When an operation can have taken effect, and whether two operations overlap.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::fast::FixedState;
use telltale_core::event::{Event, START};
use telltale_core::time::Time;
use telltale_lang::checker::Timing;

/// The clock of `telltale.start`, which is in order with every event by its place in the stream.
const STREAM_CLOCK: u64 = u64::MAX;
/// A clock that no event has.
const NO_CLOCK: u64 = u64::MAX - 1;
/// The session of events that have no time.
const ANY_SESSION: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The earliest that it can have begun, when it is compared with an event of another clock or session.
    pub call: Time,
    /// The earliest that it can have begun, when it is compared with an event of its own session.
    pub start: Time,
    pub end: Time,
    pub clock: u64,
    /// A hash. Where one interval ends as the next starts, they are in order only within a session.
    session: u64,
}

impl Interval {
    #[inline]
    pub fn of(event: &Event, timing: &Timing) -> Interval {
        let provenance = &event.provenance;
        let exact = Interval {
            call: event.start,
            start: event.start,
            end: event.latest_end(),
            clock: provenance.clock,
            session: ANY_SESSION,
        };
        if provenance.timed {
            let is_instant = event.start == event.end;
            // Operations that name no session may be of different ones. Only instants are left in their order.
            let anonymous = if event.session.is_empty() && !is_instant { event.start.0 } else { 0 };
            let session = FixedState::default().hash_one((event.session.as_str(), anonymous)) | 1;
            // A session's instants are in order, however coarse their times are or far its clock has stepped back.
            let is_in_order = is_instant && (event.seq.is_some() || !event.session.is_empty());
            Interval { session, start: if is_in_order { exact.end } else { event.start }, ..exact }
        } else if provenance.unordered {
            Interval { call: event.start - timing.max_duration, ..exact }
        } else if &*event.op == START {
            Interval { clock: STREAM_CLOCK, ..exact }
        } else {
            exact
        }
    }

    /// An instant that any clock may show.
    pub fn at(time: Time) -> Interval {
        Interval { call: time, start: time, end: time, clock: NO_CLOCK, session: ANY_SESSION }
    }

    /// The interval of the same operation if it timed out, and so can take effect long after its end.
    pub fn timed_out(self, timing: &Timing) -> Interval {
        Interval { end: self.end.max(self.start + timing.max_unknown), ..self }
    }

    /// Whether this certainly took effect before `later`, which comes after it in the stream.
    #[inline]
    pub fn precedes(&self, later: &Interval, skew: Duration) -> bool {
        if self.clock != later.clock {
            return self.end + skew < later.call || self.clock == STREAM_CLOCK || later.clock == STREAM_CLOCK;
        }
        let share_a_session = self.session == later.session || self.session.min(later.session) == ANY_SESSION;
        if share_a_session { self.end <= later.start } else { self.end < later.call }
    }

    /// Whether another session's event at the same time would overlap this one.
    pub fn has_own_times(&self) -> bool {
        self.session != ANY_SESSION
    }
}

/// A summary of many intervals, which tells whether a later one may overlap any of them.
#[derive(Clone, Copy, Debug)]
pub struct Frontier {
    /// The clock and the session of the interval that was added last.
    clock: u64,
    session: u64,
    /// The latest end among the last run of intervals that have those.
    end: Time,
    /// The latest end of all the others.
    others_end: Time,
}

impl Default for Frontier {
    fn default() -> Frontier {
        Frontier { clock: NO_CLOCK, session: ANY_SESSION, end: Time::MIN, others_end: Time::MIN }
    }
}

impl Frontier {
    #[inline]
    pub fn add(&mut self, interval: &Interval) {
        if (self.clock, self.session) == (interval.clock, interval.session) {
            self.end = self.end.max(interval.end);
        } else if interval.clock != STREAM_CLOCK {
            let others_end = self.latest_end();
            *self = Frontier { clock: interval.clock, session: interval.session, end: interval.end, others_end };
        }
    }

    pub fn merge(&mut self, other: &Frontier) {
        self.add(&other.last());
        self.others_end = self.others_end.max(other.others_end);
    }

    #[inline]
    pub fn overlaps(&self, later: &Interval, skew: Duration) -> bool {
        later.clock != STREAM_CLOCK && (later.call <= self.others_end + skew || !self.last().precedes(later, skew))
    }

    pub fn latest_end(&self) -> Time {
        self.end.max(self.others_end)
    }

    #[inline]
    fn last(&self) -> Interval {
        Interval { clock: self.clock, session: self.session, ..Interval::at(self.end) }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_frontier_misses_no_overlap() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut clear = 0;
        for _ in 0..500 {
            let skew = Duration::from_nanos(rng.random_range(0..2));
            let mut frontier = Frontier::default();
            let mut earlier: Vec<Interval> = Vec::new();
            let mut end = 0;
            for _ in 0..12 {
                end += rng.random_range(0..4);
                let start = end - rng.random_range(0..3);
                let call = Time(start - rng.random_range(0..2));
                let session = rng.random_range(0..3);
                let next =
                    Interval { call, start: Time(start), end: Time(end), clock: rng.random_range(0..2), session };
                if !frontier.overlaps(&next, skew) {
                    assert!(earlier.iter().all(|earlier| earlier.precedes(&next, skew)), "{earlier:?} {next:?}");
                    clear += 1;
                }
                frontier.add(&next);
                earlier.push(next);
            }
        }
        assert!(clear > 1000);
    }
}
