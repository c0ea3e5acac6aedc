//! Searches the orders in which pending operations can take effect, up to one of them: the target.
//!
//! Five reductions keep the search small, and none loses an order:
//!
//! - A read takes effect as soon as it can, since waiting gains it nothing.
//! - A write that would change nothing may have taken effect already, and so is no longer required.
//! - A write that sets everything may have hidden the pending writes, which are then no longer required. So their
//!   subsets need not be tried.
//! - Of two paths to one state, the one that requires less and has consumed less subsumes the other.
//! - Of equivalent timed-out operations, the oldest is consumed first.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use hashlink::DefaultHashBuilder as QuickHash;
use telltale_cel::Fuel;

use super::progress::{Antichain, Mask, OrderProgress, StepStatus, bit, slots_in};
use super::{Configuration, Linearization, PendingOp, SearchContext, occupied};
use crate::monitor::failure::Failure;
use crate::state::State;

/// The memory that one search may use for states and the paths to them.
const MAX_BYTES: usize = 16 << 20;
const KEPT_FAILURES: usize = 64;
// In the units of the cost limit.
const COST_PER_MOVE: usize = 2;
const COST_PER_STEP: usize = 10;
const STATE_BYTES_PER_UNIT: usize = 64;
const COMPARISONS_PER_UNIT: usize = 16;

pub struct OverBudget;

/// The number of the state after a step, and the step's status. `None` if the step is not allowed.
type Transition = Option<(usize, StepStatus)>;

pub struct Exploration<'a, 'm> {
    pending_ops: &'a mut [Option<PendingOp>],
    target: usize,
    context: &'a mut SearchContext<'m>,
    masks: OpMasks,
    states: Vec<Arc<State>>,
    numbers: HashMap<Arc<State>, usize, QuickHash>,
    /// Cached steps, by state number and slot.
    steps: HashMap<(usize, usize), Transition, QuickHash>,
    bytes: usize,
    seen: Antichain,
    queue: VecDeque<(usize, OrderProgress)>,
    /// The configurations in which the target has been linearized.
    linearized: Antichain,
    /// The target's best and worst status among those.
    status_range: Option<(StepStatus, StepStatus)>,
    failures: Vec<Failure>,
}

/// The pending operations, as one mask for each property that the search uses.
#[derive(Default)]
struct OpMasks {
    observers: Mask,
    /// Operations with updates. That includes reads that set what was unknown.
    writers: Mask,
    overwriters: Mask,
    can_hide: Mask,
    /// Operations that must come after some other.
    followers: Mask,
    /// Operations that some other must come after.
    leaders: Mask,
    equivalents: Mask,
}

impl<'a, 'm> Exploration<'a, 'm> {
    pub fn new(
        pending_ops: &'a mut [Option<PendingOp>],
        target: usize,
        context: &'a mut SearchContext<'m>,
    ) -> Exploration<'a, 'm> {
        let mut masks = OpMasks::default();
        let mut checks = 0;
        for (slot, pending) in pending_ops.iter_mut().enumerate() {
            let Some(pending) = pending else { continue };
            let fuel = &mut Fuel::full();
            let effect =
                pending.effect.take().unwrap_or_else(|| pending.static_effect(context.checker, context.sessions, fuel));
            *context.budget = context.budget.saturating_sub(fuel.spent());
            let bit_if = |is: bool| if is { bit(slot) } else { 0 };
            masks.observers |= bit_if(pending.op.only_observes);
            masks.writers |= bit_if(pending.op.updates);
            masks.overwriters |= bit_if(effect.final_state.is_some());
            masks.can_hide |= bit_if(effect.can_hide);
            masks.followers |= bit_if(pending.after != 0);
            checks |= bit_if(pending.op.is_check());
            masks.leaders |= pending.after;
            masks.equivalents |= bit_if(pending.equivalents != 0);
            pending.effect = Some(effect);
        }
        Exploration {
            pending_ops,
            target,
            context,
            masks,
            states: Vec::new(),
            numbers: HashMap::default(),
            steps: HashMap::default(),
            bytes: 0,
            seen: Antichain::new(checks),
            queue: VecDeque::new(),
            linearized: Antichain::new(checks),
            status_range: None,
            failures: Vec::new(),
        }
    }

