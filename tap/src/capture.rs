//! Takes the ring's packets through the decoders, and says how far none is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::spec::WireProtocol;
use telltale_core::time::Time;
use telltale_wire::etcd::Etcd;
use telltale_wire::grpc::{Descriptors, Grpc};
use telltale_wire::http::Http;
use telltale_wire::nats::Nats;
use telltale_wire::output::{Cause, Output};
use telltale_wire::packet::Packet;
use telltale_wire::redis::{HostNames, Redis, Servers};
use telltale_wire::tap::Tap;
use telltale_wire::zookeeper::ZooKeeper;

use crate::clock::{self, StepDetector};
use crate::fault::Fault;
use crate::frames::{Decoding, Health, Loss};
use crate::ports::{MAX_PORTS, Port};
use crate::ring::{Ring, Unread};
use crate::sockets;

/// A packet is timed a little before it enters the ring. One that takes longer is given a later time. That is sound,
/// since no program gets a packet before the ring does.
const ENTRY_DELAY: Duration = Duration::from_millis(2);
/// Decoders cannot go back in time. After a longer step back they start again, and do not wait for the clock.
const LONGEST_STEP_BACK: Duration = Duration::from_secs(10);
const MAX_LISTED_PORTS: usize = 1024;

/// Takes what a capture finds.
pub trait Sink {
    fn event(&mut self, port: u16, event: Box<Event>);
    fn gap(&mut self, port: u16, lost: LostInterval, cause: Loss);
}

pub struct Capture {
    pub opened: Time,
    ring: Ring,
    allowed: BTreeSet<u16>,
    tap: Tap,
    decodings: BTreeMap<u16, Decoding>,
    pod_name: String,
    names: HostNames,
    steps: StepDetector,
    /// Every packet from before this has been read, or told of as lost.
    read_through: Time,
    vouched: Time,
    dropped_packets: u64,
}

impl Capture {
    /// Only `ports` can ever be read. `interface` may be `any`. The calling thread loses all its capabilities.
    pub fn open(ports: &[Port], interface: &str, pod_name: &str) -> Result<Capture, Fault> {
        let allowed: BTreeSet<_> = ports.iter().map(|port| port.number).collect();
        if allowed.len() > MAX_PORTS {
            return Err(Fault::Other(format!("it reads at most {MAX_PORTS} ports")));
        }
        let now = clock::now();
        let mut capture = Capture {
            ring: Ring::open(&allowed, Some(interface).filter(|name| !matches!(*name, "" | "any")))?,
            opened: clock::now(),
            allowed,
            tap: new_tap(now),
            decodings: BTreeMap::new(),
            pod_name: pod_name.into(),
            names: HostNames::default(),
            steps: StepDetector::new(),
            read_through: now,
            vouched: now,
            dropped_packets: 0,
        };
        capture.set_peers(BTreeMap::new());
        capture.survey();
        let named = ports.iter().filter_map(|port| Some((port.number, port.protocol?)));
        capture.add(named.map(|(port, protocol)| (port, Decoding { protocol, descriptors: Vec::new() })).collect());
        Ok(capture)
    }

    /// Decodes these ports too. Gives those that it can. The others go on being decoded, to keep their connections.
    pub fn watch(&mut self, wanted: &BTreeMap<u16, Decoding>, sink: &mut impl Sink) -> BTreeMap<u16, WireProtocol> {
        let mut new = wanted.clone();
        new.retain(|port, decoding| self.allowed.contains(port) && self.decodings.get(port) != Some(decoding));
        if new.keys().any(|port| self.decodings.contains_key(port)) {
            self.decodings.append(&mut new);
            self.restart(sink);
        }
        self.add(new);
        let watched = wanted.iter().filter(|(port, decoding)| self.decodings.get(port) == Some(decoding));
        watched.map(|(port, decoding)| (*port, decoding.protocol)).collect()
    }

    pub fn set_peers(&mut self, mut peers: BTreeMap<IpAddr, String>) {
        peers.extend((!self.pod_name.is_empty()).then(|| (Ipv4Addr::LOCALHOST.into(), self.pod_name.clone())));
        self.names.replace(peers);
    }

    /// Reads at most one block of packets.
    pub fn read(&mut self, sink: &mut impl Sink) {
        let now = clock::now();
        if let Some(step) = self.steps.step() {
            let (since, until) = (self.vouched.min(now) - step, self.read_through.max(now) + step);
            self.lose(LostInterval { since, until, gap: Gap::Loss }, Loss::Clock, sink);
            if now + LONGEST_STEP_BACK < self.read_through {
                (self.read_through, self.vouched) = (now, now);
                self.restart(sink);
            }
        }
        let Capture { ring, tap, read_through, vouched, .. } = self;
        let mut newest = *read_through;
        ring.read_block(|packet| {
            newest = newest.max(packet.time);
            tap.push(&Packet { time: packet.time.max(*read_through), ..packet });
            drain(tap, vouched, sink);
        });
        let through = if ring.unread() == Unread::Nothing { now } else { newest.min(now) };
        // A loss at the tail leaves no hole in sequence numbers, so this comes before each vouch.
        let drops = ring.take_drops();
        if drops > 0 {
            self.dropped_packets += u64::from(drops);
            tap.lose(*read_through, clock::now().max(*read_through), Cause::LostPackets);
        }
        *read_through = (through - ENTRY_DELAY).max(*read_through);
        tap.advance(*read_through);
        drain(tap, vouched, sink);
    }

