//! One running checker. It is given events in the order of their end, and told of time and of gaps.
//!
//! What it does with them is up to its [`Model`]: [`sequential`] or [`linear`].

mod context;
mod failure;
mod keys;
mod linear;
mod retractions;
mod route;
mod run;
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

/// What the stream knows just now.
#[derive(Clone, Copy)]
pub struct Completeness<'a> {
    pub sessions: Option<&'a Sessions>,
    /// Events after this are known to be missing, though the gap itself is still on its way.
    pub suspect_since: Option<Position>,
    /// Every pod has reported this far.
    pub all_heard: bool,
}

impl Completeness<'_> {
    /// For when nothing can be relied on.
    pub const UNSEEN: Completeness<'static> = Completeness { sessions: None, suspect_since: None, all_heard: false };
}

trait Model: Debug + Send {
    /// `position` is where the stream is. That is past the event's end if the event is late.
    fn observe(
        &mut self,
        event: &Arc<Event>,
        position: Position,
        completeness: Completeness,
        context: &mut MonitorContext,
    );
    /// Lets time pass, up to and including `now`.
    fn advance(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext);
    /// Until then, `advance` would do no more than `note_time`.
    fn next_wake(&self, checker: &Checker, config: MonitorConfig) -> Option<Time>;
    fn note_time(&mut self, _now: Time) {}
    /// Any key may have missed an event before `now`.
    fn gap(&mut self, now: Time, gap: Gap, completeness: Completeness, context: &mut MonitorContext);
    /// Forgets every key, and judges nothing. A gap comes before the next event.
    fn forsake(&mut self, now: Time, context: &mut MonitorContext);
    /// An event that it was kept from, after `forsake`.
    fn overlook(&mut self, _event: &Event) {}
    /// No more events will come.
    fn finish(&mut self, completeness: Completeness, context: &mut MonitorContext);
    fn weight(&self) -> usize;
    /// Returns whether that made room.
    fn shed_evidence(&mut self) -> bool;
    /// Forgets one key, if there is any.
    fn evict(&mut self, now: Time, context: &mut MonitorContext) -> Option<Value>;
}

#[derive(Debug)]
pub struct Monitor {
    pub id: CheckerId,
    pub checker: Arc<Checker>,
    config: MonitorConfig,
    monitor_state: MonitorState,
    model: Box<dyn Model>,
    is_suspended: bool,
}

impl Monitor {
    /// For a stream that begins at `start`, with nothing before it.
    pub fn new(id: CheckerId, checker: Arc<Checker>, config: MonitorConfig, start: Time) -> Monitor {
        let model: Box<dyn Model> = match checker.is_linearizable() {
            true => Box::new(linear::Linear::new(&checker)),
            false => Box::<sequential::Sequential>::default(),
        };
        Monitor {
            id,
            checker,
            config,
            monitor_state: MonitorState { start_at: Some(start), ..MonitorState::default() },
            model,
            is_suspended: false,
        }
    }

