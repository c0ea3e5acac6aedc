//! A sidecar's part: it decides which shard needs which event, and keeps each shard's until they are sent.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;
use telltale_cel::Fuel;
use telltale_core::event::{ALIVE, EXIT, Event};
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::shard::shard_of;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_lang::checker::{Checker, Match, Rule};

use super::batch::{Batch, Carried, Relayed};
use super::projection::Projection;
use crate::monitor::route;
use crate::stream::{RelayBuffer, Stream};

const BATCH_WEIGHT: usize = 256 * 1024;
/// A feed that is still up this long after a batch has delivered it.
const DELIVERY: Duration = Duration::from_secs(30);
const MAX_VOUCHED: usize = 1024;

#[derive(Debug)]
pub struct Relay {
    checkers: Vec<(Carried, Arc<Checker>)>,
    numbered: usize,
    projection: Projection,
    /// By shard. There is none while its feed is down.
    outlets: Vec<Option<Outlet>>,
    /// For all of them, in bytes.
    capacity: usize,
    through: Time,
    /// A feed that breaks may not have told of these, so the next one does.
    recent_losses: Option<LostInterval>,
    /// Sessions that every shard has been told are alive, since `through` last moved.
    vouched: HashSet<SmolStr>,
}

#[derive(Debug)]
struct Outlet {
    opened: Time,
    checkers_are_news: bool,
    lost: Option<LostInterval>,
    /// Each with how far the stream had got before it.
    events: VecDeque<(Time, Relayed)>,
    weight: usize,
}

impl Relay {
    pub fn new(capacity: usize) -> Relay {
        Relay {
            checkers: Vec::new(),
            numbered: 0,
            projection: Projection::default(),
            outlets: Vec::new(),
            capacity,
            through: Time::MIN,
            recent_losses: None,
            vouched: HashSet::new(),
        }
    }

    /// Makes these, each under a name that the aggregator knows, all the checkers that it relays for.
    pub fn assign(&mut self, checkers: Vec<(String, Arc<Checker>)>, now: Time) {
        let mut known: BTreeMap<_, _> = self.checkers.drain(..).map(|(known, _)| (known.name.clone(), known)).collect();
        for (name, checker) in checkers {
            self.numbered += 1;
            let carried = known.remove(&name).unwrap_or(Carried { name, number: self.numbered, since: now });
            self.checkers.push((carried, checker));
        }
        self.projection = Projection::of(self.checkers.iter().map(|(_, checker)| &**checker));
        self.outlets.iter_mut().flatten().for_each(|outlet| outlet.checkers_are_news = true);
    }

    /// All feeds are then down.
    pub fn set_shards(&mut self, count: usize) {
        self.outlets = (0..count).map(|_| None).collect();
    }

    /// A new feed has only what comes from `now` on. The shard takes that as a gap.
    pub fn open(&mut self, shard: usize, now: Time) {
        let outlet = Outlet {
            opened: now,
            checkers_are_news: true,
            lost: self.recent_losses,
            events: VecDeque::new(),
            weight: 0,
        };
        if let Some(slot) = self.outlets.get_mut(shard) {
            *slot = Some(outlet);
        }
    }

    pub fn close(&mut self, shard: usize) {
        self.outlets.get_mut(shard).and_then(Option::take);
    }

    /// Whether a whole batch is waiting for a shard.
    pub fn is_behind(&self, shard: usize) -> bool {
        self.outlets.get(shard).and_then(Option::as_ref).is_some_and(|outlet| outlet.weight >= BATCH_WEIGHT)
    }

    /// Takes what `stream` has kept for the checkers whose `Ingest` has this id.
    /// Gives the number of events that did not reach a shard that needs them.
    pub fn drain(&mut self, stream: &mut Stream, ingest: &str, now: Time) -> u64 {
        let Some(RelayBuffer { events, lost }) = stream.take_relay_buffer() else { return 0 };
        lost.into_iter().for_each(|lost| self.lose(lost.since, lost.until, lost.gap));
        events.iter().filter(|event| !self.relay(event, ingest, now)).count() as u64
    }

