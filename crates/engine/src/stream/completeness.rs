//! Tracks how complete a reorder buffer's input is: live sessions, open operations, pending gaps, and how far the senders
//! have reported.

use telltale_core::position::Position;
use telltale_core::time::Time;

use crate::monitor::Completeness;
use crate::open_ops::OpenOps;
use crate::sessions::Sessions;
use crate::vouched::Vouched;

#[derive(Debug)]
pub struct CompletenessTracker {
    /// `None` in a replay whose checkers never call `alive()`.
    pub sessions: Option<Sessions>,
    /// The earliest loss among the buffered gaps, and how many gaps are buffered.
    pending_gaps: Option<(Position, usize)>,
    pub vouched: Vouched,
    pub open: OpenOps,
}

impl CompletenessTracker {
    pub fn new() -> CompletenessTracker {
        CompletenessTracker { sessions: None, pending_gaps: None, vouched: Vouched::BY_NONE, open: OpenOps::default() }
    }

    /// Notes a gap that has entered the buffer: events after `since` are missing.
    pub fn expect_gap(&mut self, since: Position) {
        let (earliest, gaps) = self.pending_gaps.unwrap_or((since, 0));
        self.pending_gaps = Some((earliest.min(since), gaps + 1));
    }

    /// Notes that a gap has left the buffer.
    pub fn pass_gap(&mut self, now: Time) {
        self.open.note_gap(now);
        if let Some(sessions) = &mut self.sessions {
            sessions.forget_all();
        }
        self.pending_gaps = self.pending_gaps.filter(|(_, gaps)| *gaps > 1).map(|(since, gaps)| (since, gaps - 1));
    }

    #[inline]
    pub fn current(&self) -> Completeness<'_> {
        let missing_since = self.pending_gaps.map(|(since, _)| since);
        Completeness {
            sessions: self.sessions.as_ref(),
            missing_since,
            is_cut_short: false,
            vouched: self.vouched,
            open: Some(&self.open),
        }
    }
}
