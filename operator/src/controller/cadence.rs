//! When an object's status may be written.

use std::time::Duration;

use jiff::Timestamp;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_rollout::Urgency;

const INTERVAL: Duration = Duration::from_secs(60);
/// Enough to follow a Deployment through a restart.
const NEWS_BURST: u32 = 10;

pub struct Cadence {
    written_at: Timestamp,
    news: Throttle,
}

impl Cadence {
    pub fn new(now: Timestamp) -> Cadence {
        Cadence { written_at: now, news: Throttle::new(NEWS_BURST, INTERVAL) }
    }

    pub fn is_due(&mut self, urgency: Urgency, now: Timestamp) -> bool {
        let rested = now.duration_since(self.written_at).unsigned_abs() >= INTERVAL;
        match urgency {
            Urgency::Unchanged => false,
            Urgency::Routine => rested,
            Urgency::News => self.news.allows(Time(now.as_nanosecond() as i64)) || rested,
            Urgency::Decision => true,
        }
    }

    pub fn wrote(&mut self, now: Timestamp) {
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
            [(Urgency::Unchanged, 0), (Urgency::Routine, 10), (Urgency::News, 19), (Urgency::Decision, 600)]
        {
            let mut cadence = Cadence::new(at(0));
            let written = (1..=600)
                .filter(|second| cadence.is_due(urgency, at(*second)).then(|| cadence.wrote(at(*second))).is_some());
            assert_eq!(written.count(), writes, "{urgency:?}");
        }
    }
}
