//! A write that covers many keys, such as a flush or a range delete: a rule with `keys`.

use std::sync::Arc;

use telltale_cel::{Expr, Fuel};
use telltale_core::event::Event;
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use super::evaluator::{Invocation, RuleEvaluator, UnknownLiveness};
use super::route::UnresolvedKey;
use crate::error::RuleField;

#[derive(Debug)]
pub struct BulkWrite {
    checker: Arc<Checker>,
    event: Arc<Event>,
    invocation: Invocation,
}

impl BulkWrite {
    /// `None` unless the rule has `keys`, and its `each` is known.
    pub fn of(checker: &Arc<Checker>, event: &Arc<Event>, invocation: &Invocation) -> Option<BulkWrite> {
        condition_of(checker, invocation)?;
        Some(BulkWrite { checker: checker.clone(), event: event.clone(), invocation: invocation.clone() })
    }

    /// Those of `keys` that it covers. If that is not known for one of them, the write is as good as lost.
    pub fn covered<'a>(
        &self,
        keys: impl Iterator<Item = &'a Value>,
        fuel: &mut Fuel,
    ) -> Result<Vec<Value>, UnresolvedKey> {
        let mut covered = Vec::new();
        for key in keys {
            if covers(&self.checker, &self.event, &self.invocation, key, fuel)? {
                covered.push(key.clone());
            }
        }
        Ok(covered)
    }

    pub fn may_cover(&self, key: &Value) -> bool {
        covers(&self.checker, &self.event, &self.invocation, key, &mut Fuel::full()).unwrap_or(true)
    }
}

/// Whether a bulk rule covers `key`. For any other rule, that is not known.
pub fn covers(
    checker: &Checker,
    event: &Event,
    invocation: &Invocation,
    key: &Value,
    fuel: &mut Fuel,
) -> Result<bool, UnresolvedKey> {
    let condition = condition_of(checker, invocation).ok_or(UnresolvedKey { error: None })?;
    let mut evaluator = RuleEvaluator::new(checker, invocation, event, &UnknownLiveness);
    evaluator.locals.push(Ok(key.clone()));
    evaluator.eval_bool(RuleField::Keys, condition, &[], fuel).ok_or(UnresolvedKey { error: evaluator.error })
}

fn condition_of<'a>(checker: &'a Checker, invocation: &Invocation) -> Option<&'a Expr> {
    let rule = &checker.rules[invocation.rule];
    rule.keys.as_ref().filter(|_| rule.each.is_none() || invocation.element.is_some())
}
