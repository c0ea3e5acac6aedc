//! Cuts an event down to what checkers read, so that the rest never leaves its pod.

use std::collections::BTreeMap;

use telltale_cel::{EventField, Expr};
use telltale_core::event::{Event, Payload};
use telltale_core::value::{Map, Value};
use telltale_lang::checker::Checker;

#[derive(Debug, Default)]
pub struct Projection {
    args: Wanted,
    result: Wanted,
}

#[derive(Debug, Default)]
struct Wanted {
    whole: bool,
    entries: BTreeMap<Value, Wanted>,
}

impl Projection {
    pub fn of<'a>(checkers: impl Iterator<Item = &'a Checker>) -> Projection {
        let mut projection = Projection::default();
        let rules = checkers.flat_map(|checker| &checker.rules);
        let mut unvisited: Vec<&Expr> = rules.flat_map(|rule| rule.expressions()).collect();
        while let Some(expr) = unvisited.pop() {
            match projection.at(expr) {
                Some(wanted) => wanted.whole = true,
                None => unvisited.extend(expr.parts()),
            }
        }
        projection
    }

    /// If `expr` is a fixed path under `args` or `result`.
    fn at(&mut self, expr: &Expr) -> Option<&mut Wanted> {
        match expr {
            Expr::Field(EventField::Args) => Some(&mut self.args),
            Expr::Field(EventField::Result) => Some(&mut self.result),
            Expr::Optional(path) => self.at(path),
            Expr::Entry(entry) => match &entry.key {
                Expr::Constant(key) => Some(self.at(&entry.container)?.entries.entry(key.clone()).or_default()),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn apply(&self, event: &Event) -> Event {
        let cut = |wanted: &Wanted, payload: &Payload| match wanted.whole || !wanted.entries.is_empty() {
            true => payload
                .flat_part(|name| wanted.whole || wanted.entries.contains_key(&name.into()))
                .unwrap_or_else(|| wanted.apply(&payload.to_value()).into()),
            false => Payload::Empty,
        };
        Event { args: cut(&self.args, &event.args), result: cut(&self.result, &event.result), ..event.clone() }
    }
}

impl Wanted {
    fn apply(&self, value: &Value) -> Value {
        match value {
            Value::Map(map) if !self.whole => {
                let kept =
                    map.iter().filter_map(|(key, value)| Some((key.clone(), self.entries.get(key)?.apply(value))));
                kept.collect::<Map>().into()
            }
            other => other.clone(),
        }
    }
}
