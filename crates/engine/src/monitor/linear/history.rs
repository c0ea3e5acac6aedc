//! What a Linearizable checker stores for one key, and how that key's operations are checked.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use telltale_cel::{Fuel, Liveness};
use telltale_core::event::Event;
use telltale_core::position::Position;
use telltale_core::reason::Reason;
use telltale_core::time::{NANOSECOND, Time, sooner};
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use super::capture::LinearCapture;
use crate::counterexample::HistoryWindow;
use crate::excerpt::CheckedEvent;
use crate::monitor::evaluator::{RuleEvaluator, UnknownLiveness};
use crate::monitor::failure::{Failure, explain};
use crate::monitor::interval::Interval;
use crate::monitor::keys::KeyData;
use crate::monitor::lost_keys::BlankKey;
use crate::monitor::search::{Linearization, Op, PendingOp, Search, SearchBudget, SearchContext, StepStatus};
use crate::monitor::suspects::Suspect;
use crate::monitor::{Completeness, MonitorContext};
use crate::open_ops::operation_id;
use crate::report::{Loss, Report};
use crate::state::{State, TimeRange};

#[derive(Debug)]
pub struct KeyHistory {
    search: Search,
    /// Operations that have ended, and wait for any that may overlap them. By call, and then by arrival.
    waiting: VecDeque<Arc<Op>>,
    waiting_weight: usize,
    /// The call times of announced operations that have not ended, by number. Nothing after one can be checked.
    pub open: BTreeMap<u64, Time>,
    /// No operation can be ordered before this any more.
    pub checked_through: Position,
    /// When the key's state was last lost.
    lost_at: Time,
    /// The end of the warm-up after a gap. Failures before it are inconclusive.
    warm_at: Time,
    /// A lost operation may take effect until this time, at which the key has a gap.
    indeterminate_until: Option<Time>,
    /// The latest that `indeterminate_until` has been.
    max_indeterminate_until: Time,
    window: HistoryWindow<Arc<Op>>,
}

/// What a history needs from its monitor while it is checked.
pub struct KeyContext<'a, 'b> {
    pub key: &'a Value,
    pub completeness: Completeness<'a>,
    pub budget: &'a mut SearchBudget,
    pub context: &'a mut MonitorContext<'b>,
}

impl KeyHistory {
    /// The history of a key that is not stored.
    pub fn blank(checker: &Checker, blank: BlankKey) -> KeyHistory {
        let unseen_until = blank.unseen_until();
        let BlankKey { state, lost_at, .. } = blank;
        KeyHistory {
            search: Search::new(state),
            waiting: VecDeque::new(),
            waiting_weight: 0,
            open: BTreeMap::new(),
            checked_through: Position::before(unseen_until),
            lost_at: unseen_until,
            warm_at: lost_at.map_or(Time::MIN, |time| time + checker.recovery.warmup()),
            indeterminate_until: None,
            max_indeterminate_until: Time::MIN,
            window: HistoryWindow::default(),
        }
    }

    /// Notes that a lost operation may take effect on this key until `until`.
    pub fn mark_indeterminate(&mut self, until: Time) {
        if until > self.max_indeterminate_until {
            self.indeterminate_until = Some(until);
            self.max_indeterminate_until = until;
        }
    }

    /// The latest time at which one of this key's open, timed-out or lost operations may take effect.
    pub fn latest_possible_effect(&self, checker: &Checker) -> Option<Time> {
        let timed_out = self.ops().filter(|op| op.timed_out).map(|op| op.deadline.time);
        let open = self.open.values().map(|call| *call + checker.timing.max_unknown);
        timed_out.chain(open).chain(self.indeterminate_until).max()
    }

    fn has_checked_since_loss(&self) -> bool {
        self.checked_through.time > self.lost_at
    }

    pub fn has_undecided_checks(&self) -> bool {
        self.ops().any(|op| op.is_check())
    }

    pub fn abandon_checks(&self, reason: Reason, context: &mut MonitorContext) {
        for op in self.ops() {
            report_inconclusive(op, reason, context);
        }
    }

