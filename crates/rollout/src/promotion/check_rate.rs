//! How fast checks have been coming, to say how long a wait will be. It decides nothing, so it is not stored.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

const WINDOW: SignedDuration = SignedDuration::from_secs(60);

/// Follows one total at a time: the checks in the newest revision's stage.
#[derive(Clone, Debug, Default)]
pub struct CheckRate {
    subject: String,
    /// The total at each second.
    totals: VecDeque<(Timestamp, u64)>,
}

impl CheckRate {
    /// Records the total of `subject`, and returns its growth per second.
    pub(crate) fn observe(&mut self, subject: &str, total: u64, now: Timestamp) -> f64 {
        if self.subject != subject {
            *self = CheckRate { subject: subject.into(), totals: VecDeque::new() };
        }
        self.totals.retain(|(at, _)| *at < now && now.duration_since(*at) <= WINDOW);
        let growth = |(at, earlier): &(Timestamp, u64)| {
            total.saturating_sub(*earlier) as f64 / now.duration_since(*at).as_secs_f64()
        };
        let check_rate = self.totals.front().map_or(0.0, growth);
        self.totals.push_back((now, total));
        check_rate
    }
}
