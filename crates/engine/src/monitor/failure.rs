//! An assertion that was false, and what is said of it.

use std::sync::Arc;

use telltale_cel::{Evaluated, Expr, Fuel, Liveness, Reading, expected};
use telltale_core::event::Event;
use telltale_core::text::shorten;
use telltale_core::time::Time;
use telltale_core::value::{Cell, Value};
use telltale_lang::checker::Checker;

use super::run::{Part, Run};
use crate::error::{RuleError, RuleField};
use crate::violation::{Counterexample, Observed, PRINTED_WEIGHT, Violation};

const SHOWN_READINGS: usize = 8;
const SHOWN_VALUES: usize = 4;
const SHOWN_BYTES: usize = 120;
const MAX_MESSAGE_BYTES: usize = 1024;

/// All that the assertion saw, so that it can be asked again.
#[derive(Clone, Debug)]
pub struct Failure {
    pub event: Arc<Event>,
    pub part: Part,
    pub locals: Vec<Evaluated>,
    pub cells: Vec<Cell>,
}

impl Failure {
    pub fn of(run: &Run, event: &Arc<Event>, cells: &[Cell]) -> Failure {
        Failure { event: event.clone(), part: run.part.clone(), locals: run.locals.clone(), cells: cells.into() }
    }

    pub fn resume<'a>(&'a self, checker: &'a Checker, sessions: &'a dyn Liveness) -> Run<'a> {
        Run { locals: self.locals.clone(), ..Run::new(checker, &self.part, &self.event, sessions) }
    }

    pub fn eval(&self, checker: &Checker, sessions: &dyn Liveness, expr: &Expr, fuel: &mut Fuel) -> Evaluated {
        self.resume(checker, sessions).eval(expr, &self.cells, fuel)
    }

    /// Whether this failure rests on nothing that was otherwise in `real`. It may know less.
    pub fn agrees_with(&self, real: &Failure, checker: &Checker, sessions: &dyn Liveness, fuel: &mut Fuel) -> bool {
        let mut agrees = |expr: &Expr| match self.eval(checker, sessions, expr, fuel) {
            Ok(value) if value.is_known() => {
                real.eval(checker, sessions, expr, fuel).ok().is_none_or(|real| real == value)
            }
            _ => true,
        };
        let rule = &checker.rules[real.part.rule];
        let message = rule.check.as_ref().and_then(|check| check.message.as_ref());
        self.part.is_same(&real.part) && rule.premises().into_iter().chain(message).all(&mut agrees)
    }
}

/// Words a violation, which has no serial and no evidence yet. In a Linearizable checker, `others` are the failures in
/// the other orders. Also gives the error that the rule's own message hit, if any.
pub fn explain(
    checker: &Checker,
    (first, others): (&Failure, &[Failure]),
    key: &Value,
    time: Time,
    sessions: &dyn Liveness,
) -> (Violation, Option<Box<RuleError>>) {
    let (rule, fuel) = (&checker.rules[first.part.rule], &mut Fuel::full());
    let mut run = first.resume(checker, sessions);
    let own_message = rule.check.iter().flat_map(|check| &check.message).find_map(|message| {
        let text = run.eval(message, &first.cells, fuel).and_then(|text| match text {
            Value::String(text) => Ok(text.to_string()),
            other => Err(expected("a string", &other)),
        });
        run.note(RuleField::MessageExpression, text)
    });
    let alike = || [first].into_iter().chain(others).filter(|failure| failure.part.rule == first.part.rule);
    let readings = rule.check.iter().flat_map(|check| &check.readings).take(SHOWN_READINGS);
    let readings: Vec<_> = readings
        .map(|reading| {
            let values = alike().map(|failure| failure.eval(checker, sessions, &reading.expr, fuel));
            (observed(reading, values), rule.reads_state(&reading.expr))
        })
        .collect();
    let assertion = shorten(rule.check.as_ref().map(|check| check.text.clone()).unwrap_or_default(), 400);
    let message = own_message.unwrap_or_else(|| {
        let order = if checker.is_linearizable() { " in every order" } else { "" };
        // A field that the event lacks was in a branch that was not taken.
        let read = readings.iter().filter(|(observed, from_state)| *from_state || !observed.values.is_empty());
        let values: Vec<_> = read.map(|(observed, _)| observed.to_string()).collect();
        let colon = if values.is_empty() { "" } else { ": " };
        format!("`{assertion}` is false{order}{colon}{}", values.join(", "))
    });
    let side = |wanted: bool| {
        readings.iter().filter(|(_, from_state)| *from_state == wanted).map(|(shown, _)| shown.clone()).collect()
    };
    let violation = Violation {
        serial: 0,
        rule: rule.name.clone(),
        key: key.clone(),
        message: shorten(message, MAX_MESSAGE_BYTES),
        time,
        event: first.event.clone(),
        assertion,
        expected: side(true),
        actual: side(false),
        evidence: Counterexample::default(),
    };
    (violation, run.error)
}

fn observed(reading: &Reading, values: impl Iterator<Item = Evaluated>) -> Observed {
    let mut shown = Vec::new();
    for value in values.flatten() {
        let text = match value.weight() {
            ..=PRINTED_WEIGHT => shorten(value.to_string(), SHOWN_BYTES),
            _ => format!("a large {}", value.type_name()),
        };
        if shown.len() == SHOWN_VALUES && !shown.contains(&text) {
            shown.push("…".into());
            break;
        }
        if !shown.contains(&text) {
            shown.push(text);
        }
    }
    Observed { path: reading.text.clone(), values: shown }
}
