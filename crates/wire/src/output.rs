//! What comes out of the tap.

use std::collections::{BTreeMap, BTreeSet};

use telltale_core::event::Event;
use telltale_core::gap::LostInterval;
use telltale_core::time::Time;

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

/// Why a connection is followed no further. The texts are fixed, so that no secret from the wire can reach a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Stop {
    /// Names what was found, such as "a reply with no request".
    #[error("{0}")]
    Malformed(&'static str),
    /// Names a feature of the protocol, such as "a WebSocket".
    #[error("{0}, which is not supported")]
    Unsupported(&'static str),
    /// Names what passed its limit, such as "a header".
    #[error("{0} that is too large")]
    TooLarge(&'static str),
    /// TLS begins here. That is also found out for a decoder that has consumed nothing more than a server's greeting.
    #[error("TLS")]
    Encrypted,
    /// Nothing that follows matters to a checker, as on a link to a replica. It alone is no gap.
    #[error("{0}, which is left out")]
    Irrelevant(&'static str),
}

/// The outputs that have not been taken yet, and the counts that decoders keep.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub outputs: Vec<Output>,
    /// How many of them came before the packet at hand.
    pub before_packet: usize,
    /// The bytes of the operations that the packet at hand has ended, which no connection is charged for any more.
    pub ended_weight: usize,
    pub last_id: i64,
    /// By port and kind.
    pub skipped: BTreeMap<(u16, &'static str), u64>,
    pub causes: BTreeMap<(u16, Cause), u64>,
    /// The ports whose decoders are yet to be told that traffic was missed.
    pub missed_ports: BTreeSet<u16>,
}

impl Outbox {
    pub fn start_packet(&mut self) {
        self.before_packet = self.outputs.len();
        self.ended_weight = 0;
    }

    pub fn count(&mut self, port: u16, cause: Cause) {
        *self.causes.entry((port, cause)).or_default() += 1;
    }

    /// A gap that no decoder knows of.
    pub fn miss(&mut self, port: u16, lost: LostInterval, cause: Cause) {
        self.missed_ports.insert(port);
        self.outputs.push(Output::Gap { port, lost, cause });
    }
}
