//! All that a Linearizable checker remembers about one key, and how it judges that key's operations.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use telltale_cel::Liveness;
use telltale_core::event::Event;
use telltale_core::position::Position;
use telltale_core::time::{NANOSECOND, Time, sooner};
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use super::budget::Budget;
use super::identity;
use super::marks::Grade;
use super::op::Op;
use super::record::Record;
use super::search::{Means, PendingOp, Placement, Search};
use crate::counterexample::Window;
use crate::monitor::failure::Failure;
use crate::monitor::keys::Memory;
use crate::monitor::run::NobodyKnown;
use crate::monitor::{Completeness, MonitorContext};
use crate::report::{Loss, Report};
use crate::state::{Span, State};

#[derive(Debug)]
pub struct History {
    search: Search,
    /// Operations that have ended, and wait for any that may overlap them. By call, and then by arrival.
    waiting: VecDeque<Arc<Op>>,
    waiting_weight: usize,
    /// The calls of announced operations that have not ended, by number. Nothing after one can be judged.
    pub open: BTreeMap<u64, Time>,
    /// No operation can be ordered before this any more.
    pub reached: Position,
    /// When its state was last lost.
    lost_at: Time,
    /// Failures before this are inconclusive.
    warm_at: Time,
    /// An operation that is not known may take effect until then, which is then a gap.
    unsettled_until: Option<Time>,
    /// The latest that `unsettled_until` has been.
    heeded: Time,
    window: Window<Arc<Op>>,
}

/// What a history is lent while it is judged.
pub struct KeyContext<'a, 'b> {
    pub key: &'a Value,
    pub completeness: Completeness<'a>,
    pub budget: &'a mut Budget,
    pub context: &'a mut MonitorContext<'b>,
}

impl History {
    /// For a key of which nothing is stored. `lost_at` is when it was last lost, if ever.
    pub fn blank(checker: &Checker, lost_at: Option<Time>) -> History {
        History {
            search: Search::new(State::blank(checker, lost_at)),
            waiting: VecDeque::new(),
            waiting_weight: 0,
            open: BTreeMap::new(),
            reached: Position::before(lost_at.unwrap_or(Time::MIN)),
            lost_at: lost_at.unwrap_or(Time::MIN),
            warm_at: lost_at.map_or(Time::MIN, |time| time + checker.recovery.warmup()),
            unsettled_until: None,
            heeded: Time::MIN,
            window: Window::default(),
        }
    }

    pub fn unsettle(&mut self, until: Time) {
        if until > self.heeded {
            (self.unsettled_until, self.heeded) = (Some(until), until);
        }
    }

    /// The latest that an operation which is known only here may take effect, unless it has ended.
    pub fn last_loose_end(&self, checker: &Checker) -> Option<Time> {
        let timed_out = self.ops().filter(|op| op.timed_out).map(|op| op.deadline.time);
        let open = self.open.values().map(|call| *call + checker.timing.max_unknown);
        timed_out.chain(open).chain(self.unsettled_until).max()
    }

    pub fn unjudged_checks(&self) -> usize {
        self.ops().filter(|op| op.is_check()).count()
    }

    fn ops(&self) -> impl Iterator<Item = &Arc<Op>> {
        self.waiting.iter().chain(self.search.pending_ops().map(|(_, pending)| &pending.op))
    }

    pub fn add(&mut self, op: Arc<Op>, key_context: &mut KeyContext) {
        if op.call >= self.reached && !(op.timed && op.call.time <= self.lost_at) {
            self.waiting_weight += op.waiting_weight();
            let is_last = self.waiting.back().is_none_or(|last| last.call <= op.call);
            let place =
                if is_last { self.waiting.len() } else { self.waiting.partition_point(|it| it.call <= op.call) };
            self.waiting.insert(place, op);
            return;
        }
        // It overlaps what has been judged or lost, and may have taken effect there.
        if !op.only_observes {
            if self.reached.time > self.lost_at {
                key_context.context.report(Report::Lost(Loss::TooLong));
            }
            self.forget_guess_at(&op);
            key_context.context.withdraw(op.call.earlier_by(key_context.context.config.skew), Some(key_context.key));
            self.recover(key_context.context.checker, self.reached.time);
        }
        if op.deadline < self.reached {
            key_context.context.abandon(usize::from(op.is_check()))
        } else {
            self.admit(op, false, key_context)
        }
    }

