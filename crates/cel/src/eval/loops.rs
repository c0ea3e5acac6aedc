//! The macros that loop over a list or a map.
//!
//! A doubtful entry may be absent, so it never settles a loop. It leaves the answer unknown only if it could change it.

use telltale_core::value::{Cell, Map, Value};

use super::Evaluator;
use crate::cost::BYTES_WRITTEN_PER_UNIT;
use crate::error::{EvalError, Evaluated, expected, truth, undoubted};
use crate::expr::{Expr, Loop, LoopBody};

/// One turn of a loop.
enum Turn<'a> {
    /// The first variable, and the second if there are two.
    Present(Value, Option<&'a Value>),
    /// The key of an entry that may or may not be there.
    Doubtful {
        key: &'a Value,
        two_variables: bool,
    },
    Absent,
    /// Stands for all the entries that the map may have and does not list.
    Unlisted,
}

impl Evaluator<'_> {
    pub(super) fn run_loop(&mut self, looping: &Loop) -> Evaluated {
        let range = self.eval(&looping.range)?;
        let turns = turns(&range, looping.two_variables)?;
        match &looping.body {
            LoopBody::All(test) => {
                self.decide(false, turns, |this, turn| this.test(&turn, test, true).map(Value::Bool))
            }
            LoopBody::Exists(test) => {
                self.decide(true, turns, |this, turn| this.test(&turn, test, false).map(Value::Bool))
            }
            LoopBody::ExistsOne(test) => self.exists_one(turns, test),
            // It would only find out at its end that it has no answer.
            _ if matches!(&range, Value::Map(map) if !map.lists_every_key()) => Err(EvalError::Unknown),
            LoopBody::Collect { keep, element } => {
                let mut items = Vec::new();
                self.collect(turns, keep.as_ref(), element, |_, item| items.push(item))?;
                self.built(Value::list(items))
            }
            LoopBody::CollectByKey { keep, element } => {
                // Its keys are compared as they are put in.
                self.read(&range)?;
                let mut map = Map::default();
                self.collect(turns, keep.as_ref(), element, |key, value| map.insert(key, value))?;
                self.built(map.into())
            }
        }
    }

    /// `neutral` is the answer that has the same effect on the loop as an entry that is absent.
    fn test(&mut self, turn: &Turn, test: &Expr, neutral: bool) -> Result<bool, EvalError> {
        match turn {
            Turn::Present(first, second) => truth(self.eval_with(variables(first, *second), test)),
            Turn::Doubtful { key, two_variables } => {
                let value = two_variables.then_some(Err(EvalError::Unknown));
                match truth(self.eval_with([Ok((*key).clone())].into_iter().chain(value), test)) {
                    Ok(answer) if answer == neutral => Ok(neutral),
                    Err(EvalError::TooCostly) => Err(EvalError::TooCostly),
                    _ => Err(EvalError::Unknown),
                }
            }
            Turn::Absent => self.spend(1).map(|()| neutral),
            Turn::Unlisted => Err(EvalError::Unknown),
        }
    }

    /// As in CEL, two hits do not absorb an error.
    fn exists_one<'v>(&mut self, turns: impl Iterator<Item = Turn<'v>>, test: &Expr) -> Evaluated {
        let mut hits = 0;
        let mut may_have_more = false;
        for turn in turns {
            match self.test(&turn, test, false) {
                Ok(is_hit) => hits += usize::from(is_hit),
                Err(EvalError::Unknown) => may_have_more = true,
                Err(error) => return Err(error),
            }
        }
        if may_have_more && hits < 2 { Err(EvalError::Unknown) } else { Ok(Value::Bool(hits == 1)) }
    }

    /// Gives `take` the first variable and the element, for each turn that is kept.
    fn collect<'v>(
        &mut self,
        turns: impl Iterator<Item = Turn<'v>>,
        keep: Option<&Expr>,
        element: &Expr,
        mut take: impl FnMut(Value, Value),
    ) -> Result<(), EvalError> {
        for turn in turns {
            if keep.map_or(Ok(true), |keep| self.test(&turn, keep, false))? {
                let Turn::Present(first, second) = turn else { return Err(EvalError::Unknown) };
                self.spend(size_of::<Value>() / BYTES_WRITTEN_PER_UNIT)?;
                let element = undoubted(self.eval_with(variables(&first, second), element))?;
                take(first, element);
            }
        }
        Ok(())
    }
}

fn variables<'a>(first: &'a Value, second: Option<&'a Value>) -> impl Iterator<Item = Evaluated> {
    [first].into_iter().chain(second).cloned().map(Ok)
}

fn turns(range: &Value, two_variables: bool) -> Result<Box<dyn Iterator<Item = Turn<'_>> + '_>, EvalError> {
    Ok(match range {
        Value::List(list) if two_variables => {
            Box::new((0..).zip(&list.items).map(|(index, item)| Turn::Present(Value::Int(index), Some(item))))
        }
        Value::List(list) => Box::new(list.items.iter().map(|item| Turn::Present(item.clone(), None))),
        Value::Map(map) if map.is_tentative() && map.known_len().is_none() => return Err(EvalError::Unknown),
        Value::Map(map) => {
            let listed = map.cells().map(move |(key, cell)| match cell {
                _ if cell.presence().is_none() => Turn::Doubtful { key, two_variables },
                Cell::Set(value) => Turn::Present(key.clone(), two_variables.then_some(value)),
                Cell::Absent | Cell::Doubtful => Turn::Absent,
            });
            Box::new(listed.chain((!map.lists_every_key()).then_some(Turn::Unlisted)))
        }
        other => return Err(expected("a list or a map to loop over", other)),
    })
}