    /// Returns the configurations in which the target has been linearized.
    pub fn run(mut self, configurations: &[Configuration]) -> Result<(Vec<Configuration>, Linearization), OverBudget> {
        for configuration in configurations {
            let state = self.intern(configuration.state.clone())?;
            let progress = self.observe(state, configuration.progress)?;
            if progress.required & bit(self.target) == 0 {
                self.accept(state, progress)?;
            }
            if !self.is_target_linearized(progress) {
                self.enqueue(state, progress)?;
            }
        }
        while let Some((state, progress)) = self.queue.pop_front() {
            if !self.seen.contains(state, progress) {
                continue;
            }
            for slot in slots_in(self.candidates(progress)) {
                self.advance(state, progress, slot)?;
            }
        }
        let Some((status, worst)) = self.status_range else {
            return Ok((Vec::new(), Linearization::Impossible(self.failures)));
        };
        let configurations = self
            .linearized
            .into_entries()
            .map(|(state, progress)| Configuration { state: self.states[state].clone(), progress });
        Ok((configurations.collect(), Linearization::Found { status, certain: worst < StepStatus::Unknown }))
    }

    fn is_target_linearized(&self, progress: OrderProgress) -> bool {
        (progress.consumed | self.masks.observers & !progress.required) & bit(self.target) != 0
    }

    /// The operations that must wait for one that is still required.
    fn blocked(&self, required: Mask) -> Mask {
        self.filter_ops(self.masks.followers, |pending| pending.after & required != 0)
    }

    fn filter_ops(&self, among: Mask, test: impl Fn(&PendingOp) -> bool) -> Mask {
        occupied(self.pending_ops, among)
            .filter(|(_, pending)| test(pending))
            .fold(0, |mask, (slot, _)| mask | bit(slot))
    }

    /// The operations that are worth trying next.
    fn candidates(&self, progress: OrderProgress) -> Mask {
        let masks = &self.masks;
        let target = bit(self.target);
        let candidates = masks.writers
            & !progress.consumed
            & (!masks.observers | progress.required)
            & !self.blocked(progress.required);
        let candidates = candidates
            & !self.filter_ops(candidates & masks.equivalents, |pending| {
                pending.equivalents & candidates & !masks.leaders != 0
            });
        // The target overwrites whatever comes before it, so other writes matter only to a check that is still
        // required.
        let nothing_would_see = masks.overwriters & target != 0 && progress.required & !masks.can_hide & !target == 0;
        if nothing_would_see { candidates & target } else { candidates }
    }

    fn advance(&mut self, state: usize, progress: OrderProgress, slot: usize) -> Result<(), OverBudget> {
        let Some((next, status)) = self.step(state, slot)? else { return Ok(()) };
        let mut progress = progress.with_status(slot, status);
        progress.consumed |= bit(slot) | self.pending_ops[slot].as_ref().map_or(0, |pending| pending.after);
        // This operation's followers may have been released on the assumption that it was hidden. Require them again.
        progress.required |= self.blocked(bit(slot)) & !progress.consumed & !progress.uncertain;
        if self.masks.overwriters & bit(slot) != 0 {
            let cannot_precede = self.blocked(progress.required & !self.masks.can_hide | bit(slot));
            progress.required &= !self.masks.can_hide | cannot_precede;
        }
        let progress = self.observe(next, progress)?;
        if self.is_target_linearized(progress) { self.accept(next, progress) } else { self.enqueue(next, progress) }
    }