    /// A gap makes each open operation a time-out, which would burden the search for `maxUnknown` after its real end.
    fn forget_guess_at(&mut self, op: &Op) {
        let Some(real) = op.stored.recall().filter(|event| event.provenance.announced) else { return };
        let is_guess = |guess: &Event| {
            guess.provenance.given_up && guess.start == real.start && identity(guess) == identity(&real)
        };
        let slot = self.search.pending_ops().find(|(_, pending)| is_guess(&pending.event)).map(|(slot, _)| slot);
        slot.and_then(|slot| self.search.remove(slot));
    }

    /// Judges all that ended before `frontier`, by which time every overlapping operation must be known.
    pub fn advance(&mut self, frontier: Time, key_context: &mut KeyContext) {
        let frontier = self.open.values().copied().fold(frontier, Time::min);
        while !key_context.context.is_suspended() {
            let (call, deadline) = (self.waiting.front().map(|op| op.call), self.search.next_deadline());
            let next = call
                .into_iter()
                .chain(deadline.map(|(deadline, _)| deadline))
                .min()
                .filter(|next| next.time < frontier);
            if let Some(until) = self.unsettled_until.take_if(|until| *until < next.map_or(frontier, |next| next.time))
            {
                self.recover(key_context.context.checker, until);
            }
            match (next, deadline) {
                (None, _) => break,
                (next, Some((_, slot))) if next != call => self.judge(slot, key_context),
                _ => {
                    let Some(op) = self.waiting.pop_front() else { break };
                    self.waiting_weight -= op.waiting_weight();
                    let owed = !op.timed_out;
                    self.admit(op, owed, key_context);
                }
            }
        }
        if self.waiting.capacity() > 4 * self.waiting.len() + 4 {
            self.waiting.shrink_to(2 * self.waiting.len());
        }
        if self.next_expiry().is_some_and(|expiry| expiry < frontier) {
            self.search.expire(key_context.context.checker, frontier - NANOSECOND);
            self.reached = self.reached.max(Position::before(frontier));
        }
    }

    /// Each step deletes what is due by then. Time alone does so only while nothing is owed.
    fn next_expiry(&self) -> Option<Time> {
        self.search.next_expiry().filter(|_| self.search.pending_ops().all(|(_, pending)| pending.op.timed_out))
    }

    /// The frontier at which `advance` next has something to do.
    pub fn next_wake(&self) -> Option<Time> {
        let first = self.waiting.front().map(|op| if op.timed_out { op.call } else { op.deadline });
        let deadline = self.search.next_deadline().map(|(deadline, _)| deadline);
        let end = sooner(first.map(|first| first.time), deadline.map(|deadline| deadline.time));
        let next = sooner(end, sooner(self.unsettled_until, self.next_expiry()))?;
        self.open.values().all(|call| next < *call).then_some(next + NANOSECOND)
    }

    /// Whether storing it would add nothing to `blank`.
    pub fn is_redundant(&self, frontier: Time, blank: impl FnOnce() -> State, checker: &Checker) -> bool {
        let is_blank = || {
            let mut blank = blank();
            blank.expire(checker, Span::at(frontier));
            self.search.states().all(|state| *state == blank)
        };
        self.waiting.is_empty()
            && self.open.is_empty()
            && self.search.is_idle()
            && self.unsettled_until.is_none()
            && self.warm_at <= frontier
            && self.search.states().all(|state| state.may_be_blank(checker))
            && is_blank()
    }

    /// After a gap on this key.
    pub fn recover(&mut self, checker: &Checker, now: Time) {
        self.warm_at = self.warm_at.max(now + checker.recovery.warmup());
        self.lost_at = self.lost_at.max(now);
        self.restart(State::blank(checker, Some(now)), now);
    }

    fn restart(&mut self, state: State, now: Time) {
        self.search.restart(state);
        self.reached = self.reached.max(Position::before(now));
        self.window = Window::default();
    }

