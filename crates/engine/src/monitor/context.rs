//! What a checking algorithm needs from its monitor: the checker, its configuration, and ways to report results.

use std::sync::Arc;
use std::time::Duration;

use telltale_cel::Fuel;
use telltale_core::event::{Event, START, StoredEvent};
use telltale_core::position::Position;
use telltale_core::reason::Reason;
use telltale_core::shard::{Shard, bucket_of};
use telltale_core::time::{NANOSECOND, Time};
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Recovery};

use super::Completeness;
use super::bulk::BulkWrite;
use super::evaluator::Invocation;
use super::interval::Interval;
use super::keys::{KeyData, KeyTable};
use super::new_ops::NewOps;
use super::route::UnresolvedKey;
use super::sampler::PassSampler;
use super::suspects::{Suspect, Suspects};
use crate::counterexample::RawViolation;
use crate::excerpt::{CheckedEvent, Excerpt};
use crate::report::{CheckerId, Loss, Report, Sink};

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
    pub suspects: Suspects,
    /// Whether every sender vouches, and so announces its operations.
    pub all_vouch: bool,
    /// Whether any operation has taken time.
    pub has_durations: bool,
    pub has_other_pods: bool,
    /// When `telltale.start` is next due.
    pub start_at: Option<Time>,
    /// The keys that the last `telltale.start` ran on. Losing one of them requires another start.
    pub start_keys: Vec<Value>,
    /// Events before this time are ignored, since the monitor may have missed some of them.
    pub joined: Option<Time>,
    pub new_ops: NewOps,
    pub sampler: PassSampler,
    /// A pass that becomes an excerpt once its key's history has the write that may go with it.
    pub sampled: Option<CheckedEvent>,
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

    pub fn owns(&self, key: &Value) -> bool {
        self.config.shard.owns(key) && self.config.canary.is_none_or(|buckets| bucket_of(key) < buckets)
    }

    /// How long before its end a lost operation may have taken effect.
    pub fn lookback(&self) -> Duration {
        let MonitorState { all_vouch, has_durations, .. } = *self.monitor_state;
        let may_be_long = self.checker.is_linearizable() || self.checker.rechecks_order() && has_durations;
        if may_be_long && !all_vouch { self.checker.timing.max_duration } else { Duration::ZERO }
    }

    /// Why a check at `position` that reads state could not be a violation, if it could not.
    #[inline]
    pub fn inconclusive_reason(
        &self,
        position: Position,
        is_deadline: bool,
        completeness: &Completeness,
    ) -> Option<Reason> {
        let explains_it = |since: Position| {
            position > since.earlier_by(self.lookback() + self.config.skew)
                && (is_deadline || !matches!(self.checker.recovery, Recovery::Keep))
        };
        if completeness.is_cut_short {
            Some(Reason::Ended)
        } else if completeness.missing_since.is_some_and(explains_it) {
            Some(Reason::LostEvents)
        } else if self.monitor_state.has_other_pods && self.checker.lacks_scope() {
            Some(Reason::NoScope)
        } else {
            None
        }
    }

    /// Whether a sender is so far behind that a failure at `time` might never get its verdict.
    #[inline]
    pub fn is_held_up(&self, time: Time, completeness: &Completeness) -> bool {
        let until = completeness.vouched.until;
        until < time && until + self.checker.timing.max_duration < time
    }

    /// Holds a failed check until nothing more can explain it.
    pub fn hold(&mut self, suspect: Suspect) {
        let first_review = suspect.interval.end + self.config.skew + NANOSECOND;
        self.monitor_state.suspects.add(suspect, first_review);
    }

    /// Reports the pass of these invocations of one event. Returns whether it should become an excerpt.
    #[inline]
    pub fn report_pass<'i>(&mut self, checks: impl IntoIterator<Item = &'i Invocation>, proving: bool) -> bool {
        let mut first_rule = None;
        let mut counts = false;
        for invocation in checks {
            first_rule.get_or_insert(invocation.rule);
            counts |= proving && invocation.claim_check();
        }
        self.report(Report::Passed { rule: first_rule.unwrap_or_default(), proving, is_repeat: proving && !counts });
        counts && self.config.live && self.monitor_state.sampler.picks_next()
    }

    /// `history` is the key's, oldest first.
    #[cold]
    pub fn offer_excerpt(&mut self, checked: CheckedEvent, history: &[&StoredEvent]) {
        let latest = &history[history.len().saturating_sub(Excerpt::MAX_HISTORY)..];
        let history = latest.iter().filter_map(|stored| stored.load(&self.checker.projection)).collect();
        self.sink.offer_excerpt(self.id, Excerpt { checker: self.checker.clone(), history, checked });
    }

    pub fn report_violation(&mut self, suspect: Suspect) {
        let (violation, error) = suspect.failed.describe(self.checker, &suspect.key);
        if let Some(error) = error {
            self.report(Report::Error(error));
        }
        let rule = suspect.invocation.rule;
        let reads_state = self.checker.rules[rule].check.as_ref().is_some_and(|check| check.needs_history);
        let own_op = Some(&suspect.event.op).filter(|op| self.checker.is_new_op(op));
        let new_op = self.monitor_state.new_ops.on_key(&suspect.key).filter(|_| reads_state).or(own_op).cloned();
        let raw = RawViolation { violation, rule, new_op, checker: self.checker.clone(), capture: suspect.failed };
        self.report(Report::Violation(Box::new(raw)));
    }

    pub fn report_undecided(&mut self, suspects: &[Suspect], reason: Reason) {
        for suspect in suspects {
            self.report(Report::inconclusive(reason, suspect.invocation.rule, &suspect.event.op));
        }
    }

    /// Makes the suspects after `since` inconclusive, those of one key or of all, since a missed write may explain them.
    pub fn mark_inconclusive(&mut self, since: Position, key: Option<&Value>, reason: Reason) {
        let may_be_explained: fn(&Suspect) -> bool = match self.checker.recovery {
            Recovery::Keep => |suspect| suspect.is_deadline,
            Recovery::Doubt | Recovery::Reset { .. } => |_| true,
        };
        let explained = self.monitor_state.suspects.remove_after(since, key, may_be_explained);
        self.report_undecided(&explained, reason);
    }

    /// Tells a key's suspects of a write, which may have taken effect before they failed.
    #[inline]
    pub fn note_write(&mut self, key: &Value, event: &Arc<Event>, interval: &Interval) {
        if self.monitor_state.suspects.len() > 0 {
            let crowded = self.monitor_state.suspects.note_write(key, event, interval, self.config.skew);
            self.report_undecided(&crowded, Reason::SearchBudget);
        }
    }

    /// Finds the stored keys that a bulk write must be run on, and records it for all others. Any other invocation that
    /// has no key stays `unresolved`.
    pub fn resolve_bulk_write<M: KeyData>(
        &mut self,
        table: &mut KeyTable<M>,
        (event, invocation): (&Arc<Event>, &Invocation),
        unresolved: UnresolvedKey,
        now: Time,
        fuel: &mut Fuel,
    ) -> Result<Vec<Value>, UnresolvedKey> {
        let write = BulkWrite::of(self.checker, event, invocation, now, self.config.skew);
        let write = write.filter(|_| unresolved.is_bulk).ok_or(unresolved)?;
        let covered = write.covered(table.keys(), fuel)?;
        let began = Position::before(Interval::of(event, &self.checker.timing).call - self.config.skew);
        for key in write.covered(self.monitor_state.suspects.keys().filter(|key| !table.contains(key)), fuel)? {
            self.mark_inconclusive(began, Some(&key), Reason::UnknownOrder);
        }
        table.losses.add_bulk_write(write);
        Ok(covered)
    }

    /// Reports a rule whose key could not be computed. Returns whether that is a gap, which it is if the rule sets
    /// state: any key may have missed the update.
    pub fn report_unresolved_key(&mut self, invocation: &Invocation, unresolved: UnresolvedKey, event: &Event) -> bool {
        let rule = &self.checker.rules[invocation.rule];
        // Every shard receives such an event, so only the shard that owns the null key counts it.
        match unresolved.error {
            _ if !self.owns(&Value::Null) => {}
            Some(error) => self.report(Report::Error(error)),
            None if rule.check.is_some() && invocation.matched == Match::Run => {
                let reason = if event.args_lost { Reason::LostEvents } else { Reason::UncapturedValue };
                self.report(Report::inconclusive(reason, invocation.rule, &event.op));
            }
            None => {}
        }
        // Starts must not cause gaps, since gaps cause starts.
        let is_gap = !rule.updates.is_empty() && &*event.op != START;
        if is_gap {
            self.report(Report::Lost(Loss::UnknownKey));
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
