//! Finds the rules that an event matches, and the key of each. None of this reads state.

use std::sync::Arc;

use telltale_cel::{EvalError, Fuel, expected};
use telltale_core::event::Event;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Rule};

use super::evaluator::{Element, Invocation, RuleEvaluator, UnknownLiveness};
use crate::error::{RuleError, RuleField};

/// A key that could not be computed.
pub struct UnresolvedKey {
    /// `None` if the key is merely unknown.
    pub error: Option<Box<RuleError>>,
}

/// Visits each invocation, with its key, in the order in which they run. A checker with no key has the key null.
pub fn route(
    checker: &Checker,
    event: &Event,
    matches: fn(&Rule, &Event) -> Option<Match>,
    fuel: &mut Fuel,
    mut visit: impl FnMut(Invocation, Result<Value, UnresolvedKey>, &mut Fuel),
) {
    for (index, rule) in checker.rules.iter().enumerate() {
        let Some(matched) = matches(rule, event) else { continue };
        let whole = Invocation { rule: index, matched, element: None, asserts: true };
        let Some(each) = &rule.each else {
            let key = key_of(checker, &whole, event, fuel);
            visit(whole, key, fuel);
            continue;
        };
        let mut evaluator = RuleEvaluator::new(checker, &whole, event, &UnknownLiveness);
        // `each` is compiled before `item` and `index` are bound.
        evaluator.locals.clear();
        let elements = evaluator.eval(each, &[], fuel).and_then(|elements| match elements {
            Value::List(elements) => Ok(elements),
            other => Err(expected("a list", &other)),
        });
        let finished = elements.and_then(|elements| {
            let count = elements.items.len();
            let is_counted = (count > 1).then(Arc::default);
            for (position, item) in (0..).zip(&elements.items) {
                let element = Element { item: item.clone(), index: position, count, is_counted: is_counted.clone() };
                let invocation = Invocation { rule: index, matched, element: Some(Arc::new(element)), asserts: true };
                let key = key_of(checker, &invocation, event, fuel);
                visit(invocation, key, fuel);
                if fuel.is_spent() {
                    return Err(EvalError::TooCostly);
                }
            }
            Ok(())
        });
        if evaluator.known(RuleField::Each, finished).is_none() {
            visit(whole.clone(), Err(UnresolvedKey { error: evaluator.error }), fuel);
        }
    }
}

fn key_of(checker: &Checker, invocation: &Invocation, event: &Event, fuel: &mut Fuel) -> Result<Value, UnresolvedKey> {
    // A bulk rule has no key of its own. Its monitor runs it on the keys that it covers.
    if checker.rules[invocation.rule].keys.is_some() {
        return Err(UnresolvedKey { error: None });
    }
    let Some(key) = &checker.rules[invocation.rule].key else { return Ok(Value::Null) };
    let mut evaluator = RuleEvaluator::new(checker, invocation, event, &UnknownLiveness);
    let key = evaluator.eval(key, &[], fuel).inspect(|key| fuel.pay_for_key(key));
    evaluator.known(RuleField::Key, key).filter(Value::is_known).ok_or(UnresolvedKey { error: evaluator.error })
}
