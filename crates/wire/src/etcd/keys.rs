//! Keys and ranges, as events have them.

use telltale_core::value::Value;

use crate::reporter::Fields;

const AFTER_EVERY_KEY: &str = "\u{100}";

/// One character for each byte, so that keys compare as they do in etcd.
pub fn key(bytes: &[u8]) -> Value {
    Value::String(bytes.iter().copied().map(char::from).collect())
}

/// From `key` up to `end`.
pub fn range(first: &[u8], range_end: &[u8]) -> Fields {
    let first = if first.is_empty() { b"\0" } else { first };
    let end = match range_end {
        b"" => key(&[first, b"\0"].concat()),
        b"\0" => AFTER_EVERY_KEY.into(),
        _ => key(range_end),
    };
    Fields::new().with("key", key(first)).with("end", end)
}

pub fn is_in_range(key: &[u8], first: &[u8], range_end: &[u8]) -> bool {
    match range_end {
        b"" => key == first,
        b"\0" => key >= first,
        _ => first <= key && key < range_end,
    }
}
