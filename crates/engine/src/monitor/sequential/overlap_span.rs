//! Estimates how long after a write an operation that overlaps it may still come.

use std::time::Duration;

use telltale_core::time::Time;

use crate::monitor::MonitorContext;

/// The longest operation is halved this often, so that one slow call is not paid for in memory for ever.
const HALF_LIFE: Duration = Duration::from_secs(60);
const MARGIN: u32 = 4;

/// An estimate that is too low makes a check inconclusive, and never wrong.
#[derive(Debug, Default)]
pub struct OverlapSpan {
    longest_nanos: i64,
    halves_at: Time,
    overlap_span: Duration,
}

impl OverlapSpan {
    #[inline]
    pub fn observe(&mut self, start: Time, end: Time, max_duration: Duration) {
        let nanos = end.0.saturating_sub(start.0);
        if nanos > self.longest_nanos || end > self.halves_at {
            self.longest_nanos = nanos.max(self.longest_nanos / 2);
            self.halves_at = end + HALF_LIFE;
            self.overlap_span = Time(self.longest_nanos).since(Time(0)).saturating_mul(MARGIN).min(max_duration);
        }
    }

    /// With the skew. `None` for a checker that tries no other order.
    #[inline]
    pub fn allowed(&self, context: &MonitorContext) -> Option<Duration> {
        context.checker.rechecks_order().then(|| self.overlap_span + context.config.skew)
    }
}
