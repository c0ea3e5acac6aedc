//! Tries the orders in which the flights can take effect, as far as one of them: the target.
//!
//! Four things keep their number down, and none loses an order:
//!
//! - A read takes effect as soon as it can, since waiting gains it nothing.
//! - A write that sets everything may have hidden the writes in flight, which are then no longer owed. So their subsets
//!   need not be tried.
//! - Of two ways to one state, the one that owes less and has spent less stands for both.
//! - Of timed-out operations that are alike, the oldest is spent first.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use hashlink::DefaultHashBuilder as QuickHash;
use telltale_cel::Fuel;

use super::marks::{Frontier, Grade, Marks, Mask, bit, slots_in};
use super::search::{Configuration, Means, PendingOp, Placement, occupied};
use crate::monitor::failure::Failure;
use crate::state::State;

/// For states and for the ways to them.
const MAX_BYTES: usize = 16 << 20;
const KEPT_FAILURES: usize = 64;
// In the units of the cost limit.
const COST_PER_MOVE: usize = 2;
const COST_PER_STEP: usize = 10;
const STATE_BYTES_PER_UNIT: usize = 64;
const COMPARISONS_PER_UNIT: usize = 16;

pub struct OverBudget;

/// The state after a step, by its number, if the step is allowed.
type Stepped = Option<(usize, Grade)>;

pub struct Exploration<'a, 'm> {
    pending_ops: &'a mut [Option<PendingOp>],
    target: usize,
    means: &'a mut Means<'m>,
    kinds: Kinds,
    states: Vec<Arc<State>>,
    numbers: HashMap<Arc<State>, usize, QuickHash>,
    /// By state and slot.
    steps: HashMap<(usize, usize), Stepped, QuickHash>,
    bytes: usize,
    seen: Frontier,
    queue: VecDeque<(usize, Marks)>,
    /// The ways that have placed the target, and the best and the worst of its grades.
    placed: Frontier,
    grades: Option<(Grade, Grade)>,
    failures: Vec<Failure>,
}

#[derive(Default)]
struct Kinds {
    observers: Mask,
    /// Observers among them set what was unknown.
    writers: Mask,
    overwriters: Mask,
    can_hide: Mask,
    /// Those that cannot overtake some other.
    followers: Mask,
    /// Those that some other cannot overtake.
    leaders: Mask,
    twins: Mask,
}

impl<'a, 'm> Exploration<'a, 'm> {
    pub fn new(
        pending_ops: &'a mut [Option<PendingOp>],
        target: usize,
        means: &'a mut Means<'m>,
    ) -> Exploration<'a, 'm> {
        let (mut kinds, mut checks) = (Kinds::default(), 0);
        for (slot, pending) in
            pending_ops.iter_mut().enumerate().filter_map(|(slot, pending)| Some((slot, pending.as_mut()?)))
        {
            let fuel = &mut Fuel::full();
            let nature = pending.nature.take().unwrap_or_else(|| pending.probe(means.checker, means.sessions, fuel));
            *means.budget = means.budget.saturating_sub(fuel.spent());
            let when = |is: bool| if is { bit(slot) } else { 0 };
            kinds.observers |= when(pending.op.only_observes);
            kinds.writers |= when(pending.op.updates);
            kinds.overwriters |= when(nature.result.is_some());
            kinds.can_hide |= when(nature.can_hide);
            kinds.followers |= when(pending.after != 0);
            checks |= when(pending.op.is_check());
            kinds.leaders |= pending.after;
            kinds.twins |= when(pending.twins != 0);
            pending.nature = Some(nature);
        }
        Exploration {
            pending_ops,
            target,
            means,
            kinds,
            states: Vec::new(),
            numbers: HashMap::default(),
            steps: HashMap::default(),
            bytes: 0,
            seen: Frontier::new(checks),
            queue: VecDeque::new(),
            placed: Frontier::new(checks),
            grades: None,
            failures: Vec::new(),
        }
    }

    /// Gives the worlds in which the target has been placed.
    pub fn run(mut self, configurations: &[Configuration]) -> Result<(Vec<Configuration>, Placement), OverBudget> {
        for configuration in configurations {
            let state = self.number(configuration.state.clone())?;
            let marks = self.observe(state, configuration.marks)?;
            if marks.owed & bit(self.target) == 0 {
                self.arrive(state, marks)?;
            }
            if !self.has_placed(marks) {
                self.pass(state, marks)?;
            }
        }
        while let Some((state, marks)) = self.queue.pop_front() {
            if !self.seen.holds(state, marks) {
                continue;
            }
            for slot in slots_in(self.movable(marks)) {
                self.advance(state, marks, slot)?;
            }
        }
        let Some((grade, worst)) = self.grades else { return Ok((Vec::new(), Placement::Impossible(self.failures))) };
        let configurations =
            self.placed.into_entries().map(|(state, marks)| Configuration { state: self.states[state].clone(), marks });
        Ok((configurations.collect(), Placement::Placed { grade, sure: worst < Grade::Unknown }))
    }

    fn has_placed(&self, marks: Marks) -> bool {
        (marks.spent | self.kinds.observers & !marks.owed) & bit(self.target) != 0
    }

    /// Those that would overtake a flight that is still owed.
    fn held_back(&self, owed: Mask) -> Mask {
        self.those(self.kinds.followers, |pending| pending.after & owed != 0)
    }

    fn those(&self, among: Mask, test: impl Fn(&PendingOp) -> bool) -> Mask {
        occupied(self.pending_ops, among)
            .filter(|(_, pending)| test(pending))
            .fold(0, |mask, (slot, _)| mask | bit(slot))
    }

