//! The log files that a program wants, and those that are being followed by now.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use telltale_core::time::Time;

/// Shared by a [`FileSource`](super::FileSource) and its program. Each pattern is the `path` of a bundle's File source.
#[derive(Default)]
pub struct WatchList {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    wanted: BTreeSet<String>,
    changed_at: Time,
    /// Always a subset of `wanted`.
    followed: BTreeSet<String>,
}

impl WatchList {
    /// Never waits for the file system. See [`is_followed`](WatchList::is_followed).
    pub fn set(&self, patterns: BTreeSet<String>, now: Time) {
        let mut state = self.state.lock();
        if state.wanted != patterns {
            state.followed.retain(|pattern| patterns.contains(pattern));
            state.wanted = patterns;
            state.changed_at = now;
            self.changed.notify_all();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().wanted.is_empty()
    }

    /// Whether every line that is written to the pattern's files from now on will be read, or reported as lost. Until
    /// then, lines are skipped as old.
    pub fn is_followed(&self, pattern: &str) -> bool {
        self.state.lock().followed.contains(pattern)
    }

    /// Also gives the time of the last change.
    pub(super) fn wanted(&self) -> (BTreeSet<String>, Time) {
        let state = self.state.lock();
        (state.wanted.clone(), state.changed_at)
    }

    pub(super) fn mark_followed(&self, mut patterns: BTreeSet<String>) {
        let mut state = self.state.lock();
        patterns.retain(|pattern| state.wanted.contains(pattern));
        state.followed = patterns;
    }

    pub(super) fn wait_for_patterns(&self, timeout: Duration) {
        self.changed.wait_while_for(&mut self.state.lock(), |state| state.wanted.is_empty(), timeout);
    }
}
