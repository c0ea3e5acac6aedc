//! Every way in which one key's operations so far can have been ordered.
//!
//! Nothing is ordered until it must be: an operation is admitted at its call, and placed at its deadline, after
//! any of the others in flight. This is Lowe's just-in-time linearization ("Testing for linearizability", 2017).

use std::borrow::Cow;
use std::sync::Arc;

use telltale_cel::{Fuel, Liveness};
use telltale_core::event::Event;
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use super::explore::{Exploration, OverBudget};
use super::marks::{Grade, Marks, Mask, bit, slots_in};
use super::op::{Op, Verdict};
use crate::error::RuleError;
use crate::monitor::failure::Failure;
use crate::state::{Span, State};

#[derive(Debug)]
pub struct Search {
    /// By slot.
    pending_ops: Vec<Option<PendingOp>>,
    /// Never empty.
    configurations: Vec<Configuration>,
    /// Of the worlds.
    weight: usize,
}

/// An operation that has been called, and whose deadline has not come.
#[derive(Clone, Debug)]
pub struct PendingOp {
    pub op: Arc<Op>,
    pub event: Arc<Event>,
    /// The flights that it cannot overtake.
    pub after: Mask,
    /// Timed-out flights that do just what it does, and whose time runs out first.
    pub twins: Mask,
    /// Found when it first overlaps another.
    pub nature: Option<Nature>,
    /// The last error that it hit, in any order.
    pub error: Option<Box<RuleError>>,
}

/// What an operation does in any state whatever.
#[derive(Clone, Debug, Default)]
pub struct Nature {
    /// It always gives this state.
    pub result: Option<(Arc<State>, Grade)>,
    /// It makes no check, so an operation with a `result` hides all that it did.
    pub can_hide: bool,
}

/// A state, and how it was reached.
#[derive(Debug)]
pub struct Configuration {
    pub state: Arc<State>,
    pub marks: Marks,
}

/// What the search is lent for one operation.
pub struct Means<'a> {
    pub checker: &'a Checker,
    pub sessions: &'a dyn Liveness,
    /// In the units of the cost limit.
    pub budget: &'a mut u64,
}

pub enum Placement {
    /// With its best grade in any order, and whether it was sure in all of them.
    Placed {
        grade: Grade,
        sure: bool,
    },
    /// No order allows it. These are some of its failures.
    Impossible(Vec<Failure>),
    OverBudget,
}

impl Search {
    pub fn new(state: State) -> Search {
        let mut search = Search { pending_ops: Vec::new(), configurations: Vec::new(), weight: 0 };
        search.restart(state);
        search
    }

