//! One operation on one key, and what it does to a state.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use smol_str::SmolStr;
use telltale_cel::{Fuel, Liveness};
use telltale_core::event::{Event, StoredEvent};
use telltale_core::position::Position;
use telltale_core::spec::Outcome;
use telltale_lang::checker::{Check, Checker};

use crate::counterexample::HistoryEntry;
use crate::error::{RuleError, RuleField};
use crate::monitor::MonitorConfig;
use crate::monitor::evaluator::{Invocation, RuleEvaluator};
use crate::monitor::failure::Failure;
use crate::monitor::interval::Interval;
use crate::state::{State, TimeRange};

const RENEWALS_PER_RETAIN: u32 = 16;

pub type Invocations = SmallVec<[Invocation; 1]>;

#[derive(Debug)]
pub struct Op {
    pub name: SmolStr,
    pub stored: StoredEvent,
    /// The rules that the operation runs on this key. Never empty.
    pub invocations: Invocations,
    /// The earliest that the operation can take effect, by any clock.
    pub call: Position,
    /// The same, by its own clock.
    begin: Position,
    /// The latest that it can take effect, by its own clock.
    pub end: Position,
    /// The latest that it can take effect by any clock: `end` plus the skew.
    pub deadline: Position,
    pub clock: u64,
    /// Whether the event carries its own times. It then overlaps every operation that shares one of them.
    pub timed: bool,
    /// A timed-out operation may never take effect, and makes no check.
    pub timed_out: bool,
    pub asserts: bool,
    pub updates: bool,
    /// Whether it is a read: it changes only state that was unknown.
    pub only_observes: bool,
    /// In a Sequential checker, its interval and its place in the stream, which order it against one that it touches.
    streamed: Option<Box<(Interval, usize)>>,
}

/// The result of running an operation in one state.
#[derive(Debug)]
pub enum StepResult {
    /// No assertion applied.
    Unchecked,
    Passed,
    Unknown,
    Error(Box<RuleError>),
    Failed(Failure),
}

impl Op {
    /// `began` is the earliest that it can have begun. `arrival` orders events that have no time of their own.
    pub fn new(
        checker: &Checker,
        config: MonitorConfig,
        event: &Arc<Event>,
        invocations: Invocations,
        began: Position,
        arrival: Position,
    ) -> Op {
        let rules = || invocations.iter().map(|invocation| &checker.rules[invocation.rule]);
        let timed_out = event.outcome == Outcome::Unknown;
        let end = event.latest_end();
        let end = if event.provenance.timed { Position::after(end) } else { arrival.moved_to(end) };
        let begin = began.earlier_by(rules().map(|rule| rule.staleness).max().unwrap_or_default());
        let may_be_delayed = event.provenance.unordered && !event.provenance.announced;
        let end = if timed_out { end.max(Position::after(event.start + checker.timing.max_unknown)) } else { end };
        Op {
            name: event.op.clone(),
            // Each key of a batch would decode all of it again.
            stored: if invocations.iter().any(|invocation| invocation.siblings() > 1) {
                StoredEvent::Whole(event.clone())
            } else {
                StoredEvent::of(event)
            },
            call: if may_be_delayed { begin.earlier_by(checker.timing.max_duration) } else { begin },
            begin,
            end,
            deadline: end.moved_to(end.time + config.skew),
            clock: event.provenance.clock,
            timed: event.provenance.timed,
            timed_out,
            asserts: rules().any(|rule| rule.check.is_some()),
            updates: rules().any(|rule| !rule.updates.is_empty()),
            only_observes: rules().all(|rule| rule.only_observes),
            invocations,
            streamed: None,
        }
    }

    /// An operation of a Sequential checker, which was number `place` in the stream. If `is_optional`, it may never
    /// take effect.
    pub fn streamed(
        checker: &Checker,
        skew: Duration,
        event: &Arc<Event>,
        invocations: Invocations,
        (interval, place): (Interval, usize),
        is_optional: bool,
    ) -> Op {
        let rules = || invocations.iter().map(|invocation| (invocation, &checker.rules[invocation.rule]));
        let asserts = |invocation| check_of(checker, invocation).is_some();
        Op {
            name: event.op.clone(),
            stored: StoredEvent::Whole(event.clone()),
            call: Position::before(interval.call),
            begin: Position::before(interval.call),
            end: Position::after(interval.end),
            deadline: Position::after(interval.end + skew),
            clock: interval.clock,
            timed: event.provenance.timed,
            timed_out: is_optional,
            asserts: invocations.iter().any(asserts),
            updates: rules().any(|(_, rule)| !rule.updates.is_empty()),
            only_observes: rules().all(|(it, rule)| rule.updates.is_empty() || rule.only_observes && asserts(it)),
            invocations,
            streamed: Some(Box::new((interval, place))),
        }
    }

