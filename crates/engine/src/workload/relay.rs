//! The sidecar's side of checks across pods: decides which shard needs which event, and queues it for that shard.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;
use telltale_cel::Fuel;
use telltale_core::event::{ALIVE, EXIT, Event, Projection};
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::shard::shard_of;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Rule};

use super::batch::{Batch, RelayedChecker, RelayedEvent, SourceReport};
use crate::monitor::{LeftOut, route};
use crate::open_ops::{OperationId, operation_id};
use crate::stream::{RelayBuffer, Stream};
use crate::vouched::Vouched;

const BATCH_WEIGHT: usize = 256 * 1024;
/// A batch counts as delivered if its connection is still up this long after it was sent.
const DELIVERY_TIME: Duration = Duration::from_secs(30);
const MAX_ANNOUNCED_SESSIONS: usize = 1024;
/// Past this many, a shard may miss the end of an operation, and failures on its keys are then inconclusive.
const MAX_FILTERED_OPEN: usize = 16_384;

/// Takes the cost of finding each event's keys. A checker is known by its place in the list that `Relay::assign` got.
pub trait RelayCosts {
    fn charge(&mut self, checker: usize, cost: u64);

    /// A suspended checker's events go to every shard, which costs little and loses nothing.
    fn is_suspended(&self, checker: usize) -> bool;
}

/// Charges nobody.
impl RelayCosts for () {
    fn charge(&mut self, _: usize, _: u64) {}

    fn is_suspended(&self, _: usize) -> bool {
        false
    }
}

#[derive(Debug)]
pub struct Relay {
    checkers: Vec<(RelayedChecker, Arc<Checker>)>,
    last_number: usize,
    projection: Projection,
    /// By shard. A shard has no queue while its connection is down.
    queues: Vec<Option<ShardQueue>>,
    /// The bytes that all the queues may hold together.
    capacity: usize,
    progress: Arc<BySource<Progress>>,
    /// Whether the next checkers that are assigned get every event that the pod has had.
    is_at_pod_start: bool,
    /// The ingests whose open operations every connection has been told of, for every checker.
    open_relayed: HashSet<String>,
    /// Set once nothing more will be drained. It says where the application has ended, and does not go on unseen.
    ending: Option<BySource<bool>>,
    /// A connection that breaks may not have delivered these losses, so the next one repeats them.
    recent_losses: Losses,
    /// Sessions that every shard has been told are alive, since the last advance.
    announced_sessions: HashSet<SmolStr>,
    filtered_open: FilteredOpen,
}

/// The shards that were told of each open operation, for a checker with a filter. The filter may leave out the
/// completion, as for its outcome, and they must get it all the same.
#[derive(Debug, Default)]
struct FilteredOpen {
    /// By the checker's number.
    told: HashMap<(usize, OperationId), BTreeSet<usize>>,
}

impl FilteredOpen {
    fn follow(&mut self, checker: usize, event: &Event, shards: usize, needed_by: &mut BTreeSet<usize>) {
        let id = (checker, operation_id(event));
        if event.outcome != Outcome::Started {
            needed_by.extend(self.told.remove(&id).into_iter().flatten().filter(|shard| *shard < shards));
        } else if !needed_by.is_empty() && self.told.len() < MAX_FILTERED_OPEN {
            self.told.entry(id).or_default().extend(needed_by.iter());
        }
    }
}

/// By the id of an ingest that the tap feeds, or `None` for all that the application sends.
pub type BySource<T> = BTreeMap<Option<Arc<str>>, T>;

type Losses = BySource<Option<LostInterval>>;

/// All that arrived from a source before `through` has been drained, and its senders have `vouched` for it.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub through: Time,
    pub vouched: Vouched,
}

#[derive(Debug)]
struct ShardQueue {
    /// `None` if the queue has been there since the pod's start.
    opened: Option<Time>,
    /// False while the pod's first events wait for the first connection.
    is_connected: bool,
    has_unsent_checkers: bool,
    lost: Losses,
    /// Each event, with how far the streams had got before it.
    events: VecDeque<(Arc<BySource<Progress>>, RelayedEvent)>,
    weight: usize,
    is_finished: bool,
}

