//! Recognizes one connection under two addresses, as a capture shows it where addresses are translated.

use std::hash::Hash;
use std::net::SocketAddr;

use hashlink::LinkedHashMap;

use crate::limits::MAX_CONNECTIONS;
use crate::packet::Segment;

const RECENT_SYNS: usize = 1024;

/// A client and a server.
pub type Endpoints = (SocketAddr, SocketAddr);

#[derive(Default)]
pub struct Translations {
    /// Where recent SYNs first went, by their client and the number that acknowledges them.
    asked: LinkedHashMap<(SocketAddr, u32), SocketAddr>,
    /// Recent SYNs to watched ports, by their sequence number and timestamp.
    stamped: LinkedHashMap<(u32, [u8; 4]), Endpoints>,
    /// For a connection whose two directions give the server different addresses, the one that is used.
    aliases: LinkedHashMap<Endpoints, SocketAddr>,
}

impl Translations {
    /// Gives the server one address in both directions. Under iptables' `REDIRECT` it has two.
    pub fn unify(&mut self, segment: &mut Segment, is_watched: impl Fn(u16) -> bool) {
        let (source, destination) = (segment.source, segment.destination);
        match segment.ack {
            None if segment.syn => {
                self.aliases.remove(&(source, destination));
                let first = self.asked.get(&(source, segment.start())).copied().unwrap_or(destination);
                remember(&mut self.asked, (source, segment.start()), first, RECENT_SYNS);
            }
            Some(ack) if segment.syn => {
                if let Some(&asked) = self.asked.get(&(destination, ack)).filter(|asked| **asked != source) {
                    let (alias, used) = if is_watched(asked.port()) { (source, asked) } else { (asked, source) };
                    if is_watched(used.port()) {
                        remember(&mut self.aliases, (destination, alias), used, MAX_CONNECTIONS);
                    }
                }
            }
            _ => {}
        }
        if !self.aliases.is_empty() {
            segment.source = self.aliases.to_back(&(destination, source)).map_or(source, |used| *used);
            segment.destination = self.aliases.to_back(&(source, destination)).map_or(destination, |used| *used);
        }
    }

    /// Whether a SYN has been seen with other addresses, as it is on both sides of a NAT.
    pub fn is_copy(&mut self, syn: &Segment) -> bool {
        let Some(stamp) = syn.stamp() else { return false };
        let endpoints = (syn.source, syn.destination);
        let first = self.stamped.get(&(syn.seq, stamp)).copied().unwrap_or(endpoints);
        remember(&mut self.stamped, (syn.seq, stamp), first, RECENT_SYNS);
        first != endpoints
    }
}

fn remember<K: Hash + Eq, V>(map: &mut LinkedHashMap<K, V>, key: K, value: V, most: usize) {
    map.insert(key, value);
    if map.len() > most {
        map.pop_front();
    }
}
