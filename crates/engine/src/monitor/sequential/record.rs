//! What led up to a Sequential violation, and how to run a part of it again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use telltale_cel::{Fuel, Liveness};
use telltale_core::event::{Event, StoredEvent};
use telltale_core::position::Position;
use telltale_core::time::NANOSECOND;
use telltale_core::value::{Cell, Map, Value};
use telltale_lang::checker::{Check, Checker};

use super::execution::{Execution, VerdictSink};
use super::key_state::{KeyState, Write};
use crate::counterexample::{Ending, Replayer, ShrinkBudget, Snapshot, Window};
use crate::error::RuleField;
use crate::monitor::failure::Failure;
use crate::monitor::run::{Part, Run};
use crate::report::Report;
use crate::state::State;

#[derive(Debug)]
pub struct Record {
    failure: Failure,
    /// Where the accused event was, and where its check failed.
    cause: Position,
    failed_at: Position,
    writes: Vec<Write>,
    alive: Answers,
    skew: Duration,
}

/// What `alive` said when the check failed.
#[derive(Debug, Default)]
struct Answers(BTreeMap<String, bool>);

impl Liveness for Answers {
    fn alive(&self, session: &str) -> Option<bool> {
        self.0.get(session).copied()
    }
}

struct Overheard<'a>(&'a dyn Liveness, RefCell<Answers>);

impl Liveness for Overheard<'_> {
    fn alive(&self, session: &str) -> Option<bool> {
        self.0.alive(session).inspect(|alive| _ = self.1.borrow_mut().0.insert(session.into(), *alive))
    }
}

impl Record {
    pub fn new(
        checker: &Checker,
        failure: Failure,
        (cause, failed_at): (Position, Position),
        window: &Window<Write>,
        sessions: &dyn Liveness,
        skew: Duration,
    ) -> Record {
        let (overheard, fuel) = (Overheard(sessions, RefCell::default()), &mut Fuel::full());
        for expr in checker.rules[failure.part.rule].expressions().filter(|_| checker.reads_liveness) {
            drop(failure.eval(checker, &overheard, expr, fuel));
        }
        Record {
            failure,
            cause,
            failed_at,
            writes: window.iter().cloned().collect(),
            alive: overheard.1.into_inner(),
            skew,
        }
    }

    /// Whether `failure`, in a shorter history, is the real one. Leaving out an event that would have satisfied the
    /// assertion makes it fail too, but then it holds as soon as any real part of the state is put back.
    fn is_repeated_by(&self, failure: &Failure, checker: &Checker, fuel: &mut Fuel) -> bool {
        let (real, Some(check)) = (&self.failure, &checker.rules[failure.part.rule].check) else { return false };
        let with_variable = (0..real.cells.len()).map(|slot| {
            let mut cells = failure.cells.clone();
            cells[slot] = real.cells[slot].clone();
            cells
        });
        let with_entries = failure.cells.iter().zip(&real.cells).map(|(own, real)| real_entries(own, real)).collect();
        failure.agrees_with(real, checker, &self.alive, fuel)
            && with_variable.chain([with_entries]).all(|cells| {
                failure.resume(checker, &self.alive).test(RuleField::Assert, &check.assertion, &cells, fuel)
                    != Some(true)
            })
    }
}

/// The entries of a map that `own` has, as they are in `real`.
fn real_entries(own: &Cell, real: &Cell) -> Cell {
    let (Cell::Set(Value::Map(own)), Cell::Set(Value::Map(real))) = (own, real) else { return own.clone() };
    let entries = own.listed_keys().filter_map(|key| match real.get(key) {
        Cell::Set(value) => Some((key.clone(), value.clone())),
        Cell::Absent | Cell::Doubtful => None,
    });
    Cell::Set(entries.collect::<Map>().into())
}

