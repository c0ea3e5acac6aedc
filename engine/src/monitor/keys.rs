//! One checker's state for all its keys: what is stored, what it weighs, and what was lost.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hashlink::LinkedHashMap;

use super::key_state::KeyState;
use crate::checker::{Checker, Recovery};
use crate::time::Time;
use crate::value::Value;

#[derive(Debug, Default)]
pub struct Keys {
    /// Least recently used first.
    stored: LinkedHashMap<Value, Stored>,
    wakes: BTreeSet<(Time, Value)>,
    weight: usize,
    /// When all keys were last lost.
    lost_at: Option<Time>,
    evicted: Option<Evicted>,
}

#[derive(Debug)]
struct Stored {
    state: KeyState,
    weight: usize,
    wake: Option<Time>,
}

impl Keys {
    pub fn lost(at: Time) -> Keys {
        Keys { lost_at: Some(at), ..Keys::default() }
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn open_deadlines(&self) -> usize {
        self.stored.values().map(|stored| stored.state.deadlines.len()).sum()
    }

    pub fn next_wake(&self) -> Option<&(Time, Value)> {
        self.wakes.first()
    }

    /// Lends out a key's state, to be given back with `put`.
    pub fn take(&mut self, checker: &Checker, key: &Value, now: Time) -> KeyState {
        self.remove(key).unwrap_or_else(|| self.blank(checker, key, now))
    }

    pub fn put(&mut self, checker: &Checker, key: Value, state: KeyState, now: Time) {
        if state.is_redundant(now, || self.blank(checker, &key, now)) {
            return;
        }
        let wake = state.next_wake(now).filter(|wake| *wake < Time::MAX);
        let weight = state.weight().saturating_add(key.weight() + size_of::<Stored>());
        self.wakes.extend(wake.map(|wake| (wake, key.clone())));
        self.weight = self.weight.saturating_add(weight);
        self.stored.insert(key, Stored { state, weight, wake });
    }

    /// Forgets the key that was used longest ago, and remembers that it did.
    pub fn evict(&mut self, checker: &Checker, now: Time) -> Option<(Value, KeyState)> {
        let key = self.stored.front()?.0.clone();
        let state = self.remove(&key)?;
        // After a reset, an eviction matters only until its warm-up is over.
        let matters = |evicted: &Evicted| match checker.recovery {
            Recovery::Doubt => true,
            Recovery::Reset { warmup } => evicted.last_at + warmup > now,
        };
        let mut evicted = self.evicted.take().filter(matters).unwrap_or_default();
        evicted.insert(&key, now);
        self.evicted = Some(evicted);
        Some((key, state))
    }

    fn remove(&mut self, key: &Value) -> Option<KeyState> {
        let (key, stored) = self.stored.remove_entry(key)?;
        self.weight = self.weight.saturating_sub(stored.weight);
        if let Some(wake) = stored.wake {
            self.wakes.remove(&(wake, key));
        }
        Some(stored.state)
    }

    fn blank(&self, checker: &Checker, key: &Value, now: Time) -> KeyState {
        let evicted_at = self.evicted.as_ref().filter(|evicted| evicted.may_hold(key)).map(|evicted| evicted.last_at);
        KeyState::blank(checker, evicted_at.max(self.lost_at), now)
    }
}

/// The same in every run, so that a replay always ends the same way.
pub fn key_hash(key: &Value) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

/// A Bloom filter of evicted keys. It may take another key for one of them, which costs a verdict but accuses nobody.
#[derive(Debug)]
struct Evicted {
    bits: Vec<u8>,
    last_at: Time,
}

impl Default for Evicted {
    fn default() -> Evicted {
        Evicted { bits: vec![0; (1 << u16::BITS) / 8], last_at: Time::MIN }
    }
}

impl Evicted {
    fn places(key: &Value) -> [(usize, u8); 2] {
        let hash = key_hash(key);
        [hash as u16, (hash >> 16) as u16].map(|bit| (usize::from(bit / 8), 1 << (bit % 8)))
    }

    fn insert(&mut self, key: &Value, now: Time) {
        Self::places(key).into_iter().for_each(|(byte, bit)| self.bits[byte] |= bit);
        self.last_at = now;
    }

    fn may_hold(&self, key: &Value) -> bool {
        Self::places(key).into_iter().all(|(byte, bit)| self.bits[byte] & bit != 0)
    }
}