    fn ops(&self) -> impl Iterator<Item = &Arc<Op>> {
        self.waiting.iter().chain(self.search.pending_ops().map(|(_, pending)| &pending.op))
    }

    pub fn add(&mut self, op: Arc<Op>, key_context: &mut KeyContext) {
        if op.call >= self.checked_through && !(op.timed && op.call.time <= self.lost_at) {
            self.waiting_weight += op.waiting_weight();
            let is_last = self.waiting.back().is_none_or(|last| last.call <= op.call);
            let place =
                if is_last { self.waiting.len() } else { self.waiting.partition_point(|it| it.call <= op.call) };
            self.waiting.insert(place, op);
            return;
        }
        // The operation overlaps history that was already checked or lost, and may have taken effect there.
        if !op.only_observes {
            if self.has_checked_since_loss() {
                key_context.context.report(Report::Lost(Loss::TooLong));
            }
            self.remove_assumed_time_out(&op, key_context.context.checker);
            let since = op.call.earlier_by(key_context.context.config.skew);
            key_context.context.mark_inconclusive(since, Some(key_context.key), Reason::LateEvent);
            self.recover(key_context.context.checker, self.checked_through.time);
        }
        if op.deadline < self.checked_through {
            let reason = if self.has_checked_since_loss() { Reason::LateEvent } else { Reason::LostEvents };
            report_inconclusive(&op, reason, key_context.context)
        } else {
            self.admit(op, false, key_context)
        }
    }

    /// Removes the time-out that a gap assumed for `op`, now that `op` has completed. It would otherwise slow the
    /// search for `maxUnknown`.
    fn remove_assumed_time_out(&mut self, op: &Op, checker: &Checker) {
        let Some(real) = op.stored.load(&checker.projection).filter(|event| event.provenance.announced) else { return };
        let is_assumed = |assumed: &Event| {
            assumed.provenance.given_up && assumed.start == real.start && operation_id(assumed) == operation_id(&real)
        };
        let slot = self.search.pending_ops().find(|(_, pending)| is_assumed(&pending.event)).map(|(slot, _)| slot);
        if let Some(slot) = slot {
            self.search.remove(slot);
        }
    }

    /// Checks the operations that ended before `call_watermark`, by which time every overlapping operation is known.
    pub fn advance(&mut self, call_watermark: Time, key_context: &mut KeyContext) {
        let call_watermark = self.open.values().copied().fold(call_watermark, Time::min);
        while !key_context.context.is_suspended() {
            let call = self.waiting.front().map(|op| op.call);
            let deadline = self.search.next_deadline();
            let next = call
                .into_iter()
                .chain(deadline.map(|(deadline, _)| deadline))
                .min()
                .filter(|next| next.time < call_watermark);
            if let Some(until) =
                self.indeterminate_until.take_if(|until| *until < next.map_or(call_watermark, |next| next.time))
            {
                self.recover(key_context.context.checker, until);
            }
            match (next, deadline) {
                (None, _) => break,
                (next, Some((_, slot))) if next != call => self.check_pending(slot, key_context),
                _ => {
                    let Some(op) = self.waiting.pop_front() else { break };
                    self.waiting_weight -= op.waiting_weight();
                    let required = !op.timed_out;
                    self.admit(op, required, key_context);
                }
            }
        }
        if self.waiting.capacity() > 4 * self.waiting.len() + 4 {
            self.waiting.shrink_to(2 * self.waiting.len());
        }
        if self.next_expiry().is_some_and(|expiry| expiry < call_watermark) {
            self.search.expire(key_context.context.checker, call_watermark - NANOSECOND);
            self.checked_through = self.checked_through.max(Position::before(call_watermark));
        }
    }

    /// When `retain` next deletes something. Each step applies expiries itself, so this is `None` while any operation
    /// is required.
    fn next_expiry(&self) -> Option<Time> {
        self.search.next_expiry().filter(|_| self.search.pending_ops().all(|(_, pending)| pending.op.timed_out))
    }

