//! Limits how often an object's status is written.

use std::time::Duration;

use jiff::Timestamp;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_rollout::Urgency;

const INTERVAL: Duration = Duration::from_secs(60);
/// Enough to follow a Deployment through a restart.
const NOTABLE_BURST: u32 = 10;

pub struct WriteLimiter {
    written_at: Timestamp,
    notable: Throttle,
}

impl WriteLimiter {
    pub fn new(now: Timestamp) -> WriteLimiter {
        WriteLimiter { written_at: now, notable: Throttle::new(NOTABLE_BURST, INTERVAL) }
    }

    pub fn is_due(&mut self, urgency: Urgency, now: Timestamp) -> bool {
        let interval_passed = now.duration_since(self.written_at).unsigned_abs() >= INTERVAL;
        match urgency {
            Urgency::Unchanged => false,
            Urgency::Routine => interval_passed,
            Urgency::Notable => self.notable.allows(Time(now.as_nanosecond() as i64)) || interval_passed,
            Urgency::Decision => true,
        }
    }

    pub fn record_write(&mut self, now: Timestamp) {
        self.written_at = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_decisions_are_written_more_than_once_a_minute_for_long() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (urgency, writes) in
            [(Urgency::Unchanged, 0), (Urgency::Routine, 10), (Urgency::Notable, 19), (Urgency::Decision, 600)]
        {
            let mut write_limiter = WriteLimiter::new(at(0));
            let written = (1..=600).filter(|second| {
                write_limiter.is_due(urgency, at(*second)).then(|| write_limiter.record_write(at(*second))).is_some()
            });
            assert_eq!(written.count(), writes, "{urgency:?}");
        }
    }
}
