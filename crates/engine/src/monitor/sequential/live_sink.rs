//! Sends a running Sequential checker's results to its monitor.

use telltale_cel::Liveness;
use telltale_core::position::Position;
use telltale_core::reason::Reason;
use telltale_core::value::Value;
use telltale_lang::checker::Check;

use super::capture::SequentialCapture;
use super::execution::{FailurePlace, VerdictSink};
use super::key_state::KeyState;
use crate::monitor::failure::Failure;
use crate::monitor::interval::Interval;
use crate::monitor::suspects::Suspect;
use crate::monitor::{Completeness, MonitorContext};
use crate::report::Report;

pub struct LiveSink<'a, 'b> {
    pub key: &'a Value,
    pub completeness: &'a Completeness<'a>,
    pub sessions: &'a dyn Liveness,
    pub context: &'a mut MonitorContext<'b>,
}

impl VerdictSink for LiveSink<'_, '_> {
    fn obstacle(&self, position: Position, check: &Check) -> Option<Reason> {
        if check.needs_history {
            self.context.obstacle(position, check.within.is_some(), self.completeness)
        } else {
            (!self.completeness.all_reported).then_some(Reason::SenderBehind)
        }
    }

    fn report_pass(&mut self, position: Position, proving: bool) {
        let is_held_up = self.context.is_held_up(position.time, self.completeness) && self.context.checker.has_state();
        self.context.report(Report::Passed { proving: proving && !is_held_up });
    }

    fn report_failure(&mut self, failure: Failure, place: FailurePlace, key: &KeyState) {
        let checker = self.context.checker;
        let skew = self.context.config.skew;
        let rule = failure.invocation.rule;
        let is_deadline = place.failed_at != place.cause;
        let suspect = Suspect {
            key: self.key.clone(),
            event: failure.event.clone(),
            rule,
            is_deadline,
            position: place.failed_at,
            // A deadline has the skew in it already.
            interval: if is_deadline { Interval::at(place.failed_at.time - skew) } else { place.interval },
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
