//! What a checking algorithm needs from its monitor: the checker, its configuration, and ways to report results.

use std::sync::Arc;
use std::time::Duration;

use telltale_cel::Liveness;
use telltale_core::event::{Event, START};
use telltale_core::position::Position;
use telltale_core::shard::{Shard, bucket_of};
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match};

use super::evaluator::Invocation;
use super::failure::{Failure, explain};
use super::retractions::RetractionLog;
use super::route::UnresolvedKey;
use crate::counterexample::{Capture, RawViolation};
use crate::report::{CheckerId, Loss, Report, Sink};
use crate::violation::Violation;

/// The settings that depend on where a checker runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct MonitorConfig {
    /// True for live traffic, where verdicts should come promptly. False in a replay.
    pub live: bool,
    /// How far the clocks that timed the events may differ.
    pub skew: Duration,
    pub shard: Shard,
    /// Only the keys in the buckets before this one are checked.
    pub canary: Option<u8>,
}

/// The state that a monitor keeps under either algorithm.
#[derive(Debug, Default)]
pub struct MonitorState {
    pub retractions: RetractionLog,
    /// When `telltale.start` is next due.
    pub start_at: Option<Time>,
    /// The keys that the last `telltale.start` ran on. Losing one of them requires another start.
    pub start_keys: Vec<Value>,
    /// Events before this time are ignored, since the monitor may have missed some of them.
    pub joined: Option<Time>,
}

pub struct MonitorContext<'a> {
    pub id: CheckerId,
    pub checker: &'a Arc<Checker>,
    pub config: MonitorConfig,
    pub monitor_state: &'a mut MonitorState,
    pub sink: &'a mut dyn Sink,
}

impl MonitorContext<'_> {
    pub fn report(&mut self, report: Report) {
        self.sink.record(self.id, report);
    }

    pub fn charge(&mut self, cost: u64) {
        self.sink.charge(self.id, cost);
    }

    /// Long loops must stop once this is true. They may leave any state behind, since `discard_state` comes next.
    pub fn is_suspended(&self) -> bool {
        self.sink.is_suspended(self.id)
    }

    /// Counts checks that will never be decided.
    pub fn report_inconclusive(&mut self, checks: usize) {
        for _ in 0..checks {
            self.report(Report::Inconclusive);
        }
    }

    pub fn owns(&self, key: &Value) -> bool {
        self.config.shard.owns(key) && self.config.canary.is_none_or(|buckets| bucket_of(key) < buckets)
    }

    pub fn describe_violation(
        &mut self,
        first: &Failure,
        others: &[Failure],
        key: &Value,
        time: Time,
        sessions: &dyn Liveness,
    ) -> Violation {
        let (violation, error) = explain(self.checker, first, others, key, time, sessions);
        if let Some(error) = error {
            self.report(Report::Error(error));
        }
        violation
    }

    /// Numbers and reports a violation. If it `needs_history`, it is withdrawn should an event from before `position`
    /// turn out to be missing.
    pub fn report_violation(
        &mut self,
        violation: Violation,
        position: Position,
        needs_history: bool,
        capture: Box<dyn Capture>,
    ) {
        let serial = self.monitor_state.retractions.register(position, &violation.key, needs_history);
        let raw = RawViolation { violation: Violation { serial, ..violation }, checker: self.checker.clone(), capture };
        self.report(Report::Violation(Box::new(raw)));
    }

    /// Withdraws the violations after `since`, of one key or of all.
    pub fn withdraw(&mut self, since: Position, key: Option<&Value>) {
        for serial in self.monitor_state.retractions.withdraw(since, key) {
            self.report(Report::Withdrawn { serial });
        }
    }

    /// Reports a rule whose key could not be computed. Returns whether that is a gap, which it is if the rule sets
    /// state: any key may have missed the update.
    pub fn report_unresolved_key(
        &mut self,
        invocation: &Invocation,
        unresolved: UnresolvedKey,
        event: &Event,
        now: Time,
    ) -> bool {
        let rule = &self.checker.rules[invocation.rule];
        // Every shard receives such an event, so only the shard that owns the null key counts it.
        match unresolved.error {
            _ if !self.owns(&Value::Null) => {}
            Some(error) => self.report(Report::Error(error)),
            None if rule.check.is_some() && invocation.matched == Match::Run => self.report(Report::Inconclusive),
            None => {}
        }
        // Starts must not cause gaps, since gaps cause starts.
        let is_gap = !rule.updates.is_empty() && &*event.op != START;
        if is_gap {
            self.report(Report::Lost(Loss::UnknownKey));
            if event.end < now && !self.checker.is_linearizable() {
                self.withdraw(Position::before(event.end), None);
            }
        }
        is_gap
    }

    /// Remembers the keys that `telltale.start` runs on. Call it for each key of each event.
    pub fn track_start_key(&mut self, event: &Event, key: &Value) {
        if &*event.op == START {
            self.monitor_state.start_keys.push(key.clone());
        }
    }

    /// Whether losing this key's state is a gap for the whole checker.
    pub fn is_whole_checker(&self, key: &Value) -> bool {
        self.checker.rules.iter().all(|rule| rule.key.is_none()) || self.monitor_state.start_keys.contains(key)
    }

    /// Schedules the `telltale.start` that follows a gap.
    pub fn restart(&mut self, now: Time) {
        self.monitor_state.start_at = Some(now + self.checker.recovery.warmup());
        self.monitor_state.start_keys.clear();
    }
}
