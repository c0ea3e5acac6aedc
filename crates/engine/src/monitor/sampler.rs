//! Picks the passes whose events become excerpts: the first few, and then ever fewer.

/// A prime, so that traffic which repeats a pattern is not always sampled at the same place in it.
const MAX_INTERVAL: u32 = 10_007;

#[derive(Debug, Default)]
pub struct PassSampler {
    interval: u32,
    skipped: u32,
}

impl PassSampler {
    #[inline]
    pub fn picks_next(&mut self) -> bool {
        if self.skipped < self.interval {
            self.skipped += 1;
            return false;
        }
        self.skipped = 0;
        self.interval = (self.interval + self.interval / 2 + 1).min(MAX_INTERVAL - 1);
        true
    }
}
