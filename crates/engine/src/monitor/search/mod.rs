//! Tracks every configuration that one key's operations so far can have led to.
//!
//! Nothing is ordered until it must be: an operation becomes pending at its call, and is linearized at its deadline,
//! after any of the other pending ones. This is Lowe's just-in-time linearization ("Testing for linearizability",
//! 2017).

mod budget;
mod explore;
mod op;
mod progress;

use std::borrow::Cow;
use std::sync::Arc;

use telltale_cel::{Fuel, Liveness};
use telltale_core::event::Event;
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

pub use self::budget::SearchBudget;
use self::explore::{Exploration, OverBudget};
pub use self::op::{Invocations, Op, StepResult};
pub use self::progress::StepStatus;
use self::progress::{Mask, OrderProgress, bit, slots_in};
use crate::error::RuleError;
use crate::monitor::failure::Failure;
use crate::state::{State, TimeRange};

#[derive(Debug)]
pub struct Search {
    /// By slot.
    pending_ops: Vec<Option<PendingOp>>,
    /// Never empty.
    configurations: Vec<Configuration>,
    /// The weight of `configurations`.
    weight: usize,
}

/// An operation that has been called, and whose deadline has not come.
#[derive(Clone, Debug)]
pub struct PendingOp {
    pub op: Arc<Op>,
    pub event: Arc<Event>,
    /// The pending operations that must come before this one.
    pub after: Mask,
    /// Pending timed-out operations that have the same effect as this one, and an earlier deadline.
    pub equivalents: Mask,
    /// Computed when the operation first overlaps another.
    pub effect: Option<StaticEffect>,
    /// The last error that the operation hit, in any order.
    pub error: Option<Box<RuleError>>,
}

/// The part of an operation's effect that does not depend on the state.
#[derive(Clone, Debug, Default)]
pub struct StaticEffect {
    /// The state that the operation always leaves, if it overwrites everything.
    pub final_state: Option<(Arc<State>, StepStatus)>,
    /// The operation makes no check, so a later one with a `final_state` hides all of its effect.
    pub can_hide: bool,
}

/// A state of the model, and which pending operations led to it.
#[derive(Debug)]
pub struct Configuration {
    pub state: Arc<State>,
    pub progress: OrderProgress,
}

/// What the search needs to linearize one operation.
pub struct SearchContext<'a> {
    pub checker: &'a Checker,
    pub sessions: &'a dyn Liveness,
    /// The cost that the search may still spend.
    pub budget: &'a mut u64,
}

pub enum Linearization {
    /// Some order allows the operation. `status` is its best in any order, and `certain` is whether it was certain in
    /// all.
    Found {
        status: StepStatus,
        certain: bool,
    },
    /// No order allows the operation. These are some of its failures.
    Impossible(Vec<Failure>),
    OverBudget,
}

impl Search {
    pub fn new(state: State) -> Search {
        let mut search = Search { pending_ops: Vec::new(), configurations: Vec::new(), weight: 0 };
        search.restart(state);
        search
    }

    /// Continues from `state`. Each pending operation may have taken effect before it, or may yet.
    pub fn restart(&mut self, state: State) {
        let mut progress = OrderProgress::default();
        for (slot, _) in self.pending_ops.iter().enumerate().filter(|(_, pending)| pending.is_some()) {
            progress = progress.with_status(slot, StepStatus::Unknown);
        }
        self.set_configurations(vec![Configuration { state: Arc::new(state), progress }]);
    }

    pub fn is_full(&self) -> bool {
        self.pending_ops.len() == Mask::BITS as usize && self.pending_ops.iter().all(Option::is_some)
    }

    pub fn is_idle(&self) -> bool {
        self.pending_ops.is_empty()
    }

    pub fn pending_ops(&self) -> impl Iterator<Item = (usize, &PendingOp)> {
        self.pending_ops.iter().enumerate().filter_map(|(slot, pending)| Some((slot, pending.as_ref()?)))
    }

    pub fn states(&self) -> impl Iterator<Item = &State> {
        self.configurations.iter().map(|configuration| &*configuration.state)
    }

