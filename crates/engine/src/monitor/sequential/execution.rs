//! Runs rules and decides deadlines against one key's state.

use std::sync::Arc;
use std::time::Duration;

use telltale_cel::{EvalError, Fuel, Liveness, expected};
use telltale_core::event::{Event, StoredEvent};
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::{Cell, Value};
use telltale_lang::checker::{Check, Checker, Match};

use super::deadlines::Deadline;
use super::key_state::{KeyState, StateWrite};
use crate::counterexample::HistoryWindow;
use crate::error::RuleField;
use crate::monitor::evaluator::{Invocation, RuleEvaluator};
use crate::monitor::failure::Failure;
use crate::report::Report;
use crate::state::TimeRange;

/// Bounds the cost of an update, which evaluates all of its key's deadlines again.
const MAX_DEADLINES_PER_KEY: usize = 10_000;

/// Where verdicts go: to a running checker's sink, or to a replay that shrinks a counterexample.
pub trait VerdictSink {
    /// Whether nothing is missing that could explain this check's failure.
    fn is_complete(&self, position: Position, check: &Check) -> bool;
    fn report(&mut self, report: Report);
    /// The event was at `cause`, and the check failed at `position`.
    fn report_violation(
        &mut self,
        failure: Failure,
        cause: Position,
        position: Position,
        window: &HistoryWindow<StateWrite>,
    );
    fn charge(&mut self, cost: u64);
    fn is_suspended(&self) -> bool {
        false
    }
}

/// The status of a deadline that is not due yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DeadlineStatus {
    Settled,
    Unmet,
    /// The state was doubtful, so the assertion may have held. Once is enough, so a miss is then inconclusive.
    MayHaveHeld,
}

pub struct Execution<'a> {
    pub checker: &'a Checker,
    pub key: &'a mut KeyState,
    pub position: Position,
    pub sessions: &'a dyn Liveness,
    /// Added to deadlines, since what meets one may be timed by another clock.
    pub skew: Duration,
    pub fuel: &'a mut Fuel,
    pub verdicts: &'a mut dyn VerdictSink,
}

