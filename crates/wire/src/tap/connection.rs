//! One connection: it is decoded while every byte is seen, and after that each byte that it carries is a gap.

use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::time::{Time, sooner};

use super::activity::Activity;
use super::protocol::Decoding;
use super::reassembly::Reassembly;
use crate::conversation::{Side, is_tls};
use crate::decoder::Stop;
use crate::output::{Cause, Outbox};
use crate::packet::Segment;
use crate::reporter::Sent;

pub struct Connection {
    port: u16,
    /// The sequence number of the client's first byte. It tells a repeated SYN from a new connection's.
    base: Option<u32>,
    state: State,
    activity: Activity,
    /// Who ended it, and when: the server by a FIN, or either by a reset.
    end: Option<(Side, Time)>,
    /// Whether it has been counted as one that left a gap.
    is_counted: bool,
}

enum State {
    Followed(Box<Followed>),
    Blind(Cause),
    Ignored,
}

struct Followed {
    reassembly: Reassembly,
    decoding: Box<dyn Decoding>,
}

impl Connection {
    pub fn followed(port: u16, base: u32, time: Time, decoding: Box<dyn Decoding>) -> Connection {
        let followed = Followed { reassembly: Reassembly::new(base, time), decoding };
        Connection::new(port, Some(base), State::Followed(Box::new(followed)), time)
    }

    /// Its start may have been lost, with some of its requests, at any time after `since`.
    pub fn without_handshake(port: u16, since: Time) -> Connection {
        Connection::new(port, None, State::Blind(Cause::NoHandshake), since)
    }

    pub fn ignored(port: u16, base: u32) -> Connection {
        Connection::new(port, Some(base), State::Ignored, Time::MIN)
    }

    fn new(port: u16, base: Option<u32>, state: State, time: Time) -> Connection {
        Connection { port, base, state, activity: Activity::new(time), end: None, is_counted: false }
    }

    pub fn push(&mut self, side: Side, segment: &Segment, outbox: &mut Outbox) {
        let now = segment.time;
        let is_unheard = self.end.is_some_and(|(by, time)| by != side && time <= now);
        let active_since = self.activity.note(side, segment, is_unheard);
        let mut ends = segment.reset.then_some(side);
        match &mut self.state {
            State::Followed(followed) => {
                let Followed { reassembly, decoding } = &mut **followed;
                let since = sooner(reassembly.missing_since(), active_since).unwrap_or(now);
                let pushed = reassembly.push(side, segment, &mut |side, bytes: &[u8], is_last, sent| {
                    if !bytes.is_empty() {
                        decoding.take(side, bytes, sent, outbox).map_err(Cause::Stopped)?;
                    }
                    ends = ends.or(Some(side).filter(|side| is_last && *side == Side::Server));
                    Ok(())
                });
                if let Err(cause) = pushed {
                    self.give_up(cause, since, now, outbox);
                }
            }
            State::Blind(cause) => {
                if *cause == Cause::NoHandshake && !self.is_counted && is_tls(segment.payload) {
                    *cause = Cause::Stopped(Stop::Encrypted);
                }
                // The server's next bytes may answer another request, so this one may take effect after them.
                let gap = if self.activity.awaits_reply { Gap::Crash } else { Gap::Loss };
                if let Some(since) = active_since {
                    self.lose(since, now, gap, outbox);
                }
            }
            State::Ignored => {}
        }
        if segment.fin && side == Side::Server && !matches!(self.state, State::Followed(_)) {
            ends = Some(side);
        }
        if let Some(by) = ends.filter(|_| self.end.is_none()) {
            self.end = Some((by, now));
            self.stop(!segment.reset, now, outbox);
        }
    }

    /// Every packet from before `now` has been pushed.
    pub fn advance(&mut self, now: Time, outbox: &mut Outbox) {
        if matches!(&self.state, State::Followed(followed) if followed.reassembly.is_overdue(now)) {
            self.give_up(Cause::MissingBytes, now, now, outbox);
        }
        if self.has_unseen_request() && self.activity.last < now {
            self.lose(self.activity.last, now, Gap::Loss, outbox);
        }
    }

