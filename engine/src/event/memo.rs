//! An event that is kept in case it is needed as evidence.
//!
//! Its line takes a tenth of the memory of its values. Every key keeps a few, and hardly any is ever read again.

use std::sync::Arc;

use super::{Event, decode};
use crate::time::Time;

#[derive(Debug)]
pub enum Memo {
    /// With what the stream may have filled in.
    Line {
        line: Arc<[u8]>,
        start: Time,
        end: Time,
        node: Arc<str>,
    },
    Whole(Arc<Event>),
}

impl Memo {
    pub fn of(event: &Arc<Event>) -> Memo {
        match event.line.clone() {
            Some(line) => Memo::Line { line, start: event.start, end: event.end, node: event.node.clone() },
            None => Memo::Whole(event.clone()),
        }
    }

    pub fn is(&self, event: &Arc<Event>) -> bool {
        match self {
            Memo::Line { line, .. } => event.line.as_ref().is_some_and(|own| Arc::ptr_eq(own, line)),
            Memo::Whole(whole) => Arc::ptr_eq(whole, event),
        }
    }

    pub fn weight(&self) -> usize {
        size_of::<Memo>()
            + match self {
                Memo::Line { line, .. } => line.len(),
                Memo::Whole(event) => event.weight(),
            }
    }

    pub fn recall(&self) -> Option<Arc<Event>> {
        match self {
            Memo::Line { line, start, end, node } => {
                Some(Arc::new(Event { start: *start, end: *end, node: node.clone(), ..decode(line).ok()?.event }))
            }
            Memo::Whole(event) => Some(event.clone()),
        }
    }
}
