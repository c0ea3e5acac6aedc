//! Runs some steps in every order that their times allow, to find one in which a failed check holds.
//!
//! The other steps' assertions must hold too, so that two overlapping operations cannot excuse each other.

use std::sync::Arc;

use telltale_cel::{Fuel, Liveness};
use telltale_core::reason::Reason;

use super::step::{OWN_PLACE, Step};
use crate::error::RuleField;
use crate::monitor::evaluator::RuleEvaluator;
use crate::monitor::search::{Linearization, Op, Search, SearchBudget, SearchContext, StepStatus};
use crate::monitor::suspects::{Judgement, Overlap};
use crate::state::{State, TimeRange};

pub const UNSURE: Judgement = Judgement::Inconclusive(Reason::UnknownOrder);
const OVER_BUDGET: Judgement = Judgement::Inconclusive(Reason::SearchBudget);

pub struct OrderSearch<'a> {
    pub overlap: &'a Overlap<'a>,
    pub sessions: &'a dyn Liveness,
    pub budget: &'a mut SearchBudget,
    pub cost: &'a mut u64,
    pub fuel: &'a mut Fuel,
}

/// An earlier step's assertion holds in no order, whatever the checked operation does.
struct EarlierFailure;

impl OrderSearch<'_> {
    /// `steps` are in the order of the stream.
    pub fn run(&mut self, start: State, mut steps: Vec<Step>) -> Judgement {
        self.search(start.clone(), &steps).unwrap_or_else(|EarlierFailure| {
            self.waive_failing_assertions(start.clone(), &mut steps);
            self.search(start, &steps).unwrap_or(UNSURE)
        })
    }

    fn search(&mut self, start: State, steps: &[Step]) -> Result<Judgement, EarlierFailure> {
        let checker = self.overlap.checker;
        let ops = self.ops(steps);
        // An earlier event can have the same deadline as the checked one, or a later one. Its assertion counts too.
        let is_awaited =
            |(op, step): &&(Arc<Op>, &Step)| step.place == OWN_PLACE || step.place < OWN_PLACE && op.is_check();
        let mut awaited: Vec<_> = ops.iter().filter(is_awaited).map(|(op, step)| (op.clone(), step.place)).collect();
        let mut uncalled = ops.into_iter().peekable();
        let mut search = Search::new(start);
        let mut passes = None;
        while !awaited.is_empty() {
            let deadline = search.next_deadline();
            if let Some((op, step)) = uncalled.next_if(|(op, _)| deadline.is_none_or(|(due, _)| op.call <= due)) {
                if search.is_full() {
                    return Ok(OVER_BUDGET);
                }
                search.admit(checker, op, step.event.clone(), !step.is_optional);
                continue;
            }
            let Some((_, slot)) = deadline else { break };
            let sessions = self.sessions;
            let linearize = |budget: &mut u64| search.linearize(slot, &mut SearchContext { checker, sessions, budget });
            let (linearized, spent) = self.budget.with_allowance(linearize);
            *self.cost += spent;
            let Some((pending, linearization)) = linearized else { return Ok(UNSURE) };
            let place = awaited.extract_if(.., |(op, _)| Arc::ptr_eq(op, &pending.op)).next().map(|(_, place)| place);
            match (linearization, place == Some(OWN_PLACE)) {
                (Linearization::OverBudget, _) => return Ok(OVER_BUDGET),
                (Linearization::Found { .. }, false) => {}
                (Linearization::Found { status: StepStatus::Passed, certain }, true) => passes = Some(certain),
                (Linearization::Found { status: StepStatus::Unchecked, .. }, true) => passes = Some(false),
                (Linearization::Found { .. }, true) => return Ok(UNSURE),
                // With no failure of its own, the checked operation was never reached.
                (Linearization::Impossible(failures), true) if failures.is_empty() => return Err(EarlierFailure),
                (Linearization::Impossible(_), true) => return Ok(Judgement::Violation),
                (Linearization::Impossible(_), false) if passes.is_some() && place.is_some() => {
                    return Ok(Judgement::Violation);
                }
                (Linearization::Impossible(_), false) => return Err(EarlierFailure),
            }
        }
        Ok(passes.map_or(UNSURE, |proving| Judgement::Passed { proving }))
    }

    /// Each event's steps as one operation, with the first of them. They are sorted by their call.
    fn ops<'s>(&self, steps: &'s [Step]) -> Vec<(Arc<Op>, &'s Step)> {
        let Overlap { checker, skew, .. } = *self.overlap;
        let mut steps: Vec<&Step> = steps.iter().collect();
        steps.sort_by_key(|step| (step.place, step.is_optional));
        let mut ops = Vec::new();
        for of_event in steps.chunk_by(|a, b| (a.place, a.is_optional) == (b.place, b.is_optional)) {
            let Step { event, interval, place, is_optional, .. } = of_event[0];
            let invocations = of_event.iter().map(|step| step.invocation.clone()).collect();
            let op = Op::streamed(checker, skew, event, invocations, (*interval, *place), *is_optional);
            ops.push((Arc::new(op), of_event[0]));
        }
        ops.sort_by_key(|(op, _)| op.call);
        ops
    }

    /// An assertion that fails in the order of the stream has a verdict of its own, and is no condition for this one.
    fn waive_failing_assertions(&mut self, mut state: State, steps: &mut [Step]) {
        let checker = self.overlap.checker;
        for step in steps {
            let mut evaluator = RuleEvaluator::new(checker, &step.invocation, &step.event, self.sessions);
            let when = TimeRange::at(step.event.end);
            state.expire(checker, when);
            let applies = evaluator.enter(&state.cells, self.fuel);
            if applies == Some(false) {
                continue;
            }
            let check = evaluator.rule.check.as_ref().filter(|_| step.invocation.asserts && step.place != OWN_PLACE);
            let holds = check
                .and_then(|check| evaluator.eval_bool(RuleField::Assert, &check.assertion, &state.cells, self.fuel));
            evaluator.update(&mut state, applies.is_some() && !step.is_optional, when, self.fuel);
            step.invocation.asserts &= holds != Some(false);
        }
    }
}
