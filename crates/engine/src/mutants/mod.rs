//! Shows that a checker can fail: plants small faults in events that passed, and runs the checker on each.

mod values;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;
use telltale_cel::Expr;
use telltale_core::event::{Event, Payload};
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use crate::excerpt::Excerpt;
use crate::monitor::MonitorConfig;
use crate::report::{CheckerId, Report, Sink};
use crate::stream::ReorderBuffer;

/// For each of `result` and `args`.
const MAX_CHANGED: usize = 32;
const MAX_TEXTS: usize = 4;
/// About a tenth of a second, for all the mutants of one excerpt.
const MAX_COST: u64 = 1_500_000;
const MEMORY_BUDGET: usize = 4 << 20;
/// How long a replay goes on after its last event, so that deadlines fall due.
const AFTERMATH: Duration = Duration::from_hours(24 * 7);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MutantScore {
    /// A mutant that only makes the checker err is not counted.
    pub tried: u64,
    pub caught: u64,
}

impl Excerpt {
    /// Tries changes of the last event's result, and faults of delivery. If none is caught, it changes the arguments too.
    pub fn try_mutants(&self) -> MutantScore {
        let checker = &self.checker;
        let events = self.events();
        let Some((last, earlier)) = events.split_last() else { return MutantScore::default() };
        let mut trial = MutantTrial::new(checker, &events);
        if !trial.original.has_passed {
            return MutantScore::default();
        }
        let read = checker.projection.apply(last);
        let texts = asserted_texts(checker);
        let changed = |field: fn(&mut Event) -> &mut Payload| -> Vec<Vec<Arc<Event>>> {
            let values = values::changes(&field(&mut read.clone()).to_value(), &texts);
            let with_value = |value: Value| {
                let mut event = read.clone();
                *field(&mut event) = value.into();
                [earlier, &[Arc::new(event)]].concat()
            };
            values.into_iter().take(MAX_CHANGED).map(with_value).collect()
        };
        trial.try_each(changed(|event| &mut event.result));
        if checker.has_state() {
            trial.try_each(delivery_faults(earlier, last));
        }
        if trial.score.caught == 0 {
            trial.try_each(changed(|event| &mut event.args));
        }
        trial.score
    }
}

/// The last event is lost or repeated; or the one before it is lost, or comes after it.
fn delivery_faults(earlier: &[Arc<Event>], last: &Arc<Event>) -> Vec<Vec<Arc<Event>>> {
    let at = |event: &Event, start: Time, end: Time| Arc::new(Event { start, end, line: None, ..event.clone() });
    let just_after = last.latest_end() + Duration::from_micros(1);
    let mut faults = vec![[earlier, &[last.clone(), at(last, just_after, just_after)]].concat()];
    if let Some((previous, rest)) = earlier.split_last() {
        let swapped = [at(last, previous.start, previous.end), at(previous, last.start, last.end)];
        faults.extend([earlier.to_vec(), [rest, std::slice::from_ref(last)].concat(), [rest, &swapped].concat()]);
    }
    faults
}

/// Texts that assertions name, without which no mutant would break `result.status != 'lost'`.
fn asserted_texts(checker: &Checker) -> Vec<Value> {
    let mut texts = Vec::new();
    let mut unvisited: Vec<&Expr> = checker.rules.iter().flat_map(|rule| &rule.check).map(|it| &it.assertion).collect();
    while let Some(expr) = unvisited.pop().filter(|_| texts.len() < MAX_TEXTS) {
        match expr {
            Expr::Constant(text @ Value::String(_)) => texts.push(text.clone()),
            Expr::Entry(_) => {}
            _ => unvisited.extend(expr.parts()),
        }
    }
    texts
}

struct MutantTrial<'a> {
    checker: &'a Arc<Checker>,
    /// An excerpt is cut short, so it may have violations of its own, such as a deadline that was met later.
    original: Verdicts,
    cost: u64,
    score: MutantScore,
}

impl<'a> MutantTrial<'a> {
    fn new(checker: &'a Arc<Checker>, events: &[Arc<Event>]) -> MutantTrial<'a> {
        let original = replay(checker, events, 0);
        MutantTrial { checker, cost: original.cost, original, score: MutantScore::default() }
    }

    fn try_each(&mut self, mutants: Vec<Vec<Arc<Event>>>) {
        for events in mutants {
            let verdicts = replay(self.checker, &events, self.cost);
            self.cost = verdicts.cost;
            let is_caught = !verdicts.violations.is_subset(&self.original.violations);
            self.score.caught += u64::from(is_caught);
            self.score.tried += u64::from(is_caught || !verdicts.has_erred && self.cost < MAX_COST);
            if self.cost >= MAX_COST {
                return;
            }
        }
    }
}

#[derive(Default)]
struct Verdicts {
    has_passed: bool,
    has_erred: bool,
    /// Each by its rule and the end of its event.
    violations: BTreeSet<(usize, Time)>,
    cost: u64,
}

/// The events have been put in sequence already, so they skip the stream.
fn replay(checker: &Arc<Checker>, events: &[Arc<Event>], cost_so_far: u64) -> Verdicts {
    let mut verdicts = Verdicts { cost: cost_so_far, ..Verdicts::default() };
    let Some(start) = events.iter().map(|event| event.start).min() else { return verdicts };
    let mut buffer = ReorderBuffer::new(Time::MIN, Time::MAX, SmolStr::default());
    buffer.add(CheckerId(0), checker.clone(), MonitorConfig::default(), start);
    buffer.set_budget(MEMORY_BUDGET, 1);
    for (arrival, event) in (1..).zip(events) {
        buffer.push(event.clone(), Position::of(event.latest_end(), arrival), &mut verdicts);
    }
    buffer.finish(events.last().map(|last| last.latest_end() + AFTERMATH), &mut verdicts);
    verdicts
}

impl Sink for Verdicts {
    fn record(&mut self, _: CheckerId, report: Report) {
        match report {
            Report::Passed { .. } => self.has_passed = true,
            Report::Error(_) => self.has_erred = true,
            Report::Violation(raw) => _ = self.violations.insert((raw.rule, raw.violation.event.end)),
            Report::Inconclusive(_) | Report::Lost(_) => {}
        }
    }

    fn charge(&mut self, _: CheckerId, cost: u64) {
        self.cost = self.cost.saturating_add(cost);
    }

    fn is_suspended(&self, _: CheckerId) -> bool {
        self.cost >= MAX_COST
    }
}
