//! One write to a key's state, as its history keeps it.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use telltale_cel::Fuel;
use telltale_core::event::{Event, StoredEvent};
use telltale_core::position::Position;
use telltale_core::value::{Cell, Value};
use telltale_lang::checker::Checker;

use super::disputes::Disputes;
use super::footprint::{Footprint, Part};
use crate::counterexample::HistoryEntry;
use crate::monitor::evaluator::Invocation;
use crate::monitor::interval::Interval;

/// An invocation that changed the state, or might have in another order.
#[derive(Clone, Debug)]
pub struct StateWrite {
    pub stored: StoredEvent,
    pub invocation: Invocation,
    pub position: Position,
    pub interval: Interval,
    /// One for each statement that ran.
    pub undo: SmallVec<[Undo; 2]>,
    /// Set if the write commutes with all others that have the same.
    pub family: Option<u16>,
    /// Computed on first use, since most writes overlap nothing.
    footprint: OnceLock<Arc<Footprint>>,
}

impl StateWrite {
    #[inline]
    pub fn new(event: &Arc<Event>, invocation: &Invocation, position: Position, interval: Interval) -> StateWrite {
        StateWrite {
            stored: StoredEvent::of(event),
            invocation: invocation.clone(),
            position,
            interval,
            undo: SmallVec::new(),
            family: None,
            footprint: OnceLock::new(),
        }
    }

    pub fn footprint(&self, checker: &Checker, fuel: &mut Fuel) -> &Footprint {
        self.footprint_with(checker, || self.stored.load(&checker.projection), fuel)
    }

    /// Like `footprint`, for a caller that still has the event.
    pub fn footprint_with(
        &self,
        checker: &Checker,
        event: impl FnOnce() -> Option<Arc<Event>>,
        fuel: &mut Fuel,
    ) -> &Footprint {
        self.footprint.get_or_init(|| Arc::new(Footprint::of(checker, &self.invocation, event, fuel)))
    }
}

impl HistoryEntry for StateWrite {
    fn rule(&self) -> usize {
        self.invocation.rule
    }

    fn weight(&self) -> usize {
        size_of::<StateWrite>() + self.stored.weight() + self.undo.iter().map(|undo| undo.old.weight()).sum::<usize>()
    }
}

/// What a statement's target held before it ran.
#[derive(Clone, Debug)]
pub struct Undo {
    pub variable: usize,
    pub path: Box<[Value]>,
    /// Doubtful if it was in dispute.
    pub old: Cell,
}

impl Undo {
    /// A write makes the maps above its target, so the path stops at the first cell that is not a map.
    #[inline]
    pub fn before_write(cells: &[Cell], variable: usize, path: &[Value], disputes: &Disputes) -> Undo {
        let mut cell = &cells[variable];
        let mut depth = 0;
        while let (Cell::Set(Value::Map(map)), Some(key)) = (cell, path.get(depth)) {
            cell = map.get(key);
            depth += 1;
        }
        let path = &path[..depth];
        let is_disputed = !disputes.is_empty() && disputes.meets(&Part::holding(variable, path));
        Undo { variable, path: path.into(), old: if is_disputed { Cell::Doubtful } else { cell.clone() } }
    }

    pub fn part(&self) -> Part {
        Part::holding(self.variable, &self.path)
    }

    /// Puts `cell` where the statement wrote.
    pub fn put(&self, cells: &mut [Cell], cell: Cell) {
        // A value in the way that is not a map becomes doubtful, which is what the error says.
        let _ = cells[self.variable].write(&self.path, cell);
    }
}
