//! The sidecar's side of checks across pods: decides which shard needs which event, and queues it for that shard.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;
use telltale_cel::Fuel;
use telltale_core::event::{ALIVE, EXIT, Event, Projection};
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::shard::shard_of;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_lang::checker::{Checker, Match, Rule};

use super::batch::{Batch, RelayedChecker, RelayedEvent};
use crate::monitor::route;
use crate::stream::{RelayBuffer, Stream};

const BATCH_WEIGHT: usize = 256 * 1024;
/// A batch counts as delivered if its connection is still up this long after it was sent.
const DELIVERY_TIME: Duration = Duration::from_secs(30);
const MAX_ANNOUNCED_SESSIONS: usize = 1024;

#[derive(Debug)]
pub struct Relay {
    checkers: Vec<(RelayedChecker, Arc<Checker>)>,
    last_number: usize,
    projection: Projection,
    /// By shard. A shard has no queue while its connection is down.
    queues: Vec<Option<ShardQueue>>,
    /// The bytes that all the queues may hold together.
    capacity: usize,
    through: Time,
    /// A connection that breaks may not have delivered these losses, so the next one repeats them.
    recent_losses: Option<LostInterval>,
    /// Sessions that every shard has been told are alive, since `through` last moved.
    announced_sessions: HashSet<SmolStr>,
}

#[derive(Debug)]
struct ShardQueue {
    opened: Time,
    has_unsent_checkers: bool,
    lost: Option<LostInterval>,
    /// Each event, with the time that the stream had reached before it.
    events: VecDeque<(Time, RelayedEvent)>,
    weight: usize,
}

impl Relay {
    pub fn new(capacity: usize) -> Relay {
        Relay {
            checkers: Vec::new(),
            last_number: 0,
            projection: Projection::default(),
            queues: Vec::new(),
            capacity,
            through: Time::MIN,
            recent_losses: None,
            announced_sessions: HashSet::new(),
        }
    }

    /// Replaces the checkers whose events are relayed. Each has the name that the aggregator knows it by.
    pub fn assign(&mut self, checkers: Vec<(String, Arc<Checker>)>, now: Time) {
        let mut known: BTreeMap<_, _> = self.checkers.drain(..).map(|(known, _)| (known.name.clone(), known)).collect();
        for (name, checker) in checkers {
            self.last_number += 1;
            let relayed = known.remove(&name).unwrap_or(RelayedChecker { name, number: self.last_number, since: now });
            self.checkers.push((relayed, checker));
        }
        self.projection = Projection::union(self.checkers.iter().map(|(_, checker)| &checker.projection));
        for queue in self.queues.iter_mut().flatten() {
            queue.has_unsent_checkers = true;
        }
    }

    /// Drops every queue, since the keys move to other shards.
    pub fn set_shards(&mut self, count: usize) {
        self.queues = (0..count).map(|_| None).collect();
    }

    /// Starts the queue of a new connection. The shard takes all before `now` as a gap.
    pub fn open(&mut self, shard: usize, now: Time) {
        let queue = ShardQueue {
            opened: now,
            has_unsent_checkers: true,
            lost: self.recent_losses,
            events: VecDeque::new(),
            weight: 0,
        };
        if let Some(slot) = self.queues.get_mut(shard) {
            *slot = Some(queue);
        }
    }

    pub fn close(&mut self, shard: usize) {
        self.queues.get_mut(shard).and_then(Option::take);
    }

    /// Whether a whole batch is waiting for a shard.
    pub fn is_behind(&self, shard: usize) -> bool {
        self.queues.get(shard).and_then(Option::as_ref).is_some_and(|queue| queue.weight >= BATCH_WEIGHT)
    }

    /// Takes what `stream` has kept for the checkers whose `Ingest` has this id.
    /// Gives the number of events that did not reach a shard that needs them.
    pub fn drain(&mut self, stream: &mut Stream, ingest: &str, now: Time) -> u64 {
        let Some(RelayBuffer { events, lost }) = stream.take_relay_buffer() else { return 0 };
        if let Some(lost) = lost {
            self.lose(lost);
        }
        events.iter().filter(|event| !self.relay(event, ingest, now)).count() as u64
    }

    fn lose(&mut self, lost: LostInterval) {
        lost.merge_into(&mut self.recent_losses);
        for queue in self.queues.iter_mut().flatten() {
            lost.merge_into(&mut queue.lost);
        }
    }

