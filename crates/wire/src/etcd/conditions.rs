//! What the outcome of a transaction says of its conditions.

use telltale_core::value::Value;

use super::facts::{Fact, MAX_FACTS};
use super::keys;
use super::proto::Compare;
use crate::digest::digest;
use crate::reporter::Fields;

/// By the numbers of `CompareResult`.
const RELATIONS: [&str; 4] = ["==", ">", "<", "!="];

/// Those on one key whose outcome is known. If one of several has failed, the reply does not say which.
pub fn describe(conditions: &[Compare], held: bool, at: i64) -> Vec<Value> {
    let known = conditions.iter().filter(|it| (held || conditions.len() == 1) && it.range_end.is_empty());
    let described = known.filter_map(|condition| {
        let (field, operand) = operand(condition)?;
        let fields = Fields::new().with("key", keys::key(&condition.key)).with("field", field);
        let fields = fields.with("relation", relation(condition)?).with("operand", operand);
        Some(Value::from(fields.with("held", Value::Bool(held)).with("at", Value::Int(at))))
    });
    described.take(MAX_FACTS).collect()
}

/// What a condition shows of its key, given that it held.
pub fn fact(condition: &Compare, at: i64) -> Option<Fact> {
    if relation(condition)? != "==" || !condition.range_end.is_empty() {
        return None;
    }
    match operand(condition)? {
        ("version" | "created" | "mod", Value::Int(0)) => Some(Fact::absent(&condition.key, at)),
        ("mod", Value::Int(modified)) => Some(Fact::exists(&condition.key, modified, at)),
        _ => None,
    }
}

fn relation(condition: &Compare) -> Option<&'static str> {
    RELATIONS.get(usize::try_from(condition.result).ok()?).copied()
}

fn operand(condition: &Compare) -> Option<(&'static str, Value)> {
    Some(match condition.target {
        0 => ("version", Value::Int(condition.version)),
        1 => ("created", Value::Int(condition.create_revision)),
        2 => ("mod", Value::Int(condition.mod_revision)),
        3 => ("value", digest(&condition.value)),
        4 => ("lease", Value::Int(condition.lease)),
        _ => return None,
    })
}
