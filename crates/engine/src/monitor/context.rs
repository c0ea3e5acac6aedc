//! What a checker's model is lent: the checker, where it runs, and the way to its sink.

use std::sync::Arc;
use std::time::Duration;

use telltale_cel::Liveness;
use telltale_core::event::{Event, START};
use telltale_core::position::Position;
use telltale_core::shard::{Shard, bucket_of};
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match};

use super::failure::{Failure, explain};
use super::retractions::RetractionLog;
use super::route::NoKey;
use super::run::Part;
use crate::counterexample::{RawViolation, Record};
use crate::report::{CheckerId, Loss, Report, Sink};
use crate::violation::Violation;

/// Where a checker runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct MonitorConfig {
    /// Somebody is waiting for its verdicts.
    pub live: bool,
    /// How far the clocks of its events may differ.
    pub skew: Duration,
    pub shard: Shard,
    /// Only the keys in the buckets before this one are checked.
    pub canary: Option<u8>,
}

/// What a monitor keeps whatever its order.
#[derive(Debug, Default)]
pub struct MonitorState {
    pub retractions: RetractionLog,
    /// When `telltale.start` is next due.
    pub start_at: Option<Time>,
    /// The keys that the last `telltale.start` reached. Losing one takes another start.
    pub start_keys: Vec<Value>,
    /// Of the events before this it may have seen only some, so it takes none.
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

    /// Long work must then stop. It may leave the model in any state, since `forsake` comes next.
    pub fn is_suspended(&self) -> bool {
        self.sink.is_suspended(self.id)
    }

    /// For checks that will never be judged.
    pub fn abandon(&mut self, checks: usize) {
        (0..checks).for_each(|_| self.report(Report::Inconclusive));
    }

    pub fn owns(&self, key: &Value) -> bool {
        self.config.shard.owns(key) && self.config.canary.is_none_or(|buckets| bucket_of(key) < buckets)
    }

    pub fn word(
        &mut self,
        failures: (&Failure, &[Failure]),
        key: &Value,
        time: Time,
        sessions: &dyn Liveness,
    ) -> Violation {
        let (violation, error) = explain(self.checker, failures, key, time, sessions);
        error.into_iter().for_each(|error| self.report(Report::Error(error)));
        violation
    }

    /// One that `needs_history` is withdrawn if an event from before `position` turns out to be missing.
    pub fn accuse(&mut self, violation: Violation, position: Position, needs_history: bool, record: Box<dyn Record>) {
        let serial = self.monitor_state.retractions.file(position, &violation.key, needs_history);
        let case = RawViolation { violation: Violation { serial, ..violation }, checker: self.checker.clone(), record };
        self.report(Report::Violation(Box::new(case)));
    }

    /// Takes back the violations after `since`, of one key or of all.
    pub fn withdraw(&mut self, since: Position, key: Option<&Value>) {
        for serial in self.monitor_state.retractions.withdraw(since, key) {
            self.report(Report::Withdrawn { serial });
        }
    }

    /// For a rule whose key is not known. Returns whether that is a gap: if it sets state, any key may have missed that.
    pub fn give_up(&mut self, part: &Part, NoKey(error): NoKey, event: &Event, now: Time) -> bool {
        let rule = &self.checker.rules[part.rule];
        // Every shard hears of such an event, and one counts it.
        match error {
            _ if !self.owns(&Value::Null) => {}
            Some(error) => self.report(Report::Error(error)),
            None if rule.check.is_some() && part.matched == Match::Run => self.report(Report::Inconclusive),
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

    /// Call it for each key that an event runs a rule on.
    pub fn note_reach(&mut self, event: &Event, key: &Value) {
        if &*event.op == START {
            self.monitor_state.start_keys.push(key.clone());
        }
    }

    /// Whether losing this key is as bad as losing all.
    pub fn is_whole_checker(&self, key: &Value) -> bool {
        self.checker.rules.iter().all(|rule| rule.key.is_none()) || self.monitor_state.start_keys.contains(key)
    }

    /// After a gap, `telltale.start` comes again.
    pub fn restart(&mut self, now: Time) {
        self.monitor_state.start_at = Some(now + self.checker.recovery.warmup());
        self.monitor_state.start_keys.clear();
    }
}
