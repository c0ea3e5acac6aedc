//! What a Sequential checker stores for one key.

use std::time::Duration;

use telltale_core::time::{Time, sooner};
use telltale_lang::checker::{Checker, Recovery};

use super::deadlines::Deadlines;
use super::history::WriteHistory;
use crate::monitor::interval::Frontier;
use crate::monitor::keys::KeyData;
use crate::monitor::lost_keys::BlankKey;
use crate::state::{State, TimeRange};

#[derive(Debug)]
pub struct KeyState {
    pub state: State,
    /// The end of the warm-up after a gap. Failures before it are inconclusive.
    pub warm_at: Time,
    pub deadlines: Deadlines,
    pub history: WriteHistory,
    /// Whether the key's state may differ from `KeyState::blank`.
    pub touched: bool,
}

impl KeyState {
    pub fn new(state: State) -> KeyState {
        KeyState {
            state,
            warm_at: Time::MIN,
            deadlines: Deadlines::default(),
            history: WriteHistory::after(Frontier::default()),
            touched: false,
        }
    }

    /// The state of a key that is not stored. `forgotten` stands for the writes that such keys have had.
    pub fn blank(checker: &Checker, blank: BlankKey, forgotten: Frontier, now: Time) -> KeyState {
        let BlankKey { mut state, lost_at, written_until } = blank;
        state.expire(checker, TimeRange::at(now));
        let mut history = WriteHistory::after(forgotten);
        // The other kinds of recovery say that what was lost does not matter.
        let lost_until = lost_at.filter(|_| matches!(checker.recovery, Recovery::Doubt));
        history.unseen_until = lost_until.max(written_until).unwrap_or(Time::MIN);
        let warm_at = lost_at.map_or(Time::MIN, |time| time + checker.recovery.warmup());
        KeyState { warm_at, history, ..KeyState::new(state) }
    }

    /// Whether `blank` would give the same state.
    #[inline]
    pub fn is_redundant(&self, checker: &Checker, now: Time, blank: impl FnOnce() -> State) -> bool {
        let settled = || self.state.next_expiry().is_none() && self.warm_at <= now;
        let is_blank = || {
            let mut blank = blank();
            blank.expire(checker, TimeRange::at(now));
            self.state.cells.iter().zip(&blank.cells).all(|(own, blank)| own.is_same(blank))
        };
        self.deadlines.is_empty()
            && (!self.touched || self.state.may_be_blank(checker) && settled() && is_blank())
            && !self.history.is_ambiguous()
    }

    /// Until when a redundant key is still kept, since an operation may overlap its last write.
    pub fn kept_until(&self, now: Time, overlap_span: Option<Duration>) -> Option<Time> {
        self.history.needed_until(overlap_span?).filter(|until| now < *until)
    }

    /// The next deadline, expiry or end of a warm-up.
    #[inline]
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let warm = Some(self.warm_at).filter(|warm_at| *warm_at > now);
        sooner(sooner(self.deadlines.next_overdue(), self.state.next_expiry()), sooner(warm, self.history.next_wake()))
    }
}

impl KeyData for KeyState {
    fn weight(&self) -> usize {
        self.state.weight().saturating_add(self.deadlines.weight() + self.history.ambiguity_weight())
    }

    fn evidence_weight(&self) -> usize {
        self.history.window.weight()
    }

    fn forget_evidence(&mut self) {
        self.history.drop_window();
    }
}
