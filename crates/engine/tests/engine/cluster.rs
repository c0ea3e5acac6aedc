//! Pods and shards on a simulated clock, with every batch sent as JSON.

use std::collections::VecDeque;
use std::sync::Arc;

use telltale_core::event::decode;
use telltale_core::sequence::SenderId;
use telltale_core::shard::{Member, Shard};
use telltale_engine::{Aggregate, CheckerId, ClockReading, Membership, Progress, Relay, Report, Sink, Stream};
use telltale_lang::checker::Checker;

use crate::store::at;
use crate::tally::Tally;

pub const TICK: i64 = 20;

pub struct Cluster {
    pub now: i64,
    pub pods: Vec<Pod>,
    pub shards: Vec<(Aggregate, Tallies)>,
    checkers: Vec<(String, Arc<Checker>)>,
    /// Events that a relay could not pass on, and batches that told of a loss.
    pub dropped: u64,
    pub losses: u64,
    /// Pods that were gone before they had reported everything, and streams that began with a gap.
    pub gaps: u64,
    pub is_operator_up: bool,
    /// False for sidecars that are too old for it.
    pub measures_clocks: bool,
}

pub struct Pod {
    pub member: Member,
    pub listing: Listing,
    pub link: Link,
    /// Lines that the application has yet to send, each with its time.
    pub script: VecDeque<(i64, String)>,
    /// How far its clock is ahead.
    pub offset: i64,
    stream: Stream,
    relay: Relay,
    connection: u64,
}

/// What the operator says of a pod.
#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    Absent,
    Pending,
    Running,
    Succeeded,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Batches wait in the relay.
    Stalled,
    /// Batches are sent, and never arrive.
    Cut,
}

/// By checker.
pub struct Tallies(pub Vec<Tally>);

impl Sink for Tallies {
    fn record(&mut self, checker: CheckerId, report: Report) {
        self.0[checker.0].record(checker, report);
    }
}

impl Cluster {
    pub fn new(checkers: &[Arc<Checker>], count: usize) -> Cluster {
        let checkers: Vec<_> = checkers.iter().map(|checker| (checker.name().to_string(), checker.clone())).collect();
        let shard = |index| {
            let mut aggregate = Aggregate::new(Shard { index, count }, 64 << 20);
            let mut tallies = Tallies(checkers.iter().map(|_| Tally::default()).collect());
            for (id, (name, checker)) in checkers.iter().enumerate() {
                aggregate.load(CheckerId(id), name, checker.clone(), 100, at(0), &mut tallies);
            }
            (aggregate, tallies)
        };
        Cluster {
            now: 0,
            pods: Vec::new(),
            shards: (0..count).map(shard).collect(),
            checkers,
            dropped: 0,
            losses: 0,
            gaps: 0,
            is_operator_up: true,
            measures_clocks: false,
        }
    }

    /// Adds a pod that is neither listed nor connected yet.
    pub fn start_pod(&mut self, script: Vec<(i64, String)>, offset: i64, capacity: usize) {
        let name: Arc<str> = format!("n{}", self.pods.len()).into();
        let mut stream = Stream::new(&name, 8 << 20);
        let mut relay = Relay::new(capacity);
        stream.set_relayed(true);
        relay.hold_from_pod_start(self.shards.len());
        relay.assign(self.checkers.clone(), at(self.now + offset));
        relay.set_shards(self.shards.len());
        let member = Member { uid: name.clone(), name, started: Some(at(self.now)), leaving: false };
        let script = script.into();
        self.pods.push(Pod {
            member,
            listing: Listing::Absent,
            link: Link::Up,
            script,
            offset,
            stream,
            relay,
            connection: 0,
        });
    }

    pub fn connect(&mut self, pod: usize) {
        let pod = &mut self.pods[pod];
        pod.link = Link::Up;
        pod.connection += 1;
        for shard in 0..self.shards.len() {
            pod.relay.open(shard, at(self.now + pod.offset));
        }
    }

    pub fn disconnect(&mut self, pod: usize) {
        let pod = &mut self.pods[pod];
        for (shard, (aggregate, _)) in self.shards.iter_mut().enumerate() {
            pod.relay.close(shard);
            aggregate.disconnect(&pod.member, pod.connection);
        }
    }

