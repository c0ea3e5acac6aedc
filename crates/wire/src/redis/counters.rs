//! `INCR` and its kin.

use flate2::Crc;
use telltale_core::value::Value;

use super::resp::{Item, Word};
use super::steps::{Arguments, Step, TRUE, key_text};
use crate::digest::digest;
use crate::reporter::Fields;

/// Within these, the checker's sums cannot overflow.
const MAX_STEP: u64 = 1 << 53;
const MAX_COUNT: u64 = 1 << 62;

/// `INCR` and `DECR`.
pub fn step(arguments: Arguments, by: i64) -> Option<Vec<Step>> {
    let [key] = arguments.words else { return None };
    Some(vec![increment(key, by)])
}

/// `INCRBY` and `DECRBY`.
pub fn step_by(arguments: Arguments, sign: i64) -> Option<Vec<Step>> {
    let [key, amount] = arguments.words else { return None };
    Some(vec![increment(key, sign * amount.number().filter(|by| by.unsigned_abs() <= MAX_STEP)?)])
}

/// `INCRBYFLOAT`. Its reply is the new value, but its arithmetic is not checked.
pub fn step_by_float(arguments: Arguments) -> Option<Vec<Step>> {
    let [key, _] = arguments.words else { return None };
    let read = |reply: &Item| Some((true, Fields::new().with("now", reply.word()?.digest())));
    Some(vec![Step { read: Box::new(read), ..Step::change(key_text(key)) }])
}

/// The digest of a number, as Redis stores it.
pub fn number_digest(number: i64) -> Value {
    digest(number.to_string().as_bytes())
}

fn increment(key: &Word, by: i64) -> Step {
    // Digests cannot be added to. So the number is shifted, and does not show in evidence.
    let mut shift = Crc::new();
    shift.update(key.head());
    let shift = i64::from(shift.sum());
    let read = move |reply: &Item| {
        let now = reply.number()?;
        let result = Fields::new().with("now", number_digest(now));
        if now.unsigned_abs() > MAX_COUNT {
            return Some((true, result));
        }
        let was = now - by;
        let at_least = was.unsigned_abs().checked_ilog2().map_or(0, |power| 1 << power);
        let result = result.with("was", number_digest(was)).with("count", Value::Int(now + shift));
        Some((true, result.with("atLeast", Value::Int(at_least)).with_some("found", (was != 0).then_some(TRUE))))
    };
    Step::new("change", key, Fields::new().with("type", "counter").with("by", Value::Int(by)), read)
}
