//! The merging thread: batches from every pod, through their namespace's checkers.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use telltale_core::shard::Shard;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_engine::{Aggregate, Batch, CheckerId, Sink};
use telltale_protocol::{DesiredShardState, qualified, unqualified};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tracing::{error, info, warn};

use super::door::{Door, Pass};
use crate::clock;
use crate::config::Config;
use crate::duty::Duty;
use crate::metrics::{Dropped, Gap, Metrics, Source};
use crate::roster::{Roster, Runner};

pub enum Message {
    DesiredState(Box<DesiredShardState>, Vec<Duty>),
    StillListed,
    /// With one of its namespace's places in the queue.
    Batch(Arc<Pass>, Batch, OwnedSemaphorePermit),
    HungUp(Arc<Pass>),
    Tick(Time),
    Stop,
}

pub struct Merging {
    orders: DesiredShardState,
    /// By qualified assignment.
    feed_names: BTreeMap<String, String>,
    namespaces: Namespaces,
    memory_budget: usize,
    namespace_budget: usize,
    roster: Roster,
    door: Arc<Door>,
    metrics: Arc<Metrics>,
    warnings: Throttle,
}

#[derive(Default)]
struct Namespaces {
    shard: Shard,
    aggregates: BTreeMap<String, Aggregate>,
    /// For each.
    budget: usize,
}

impl Runner for Namespaces {
    fn start(&mut self, id: CheckerId, duty: &Duty, now: Time, sink: &mut dyn Sink) {
        let Some((namespace, _)) = unqualified(&duty.id) else { return };
        let aggregate =
            self.aggregates.entry(namespace.into()).or_insert_with(|| Aggregate::new(self.shard, self.budget));
        aggregate.load(id, &duty.feed_name(), duty.checker.clone(), duty.checked(), now, sink);
    }

    fn stop(&mut self, id: CheckerId, sink: &mut dyn Sink) {
        self.aggregates.values_mut().for_each(|aggregate| aggregate.unload(id, sink));
    }
}

impl Merging {
    pub fn new(config: &Config, roster: Roster, door: Arc<Door>, metrics: Arc<Metrics>) -> Merging {
        Merging {
            orders: DesiredShardState::default(),
            feed_names: BTreeMap::new(),
            namespaces: Namespaces::default(),
            memory_budget: config.memory_budget,
            namespace_budget: config.namespace_budget.unwrap_or(usize::MAX),
            roster,
            door,
            metrics,
            warnings: Throttle::new(3, Duration::from_secs(10)),
        }
    }

    /// Runs until it is told to stop, and the last violations are reported.
    pub fn run(mut self, mut queue: mpsc::Receiver<Message>) {
        while let Some(message) = queue.blocking_recv().filter(|message| !matches!(message, Message::Stop)) {
            // One namespace's checker must not take the others' down with it.
            if catch_unwind(AssertUnwindSafe(|| self.handle(message))).is_err() {
                error!("a bug in Telltale stopped the checkers; they start again, after a gap");
                self.metrics.gap(Gap::Bug);
                self.namespaces.aggregates.clear();
                self.roster.reload_all(&mut self.namespaces, clock::now());
                self.door.turn_all_out();
                self.list_pods();
            }
            if queue.is_empty() {
                self.roster.fairness.catch_up();
            }
        }
        drop(self.roster.finish().join());
    }

    fn handle(&mut self, message: Message) {
        let aggregates = &mut self.namespaces.aggregates;
        match message {
            Message::DesiredState(orders, duties) => self.obey(*orders, duties),
            Message::StillListed => self.confirm_pods(),
            Message::Batch(pass, batch, _place) if self.door.honours(&pass) => self.take(&pass, batch),
            Message::HungUp(pass) => {
                aggregates
                    .get_mut(&pass.namespace)
                    .into_iter()
                    .for_each(|aggregate| aggregate.disconnect(&pass.pod, pass.connection));
            }
            Message::Tick(now) => {
                aggregates.values_mut().for_each(|aggregate| aggregate.advance(now, &mut self.roster));
                self.roster.tick(now);
            }
            Message::Batch(..) | Message::Stop => {}
        }
    }

    fn obey(&mut self, orders: DesiredShardState, duties: Vec<Duty>) {
        let (now, namespaces) = (clock::now(), &mut self.namespaces);
        if orders.shard != namespaces.shard {
            info!("now shard {} of {}; this is a gap", orders.shard.index, orders.shard.count);
            self.roster.assign(Vec::new(), namespaces, now);
            *namespaces = Namespaces { shard: orders.shard, ..Namespaces::default() };
            self.door.follow(&orders);
            self.door.turn_all_out();
        }
        let wanted: BTreeSet<&str> = orders.workloads.iter().map(|workload| &*workload.namespace).collect();
        namespaces.budget = self.namespace_budget.min(self.memory_budget / wanted.len().max(1));
        self.feed_names = duties.iter().map(|duty| (duty.id.clone(), duty.feed_name())).collect();
        self.roster.assign(duties, namespaces, now);
        namespaces.aggregates.retain(|namespace, _| wanted.contains(&**namespace));
        for namespace in wanted {
            // Also where no checker compiled, so that what a feed says first is not lost.
            let new = || Aggregate::new(namespaces.shard, namespaces.budget);
            namespaces.aggregates.entry(namespace.into()).or_insert_with(new).set_budget(namespaces.budget);
        }
        self.door.follow(&orders);
        self.orders = orders;
        self.list_pods();
        self.confirm_pods();
    }

    fn list_pods(&mut self) {
        for workload in &self.orders.workloads {
            let Some(aggregate) = self.namespaces.aggregates.get_mut(&workload.namespace) else { continue };
            let members: Vec<_> = workload.pods.iter().map(|pod| pod.member.clone()).collect();
            let list = |checker: &&String| aggregate.set_members(checker, &members, clock::now(), &mut self.roster);
            let names =
                workload.assignments.iter().filter_map(|id| self.feed_names.get(&qualified(&workload.namespace, id)));
            if names.filter(list).count() > 0 {
                self.metrics.gap(Gap::Departure);
                info!(namespace = workload.namespace, "a pod has gone; this is a gap");
            }
        }
    }

    fn confirm_pods(&mut self) {
        let aggregates = self.namespaces.aggregates.values_mut();
        aggregates.for_each(|aggregate| aggregate.confirm_members(clock::now(), &mut self.roster));
    }

    fn take(&mut self, pass: &Pass, batch: Batch) {
        let Some(aggregate) = self.namespaces.aggregates.get_mut(&pass.namespace) else { return };
        self.metrics.received(Source::Sidecar, batch.event_count() as u64);
        let losses = aggregate.take(&pass.pod, pass.connection, batch, clock::now(), &mut self.roster);
        self.metrics.dropped(Dropped::Malformed, losses.malformed);
        for (happened, gap, what) in [
            (losses.stream_started, Gap::Feed, "a feed has begun"),
            (losses.lost || losses.malformed > 0, Gap::Dropped, "events were lost in a pod, or on their way here"),
            (
                losses.late > 0,
                Gap::Late,
                "events came too late to be put in order (see events.maxDelay and events.clockSkew)",
            ),
        ] {
            if happened {
                self.metrics.gap(gap);
                if self.warnings.allows(clock::now()) {
                    warn!(namespace = pass.namespace, pod = &*pass.pod.name, "{what}; this is a gap");
                }
            }
        }
    }
}
