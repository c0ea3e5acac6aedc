//! Wrong values that could stand in a right one's place.

use jiff::SignedDuration;
use telltale_core::value::{HASH_BYTES, Map, Value};

const MAX_DEPTH: usize = 4;
const MAX_MEMBERS: usize = 8;
/// Far enough from most numbers to break a bound.
const FAR: i32 = 1_000_000_000;
const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Copies of `value` with one thing changed in each. A text may be changed into one of `texts`.
pub fn changes(value: &Value, texts: &[Value]) -> Vec<Value> {
    changes_within(value, texts, MAX_DEPTH)
}

fn changes_within(value: &Value, texts: &[Value], depth: usize) -> Vec<Value> {
    let steps = [1, -1, FAR, -FAR];
    let mut changed: Vec<Value> = match value {
        Value::Null => vec!["x".into(), Value::Int(1)],
        Value::Bool(flag) => vec![Value::Bool(!flag)],
        Value::Int(number) => steps.map(|step| Value::Int(number.saturating_add(step.into()))).into(),
        Value::Uint(number) => steps.map(|step| Value::Uint(number.saturating_add_signed(step.into()))).into(),
        Value::Double(number) => steps.map(|step| Value::Double(number + f64::from(step))).into(),
        Value::String(text) => [&[format!("{text}x").as_str().into(), "".into()], texts].concat(),
        Value::Bytes(bytes) => vec![Value::Bytes([&bytes[..], b"x"].concat().into())],
        Value::Timestamp(time) => {
            [HOUR, -HOUR].into_iter().filter_map(|step| time.checked_add(step).ok()).map(Value::Timestamp).collect()
        }
        Value::Duration(span) => [HOUR, -HOUR].map(|step| Value::Duration(span.saturating_add(step))).into(),
        Value::Opaque(_) if value.is_redacted() => vec![Value::redacted(&[0; HASH_BYTES])],
        Value::Opaque(_) if value.as_digest().is_some() => vec![Value::digest(&"0".repeat(32))],
        Value::List(list) if depth > 0 => list_changes(&list.items, texts, depth - 1),
        Value::Map(map) if depth > 0 => member_changes(map, texts, depth - 1),
        _ => Vec::new(),
    };
    changed.retain(|changed| changed != value);
    changed
}

/// The last item is left out, repeated or changed.
fn list_changes(items: &[Value], texts: &[Value], depth: usize) -> Vec<Value> {
    let Some((last, rest)) = items.split_last() else { return vec![Value::list(vec!["x".into()])] };
    let changed = changes_within(last, texts, depth).into_iter().map(|changed| vec![changed]);
    let endings = [Vec::new(), vec![last.clone(); 2]].into_iter().chain(changed);
    endings.map(|ending| Value::list([rest, &ending].concat())).collect()
}

/// One member is changed, null or missing.
fn member_changes(map: &Map, texts: &[Value], depth: usize) -> Vec<Value> {
    let mut changed = Vec::new();
    for (name, member) in map.iter().take(MAX_MEMBERS) {
        for new in changes_within(member, texts, depth).into_iter().map(Some).chain([Some(Value::Null), None]) {
            let others = map.iter().filter(|(other, _)| *other != name).map(|(name, it)| (name.clone(), it.clone()));
            changed.push(others.chain(new.map(|new| (name.clone(), new))).collect::<Map>().into());
        }
    }
    changed
}
