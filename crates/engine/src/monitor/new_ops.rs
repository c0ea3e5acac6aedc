//! The keys that were touched by operations which a paging checker never met in Shadow.
//!
//! Such an operation may be a write that the checker does not model, so it may explain any later violation on its key.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use smol_str::SmolStr;
use telltale_cel::{Expr, Fuel};
use telltale_core::event::Event;
use telltale_core::spec::Outcome;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Rule};

use super::route::route;

const MAX_OPS: usize = 32;
/// Stands for the operations past `MAX_OPS`.
const OTHER_OPS: SmolStr = SmolStr::new_static("(others)");
/// Past this many in all, an operation counts as touching every key.
const MAX_KEYS: usize = 4096;

#[derive(Debug, Default)]
pub struct NewOps {
    touched: BTreeMap<SmolStr, Touched>,
    keys: usize,
}

#[derive(Debug)]
enum Touched {
    Hashes(HashSet<u64>),
    EveryKey,
}

impl NewOps {
    #[cold]
    pub fn note(&mut self, checker: &Checker, event: &Event, fuel: &mut Fuel) {
        let has_room = self.touched.len() < MAX_OPS || self.touched.contains_key(&event.op);
        let op = if has_room { event.op.clone() } else { OTHER_OPS };
        let touched = self.touched.entry(op).or_insert_with(|| Touched::Hashes(HashSet::default()));
        let Touched::Hashes(hashes) = touched else { return };
        self.keys -= hashes.len();
        match keys_of(checker, event, fuel).filter(|keys| self.keys + hashes.len() + keys.len() <= MAX_KEYS) {
            Some(keys) => {
                hashes.extend(keys);
                self.keys += hashes.len();
            }
            None => *touched = Touched::EveryKey,
        }
    }

    /// A new operation that has touched the key.
    pub fn on_key(&self, key: &Value) -> Option<&SmolStr> {
        let has_key = |touched: &Touched| match touched {
            Touched::Hashes(hashes) => hashes.contains(&hash(key)),
            Touched::EveryKey => true,
        };
        self.touched.iter().find(|(_, touched)| has_key(touched)).map(|(op, _)| op)
    }

    pub fn forget_familiar(&mut self, checker: &Checker) {
        self.touched.retain(|op, _| checker.is_new_op(op));
        let count = |touched: &Touched| if let Touched::Hashes(hashes) = touched { hashes.len() } else { 0 };
        self.keys = self.touched.values().map(count).sum();
    }

    pub fn weight(&self) -> usize {
        self.keys * 2 * size_of::<u64>()
    }
}

fn hash(key: &Value) -> u64 {
    FixedState::default().hash_one(key)
}

/// The hashes of the keys that an event may have written, or `None` if it may have written any.
///
/// Where no rule names the operation, each rule that writes is asked what the key would be.
fn keys_of(checker: &Checker, event: &Event, fuel: &mut Fuel) -> Option<Vec<u64>> {
    let is_named = checker.rules.iter().any(|rule| rule.names_op(&event.op));
    let asked: fn(&Rule, &Event) -> Option<Match> = if is_named {
        |rule, event| (!rule.updates.is_empty() && rule.accepts_op(&event.op)).then(|| how_ended(event))
    } else {
        |rule, event| (!rule.updates.is_empty() && rule.keys.is_none()).then(|| how_ended(event))
    };
    let mut keys = Vec::new();
    let mut has_own_key = false;
    let mut lacks_key = false;
    route(checker, event, asked, fuel, |invocation, key, _| match key {
        Ok(key) => {
            has_own_key |= !matches!(checker.rules[invocation.rule].key, None | Some(Expr::Constant(_)));
            keys.push(hash(&key));
        }
        // A key that only a result would tell is left to the completion, and an operation that failed wrote nothing.
        Err(unresolved) => {
            lacks_key |= match event.outcome {
                Outcome::Started => unresolved.error.is_some(),
                Outcome::Fail => false,
                Outcome::Ok | Outcome::Unknown => true,
            }
        }
    });
    (!lacks_key || has_own_key && !is_named && !fuel.is_spent()).then_some(keys)
}

pub fn how_ended(event: &Event) -> Match {
    match event.outcome {
        Outcome::Started => Match::Open,
        Outcome::Unknown => Match::Doubt,
        Outcome::Ok | Outcome::Fail => Match::Run,
    }
}
