//! Chooses what to search, when a failed check is tried in other orders.
//!
//! The key's window is cut in two. The writes after the cut are undone, which gives the state to start from. Those of
//! them that bear on the check are then handed to [`OrderSearch`].

use std::time::Duration;

use telltale_cel::Fuel;
use telltale_core::event::START;
use telltale_core::position::Position;
use telltale_core::reason::Reason;
use telltale_core::value::{Cell, Value};
use telltale_lang::checker::{Checker, Recovery};

use super::footprint::Part;
use super::order_search::{OrderSearch, UNSURE};
use super::recheck::Recheck;
use super::step::{OWN_PLACE, Step, StepFinder};
use super::write::StateWrite;
use crate::monitor::search::SearchBudget;
use crate::monitor::suspects::{Judgement, Overlap};
use crate::state::{Cells, State};

/// How many writes the first search takes from before those that overlap the check.
const SHORT_LEAD: usize = 8;
const MAX_STEPS: usize = 1024;

pub struct WindowSearch<'a> {
    pub recheck: &'a Recheck<'a>,
    /// The steps of the writes that came after the check, or are open.
    pub later: &'a [Step],
}

/// One way to cut the window.
struct Cut<'a> {
    before: &'a [&'a StateWrite],
    after: &'a [&'a StateWrite],
    /// The last position that is before the cut.
    through: Position,
}

/// How a step after the cut stands to the writes before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    Follows,
    /// It may have gone before some of them, which changes nothing but what its assertion saw.
    Commutes,
    Conflicts,
}

