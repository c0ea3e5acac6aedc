//! Puts a connection's segments in order: within each direction, and each after those that it acknowledges.

use std::collections::BTreeMap;
use std::time::Duration;

use telltale_core::time::Time;

use crate::conversation::Side;
use crate::limits::MAX_HELD_BYTES;
use crate::output::Cause;
use crate::packet::Segment;
use crate::reporter::Sent;

/// The wait for bytes that the receiver has. They will not be sent again, but may be captured a little late.
const WAIT_IF_ACKNOWLEDGED: Duration = Duration::from_millis(100);
/// The wait for bytes that the network may have lost.
const WAIT_FOR_RETRANSMISSION: Duration = Duration::from_secs(10);
const HELD_OVERHEAD: usize = 128;

/// Takes the next bytes of a side, and whether they are its last.
pub trait Deliver: FnMut(Side, &[u8], bool, Sent) -> Result<(), Cause> {}
impl<F: FnMut(Side, &[u8], bool, Sent) -> Result<(), Cause>> Deliver for F {}

pub struct Reassembly {
    /// By side.
    directions: [Direction; 2],
    latest: Time,
    held_bytes: usize,
}

/// Offsets count from the first byte of data, and a FIN takes one.
struct Direction {
    /// The sequence number at offset 0.
    base: Option<u32>,
    next: i64,
    /// The end of what is known to have been sent, and when it was first known to be past `next`.
    sent: Mark,
    /// The same for what the other side has acknowledged.
    acknowledged: Mark,
    /// The bytes at `next` cannot have been received before this.
    not_before: Time,
    held: BTreeMap<i64, Piece<Vec<u8>>>,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    end: i64,
    ahead_since: Option<Time>,
}

struct Piece<B> {
    bytes: B,
    is_last: bool,
    time: Time,
    /// The offset in the other direction that it acknowledges.
    follows: i64,
}

impl Reassembly {
    pub fn new(client_base: u32, time: Time) -> Reassembly {
        let direction = |base| Direction {
            base,
            next: 0,
            sent: Mark::default(),
            acknowledged: Mark::default(),
            not_before: time,
            held: BTreeMap::new(),
        };
        Reassembly { directions: [direction(Some(client_base)), direction(None)], latest: time, held_bytes: 0 }
    }

    /// After an error, the connection cannot be followed.
    pub fn push(&mut self, side: Side, segment: &Segment, deliver: &mut impl Deliver) -> Result<(), Cause> {
        self.learn_server_base(side, segment);
        let [own, other] = self.pair(side);
        let Some(start) = own.offset(segment.start()) else {
            return if segment.length() == 0 && !segment.fin { Ok(()) } else { Err(Cause::NoHandshake) };
        };
        let follows = segment.ack.and_then(|ack| other.offset(ack)).unwrap_or(0);
        other.sent.reach(follows, other.next, segment.time);
        other.acknowledged.reach(follows, other.next, segment.time);
        if segment.reset {
            own.sent.reach(start, own.next, segment.time);
            return if self.missing_since().is_some() { Err(Cause::MissingBytes) } else { Ok(()) };
        }
        // A keep-alive probe is one byte behind. Anything further is of a later connection between the same ports.
        if start < -1 {
            return Err(Cause::NoHandshake);
        }
        let end = start + segment.length() as i64 + i64::from(segment.fin);
        own.sent.reach(end, own.next, segment.time);
        if end <= own.next.max(start) {
            return Ok(());
        }
        if segment.cut > 0 {
            return Err(Cause::CutPacket);
        }
        let piece = Piece { bytes: segment.payload, is_last: segment.fin, time: segment.time, follows };
        if start <= own.next && follows <= other.next {
            self.deliver(side, start, piece, deliver)?;
            self.release(deliver)
        } else {
            self.hold(side, start, piece)
        }
    }

    /// If bytes are missing or held, the earliest that they can have been received.
    pub fn missing_since(&self) -> Option<Time> {
        self.directions.iter().filter(|each| each.sent.ahead_since.is_some()).map(|each| each.not_before).min()
    }

