//! One operation on one key, and what it does to a state.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;
use telltale_cel::{Fuel, Liveness};
use telltale_core::event::{Event, StoredEvent};
use telltale_core::position::Position;
use telltale_core::spec::Outcome;
use telltale_lang::checker::Checker;

use crate::counterexample::HistoryEntry;
use crate::error::{RuleError, RuleField};
use crate::monitor::MonitorConfig;
use crate::monitor::failure::Failure;
use crate::monitor::run::{Part, Run};
use crate::state::{Span, State};

const RENEWALS_PER_RETAIN: u32 = 16;

pub type Parts = SmallVec<[Part; 1]>;

#[derive(Debug)]
pub struct Op {
    pub stored: StoredEvent,
    /// Never empty.
    pub parts: Parts,
    /// The earliest that it can take effect.
    pub call: Position,
    /// The latest, by its own clock.
    pub end: Position,
    /// The latest, by any clock.
    pub deadline: Position,
    pub clock: u64,
    /// Its times are its own, so it overlaps all that shares one of them.
    pub timed: bool,
    /// It may never take effect, and makes no check.
    pub timed_out: bool,
    pub asserts: bool,
    pub updates: bool,
    /// It changes no state that is known.
    pub only_observes: bool,
}

/// How an operation fared in one state.
#[derive(Debug)]
pub enum Verdict {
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
        parts: Parts,
        (began, arrival): (Position, Position),
    ) -> Op {
        let rules = || parts.iter().map(|part| &checker.rules[part.rule]);
        let timed_out = event.outcome == Outcome::Unknown;
        let end = if event.provenance.timed { Position::after(event.end) } else { arrival.moved_to(event.end) };
        let end = if timed_out { end.max(Position::after(event.start + checker.timing.max_unknown)) } else { end };
        Op {
            // Each key of a batch would decode all of it again.
            stored: if parts.iter().any(|part| part.siblings() > 1) {
                StoredEvent::Whole(event.clone())
            } else {
                StoredEvent::of(event)
            },
            call: began.earlier_by(rules().map(|rule| rule.staleness).max().unwrap_or_default()),
            end,
            deadline: end.moved_to(end.time + config.skew),
            clock: event.provenance.clock,
            timed: event.provenance.timed,
            timed_out,
            asserts: rules().any(|rule| rule.check.is_some()),
            updates: rules().any(|rule| !rule.updates.is_empty()),
            only_observes: rules().all(|rule| rule.only_observes),
            parts,
        }
    }

    pub fn is_check(&self) -> bool {
        self.asserts && !self.timed_out
    }

    /// Whether what it does depends on nothing but its name, its arguments and its result.
    pub fn is_impersonal(&self, checker: &Checker) -> bool {
        checker.variables.iter().all(|variable| variable.retain.is_none())
            && !self.parts.iter().any(|part| checker.rules[part.rule].reads_circumstances())
    }

    /// How many keys may hold its event.
    pub fn sharers(&self) -> usize {
        self.parts.iter().map(|part| part.siblings()).max().unwrap_or(1)
    }

    /// Its share of its event, and the rest.
    pub fn waiting_weight(&self) -> usize {
        2 * size_of::<Op>() + self.parts.len() * (size_of::<Part>() + self.stored.weight() / self.sharers())
    }

    /// Whether it certainly took effect before `other`, if it did at all, though a third clock may not see that.
    pub fn precedes(&self, other: &Op) -> bool {
        self.clock == other.clock && self.end < other.call
    }

    /// Runs its rules. After a failure, `state` is as the assertion found it.
    pub fn step(
        &self,
        checker: &Checker,
        event: &Arc<Event>,
        state: &mut Cow<State>,
        sessions: &dyn Liveness,
        fuel: &mut Fuel,
    ) -> Verdict {
        let when = Span { from: self.call.time, to: self.deadline.time };
        if state.next_expiry().is_some_and(|expiry| expiry <= when.to) {
            state.to_mut().expire(checker, when);
        }
        // A read renews `retain`. Timed more roughly, most reads change nothing, and need not be tried in every order.
        let retain =
            checker.variables.iter().filter_map(|variable| variable.retain).min().filter(|_| self.only_observes);
        let written = retain.map_or(when, |retain| when.rounded_out_to(retain / RENEWALS_PER_RETAIN));
        let (mut passed, mut unknown, mut error) = (false, false, None);
        for part in &self.parts {
            let mut run = Run::new(checker, part, event, sessions);
            let applies = run.enter(&state.cells, fuel);
            if let Some(check) = run.rule.check.as_ref().filter(|_| applies != Some(false) && run.error.is_none()) {
                match applies.and_then(|_| run.test(RuleField::Assert, &check.assertion, &state.cells, fuel)) {
                    Some(true) => passed = true,
                    Some(false) => return Verdict::Failed(Failure::of(&run, event, &state.cells)),
                    None => unknown = true,
                }
            }
            if applies != Some(false) && !run.rule.updates.is_empty() {
                run.update(state.to_mut(), applies.is_some(), written, fuel);
            }
            error = error.or(run.error);
        }
        match error {
            Some(error) => Verdict::Error(error),
            None if unknown => Verdict::Unknown,
            None if passed => Verdict::Passed,
            None => Verdict::Unchecked,
        }
    }
}

impl HistoryEntry for Arc<Op> {
    fn rule(&self) -> usize {
        self.parts.first().map_or(0, |part| part.rule)
    }

    fn weight(&self) -> usize {
        size_of::<Op>() + self.parts.len() * size_of::<Part>() + self.stored.weight()
    }
}