impl WindowSearch<'_> {
    pub fn run(&self, budget: &mut SearchBudget, cost: &mut u64, fuel: &mut Fuel) -> Judgement {
        let Recheck { history, place, overlap, .. } = self.recheck;
        let writes: Vec<&StateWrite> = history.window.iter().collect();
        let whole = writes.partition_point(|write| write.position <= history.dropped.through);
        let is_needed = |write: &&StateWrite| {
            write.position == place.cause || !write.interval.precedes(&place.interval, overlap.skew)
        };
        let needed = writes.iter().position(is_needed).unwrap_or(writes.len());
        let own_were_dropped = place.cause <= history.dropped.through;
        if needed < whole || own_were_dropped || history.dropped.frontier.overlaps(&place.interval, overlap.skew) {
            return UNSURE;
        }
        let lead = writes.get(needed.saturating_sub(SHORT_LEAD)).map(|write| write.position);
        let short = writes.partition_point(|write| Some(write.position) < lead).max(whole);
        let mut judgement = UNSURE;
        for at in [short].into_iter().chain((whole < short).then_some(whole)) {
            let (before, after) = writes.split_at(at);
            let through =
                before.last().map_or(history.dropped.through, |last| last.position.max(history.dropped.through));
            judgement = self.search_after(&Cut { before, after, through }, budget, cost, fuel);
            if judgement != UNSURE {
                break;
            }
        }
        judgement
    }

    fn search_after(&self, cut: &Cut, budget: &mut SearchBudget, cost: &mut u64, fuel: &mut Fuel) -> Judgement {
        let checker = self.recheck.overlap.checker;
        let Some(steps) = self.steps_after(cut, fuel) else { return Judgement::Inconclusive(Reason::SearchBudget) };
        let mut relations = Vec::new();
        // An operation takes effect as a whole, so all its steps stand as the worst of them does.
        for of_event in steps.chunk_by(|(a, _), (b, _)| a.place == b.place) {
            let worst = of_event.iter().map(|(step, is_new)| self.relation(step, *is_new, cut, fuel)).max();
            relations.extend(std::iter::repeat_n(worst.unwrap_or(Relation::Follows), of_event.len()));
        }
        let steps: Vec<Step> = steps.into_iter().map(|(step, _)| step).collect();
        let is_relevant = self.relevant(&steps);
        let relevant = || steps.iter().zip(&relations).zip(&is_relevant).filter(|(_, is)| **is).map(|(pair, _)| pair);
        let prepare = |is_loose: fn(Relation) -> bool| -> Vec<Step> {
            let prepared = relevant().map(|(step, relation)| {
                let mut step = step.clone();
                step.is_optional |= step.place != OWN_PLACE && is_loose(*relation);
                let is_warm = step.interval.call >= self.recheck.warm_at;
                let is_condition = *relation == Relation::Follows && !step.is_optional && is_warm;
                step.invocation.asserts = if step.place == OWN_PLACE { self.is_checked(&step) } else { is_condition };
                step
            });
            prepared.collect()
        };

        let mut start = self.state_at(cut, relevant().map(|(step, _)| step));
        for (step, _) in steps.iter().zip(&relations).filter(|(_, relation)| **relation == Relation::Conflicts) {
            for part in step.footprint.affected(checker) {
                part.doubt(&mut start);
            }
        }
        let mut search =
            OrderSearch { overlap: self.recheck.overlap, sessions: self.recheck.sessions, budget, cost, fuel };
        let judgement = search.run(State::of(start), prepare(|relation| relation == Relation::Conflicts));
        let fails_afresh = judgement == UNSURE
            && may_start_anywhere(checker)
            && search.run(State::initial(checker), prepare(|relation| relation != Relation::Follows))
                == Judgement::Violation;
        if fails_afresh { Judgement::Violation } else { judgement }
    }

    fn is_checked(&self, step: &Step) -> bool {
        step.place == OWN_PLACE && step.invocation.is_same(&self.recheck.failure.invocation)
    }

    /// Every step that may take effect after the cut, in the order of the stream, with whether it came after the cut.
    fn steps_after(&self, cut: &Cut, fuel: &mut Fuel) -> Option<Vec<(Step, bool)>> {
        let Recheck { history, failure, place, overlap, .. } = self.recheck;
        let Overlap { checker, key, .. } = **overlap;
        let mut writes: Vec<&StateWrite> = cut.after.iter().copied().chain(history.timed_out()).collect();
        writes.sort_by_key(|write| write.position);
        writes.dedup_by_key(|write| write.position);
        let mut finder = StepFinder { checker, key, fuel };
        let mut steps = Vec::new();
        for (index, write) in writes.into_iter().filter(|write| write.position != place.cause).enumerate() {
            let is_new = write.position > cut.through;
            let found = finder.ended(&write.stored.load(&checker.projection)?, index);
            steps.extend(found.into_iter().filter(|step| is_new || step.is_optional).map(|step| (step, is_new)));
            if steps.len() > MAX_STEPS {
                return None;
            }
        }
        let own = finder.ended(&failure.event, OWN_PLACE).into_iter().filter(|step| !step.is_optional);
        steps.extend(own.chain(self.later.iter().cloned()).map(|step| (step, true)));
        (steps.len() <= MAX_STEPS).then_some(steps)
    }

    fn relation(&self, step: &Step, is_new: bool, cut: &Cut, fuel: &mut Fuel) -> Relation {
        let Recheck { history, overlap, .. } = self.recheck;
        let Overlap { checker, skew, .. } = **overlap;
        // What an older timed-out write may have done before the cut is in dispute already.
        if !is_new {
            return Relation::Follows;
        }
        let overlaps_unknown =
            history.dropped.frontier.overlaps(&step.interval, skew) || step.interval.call < history.unseen_until;
        let mut relation = match overlaps_unknown {
            false => Relation::Follows,
            true if history.commutes_with_unknown(&step.footprint, &step.interval, checker, skew) => Relation::Commutes,
            true => return Relation::Conflicts,
        };
        for write in cut.before.iter().filter(|write| !write.interval.precedes(&step.interval, skew)) {
            if !step.footprint.commutes_with(write.footprint(checker, fuel)) {
                return Relation::Conflicts;
            }
            relation = Relation::Commutes;
        }
        relation
    }

    /// Which steps can bear on the check: those that write what it depends on, and their events' assertions.
    fn relevant(&self, steps: &[Step]) -> Vec<bool> {
        let mut is_relevant = vec![false; steps.len()];
        let mut unvisited: Vec<usize> = steps.iter().position(|step| self.is_checked(step)).into_iter().collect();
        for index in &unvisited {
            is_relevant[*index] = true;
        }
        while let Some(chosen) = unvisited.pop().map(|index| &steps[index]) {
            for (index, step) in steps.iter().enumerate() {
                let feeds_it = || chosen.footprint.inputs().any(|part| part.meets_any(step.footprint.written()));
                let restricts_it = || {
                    let mut read = step.footprint.reads.iter().chain(&step.footprint.asserted);
                    step.place == chosen.place && read.any(|part| part.meets_any(chosen.footprint.written()))
                };
                if !is_relevant[index] && (feeds_it() || restricts_it()) {
                    is_relevant[index] = true;
                    unvisited.push(index);
                }
            }
        }
        is_relevant
    }

    /// What is certain of the state at the cut, of the parts that `steps` depend on.
    fn state_at<'s>(&self, cut: &Cut, steps: impl Iterator<Item = &'s Step> + Clone) -> Cells {
        let Recheck { history, failure, overlap, .. } = self.recheck;
        let parts: Vec<&Part> = steps.clone().flat_map(|step| step.footprint.inputs()).collect();
        let mut cells = history.disputes().undisputed(&failure.cells, parts.iter().copied());
        // Earlier steps may have seen what `retain` has deleted since.
        if cut.after.first().is_some_and(|first| first.position.time <= history.last_expiry) {
            let inputs = steps.filter(|step| step.place < OWN_PLACE).flat_map(|step| step.footprint.inputs());
            for part in inputs.filter(|part| overlap.checker.variables[part.variable].retain.is_some()) {
                if may_lack_something(&cells[part.variable], part) {
                    part.doubt(&mut cells);
                }
            }
        }
        for undo in cut.after.iter().flat_map(|write| &write.undo).rev() {
            if undo.part().meets_any(parts.iter().copied()) {
                undo.put(&mut cells, undo.old.clone());
            }
        }
        cells
    }
}

/// Whether the checker says that it is right from `initial` at any point, so that the search may start there.
/// `telltale.start` would have to run again too, so a checker that keeps state from it is left out.
fn may_start_anywhere(checker: &Checker) -> bool {
    let mut writers = checker.rules.iter().filter(|rule| !rule.updates.is_empty());
    matches!(checker.recovery, Recovery::Reset { warmup: Duration::ZERO })
        && !writers.any(|rule| rule.ops.iter().flatten().any(|op| op == START))
}

fn may_lack_something(variable: &Cell, part: &Part) -> bool {
    match (variable, &part.entry) {
        (Cell::Set(Value::Map(map)), Some(key)) => matches!(map.get(key), Cell::Absent),
        (cell, _) => matches!(cell, Cell::Absent | Cell::Set(Value::Map(_))),
    }
}