impl Execution<'_> {
    /// Runs one invocation. Returns whether it changed the state.
    pub fn run(&mut self, invocation: &Invocation, event: &Arc<Event>) -> bool {
        let mut evaluator = RuleEvaluator::new(self.checker, invocation, event, self.sessions);
        let applies = evaluator.enter(&self.key.state.cells, self.fuel);
        match &evaluator.rule.check {
            Some(_) if applies == Some(false) || invocation.matched == Match::Doubt || evaluator.error.is_some() => {}
            Some(_) if applies.is_none() => self.verdicts.report(Report::Inconclusive),
            Some(check) => self.check(&mut evaluator, event, check),
            None => {}
        }
        let changes = applies != Some(false) && !evaluator.rule.updates.is_empty();
        if changes {
            let certain = applies.is_some() && invocation.matched == Match::Run;
            evaluator.update(&mut self.key.state, certain, TimeRange::at(self.position.time), self.fuel);
            self.key.touched = true;
            if evaluator.rule.overwrites && certain && self.key.deadlines.is_empty() {
                self.key.window.trim();
            }
            let write =
                StateWrite { stored: StoredEvent::of(event), invocation: invocation.clone(), position: self.position };
            self.key.window.push(write, invocation.siblings());
            if !self.key.deadlines.is_empty() {
                self.pass_deadlines_that_hold();
            }
        }
        self.report_error(evaluator);
        changes
    }

    /// Lets time pass, up to and including `now`.
    pub fn pass_time(&mut self, now: Time) {
        while !self.verdicts.is_suspended()
            && let Some(mut deadline) = self.key.deadlines.pop_overdue(now)
        {
            self.key.state.expire(self.checker, TimeRange::at(deadline.due));
            self.position = Position::after(deadline.due);
            *self.fuel = Fuel::full();
            let event = deadline.event.clone();
            let cause = deadline.position;
            let trusted = deadline.trusted;
            self.resume(&mut deadline, |this, evaluator, check| {
                this.conclude(evaluator, &event, cause, check, trusted)
            });
            self.verdicts.charge(self.fuel.spent());
        }
        self.key.state.expire(self.checker, TimeRange::at(now));
    }

    fn pass_deadlines_that_hold(&mut self) {
        for mut deadline in self.key.deadlines.take_all() {
            let trusted = deadline.trusted;
            let status =
                self.resume(&mut deadline, |this, evaluator, check| this.settle_early(evaluator, check, trusted));
            if let Some(status) = status.filter(|status| *status != DeadlineStatus::Settled) {
                self.key.deadlines.add(Deadline { trusted: trusted && status == DeadlineStatus::Unmet, ..deadline });
            }
        }
    }

    /// Calls `evaluate` with an evaluator that has the deadline's event and `let` values.
    fn resume<T>(
        &mut self,
        deadline: &mut Deadline,
        evaluate: impl FnOnce(&mut Self, &mut RuleEvaluator, &Check) -> T,
    ) -> Option<T> {
        let mut evaluator = RuleEvaluator::new(self.checker, &deadline.invocation, &deadline.event, self.sessions);
        evaluator.locals = std::mem::take(&mut deadline.locals);
        let result = evaluator.rule.check.as_ref().map(|check| evaluate(self, &mut evaluator, check));
        deadline.locals = std::mem::take(&mut evaluator.locals);
        self.report_error(evaluator);
        result
    }

    fn report_error(&mut self, evaluator: RuleEvaluator) {
        if let Some(error) = evaluator.error {
            self.verdicts.report(Report::Error(error));
        }
    }

    fn check(&mut self, evaluator: &mut RuleEvaluator, event: &Arc<Event>, check: &Check) {
        let Some(within) = &check.within else { return self.conclude(evaluator, event, self.position, check, true) };
        let within = evaluator.eval(within, &self.key.state.cells, self.fuel).and_then(|within| match within {
            Value::Duration(within) => within.try_into().map_err(|_| EvalError::invalid("the duration is negative")),
            other => Err(expected("a duration", &other)),
        });
        let within: Option<Duration> = evaluator.known(RuleField::WithinExpression, within);
        let status =
            if evaluator.error.is_some() { DeadlineStatus::Settled } else { self.settle_early(evaluator, check, true) };
        if status == DeadlineStatus::Settled {
            return;
        }
        // A rule that sets up the state for its own deadline is not held to what was there before.
        let trusted =
            self.can_report_violation(check) && (status == DeadlineStatus::Unmet || !evaluator.rule.updates.is_empty());
        match within.filter(|_| self.key.deadlines.len() < MAX_DEADLINES_PER_KEY) {
            Some(within) => self.key.deadlines.add(Deadline {
                due: event.end + within + self.skew,
                invocation: evaluator.invocation.clone(),
                event: event.clone(),
                position: self.position,
                locals: evaluator.locals.clone(),
                trusted,
            }),
            None => self.verdicts.report(Report::Inconclusive),
        }
    }

    /// Settles a deadline before it is due, if its assertion holds or hits an error.
    fn settle_early(&mut self, evaluator: &mut RuleEvaluator, check: &Check, trusted: bool) -> DeadlineStatus {
        match evaluator.eval_bool(RuleField::Assert, &check.assertion, &self.key.state.cells, self.fuel) {
            Some(true) => {
                self.verdicts.report(Report::Passed { proving: trusted && self.can_report_violation(check) });
                DeadlineStatus::Settled
            }
            None if evaluator.error.is_some() => DeadlineStatus::Settled,
            None if self.key.state.cells.iter().any(Cell::has_doubt) => DeadlineStatus::MayHaveHeld,
            Some(false) | None => DeadlineStatus::Unmet,
        }
    }

    /// Evaluates the assertion for the last time, and reports the verdict.
    fn conclude(
        &mut self,
        evaluator: &mut RuleEvaluator,
        event: &Arc<Event>,
        cause: Position,
        check: &Check,
        trusted: bool,
    ) {
        let trusted = trusted && self.can_report_violation(check);
        let cells = &self.key.state.cells;
        match evaluator.eval_bool(RuleField::Assert, &check.assertion, cells, self.fuel) {
            Some(true) => self.verdicts.report(Report::Passed { proving: trusted }),
            Some(false) if trusted => self.verdicts.report_violation(
                Failure::of(evaluator, event, cells),
                cause,
                self.position,
                &self.key.window,
            ),
            None if evaluator.error.is_some() => {}
            Some(false) | None => self.verdicts.report(Report::Inconclusive),
        }
    }

    fn can_report_violation(&self, check: &Check) -> bool {
        self.position.time >= self.key.warm_at && self.verdicts.is_complete(self.position, check)
    }
}
