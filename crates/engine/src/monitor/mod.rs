//! A monitor is one running checker. It receives events in the order of their end, the passing of time, and gaps.
//!
//! [`Monitor`] handles what both orders share: suspension, `telltale.start` and the memory limit. The checking itself
//! is done by an [`Algorithm`]: [`sequential`] or [`linear`].

mod context;
mod evaluator;
mod failure;
mod keys;
mod linear;
mod retractions;
mod route;
mod sequential;

use std::fmt::Debug;
use std::sync::Arc;

pub use context::MonitorConfig;
use context::{MonitorContext, MonitorState};
pub use route::route;
use smol_str::SmolStr;
use telltale_core::event::{Event, START};
use telltale_core::gap::Gap;
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use crate::report::{CheckerId, Loss, Report, Sink};
use crate::sessions::Sessions;

/// How complete the stream is at this point, which decides whether a failure can be reported as a violation.
#[derive(Clone, Copy)]
pub struct Completeness<'a> {
    pub sessions: Option<&'a Sessions>,
    /// Events after this position are missing, but their gap is still in the reorder buffer.
    pub missing_since: Option<Position>,
    /// Whether every pod has reported up to this point.
    pub all_reported: bool,
}

impl Completeness<'_> {
    /// Nothing is known to be complete, so no failure is a violation.
    pub const UNKNOWN: Completeness<'static> =
        Completeness { sessions: None, missing_since: None, all_reported: false };
}

/// The checking algorithm for one value of a checker's `order`.
trait Algorithm: Debug + Send {
    /// Checks an event. `position` is the stream's, which is past the event's end if the event is late.
    fn observe(
        &mut self,
        event: &Arc<Event>,
        position: Position,
        completeness: Completeness,
        context: &mut MonitorContext,
    );
    /// Lets time pass, up to and including `now`.
    fn advance(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext);
    /// The next time at which `advance` has work to do. Before it, `note_time` is enough.
    fn next_wake(&self, checker: &Checker, config: MonitorConfig) -> Option<Time>;
    fn note_time(&mut self, _now: Time) {}
    /// Any key may have missed an event before `now`.
    fn gap(&mut self, now: Time, gap: Gap, completeness: Completeness, context: &mut MonitorContext);
    /// Drops the state of every key without checking anything. A gap must come before the next event.
    fn discard_state(&mut self, now: Time, context: &mut MonitorContext);
    /// Notes an event that was not delivered because the checker is suspended.
    fn note_skipped(&mut self, _event: &Event) {}
    /// No more events will come.
    fn finish(&mut self, completeness: Completeness, context: &mut MonitorContext);
    fn weight(&self) -> usize;
    /// Drops the history kept for counterexamples. Returns whether that freed memory.
    fn shed_evidence(&mut self) -> bool;
    /// Evicts one key, and returns it.
    fn evict(&mut self, now: Time, context: &mut MonitorContext) -> Option<Value>;
}

#[derive(Debug)]
pub struct Monitor {
    pub id: CheckerId,
    pub checker: Arc<Checker>,
    config: MonitorConfig,
    monitor_state: MonitorState,
    algorithm: Box<dyn Algorithm>,
    is_suspended: bool,
}

impl Monitor {
    /// Creates a monitor for a stream that begins at `start`, with no earlier events.
    pub fn new(id: CheckerId, checker: Arc<Checker>, config: MonitorConfig, start: Time) -> Monitor {
        let algorithm: Box<dyn Algorithm> = if checker.is_linearizable() {
            Box::new(linear::Linear::new(&checker))
        } else {
            Box::<sequential::Sequential>::default()
        };
        Monitor {
            id,
            checker,
            config,
            monitor_state: MonitorState { start_at: Some(start), ..MonitorState::default() },
            algorithm,
            is_suspended: false,
        }
    }

