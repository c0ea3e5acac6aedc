//! What the connections to one port know together.

use std::hash::{BuildHasher, RandomState};

use hashlink::LruCache;
use smol_str::SmolStr;

use super::catalog::Catalog;

const MAX_RELAYED: usize = 4096;

pub struct Shared {
    pub(super) catalog: Catalog,
    first_account: Option<SmolStr>,
    pub(super) has_several_accounts: bool,
    /// Hashes of the subjects on which a client has sent what looks like a stream's acknowledgement.
    relayed: LruCache<u64, ()>,
    hasher: RandomState,
}

impl Default for Shared {
    fn default() -> Shared {
        Shared {
            catalog: Catalog::default(),
            first_account: None,
            has_several_accounts: false,
            relayed: LruCache::new(MAX_RELAYED),
            hasher: RandomState::new(),
        }
    }
}

impl Shared {
    pub(super) fn note_account(&mut self, account: &SmolStr) {
        self.has_several_accounts |= self.first_account.get_or_insert_with(|| account.clone()) != account;
    }

    /// A service may answer a request with the acknowledgement of its own publish, which must not count twice.
    pub(super) fn note_relayed(&mut self, subject: &str) {
        self.relayed.insert(self.hasher.hash_one(subject), ());
    }

    pub(super) fn was_relayed(&self, subject: &str) -> bool {
        self.relayed.contains_key(&self.hasher.hash_one(subject))
    }
}