    fn admit(&mut self, op: Arc<Op>, owed: bool, key_context: &mut KeyContext) {
        let timed_out = || self.search.pending_ops().filter(|(_, pending)| pending.op.timed_out);
        let oldest = || timed_out().min_by_key(|(_, pending)| pending.op.deadline).map(|(slot, _)| slot);
        if let Some(dropped) = self.search.is_full().then(oldest).flatten().and_then(|slot| self.search.remove(slot)) {
            self.drop_op(&dropped.op, key_context);
        }
        match op.stored.recall().filter(|_| !self.search.is_full()) {
            Some(event) => self.search.admit(key_context.context.checker, op, event, owed),
            None => self.drop_op(&op, key_context),
        }
    }

    fn drop_op(&mut self, op: &Op, key_context: &mut KeyContext) {
        key_context.context.report(Report::Lost(Loss::SearchBudget));
        key_context.context.abandon(usize::from(op.is_check()));
        if !op.only_observes {
            self.unsettle(op.deadline.time);
        }
    }

    fn judge(&mut self, slot: usize, key_context: &mut KeyContext) {
        let checker = &**key_context.context.checker;
        let since = self.search.pending_ops().map(|(_, pending)| pending.op.call.time).min().unwrap_or(Time::MIN);
        let steady = key_context.completeness.sessions.map(|sessions| sessions.steady_since(since));
        let sessions = steady.as_ref().map_or(&NobodyKnown as &dyn Liveness, |steady| steady);
        let (placed, cost) =
            key_context.budget.lend(|budget| self.search.place(slot, &mut Means { checker, sessions, budget }));
        key_context.context.charge(cost);
        let Some((pending, placement)) = placed else { return };
        let (op, trusted) = (pending.op.clone(), self.can_accuse(&pending.op, key_context));
        self.reached = self.reached.max(op.deadline);
        match placement {
            Placement::Placed { grade, sure } => {
                match (grade, pending.error) {
                    (Grade::Error, Some(error)) if !op.timed_out => key_context.context.report(Report::Error(error)),
                    (Grade::Unchecked, _) => {}
                    (Grade::Passed, _) if op.is_check() => {
                        key_context.context.report(Report::Passed { proving: trusted && sure })
                    }
                    _ => key_context.context.abandon(usize::from(op.is_check())),
                }
                if self.search.is_idle()
                    && !op.timed_out
                    && op.parts.iter().any(|part| checker.rules[part.rule].overwrites)
                {
                    self.window.trim();
                }
                self.window.push(op.clone(), op.sharers());
            }
            Placement::Impossible(failures) if trusted && !failures.is_empty() => {
                self.report_violation(pending, failures, sessions, key_context);
                self.restart(State::doubtful(checker, op.deadline.time), op.deadline.time);
            }
            Placement::Impossible(_) | Placement::OverBudget => {
                if matches!(placement, Placement::OverBudget) {
                    key_context.context.report(Report::Lost(Loss::SearchBudget));
                }
                key_context.context.abandon(usize::from(op.is_check()));
                self.recover(checker, op.deadline.time);
            }
        }
    }

    fn can_accuse(&self, op: &Op, KeyContext { completeness, context, .. }: &KeyContext) -> bool {
        // What was lost may have begun long before it ended.
        let reach = context.checker.lookback() + context.config.skew;
        let after_a_loss = completeness.suspect_since.is_some_and(|since| op.deadline > since.earlier_by(reach));
        completeness.all_heard && !after_a_loss && op.call.time >= self.warm_at && self.unsettled_until.is_none()
    }

    fn report_violation(
        &self,
        accused: PendingOp,
        failures: Vec<Failure>,
        sessions: &dyn Liveness,
        key_context: &mut KeyContext,
    ) {
        let Some(split) = failures.split_first() else { return };
        let violation = key_context.context.word(split, key_context.key, accused.event.end, sessions);
        let position = accused.op.deadline;
        let record = Record::new(accused, failures, &self.search, &self.window);
        key_context.context.accuse(violation, position, true, Box::new(record));
    }
}

impl Memory for History {
    fn weight(&self) -> usize {
        self.search.weight().saturating_add(self.waiting_weight)
    }

    fn evidence_weight(&self) -> usize {
        self.window.weight()
    }

    fn forget_evidence(&mut self) {
        self.window = Window::default();
    }
}
