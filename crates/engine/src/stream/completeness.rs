//! What a lane knows beside its events: who is alive, what is missing, and who has yet to report.

use telltale_core::position::Position;
use telltale_core::time::Time;

use crate::monitor::Completeness;
use crate::sessions::Sessions;

#[derive(Debug)]
pub struct CompletenessTracker {
    /// There are none in a replay whose checkers never ask who is alive.
    pub sessions: Option<Sessions>,
    /// The earliest loss among the gaps that wait, and how many do.
    suspicion: Option<(Position, usize)>,
    /// Every pod has reported this far.
    pub heard_until: Time,
}

impl CompletenessTracker {
    pub fn new() -> CompletenessTracker {
        CompletenessTracker { sessions: None, suspicion: None, heard_until: Time::MAX }
    }

    /// Events after `since` are missing, and their gap waits for its turn.
    pub fn expect_gap(&mut self, since: Position) {
        let (earliest, gaps) = self.suspicion.unwrap_or((since, 0));
        self.suspicion = Some((earliest.min(since), gaps + 1));
    }

    pub fn pass_gap(&mut self) {
        self.sessions.iter_mut().for_each(Sessions::forget_all);
        self.suspicion = self.suspicion.filter(|(_, gaps)| *gaps > 1).map(|(since, gaps)| (since, gaps - 1));
    }

    #[inline]
    pub fn at(&self, now: Time) -> Completeness<'_> {
        let suspect_since = self.suspicion.map(|(since, _)| since);
        Completeness { sessions: self.sessions.as_ref(), suspect_since, all_heard: now <= self.heard_until }
    }
}
