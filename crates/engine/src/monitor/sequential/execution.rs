//! Runs rules and judges deadlines on one key's state.

use std::sync::Arc;
use std::time::Duration;

use telltale_cel::{EvalError, Fuel, Liveness, expected};
use telltale_core::event::{Event, StoredEvent};
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::{Cell, Value};
use telltale_lang::checker::{Check, Checker, Match};

use super::deadlines::Deadline;
use super::key_state::{KeyState, Write};
use crate::counterexample::Window;
use crate::error::RuleField;
use crate::monitor::failure::Failure;
use crate::monitor::run::{Part, Run};
use crate::report::Report;
use crate::state::Span;

/// Every update looks at all of its key's deadlines again.
const MAX_DEADLINES_PER_KEY: usize = 10_000;

/// Where verdicts go: to a running checker's sink, or to the search for evidence.
pub trait VerdictSink {
    /// Whether nothing is missing that could explain this check's failure.
    fn has_heard_all(&self, position: Position, check: &Check) -> bool;
    fn report(&mut self, report: Report);
    /// The event was at `cause`, and the check failed at `position`.
    fn report_violation(&mut self, failure: Failure, cause: Position, position: Position, window: &Window<Write>);
    fn charge(&mut self, cost: u64);
    fn is_suspended(&self) -> bool {
        false
    }
}

/// Of a deadline that still has time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Settled,
    Unmet,
    /// Holding once is enough, so from here on it cannot be called missed.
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
    /// Returns whether it changed the state.
    pub fn run(&mut self, part: &Part, event: &Arc<Event>) -> bool {
        let mut run = Run::new(self.checker, part, event, self.sessions);
        let applies = run.enter(&self.key.state.cells, self.fuel);
        match &run.rule.check {
            Some(_) if applies == Some(false) || part.matched == Match::Doubt || run.error.is_some() => {}
            Some(_) if applies.is_none() => self.verdicts.report(Report::Inconclusive),
            Some(check) => self.check(&mut run, event, check),
            None => {}
        }
        let changes = applies != Some(false) && !run.rule.updates.is_empty();
        if changes {
            let certain = applies.is_some() && part.matched == Match::Run;
            run.update(&mut self.key.state, certain, Span::at(self.position.time), self.fuel);
            self.key.touched = true;
            if run.rule.overwrites && certain && self.key.deadlines.is_empty() {
                self.key.window.trim();
            }
            let write = Write { stored: StoredEvent::of(event), part: part.clone(), position: self.position };
            self.key.window.push(write, part.siblings());
            if !self.key.deadlines.is_empty() {
                self.pass_deadlines_that_hold();
            }
        }
        self.close(run);
        changes
    }

    /// Lets time pass, up to and including `now`.
    pub fn pass_time(&mut self, now: Time) {
        while !self.verdicts.is_suspended()
            && let Some(mut deadline) = self.key.deadlines.pop_overdue(now)
        {
            self.key.state.expire(self.checker, Span::at(deadline.due));
            self.position = Position::after(deadline.due);
            *self.fuel = Fuel::full();
            let (event, cause, trusted) = (deadline.event.clone(), deadline.position, deadline.trusted);
            self.resume(&mut deadline, |this, run, check| this.conclude(run, &event, cause, check, trusted));
            self.verdicts.charge(self.fuel.spent());
        }
        self.key.state.expire(self.checker, Span::at(now));
    }

    fn pass_deadlines_that_hold(&mut self) {
        for mut deadline in self.key.deadlines.take_all() {
            let trusted = deadline.trusted;
            let standing = self.resume(&mut deadline, |this, run, check| this.settle_early(run, check, trusted));
            if let Some(standing) = standing.filter(|standing| *standing != Standing::Settled) {
                self.key.deadlines.add(Deadline { trusted: trusted && standing == Standing::Unmet, ..deadline });
            }
        }
    }

    fn resume<T>(
        &mut self,
        deadline: &mut Deadline,
        judge: impl FnOnce(&mut Self, &mut Run, &Check) -> T,
    ) -> Option<T> {
        let mut run = Run::new(self.checker, &deadline.part, &deadline.event, self.sessions);
        run.locals = std::mem::take(&mut deadline.locals);
        let judged = run.rule.check.as_ref().map(|check| judge(self, &mut run, check));
        deadline.locals = std::mem::take(&mut run.locals);
        self.close(run);
        judged
    }

    fn close(&mut self, run: Run) {
        if let Some(error) = run.error {
            self.verdicts.report(Report::Error(error));
        }
    }

    fn check(&mut self, run: &mut Run, event: &Arc<Event>, check: &Check) {
        let Some(within) = &check.within else { return self.conclude(run, event, self.position, check, true) };
        let within = run.eval(within, &self.key.state.cells, self.fuel).and_then(|within| match within {
            Value::Duration(within) => {
                within.try_into().map_err(|_| EvalError::Error("the duration is negative".into()))
            }
            other => Err(expected("a duration", &other)),
        });
        let within: Option<Duration> = run.note(RuleField::WithinExpression, within);
        let standing = if run.error.is_some() { Standing::Settled } else { self.settle_early(run, check, true) };
        if standing == Standing::Settled {
            return;
        }
        // A rule that sets up the state for its own deadline is not held to what was there before.
        let trusted = self.can_accuse(check) && (standing == Standing::Unmet || !run.rule.updates.is_empty());
        match within.filter(|_| self.key.deadlines.len() < MAX_DEADLINES_PER_KEY) {
            Some(within) => self.key.deadlines.add(Deadline {
                due: event.end + within + self.skew,
                part: run.part.clone(),
                event: event.clone(),
                position: self.position,
                locals: run.locals.clone(),
                trusted,
            }),
            None => self.verdicts.report(Report::Inconclusive),
        }
    }

    /// Ends a deadline before its time if it holds or hits an error.
    fn settle_early(&mut self, run: &mut Run, check: &Check, trusted: bool) -> Standing {
        match run.test(RuleField::Assert, &check.assertion, &self.key.state.cells, self.fuel) {
            Some(true) => {
                self.verdicts.report(Report::Passed { proving: trusted && self.can_accuse(check) });
                Standing::Settled
            }
            None if run.error.is_some() => Standing::Settled,
            None if self.key.state.cells.iter().any(Cell::has_doubt) => Standing::MayHaveHeld,
            Some(false) | None => Standing::Unmet,
        }
    }

    fn conclude(&mut self, run: &mut Run, event: &Arc<Event>, cause: Position, check: &Check, trusted: bool) {
        let (trusted, cells) = (trusted && self.can_accuse(check), &self.key.state.cells);
        match run.test(RuleField::Assert, &check.assertion, cells, self.fuel) {
            Some(true) => self.verdicts.report(Report::Passed { proving: trusted }),
            Some(false) if trusted => {
                self.verdicts.report_violation(Failure::of(run, event, cells), cause, self.position, &self.key.window)
            }
            None if run.error.is_some() => {}
            Some(false) | None => self.verdicts.report(Report::Inconclusive),
        }
    }

    fn can_accuse(&self, check: &Check) -> bool {
        self.position.time >= self.key.warm_at && self.verdicts.has_heard_all(self.position, check)
    }
}
