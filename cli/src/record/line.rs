//! As much of an event as a recording needs to know. Its values stay as they were sent.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use serde_json::value::RawValue;
use telltale_core::event::{Rejection, decode};
use telltale_core::time::Time;

/// Not `seq`: a trace is a piece of a stream, and where the pieces meet there would seem to be holes.
const KEPT_FIELDS: [&str; 11] =
    ["op", "args", "result", "outcome", "start", "end", "time", "session", "node", "id", "traceparent"];

pub struct Line<'a> {
    pub bytes: &'a [u8],
    pub op: String,
    /// Its start and end, if it has a time of its own.
    pub times: Option<(Time, Time)>,
    fields: BTreeMap<String, &'a RawValue>,
}

impl<'a> Line<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Line<'a>, Rejection> {
        let end = decode(bytes)?.end();
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_slice(bytes).map_err(|error| Rejection::Malformed(error.to_string()))?;
        let time = |name: &str| Time::parse(fields.get(name)?.get().trim_matches('"'));
        let times = end.map(|end| (time("start").or_else(|| time("time")).unwrap_or(end), end));
        let op = fields.get("op").and_then(|op| serde_json::from_str(op.get()).ok()).unwrap_or_default();
        Ok(Line { bytes, op, times, fields })
    }

    pub fn field(&self, name: &str) -> Json {
        self.fields.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// On one line, with its newline.
    pub fn text(&self, added_time: Option<Time>) -> String {
        let is_replaced = |name: &str| added_time.is_some() && name == "time";
        let kept = KEPT_FIELDS.into_iter().filter(|name| !is_replaced(name));
        let fields = kept.filter_map(|name| Some(format!("\"{name}\":{}", self.fields.get(name)?.get())));
        let fields: Vec<_> = fields.chain(added_time.map(|time| format!("\"time\":\"{time}\""))).collect();
        format!("{{{}}}\n", fields.join(",").replace(['\n', '\r'], ""))
    }
}