    /// Linearizes every operation that can take effect in `state` and leave it as it is, and retries the reads whose
    /// status was uncertain. None is consumed, so a write may still take effect later instead.
    fn observe(&mut self, state: usize, mut progress: OrderProgress) -> Result<OrderProgress, OverBudget> {
        let mut untried = (progress.required | self.masks.observers & progress.uncertain) & !progress.consumed;
        while let Some(slot) = slots_in(untried & !self.blocked(progress.required)).next() {
            untried &= !bit(slot);
            if let Some((next, status)) = self.step(state, slot)?
                && next == state
                && (self.masks.observers & bit(slot) != 0 || status < StepStatus::Unknown)
                && (progress.required & bit(slot) != 0 || status < progress.status(slot))
            {
                progress = progress.with_status(slot, status);
            }
        }
        Ok(progress)
    }

    fn enqueue(&mut self, state: usize, progress: OrderProgress) -> Result<(), OverBudget> {
        if self.seen.insert(state, progress) {
            self.bytes += 2 * size_of::<(usize, OrderProgress)>();
            self.queue.push_back((state, progress));
        }
        let work = std::mem::take(&mut self.seen.work);
        self.spend(work / COMPARISONS_PER_UNIT)
    }

    fn accept(&mut self, state: usize, progress: OrderProgress) -> Result<(), OverBudget> {
        let status = progress.status(self.target);
        self.status_range =
            Some(self.status_range.map_or((status, status), |(best, worst)| (best.min(status), worst.max(status))));
        if self.linearized.insert(state, progress.without(self.target)) {
            self.bytes += size_of::<Configuration>();
        }
        let work = std::mem::take(&mut self.linearized.work);
        self.spend(work / COMPARISONS_PER_UNIT)
    }

    fn step(&mut self, state: usize, slot: usize) -> Result<Transition, OverBudget> {
        self.spend(COST_PER_MOVE)?;
        // An overwriter's step is the same from every state.
        let entry = (if self.masks.overwriters & bit(slot) != 0 { usize::MAX } else { state }, slot);
        if let Some(transition) = self.steps.get(&entry) {
            return Ok(*transition);
        }
        let transition = self.evaluate(state, slot)?;
        self.bytes += 2 * size_of::<((usize, usize), Transition)>();
        self.steps.insert(entry, transition);
        Ok(transition)
    }

    fn evaluate(&mut self, state: usize, slot: usize) -> Result<Transition, OverBudget> {
        let Some(pending) = &mut self.pending_ops[slot] else { return Ok(None) };
        if let Some((result, status)) = pending.effect.as_ref().and_then(|effect| effect.final_state.clone()) {
            return Ok(Some((self.intern(result)?, status)));
        }
        let before = self.states[state].clone();
        let fuel = &mut Fuel::full();
        let mut after = Cow::Borrowed(&*before);
        let result = pending.op.step(self.context.checker, &pending.event, &mut after, self.context.sessions, fuel);
        let status = pending.status(result);
        let updates = pending.op.updates;
        self.spend(COST_PER_STEP + fuel.spent() as usize)?;
        match (status, after) {
            (Ok(status), Cow::Owned(after)) if updates => Ok(Some((self.intern(Arc::new(after))?, status))),
            (Ok(status), _) => Ok(Some((state, status))),
            (Err(failure), _) => {
                if slot == self.target && self.failures.len() < KEPT_FAILURES {
                    self.failures.push(failure);
                }
                Ok(None)
            }
        }
    }

    /// Interns a state, and returns its number.
    fn intern(&mut self, state: Arc<State>) -> Result<usize, OverBudget> {
        let weight = state.weight().saturating_add(size_of::<State>());
        self.spend(weight / STATE_BYTES_PER_UNIT)?;
        Ok(*self.numbers.entry(state).or_insert_with_key(|state| {
            self.bytes = self.bytes.saturating_add(weight);
            self.states.push(state.clone());
            self.states.len() - 1
        }))
    }

    fn spend(&mut self, cost: usize) -> Result<(), OverBudget> {
        *self.context.budget = self.context.budget.saturating_sub(cost as u64);
        if *self.context.budget == 0 || self.bytes > MAX_BYTES { Err(OverBudget) } else { Ok(()) }
    }
}
