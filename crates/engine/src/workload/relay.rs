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
use crate::vouched::Vouched;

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
    progress: Progress,
    /// Whether the next checkers that are assigned get every event that the pod has had.
    is_at_pod_start: bool,
    /// The ingests whose open operations every connection has been told of, for every checker.
    open_relayed: HashSet<String>,
    ending: Option<Ending>,
    /// A connection that breaks may not have delivered these losses, so the next one repeats them.
    recent_losses: Option<LostInterval>,
    /// Sessions that every shard has been told are alive, since the last advance.
    announced_sessions: HashSet<SmolStr>,
}

/// How far the streams had been drained at some point.
#[derive(Clone, Copy, Debug)]
struct Progress {
    through: Time,
    vouched: Vouched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    AfterApplication,
    /// The application may go on, unseen.
    BeforeApplication,
}

#[derive(Debug)]
struct ShardQueue {
    /// `None` if the queue has been there since the pod's start.
    opened: Option<Time>,
    /// False while the pod's first events wait for the first connection.
    is_connected: bool,
    has_unsent_checkers: bool,
    lost: Option<LostInterval>,
    /// Each event, with how far the streams had got before it.
    events: VecDeque<(Progress, RelayedEvent)>,
    weight: usize,
    is_finished: bool,
}

impl ShardQueue {
    fn new(opened: Option<Time>, lost: Option<LostInterval>) -> ShardQueue {
        ShardQueue {
            opened,
            is_connected: opened.is_some(),
            has_unsent_checkers: true,
            lost,
            events: VecDeque::new(),
            weight: 0,
            is_finished: false,
        }
    }
}

impl Relay {
    pub fn new(capacity: usize) -> Relay {
        Relay {
            checkers: Vec::new(),
            last_number: 0,
            projection: Projection::default(),
            queues: Vec::new(),
            capacity,
            progress: Progress { through: Time::MIN, vouched: Vouched::FULLY },
            is_at_pod_start: false,
            open_relayed: HashSet::new(),
            ending: None,
            recent_losses: None,
            announced_sessions: HashSet::new(),
        }
    }

    /// Says that the pod has had no event yet. Its events then wait for the first connection to each of the `shards`,
    /// so that the pod's start is no gap. Call it before the first `assign`.
    pub fn hold_from_pod_start(&mut self, shards: usize) {
        self.is_at_pod_start = true;
        self.queues = (0..shards).map(|_| Some(ShardQueue::new(None, None))).collect();
    }

    /// Replaces the checkers whose events are relayed. Each has the name that the aggregator knows it by.
    pub fn assign(&mut self, checkers: Vec<(String, Arc<Checker>)>, now: Time) {
        let mut known: BTreeMap<_, _> = self.checkers.drain(..).map(|(known, _)| (known.name.clone(), known)).collect();
        let whole = std::mem::take(&mut self.is_at_pod_start);
        for (name, checker) in checkers {
            let relayed = known.remove(&name).unwrap_or_else(|| {
                self.last_number += 1;
                self.open_relayed.clear();
                RelayedChecker { name, number: self.last_number, since: now, whole }
            });
            self.checkers.push((relayed, checker));
        }
        self.projection = Projection::union(self.checkers.iter().map(|(_, checker)| &checker.projection));
        for queue in self.queues.iter_mut().flatten() {
            queue.has_unsent_checkers = true;
        }
    }

    /// Ends every connection. With another count the keys move, so the events that wait for a first one are dropped too.
    pub fn set_shards(&mut self, count: usize) {
        if count != self.queues.len() {
            self.queues = (0..count).map(|_| None).collect();
        }
        for shard in 0..count {
            self.close(shard);
        }
    }

    /// A connection has begun. Unless the pod's first events wait for it, the shard takes all before `now` as a gap.
    pub fn open(&mut self, shard: usize, now: Time) {
        match self.queues.get_mut(shard) {
            Some(Some(queue)) if !queue.is_connected => queue.is_connected = true,
            Some(slot) => {
                *slot = Some(ShardQueue::new(Some(now), self.recent_losses));
                self.open_relayed.clear();
            }
            None => {}
        }
    }

    pub fn close(&mut self, shard: usize) {
        if let Some(slot) = self.queues.get_mut(shard) {
            slot.take_if(|queue| queue.is_connected);
        }
    }

    /// Whether `finish` was called, and the shard's last batch has been taken.
    pub fn is_finished(&self, shard: usize) -> bool {
        self.queues.get(shard).and_then(Option::as_ref).is_some_and(|queue| queue.is_finished)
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
        let missed = events.iter().filter(|event| !self.relay(event, ingest, false, now)).count();
        // A vouch holds only for a shard that knows of the operations that were announced before it.
        if !self.open_relayed.contains(ingest) {
            self.open_relayed.insert(ingest.into());
            for started in stream.open_operations() {
                self.relay(started, ingest, true, now);
            }
        }
        missed as u64
    }

