//! One checker's state for all its keys: what is stored, what it weighs, and what was lost.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Recovery;

/// A stored key's hash and its place in the table, and the headers of its allocations.
const ENTRY_OVERHEAD: usize = 64;

/// What is remembered about one key.
pub trait Memory {
    /// Without its evidence.
    fn weight(&self) -> usize;
    fn evidence_weight(&self) -> usize;
    fn forget_evidence(&mut self);
}

#[derive(Debug)]
pub struct Keys<M> {
    stored: IndexMap<Value, Stored<M>, RandomState>,
    /// With the key's place in `stored`.
    wakes: BTreeSet<(Time, usize)>,
    /// That of the first of them.
    next_wake: Option<Time>,
    /// Where the search for a key to evict goes on.
    hand: usize,
    /// The place of the key that was opened last, which is the last to be evicted.
    newest: usize,
    weight: usize,
    evidence_weight: usize,
    pub losses: Losses,
}

#[derive(Debug)]
struct Stored<M> {
    memory: M,
    weight: usize,
    evidence_weight: usize,
    /// `Time::MAX` is never.
    wake: Time,
    /// Since the hand last passed it.
    was_used: bool,
}

/// A key that has been opened. It must be given to `keep` or `forget` before any other key is opened.
#[must_use]
pub struct Slot(usize);

/// What is known of the keys that are not stored.
#[derive(Debug)]
pub struct Losses {
    all_at: Option<Time>,
    evicted: Option<Evicted>,
}

impl Losses {
    /// When the key was last lost, if it may ever have been.
    pub fn lost_at(&self, key: &Value) -> Option<Time> {
        self.evicted_at(key).max(self.all_at)
    }

    pub fn evicted_at(&self, key: &Value) -> Option<Time> {
        self.evicted.as_ref().filter(|evicted| evicted.may_hold(key)).map(|evicted| evicted.last_at)
    }
}

impl<M: Memory> Keys<M> {
    pub fn new(lost_at: Option<Time>) -> Keys<M> {
        Keys {
            stored: IndexMap::default(),
            wakes: BTreeSet::new(),
            next_wake: None,
            hand: 0,
            newest: 0,
            weight: 0,
            evidence_weight: 0,
            losses: Losses { all_at: lost_at, evicted: None },
        }
    }

    pub fn weight(&self) -> usize {
        self.weight.saturating_add(self.evidence_weight)
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.next_wake
    }

    /// `blank` makes the memory of a key that is not stored.
    pub fn open(&mut self, key: Value, blank: impl FnOnce(&Value, &Losses) -> M) -> Slot {
        let entry = self.stored.entry(key);
        self.newest = entry.index();
        let new = |key: &Value| Stored {
            memory: blank(key, &self.losses),
            weight: 0,
            wake: Time::MAX,
            was_used: true,
            evidence_weight: 0,
        };
        entry.or_insert_with_key(new).was_used = true;
        Slot(self.newest)
    }

    /// Opens the key that wakes first, if that is by `now`. Also gives when.
    pub fn open_due(&mut self, now: Time) -> Option<(Slot, Time)> {
        self.next_wake.filter(|wake| *wake <= now)?;
        let (wake, index) = self.wakes.pop_first()?;
        self.stored[index].wake = Time::MAX;
        self.next_wake = self.wakes.first().map(|(wake, _)| *wake);
        Some((Slot(index), wake))
    }

    pub fn get(&mut self, slot: &Slot) -> Option<(&Value, &mut M, &Losses)> {
        self.stored.get_index_mut(slot.0).map(|(key, stored)| (key, &mut stored.memory, &self.losses))
    }

    pub fn keep(&mut self, Slot(index): Slot, wake: Option<Time>) {
        let Some((key, stored)) = self.stored.get_index_mut(index) else { return };
        // The table is up to half empty.
        let place = size_of::<Stored<M>>() * 3 / 2 + ENTRY_OVERHEAD;
        let (weight, evidence_weight) =
            (stored.memory.weight().saturating_add(key.weight() + place), stored.memory.evidence_weight());
        self.weight = self.weight.saturating_sub(stored.weight).saturating_add(weight);
        self.evidence_weight = self.evidence_weight - stored.evidence_weight + evidence_weight;
        let (before, wake) = (stored.wake, wake.unwrap_or(Time::MAX));
        (stored.weight, stored.evidence_weight, stored.wake) = (weight, evidence_weight, wake);
        if before != wake {
            self.move_wake((before, index), (wake, index));
        }
    }