    pub fn tick(&mut self, now: Time, outbox: &mut Outbox) {
        if let State::Followed(followed) = &mut self.state {
            followed.decoding.tick(now, outbox);
        }
    }

    /// Whether either side's SYN is of this connection, and not of a later one between the same ports.
    pub fn owns(&self, syn: &Segment) -> bool {
        let Some(base) = self.base else { return false };
        match syn.ack {
            // A client that was refused may try again with the same number.
            None => {
                syn.start() == base && !(self.end.is_some_and(|(_, end)| end < syn.time) && self.activity.is_unused)
            }
            // The server may acknowledge data that came with the client's SYN.
            Some(ack) => ack == base || ack.wrapping_sub(base) <= u16::MAX.into() && self.end.is_none(),
        }
    }

    /// No more of it will be seen.
    pub fn abandon(&mut self, now: Time, outbox: &mut Outbox) {
        if matches!(&self.state, State::Followed(followed) if followed.reassembly.missing_since().is_some()) {
            self.give_up(Cause::MissingBytes, now, now, outbox);
        }
        if self.end.is_none() {
            self.stop(false, now, outbox);
        }
    }

    /// Stops decoding, which is a gap from `since`, or from earlier if bytes are missing.
    pub fn give_up(&mut self, cause: Cause, since: Time, now: Time, outbox: &mut Outbox) {
        let since = self.held_since().map_or(since, |held| held.min(since));
        let now = now.max(self.activity.last);
        if let Cause::Stopped(Stop::Irrelevant(_)) = cause {
            self.replace_state(State::Ignored, false, now, outbox);
            outbox.count(self.port, cause);
        } else if matches!(self.state, State::Followed(_)) {
            self.replace_state(State::Blind(cause), false, now, outbox);
            self.lose(since, now, Gap::Loss, outbox);
        }
    }

    pub fn open_operations(&self) -> impl Iterator<Item = &Event> {
        let followed = if let State::Followed(followed) = &self.state { Some(followed) } else { None };
        followed.into_iter().flat_map(|followed| followed.decoding.ledger().open_operations())
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// The earliest that an operation which is yet to be announced can have begun.
    pub fn held_since(&self) -> Option<Time> {
        let State::Followed(followed) = &self.state else { return None };
        sooner(followed.reassembly.missing_since(), followed.decoding.held_since())
    }

    /// Whether [`Connection::advance`] may have work, or vouches must wait.
    pub fn depends_on_time(&self) -> bool {
        self.has_unseen_request() || self.held_since().is_some()
    }

    pub fn weight(&self) -> usize {
        let State::Followed(followed) = &self.state else { return 0 };
        followed.reassembly.weight() + followed.decoding.weight()
    }

    fn has_unseen_request(&self) -> bool {
        matches!(self.state, State::Blind(_)) && self.activity.awaits_reply && self.end.is_none()
    }

    /// A request that was not answered may still take effect.
    fn stop(&mut self, is_whole: bool, now: Time, outbox: &mut Outbox) {
        let now = now.max(self.activity.last);
        match self.state {
            State::Followed(_) => self.replace_state(State::Blind(Cause::MissingBytes), is_whole, now, outbox),
            State::Blind(_) if self.activity.awaits_reply => self.lose(self.activity.last, now, Gap::Crash, outbox),
            State::Blind(_) | State::Ignored => {}
        }
    }

    fn replace_state(&mut self, state: State, is_whole: bool, now: Time, outbox: &mut Outbox) {
        if let State::Followed(followed) = std::mem::replace(&mut self.state, state) {
            followed.decoding.close(is_whole, Sent::at(now), outbox);
        }
    }

    fn lose(&mut self, since: Time, until: Time, gap: Gap, outbox: &mut Outbox) {
        let State::Blind(cause) = self.state else { return };
        if !std::mem::replace(&mut self.is_counted, true) {
            outbox.count(self.port, cause);
        }
        outbox.miss(self.port, LostInterval { since: since.min(until), until, gap }, cause);
    }
}
