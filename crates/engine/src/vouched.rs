//! How far the senders' reports are known to be complete.

use std::time::Duration;

use telltale_core::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vouched {
    /// Each sender that vouches has reported or announced every operation that began before this.
    pub until: Time,
    /// False if there is a sender that does not vouch. It is waited for as long as `maxDuration`.
    pub by_all: bool,
}

impl Vouched {
    /// All that is known where no sender vouches.
    pub const BY_NONE: Vouched = Vouched { until: Time::MAX, by_all: false };
    /// What holds where there is no sender.
    pub const FULLY: Vouched = Vouched { until: Time::MAX, by_all: true };

    /// What holds for two groups of senders together.
    pub fn and(self, other: Vouched) -> Vouched {
        Vouched { until: self.until.min(other.until), by_all: self.by_all && other.by_all }
    }

    /// Every operation that began before the result has been delivered or announced.
    pub(crate) fn horizon(self, watermark: Time, max_duration: Duration) -> Time {
        self.until.min(if self.by_all { watermark } else { watermark - max_duration })
    }
}
