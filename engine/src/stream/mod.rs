//! One pod's events, from their arrival to the checkers.
//!
//! The `intake` sees events as they arrive, and finds what is missing or repeated. Each `lane` then holds them back
//! for one `maxDelay`, puts them in order and feeds the checkers that share that setting.

mod intake;
mod lane;
mod outlook;
mod panel;
mod queue;
mod sequence;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use intake::Intake;
pub(crate) use lane::Lane;
use serde::{Deserialize, Serialize};
pub(crate) use sessions::Sessions;
use smol_str::SmolStr;

use crate::checker::Checker;
use crate::event::{Decoded, Event, Provenance};
use crate::monitor::Venue;
use crate::report::{CheckerId, Sink};
use crate::time::Time;
use crate::workload::Tap;

/// A connection to the socket, a replayed file, or the pod as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SenderId(pub u64);

/// An event's place in the order of checking: by its end, and then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub time: Time,
    arrival: u64,
}

impl Position {
    pub fn before(time: Time) -> Position {
        Position { time, arrival: 0 }
    }

    pub fn after(time: Time) -> Position {
        Position { time, arrival: u64::MAX }
    }

    /// `arrival` is higher for each event.
    pub fn of(time: Time, arrival: u64) -> Position {
        Position { time, arrival }
    }

    pub fn moved_to(self, time: Time) -> Position {
        Position { time, ..self }
    }

    pub fn earlier_by(self, duration: Duration) -> Position {
        if duration.is_zero() { self } else { Position::before(self.time - duration) }
    }
}

/// Why events are missing. Each kind may hide more than the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Gap {
    /// They came before anyone listened.
    Join,
    Loss,
    /// Their sender died, so operations that it had begun may still take effect.
    #[serde(other)]
    Crash,
}

/// What the stream made of an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Admission {
    /// It repeats a recent event, and was dropped.
    pub resend: bool,
    /// Its `seq` showed that events are missing.
    pub after_hole: bool,
    /// Those are the first of its count, so they may have come before the stream began.
    pub is_first_seen: bool,
    /// It came later than `maxDelay` allows, for at least one checker.
    pub late: bool,
}

/// Where a stream's events come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Live,
    /// A recording, which is whole from its first line.
    Replay,
}

#[derive(Debug)]
pub struct Stream {
    origin: Origin,
    intake: Intake,
    /// Each with its `maxDelay`, shortest first.
    lanes: Vec<(Duration, Lane)>,
    node: SmolStr,
    memory_budget: usize,
    /// Never goes back, even if the caller's clock does.
    now: Time,
    arrivals: u64,
    /// The newest event, as long as none has had a time of its own. Until then, the order of arrival is the order.
    last_untimed: Option<Position>,
    any_timed: bool,
    /// For the checkers that run elsewhere.
    tap: Option<Tap>,
}

impl Stream {
    /// A live stream from the pod named `node`. The checkers' state and the events that wait share `memory_budget`.
    pub fn new(node: &str, memory_budget: usize) -> Stream {
        Stream::with_origin(Origin::Live, node, memory_budget)
    }

    pub(crate) fn with_origin(origin: Origin, node: &str, memory_budget: usize) -> Stream {
        Stream {
            origin,
            intake: Intake::new(origin, memory_budget / 8),
            lanes: Vec::new(),
            node: node.into(),
            memory_budget: memory_budget - memory_budget / 8,
            now: Time::MIN,
            arrivals: 0,
            last_untimed: None,
            any_timed: false,
            tap: None,
        }
    }

    /// Starts a checker. It has missed all that came before, which is a gap.
    ///
    /// If `id` is loaded already, its state is kept: `checker` must then be the same revision, with other prose.
    pub fn load(&mut self, id: CheckerId, checker: Arc<Checker>, now: Time, sink: &mut dyn Sink) {
        let now = now.max(self.now);
        self.intake.has_lost_events = true;
        let venue = self.venue(&checker);
        self.lane(&checker, now).join(id, checker, venue, now, sink);
        self.share_budget();
    }

    /// Starts a checker on a stream whose first event is at `now`.
    pub(crate) fn load_at_start(&mut self, id: CheckerId, checker: Arc<Checker>, now: Time) {
        let venue = self.venue(&checker);
        self.lane(&checker, now).add(id, checker, venue, now);
        self.share_budget();
    }

    /// A pod has one clock. A recording may have several.
    fn venue(&self, checker: &Checker) -> Venue {
        let live = self.origin == Origin::Live;
        Venue { live, skew: checker.timing.clock_skew.filter(|_| !live).unwrap_or_default(), ..Venue::default() }
    }

    /// Whether to keep all that comes from now on for [`Relay::drain`](crate::Relay::drain).
    pub fn set_tapped(&mut self, tapped: bool) {
        self.tap = tapped.then(|| self.tap.take().unwrap_or_default());
    }

    pub(crate) fn take_tapped(&mut self) -> Option<Tap> {
        self.tap.as_mut().map(std::mem::take)
    }