    /// The last key takes its place.
    pub fn forget(&mut self, Slot(index): Slot) -> Option<(Value, M)> {
        let (key, stored) = self.stored.swap_remove_index(index)?;
        self.weight = self.weight.saturating_sub(stored.weight);
        self.evidence_weight -= stored.evidence_weight;
        if self.newest == self.stored.len() {
            self.newest = index;
        }
        self.move_wake((stored.wake, index), (Time::MAX, index));
        if let Some(wake) = self.stored.get_index(index).map(|(_, moved)| moved.wake) {
            self.move_wake((wake, self.stored.len()), (wake, index));
        }
        if self.stored.capacity() > 2 * self.stored.len() + 64 {
            self.stored.shrink_to(self.stored.len() * 3 / 2);
        }
        Some((key, stored.memory))
    }

    fn move_wake(&mut self, from: (Time, usize), to: (Time, usize)) {
        if from.0 < Time::MAX {
            self.wakes.remove(&from);
        }
        if to.0 < Time::MAX {
            self.wakes.insert(to);
        }
        self.next_wake = self.wakes.first().map(|(wake, _)| *wake);
    }

    /// Every key is lost. Gives what was stored.
    pub fn lose_all(&mut self, now: Time) -> impl Iterator<Item = (Value, M)> + use<M> {
        std::mem::replace(self, Keys::new(Some(now))).stored.into_iter().map(|(key, stored)| (key, stored.memory))
    }

    /// Verdicts matter more than their evidence. Returns whether there was enough of that to be worth dropping.
    pub fn shed_evidence(&mut self) -> bool {
        let worthwhile = self.evidence_weight > self.weight / 4;
        if worthwhile {
            for stored in self.stored.values_mut() {
                stored.memory.forget_evidence();
                stored.evidence_weight = 0;
            }
            self.evidence_weight = 0;
        }
        worthwhile
    }

    /// Forgets a key that has not been used lately, and remembers that it did.
    pub fn evict(&mut self, recovery: Recovery, now: Time) -> Option<(Value, M)> {
        let slot = self.open_unused()?;
        let (key, memory) = self.forget(slot)?;
        // After a reset, an eviction matters only until its warm-up is over.
        let matters = |evicted: &Evicted| match recovery {
            Recovery::Doubt => true,
            Recovery::Reset { warmup } => evicted.last_at + warmup > now,
        };
        let mut evicted = self.losses.evicted.take().filter(matters).unwrap_or_default();
        evicted.insert(&key, now);
        self.losses.evicted = Some(evicted);
        Some((key, memory))
    }

    /// The clock algorithm: a hand goes round the keys, and spares once each that was used since it last came by.
    fn open_unused(&mut self) -> Option<Slot> {
        loop {
            let index = self.hand.checked_rem(self.stored.len())?;
            self.hand = index + 1;
            let is_spared = std::mem::take(&mut self.stored[index].was_used) || index == self.newest;
            if !is_spared || self.stored.len() == 1 {
                return Some(Slot(index));
            }
        }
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    impl Memory for usize {
        fn weight(&self) -> usize {
            *self
        }

        fn evidence_weight(&self) -> usize {
            *self
        }

        fn forget_evidence(&mut self) {}
    }

    #[test]
    fn keys_wake_in_order_and_the_one_just_written_is_never_evicted() {
        let (mut rng, mut keys, mut wakes) = (StdRng::seed_from_u64(1), Keys::new(None), BTreeMap::new());
        for step in 0..5_000 {
            let (key, wake) = (Value::Int(rng.random_range(0..100)), Time(rng.random_range(step..step + 200)));
            let slot = keys.open(key.clone(), |_, _| 7);
            keys.keep(slot, Some(wake));
            wakes.insert(key.clone(), wake);
            while wakes.len() > 20 {
                let (evicted, _) = keys.evict(Recovery::Doubt, Time(step)).unwrap();
                assert!(evicted != key && wakes.remove(&evicted).is_some());
            }
            while let Some((slot, wake)) = keys.open_due(Time(step)) {
                assert_eq!(wakes.remove(&keys.forget(slot).unwrap().0), Some(wake));
            }
            assert_eq!((keys.next_wake(), keys.evidence_weight), (wakes.values().min().copied(), 7 * wakes.len()));
        }
    }
}