    pub fn list(&mut self, pod: usize, listing: Listing) {
        self.pods[pod].listing = listing;
        let listed = |listing| self.pods.iter().filter(move |pod| pod.listing == listing);
        let members = Membership {
            running: &listed(Listing::Running).map(|pod| pod.member.clone()).collect::<Vec<_>>(),
            has_pending: listed(Listing::Pending).next().is_some(),
            succeeded: &listed(Listing::Succeeded).map(|pod| pod.member.uid.clone()).collect::<Vec<_>>(),
        };
        for (aggregate, tallies) in &mut self.shards {
            for (name, _) in &self.checkers {
                self.gaps += u64::from(aggregate.set_members(name, members, at(self.now), tallies));
            }
        }
    }

    pub fn send(&mut self, pod: usize, sender: SenderId, line: &str) {
        let pod = &mut self.pods[pod];
        pod.stream.push(sender, decode(line.as_bytes()).unwrap(), at(self.now + pod.offset), &mut Tally::default());
    }

    pub fn close(&mut self, pod: usize, sender: SenderId) {
        let pod = &mut self.pods[pod];
        pod.stream.close(sender, at(self.now + pod.offset), &mut Tally::default());
    }

    /// The pod's sidecar sends its last batches, and exits.
    pub fn finish(&mut self, pod: usize) {
        self.pods[pod].relay.finish([(None, true)].into());
        self.run_pod(pod);
        assert!((0..self.shards.len()).all(|shard| self.pods[pod].relay.is_finished(shard)));
        self.disconnect(pod);
    }

    pub fn run_until(&mut self, end: i64) {
        while self.now < end {
            self.now += TICK;
            self.tick();
        }
    }

    pub fn tick(&mut self) {
        for pod in 0..self.pods.len() {
            self.run_pod(pod);
        }
        for (aggregate, tallies) in &mut self.shards {
            if self.is_operator_up {
                aggregate.confirm_members(at(self.now), tallies);
            }
            aggregate.advance(at(self.now), tallies);
        }
    }

    fn run_pod(&mut self, index: usize) {
        let own_time = self.now + self.pods[index].offset;
        while let Some((_, line)) = self.pods[index].script.pop_front_if(|(time, _)| *time <= own_time) {
            self.send(index, SenderId(0), &line);
        }
        let pod = &mut self.pods[index];
        self.dropped += pod.relay.drain(&mut pod.stream, "", at(own_time), &mut ());
        pod.relay.advance([(None, Progress { through: at(own_time), vouched: pod.stream.vouched() })].into());
        // The way to the pod takes two milliseconds, and the way back one.
        let received = at(own_time - 1);
        let clock = ClockReading { probe_sent: at(self.now - 3), probe_received: received, batch_sent: received };
        for (shard, (aggregate, tallies)) in self.shards.iter_mut().enumerate().filter(|_| pod.link != Link::Stalled) {
            let Some(mut batch) = pod.relay.take(shard).filter(|_| pod.link == Link::Up) else { continue };
            batch.clock = self.measures_clocks.then_some(clock);
            let batch = serde_json::from_str(&serde_json::to_string(&batch).unwrap()).unwrap();
            let losses = aggregate.take(&pod.member, pod.connection, batch, at(self.now), tallies);
            assert_eq!(losses.malformed, 0);
            self.losses += u64::from(losses.lost);
            self.gaps += u64::from(losses.stream_started);
        }
    }

    /// One checker's tally, summed over all shards.
    pub fn total(&self, checker: usize) -> Tally {
        let mut total = Tally::default();
        for tally in self.shards.iter().map(|(_, tallies)| &tallies.0[checker]) {
            total.counts += tally.counts;
            total.unproving += tally.unproving;
            total.repeats += tally.repeats;
            total.new_ops.extend(tally.new_ops.iter().cloned());
            for (reason, count) in &tally.reasons {
                *total.reasons.entry(*reason).or_default() += count;
            }
            total.losses.extend(&tally.losses);
            total.violations.extend(tally.violations.iter().cloned());
        }
        total
    }
}
