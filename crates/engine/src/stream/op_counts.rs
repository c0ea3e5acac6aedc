//! How many events of each operation and outcome a stream has taken.

use foldhash::HashMap;
use smol_str::SmolStr;
use telltale_core::event::Event;
use telltale_core::spec::Outcome;

/// Senders choose the names. One that finds no room is counted once the table has been taken.
const MAX_OPS: usize = 256;

/// Each operation's counts are in the order of `Outcome::ALL`.
#[derive(Debug, Default)]
pub struct OpCounts(HashMap<SmolStr, [u64; 4]>);

impl OpCounts {
    #[inline]
    pub(super) fn add(&mut self, event: &Event) {
        let outcome = event.outcome as usize;
        if let Some(counts) = self.0.get_mut(&event.op) {
            counts[outcome] += 1;
        } else if self.0.len() < MAX_OPS {
            self.0.entry(event.op.clone()).or_default()[outcome] = 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves out counts of zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Outcome, u64)> {
        self.0.iter().flat_map(|(op, counts)| {
            let by_outcome = Outcome::ALL.into_iter().zip(*counts).filter(|(_, count)| *count > 0);
            by_outcome.map(|(outcome, count)| (op.as_str(), outcome, count))
        })
    }
}
