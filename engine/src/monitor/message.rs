//! What a violation says when its rule has no message: the assertion, with the values that it read.

use crate::cel::{Evaluated, Expr};
use crate::checker::Check;
use crate::text::shorten;

const SHOWN_READINGS: usize = 8;
const SHOWN_BYTES: usize = 120;
/// A larger value is not worth printing only to cut it.
const PRINTED_WEIGHT: usize = 64 * 1024;

pub fn describe(check: &Check, mut eval: impl FnMut(&Expr) -> Evaluated) -> String {
    let readings = check.readings.iter().take(SHOWN_READINGS).map(|reading| match eval(&reading.expr) {
        Ok(value) if value.weight() > PRINTED_WEIGHT => format!("{} is a large {}", reading.text, value.type_name()),
        Ok(value) => format!("{} = {}", reading.text, shorten(value.to_string(), SHOWN_BYTES)),
        Err(_) => format!("{} has no known value", reading.text),
    });
    let readings = readings.collect::<Vec<_>>().join(", ");
    let assertion = shorten(check.text.clone(), 400);
    if readings.is_empty() { format!("`{assertion}` is false") } else { format!("`{assertion}` is false: {readings}") }
}