    /// The rule that its check is counted under.
    pub fn checked_rule(&self, checker: &Checker) -> usize {
        let checking = self.invocations.iter().find(|invocation| checker.rules[invocation.rule].check.is_some());
        checking.map_or(0, |invocation| invocation.rule)
    }

    pub fn is_check(&self) -> bool {
        self.asserts && !self.timed_out
    }

    /// Whether the operation's effect depends only on its name, its arguments and its result.
    pub fn ignores_metadata(&self, checker: &Checker) -> bool {
        checker.variables.iter().all(|variable| variable.retain.is_none())
            && !self.invocations.iter().any(|invocation| checker.rules[invocation.rule].reads_metadata())
    }

    /// How many keys may hold its event.
    pub fn sharers(&self) -> usize {
        self.invocations.iter().map(|invocation| invocation.siblings()).max().unwrap_or(1)
    }

    /// The operation's weight while it waits, including its share of the event.
    pub fn waiting_weight(&self) -> usize {
        let (count, sharers) = (self.invocations.len(), self.sharers());
        2 * size_of::<Op>() + count * size_of::<Invocation>() + count.min(sharers) * (self.stored.weight() / sharers)
    }

    /// Whether this operation ended before `other` was called. Only times from the same clock are compared.
    pub fn precedes(&self, other: &Op) -> bool {
        self.clock == other.clock
            && match (self.streamed.as_deref(), other.streamed.as_deref()) {
                (Some(own), Some(other)) => own.1 < other.1 && own.0.precedes(&other.0, Duration::ZERO),
                _ => self.end < other.begin,
            }
    }

    /// The model's step function: runs the operation's rules. After a failure, `state` is as the assertion found it.
    pub fn step(
        &self,
        checker: &Checker,
        event: &Arc<Event>,
        state: &mut Cow<State>,
        sessions: &dyn Liveness,
        fuel: &mut Fuel,
    ) -> StepResult {
        let when = TimeRange { from: self.call.time, to: self.deadline.time };
        if state.next_expiry().is_some_and(|expiry| expiry <= when.to) {
            state.to_mut().expire(checker, when);
        }
        // A read renews `retain`. With its time rounded, most reads change nothing, and need not be tried in every
        // order.
        let retain =
            checker.variables.iter().filter_map(|variable| variable.retain).min().filter(|_| self.only_observes);
        let written = retain.map_or(when, |retain| when.rounded_out_to(retain / RENEWALS_PER_RETAIN));
        let mut passed = false;
        let mut unknown = false;
        let mut error = None;
        for invocation in &self.invocations {
            let mut evaluator = RuleEvaluator::new(checker, invocation, event, sessions);
            let applies = evaluator.enter(&state.cells, fuel);
            if let Some(check) =
                check_of(checker, invocation).filter(|_| applies != Some(false) && evaluator.error.is_none())
            {
                match applies.and_then(|_| evaluator.eval_bool(RuleField::Assert, &check.assertion, &state.cells, fuel))
                {
                    Some(true) => passed = true,
                    Some(false) => return StepResult::Failed(Failure::of(&evaluator, event, &state.cells)),
                    None => unknown = true,
                }
            }
            if applies != Some(false) && !evaluator.rule.updates.is_empty() {
                // With its `each` unknown, a rule may run any number of times.
                let runs_once = evaluator.rule.each.is_none() || invocation.element.is_some();
                evaluator.update(state.to_mut(), applies.is_some() && runs_once, written, fuel);
            }
            error = error.or(evaluator.error);
        }
        match error {
            Some(error) => StepResult::Error(error),
            None if unknown => StepResult::Unknown,
            None if passed => StepResult::Passed,
            None => StepResult::Unchecked,
        }
    }
}

/// The assertion that must hold for the invocation to take effect. A deadline is no such condition.
fn check_of<'a>(checker: &'a Checker, invocation: &Invocation) -> Option<&'a Check> {
    checker.rules[invocation.rule].check.as_ref().filter(|check| invocation.asserts && check.within.is_none())
}

impl HistoryEntry for Arc<Op> {
    fn rule(&self) -> usize {
        self.invocations.first().map_or(0, |invocation| invocation.rule)
    }

    fn weight(&self) -> usize {
        size_of::<Op>() + self.invocations.len() * size_of::<Invocation>() + self.stored.weight()
    }
}
