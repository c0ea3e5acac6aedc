//! Finds the rules that an event matches, and the key of each. None of this reads state.

use std::sync::Arc;

use telltale_cel::{EvalError, Fuel, expected};
use telltale_core::event::Event;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Rule};

use super::run::{Element, NobodyKnown, Part, Run};
use crate::error::{RuleError, RuleField};

/// A part's key is unknown, or else an error.
pub struct NoKey(pub Option<Box<RuleError>>);

/// Visits each part in the order in which it runs. A checker with no key has the key null.
pub fn route(
    checker: &Checker,
    event: &Event,
    matches: fn(&Rule, &Event) -> Option<Match>,
    fuel: &mut Fuel,
    mut visit: impl FnMut(Part, Result<Value, NoKey>, &mut Fuel),
) {
    for (index, rule) in checker.rules.iter().enumerate() {
        let Some(matched) = matches(rule, event) else { continue };
        let whole = Part { rule: index, matched, element: None };
        let Some(each) = &rule.each else {
            let key = key_of(checker, &whole, event, fuel);
            visit(whole, key, fuel);
            continue;
        };
        let mut run = Run::new(checker, &whole, event, &NobodyKnown);
        let elements = run.eval(each, &[], fuel).and_then(|elements| match elements {
            Value::List(elements) => Ok(elements),
            other => Err(expected("a list", &other)),
        });
        let finished = elements.and_then(|elements| {
            (0..).zip(&elements.items).try_for_each(|(position, item)| {
                let element = Element { item: item.clone(), index: position, count: elements.items.len() };
                let part = Part { rule: index, matched, element: Some(Arc::new(element)) };
                let key = key_of(checker, &part, event, fuel);
                visit(part, key, fuel);
                if fuel.is_spent() { Err(EvalError::TooCostly) } else { Ok(()) }
            })
        });
        if run.note(RuleField::Each, finished).is_none() {
            visit(whole.clone(), Err(NoKey(run.error)), fuel);
        }
    }
}

fn key_of(checker: &Checker, part: &Part, event: &Event, fuel: &mut Fuel) -> Result<Value, NoKey> {
    let Some(key) = &checker.rules[part.rule].key else { return Ok(Value::Null) };
    let mut run = Run::new(checker, part, event, &NobodyKnown);
    let key = run.eval(key, &[], fuel).inspect(|key| fuel.pay_for_key(key));
    run.note(RuleField::Key, key).ok_or(NoKey(run.error))
}