    /// Waits for packets to read.
    pub fn wait(&self, longest: Duration) {
        self.ring.wait(longest);
    }

    /// Reads all that has come so far. Open operations become `unknown`.
    pub fn finish(&mut self, sink: &mut impl Sink) {
        let end = clock::now();
        while self.read_through < end.min(clock::now()) {
            self.wait(ENTRY_DELAY);
            self.read(sink);
        }
        self.tap.finish(self.read_through);
        self.tap.advance(self.read_through);
        drain(&mut self.tap, &mut self.vouched, sink);
    }

    /// Forgets every connection, which is a gap.
    pub fn restart(&mut self, sink: &mut impl Sink) {
        let now = clock::now().max(self.read_through);
        let mut former = std::mem::replace(&mut self.tap, new_tap(now));
        std::mem::swap(self.tap.host_mut(), former.host_mut());
        for (port, started) in former.open_operations() {
            sink.event(port, Box::new(Event { provenance: started.provenance.clone(), ..started.timed_out(now) }));
        }
        if former.traffic().packets > 0 {
            self.lose(LostInterval { since: self.vouched, until: now, gap: Gap::Crash }, Loss::Restart, sink);
        }
        let decodings = std::mem::take(&mut self.decodings);
        self.add(decodings);
    }

    /// Looks again at the host's addresses and listeners.
    pub fn survey(&mut self) -> Health {
        let active: BTreeSet<_> = self.tap.traffic().watched.keys().copied().collect();
        let host = self.tap.host_mut();
        if let Ok(interfaces) = if_addrs::get_if_addrs() {
            host.addresses = interfaces.iter().map(if_addrs::Interface::ip).collect();
        }
        let is_known = self.allowed.is_subset(&active) && self.allowed.is_subset(&host.served);
        let listening = if is_known { self.allowed.clone() } else { sockets::listening_ports() };
        host.served.extend(listening.intersection(&self.allowed));
        let listening = listening.into_iter().take(MAX_LISTED_PORTS).collect();
        let dropped_packets = std::mem::take(&mut self.dropped_packets);
        Health { fault: None, allowed: self.allowed.clone(), active, listening, dropped_packets }
    }

    /// Each operation that began before this has been announced, or lies in a gap that has been given.
    pub fn vouched(&self) -> Time {
        self.vouched
    }

    /// Announcements, as if they were made now.
    pub fn open_operations(&self) -> impl Iterator<Item = (u16, Event)> {
        let open = self.tap.open_operations();
        open.map(|(port, started)| (port, Event { end: started.end.max(self.read_through), ..started.clone() }))
    }

    pub fn is_half_full(&self) -> bool {
        self.ring.is_half_full()
    }

    /// Whether no program has a socket on the ports.
    pub fn is_deserted(&self) -> bool {
        sockets::are_unused(&self.allowed)
    }

    /// Leaves out a gRPC port whose descriptors are missing or not valid.
    fn add(&mut self, mut new: BTreeMap<u16, Decoding>) {
        let tap = &mut self.tap;
        new.retain(|port, Decoding { protocol, descriptors }| {
            *protocol != WireProtocol::Grpc
                || !descriptors.is_empty()
                    && Descriptors::parse(descriptors).map(|parsed| tap.watch::<Grpc>([*port], parsed)).is_ok()
        });
        let of = |protocol| new.iter().filter(move |(_, it)| it.protocol == protocol).map(|(port, _)| *port);
        if !new.is_empty() {
            tap.watch::<Redis>(of(WireProtocol::Redis), Servers::named(self.names.clone()));
            tap.watch::<Etcd>(of(WireProtocol::Etcd), Default::default());
            tap.watch::<ZooKeeper>(of(WireProtocol::ZooKeeper), Default::default());
            tap.watch::<Nats>(of(WireProtocol::Nats), Default::default());
            tap.watch::<Http>(of(WireProtocol::Http), ());
        }
        self.decodings.append(&mut new);
    }

    fn lose(&self, lost: LostInterval, cause: Loss, sink: &mut impl Sink) {
        self.allowed.iter().for_each(|port| sink.gap(*port, lost, cause));
    }
}

/// The time in microseconds keeps its sessions and ids apart from those of other taps.
fn new_tap(now: Time) -> Tap {
    Tap::live(now.0.unsigned_abs() / 1000)
}

fn drain(tap: &mut Tap, vouched: &mut Time, sink: &mut impl Sink) {
    for output in tap.drain() {
        match output {
            Output::Event { port, event } => sink.event(port, event),
            Output::Gap { port, lost, cause } => sink.gap(port, lost, cause.into()),
            Output::Vouch(time) => *vouched = time,
        }
    }
}
