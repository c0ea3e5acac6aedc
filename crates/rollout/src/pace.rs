//! How fast checks have been coming, to say how long a wait will be. It decides nothing, so it is not stored.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

const WINDOW: SignedDuration = SignedDuration::from_secs(60);

/// Of one total at a time: that of the stage that the newest revision is in.
#[derive(Debug, Default)]
pub struct Pace {
    subject: String,
    /// The total at each second.
    totals: VecDeque<(Timestamp, u64)>,
}

impl Pace {
    /// Notes the total of `subject`, and gives its growth per second.
    pub(crate) fn observe(&mut self, subject: &str, total: u64, now: Timestamp) -> f64 {
        if self.subject != subject {
            *self = Pace { subject: subject.into(), totals: VecDeque::new() };
        }
        self.totals.retain(|(at, _)| *at < now && now.duration_since(*at) <= WINDOW);
        let growth = |(at, earlier): &(Timestamp, u64)| {
            total.saturating_sub(*earlier) as f64 / now.duration_since(*at).as_secs_f64()
        };
        let pace = self.totals.front().map_or(0.0, growth);
        self.totals.push_back((now, total));
        pace
    }
}
