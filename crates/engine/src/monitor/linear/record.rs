//! What led up to a Linearizable violation, and how to run a part of it again.

use std::sync::Arc;

use telltale_cel::Fuel;
use telltale_core::event::Event;
use telltale_core::value::Cell;
use telltale_lang::checker::Checker;

use super::marks::Grade;
use super::op::Op;
use super::search::{Means, PendingOp, Placement, Search};
use crate::counterexample::{Ending, Replayer, ShrinkBudget, Snapshot, Window};
use crate::monitor::failure::Failure;
use crate::monitor::run::NobodyKnown;
use crate::state::State;

const KEPT_STATES: usize = 16;

#[derive(Debug)]
pub struct Record {
    accused: PendingOp,
    failures: Vec<Failure>,
    judged: Vec<Arc<Op>>,
    in_flight: Vec<PendingOp>,
    /// Some of those that were possible before the accused was tried.
    states: Vec<Vec<Cell>>,
}

impl Record {
    pub fn new(accused: PendingOp, failures: Vec<Failure>, search: &Search, window: &Window<Arc<Op>>) -> Record {
        Record {
            accused,
            failures,
            judged: window.iter().cloned().collect(),
            in_flight: search.pending_ops().map(|(_, pending)| pending.clone()).collect(),
            states: search.states().take(KEPT_STATES).map(|state| state.cells.to_vec()).collect(),
        }
    }
}

impl crate::counterexample::Record for Record {
    fn reopen<'a>(&'a self, checker: &'a Checker) -> Box<dyn Replayer + 'a> {
        let judged = self.judged.iter().filter_map(|op| Some((op.clone(), op.stored.recall()?)));
        let pending_ops =
            self.in_flight.iter().chain([&self.accused]).map(|pending| (pending.op.clone(), pending.event.clone()));
        Box::new(Rerun { checker, failures: &self.failures, ops: judged.chain(pending_ops).collect() })
    }

    fn snapshot(&self) -> Snapshot {
        let writes = self.in_flight.iter().filter(|pending| !pending.op.only_observes);
        let events = [&self.accused].into_iter().chain(writes).map(|pending| pending.event.clone());
        Snapshot { states: self.states.clone(), events: events.collect() }
    }
}

struct Rerun<'a> {
    checker: &'a Checker,
    failures: &'a [Failure],
    /// The accused is the last.
    ops: Vec<(Arc<Op>, Arc<Event>)>,
}

impl Replayer for Rerun<'_> {
    fn events(&self) -> Vec<Arc<Event>> {
        self.ops.iter().map(|(_, event)| event.clone()).collect()
    }

    fn only_observes(&self, event: usize) -> bool {
        self.ops[event].0.only_observes
    }

    fn run(&self, start: &State, kept: &[usize], effort: &mut ShrinkBudget) -> Ending {
        let fuel = &mut Fuel::full();
        let is_real = |failure: &Failure| {
            self.failures.iter().any(|real| failure.agrees_with(real, self.checker, &NobodyKnown, fuel))
        };
        let also_failed = match self.search(start, kept, &[], effort) {
            Some((Placement::Placed { grade: Grade::Passed, .. }, _)) => return Ending::Passed,
            Some((Placement::Impossible(failures), also_failed)) if failures.iter().all(is_real) => also_failed,
            _ => return Ending::Otherwise,
        };
        effort.spend(fuel.spent());
        // Leaving out a write makes any read of it fail. So the proof must hold even if those left out took effect.
        let left_out: Vec<usize> =
            (0..self.ops.len()).filter(|op| !kept.contains(op) && !self.only_observes(*op)).collect();
        match self.search(start, kept, &left_out, effort) {
            Some((Placement::Impossible(_), _)) => Ending::SameViolation { also_failed },
            _ => Ending::Otherwise,
        }
    }
}

impl Rerun<'_> {
    /// How the accused fares among `kept`, and which others failed. Those in `optional` may or may not take effect.
    fn search(
        &self,
        start: &State,
        kept: &[usize],
        optional: &[usize],
        effort: &mut ShrinkBudget,
    ) -> Option<(Placement, Vec<usize>)> {
        let mut uncalled: Vec<usize> = [kept, optional].concat();
        uncalled.sort_by_key(|index| std::cmp::Reverse(self.ops[*index].0.call));
        let (mut search, mut also_failed) = (Search::new(start.clone()), Vec::new());
        while !effort.is_spent() && !search.is_full() {
            let deadline = search.next_deadline();
            let is_due = |index: &mut usize| deadline.is_none_or(|(deadline, _)| self.ops[*index].0.call <= deadline);
            if let Some(index) = uncalled.pop_if(is_due) {
                let (op, event) = self.ops[index].clone();
                let owed = !op.timed_out && kept.contains(&index);
                search.admit(self.checker, op, event, owed);
                continue;
            }
            let mut budget = effort.left();
            let means = &mut Means { checker: self.checker, sessions: &NobodyKnown, budget: &mut budget };
            let (pending, placement) = search.place(deadline?.1, means)?;
            effort.spend(effort.left() - budget);
            let index = self.ops.iter().position(|(op, _)| Arc::ptr_eq(op, &pending.op))?;
            match placement {
                _ if index == self.ops.len() - 1 => return Some((placement, also_failed)),
                Placement::Placed { .. } => {}
                // The window may have lost the write that it read. The search goes on as if it had not been there.
                Placement::Impossible(_) => also_failed.push(index),
                Placement::OverBudget => return None,
            }
        }
        None
    }
}