    /// All that arrived before `now` has been drained.
    pub fn advance(&mut self, now: Time) {
        self.through = now;
        self.recent_losses.take_if(|lost| lost.until + DELIVERY_TIME < now && self.queues.iter().all(Option::is_some));
        self.announced_sessions.clear();
    }

    /// The next batch for a shard, if its connection is up. With nothing to send, that is a heartbeat.
    pub fn take(&mut self, shard: usize) -> Option<Batch> {
        let queue = self.queues.get_mut(shard)?.as_mut()?;
        let mut events = Vec::new();
        let keep = queue.weight.saturating_sub(BATCH_WEIGHT);
        while queue.weight > keep
            && let Some((_, event)) = queue.events.pop_front()
        {
            queue.weight -= event.weight();
            events.push(event);
        }
        let relayed = |(relayed, _): &(RelayedChecker, _)| RelayedChecker {
            since: relayed.since.max(queue.opened),
            ..relayed.clone()
        };
        let checkers = queue.has_unsent_checkers.then(|| self.checkers.iter().map(relayed).collect());
        queue.has_unsent_checkers = false;
        let through = queue.events.front().map_or(self.through, |(through, _)| *through);
        Some(Batch { checkers, lost: queue.lost.take(), events, through })
    }

    /// Returns whether every shard that needs the event will get it.
    fn relay(&mut self, event: &Event, ingest: &str, now: Time) -> bool {
        let shards = self.queues.len().max(1);
        let is_exit = &*event.op == EXIT;
        let mut readers: Vec<Vec<usize>> = vec![Vec::new(); shards];
        let mut liveness_readers = Vec::new();
        for (relayed, checker) in self.checkers.iter().filter(|(_, checker)| *checker.ingest.id == *ingest) {
            let needed_by = if checker.reads_liveness && is_exit {
                (0..shards).collect()
            } else {
                shards_that_need(checker, event, shards)
            };
            for shard in &needed_by {
                readers[*shard].push(relayed.number);
            }
            liveness_readers.extend((checker.reads_liveness && needed_by.len() < shards).then_some(relayed.number));
        }
        if is_exit || self.announced_sessions.len() >= MAX_ANNOUNCED_SESSIONS {
            self.announced_sessions.clear();
        }
        // `alive` may ask on any shard, so every shard must learn that the session is alive.
        if !liveness_readers.is_empty() && self.announced_sessions.insert(event.session.clone()) {
            let alive = Event::synthetic(ALIVE, event.session.clone(), event.node.clone(), event.end);
            for shard in 0..shards {
                self.enqueue(shard, liveness_readers.clone(), &alive, now);
            }
        }
        let needed: Vec<_> = readers.into_iter().enumerate().filter(|(_, readers)| !readers.is_empty()).collect();
        if needed.is_empty() {
            return true;
        }
        let event = self.projection.apply(event);
        needed.into_iter().filter(|(shard, readers)| !self.enqueue(*shard, readers.clone(), &event, now)).count() == 0
    }

    fn enqueue(&mut self, shard: usize, readers: Vec<usize>, event: &Event, now: Time) -> bool {
        let capacity = self.capacity / self.queues.len().max(1);
        let Some(Some(queue)) = self.queues.get_mut(shard) else { return false };
        let Some(relayed) = (queue.weight <= capacity).then(|| RelayedEvent::new(readers, event)).flatten() else {
            LostInterval { since: event.end.min(now), until: event.end.max(now), gap: Gap::Loss }
                .merge_into(&mut queue.lost);
            return false;
        };
        queue.weight += relayed.weight();
        queue.events.push_back((self.through, relayed));
        true
    }
}

fn shards_that_need(checker: &Checker, event: &Event, shards: usize) -> BTreeSet<usize> {
    // A shard that is told of an operation's start must be told of its end, whatever the outcome.
    let is_announced = (checker.is_linearizable() || checker.has_state())
        && (event.outcome == Outcome::Started || event.provenance.announced);
    let announcement: fn(&Rule, &Event) -> Option<Match> = if is_announced { Rule::may_match } else { |_, _| None };
    let mut needed = BTreeSet::new();
    for matches in [Rule::matches, announcement] {
        if shards == 1 {
            needed.extend(checker.rules.iter().any(|rule| matches(rule, event).is_some()).then_some(0));
            continue;
        }
        route(checker, event, matches, &mut Fuel::full(), |_, key, _| match key {
            Ok(key) => _ = needed.insert(shard_of(&key, shards)),
            Err(_) => needed.extend(0..shards),
        });
    }
    needed
}
