//! Events and losses that wait to be relayed to the aggregator.

use std::sync::Arc;

use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::time::Time;

/// What a stream has taken in since it was last drained.
#[derive(Debug, Default)]
pub struct RelayBuffer {
    pub events: Vec<Arc<Event>>,
    pub lost: Option<LostInterval>,
}

impl RelayBuffer {
    pub fn lose(&mut self, since: Time, until: Time, gap: Gap) {
        LostInterval { since, until, gap }.merge_into(&mut self.lost);
    }
}
