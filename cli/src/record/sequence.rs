//! Follows `seq`, to find resends and holes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};

use telltale_core::time::Time;

use super::ledger::Sender;
use super::line::Line;

const RECENT_LINES: usize = 16_384;
const MAX_SESSIONS: usize = 200_000;

pub enum Continuity {
    Unbroken,
    Resend,
    /// Events are missing, since the session's event before if it had one.
    Hole(Option<Place>),
}

/// When a line came, and when its operation ended.
#[derive(Clone, Copy)]
pub struct Place {
    pub arrival: Time,
    pub end: Time,
}

#[derive(Default)]
pub struct Sequences {
    /// Under no sender is the count that a session takes along when it reconnects.
    counts: HashMap<(Option<Sender>, String), (u64, Place)>,
    recent: HashSet<u64>,
    oldest_first: VecDeque<u64>,
    hasher: RandomState,
}

impl Sequences {
    /// A line with no time may be sent anew by another sender or in another test, so `tests_begun` tells those apart.
    pub fn follow(&mut self, sender: Sender, line: &Line, place: Place, tests_begun: usize) -> Continuity {
        let Some(seq) = line.field("seq").as_u64() else { return Continuity::Unbroken };
        let fingerprint = self.hasher.hash_one((line.bytes, line.times.is_none().then_some((sender, tests_begun))));
        if !self.recent.insert(fingerprint) {
            return Continuity::Resend;
        }
        self.oldest_first.push_back(fingerprint);
        if self.oldest_first.len() > RECENT_LINES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.recent.remove(&oldest);
        }
        // A forgotten session that sends again shows as a hole, which errs on the safe side.
        if self.counts.len() > 2 * MAX_SESSIONS {
            self.counts.clear();
        }
        let session = line.field("session").to_string();
        let carried = self.counts.insert((None, session.clone()), (seq, place));
        match self.counts.insert((Some(sender), session), (seq, place)).or(carried) {
            _ if seq <= 1 => Continuity::Unbroken,
            Some((last, _)) if last == seq - 1 => Continuity::Unbroken,
            before => Continuity::Hole(before.map(|(_, place)| place)),
        }
    }
}
