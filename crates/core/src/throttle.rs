//! Limits how often something that input can cause is done.

use std::time::Duration;

use crate::time::Time;

pub struct Throttle {
    burst: u32,
    interval: Duration,
    /// When the whole burst will be available again.
    rested_at: Time,
}

impl Throttle {
    /// Allows `burst` at once, and then one for each `interval`.
    pub fn new(burst: u32, interval: Duration) -> Throttle {
        Throttle { burst, interval, rested_at: Time::MIN }
    }

    pub fn allows(&mut self, now: Time) -> bool {
        let rested_at = self.rested_at.max(now) + self.interval;
        let allowed = rested_at <= now + self.interval * self.burst;
        if allowed {
            self.rested_at = rested_at;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_and_then_a_steady_rate() {
        let mut throttle = Throttle::new(2, Duration::from_nanos(10));
        let allowed = [0, 0, 0, 9, 10, 10, 100, 100, 100].map(|time| throttle.allows(Time(time)));
        assert_eq!(allowed, [true, true, false, false, true, false, true, true, false]);
    }
}
