//! The open operations whose announcements could not be mapped. Any may be a write, so a gap lasts until they end.

use std::collections::BTreeMap;
use std::time::Duration;

use telltale_core::gap::{Gap, LostInterval};
use telltale_core::time::Time;
use telltale_core::value::Value;

const MAX_OPEN: usize = 16_384;
/// An operation's end may be lost.
const LONGEST: Duration = Duration::from_secs(600);

/// Their starts, by the tap's ids, which grow with time.
#[derive(Debug, Default)]
pub struct UnmappedOperations(BTreeMap<Value, Time>);

impl UnmappedOperations {
    pub fn begin(&mut self, id: Value, start: Time) {
        self.0.insert(id, start);
        if self.0.len() > MAX_OPEN {
            self.0.pop_first();
        }
    }

    pub fn end(&mut self, id: &Value) {
        self.0.remove(id);
    }

    /// The gap that they leave at `now`, if any is open.
    pub fn gap_at(&mut self, now: Time) -> Option<LostInterval> {
        while self.0.first_key_value().is_some_and(|(_, start)| *start + LONGEST < now) {
            self.0.pop_first();
        }
        self.0.values().next().map(|start| LostInterval { since: now.min(*start), until: now, gap: Gap::Loss })
    }
}
