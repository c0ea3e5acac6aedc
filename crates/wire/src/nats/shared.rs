//! What the connections to one port know together.

use std::hash::{BuildHasher, RandomState};

use hashlink::LruCache;
use smol_str::SmolStr;

use super::catalog::Catalog;
use super::peer::Peer;

const MAX_ACCOUNTS: usize = 16;
const MAX_RELAYED: usize = 4096;

pub struct Shared {
    pub(super) catalog: Catalog,
    /// One more than the most is kept, to show that there are too many.
    accounts: Vec<SmolStr>,
    /// Hashes of the subjects on which a client has sent what looks like a stream's acknowledgement.
    relayed: LruCache<u64, ()>,
    hasher: RandomState,
}

impl Default for Shared {
    fn default() -> Shared {
        Shared {
            catalog: Catalog::default(),
            accounts: Vec::new(),
            relayed: LruCache::new(MAX_RELAYED),
            hasher: RandomState::new(),
        }
    }
}

impl Shared {
    pub(super) fn note_account(&mut self, account: &SmolStr) {
        if self.accounts.len() <= MAX_ACCOUNTS && !self.accounts.contains(account) {
            self.accounts.push(account.clone());
        }
    }

    /// Each `cluster` under which events may have this peer's streams, if all are known. Users may share an account,
    /// and those of a cluster may be out of this tap's sight.
    pub(super) fn clusters_of(&self, peer: &Peer) -> Option<Vec<SmolStr>> {
        if peer.names_its_account {
            return Some(vec![peer.account.clone()]);
        }
        let has_unseen_users = peer.is_clustered && !peer.account.is_empty();
        (!has_unseen_users && self.accounts.len() <= MAX_ACCOUNTS).then(|| self.accounts_with(peer))
    }

    pub(super) fn accounts_with(&self, peer: &Peer) -> Vec<SmolStr> {
        self.accounts.iter().filter(|account| **account != peer.account).chain([&peer.account]).cloned().collect()
    }

    /// A service may answer a request with the acknowledgement of its own publish, which must not count twice.
    pub(super) fn note_relayed(&mut self, subject: &str) {
        self.relayed.insert(self.hasher.hash_one(subject), ());
    }

    pub(super) fn was_relayed(&self, subject: &str) -> bool {
        self.relayed.contains_key(&self.hasher.hash_one(subject))
    }
}
