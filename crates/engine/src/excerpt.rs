//! A check that passed, with the latest events of its key.

use std::sync::Arc;

use telltale_core::event::Event;
use telltale_lang::checker::Checker;

#[derive(Debug)]
pub struct Excerpt {
    pub(crate) checker: Arc<Checker>,
    /// Oldest first. The checked event is among them if it wrote.
    pub(crate) history: Vec<Arc<Event>>,
    pub(crate) checked: CheckedEvent,
}

#[derive(Debug)]
pub(crate) struct CheckedEvent {
    pub event: Arc<Event>,
    pub is_deadline: bool,
}

impl Excerpt {
    pub(crate) const MAX_HISTORY: usize = 16;

    pub fn weight(&self) -> usize {
        self.history.iter().chain([&self.checked.event]).map(|event| event.weight()).sum()
    }

    /// All its events, in order. The last is the checked one, or the write that met its deadline.
    pub(crate) fn events(&self) -> Vec<Arc<Event>> {
        let mut events = self.history.clone();
        let checked = self.checked.event.to_json();
        if events.iter().all(|event| event.to_json() != checked) {
            let place = if self.checked.is_deadline { 0 } else { events.len() };
            events.insert(place, self.checked.event.clone());
        }
        events.sort_by_key(|event| event.latest_end());
        events
    }
}
