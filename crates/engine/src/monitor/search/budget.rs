//! A token bucket that bounds the cost of a checker's searches.

/// Each operation earns this much, which bounds the average.
const EARNED_PER_OPERATION: u64 = 4_000;
const MAX_PER_OPERATION: u64 = 1_000_000;
const MAX_SAVED: u64 = 3 * MAX_PER_OPERATION;

#[derive(Debug)]
pub struct SearchBudget {
    saved: u64,
}

impl Default for SearchBudget {
    fn default() -> SearchBudget {
        SearchBudget { saved: MAX_SAVED }
    }
}

impl SearchBudget {
    /// Runs `search` with the allowance for one operation, and also returns what it spent. The allowance is at most
    /// half of what is saved, so that one hard key leaves some for the others.
    pub fn with_allowance<T>(&mut self, search: impl FnOnce(&mut u64) -> T) -> (T, u64) {
        let allowance = EARNED_PER_OPERATION + MAX_PER_OPERATION.min(self.saved / 2);
        let mut left = allowance;
        let found = search(&mut left);
        self.saved = MAX_SAVED.min(self.saved + EARNED_PER_OPERATION - (allowance - left));
        (found, allowance - left)
    }
}
