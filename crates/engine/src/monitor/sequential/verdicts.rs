//! Sends a running Sequential checker's results to its monitor.

use std::sync::Arc;

use telltale_cel::{Fuel, Liveness};
use telltale_core::position::Position;
use telltale_core::reason::Reason;
use telltale_core::value::Value;
use telltale_lang::checker::Check;

use super::capture::SequentialCapture;
use super::execution::{FailurePlace, VerdictSink};
use super::key_state::KeyState;
use crate::excerpt::CheckedEvent;
use crate::monitor::evaluator::RuleEvaluator;
use crate::monitor::failure::Failure;
use crate::monitor::interval::Interval;
use crate::monitor::suspects::Suspect;
use crate::monitor::{Completeness, MonitorContext};
use crate::report::Report;

pub struct MonitorVerdicts<'a, 'b> {
    pub key: &'a Value,
    pub completeness: &'a Completeness<'a>,
    pub sessions: &'a dyn Liveness,
    pub context: &'a mut MonitorContext<'b>,
}

impl MonitorVerdicts<'_, '_> {
    /// Whether the failure depends on a session that came or went while the operation ran.
    fn may_hold_with_other_sessions(&self, failure: &Failure, interval: &Interval) -> bool {
        let checker = self.context.checker;
        let since = interval.call - self.context.config.skew;
        let is_exposed = checker.reads_liveness && checker.rechecks_order() && since < interval.end;
        self.completeness.sessions.filter(|_| is_exposed).is_some_and(|sessions| {
            let unchanged = sessions.unchanged_since(since);
            !failure.recurs_in(checker, &failure.cells, &unchanged, &mut Fuel::full())
        })
    }
}

impl VerdictSink for MonitorVerdicts<'_, '_> {
    fn inconclusive_reason(&self, position: Position, check: &Check) -> Option<Reason> {
        let is_deadline = check.within.is_some();
        self.context.inconclusive_reason(position, is_deadline, self.completeness).filter(|_| check.needs_history)
    }

    fn report_pass(&mut self, evaluator: &RuleEvaluator, position: Position, proving: bool) {
        let is_held_up = self.context.is_held_up(position.time, self.completeness) && self.context.checker.has_state();
        if self.context.report_pass([evaluator.invocation], proving && !is_held_up) {
            let event = Arc::new(evaluator.event.clone());
            self.context.monitor_state.sampled =
                Some(CheckedEvent { event, is_deadline: evaluator.rule.has_deadline() });
        }
    }

    fn report_failure(&mut self, failure: Failure, place: FailurePlace, key: &KeyState) {
        let checker = self.context.checker;
        let skew = self.context.config.skew;
        let rule = failure.invocation.rule;
        let is_deadline = place.failed_at != place.cause;
        if !is_deadline && self.may_hold_with_other_sessions(&failure, &place.interval) {
            return self.context.report(Report::inconclusive(Reason::UnknownOrder, rule, &failure.event.op));
        }
        let interval = if is_deadline {
            // A deadline has the skew in it already.
            Interval::at(place.failed_at.time - skew)
        } else if key.history.overlaps(&place.interval, place.cause, skew) {
            // A write that follows the check may still precede one that overlaps it, whose assertion needs that write.
            Interval::at(place.interval.end)
        } else {
            place.interval
        };
        let suspect = Suspect {
            key: self.key.clone(),
            event: failure.event.clone(),
            invocation: failure.invocation.clone(),
            is_deadline,
            position: place.failed_at,
            interval,
            failed: Box::new(SequentialCapture::new(checker, failure, place, key, self.sessions, skew)),
        };
        // No other event can explain a failure that read no state.
        if checker.rules[rule].check.as_ref().is_some_and(|check| check.needs_history) {
            self.context.hold(suspect);
        } else {
            self.context.report_violation(suspect);
        }
    }

    fn report(&mut self, report: Report) {
        self.context.report(report);
    }

    fn charge(&mut self, cost: u64) {
        self.context.charge(cost);
    }

    fn is_suspended(&self) -> bool {
        self.context.is_suspended()
    }
}
