//! How much a checker may search, in the units of the cost limit.

/// Each operation earns this much, which bounds the average.
const EARNED_PER_OPERATION: u64 = 4_000;
const MOST_FOR_ONE: u64 = 1_000_000;
const MOST_SAVED: u64 = 3 * MOST_FOR_ONE;

#[derive(Debug)]
pub struct Budget {
    saved: u64,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget { saved: MOST_SAVED }
    }
}

impl Budget {
    /// Lends `search` the budget for one operation, and also gives what it spent. It never gets all that is saved, so
    /// that one hard key leaves some for the others.
    pub fn lend<T>(&mut self, search: impl FnOnce(&mut u64) -> T) -> (T, u64) {
        let lent = EARNED_PER_OPERATION + MOST_FOR_ONE.min(self.saved / 2);
        let mut left = lent;
        let found = search(&mut left);
        self.saved = MOST_SAVED.min(self.saved + EARNED_PER_OPERATION - (lent - left));
        (found, lent - left)
    }
}
