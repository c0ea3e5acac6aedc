//! Where a live tap runs, which tells the host's own servers from those that it calls.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::translation::Endpoints;

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub addresses: BTreeSet<IpAddr>,
    /// The ports on which it has had a server.
    pub served: BTreeSet<u16>,
}

impl Host {
    pub(super) fn has(&self, end: SocketAddr) -> bool {
        end.ip().is_loopback() || self.addresses.contains(&end.ip())
    }

    /// Whether a host that has a server on this port calls another's. That one's tap, if any, reports the connection.
    pub(super) fn calls_a_peer(&self, (client, server): Endpoints) -> bool {
        !self.has(server) && self.has(client) && self.served.contains(&server.port())
    }

    /// Gives a server of this host one address, whichever its client has used.
    pub(super) fn canonical(&self, server: SocketAddr) -> SocketAddr {
        if self.has(server) { (Ipv4Addr::LOCALHOST, server.port()).into() } else { server }
    }
}
