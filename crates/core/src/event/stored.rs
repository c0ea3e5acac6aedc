//! An event that is kept for later: as evidence, or until all that overlaps it has come.
//!
//! Only its line is kept where that is enough, since a line takes a fraction of the memory of an event.

use std::sync::Arc;

use smol_str::SmolStr;

use super::decode::decode_shared;
use super::{Event, Projection, Provenance};
use crate::time::Time;

#[derive(Clone, Debug)]
pub enum StoredEvent {
    /// The line, and the fields that the stream may have filled in.
    Line {
        line: Arc<[u8]>,
        start: Time,
        end: Time,
        node: SmolStr,
        provenance: Provenance,
    },
    Whole(Arc<Event>),
}

impl StoredEvent {
    pub fn of(event: &Arc<Event>) -> StoredEvent {
        match event.line.clone().filter(|_| !event.args_lost) {
            Some(line) => StoredEvent::Line {
                line,
                start: event.start,
                end: event.end,
                node: event.node.clone(),
                provenance: event.provenance.clone(),
            },
            None => StoredEvent::Whole(event.clone()),
        }
    }

    pub fn weight(&self) -> usize {
        size_of::<StoredEvent>()
            + match self {
                StoredEvent::Line { line, .. } => line.len(),
                StoredEvent::Whole(event) => event.weight(),
            }
    }

    /// The event again, decoded for a checker that reads `projection`.
    pub fn load(&self, projection: &Projection) -> Option<Arc<Event>> {
        match self {
            StoredEvent::Line { line, start, end, node, provenance } => {
                let mut event = decode_shared(line.clone(), projection).ok()?;
                let filled = Arc::get_mut(&mut event)?;
                filled.start = *start;
                filled.end = *end;
                filled.node = node.clone();
                filled.provenance = provenance.clone();
                Some(event)
            }
            StoredEvent::Whole(event) => Some(event.clone()),
        }
    }
}
