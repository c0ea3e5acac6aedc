//! How far a tap has fed one pipeline.
//!
//! The tap is a sender of that stream from its start, connected or not. So no verdict comes that a tap has not vouched for.

use std::time::Duration;

use telltale_core::event::Event;
use telltale_core::gap::Gap;
use telltale_core::sequence::SenderId;
use telltale_core::time::Time;
use telltale_engine::{Senders, Sink, Stream};
use telltale_sources::{Ingest, UnmappedOperations};

/// Such a stream has no other senders, so any ids do.
pub const TAP: SenderId = SenderId(1);
const UNANNOUNCED: SenderId = SenderId(2);
/// Checking waits for a tap that is behind, so that its events are not late, for as long as its ring can hold them.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A tap's end is taken for its pod's if the sidecar stops this soon after.
const POD_END: Duration = Duration::from_secs(60);

pub struct WireFeed {
    /// The first order that had its ports. `None` until that is given.
    pub order: Option<u64>,
    pub phase: Phase,
    has_been_fed: bool,
    pub vouched: Time,
    pub unmapped: UnmappedOperations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Waiting,
    /// It takes the announcements that the tap repeats.
    Joining,
    Fed,
    /// The tap has seen the last socket close.
    Ended,
}

impl WireFeed {
    /// Also gives the stream, which misses what the tap has not vouched for by `vouched`.
    pub fn new(ingest: &Ingest, stream: Stream, vouched: Time) -> (WireFeed, Stream) {
        let mut senders = Senders::default();
        // An operation that is told only from its response is waited for as one of a sender that does not vouch.
        if !ingest.wire().iter().all(|source| source.announces()) {
            senders.note_event(UNANNOUNCED, &Event::synthetic("", "".into(), "".into(), vouched), vouched);
        }
        let mut stream = stream.with_senders(&senders, vouched);
        stream.vouch(TAP, vouched);
        let unmapped = UnmappedOperations::default();
        (WireFeed { order: None, phase: Phase::Waiting, has_been_fed: false, vouched, unmapped }, stream)
    }

    pub fn is_fed(&self) -> bool {
        matches!(self.phase, Phase::Joining | Phase::Fed)
    }

    /// The time up to which the stream is checked.
    pub fn clock(&self, now: Time) -> Time {
        self.vouched.clamp(now - LONGEST_WAIT, now)
    }

    /// A tap sends all from now on.
    pub fn join(&mut self, stream: &mut Stream, missing_until: Option<Time>, now: Time, sink: &mut dyn Sink) {
        if std::mem::replace(&mut self.has_been_fed, true) {
            stream.lose(self.vouched, now, Gap::Crash, sink);
        } else if let Some(until) = missing_until {
            stream.lose(self.vouched.min(until), until.min(now), Gap::Join, sink);
        }
        self.phase = Phase::Joining;
    }

    pub fn vouch(&mut self, stream: &mut Stream, time: Time, sink: &mut dyn Sink) {
        if let Some(lost) = self.unmapped.gap_at(time) {
            stream.lose(lost.since, lost.until, lost.gap, sink);
        }
        self.vouched = time;
        stream.vouch(TAP, time);
    }

    /// The tap has gone. Its open operations become `unknown`, and later verdicts wait for the next tap.
    pub fn break_off(&mut self, stream: &mut Stream, now: Time, sink: &mut dyn Sink) {
        stream.close(TAP, now, sink);
        self.vouch(stream, self.vouched, sink);
        self.unmapped = UnmappedOperations::default();
        stream.lose(self.vouched, now, Gap::Crash, sink);
        self.phase = Phase::Waiting;
    }

    /// The sidecar is stopping. If the tap has seen all that the pod did, nothing waits for it any more.
    pub fn stop(&mut self, stream: &mut Stream, now: Time, sink: &mut dyn Sink) {
        if self.phase == Phase::Ended && now < self.vouched + POD_END {
            stream.close(TAP, now, sink);
            self.vouched = now;
        } else {
            self.phase = Phase::Waiting;
        }
    }
}