    /// Goes on from `state`, before or after which each flight may have taken effect.
    pub fn restart(&mut self, state: State) {
        let mut marks = Marks::default();
        for (slot, _) in self.pending_ops.iter().enumerate().filter(|(_, pending)| pending.is_some()) {
            marks = marks.graded(slot, Grade::Unknown);
        }
        self.set_configurations(vec![Configuration { state: Arc::new(state), marks }]);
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

    /// It must not be full. An operation that is not `owed` may have taken effect already, or never.
    pub fn admit(&mut self, checker: &Checker, op: Arc<Op>, event: Arc<Event>, owed: bool) {
        let earlier = self.pending_ops().filter(|(_, pending)| pending.op.precedes(&op));
        let after = earlier.fold(0, |mask, (slot, _)| mask | bit(slot));
        let slot = self.pending_ops.iter().position(Option::is_none).unwrap_or_else(|| {
            self.pending_ops.reserve_exact(usize::from(self.pending_ops.capacity() == 0));
            self.pending_ops.push(None);
            self.pending_ops.len() - 1
        });
        let mut new = PendingOp { op, event, after, twins: 0, nature: None, error: None };
        if new.op.timed_out && after == 0 && new.op.is_impersonal(checker) {
            let twins = self.pending_ops().filter(|(_, older)| new.is_twin_of(older));
            new.twins = twins.fold(0, |mask, (slot, _)| mask | bit(slot));
        }
        self.pending_ops[slot] = Some(new);
        for Configuration { marks, .. } in &mut self.configurations {
            if owed { marks.owed |= bit(slot) } else { *marks = marks.graded(slot, Grade::Unknown) }
        }
    }

    pub fn next_deadline(&self) -> Option<(Position, usize)> {
        self.pending_ops().map(|(slot, pending)| (pending.op.deadline, slot)).min()
    }

    /// Orders the flight in `slot`. Unless it is placed, the search must be restarted.
    pub fn place(&mut self, slot: usize, means: &mut Means) -> Option<(PendingOp, Placement)> {
        let is_alone =
            self.pending_ops().count() == 1 && matches!(&self.configurations[..], [only] if only.marks.owed != 0);
        let placement = if is_alone { self.place_alone(slot, means)? } else { self.explore(slot, means) };
        Some((self.remove(slot)?, placement))
    }

    /// Most operations overlap no other on their key, and need no search and no copy of the state.
    fn place_alone(&mut self, slot: usize, means: &mut Means) -> Option<Placement> {
        let (pending, configuration) = (self.pending_ops.get_mut(slot)?.as_mut()?, self.configurations.first_mut()?);
        let (stored, fuel) = (Arc::make_mut(&mut configuration.state), &mut Fuel::full());
        let mut state = Cow::Owned(std::mem::take(stored));
        let verdict = pending.op.step(means.checker, &pending.event, &mut state, means.sessions, fuel);
        *stored = state.into_owned();
        self.weight = size_of::<(Configuration, State)>().saturating_add(stored.weight());
        *means.budget = means.budget.saturating_sub(fuel.spent());
        Some(match pending.grade(verdict) {
            Ok(grade) => Placement::Placed { grade, sure: grade < Grade::Unknown },
            Err(failure) => Placement::Impossible(vec![failure]),
        })
    }

    fn explore(&mut self, slot: usize, means: &mut Means) -> Placement {
        match Exploration::new(&mut self.pending_ops, slot, means).run(&self.configurations) {
            Ok((configurations, placement)) => {
                if !configurations.is_empty() {
                    self.set_configurations(configurations);
                }
                placement
            }
            Err(OverBudget) => Placement::OverBudget,
        }
    }

    /// Without ordering it.
    pub fn remove(&mut self, slot: usize) -> Option<PendingOp> {
        let pending = self.pending_ops.get_mut(slot)?.take();
        self.configurations
            .iter_mut()
            .for_each(|configuration| configuration.marks = configuration.marks.without(slot));
        for other in self.pending_ops.iter_mut().flatten() {
            other.after &= !bit(slot);
            other.twins &= !bit(slot);
        }
        while self.pending_ops.pop_if(|pending| pending.is_none()).is_some() {}
        self.pending_ops.shrink_to(self.pending_ops.len() * 2 + 1);
        pending
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.states().filter_map(State::next_expiry).min()
    }

    /// No flight may have been called before `now`, unless it has timed out.
    pub fn expire(&mut self, checker: &Checker, now: Time) {
        let mut configurations = std::mem::take(&mut self.configurations);
        configurations
            .iter_mut()
            .for_each(|configuration| Arc::make_mut(&mut configuration.state).expire(checker, Span::at(now)));
        if self.is_idle() {
            configurations.dedup_by(|a, b| a.state == b.state);
        }
        self.set_configurations(configurations);
    }

    fn set_configurations(&mut self, configurations: Vec<Configuration>) {
        let weights = configurations
            .iter()
            .map(|configuration| size_of::<(Configuration, State)>().saturating_add(configuration.state.weight()));
        (self.weight, self.configurations) = (weights.fold(0, usize::saturating_add), configurations);
    }
}

impl PendingOp {
    /// Whether `older` can stand in for it, in any order.
    fn is_twin_of(&self, older: &PendingOp) -> bool {
        let (own, other) = (&self.event, &older.event);
        // 1 and 1.0 are equal, but do not divide alike.
        let are_alike = |own: Value, other: Value| own == other && own.to_json() == other.to_json();
        older.op.timed_out
            && older.after == 0
            && older.op.clock == self.op.clock
            && older.op.deadline <= self.op.deadline
            && own.op == other.op
            && own.args_lost == other.args_lost
            && are_alike(own.args.to_value(), other.args.to_value())
    }

    /// Keeps the error, if that is what the verdict is.
    pub fn grade(&mut self, verdict: Verdict) -> Result<Grade, Failure> {
        Ok(match verdict {
            Verdict::Failed(failure) => return Err(failure),
            Verdict::Passed => Grade::Passed,
            Verdict::Unchecked => Grade::Unchecked,
            Verdict::Unknown => Grade::Unknown,
            Verdict::Error(error) => {
                self.error = Some(error);
                Grade::Error
            }
        })
    }

    /// Runs it on a state of which nothing is known. What comes out known does not depend on the state.
    pub fn probe(&mut self, checker: &Checker, sessions: &dyn Liveness, fuel: &mut Fuel) -> Nature {
        if self.op.only_observes {
            return Nature::default();
        }
        let mut state = Cow::Owned(State::unknown(checker));
        let verdict = self.op.step(checker, &self.event, &mut state, sessions, fuel);
        let grade = self.grade(verdict).ok().filter(|grade| *grade < Grade::Unknown);
        let is_fixed = !state.cells.iter().any(|cell| cell.has_doubt());
        Nature {
            can_hide: !self.op.asserts && grade.is_some(),
            result: grade.filter(|_| is_fixed).map(|grade| (Arc::new(state.into_owned()), grade)),
        }
    }
}

pub fn occupied(pending_ops: &[Option<PendingOp>], mask: Mask) -> impl Iterator<Item = (usize, &PendingOp)> {
    slots_in(mask).filter_map(|slot| Some((slot, pending_ops.get(slot)?.as_ref()?)))
}
