//! One shard of the aggregator for one namespace: takes its pods' batches, and runs its checkers within one memory
//! budget.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use telltale_core::gap::{Gap, LostInterval};
use telltale_core::shard::{Member, Shard};
use telltale_core::time::Time;
use telltale_lang::checker::Checker;

use super::batch::{Batch, RelayedChecker};
use super::merge::Merge;
use crate::report::{CheckerId, Sink};

#[derive(Debug)]
pub struct Aggregate {
    shard: Shard,
    memory_budget: usize,
    /// By the checker's name in batches.
    merges: BTreeMap<String, (CheckerId, Merge)>,
    /// By pod UID.
    streams: HashMap<Arc<str>, PodStream>,
    /// The list of members is trusted until this time.
    listed_until: Option<Time>,
}

#[derive(Debug)]
struct PodStream {
    connection: u64,
    checkers: Vec<RelayedChecker>,
    through: Time,
}

/// The losses that a batch revealed, for metrics and logs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchLosses {
    /// The pod's stream of batches began, or began again.
    pub stream_started: bool,
    /// The pod's sidecar reported a loss, or its events were dropped because the pod is not a member.
    pub lost: bool,
    pub late: u64,
    pub malformed: u64,
}

impl Aggregate {
    /// How long a list of members is trusted, once the operator has gone silent.
    pub const MEMBERSHIP_TTL: Duration = Duration::from_secs(60);

    pub fn new(shard: Shard, memory_budget: usize) -> Aggregate {
        Aggregate { shard, memory_budget, merges: BTreeMap::new(), streams: HashMap::new(), listed_until: None }
    }

    /// Starts a checker on `percent` of its keys, which is a gap. One that is loaded already keeps its state and its
    /// keys.
    pub fn load(
        &mut self,
        id: CheckerId,
        name: &str,
        checker: Arc<Checker>,
        percent: u8,
        now: Time,
        sink: &mut dyn Sink,
    ) {
        let (_, merge) =
            self.merges.entry(name.into()).or_insert_with(|| (id, Merge::new(&checker, self.shard, percent, now)));
        merge.load(id, checker, now, sink);
        self.set_budget(self.memory_budget);
    }

    pub fn unload(&mut self, id: CheckerId, sink: &mut dyn Sink) {
        self.merges.retain(|_, (_, merge)| merge.buffer.remove(id, sink));
        self.set_budget(self.memory_budget);
    }

    pub fn set_budget(&mut self, bytes: usize) {
        let sharers = self.merges.len();
        self.memory_budget = bytes;
        for (_, merge) in self.merges.values_mut() {
            merge.buffer.set_budget(bytes, sharers);
        }
    }

    /// The pods whose events a checker must see. Returns whether any has gone, which is a gap.
    pub fn set_members(&mut self, checker: &str, members: &[Member], now: Time, sink: &mut dyn Sink) -> bool {
        self.merges.get_mut(checker).is_some_and(|(_, merge)| merge.set_members(members, now, sink) > 0)
    }

    /// Confirms that the list of members is current. If it had expired, pods may have come and gone, which is a gap.
    pub fn confirm_members(&mut self, now: Time, sink: &mut dyn Sink) {
        if let Some(since) = self.listed_until.replace(now + Self::MEMBERSHIP_TTL).filter(|until| *until < now) {
            let lost = LostInterval { since, until: now, gap: Gap::Crash };
            for (_, merge) in self.merges.values_mut() {
                merge.lose(lost, sink);
            }
        }
    }

    /// Takes a pod's batch. `connection` grows with each new connection, and a batch from a replaced one is ignored.
    pub fn take(&mut self, pod: &Member, connection: u64, batch: Batch, now: Time, sink: &mut dyn Sink) -> BatchLosses {
        let new = || PodStream { connection, checkers: Vec::new(), through: Time::MIN };
        let stream = self.streams.entry(pod.uid.clone()).or_insert_with(new);
        if stream.connection > connection {
            return BatchLosses::default();
        } else if stream.connection < connection {
            *stream = new();
        }
        if let Some(checkers) = batch.checkers {
            stream.checkers = checkers;
        }
        let mut losses = BatchLosses { lost: batch.lost.is_some(), ..BatchLosses::default() };
        // Connections are numbered for each pod, so only the pod tells whose clock it is.
        let clock = BuildHasherDefault::<DefaultHasher>::new().hash_one(&pod.uid);
        let mut by_reader = HashMap::<usize, Vec<_>>::new();
        for relayed in &batch.events {
            let Some(event) = relayed.decode(&pod.name, clock) else {
                losses.malformed += 1;
                continue;
            };
            for reader in &relayed.to {
                by_reader.entry(*reader).or_default().push(event.clone());
            }
        }
        for RelayedChecker { name, number, since } in &stream.checkers {
            let Some((_, merge)) = self.merges.get_mut(name) else { continue };
            // Earlier batches may have come before this checker, or this pod, was known here.
            let whole_since = stream.through.max(*since);
            let whole_batch = |gap| LostInterval { since: whole_since, until: batch.through.max(now), gap };
            let events = by_reader.remove(number).unwrap_or_default();
            let Some(is_new) = merge.attach(&pod.uid, (connection, *since), whole_since, sink) else {
                // The list of members is stale, and this pod may be gone again before it is listed.
                if !events.is_empty() {
                    losses.lost = true;
                    merge.lose(whole_batch(Gap::Join), sink);
                }
                continue;
            };
            losses.stream_started |= is_new;
            let unreadable = (losses.malformed > 0).then(|| whole_batch(Gap::Loss));
            for lost in batch.lost.into_iter().chain(unreadable) {
                merge.lose(lost, sink);
            }
            for event in events {
                losses.late += u64::from(merge.push(event, sink));
            }
            merge.set_reported_through(&pod.uid, batch.through);
        }
        stream.through = batch.through;
        self.stay_within_budget(sink);
        losses
    }

    /// Forgets a connection that has ended.
    pub fn disconnect(&mut self, pod: &Member, connection: u64) {
        if self.streams.get(&pod.uid).is_some_and(|stream| stream.connection == connection) {
            self.streams.remove(&pod.uid);
        }
    }

    /// Checks all that every pod has reported, and all that has waited long enough.
    pub fn advance(&mut self, now: Time, sink: &mut dyn Sink) {
        let listed_until = self.listed_until.unwrap_or(Time::MIN);
        for (_, merge) in self.merges.values_mut() {
            merge.advance(now, listed_until, sink);
        }
        self.stay_within_budget(sink);
    }

    /// Frees memory from the heaviest checker, so that it cannot cause the eviction of other checkers' state.
    fn stay_within_budget(&mut self, sink: &mut dyn Sink) {
        loop {
            let total = self.merges.values().map(|(_, merge)| merge.buffer.weight()).fold(0, usize::saturating_add);
            let heaviest =
                self.merges.values_mut().map(|(_, merge)| &mut merge.buffer).max_by_key(|buffer| buffer.weight());
            if total <= self.memory_budget || !heaviest.is_some_and(|buffer| buffer.make_room(sink)) {
                return;
            }
        }
    }
}