impl crate::counterexample::Record for Record {
    fn reopen<'a>(&'a self, checker: &'a Checker) -> Box<dyn Replayer + 'a> {
        let accused = Write {
            stored: StoredEvent::Whole(self.failure.event.clone()),
            part: self.failure.part.clone(),
            position: self.cause,
        };
        let place =
            |write: &Write| (write.position, write.part.rule, write.part.element.as_ref().map(|element| element.index));
        // The accused run may be in the window too. It comes last, and so takes its own place.
        let writes: BTreeMap<_, _> = self.writes.iter().chain([&accused]).map(|write| (place(write), write)).collect();
        let mut steps: Vec<Step> = Vec::new();
        for write in writes.into_values() {
            let is_accused = write.position == self.cause;
            let event = if is_accused { Some(self.failure.event.clone()) } else { write.stored.recall() };
            match steps.last_mut().filter(|step| step.position == write.position) {
                Some(step) => step.parts.push(write.part.clone()),
                None => steps.extend(event.map(|event| Step {
                    event,
                    position: write.position,
                    parts: vec![write.part.clone()],
                })),
            }
        }
        Box::new(Rerun { record: self, checker, steps })
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot { states: vec![self.failure.cells.clone()], events: vec![self.failure.event.clone()] }
    }
}

/// One event, with the rules that it ran on this key.
struct Step {
    event: Arc<Event>,
    position: Position,
    parts: Vec<Part>,
}

struct Rerun<'a> {
    record: &'a Record,
    checker: &'a Checker,
    steps: Vec<Step>,
}

impl Replayer for Rerun<'_> {
    fn events(&self) -> Vec<Arc<Event>> {
        self.steps.iter().map(|step| step.event.clone()).collect()
    }

    fn only_observes(&self, event: usize) -> bool {
        self.steps[event].parts.iter().all(|part| self.checker.rules[part.rule].only_observes)
    }

    fn run(&self, start: &State, kept: &[usize], effort: &mut ShrinkBudget) -> Ending {
        let (record, checker, fuel) = (self.record, self.checker, &mut Fuel::full());
        let (key, verdicts) = (&mut KeyState::new(start.clone()), &mut ReplaySink::default());
        let mut execution = Execution {
            checker,
            key,
            position: record.cause,
            sessions: &record.alive,
            skew: record.skew,
            fuel,
            verdicts,
        };
        let mut accused_passes = false;
        for step in kept.iter().map(|index| &self.steps[*index]) {
            execution.pass_time(step.position.time);
            (execution.position, *execution.fuel) = (step.position, Fuel::full());
            for part in &step.parts {
                accused_passes |=
                    step.position == record.cause && self.holds(part, &execution.key.state, execution.fuel);
                execution.run(part, &step.event);
            }
            effort.spend(execution.fuel.spent());
            if effort.is_spent() {
                return Ending::Otherwise;
            }
        }
        execution.pass_time(record.failed_at.time + NANOSECOND);
        let (own, others): (Vec<_>, Vec<_>) = verdicts.failures.iter().partition(|(_, cause)| *cause == record.cause);
        let repeated = own.iter().any(|(failure, _)| record.is_repeated_by(failure, checker, fuel));
        effort.spend(verdicts.cost + fuel.spent());
        let index_of = |cause: Position| self.steps.iter().position(|step| step.position == cause);
        match repeated {
            true => {
                Ending::SameViolation { also_failed: others.iter().filter_map(|(_, cause)| index_of(*cause)).collect() }
            }
            false if accused_passes => Ending::Passed,
            false => Ending::Otherwise,
        }
    }
}

impl Rerun<'_> {
    /// Whether `part` is the accused check, and holds in `state`.
    fn holds(&self, part: &Part, state: &State, fuel: &mut Fuel) -> bool {
        let Failure { part: accused, event, .. } = &self.record.failure;
        let mut run = Run::new(self.checker, part, event, &self.record.alive);
        let check = run.rule.check.as_ref().filter(|check| check.within.is_none());
        part.is_same(accused)
            && run.enter(&state.cells, fuel) == Some(true)
            && check
                .is_some_and(|check| run.test(RuleField::Assert, &check.assertion, &state.cells, fuel) == Some(true))
    }
}

#[derive(Default)]
struct ReplaySink {
    /// Each with the position of its event.
    failures: Vec<(Failure, Position)>,
    cost: u64,
}

impl VerdictSink for ReplaySink {
    fn has_heard_all(&self, _: Position, _: &Check) -> bool {
        true
    }

    fn report(&mut self, _: Report) {}

    fn report_violation(&mut self, failure: Failure, cause: Position, _: Position, _: &Window<Write>) {
        self.failures.push((failure, cause));
    }

    fn charge(&mut self, cost: u64) {
        self.cost += cost;
    }
}
