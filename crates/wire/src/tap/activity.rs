//! Tells from sequence numbers alone when a connection carries bytes, whether or not they are captured.

use telltale_core::time::Time;

use crate::conversation::Side;
use crate::packet::Segment;

/// A segment that is further behind than this is no repeat, but of a later connection between the same ports.
const MAX_BEHIND: i32 = 1 << 24;

pub struct Activity {
    /// By side, the sequence number after the last that it is known to have sent.
    ends: [Option<u32>; 2],
    /// By side, whether only an empty segment has shown its end. That may be a keep-alive probe, which is one behind.
    may_be_probe: [bool; 2],
    /// The last time that it carried bytes.
    pub last: Time,
    /// Whether those were the client's. The server may then act on them at any time.
    pub awaits_reply: bool,
    pub is_unused: bool,
}

impl Activity {
    /// Nothing is known of the connection from `since` until its first segment.
    pub fn new(since: Time) -> Activity {
        Activity { ends: [None; 2], may_be_probe: [false; 2], last: since, awaits_reply: false, is_unused: true }
    }

    /// If the segment shows new bytes, gives the earliest that the server can have done what they tell of.
    /// With `is_unheard`, the other side has gone, and the segment's own bytes count for nothing.
    pub fn note(&mut self, side: Side, segment: &Segment, is_unheard: bool) -> Option<Time> {
        let other = if side == Side::Client { Side::Server } else { Side::Client };
        self.allow_for_probe(side, other, segment);
        let is_next = self.ends[side as usize] == Some(segment.start());
        let shows_other = segment.ack.is_some_and(|ack| self.reach(other, ack, false));
        let end = segment.start().wrapping_add(segment.length() as u32);
        let shows_own = !is_unheard && self.reach(side, end, segment.length() > 0);
        if segment.fin && self.ends[side as usize] == Some(end) {
            self.ends[side as usize] = Some(end.wrapping_add(1));
        }
        if !shows_own && !shows_other {
            return None;
        }
        let last_speaker = if shows_own { side } else { other };
        // Of bytes that were missed in both directions, it is not known which came last.
        self.awaits_reply = last_speaker == Side::Client || shows_own && shows_other && segment.length() == 0;
        self.is_unused = false;
        let is_new_request = side == Side::Client && is_next && !shows_other;
        let since = if is_new_request { segment.time } else { self.last.min(segment.time) };
        self.last = self.last.max(segment.time);
        Some(since)
    }

    /// The answer to a probe acknowledges one byte more than the probe shows, though none was sent.
    fn allow_for_probe(&mut self, side: Side, other: Side, segment: &Segment) {
        let is_empty = segment.length() == 0 && !segment.syn && !segment.fin;
        let own = &mut self.may_be_probe[side as usize];
        *own = is_empty && (*own || self.ends[side as usize].is_none());
        let known = &mut self.ends[other as usize];
        if std::mem::take(&mut self.may_be_probe[other as usize]) && known.map(|end| end.wrapping_add(1)) == segment.ack
        {
            *known = segment.ack;
        }
    }

    /// Returns whether bytes were sent to get there.
    fn reach(&mut self, side: Side, end: u32, has_bytes: bool) -> bool {
        let known = &mut self.ends[side as usize];
        let is_further = known.map(|known| !(-MAX_BEHIND..=0).contains(&(end.wrapping_sub(known) as i32)));
        if is_further != Some(false) {
            *known = Some(end);
        }
        is_further.unwrap_or(has_bytes)
    }
}
