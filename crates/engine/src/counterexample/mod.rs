//! The few events that prove a violation.
//!
//! A monitor hands over a [`RawViolation`]: the violation, and its key's recent history. [`RawViolation::shrink`] runs shorter and
//! shorter parts of that history, for as long as they end in the same violation. It needs nothing of the monitor, so
//! it can run on another thread.

mod shrink;
mod window;

use std::fmt::Debug;
use std::sync::Arc;

use serde_json::Value as Json;
use shrink::shrink;
use telltale_core::event::Event;
use telltale_core::value::Cell;
use telltale_lang::checker::Checker;
pub(crate) use window::{HistoryEntry, Window};

use crate::state::State;
use crate::violation::{Counterexample, PRINTED_WEIGHT, Violation};

/// A longer proof is not one that a person reads, and the state says more.
const MAX_EVENTS: usize = 10;
const MAX_STATES: usize = 4;

/// The work that may still go into evidence, in the units of the cost limit.
#[derive(Clone, Copy, Debug)]
pub struct ShrinkBudget(u64);

impl ShrinkBudget {
    pub const NONE: ShrinkBudget = ShrinkBudget(0);
    /// About a tenth of a second.
    pub const PER_VIOLATION: ShrinkBudget = ShrinkBudget(1_500_000);
    pub(crate) const PER_REPLAY: ShrinkBudget = ShrinkBudget(2 * Self::PER_VIOLATION.0);
    /// Enough for a simple proof, so that a replay has that for each of its violations.
    const FOR_EACH: u64 = 20_000;
    /// What running an event costs besides its expressions.
    const OVERHEAD: u64 = 30;

    pub(crate) fn spend(&mut self, cost: u64) {
        self.0 = self.0.saturating_sub(cost.saturating_add(Self::OVERHEAD));
    }

    pub(crate) fn is_spent(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn left(self) -> u64 {
        self.0
    }
}

/// What led up to a violation, as each order records it.
pub(crate) trait Record: Debug + Send {
    fn reopen<'a>(&'a self, checker: &'a Checker) -> Box<dyn Replayer + 'a>;
    /// What there is to show when no part of the history proves the violation.
    fn snapshot(&self) -> Snapshot;
}

pub(crate) struct Snapshot {
    pub states: Vec<Vec<Cell>>,
    pub events: Vec<Arc<Event>>,
}

/// Runs parts of a recorded history. Events are named by their place in `events`.
pub(crate) trait Replayer {
    /// In the order in which they were checked.
    fn events(&self) -> Vec<Arc<Event>>;
    fn only_observes(&self, event: usize) -> bool;
    fn run(&self, start: &State, kept: &[usize], effort: &mut ShrinkBudget) -> Ending;
}

pub(crate) enum Ending {
    SameViolation {
        also_failed: Vec<usize>,
    },
    /// The accused check holds.
    Passed,
    Otherwise,
}

/// A violation whose evidence has yet to be found.
#[derive(Debug)]
pub struct RawViolation {
    pub violation: Violation,
    pub(crate) checker: Arc<Checker>,
    pub(crate) record: Box<dyn Record>,
}

impl RawViolation {
    /// Takes at most [`ShrinkBudget::PER_VIOLATION`] out of `effort`. With too little, the evidence is partial.
    pub fn shrink(self, effort: &mut ShrinkBudget) -> Violation {
        let granted = effort.0.min(ShrinkBudget::PER_VIOLATION.0);
        let mut own = ShrinkBudget(granted);
        let proof = if own.is_spent() { None } else { self.prove(&mut own) };
        effort.0 -= granted - own.0;
        let mut evidence = proof.unwrap_or_else(|| self.partial());
        evidence.events.sort_by_key(|event| event.end);
        Violation { evidence, ..self.violation }
    }

    /// Like `close`, but takes only a share, so that a few hard cases leave something for those after them.
    pub(crate) fn shrink_with_fair_share(self, effort: &mut ShrinkBudget) -> Violation {
        let mut share =
            if effort.is_spent() { ShrinkBudget::NONE } else { ShrinkBudget(effort.0 / 2 + ShrinkBudget::FOR_EACH) };
        effort.0 -= effort.0 / 2;
        let violation = self.shrink(&mut share);
        effort.0 = ShrinkBudget::PER_REPLAY.0.min(effort.0 + share.0);
        violation
    }

    fn prove(&self, effort: &mut ShrinkBudget) -> Option<Counterexample> {
        let replayer = self.record.reopen(&self.checker);
        let events = replayer.events();
        let accused = events.iter().position(|event| Arc::ptr_eq(event, &self.violation.event))?;
        // A proof that assumes nothing of the past is the better one.
        let starts = [State::unknown(&self.checker), State::initial(&self.checker)];
        let kept = starts.iter().find_map(|start| cut(&*replayer, start, events.len(), accused, effort))?;
        let would_explain = |other: &usize| {
            !kept.contains(other) && matches!(replayer.run(&starts[0], &[*other, accused], effort), Ending::Passed)
        };
        let (reads, writes): (Vec<_>, Vec<_>) = (0..accused).rev().partition(|other| replayer.only_observes(*other));
        let context = writes.into_iter().chain(reads).find(would_explain).map(|other| events[other].clone());
        Some(Counterexample {
            events: kept.iter().map(|index| events[*index].clone()).collect(),
            context,
            states: Vec::new(),
        })
    }

    fn partial(&self) -> Counterexample {
        let Snapshot { states, mut events } = self.record.snapshot();
        events.truncate(MAX_EVENTS);
        let mut shown = Vec::new();
        for state in states.iter().map(|cells| self.variables(cells)) {
            if shown.len() < MAX_STATES && !shown.contains(&state) {
                shown.push(state);
            }
        }
        Counterexample { events, context: None, states: shown }
    }

    /// Those that are absent or doubtful are left out.
    fn variables(&self, cells: &[Cell]) -> Json {
        let named = self.checker.variables.iter().zip(cells).filter_map(|(variable, cell)| {
            let Cell::Set(value) = cell else { return None };
            let large = || format!("a large {}", value.type_name()).into();
            Some((variable.name.clone(), if value.weight() > PRINTED_WEIGHT { large() } else { value.to_json() }))
        });
        Json::Object(named.collect())
    }
}

/// The fewest events that end in the violation from `start`, if all of them do and the fewest are few.
fn cut(
    replayer: &dyn Replayer,
    start: &State,
    events: usize,
    accused: usize,
    effort: &mut ShrinkBudget,
) -> Option<Vec<usize>> {
    let all: Vec<usize> = (0..events).collect();
    let Ending::SameViolation { also_failed: failed_before } = replayer.run(start, &all, effort) else { return None };
    let mut still_fails = |kept: &[usize]| {
        !effort.is_spent()
            && matches!(replayer.run(start, kept, effort),
                Ending::SameViolation { also_failed } if also_failed.iter().all(|event| failed_before.contains(event)))
    };
    // Reads go first: the write that they saw says more.
    let writes = shrink(all, |event| event != accused && replayer.only_observes(event), &mut still_fails);
    let kept = shrink(writes, |event| event != accused, &mut still_fails);
    (kept.len() <= MAX_EVENTS && !effort.is_spent()).then_some(kept)
}