    fn sit<'a>(&'a mut self, sink: &'a mut dyn Sink) -> (&'a mut dyn Model, MonitorContext<'a>) {
        let Monitor { id, checker, config, monitor_state, model, .. } = self;
        (&mut **model, MonitorContext { id: *id, checker, config: *config, monitor_state, sink })
    }

    /// The stream was running before `now`.
    pub fn join_at(&mut self, now: Time, sink: &mut dyn Sink) {
        self.monitor_state.joined = Some(now);
        self.gap(now, Gap::Join, sink);
    }

    pub fn set_withdrawable(&mut self, violations: usize) {
        self.monitor_state.retractions.capacity = violations;
    }

    /// An event that ends at `time`, which has not come yet, had to be dropped.
    pub fn skip_to(&mut self, time: Time, sink: &mut dyn Sink) {
        sink.record(self.id, Report::Lost(Loss::EventAhead));
        self.gap_ahead(time, Gap::Loss, sink);
    }

    /// A gap that lasts until `time`, which has not come yet.
    pub fn gap_ahead(&mut self, time: Time, gap: Gap, sink: &mut dyn Sink) {
        self.monitor_state.joined = self.monitor_state.joined.max(Some(time));
        self.gap(time, gap, sink);
    }

    pub fn weight(&self) -> usize {
        self.model.weight()
    }

    pub fn observe(&mut self, event: &Arc<Event>, position: Position, completeness: Completeness, sink: &mut dyn Sink) {
        if Some(position.time) < self.monitor_state.joined {
            return;
        }
        if !self.may_run(position.time, sink) {
            return self.model.overlook(event);
        }
        if event.provenance.sampled && self.checker.has_state() {
            return self.pass_over(event, position.time, sink);
        }
        let (model, mut context) = self.sit(sink);
        model.observe(event, position, completeness, &mut context);
        if self.may_run(position.time, sink) {
            self.stay_within_limit(position.time, sink);
        }
    }

    /// Follows its sink into a suspension, and out of it.
    fn may_run(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        let is_suspended = sink.is_suspended(self.id);
        match (std::mem::replace(&mut self.is_suspended, is_suspended), is_suspended) {
            (false, true) => self.suspend(now, sink),
            // What it was kept from may have begun operations that have yet to take effect.
            (true, false) => self.gap(now, Gap::Crash, sink),
            _ => {}
        }
        !is_suspended
    }

    fn suspend(&mut self, now: Time, sink: &mut dyn Sink) {
        self.withdraw(Position::before(now), sink);
        let (model, mut context) = self.sit(sink);
        model.forsake(now, &mut context);
        context.report(Report::Lost(Loss::Suspended));
    }

    fn stay_within_limit(&mut self, now: Time, sink: &mut dyn Sink) {
        let limit = self.checker.memory_limit;
        while limit.is_some_and(|limit| self.weight() > limit) && self.make_room(now, sink) {}
    }

    /// If it would have set state, the checker must not go on to judge other sources' events without it.
    fn pass_over(&mut self, event: &Event, now: Time, sink: &mut dyn Sink) {
        let matched = self.checker.rules.iter().filter(|rule| rule.matches(event).is_some());
        let Some(sets_state) = matched.map(|rule| !rule.updates.is_empty()).max() else { return };
        sink.record(self.id, Report::Lost(Loss::Unfed));
        if sets_state {
            self.withdraw(Position::before(event.start), sink);
            self.gap(now, Gap::Loss, sink);
        }
    }

    /// When `advance` next has something to do.
    pub fn next_wake(&self) -> Time {
        // It must notice the end of a suspension even if no event comes, since it may be watching for just that.
        if self.is_suspended {
            return Time::MIN;
        }
        let wake = self.model.next_wake(&self.checker, self.config).unwrap_or(Time::MAX);
        self.monitor_state.start_at.map_or(wake, |start| start.min(wake))
    }

    /// Tells it the time, which it may have slept through.
    pub fn note_time(&mut self, now: Time) {
        self.model.note_time(now);
    }

    /// Lets time pass, up to and including `now`. `node` is that of `telltale.start`.
    pub fn advance(&mut self, now: Time, node: &SmolStr, completeness: Completeness, sink: &mut dyn Sink) {
        if !self.may_run(now, sink) {
            return;
        }
        let (model, mut context) = self.sit(sink);
        if let Some(start) = context.monitor_state.start_at.take_if(|start| *start <= now) {
            model.advance(start, completeness, &mut context);
            let event = Arc::new(Event::synthetic(START, SmolStr::default(), node.clone(), start));
            model.observe(&event, Position::before(start), completeness, &mut context);
        }
        model.advance(now, completeness, &mut context);
        if self.may_run(now, sink) {
            self.stay_within_limit(now, sink);
        }
    }

    pub fn gap(&mut self, now: Time, gap: Gap, sink: &mut dyn Sink) {
        let now = self.monitor_state.joined.map_or(now, |joined| joined.max(now));
        let (model, mut context) = self.sit(sink);
        model.gap(now, gap, Completeness::UNSEEN, &mut context);
        if context.is_suspended() {
            self.may_run(now, sink);
        }
    }

    pub fn finish(mut self, completeness: Completeness, sink: &mut dyn Sink) {
        let (model, mut context) = self.sit(sink);
        model.finish(completeness, &mut context);
    }

    /// Takes back the violations that an event missing after `since` may explain.
    pub fn withdraw(&mut self, since: Position, sink: &mut dyn Sink) {
        let since = since.earlier_by(self.checker.lookback() + self.config.skew);
        self.sit(sink).1.withdraw(since, None);
    }

    /// Drops evidence, or else one key, and returns whether there was any.
    pub fn make_room(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        let (model, mut context) = self.sit(sink);
        if model.shed_evidence() {
            return true;
        }
        let Some(key) = model.evict(now, &mut context) else { return false };
        context.report(Report::Lost(Loss::Eviction));
        if self.monitor_state.start_keys.contains(&key) {
            self.gap(now, Gap::Loss, sink);
        }
        true
    }
}
