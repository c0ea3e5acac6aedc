//! Takes packets and the time, and gives events, gaps and vouches.

mod activity;
mod connection;
mod host;
mod protocol;
mod reassembly;
mod table;
#[cfg(test)]
mod tests;
mod translation;

use std::collections::BTreeMap;
use std::time::Duration;

use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::time::Time;

use self::connection::Connection;
pub use self::host::Host;
use self::protocol::{Protocol, Shared};
use self::table::Table;
use self::translation::{Endpoints, Translations};
use crate::conversation::Side;
use crate::decoder::Decoder;
use crate::output::{Cause, Outbox, Output};
use crate::packet::{Packet, Segment, Unreadable};
use crate::reporter::Ledger;

/// How many link types or other ports are counted apart.
const MAX_COUNTED: usize = 1024;
const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Tap {
    protocols: Vec<Box<dyn Protocol>>,
    /// Each watched port's index in `protocols`.
    ports: BTreeMap<u16, usize>,
    table: Table,
    translations: Translations,
    outbox: Outbox,
    traffic: Traffic,
    first_packet: Option<Time>,
    newest_packet: Time,
    ticked: Time,
    vouched: Option<Time>,
    /// How many connections have been decoded.
    opened: u64,
    /// A file has none.
    host: Option<Host>,
}

/// What has been seen, apart from events.
#[derive(Debug, Default)]
pub struct Traffic {
    pub packets: u64,
    pub unreadable: BTreeMap<Unreadable, u64>,
    /// The segments with data, by watched port.
    pub watched: BTreeMap<u16, u64>,
    /// The other segments with data, by the lower of their two ports.
    pub unwatched: BTreeMap<u16, u64>,
    /// By watched port.
    pub connections: BTreeMap<u16, u64>,
}

impl Tap {
    /// A tap on a host's own traffic. It numbers connections and operations from `first`, apart from other taps'.
    pub fn live(first: u64) -> Tap {
        let outbox = Outbox { last_id: first as i64, ..Outbox::default() };
        Tap { host: Some(Host::default()), opened: first, outbox, ..Tap::default() }
    }

    pub fn host_mut(&mut self) -> &mut Host {
        self.host.get_or_insert_default()
    }

    /// The announcements of the operations that have not ended, each with its port.
    pub fn open_operations(&self) -> impl Iterator<Item = (u16, &Event)> {
        self.table.open_operations()
    }

