//! What the calls on one port learn for each other.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;

const MAX_SERVERS: usize = 1024;

#[derive(Clone, Default)]
pub struct Shared(Rc<RefCell<Known>>);

#[derive(Default)]
struct Known {
    /// An error has no header, so it is taken to come from the cluster that last answered at its address.
    clusters: BTreeMap<SocketAddr, u64>,
    watches: i64,
}

impl Shared {
    pub(super) fn note_cluster(&self, server: SocketAddr, cluster: u64) {
        let clusters = &mut self.0.borrow_mut().clusters;
        if clusters.len() >= MAX_SERVERS && !clusters.contains_key(&server) {
            clusters.pop_first();
        }
        clusters.insert(server, cluster);
    }

    pub(super) fn cluster(&self, server: SocketAddr) -> Option<u64> {
        self.0.borrow().clusters.get(&server).copied()
    }

    /// etcd's own ids start again on each stream.
    pub(super) fn next_watch_number(&self) -> i64 {
        let mut known = self.0.borrow_mut();
        known.watches += 1;
        known.watches
    }
}
