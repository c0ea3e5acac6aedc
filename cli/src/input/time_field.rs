//! Finds the field that probably holds the time of an event that has none.

use telltale_core::time::{Time, parse_local};
use telltale_core::value::Value;

const SHORT_NAMES: [&str; 10] = ["t", "ts", "at", "when", "now", "begin", "started", "ended", "finished", "stop"];
const PARTS_OF_NAMES: [&str; 5] = ["time", "date", "stamp", "epoch", "clock"];
const ENDS_OF_NAMES: [&str; 4] = ["_at", "At", "_ts", "Ts"];

#[derive(Clone, Debug, PartialEq)]
pub struct TimeField {
    /// Such as `ts` or `args.ts`.
    pub path: String,
    /// It is in `args` or `result`, where it may be only data.
    pub is_in_payload: bool,
}

impl TimeField {
    pub fn find(object: &Value) -> Option<TimeField> {
        let own = times_in(object).next().map(|name| TimeField { path: name.into(), is_in_payload: false });
        own.or_else(|| {
            members(object).find_map(|(parent, inner)| {
                let path = format!("{parent}.{}", times_in(inner).next()?);
                Some(TimeField { path, is_in_payload: matches!(parent, "args" | "result") })
            })
        })
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let map = if let Value::Map(map) = object { Some(map) } else { None };
    map.into_iter().flat_map(|map| map.iter()).filter_map(|(name, value)| Some((name.as_text()?, value)))
}

/// The names of the members that look like times, with those that are named like one first.
fn times_in(object: &Value) -> impl Iterator<Item = &str> {
    let is_date = |value: &Value| {
        value
            .as_text()
            .is_some_and(|text| text.contains(':') && (Time::parse(text).is_some() || parse_local(text).is_some()))
    };
    let is_time = move |value: &Value| is_date(value) || Time::parse(&value.to_text()).is_some();
    let named = members(object).filter(move |(name, value)| is_named_like_a_time(name) && is_time(value));
    let dated = members(object).filter(move |(name, value)| is_date(value) && !matches!(*name, "args" | "result"));
    named.chain(dated).map(|(name, _)| name)
}

fn is_named_like_a_time(name: &str) -> bool {
    let lower = name.trim_start_matches(['@', '_']).to_lowercase();
    let has_part = PARTS_OF_NAMES.iter().any(|part| lower.contains(part));
    SHORT_NAMES.contains(&&*lower)
        || matches!(&*lower, "start" | "end")
        || has_part && !["timeout", "update", "candidate"].iter().any(|other| lower.contains(other))
        || ENDS_OF_NAMES.iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_told_by_its_name_or_by_its_form() {
        for (object, path) in [
            (r#"{"key":1798188000,"ts":5}"#, Some("ts")),
            (r#"{"@timestamp":"2026-01-02T03:04:05Z"}"#, Some("@timestamp")),
            (r#"{"createdAt":1798188000123}"#, Some("createdAt")),
            (r#"{"logged":"2026-01-02 03:04:05"}"#, Some("logged")),
            (r#"{"args":{"when":1.5}}"#, Some("args.when")),
            (r#"{"key":1798188000,"timeout":5,"time_zone":"UTC"}"#, None),
        ] {
            let found = TimeField::find(&Value::from_json(object.as_bytes()).unwrap());
            assert_eq!(found.map(|field| field.path).as_deref(), path, "{object}");
        }
    }
}