    pub fn weight(&self) -> usize {
        let pending_ops = self.pending_ops().map(|(_, pending)| pending.event.weight() / pending.op.sharers());
        pending_ops.fold(self.weight + self.pending_ops.len() * size_of::<PendingOp>(), usize::saturating_add)
    }

    /// Makes an operation pending. The caller must check `is_full` first, since a mask has a fixed number of slots. An
    /// operation that is not `required` may have taken effect already, or never.
    pub fn admit(&mut self, checker: &Checker, op: Arc<Op>, event: Arc<Event>, required: bool) {
        let earlier = self
            .pending_ops()
            .filter(|(_, pending)| pending.op.precedes(&op) || pending.is_ahead_in_pipeline(&op, &event));
        let after = earlier.fold(0, |mask, (slot, _)| mask | bit(slot));
        let slot = self.pending_ops.iter().position(Option::is_none).unwrap_or_else(|| {
            self.pending_ops.reserve_exact(usize::from(self.pending_ops.capacity() == 0));
            self.pending_ops.push(None);
            self.pending_ops.len() - 1
        });
        let mut new = PendingOp { op, event, after, equivalents: 0, effect: None, error: None };
        if new.op.timed_out && after == 0 && new.op.ignores_metadata(checker) {
            let equivalents = self.pending_ops().filter(|(_, older)| new.is_equivalent_to(older));
            new.equivalents = equivalents.fold(0, |mask, (slot, _)| mask | bit(slot));
        }
        self.pending_ops[slot] = Some(new);
        for Configuration { progress, .. } in &mut self.configurations {
            if required {
                progress.required |= bit(slot)
            } else {
                *progress = progress.with_status(slot, StepStatus::Unknown)
            }
        }
    }

    pub fn next_deadline(&self) -> Option<(Position, usize)> {
        // Operations of one pipeline may share a deadline, and none may be linearized before one that it follows.
        let first = self.pending_ops().min_by_key(|(_, pending)| (pending.op.deadline, pending.after.count_ones()));
        first.map(|(slot, pending)| (pending.op.deadline, slot))
    }

    /// Linearizes and removes the operation in `slot`. Unless that succeeds, the caller must restart the search.
    pub fn linearize(&mut self, slot: usize, context: &mut SearchContext) -> Option<(PendingOp, Linearization)> {
        let is_alone = self.pending_ops().count() == 1
            && matches!(&self.configurations[..], [only] if only.progress.required != 0);
        let linearization = if is_alone { self.linearize_alone(slot, context)? } else { self.explore(slot, context) };
        Some((self.remove(slot)?, linearization))
    }

    /// Most operations overlap no other on their key, and need no search and no copy of the state.
    fn linearize_alone(&mut self, slot: usize, context: &mut SearchContext) -> Option<Linearization> {
        let pending = self.pending_ops.get_mut(slot)?.as_mut()?;
        let configuration = self.configurations.first_mut()?;
        let stored = Arc::make_mut(&mut configuration.state);
        let fuel = &mut Fuel::full();
        let mut state = Cow::Owned(std::mem::take(stored));
        let result = pending.op.step(context.checker, &pending.event, &mut state, context.sessions, fuel);
        *stored = state.into_owned();
        self.weight = size_of::<(Configuration, State)>().saturating_add(stored.weight());
        *context.budget = context.budget.saturating_sub(fuel.spent());
        Some(match pending.status(result) {
            Ok(status) => Linearization::Found { status, certain: status < StepStatus::Unknown },
            Err(failure) => Linearization::Impossible(vec![failure]),
        })
    }

    fn explore(&mut self, slot: usize, context: &mut SearchContext) -> Linearization {
        match Exploration::new(&mut self.pending_ops, slot, context).run(&self.configurations) {
            Ok((configurations, linearization)) => {
                if !configurations.is_empty() {
                    self.set_configurations(configurations);
                }
                linearization
            }
            Err(OverBudget) => Linearization::OverBudget,
        }
    }

