//! TTLs, and the commands that set and read them.

use telltale_core::time::Time;
use telltale_core::value::Value;

use super::resp::{Item, Word};
use super::steps::{Arguments, Step, found, is_done};
use crate::reporter::Fields;

/// A timestamp cannot hold every TTL that Redis can.
const LONGEST_TTL_MS: i64 = 20 * 365 * 86_400_000;

/// How a command gives a TTL.
#[derive(Clone, Copy)]
pub struct Unit {
    millis: i64,
    is_instant: bool,
}

impl Unit {
    pub const EX: Unit = Unit { millis: 1000, is_instant: false };
    pub const PX: Unit = Unit { millis: 1, is_instant: false };
    pub const EXAT: Unit = Unit { millis: 1000, is_instant: true };
    pub const PXAT: Unit = Unit { millis: 1, is_instant: true };

    pub fn named(option: &Word) -> Option<Unit> {
        let units = [("EX", Unit::EX), ("PX", Unit::PX), ("EXAT", Unit::EXAT), ("PXAT", Unit::PXAT)];
        units.into_iter().find(|(name, _)| option.is(name)).map(|(_, unit)| unit)
    }

    /// In milliseconds.
    pub fn ttl(self, amount: &Word, now: Time) -> Option<i64> {
        let millis = amount.number()?.saturating_mul(self.millis);
        let ttl = millis.saturating_sub(if self.is_instant { now.0 / 1_000_000 } else { 0 });
        (ttl <= LONGEST_TTL_MS).then_some(ttl.max(0))
    }

    /// Adds `ttl`, and `at` for an instant.
    pub fn add_to(self, args: Fields, amount: &Word, now: Time) -> Option<Fields> {
        let at = Time(amount.number()?.max(0).saturating_mul(self.millis * 1_000_000));
        let args = args.with("ttl", Value::Int(self.ttl(amount, now)?));
        Some(args.with_some("at", self.is_instant.then(|| Value::from(&*at.to_string()))))
    }
}

pub fn expire(Arguments { words, now }: Arguments, unit: Unit) -> Option<Vec<Step>> {
    let [key, amount, conditions @ ..] = words else { return None };
    Some(vec![expire_step(key, unit.add_to(Fields::new(), amount, now)?, !conditions.is_empty())])
}

pub fn persist(arguments: Arguments) -> Option<Vec<Step>> {
    Some(vec![expire_step(arguments.words.first()?, Fields::new(), true)])
}

fn expire_step(key: &Word, args: Fields, is_conditional: bool) -> Step {
    Step::new("expire", key, args, move |reply| {
        let is_done = is_done(reply)?;
        Some((is_done, if is_conditional && !is_done { Fields::new() } else { found(is_done) }))
    })
}

/// `TTL` rounds to the nearest second.
pub fn time_left(arguments: Arguments, unit: Unit) -> Option<Vec<Step>> {
    let [key] = arguments.words else { return None };
    let read = move |reply: &Item| {
        let result = match *reply {
            Item::Int(-2) => found(false),
            Item::Int(..0) => found(true).with("ttl", Value::Null),
            Item::Int(left) => {
                let bound = |error| left.saturating_mul(unit.millis).saturating_add(error).min(2 * LONGEST_TTL_MS);
                let bounds = [-unit.millis / 2, unit.millis / 2].map(|error| Value::Int(bound(error)));
                found(true).with("ttl", Value::list(bounds.into()))
            }
            _ => return None,
        };
        Some((true, result))
    };
    Some(vec![Step::new("exists", key, Fields::new(), read)])
}