    /// The call watermark at which `advance` next has work to do.
    pub fn next_wake(&self) -> Option<Time> {
        let first = self.waiting.front().map(|op| if op.timed_out { op.call } else { op.deadline });
        let deadline = self.search.next_deadline().map(|(deadline, _)| deadline);
        let end = sooner(first.map(|first| first.time), deadline.map(|deadline| deadline.time));
        let next = sooner(end, sooner(self.indeterminate_until, self.next_expiry()))?;
        self.open.values().all(|call| next < *call).then_some(next + NANOSECOND)
    }

    /// Whether the key can be removed, because `blank` would give the same history.
    pub fn is_redundant(&self, call_watermark: Time, blank: impl FnOnce() -> State, checker: &Checker) -> bool {
        let is_blank = || {
            let mut blank = blank();
            blank.expire(checker, TimeRange::at(call_watermark));
            self.search.states().all(|state| *state == blank)
        };
        self.waiting.is_empty()
            && self.open.is_empty()
            && self.search.is_idle()
            && self.indeterminate_until.is_none()
            && self.warm_at <= call_watermark
            && self.search.states().all(|state| state.may_be_blank(checker))
            && is_blank()
    }

    /// Resets the key after a gap, as the checker's `afterGap` says.
    pub fn recover(&mut self, checker: &Checker, now: Time) {
        self.warm_at = self.warm_at.max(now + checker.recovery.warmup());
        self.lost_at = self.lost_at.max(now);
        self.restart(State::blank(checker, Some(now)), now);
    }

    fn restart(&mut self, state: State, now: Time) {
        self.search.restart(state);
        self.checked_through = self.checked_through.max(Position::before(now));
        self.window = HistoryWindow::default();
    }

    fn admit(&mut self, op: Arc<Op>, required: bool, key_context: &mut KeyContext) {
        if self.search.is_full() {
            let timed_out = self.search.pending_ops().filter(|(_, pending)| pending.op.timed_out);
            let oldest = timed_out.min_by_key(|(_, pending)| pending.op.deadline).map(|(slot, _)| slot);
            if let Some(dropped) = oldest.and_then(|slot| self.search.remove(slot)) {
                self.drop_op(&dropped.op, key_context);
            }
        }
        match op.stored.load(&key_context.context.checker.projection).filter(|_| !self.search.is_full()) {
            Some(event) => self.search.admit(key_context.context.checker, op, event, required),
            None => self.drop_op(&op, key_context),
        }
    }

    fn drop_op(&mut self, op: &Op, key_context: &mut KeyContext) {
        key_context.context.report(Report::Lost(Loss::SearchBudget));
        report_inconclusive(op, Reason::SearchBudget, key_context.context);
        if !op.only_observes {
            self.mark_indeterminate(op.deadline.time);
        }
    }

    /// Linearizes the pending operation in `slot`, and reports its verdict.
    fn check_pending(&mut self, slot: usize, key_context: &mut KeyContext) {
        let checker = &**key_context.context.checker;
        let since = self.search.pending_ops().map(|(_, pending)| pending.op.call.time).min().unwrap_or(Time::MIN);
        let unchanged = key_context.completeness.sessions.map(|sessions| sessions.unchanged_since(since));
        let sessions = unchanged.as_ref().map_or(&UnknownLiveness as &dyn Liveness, |unchanged| unchanged);
        let (linearized, cost) = key_context
            .budget
            .with_allowance(|budget| self.search.linearize(slot, &mut SearchContext { checker, sessions, budget }));
        key_context.context.charge(cost);
        let Some((pending, linearization)) = linearized else { return };
        let op = pending.op.clone();
        let inconclusive_reason = self.inconclusive_reason(&pending.op, key_context);
        self.checked_through = self.checked_through.max(op.deadline);
        match linearization {
            Linearization::Found { status, certain } => {
                match (status, pending.error.clone()) {
                    (StepStatus::Error, Some(error)) if !op.timed_out => {
                        key_context.context.report(Report::Error(error))
                    }
                    (StepStatus::Unchecked, _) => {}
                    (StepStatus::Passed, _) if op.is_check() => {
                        self.report_pass(&pending, inconclusive_reason.is_none() && certain, key_context)
                    }
                    _ if op.is_check() => {
                        report_inconclusive(&op, self.why_unknown(&pending, checker), key_context.context)
                    }
                    _ => {}
                }
                if self.search.is_idle()
                    && !op.timed_out
                    && op.invocations.iter().any(|invocation| checker.rules[invocation.rule].overwrites)
                {
                    self.window.trim(|_| false, |_| {});
                }
                self.window.push(op.clone(), op.sharers(), |_| {});
            }
            Linearization::Impossible(failures) if inconclusive_reason.is_none() && !failures.is_empty() => {
                self.hold(pending, failures, sessions, key_context);
                self.restart(State::doubtful(checker, op.deadline.time), op.deadline.time);
            }
            Linearization::Impossible(_) | Linearization::OverBudget => {
                let mut reason = inconclusive_reason.unwrap_or(Reason::UnknownOrder);
                if matches!(linearization, Linearization::OverBudget) {
                    key_context.context.report(Report::Lost(Loss::SearchBudget));
                    reason = Reason::SearchBudget;
                }
                report_inconclusive(&op, reason, key_context.context);
                self.recover(checker, op.deadline.time);
            }
        }
    }

