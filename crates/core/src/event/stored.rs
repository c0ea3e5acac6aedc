//! An event that is kept for later: as evidence, or until all that overlaps it has come.
//!
//! Its line takes a third to a tenth of the memory of the event.

use std::sync::Arc;

use smol_str::SmolStr;

use super::decode::decode_text;
use super::{Event, Provenance};
use crate::time::Time;

#[derive(Clone, Debug)]
pub enum StoredEvent {
    /// With what the stream may have filled in.
    Line {
        line: Arc<str>,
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

    pub fn recall(&self) -> Option<Arc<Event>> {
        match self {
            StoredEvent::Line { line, start, end, node, provenance } => {
                let mut event = decode_text(line.clone()).ok()?;
                let filled = Arc::get_mut(&mut event)?;
                (filled.start, filled.end, filled.node, filled.provenance) =
                    (*start, *end, node.clone(), provenance.clone());
                Some(event)
            }
            StoredEvent::Whole(event) => Some(event.clone()),
        }
    }
}
