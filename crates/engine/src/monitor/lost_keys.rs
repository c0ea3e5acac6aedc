//! What is known of the keys that a checker does not store: whether they were lost, and what bulk writes did to them.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Recovery};

use super::bulk::BulkWrite;
use crate::state::State;

/// Each is evaluated for every key that is not stored. An older one counts for all such keys.
const MAX_BULK_WRITES: usize = 8;

#[derive(Debug, Default)]
pub struct LostKeys {
    all_at: Option<Time>,
    evicted: Option<EvictionFilter>,
    /// Oldest first.
    bulk: VecDeque<BulkWrite>,
    /// Until when an older bulk write could take effect, and the same for those that could change a key with no state.
    old_bulk_until: Option<Time>,
    doubtful_at: Option<Time>,
}

/// How a key that is not stored begins.
pub struct BlankKey {
    pub state: State,
    /// When the key was last lost, if it may ever have been.
    pub lost_at: Option<Time>,
    /// Until when a bulk write may take effect on it.
    pub written_until: Option<Time>,
}

impl BlankKey {
    pub fn lost(checker: &Checker, lost_at: Option<Time>) -> BlankKey {
        BlankKey { state: State::blank(checker, lost_at), lost_at, written_until: None }
    }

    /// Until when the key may have had a write that no operation can be ordered against.
    pub fn unseen_until(&self) -> Time {
        self.lost_at.max(self.written_until).unwrap_or(Time::MIN)
    }
}

impl LostKeys {
    pub fn blank(&self, checker: &Checker, key: &Value) -> BlankKey {
        let mut blank = BlankKey::lost(checker, self.lost_at(key));
        blank.written_until = self.old_bulk_until;
        if let Some(time) = self.doubtful_at.filter(|time| Some(*time) >= blank.lost_at) {
            blank.state = State::doubtful(checker, time);
        }
        for write in self.bulk.iter().filter(|write| Some(write.until) >= blank.lost_at) {
            // An earlier one that overlaps it may have taken effect after it. One that ends with it is of the same event.
            let is_last = !checker.is_linearizable()
                || blank.written_until.is_none_or(|until| until <= write.start() || until == write.until);
            let is_certain = is_last && Some(write.at) > blank.lost_at && Some(write.at) > self.old_bulk_until;
            if write.apply(key, &mut blank.state, is_certain) {
                blank.written_until = blank.written_until.max(Some(write.until));
            }
        }
        blank
    }

    /// When the key was last lost, if it may ever have been.
    pub fn lost_at(&self, key: &Value) -> Option<Time> {
        self.evicted_at(key).max(self.all_at)
    }

    pub fn evicted_at(&self, key: &Value) -> Option<Time> {
        self.evicted.as_ref().filter(|evicted| evicted.may_hold(key)).map(|evicted| evicted.last_at)
    }

    pub fn add_bulk_write(&mut self, write: BulkWrite) {
        self.bulk.push_back(write);
        if self.bulk.len() > MAX_BULK_WRITES
            && let Some(oldest) = self.bulk.pop_front()
        {
            self.old_bulk_until = self.old_bulk_until.max(Some(oldest.until));
            self.doubtful_at = self.doubtful_at.max(oldest.can_change_initial_state().then_some(oldest.until));
        }
    }

    pub fn add_evicted(&mut self, key: &Value, recovery: Recovery, now: Time) {
        // After a reset, an eviction matters only until its warm-up is over.
        let matters = |evicted: &EvictionFilter| match recovery {
            Recovery::Doubt => true,
            Recovery::Keep => false,
            Recovery::Reset { warmup } => evicted.last_at + warmup > now,
        };
        let mut evicted = self.evicted.take().filter(matters).unwrap_or_default();
        evicted.insert(key, now);
        self.evicted = Some(evicted);
    }

    /// Every key is lost at `now`. Only the bulk writes that may yet take effect still matter.
    pub fn after_gap(mut self, now: Time) -> LostKeys {
        self.bulk.retain(|write| write.until > now);
        LostKeys { all_at: self.all_at.max(Some(now)), evicted: None, ..self }
    }
}

/// A hash that is the same in every process, so that replays are deterministic.
fn key_hash(key: &Value) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

/// A Bloom filter of evicted keys. A false positive makes a check inconclusive, and never causes a violation.
#[derive(Debug)]
struct EvictionFilter {
    bits: Vec<u8>,
    last_at: Time,
}

impl Default for EvictionFilter {
    fn default() -> EvictionFilter {
        EvictionFilter { bits: vec![0; (1 << u16::BITS) / 8], last_at: Time::MIN }
    }
}

impl EvictionFilter {
    fn bits_of(key: &Value) -> [(usize, u8); 2] {
        let hash = key_hash(key);
        [hash as u16, (hash >> 16) as u16].map(|bit| (usize::from(bit / 8), 1 << (bit % 8)))
    }

    fn insert(&mut self, key: &Value, now: Time) {
        for (byte, bit) in Self::bits_of(key) {
            self.bits[byte] |= bit;
        }
        self.last_at = now;
    }

    fn may_hold(&self, key: &Value) -> bool {
        Self::bits_of(key).into_iter().all(|(byte, bit)| self.bits[byte] & bit != 0)
    }
}