    fn lose(&mut self, lost: LostInterval) {
        lost.merge_into(&mut self.recent_losses);
        for queue in self.queues.iter_mut().flatten() {
            lost.merge_into(&mut queue.lost);
        }
    }

    /// All that arrived before `now` has been drained, and the senders have `vouched` for it.
    pub fn advance(&mut self, now: Time, vouched: Vouched) {
        self.progress = Progress { through: now, vouched };
        self.recent_losses.take_if(|lost| lost.until + DELIVERY_TIME < now && self.queues.iter().all(Option::is_some));
        self.announced_sessions.clear();
    }

    /// Nothing more will be drained. If the application has ended, each shard's last batch says that none is missing.
    pub fn finish(&mut self, has_application_ended: bool) {
        self.ending = Some(if has_application_ended { Ending::AfterApplication } else { Ending::BeforeApplication });
    }

    /// The next batch for a shard, if its connection is up. With nothing to send, that is a heartbeat.
    pub fn take(&mut self, shard: usize) -> Option<Batch> {
        let queue = self.queues.get_mut(shard)?.as_mut().filter(|queue| queue.is_connected)?;
        let mut events = Vec::new();
        let keep = queue.weight.saturating_sub(BATCH_WEIGHT);
        while queue.weight > keep
            && let Some((_, event)) = queue.events.pop_front()
        {
            queue.weight -= event.weight();
            events.push(event);
        }
        let relayed = |(relayed, _): &(RelayedChecker, _)| RelayedChecker {
            since: relayed.since.max(queue.opened.unwrap_or(Time::MIN)),
            whole: relayed.whole && queue.opened.is_none(),
            ..relayed.clone()
        };
        let checkers = queue.has_unsent_checkers.then(|| self.checkers.iter().map(relayed).collect());
        queue.has_unsent_checkers = false;
        let Progress { through, vouched } = queue.events.front().map_or(self.progress, |(progress, _)| *progress);
        queue.is_finished = self.ending.is_some() && queue.events.is_empty();
        Some(Batch {
            checkers,
            lost: queue.lost.take(),
            events,
            through,
            vouched_until: Some(vouched.until).filter(|until| *until < Time::MAX),
            all_vouch: vouched.by_all,
            last: queue.is_finished && self.ending == Some(Ending::AfterApplication),
            clock: None,
        })
    }

    /// Returns whether every shard that needs the event will get it.
    fn relay(&mut self, event: &Event, ingest: &str, inherited: bool, now: Time) -> bool {
        let shards = self.queues.len().max(1);
        let is_exit = &*event.op == EXIT;
        let mut readers: Vec<Vec<usize>> = vec![Vec::new(); shards];
        let mut liveness_readers = Vec::new();
        for (relayed, checker) in self.checkers.iter().filter(|(_, checker)| *checker.ingest.id == *ingest) {
            let needed_by = if checker.reads_liveness && is_exit || checker.has_state() && checker.is_new_op(&event.op)
            {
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
        if !inherited && !liveness_readers.is_empty() && self.announced_sessions.insert(event.session.clone()) {
            let alive = Event::synthetic(ALIVE, event.session.clone(), event.node.clone(), event.end);
            for shard in 0..shards {
                self.enqueue(shard, liveness_readers.clone(), &alive, false, now);
            }
        }
        let needed: Vec<_> = readers.into_iter().enumerate().filter(|(_, readers)| !readers.is_empty()).collect();
        if needed.is_empty() {
            return true;
        }
        let event = self.projection.apply(event);
        let mut is_relayed = true;
        for (shard, readers) in needed {
            is_relayed &= self.enqueue(shard, readers, &event, inherited, now);
        }
        is_relayed
    }

    fn enqueue(&mut self, shard: usize, readers: Vec<usize>, event: &Event, inherited: bool, now: Time) -> bool {
        let capacity = self.capacity / self.queues.len().max(1);
        let Some(Some(queue)) = self.queues.get_mut(shard) else { return false };
        let Some(mut relayed) = (queue.weight <= capacity).then(|| RelayedEvent::new(readers, event)).flatten() else {
            LostInterval { since: event.end.min(now), until: event.end.max(now), gap: Gap::Loss }
                .merge_into(&mut queue.lost);
            return false;
        };
        relayed.inherited = inherited;
        queue.weight += relayed.weight();
        queue.events.push_back((self.progress, relayed));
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
