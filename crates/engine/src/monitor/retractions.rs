//! Tracks reported violations, so that they can be withdrawn if a loss is detected that may explain them.

use std::collections::VecDeque;

use telltale_core::position::Position;
use telltale_core::value::Value;

use super::keys::key_hash;

#[derive(Debug, Default)]
pub struct RetractionLog {
    /// Oldest first. Past `capacity` the oldest can no longer be withdrawn.
    open: VecDeque<Retractable>,
    pub capacity: usize,
    next_serial: u64,
}

#[derive(Debug)]
struct Retractable {
    serial: u64,
    position: Position,
    key_hash: u64,
}

impl RetractionLog {
    /// Gives a violation its serial, and tracks it if it depends on earlier events.
    pub fn register(&mut self, position: Position, key: &Value, needs_history: bool) -> u64 {
        let serial = self.next_serial;
        self.next_serial += 1;
        if needs_history {
            self.open.drain(..self.open.len().saturating_sub(self.capacity));
            self.open.push_back(Retractable { serial, position, key_hash: key_hash(key) });
        }
        serial
    }

    /// Removes the violations after `since`, of one key or of all, and returns their serials.
    pub fn withdraw(&mut self, since: Position, key: Option<&Value>) -> Vec<u64> {
        let key_hash = key.map(key_hash);
        let mut serials = Vec::new();
        self.open.retain(|open| {
            let explained = open.position > since && key_hash.is_none_or(|hash| hash == open.key_hash);
            if explained {
                serials.push(open.serial);
            }
            !explained
        });
        serials
    }
}