    fn lose(&mut self, since: Time, until: Time, gap: Gap) {
        LostInterval { since, until, gap }.merge_into(&mut self.recent_losses);
        self.outlets
            .iter_mut()
            .flatten()
            .for_each(|outlet| LostInterval { since, until, gap }.merge_into(&mut outlet.lost));
    }

    /// All that arrived before `now` has been drained.
    pub fn advance(&mut self, now: Time) {
        self.through = now;
        self.recent_losses.take_if(|lost| lost.until + DELIVERY < now && self.outlets.iter().all(Option::is_some));
        self.vouched.clear();
    }

    /// The next batch for a shard, if its feed is up. With nothing to send, that is a heartbeat.
    pub fn take(&mut self, shard: usize) -> Option<Batch> {
        let outlet = self.outlets.get_mut(shard)?.as_mut()?;
        let (mut events, keep) = (Vec::new(), outlet.weight.saturating_sub(BATCH_WEIGHT));
        while outlet.weight > keep
            && let Some((_, event)) = outlet.events.pop_front()
        {
            outlet.weight -= event.weight();
            events.push(event);
        }
        let carried =
            |(carried, _): &(Carried, _)| Carried { since: carried.since.max(outlet.opened), ..carried.clone() };
        let checkers = outlet.checkers_are_news.then(|| self.checkers.iter().map(carried).collect());
        outlet.checkers_are_news = false;
        let through = outlet.events.front().map_or(self.through, |(through, _)| *through);
        Some(Batch { checkers, lost: outlet.lost.take(), events, through })
    }

    /// Returns whether every shard that needs it will get it.
    fn relay(&mut self, event: &Event, ingest: &str, now: Time) -> bool {
        let shards = self.outlets.len().max(1);
        let is_exit = &*event.op == EXIT;
        let mut readers: Vec<Vec<usize>> = vec![Vec::new(); shards];
        let mut watchers = Vec::new();
        for (carried, checker) in self.checkers.iter().filter(|(_, checker)| *checker.ingest.id == *ingest) {
            let needed_by = match checker.reads_liveness && is_exit {
                true => (0..shards).collect(),
                false => shards_that_need(checker, event, shards),
            };
            needed_by.iter().for_each(|shard| readers[*shard].push(carried.number));
            watchers.extend((checker.reads_liveness && needed_by.len() < shards).then_some(carried.number));
        }
        if is_exit || self.vouched.len() >= MAX_VOUCHED {
            self.vouched.clear();
        }
        // `alive` may ask on any shard, so all must hear that the session has spoken.
        if !watchers.is_empty() && self.vouched.insert(event.session.clone()) {
            let sign = Event::synthetic(ALIVE, event.session.clone(), event.node.clone(), event.end);
            (0..shards).for_each(|shard| _ = self.enqueue(shard, watchers.clone(), &sign, now));
        }
        let needed: Vec<_> = readers.into_iter().enumerate().filter(|(_, readers)| !readers.is_empty()).collect();
        if needed.is_empty() {
            return true;
        }
        let event = self.projection.apply(event);
        needed.into_iter().filter(|(shard, readers)| !self.enqueue(*shard, readers.clone(), &event, now)).count() == 0
    }

    fn enqueue(&mut self, shard: usize, readers: Vec<usize>, event: &Event, now: Time) -> bool {
        let capacity = self.capacity / self.outlets.len().max(1);
        let Some(Some(outlet)) = self.outlets.get_mut(shard) else { return false };
        let Some(relayed) = (outlet.weight <= capacity).then(|| Relayed::new(readers, event)).flatten() else {
            LostInterval { since: event.end.min(now), until: event.end.max(now), gap: Gap::Loss }
                .merge_into(&mut outlet.lost);
            return false;
        };
        outlet.weight += relayed.weight();
        outlet.events.push_back((self.through, relayed));
        true
    }
}

fn shards_that_need(checker: &Checker, event: &Event, shards: usize) -> BTreeSet<usize> {
    // A shard that is told of an operation's start must be told of its end, whatever the outcome.
    let is_announced = checker.is_linearizable() && (event.outcome == Outcome::Started || event.provenance.announced);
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