impl ShardQueue {
    fn new(opened: Option<Time>, lost: Losses) -> ShardQueue {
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
            progress: Arc::default(),
            is_at_pod_start: false,
            open_relayed: HashSet::new(),
            ending: None,
            recent_losses: Losses::new(),
            announced_sessions: HashSet::new(),
            filtered_open: FilteredOpen::default(),
        }
    }

    /// Says that the pod has had no event yet. Its events then wait for the first connection to each of the `shards`,
    /// so that the pod's start is no gap. Call it before the first `assign`.
    pub fn hold_from_pod_start(&mut self, shards: usize) {
        self.is_at_pod_start = true;
        self.queues = (0..shards).map(|_| Some(ShardQueue::new(None, Losses::new()))).collect();
    }

    /// Replaces the checkers whose events are relayed. Each has the name that the aggregator knows it by.
    pub fn assign(&mut self, checkers: Vec<(String, Arc<Checker>)>, now: Time) {
        let mut known: BTreeMap<_, _> = self.checkers.drain(..).map(|(known, _)| (known.name.clone(), known)).collect();
        let whole = std::mem::take(&mut self.is_at_pod_start);
        for (name, checker) in checkers {
            let relayed = known.remove(&name).unwrap_or_else(|| {
                self.last_number += 1;
                self.open_relayed.clear();
                let tap = (!checker.ingest.wire().is_empty()).then(|| checker.ingest.id.clone());
                RelayedChecker { name, number: self.last_number, since: now, whole, tap }
            });
            self.checkers.push((relayed, checker));
        }
        self.filtered_open.told.retain(|(number, _), _| known.values().all(|gone| gone.number != *number));
        self.projection = Projection::union(self.checkers.iter().map(|(_, checker)| &checker.evidence_projection));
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
                *slot = Some(ShardQueue::new(Some(now), self.recent_losses.clone()));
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
    pub fn drain(&mut self, stream: &mut Stream, ingest: &str, now: Time, costs: &mut dyn RelayCosts) -> u64 {
        let Some(RelayBuffer { events, lost }) = stream.take_relay_buffer() else { return 0 };
        if let Some(lost) = lost {
            self.lose(ingest, lost);
        }
        let missed = events.iter().filter(|event| !self.relay(event, ingest, false, now, costs)).count();
        // A vouch holds only for a shard that knows of the operations that were announced before it.
        if !self.open_relayed.contains(ingest) {
            self.open_relayed.insert(ingest.into());
            for started in stream.open_operations() {
                self.relay(started, ingest, true, now, costs);
            }
        }
        missed as u64
    }

    fn lose(&mut self, ingest: &str, lost: LostInterval) {
        let source = self.source_of(ingest);
        let queued = self.queues.iter_mut().flatten().map(|queue| &mut queue.lost);
        for losses in queued.chain([&mut self.recent_losses]) {
            lost.merge_into(losses.entry(source.clone()).or_default());
        }
    }

    fn source_of(&self, ingest: &str) -> Option<Arc<str>> {
        self.checkers.iter().filter_map(|(relayed, _)| relayed.tap.as_ref()).find(|tap| ***tap == *ingest).cloned()
    }

    pub fn advance(&mut self, progress: BySource<Progress>) {
        let now = progress.values().map(|progress| progress.through).min().unwrap_or(Time::MIN);
        self.progress = Arc::new(progress);
        if self.queues.iter().all(Option::is_some) {
            self.recent_losses.retain(|_, lost| lost.is_some_and(|lost| now <= lost.until + DELIVERY_TIME));
        }
        self.announced_sessions.clear();
    }

    /// Nothing more will be drained. Of a source that has ended, each shard's last batch says that no event is missing.
    pub fn finish(&mut self, has_ended: BySource<bool>) {
        self.ending = Some(has_ended);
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
        queue.is_finished = self.ending.is_some() && queue.events.is_empty();
        let progress = queue.events.front().map_or(&self.progress, |(progress, _)| progress);
        let ended = self.ending.as_ref().filter(|_| queue.is_finished);
        let mut losses = std::mem::take(&mut queue.lost);
        let mut report = |source: Option<Arc<str>>| {
            let at_start = Progress { through: Time::MIN, vouched: Vouched::FULLY };
            let Progress { through, vouched } = progress.get(&source).copied().unwrap_or(at_start);
            SourceReport {
                lost: losses.remove(&source).flatten(),
                through,
                vouched_until: Some(vouched.until).filter(|until| *until < Time::MAX),
                all_vouch: vouched.by_all,
                last: ended.is_some_and(|ended| ended.get(&source) == Some(&true)),
            }
        };
        let tapped: BTreeSet<_> = self.checkers.iter().filter_map(|(relayed, _)| relayed.tap.clone()).collect();
        let taps = tapped.into_iter().map(|tap| (tap.clone(), report(Some(tap)))).collect();
        Some(Batch { checkers, events, application: report(None), taps, clock: None })
    }

    /// Returns whether every shard that needs the event will get it.
    fn relay(&mut self, event: &Event, ingest: &str, inherited: bool, now: Time, costs: &mut dyn RelayCosts) -> bool {
        let shards = self.queues.len().max(1);
        let is_exit = &*event.op == EXIT;
        let mut readers: Vec<Vec<usize>> = vec![Vec::new(); shards];
        let mut liveness_readers = Vec::new();
        let mut reads = Vec::new();
        let fed = self.checkers.iter().enumerate().filter(|(_, (_, checker))| *checker.ingest.id == *ingest);
        for (index, (relayed, checker)) in fed {
            let is_new = checker.has_state() && checker.is_new_op(&event.op) && !LeftOut::of(checker, event).is_whole;
            let mut needed_by = if checker.reads_liveness && is_exit || is_new {
                (0..shards).collect()
            } else {
                let (needed_by, cost) = shards_that_need(checker, event, shards, costs.is_suspended(index));
                costs.charge(index, cost);
                needed_by
            };
            if checker.filter.is_set() && event.id != Value::Null {
                self.filtered_open.follow(relayed.number, event, shards, &mut needed_by);
            }
            if !needed_by.is_empty() {
                reads.extend(checker.reads_of(event));
            }
            for shard in &needed_by {
                readers[*shard].push(relayed.number);
            }
            liveness_readers.extend((checker.reads_liveness && needed_by.len() < shards).then_some(relayed.number));
        }
        let cut = (!reads.is_empty()).then(|| self.projection.apply(event).cut_to(&reads));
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
        let Some(event) = cut else { return true };
        let mut is_relayed = true;
        for (shard, readers) in readers.into_iter().enumerate().filter(|(_, readers)| !readers.is_empty()) {
            is_relayed &= self.enqueue(shard, readers, &event, inherited, now);
        }
        is_relayed
    }

    fn enqueue(&mut self, shard: usize, readers: Vec<usize>, event: &Event, inherited: bool, now: Time) -> bool {
        let capacity = self.capacity / self.queues.len().max(1);
        let Some(Some(queue)) = self.queues.get_mut(shard) else { return false };
        let first_reader = readers.first().copied();
        let Some(mut relayed) = (queue.weight <= capacity).then(|| RelayedEvent::new(readers, event)).flatten() else {
            // An event's readers all have one ingest.
            let reader = self.checkers.iter().find(|(relayed, _)| first_reader == Some(relayed.number));
            LostInterval { since: event.end.min(now), until: event.end.max(now), gap: Gap::Loss }
                .merge_into(queue.lost.entry(reader.and_then(|(relayed, _)| relayed.tap.clone())).or_default());
            return false;
        };
        relayed.inherited = inherited;
        queue.weight += relayed.weight();
        queue.events.push_back((self.progress.clone(), relayed));
        true
    }
}

/// Also gives the cost of finding that out.
fn shards_that_need(checker: &Checker, event: &Event, shards: usize, is_suspended: bool) -> (BTreeSet<usize>, u64) {
    // A shard that is told of an operation's start must be told of its end, whatever the outcome.
    let is_announced = (checker.is_linearizable() || checker.has_state())
        && (event.outcome == Outcome::Started || event.provenance.announced);
    let announcement: fn(&Rule, &Event) -> Option<Match> = if is_announced { Rule::may_match } else { |_, _| None };
    let mut needed = BTreeSet::new();
    if is_suspended && LeftOut::of(checker, event).is_whole {
        return (needed, 0);
    }
    let mut cost = 0;
    for matches in [Rule::matches, announcement] {
        if shards == 1 && !checker.filter.is_set() || is_suspended {
            if checker.rules.iter().any(|rule| matches(rule, event).is_some()) {
                needed.extend(0..shards);
            }
            continue;
        }
        let mut fuel = Fuel::full();
        route(checker, event, matches, &mut fuel, |_, key, _| match key {
            Ok(key) => _ = needed.insert(shard_of(&key, shards)),
            Err(_) => needed.extend(0..shards),
        });
        cost += fuel.spent();
    }
    (needed, cost)
}
