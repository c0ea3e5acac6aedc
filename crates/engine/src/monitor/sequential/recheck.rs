//! Judges a check that failed in the order of the stream: does it fail in every order?
//!
//! First the assertion is run again, with all state unknown that overlapping writes could have changed. Most real
//! failures are still false then. If this one is not, its key's recent writes are searched.

use telltale_cel::{Fuel, Liveness};
use telltale_core::event::Event;
use telltale_core::reason::Reason;
use telltale_core::time::Time;

use super::execution::FailurePlace;
use super::footprint::{Footprint, Part};
use super::history::{OrderContext, WriteHistory};
use super::step::{OWN_PLACE, Step, StepFinder};
use super::window_search::WindowSearch;
use crate::monitor::failure::Failure;
use crate::monitor::interval::Interval;
use crate::monitor::search::SearchBudget;
use crate::monitor::suspects::{Judgement, Overlap};
use crate::open_ops::operation_id;

/// The places that one open operation takes: one for each outcome.
const PLACES_PER_OPEN: usize = 3;

pub struct Recheck<'a> {
    pub failure: &'a Failure,
    pub place: FailurePlace,
    /// The key's writes, as they were when the check failed.
    pub history: &'a WriteHistory,
    pub warm_at: Time,
    pub sessions: &'a dyn Liveness,
    pub overlap: &'a Overlap<'a>,
}

impl Recheck<'_> {
    pub fn judge(&self, budget: &mut SearchBudget, cost: &mut u64) -> Judgement {
        let Overlap { checker, skew, later, open, .. } = *self.overlap;
        let when_unsure = if open.is_empty() { Reason::UnknownOrder } else { Reason::OpenOperation };
        if !checker.rechecks_order() {
            return if open.is_empty() { Judgement::Violation } else { Judgement::Inconclusive(when_unsure) };
        }
        let FailurePlace { cause, interval, failed_at } = self.place;
        let is_deadline = failed_at != cause;
        if (if is_deadline { failed_at.time } else { interval.call }) < self.history.unseen_until {
            return Judgement::Inconclusive(Reason::LostEvents);
        }
        if later.is_empty() && open.is_empty() && !self.history.is_contested(&interval, cause, skew) {
            return Judgement::Violation;
        }
        let fuel = &mut Fuel::full();
        let judgement = if is_deadline { self.judge_deadline(fuel) } else { self.judge_check(budget, cost, fuel) };
        *cost += fuel.spent();
        match judgement {
            // Without fuel, a write's key is not found, and the write would be overlooked.
            _ if fuel.is_spent() => Judgement::Inconclusive(Reason::SearchBudget),
            Judgement::Inconclusive(Reason::UnknownOrder) => Judgement::Inconclusive(when_unsure),
            judgement => judgement,
        }
    }

    fn judge_check(&self, budget: &mut SearchBudget, cost: &mut u64, fuel: &mut Fuel) -> Judgement {
        let Overlap { checker, skew, key, later, open } = *self.overlap;
        let mut finder = StepFinder { checker, key, fuel };
        let mut steps = Vec::new();
        for (index, event) in later.iter().enumerate() {
            steps.extend(finder.ended(event, OWN_PLACE + 1 + index));
        }
        for (index, started) in open.iter().enumerate() {
            steps.extend(finder.open(started, OWN_PLACE + 1 + later.len() + PLACES_PER_OPEN * index, true));
        }
        let footprint = self.footprint(fuel);
        let parts: Vec<&Part> = footprint.reads.iter().chain(&footprint.asserted).collect();
        let reader = Some((&self.place.interval, self.place.cause));
        let context = &mut OrderContext { checker, skew, fuel };
        let view = self.history.in_any_order(&self.failure.cells, &parts, reader, &self.affected(&steps), context);
        let still_fails = view.is_none_or(|view| self.failure.recurs_in(checker, &view, self.sessions, fuel));
        if still_fails {
            Judgement::Violation
        } else {
            WindowSearch { recheck: self, later: &steps }.run(budget, cost, fuel)
        }
    }

    /// Other orders up to now were allowed for while the deadline was open. What is left are the writes that had begun
    /// when it was due.
    fn judge_deadline(&self, fuel: &mut Fuel) -> Judgement {
        let Overlap { checker, skew, key, later, open } = *self.overlap;
        let own = operation_id(&self.failure.event);
        let is_own_end = |event: &Event| event.provenance.announced && operation_id(event) == own;
        let mut finder = StepFinder { checker, key, fuel };
        let mut steps = Vec::new();
        for event in later.iter().filter(|event| !is_own_end(event)) {
            // What a call learns from its result, it learns when it returns. So such a write counts only from its end.
            let may_have_ended = event.start == event.end || event.end <= self.place.failed_at.time;
            steps.extend(if may_have_ended {
                finder.ended(event, 0)
            } else {
                known(finder.without_result(event, 0, false))
            });
        }
        for started in open {
            steps.extend(known(finder.open(started, 0, false)));
        }
        let footprint = self.footprint(fuel);
        let mut may_go_first = steps.iter().filter(|step| !self.place.interval.precedes(&step.interval, skew));
        if may_go_first.any(|step| step.footprint.affected(checker).any(|part| part.meets_any(&footprint.reads))) {
            return Judgement::Inconclusive(Reason::UnknownOrder);
        }
        let parts: Vec<&Part> = footprint.asserted.iter().collect();
        let context = &mut OrderContext { checker, skew, fuel };
        // Such a write may have met the deadline together with any state that the key had since it began.
        let helps = |step: &&Step| step.footprint.affected(checker).any(|part| part.meets_any(&footprint.asserted));
        let earliest = steps.iter().filter(helps).map(|step| step.interval.call.max(self.place.interval.call)).min();
        let since = earliest.map(Interval::at);
        let reader = since.as_ref().map(|since| (since, self.place.failed_at));
        let view = self.history.in_any_order(&self.failure.cells, &parts, reader, &self.affected(&steps), context);
        let still_fails = view.is_none_or(|view| self.failure.resume(checker, self.sessions).is_false(&view, fuel));
        if still_fails { Judgement::Violation } else { Judgement::Inconclusive(Reason::UnknownOrder) }
    }

    fn footprint(&self, fuel: &mut Fuel) -> Footprint {
        Footprint::of(self.overlap.checker, &self.failure.invocation, || Some(self.failure.event.clone()), fuel)
    }

    fn affected(&self, steps: &[Step]) -> Vec<Part> {
        steps.iter().flat_map(|step| step.footprint.affected(self.overlap.checker)).collect()
    }
}

/// The steps whose targets are known.
fn known(mut steps: Vec<Step>) -> Vec<Step> {
    steps.retain(|step| !step.footprint.has_unknown_target);
    steps
}
