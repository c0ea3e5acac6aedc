//! Pods and shards on a simulated clock, with every batch sent as JSON.

use std::collections::VecDeque;
use std::sync::Arc;

use telltale_core::event::decode;
use telltale_core::sequence::SenderId;
use telltale_core::shard::{Member, Shard};
use telltale_core::time::Time;
use telltale_engine::{Aggregate, CheckerId, Relay, Report, Sink, Stream};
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
}

pub struct Pod {
    pub member: Member,
    pub listed: bool,
    pub link: Link,
    /// Lines that the application has yet to send, each with its time.
    pub script: VecDeque<(i64, String)>,
    /// How far its clock is ahead.
    offset: i64,
    stream: Stream,
    relay: Relay,
    connection: u64,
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
        Cluster { now: 0, pods: Vec::new(), shards: (0..count).map(shard).collect(), checkers, dropped: 0, losses: 0 }
    }

    /// Adds a pod that is neither listed nor connected yet.
    pub fn start_pod(&mut self, script: Vec<(i64, String)>, offset: i64, capacity: usize) {
        let name: Arc<str> = format!("n{}", self.pods.len()).into();
        let mut stream = Stream::new(&name, 1 << 20);
        let mut relay = Relay::new(capacity);
        stream.set_relayed(true);
        relay.assign(self.checkers.clone(), at(self.now + offset));
        relay.set_shards(self.shards.len());
        let member = Member { uid: name.clone(), name, started: Some(at(self.now)), leaving: false };
        let script = script.into();
        self.pods.push(Pod { member, listed: false, link: Link::Up, script, offset, stream, relay, connection: 0 });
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

    pub fn list(&mut self, pod: usize, listed: bool) {
        self.pods[pod].listed = listed;
        let members: Vec<_> = self.pods.iter().filter(|pod| pod.listed).map(|pod| pod.member.clone()).collect();
        for (aggregate, tallies) in &mut self.shards {
            for (name, _) in &self.checkers {
                aggregate.set_members(name, &members, at(self.now), tallies);
            }
        }
    }

    pub fn confirm_list(&mut self, time: Time) {
        for (aggregate, tallies) in &mut self.shards {
            aggregate.confirm_members(time, tallies);
        }
    }

    pub fn run_until(&mut self, end: i64) {
        while self.now < end {
            self.now += TICK;
            for pod in 0..self.pods.len() {
                self.run_pod(pod);
            }
            for (aggregate, tallies) in &mut self.shards {
                aggregate.advance(at(self.now), tallies);
            }
        }
    }

    fn run_pod(&mut self, pod: usize) {
        let pod = &mut self.pods[pod];
        let own_time = self.now + pod.offset;
        while let Some((_, line)) = pod.script.pop_front_if(|(time, _)| *time <= own_time) {
            pod.stream.push(SenderId(0), decode(line.as_bytes()).unwrap(), at(own_time), &mut Tally::default());
        }
        self.dropped += pod.relay.drain(&mut pod.stream, "", at(own_time));
        pod.relay.advance(at(own_time));
        for (shard, (aggregate, tallies)) in self.shards.iter_mut().enumerate().filter(|_| pod.link != Link::Stalled) {
            let Some(batch) = pod.relay.take(shard).filter(|_| pod.link == Link::Up) else { continue };
            let batch = serde_json::from_str(&serde_json::to_string(&batch).unwrap()).unwrap();
            let losses = aggregate.take(&pod.member, pod.connection, batch, at(self.now), tallies);
            assert_eq!(losses.malformed, 0);
            self.losses += u64::from(losses.lost);
        }
    }

    /// One checker's tally, summed over all shards.
    pub fn total(&self, checker: usize) -> Tally {
        let mut total = Tally::default();
        for tally in self.shards.iter().map(|(_, tallies)| &tallies.0[checker]) {
            total.counts += tally.counts;
            total.unproving += tally.unproving;
            total.losses.extend(&tally.losses);
            for text in tally.violations.values() {
                total.violations.insert(total.violations.len() as u64, text.clone());
            }
        }
        total
    }
}