    /// Splits the monitor into its algorithm and the context that the algorithm runs in.
    fn split<'a>(&'a mut self, sink: &'a mut dyn Sink) -> (&'a mut dyn Algorithm, MonitorContext<'a>) {
        let Monitor { id, checker, config, monitor_state, algorithm, .. } = self;
        (&mut **algorithm, MonitorContext { id: *id, checker, config: *config, monitor_state, sink })
    }

    /// Joins a stream that was running before `now`, which is a gap.
    pub fn join_at(&mut self, now: Time, sink: &mut dyn Sink) {
        self.monitor_state.joined = Some(now);
        self.gap(now, Gap::Join, sink);
    }

    pub fn set_withdrawable(&mut self, violations: usize) {
        self.monitor_state.retractions.capacity = violations;
    }

    /// Records that an event ending at the future `time` was dropped.
    pub fn skip_to(&mut self, time: Time, sink: &mut dyn Sink) {
        sink.record(self.id, Report::Lost(Loss::EventAhead));
        self.gap_ahead(time, Gap::Loss, sink);
    }

    /// Records a gap that lasts until the future `time`.
    pub fn gap_ahead(&mut self, time: Time, gap: Gap, sink: &mut dyn Sink) {
        self.monitor_state.joined = self.monitor_state.joined.max(Some(time));
        self.gap(time, gap, sink);
    }

    pub fn weight(&self) -> usize {
        self.algorithm.weight()
    }

    pub fn observe(&mut self, event: &Arc<Event>, position: Position, completeness: Completeness, sink: &mut dyn Sink) {
        if Some(position.time) < self.monitor_state.joined {
            return;
        }
        if !self.sync_suspension(position.time, sink) {
            return self.algorithm.note_skipped(event);
        }
        if event.provenance.sampled && self.checker.has_state() {
            return self.skip_sampled(event, position.time, sink);
        }
        let (algorithm, mut context) = self.split(sink);
        algorithm.observe(event, position, completeness, &mut context);
        if self.sync_suspension(position.time, sink) {
            self.stay_within_limit(position.time, sink);
        }
    }

    /// Suspends or resumes the monitor as the sink asks. Returns whether it is running.
    fn sync_suspension(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        let is_suspended = sink.is_suspended(self.id);
        match (std::mem::replace(&mut self.is_suspended, is_suspended), is_suspended) {
            (false, true) => self.suspend(now, sink),
            // The skipped events may have begun operations that have yet to take effect.
            (true, false) => self.gap(now, Gap::Crash, sink),
            _ => {}
        }
        !is_suspended
    }

    fn suspend(&mut self, now: Time, sink: &mut dyn Sink) {
        self.withdraw(Position::before(now), sink);
        let (algorithm, mut context) = self.split(sink);
        algorithm.discard_state(now, &mut context);
        context.report(Report::Lost(Loss::Suspended));
    }

    fn stay_within_limit(&mut self, now: Time, sink: &mut dyn Sink) {
        let limit = self.checker.memory_limit;
        while limit.is_some_and(|limit| self.weight() > limit) && self.make_room(now, sink) {}
    }

    /// Skips an event from a sampled source. If the event would have set state, that is a gap: other sources' events
    /// must not be checked against state that lacks it.
    fn skip_sampled(&mut self, event: &Event, now: Time, sink: &mut dyn Sink) {
        let matched = self.checker.rules.iter().filter(|rule| rule.matches(event).is_some());
        let Some(sets_state) = matched.map(|rule| !rule.updates.is_empty()).max() else { return };
        sink.record(self.id, Report::Lost(Loss::Unfed));
        if sets_state {
            self.withdraw(Position::before(event.start), sink);
            self.gap(now, Gap::Loss, sink);
        }
    }

    /// The next time at which `advance` has work to do.
    pub fn next_wake(&self) -> Time {
        // A checker may be watching for the absence of events, so it must resume even if none comes.
        if self.is_suspended {
            return Time::MIN;
        }
        let wake = self.algorithm.next_wake(&self.checker, self.config).unwrap_or(Time::MAX);
        self.monitor_state.start_at.map_or(wake, |start| start.min(wake))
    }

    /// Updates the monitor's clock, since `advance` is called only when it has work to do.
    pub fn note_time(&mut self, now: Time) {
        self.algorithm.note_time(now);
    }

    /// Lets time pass, up to and including `now`. `node` is that of `telltale.start`.
    pub fn advance(&mut self, now: Time, node: &SmolStr, completeness: Completeness, sink: &mut dyn Sink) {
        if !self.sync_suspension(now, sink) {
            return;
        }
        let (algorithm, mut context) = self.split(sink);
        if let Some(start) = context.monitor_state.start_at.take_if(|start| *start <= now) {
            algorithm.advance(start, completeness, &mut context);
            let event = Arc::new(Event::synthetic(START, SmolStr::default(), node.clone(), start));
            algorithm.observe(&event, Position::before(start), completeness, &mut context);
        }
        algorithm.advance(now, completeness, &mut context);
        if self.sync_suspension(now, sink) {
            self.stay_within_limit(now, sink);
        }
    }

    pub fn gap(&mut self, now: Time, gap: Gap, sink: &mut dyn Sink) {
        let now = self.monitor_state.joined.map_or(now, |joined| joined.max(now));
        let (algorithm, mut context) = self.split(sink);
        algorithm.gap(now, gap, Completeness::UNKNOWN, &mut context);
        if context.is_suspended() {
            self.sync_suspension(now, sink);
        }
    }

    pub fn finish(mut self, completeness: Completeness, sink: &mut dyn Sink) {
        let (algorithm, mut context) = self.split(sink);
        algorithm.finish(completeness, &mut context);
    }

    /// Withdraws the violations that an event missing after `since` may explain.
    pub fn withdraw(&mut self, since: Position, sink: &mut dyn Sink) {
        let since = since.earlier_by(self.checker.lookback() + self.config.skew);
        let (_, mut context) = self.split(sink);
        context.withdraw(since, None);
    }

    /// Drops counterexample history, or else evicts one key. Returns whether anything was freed.
    pub fn make_room(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        let (algorithm, mut context) = self.split(sink);
        if algorithm.shed_evidence() {
            return true;
        }
        let Some(key) = algorithm.evict(now, &mut context) else { return false };
        context.report(Report::Lost(Loss::Eviction));
        if self.monitor_state.start_keys.contains(&key) {
            self.gap(now, Gap::Loss, sink);
        }
        true
    }
}