    fn lane(&mut self, checker: &Checker, now: Time) -> &mut Lane {
        let (delay, present) = (checker.timing.max_delay, if self.origin == Origin::Live { now } else { Time::MAX });
        let index = self.lanes.binary_search_by_key(&delay, |(delay, _)| *delay).unwrap_or_else(|index| {
            self.lanes.insert(index, (delay, Lane::new(now - delay, present, self.node.clone())));
            index
        });
        &mut self.lanes[index].1
    }

    fn lanes(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.lanes.iter_mut().map(|(_, lane)| lane)
    }

    pub fn set_memory_budget(&mut self, bytes: usize) {
        (self.intake.pending_budget, self.memory_budget) = (bytes / 8, bytes - bytes / 8);
        self.share_budget();
    }

    fn share_budget(&mut self) {
        let share = self.memory_budget / self.lanes.len().max(1);
        self.lanes().for_each(|lane| lane.set_budget(share, 1));
    }

    pub fn unload(&mut self, id: CheckerId, sink: &mut dyn Sink) {
        self.lanes.retain_mut(|(_, lane)| lane.remove(id, sink));
        self.share_budget();
    }

    /// Takes an event. If it has no time of its own, it happened at `arrival`.
    pub fn push(&mut self, sender: SenderId, mut decoded: Decoded, arrival: Time, sink: &mut dyn Sink) -> Admission {
        self.note_present(arrival);
        let Provenance { timed, sampled, .. } = decoded.event.provenance;
        if !timed {
            let event = decoded.edit();
            (event.start, event.end) = (arrival.max(self.now), arrival.max(self.now));
        }
        if decoded.event.node.is_empty() && !self.node.is_empty() {
            decoded.edit().node = self.node.clone();
        }
        let position = self.next_position(decoded.event.end);
        let Some(taken) = self.intake.take(sender, &mut decoded, position) else {
            return Admission { resend: true, ..Admission::default() };
        };
        self.any_timed |= timed;
        self.last_untimed = Some(position).filter(|_| !self.any_timed);
        if let Some(since) = taken.missing_since {
            self.tap.iter_mut().for_each(|tap| tap.lose(since.time, position.time, Gap::Loss));
            self.lanes().for_each(|lane| lane.lose(since, position, Gap::Loss, sink));
        }
        let late = self.enqueue_all(taken.given_up, position, sink) | self.enqueue(decoded.event, position, sink);
        let (after_hole, is_first_seen) = (taken.missing_since.is_some(), taken.missing_since == Some(position));
        Admission { resend: false, after_hole, is_first_seen, late: late && !sampled }
    }

    /// The sender has gone: its open operations are unknown, and its sessions exit.
    pub fn close(&mut self, sender: SenderId, now: Time, sink: &mut dyn Sink) {
        self.note_present(now);
        let position = self.next_position(now.max(self.now));
        let events = self.intake.close(sender, &self.node, position.time);
        self.enqueue_all(events, position, sink);
    }

    /// Events that arrived, or should have, between `first` and `last` are lost.
    pub fn lose(&mut self, first: Time, last: Time, gap: Gap, sink: &mut dyn Sink) {
        let until = self.next_position(last.max(self.now));
        self.tap.iter_mut().for_each(|tap| tap.lose(first, until.time, gap));
        let floor = self.last_untimed.filter(|untimed| untimed.time <= first);
        for (delay, lane) in &mut self.lanes {
            let since = Position::before(first - *delay);
            lane.lose(floor.map_or(since, |floor| floor.max(since)), until, gap, sink);
        }
    }

    /// Events are missing from a recording, after `since` and before whatever comes next at `until`.
    pub(crate) fn lose_between(&mut self, since: Position, until: Time, sink: &mut dyn Sink) {
        self.intake.has_lost_events = true;
        let until = self.next_position(until);
        self.lanes().for_each(|lane| lane.lose(since, until, Gap::Loss, sink));
    }

    /// Checks all that cannot be overtaken any more, and judges the deadlines up to there.
    pub fn advance(&mut self, now: Time, sink: &mut dyn Sink) {
        self.now = self.now.max(now);
        self.note_present(now);
        self.lanes.iter_mut().for_each(|(delay, lane)| lane.release(self.now - *delay, sink));
    }

    /// The input has ended at `end`. Deadlines that run past it are inconclusive.
    pub fn finish(self, end: Option<Time>, sink: &mut dyn Sink) {
        self.lanes.into_iter().for_each(|(_, lane)| lane.finish(end, sink));
    }

    fn note_present(&mut self, now: Time) {
        self.lanes().for_each(|lane| lane.present = lane.present.max(now));
    }

    pub(crate) fn next_position(&mut self, time: Time) -> Position {
        self.arrivals += 1;
        Position { time, arrival: self.arrivals }
    }

    /// Returns whether they were late.
    fn enqueue_all(&mut self, events: Vec<Event>, position: Position, sink: &mut dyn Sink) -> bool {
        events.into_iter().fold(false, |late, event| late | self.enqueue(Arc::new(event), position, sink))
    }

    fn enqueue(&mut self, event: Arc<Event>, position: Position, sink: &mut dyn Sink) -> bool {
        self.tap.iter_mut().for_each(|tap| tap.events.push(event.clone()));
        let copies = std::iter::repeat_n(event, self.lanes.len());
        self.lanes().zip(copies).fold(false, |late, (lane, event)| late | lane.push(event, position, sink))
    }
}
