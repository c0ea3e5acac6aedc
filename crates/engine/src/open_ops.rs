//! The operations that were announced and have not ended. Any of them may have taken effect already.

use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use smol_str::SmolStr;
use telltale_core::event::Event;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_core::value::Value;

/// How long an operation stays open after a gap, which may have hidden its end.
const KEPT_AFTER_GAP: Duration = Duration::from_secs(600);

/// An operation's clock, which tells its pod or its file; its session; and its id.
pub type OperationId = (u64, SmolStr, Value);

pub fn operation_id(event: &Event) -> OperationId {
    (event.provenance.clock, event.session.clone(), event.id.clone())
}

#[derive(Debug, Default)]
pub struct OpenOps {
    /// Oldest first.
    by_id: LinkedHashMap<OperationId, OpenOp>,
    announced: u64,
    weight: usize,
}

#[derive(Debug)]
pub struct OpenOp {
    /// No two have the same.
    pub number: u64,
    pub started: Arc<Event>,
    /// When the first gap since its start ended.
    pub gap_at: Option<Time>,
}

impl OpenOps {
    /// Call this for each event that has an `id`, in the order of checking.
    pub fn observe(&mut self, event: &Arc<Event>) {
        let id = operation_id(event);
        let ended = if event.outcome == Outcome::Started {
            self.announced += 1;
            self.weight += event.weight();
            self.by_id.insert(id, OpenOp { number: self.announced, started: event.clone(), gap_at: None })
        } else {
            self.by_id.remove(&id)
        };
        self.weight -= ended.map_or(0, |ended| ended.started.weight());
    }

    pub fn note_gap(&mut self, now: Time) {
        for open in self.by_id.values_mut().rev().take_while(|open| open.gap_at.is_none()) {
            open.gap_at = Some(now);
        }
    }

    /// Forgets the operations whose end was probably lost.
    #[inline]
    pub fn expire(&mut self, now: Time) {
        while self.oldest().is_some_and(|open| open.gap_at.is_some_and(|gap| gap + KEPT_AFTER_GAP < now)) {
            self.weight -= self.by_id.pop_front().map_or(0, |(_, open)| open.started.weight());
        }
    }

    /// `None` if the operation has ended.
    pub fn get(&self, started: &Arc<Event>) -> Option<&OpenOp> {
        self.by_id.get(&operation_id(started)).filter(|open| Arc::ptr_eq(&open.started, started))
    }

    pub fn oldest(&self) -> Option<&OpenOp> {
        self.by_id.front().map(|(_, open)| open)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &OpenOp> + DoubleEndedIterator {
        self.by_id.values()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}
