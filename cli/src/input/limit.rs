//! Bounds the input of the commands that hold all of it in memory, so that they fit in 1 GiB.

use std::cell::Cell;

use anyhow::{Result, ensure};
use telltale_core::event::Decoded;
use telltale_core::value::Value;

/// The rest of a gibibyte is for the program, and for the checkers' state.
const MAX_BYTES: usize = 512 << 20;
/// What an allocation takes beyond its contents.
const ALLOCATION: usize = 32;
const JSON_VALUE: usize = size_of::<serde_json::Value>();
/// A B-tree's node has room for 11 members, and may be half empty.
const JSON_NODE: usize = 640;
const MEMBERS_PER_NODE: usize = 6;

pub struct InputLimit {
    max_events: usize,
    /// Roughly the bytes that the command keeps for an event.
    weigh: fn(&Decoded) -> usize,
    remedy: &'static str,
    events: Cell<usize>,
    bytes: Cell<usize>,
}

impl InputLimit {
    pub fn for_sorting() -> InputLimit {
        let remedy = "which is all that --sort holds in memory; sort it beforehand, or raise events.maxDelay and leave --sort out";
        InputLimit::new(1_000_000, Decoded::weight, remedy)
    }

    /// A trace's events are kept both decoded and as JSON values.
    pub fn for_traces() -> InputLimit {
        let weigh = |decoded: &Decoded| {
            let event = &decoded.event;
            let text = if event.line.is_some() { 0 } else { event.weight() };
            event.weight() + text + json_weight(&event.args.to_value()) + json_weight(&event.result.to_value())
        };
        InputLimit::new(250_000, weigh, "which is all that this command holds in memory; give fewer or shorter traces")
    }

    fn new(max_events: usize, weigh: fn(&Decoded) -> usize, remedy: &'static str) -> InputLimit {
        InputLimit { max_events, weigh, remedy, events: Cell::new(0), bytes: Cell::new(0) }
    }

    /// Counts an event, or a line that is none. Returns whether there is room for it.
    pub fn admit(&self, event: Option<&Decoded>) -> bool {
        self.events.set(self.events.get() + 1);
        self.bytes.set(self.bytes.get().saturating_add(event.map_or(0, self.weigh)));
        self.events.get() <= self.max_events && self.bytes.get() <= MAX_BYTES
    }

    pub fn check(&self) -> Result<()> {
        let InputLimit { max_events, remedy, .. } = self;
        let events = self.events.get();
        ensure!(events <= *max_events, "the input has more than {max_events} events, {remedy}");
        let mebibytes = MAX_BYTES >> 20;
        ensure!(
            self.bytes.get() <= MAX_BYTES,
            "the input's first {events} events take over {mebibytes} MiB once decoded, {remedy}"
        );
        Ok(())
    }
}

/// Roughly the bytes that `value` takes as a `serde_json::Value`.
fn json_weight(value: &Value) -> usize {
    match value {
        Value::List(list) => ALLOCATION + list.items.iter().map(|item| JSON_VALUE + json_weight(item)).sum::<usize>(),
        Value::Map(map) => {
            let members = map.iter().map(|(name, member)| json_weight(name) + json_weight(member));
            map.iter().count().div_ceil(MEMBERS_PER_NODE) * JSON_NODE + members.sum::<usize>()
        }
        Value::Bytes(bytes) => ALLOCATION + 2 * bytes.len(),
        other => other.as_text().map_or(0, |text| ALLOCATION + text.len()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use telltale_core::event::decode;

    use super::*;

    #[test]
    fn small_objects_count_for_what_they_take_and_not_for_their_text() {
        let line = json!({"op": "a", "args": vec![json!({"a": 1}); 1000]}).to_string();
        let event = decode(line.as_bytes()).unwrap();
        let limit = InputLimit::for_traces();
        let admitted = std::iter::repeat(&event).take_while(|event| limit.admit(Some(event))).count();
        assert!(admitted * 1000 * JSON_NODE < MAX_BYTES && admitted > 100, "{admitted}");
        assert!(limit.check().unwrap_err().to_string().contains("over 512 MiB once decoded"));
    }
}