    /// Whether missing bytes are no longer waited for.
    pub fn is_overdue(&self, now: Time) -> bool {
        self.directions.iter().any(|each| {
            each.acknowledged.ahead_since.is_some_and(|since| since + WAIT_IF_ACKNOWLEDGED < now)
                || each.sent.ahead_since.is_some_and(|since| since + WAIT_FOR_RETRANSMISSION < now)
        })
    }

    pub fn weight(&self) -> usize {
        self.held_bytes
    }

    /// The client's first acknowledgement tells it too, if the server's SYN was missed.
    fn learn_server_base(&mut self, side: Side, segment: &Segment) {
        let [client, server] = &mut self.directions;
        server.base = server.base.or(match side {
            Side::Server => segment.syn.then(|| segment.start()),
            Side::Client => segment.ack.filter(|_| client.base == Some(segment.seq)),
        });
    }

    fn pair(&mut self, side: Side) -> [&mut Direction; 2] {
        let [client, server] = &mut self.directions;
        if side == Side::Client { [client, server] } else { [server, client] }
    }

    fn hold(&mut self, side: Side, start: i64, piece: Piece<&[u8]>) -> Result<(), Cause> {
        let Piece { bytes, is_last, time, follows } = piece;
        let held = &mut self.directions[side as usize].held;
        if held.get(&start).is_none_or(|known| (known.bytes.len(), known.is_last) < (bytes.len(), is_last)) {
            let shorter = held.insert(start, Piece { bytes: bytes.to_vec(), is_last, time, follows });
            self.held_bytes += HELD_OVERHEAD + bytes.len();
            self.held_bytes -= shorter.map_or(0, |shorter| HELD_OVERHEAD + shorter.bytes.len());
        }
        if self.held_bytes > MAX_HELD_BYTES { Err(Cause::MissingBytes) } else { Ok(()) }
    }

    fn release(&mut self, deliver: &mut impl Deliver) -> Result<(), Cause> {
        while let Some(side) = self.ready_side()
            && let Some((start, Piece { bytes, is_last, time, follows })) =
                self.directions[side as usize].held.pop_first()
        {
            self.held_bytes -= HELD_OVERHEAD + bytes.len();
            self.deliver(side, start, Piece { bytes: &bytes, is_last, time, follows }, deliver)?;
        }
        Ok(())
    }

    /// The side whose first held piece is the earliest that can be delivered.
    fn ready_side(&self) -> Option<Side> {
        let [client, server] = &self.directions;
        let ready = |(side, own, other): (Side, &Direction, &Direction)| {
            let (start, piece) = own.held.first_key_value()?;
            (*start <= own.next && piece.follows <= other.next).then_some((side, piece.time))
        };
        let sides = [(Side::Client, client, server), (Side::Server, server, client)];
        sides.into_iter().filter_map(ready).min_by_key(|(_, time)| *time).map(|(side, _)| side)
    }

    fn deliver(&mut self, side: Side, start: i64, piece: Piece<&[u8]>, to: &mut impl Deliver) -> Result<(), Cause> {
        let own = &mut self.directions[side as usize];
        let end = start + piece.bytes.len() as i64 + i64::from(piece.is_last);
        if end <= own.next {
            return Ok(());
        }
        let new = &piece.bytes[(own.next - start) as usize..];
        // Bytes that were acknowledged before this copy of them was sent had arrived at some unknown time.
        if own.acknowledged.ahead_since.is_none_or(|acknowledged| piece.time <= acknowledged) {
            own.not_before = own.not_before.max(piece.time);
        }
        own.next = end;
        for mark in [&mut own.sent, &mut own.acknowledged] {
            mark.ahead_since = mark.ahead_since.filter(|_| mark.end > end);
        }
        self.latest = self.latest.max(piece.time);
        to(side, new, piece.is_last, Sent { earliest: own.not_before, latest: self.latest })
    }
}

impl Direction {
    /// Sequence numbers wrap, so the nearest offset to `next` is taken.
    fn offset(&self, seq: u32) -> Option<i64> {
        Some(self.next + i64::from(seq.wrapping_sub(self.base?).wrapping_sub(self.next as u32) as i32))
    }
}

impl Mark {
    fn reach(&mut self, end: i64, next: i64, time: Time) {
        if end > next {
            self.end = self.end.max(end);
            self.ahead_since = Some(self.ahead_since.map_or(time, |since| since.min(time)));
        }
    }
}