    /// Removes a pending operation without linearizing it.
    pub fn remove(&mut self, slot: usize) -> Option<PendingOp> {
        let pending = self.pending_ops.get_mut(slot)?.take();
        for configuration in &mut self.configurations {
            configuration.progress = configuration.progress.without(slot);
        }
        for other in self.pending_ops.iter_mut().flatten() {
            other.after &= !bit(slot);
            other.equivalents &= !bit(slot);
        }
        while self.pending_ops.pop_if(|pending| pending.is_none()).is_some() {}
        self.pending_ops.shrink_to(self.pending_ops.len() * 2 + 1);
        pending
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.states().filter_map(State::next_expiry).min()
    }

    /// Applies `retain` to every state. Only timed-out operations may be pending from before `now`.
    pub fn expire(&mut self, checker: &Checker, now: Time) {
        let mut configurations = std::mem::take(&mut self.configurations);
        for configuration in &mut configurations {
            Arc::make_mut(&mut configuration.state).expire(checker, TimeRange::at(now));
        }
        if self.is_idle() {
            configurations.dedup_by(|a, b| a.state == b.state);
        }
        self.set_configurations(configurations);
    }

    fn set_configurations(&mut self, configurations: Vec<Configuration>) {
        let weights = configurations
            .iter()
            .map(|configuration| size_of::<(Configuration, State)>().saturating_add(configuration.state.weight()));
        self.weight = weights.fold(0, usize::saturating_add);
        self.configurations = configurations;
    }
}

impl PendingOp {
    /// Whether it was sent before `later` on one connection, whose server runs requests in their order.
    fn is_ahead_in_pipeline(&self, later: &Op, event: &Event) -> bool {
        let is_in_turn = |op: &Op, event: &Event| event.provenance.pipelined && !op.timed_out;
        let may_lag = later.call.time < event.start;
        is_in_turn(later, event)
            && is_in_turn(&self.op, &self.event)
            && (self.op.clock, &self.event.session) == (later.clock, &event.session)
            && self.event.id < event.id
            && self.op.deadline <= later.deadline
            && !may_lag
    }

    /// Whether `older` can replace this operation in any order.
    fn is_equivalent_to(&self, older: &PendingOp) -> bool {
        let own = &self.event;
        let other = &older.event;
        // 1 and 1.0 are equal, but do not divide alike.
        let are_alike = |own: Value, other: Value| own == other && own.to_json() == other.to_json();
        older.op.timed_out
            && older.after == 0
            && older.op.clock == self.op.clock
            && older.op.deadline <= self.op.deadline
            && own.op == other.op
            && own.outcome == other.outcome
            && self.op.invocations.len() == older.op.invocations.len()
            && self.op.invocations.iter().zip(&older.op.invocations).all(|(own, other)| own.is_same(other))
            && own.args_lost == other.args_lost
            && are_alike(own.args.to_value(), other.args.to_value())
    }

    /// Converts a step's result to its status, keeping any error in `self.error`.
    pub fn status(&mut self, result: StepResult) -> Result<StepStatus, Failure> {
        Ok(match result {
            StepResult::Failed(failure) => return Err(failure),
            StepResult::Passed => StepStatus::Passed,
            StepResult::Unchecked => StepStatus::Unchecked,
            StepResult::Unknown => StepStatus::Unknown,
            StepResult::Error(error) => {
                self.error = Some(error);
                StepStatus::Error
            }
        })
    }

    /// Runs the operation on an unknown state. Whatever comes out known does not depend on the state.
    pub fn static_effect(&mut self, checker: &Checker, sessions: &dyn Liveness, fuel: &mut Fuel) -> StaticEffect {
        if self.op.only_observes {
            return StaticEffect::default();
        }
        let mut state = Cow::Owned(State::unknown(checker));
        let result = self.op.step(checker, &self.event, &mut state, sessions, fuel);
        let status = self.status(result).ok().filter(|status| *status < StepStatus::Unknown);
        let is_fixed = !state.cells.iter().any(|cell| cell.has_doubt());
        StaticEffect {
            can_hide: !self.op.asserts && status.is_some(),
            final_state: status.filter(|_| is_fixed).map(|status| (Arc::new(state.into_owned()), status)),
        }
    }
}

pub fn occupied(pending_ops: &[Option<PendingOp>], mask: Mask) -> impl Iterator<Item = (usize, &PendingOp)> {
    slots_in(mask).filter_map(|slot| Some((slot, pending_ops.get(slot)?.as_ref()?)))
}