    fn report_pass(&self, PendingOp { op, event, .. }: &PendingOp, could_fail: bool, key_context: &mut KeyContext) {
        let KeyContext { completeness, context, .. } = key_context;
        let checker = context.checker;
        let proving = could_fail && !context.is_held_up(op.deadline.time, completeness);
        let checks = op.invocations.iter().filter(|invocation| checker.rules[invocation.rule].check.is_some());
        if context.report_pass(checks, proving) {
            let history: Vec<_> = self.window.iter().map(|op| &op.stored).collect();
            context.offer_excerpt(CheckedEvent { event: event.clone(), is_deadline: false }, &history);
        }
    }

    /// Why a failure of `op` could not be a violation, if it could not.
    fn inconclusive_reason(&self, op: &Op, KeyContext { completeness, context, .. }: &KeyContext) -> Option<Reason> {
        let is_warming_up = op.call.time < self.warm_at;
        let own = is_warming_up.then_some(Reason::WarmUp).or(self.indeterminate_until.map(|_| Reason::LostEvents));
        context.inconclusive_reason(op.deadline, false, completeness).or(own)
    }

    fn why_unknown(&self, pending: &PendingOp, checker: &Checker) -> Reason {
        let rule = pending.op.checked_rule(checker);
        let invocation = pending.op.invocations.iter().find(|invocation| invocation.rule == rule);
        invocation.zip(self.search.states().next()).map_or(Reason::UnknownState, |(invocation, state)| {
            let mut evaluator = RuleEvaluator::new(checker, invocation, &pending.event, &UnknownLiveness);
            evaluator.enter(&state.cells, &mut Fuel::full());
            evaluator.why_unknown(&state.cells)
        })
    }

    fn hold(&self, failed: PendingOp, failures: Vec<Failure>, sessions: &dyn Liveness, key_context: &mut KeyContext) {
        let Some((first, others)) = failures.split_first() else { return };
        let KeyContext { key, context, .. } = key_context;
        let described = explain(context.checker, first, others, key, failed.event.end, sessions);
        let suspect = Suspect {
            key: (*key).clone(),
            event: failed.event.clone(),
            invocation: first.invocation.clone(),
            is_deadline: false,
            position: failed.op.deadline,
            interval: Interval::at(failed.op.end.time),
            failed: Box::new(LinearCapture::new(failed, failures, described, &self.search, &self.window)),
        };
        context.hold(suspect);
    }
}

/// Does nothing for an operation that makes no check.
fn report_inconclusive(op: &Op, reason: Reason, context: &mut MonitorContext) {
    if op.is_check() {
        context.report(Report::inconclusive(reason, op.checked_rule(context.checker), &op.name));
    }
}

impl KeyData for KeyHistory {
    fn weight(&self) -> usize {
        self.search.weight().saturating_add(self.waiting_weight)
    }

    fn evidence_weight(&self) -> usize {
        self.window.weight()
    }

    fn forget_evidence(&mut self) {
        self.window = HistoryWindow::default();
    }
}
