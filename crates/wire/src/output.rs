//! What comes out of the tap.

use std::collections::BTreeMap;

use telltale_core::event::Event;
use telltale_core::gap::LostInterval;
use telltale_core::time::Time;

use crate::decoder::Stop;

#[derive(Clone, Debug)]
pub enum Output {
    /// An announcement, a completion or an instant, from traffic to a port. A completion repeats its arguments.
    Event {
        port: u16,
        event: Box<Event>,
    },
    Gap {
        port: u16,
        lost: LostInterval,
        cause: Cause,
    },
    /// Each operation that began before this time has been announced, or lies in a gap that has been given.
    Vouch(Time),
}

/// Why there is a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The connection's handshake was not seen.
    NoHandshake,
    /// Bytes that were sent were not captured.
    MissingBytes,
    /// Only the start of a packet was captured.
    CutPacket,
    /// The kernel dropped packets, or some could not be read.
    LostPackets,
    /// There were too many connections, or they held too much.
    Overload,
    /// The decoder gave up.
    Stopped(Stop),
    /// An operation may have changed data that it does not name. The text says which.
    Sweep(&'static str),
}

/// The outputs that have not been taken yet, and the counts that decoders keep.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub outputs: Vec<Output>,
    pub last_id: i64,
    /// By port and kind.
    pub skipped: BTreeMap<(u16, &'static str), u64>,
}
