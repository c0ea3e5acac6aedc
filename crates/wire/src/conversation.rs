//! Gives a connection's bytes to its decoder, and keeps those that it has not consumed.

use telltale_core::time::{Time, sooner};

use crate::decoder::{Decoder, Stop};
use crate::limits::{MAX_BURST, MAX_CONNECTION_BYTES, MAX_MESSAGE_BYTES, MAX_TOTAL_BYTES};
use crate::output::Outbox;
use crate::reporter::{Ledger, Reporter, Sent};

/// Who sent some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

pub(crate) struct Conversation<D> {
    decoder: D,
    pub ledger: Ledger,
    /// By side.
    unconsumed: [Vec<u8>; 2],
    has_client_spoken: bool,
}

impl<D: Decoder> Conversation<D> {
    pub fn new(ledger: Ledger, shared: &mut D::Shared) -> Conversation<D> {
        Conversation { decoder: D::new(shared), ledger, unconsumed: Default::default(), has_client_spoken: false }
    }

    pub fn take(
        &mut self,
        side: Side,
        bytes: &[u8],
        sent: Sent,
        shared: &mut D::Shared,
        outbox: &mut Outbox,
    ) -> Result<(), Stop> {
        if side == Side::Client && !std::mem::replace(&mut self.has_client_spoken, true) && is_tls(bytes) {
            return Err(Stop::Encrypted);
        }
        let out = &mut Reporter { ledger: &mut self.ledger, outbox, sent };
        let held = &mut self.unconsumed[side as usize];
        if held.is_empty() {
            let consumed = offer(&mut self.decoder, side, bytes, shared, out)?;
            held.extend_from_slice(&bytes[consumed..]);
        } else {
            held.extend_from_slice(bytes);
            let consumed = offer(&mut self.decoder, side, held, shared, out)?;
            if consumed > 0 {
                *held = held[consumed..].to_vec();
            }
        }
        if held.len() > MAX_MESSAGE_BYTES {
            return Err(Stop::TooLarge("a message"));
        }
        if self.weight() > MAX_CONNECTION_BYTES { Err(Stop::TooLarge("a backlog of requests")) } else { Ok(()) }
    }

    pub fn weight(&self) -> usize {
        self.decoder.weight() + self.ledger.weight + self.unconsumed.iter().map(Vec::capacity).sum::<usize>()
    }

    /// How far the tap may vouch.
    pub fn held_since(&self) -> Option<Time> {
        sooner(self.decoder.unannounced_since(), self.ledger.sweeping_since())
    }

    pub fn tick(&mut self, now: Time, shared: &mut D::Shared, outbox: &mut Outbox) {
        let out = &mut Reporter { ledger: &mut self.ledger, outbox, sent: Sent::at(now) };
        self.decoder.tick(shared, out);
        out.abandon_old_sweeps();
    }

    pub fn close(mut self, is_whole: bool, sent: Sent, shared: &mut D::Shared, outbox: &mut Outbox) {
        let out = &mut Reporter { ledger: &mut self.ledger, outbox, sent };
        self.decoder.close(is_whole, shared, out);
        out.abandon_all();
    }
}

fn offer<D: Decoder>(
    decoder: &mut D,
    side: Side,
    bytes: &[u8],
    shared: &mut D::Shared,
    out: &mut Reporter,
) -> Result<usize, Stop> {
    let mut consumed = 0;
    while consumed < bytes.len() {
        let rest = &bytes[consumed..];
        let taken = match side {
            Side::Client => decoder.client(rest, shared, out)?,
            Side::Server => decoder.server(rest, shared, out)?,
        };
        if taken == 0 {
            break;
        }
        if out.ledger.weight + decoder.weight() > MAX_CONNECTION_BYTES {
            return Err(Stop::TooLarge("a backlog of requests"));
        }
        if out.outbox.outputs.len() > out.outbox.before_packet + MAX_BURST || out.outbox.ended_weight > MAX_TOTAL_BYTES
        {
            return Err(Stop::TooLarge("a burst of operations"));
        }
        consumed += taken.min(rest.len());
    }
    Ok(consumed)
}

/// Whether the bytes begin with the header of a TLS record.
pub(crate) fn is_tls(bytes: &[u8]) -> bool {
    matches!(bytes, [20..=23, 3, 0..=4, 0..=0x48, ..])
}