    /// Decodes the connections to these ports.
    pub fn watch<D: Decoder>(&mut self, ports: impl IntoIterator<Item = u16>, shared: D::Shared) {
        self.ports.extend(ports.into_iter().map(|port| (port, self.protocols.len())));
        self.protocols.push(Box::new(Shared::<D>::new(shared)));
    }

    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.ports.keys().copied()
    }

    /// Packets may come twice and out of order, but none with a time before the last [`Tap::advance`].
    pub fn push(&mut self, packet: &Packet) {
        self.traffic.packets += 1;
        self.first_packet.get_or_insert(packet.time);
        self.newest_packet = self.newest_packet.max(packet.time);
        match packet.segment() {
            Ok(Some(segment)) => self.take(segment),
            Ok(None) => {}
            Err(why) => {
                count(&mut self.traffic.unreadable, why);
                self.lose(packet.time, packet.time, Cause::LostPackets);
            }
        }
        self.tell_decoders_of_losses();
    }

    /// Packets of any connection may be missing between these times. Call it before vouching past them.
    pub fn lose(&mut self, since: Time, until: Time, cause: Cause) {
        for &port in self.ports.keys() {
            self.outbox.miss(port, LostInterval { since, until, gap: Gap::Loss }, cause);
        }
        self.tell_decoders_of_losses();
    }

    /// Every packet from before `now` has been pushed, or told of as lost. Vouches as far as that allows.
    pub fn advance(&mut self, now: Time) {
        if self.ticked + TICK <= now {
            self.ticked = now;
            self.table.tick(now.max(self.newest_packet), &mut self.outbox);
        }
        let vouched = self.table.advance(now, &mut self.outbox);
        self.tell_decoders_of_losses();
        if Some(vouched) > self.vouched {
            self.vouched = Some(vouched);
            self.outbox.outputs.push(Output::Vouch(vouched));
        }
    }

    /// There are no more packets. Open operations become `unknown`.
    pub fn finish(&mut self, now: Time) {
        self.table.abandon_all(now, &mut self.outbox);
    }

    /// Takes the outputs so far. Call it after each of the calls above.
    pub fn drain(&mut self) -> impl Iterator<Item = Output> {
        self.outbox.outputs.drain(..)
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// By port and cause: the connections that were not followed, and the operations that were sweeps.
    pub fn causes(&self) -> &BTreeMap<(u16, Cause), u64> {
        &self.outbox.causes
    }

    /// By port and kind, what decoders have left out.
    pub fn skipped(&self) -> &BTreeMap<(u16, &'static str), u64> {
        &self.outbox.skipped
    }

    fn take(&mut self, mut segment: Segment) {
        self.outbox.start_packet();
        self.translations.unify(&mut segment, |port| self.ports.contains_key(&port));
        let Some((side, key)) = self.locate(&segment) else {
            if segment.length() > 0 {
                count(&mut self.traffic.unwatched, segment.source.port().min(segment.destination.port()));
            }
            return;
        };
        if self.is_call_to_peer(side, key, &segment) {
            return self.table.remove(key, segment.time, &mut self.outbox);
        }
        if segment.length() > 0 {
            count(&mut self.traffic.watched, key.1.port());
        }
        if segment.syn {
            self.open(side, key, &segment);
        }
        if !self.table.update(key, |connection| connection.push(side, &segment, &mut self.outbox)) {
            let unseen = Connection::without_handshake(key.1.port(), self.first_packet.unwrap_or(segment.time));
            count(&mut self.traffic.connections, key.1.port());
            self.table.insert(key, unseen, segment.time, &mut self.outbox);
            self.table.update(key, |connection| connection.push(side, &segment, &mut self.outbox));
        }
        self.table.stay_within_budget(segment.time, &mut self.outbox);
    }

    /// Also learns what the segment shows of the host's own server.
    fn is_call_to_peer(&mut self, side: Side, key: Endpoints, segment: &Segment) -> bool {
        let Some(host) = &mut self.host else { return false };
        let (client, server) = key;
        let (port, now) = (server.port(), segment.time);
        if side == Side::Server && host.has(server) && segment.syn && segment.ack.is_some() {
            host.served.insert(port);
        }
        if side == Side::Server
            && !host.has(server)
            && host.has(client)
            && let Some(protocol) = self.ports.get(&port).and_then(|index| self.protocols.get(*index))
            && let Some(what) = protocol.overhear(server, segment.payload)
        {
            let lost = LostInterval { since: now, until: now, gap: Gap::Join };
            self.outbox.outputs.push(Output::Gap { port, lost, cause: Cause::Sweep(what) });
        }
        host.calls_a_peer(key)
    }

    /// Who sent the segment, and on which connection, if one of its ports is watched.
    fn locate(&self, segment: &Segment) -> Option<(Side, Endpoints)> {
        let (source, destination) = (segment.source, segment.destination);
        let is_from_client = match [source, destination].map(|end| self.ports.contains_key(&end.port())) {
            [false, false] => return None,
            [true, true] if segment.syn => segment.ack.is_none(),
            [true, true] => self.table.get(&(destination, source)).is_none(),
            [_, is_to_watched] => is_to_watched,
        };
        Some(if is_from_client { (Side::Client, (source, destination)) } else { (Side::Server, (destination, source)) })
    }

    /// Either side's SYN opens a connection.
    fn open(&mut self, side: Side, key: Endpoints, syn: &Segment) {
        let (port, base) = (key.1.port(), syn.ack.unwrap_or(syn.start()));
        // A client of some other server may happen to be given a watched port as its own.
        let is_outgoing = (side == Side::Client) == syn.ack.is_some();
        let is_copy = syn.ack.is_none() && self.translations.is_copy(syn);
        if self.table.get(&key).is_some_and(|known| known.owns(syn)) {
            return;
        }
        let protocol = self.ports.get(&port).and_then(|index| self.protocols.get(*index));
        let connection = match protocol.filter(|_| !is_outgoing && !is_copy) {
            Some(protocol) => {
                self.opened += 1;
                count(&mut self.traffic.connections, port);
                let server = self.host.as_ref().map_or(key.1, |host| host.canonical(key.1));
                Connection::followed(port, base, syn.time, protocol.open(Ledger::new(key.0, server, self.opened)))
            }
            None => Connection::ignored(port, base),
        };
        self.table.insert(key, connection, syn.time, &mut self.outbox);
    }

    fn tell_decoders_of_losses(&mut self) {
        while let Some(port) = self.outbox.missed_ports.pop_first() {
            if let Some(protocol) = self.ports.get(&port).and_then(|index| self.protocols.get(*index)) {
                protocol.missed_traffic();
            }
        }
    }
}

fn count<K: Ord>(counts: &mut BTreeMap<K, u64>, key: K) {
    if counts.len() < MAX_COUNTED || counts.contains_key(&key) {
        *counts.entry(key).or_default() += 1;
    }
}
