//! What a Sequential checker stores for one key.

use telltale_core::event::StoredEvent;
use telltale_core::position::Position;
use telltale_core::time::{Time, sooner};
use telltale_lang::checker::Checker;

use super::deadlines::Deadlines;
use crate::counterexample::{HistoryEntry, HistoryWindow};
use crate::monitor::evaluator::Invocation;
use crate::monitor::keys::KeyData;
use crate::state::{State, TimeRange};

#[derive(Debug)]
pub struct KeyState {
    pub state: State,
    /// The end of the warm-up after a gap. Failures before it are inconclusive.
    pub warm_at: Time,
    pub deadlines: Deadlines,
    pub window: HistoryWindow<StateWrite>,
    /// Whether the key's state may differ from `KeyState::blank`.
    pub touched: bool,
}

/// An invocation that changed the state, kept for counterexamples.
#[derive(Clone, Debug)]
pub struct StateWrite {
    pub stored: StoredEvent,
    pub invocation: Invocation,
    pub position: Position,
}

impl HistoryEntry for StateWrite {
    fn rule(&self) -> usize {
        self.invocation.rule
    }

    fn weight(&self) -> usize {
        size_of::<StateWrite>() + self.stored.weight()
    }
}

impl KeyState {
    pub fn new(state: State) -> KeyState {
        KeyState {
            state,
            warm_at: Time::MIN,
            deadlines: Deadlines::default(),
            window: HistoryWindow::default(),
            touched: false,
        }
    }

    /// The state of a key that is not stored. `lost_at` is when the key was last lost, if ever.
    pub fn blank(checker: &Checker, lost_at: Option<Time>, now: Time) -> KeyState {
        let mut state = State::blank(checker, lost_at);
        state.expire(checker, TimeRange::at(now));
        KeyState { warm_at: lost_at.map_or(Time::MIN, |time| time + checker.recovery.warmup()), ..KeyState::new(state) }
    }

    /// Whether the key can be removed, because `blank` would give the same state.
    pub fn is_redundant(&self, checker: &Checker, now: Time, lost_at: impl FnOnce() -> Option<Time>) -> bool {
        let settled = || self.state.next_expiry().is_none() && self.warm_at <= now;
        let is_blank = || {
            let blank = KeyState::blank(checker, lost_at(), now);
            self.state.cells.iter().zip(&blank.state.cells).all(|(own, blank)| own.is_same(blank))
        };
        self.deadlines.is_empty() && (!self.touched || self.state.may_be_blank(checker) && settled() && is_blank())
    }

    /// The next deadline, expiry or end of a warm-up.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let warm = Some(self.warm_at).filter(|warm_at| *warm_at > now);
        sooner(sooner(self.deadlines.next_overdue(), self.state.next_expiry()), warm)
    }
}

impl KeyData for KeyState {
    fn weight(&self) -> usize {
        self.state.weight().saturating_add(self.deadlines.weight())
    }

    fn evidence_weight(&self) -> usize {
        self.window.weight()
    }

    fn forget_evidence(&mut self) {
        self.window = HistoryWindow::default();
    }
}