    fn movable(&self, marks: Marks) -> Mask {
        let (kinds, target) = (&self.kinds, bit(self.target));
        let movable = kinds.writers & !marks.spent & (!kinds.observers | marks.owed) & !self.held_back(marks.owed);
        let movable =
            movable & !self.those(movable & kinds.twins, |pending| pending.twins & movable & !kinds.leaders != 0);
        // The target will hide whatever comes before it, so that matters only to a check that is still owed.
        let nothing_would_see = kinds.overwriters & target != 0 && marks.owed & !kinds.can_hide & !target == 0;
        if nothing_would_see { movable & target } else { movable }
    }

    fn advance(&mut self, state: usize, marks: Marks, slot: usize) -> Result<(), OverBudget> {
        let Some((next, grade)) = self.step(state, slot)? else { return Ok(()) };
        let mut marks = marks.graded(slot, grade);
        marks.spent |= bit(slot) | self.pending_ops[slot].as_ref().map_or(0, |pending| pending.after);
        // Those that follow it may have been let go on the grounds that it was hidden.
        marks.owed |= self.held_back(bit(slot)) & !marks.spent & !marks.unsure;
        if self.kinds.overwriters & bit(slot) != 0 {
            let cannot_precede = self.held_back(marks.owed & !self.kinds.can_hide | bit(slot));
            marks.owed &= !self.kinds.can_hide | cannot_precede;
        }
        let marks = self.observe(next, marks)?;
        if self.has_placed(marks) { self.arrive(next, marks) } else { self.pass(next, marks) }
    }

    /// Lets every read take effect that can, and lets those that were unsure try again.
    fn observe(&mut self, state: usize, mut marks: Marks) -> Result<Marks, OverBudget> {
        let mut untried = self.kinds.observers & (marks.owed | marks.unsure) & !marks.spent;
        while let Some(slot) = slots_in(untried & !self.held_back(marks.owed)).next() {
            untried &= !bit(slot);
            let unchanged = self.step(state, slot)?.filter(|(next, _)| *next == state);
            if let Some((_, grade)) =
                unchanged.filter(|(_, grade)| marks.owed & bit(slot) != 0 || *grade < marks.grade(slot))
            {
                marks = marks.graded(slot, grade);
            }
        }
        Ok(marks)
    }

    fn pass(&mut self, state: usize, marks: Marks) -> Result<(), OverBudget> {
        if self.seen.insert(state, marks) {
            self.bytes += 2 * size_of::<(usize, Marks)>();
            self.queue.push_back((state, marks));
        }
        let work = std::mem::take(&mut self.seen.work);
        self.spend(work / COMPARISONS_PER_UNIT)
    }

    fn arrive(&mut self, state: usize, marks: Marks) -> Result<(), OverBudget> {
        let grade = marks.grade(self.target);
        self.grades = Some(self.grades.map_or((grade, grade), |(best, worst)| (best.min(grade), worst.max(grade))));
        if self.placed.insert(state, marks.without(self.target)) {
            self.bytes += size_of::<Configuration>();
        }
        let work = std::mem::take(&mut self.placed.work);
        self.spend(work / COMPARISONS_PER_UNIT)
    }

    fn step(&mut self, state: usize, slot: usize) -> Result<Stepped, OverBudget> {
        self.spend(COST_PER_MOVE)?;
        // An overwriter's step is the same from every state.
        let entry = (if self.kinds.overwriters & bit(slot) != 0 { usize::MAX } else { state }, slot);
        if let Some(stepped) = self.steps.get(&entry) {
            return Ok(*stepped);
        }
        let stepped = self.evaluate(state, slot)?;
        self.bytes += 2 * size_of::<((usize, usize), Stepped)>();
        self.steps.insert(entry, stepped);
        Ok(stepped)
    }

    fn evaluate(&mut self, state: usize, slot: usize) -> Result<Stepped, OverBudget> {
        let Some(pending) = &mut self.pending_ops[slot] else { return Ok(None) };
        if let Some((result, grade)) = pending.nature.as_ref().and_then(|nature| nature.result.clone()) {
            return Ok(Some((self.number(result)?, grade)));
        }
        let (before, fuel) = (self.states[state].clone(), &mut Fuel::full());
        let mut after = Cow::Borrowed(&*before);
        let verdict = pending.op.step(self.means.checker, &pending.event, &mut after, self.means.sessions, fuel);
        let (graded, updates) = (pending.grade(verdict), pending.op.updates);
        self.spend(COST_PER_STEP + fuel.spent() as usize)?;
        match (graded, after) {
            (Ok(grade), Cow::Owned(after)) if updates => Ok(Some((self.number(Arc::new(after))?, grade))),
            (Ok(grade), _) => Ok(Some((state, grade))),
            (Err(failure), _) => {
                if slot == self.target && self.failures.len() < KEPT_FAILURES {
                    self.failures.push(failure);
                }
                Ok(None)
            }
        }
    }

    fn number(&mut self, state: Arc<State>) -> Result<usize, OverBudget> {
        let weight = state.weight().saturating_add(size_of::<State>());
        self.spend(weight / STATE_BYTES_PER_UNIT)?;
        Ok(*self.numbers.entry(state).or_insert_with_key(|state| {
            self.bytes = self.bytes.saturating_add(weight);
            self.states.push(state.clone());
            self.states.len() - 1
        }))
    }

    fn spend(&mut self, cost: usize) -> Result<(), OverBudget> {
        *self.means.budget = self.means.budget.saturating_sub(cost as u64);
        if *self.means.budget == 0 || self.bytes > MAX_BYTES { Err(OverBudget) } else { Ok(()) }
    }
}
