//! All that a Sequential checker remembers about one key.

use telltale_core::event::StoredEvent;
use telltale_core::position::Position;
use telltale_core::time::{Time, sooner};
use telltale_lang::checker::Checker;

use super::deadlines::Deadlines;
use crate::counterexample::{HistoryEntry, Window};
use crate::monitor::keys::Memory;
use crate::monitor::run::Part;
use crate::state::{Span, State};

#[derive(Debug)]
pub struct KeyState {
    pub state: State,
    /// Failures before this are inconclusive.
    pub warm_at: Time,
    pub deadlines: Deadlines,
    pub window: Window<Write>,
    /// Whether it may differ from what `KeyState::blank` would give.
    pub touched: bool,
}

/// A run of a rule that changed the state.
#[derive(Clone, Debug)]
pub struct Write {
    pub stored: StoredEvent,
    pub part: Part,
    pub position: Position,
}

impl HistoryEntry for Write {
    fn rule(&self) -> usize {
        self.part.rule
    }

    fn weight(&self) -> usize {
        size_of::<Write>() + self.stored.weight()
    }
}

impl KeyState {
    pub fn new(state: State) -> KeyState {
        KeyState {
            state,
            warm_at: Time::MIN,
            deadlines: Deadlines::default(),
            window: Window::default(),
            touched: false,
        }
    }

    /// For a key of which nothing is stored. `lost_at` is when it was last lost, if ever.
    pub fn blank(checker: &Checker, lost_at: Option<Time>, now: Time) -> KeyState {
        let mut state = State::blank(checker, lost_at);
        state.expire(checker, Span::at(now));
        KeyState { warm_at: lost_at.map_or(Time::MIN, |time| time + checker.recovery.warmup()), ..KeyState::new(state) }
    }

    /// Whether storing it would add nothing to `blank`.
    pub fn is_redundant(&self, checker: &Checker, now: Time, lost_at: impl FnOnce() -> Option<Time>) -> bool {
        let settled = || self.state.next_expiry().is_none() && self.warm_at <= now;
        let is_blank = || {
            let blank = KeyState::blank(checker, lost_at(), now);
            self.state.cells.iter().zip(&blank.state.cells).all(|(own, blank)| own.is_same(blank))
        };
        self.deadlines.is_empty() && (!self.touched || self.state.may_be_blank(checker) && settled() && is_blank())
    }

    /// When time alone next changes something.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let warm = Some(self.warm_at).filter(|warm_at| *warm_at > now);
        sooner(sooner(self.deadlines.next_overdue(), self.state.next_expiry()), warm)
    }
}

impl Memory for KeyState {
    fn weight(&self) -> usize {
        self.state.weight().saturating_add(self.deadlines.weight())
    }

    fn evidence_weight(&self) -> usize {
        self.window.weight()
    }

    fn forget_evidence(&mut self) {
        self.window = Window::default();
    }
}
