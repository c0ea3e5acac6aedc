//! The merging thread: batches from every pod, through their namespace's checkers.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use telltale_core::shard::Shard;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_engine::{Aggregate, Batch, CheckerId, Membership, Sink};
use telltale_protocol::{DesiredShardState, qualified, unqualified};
use telltale_receive::clock;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tracing::{error, info, warn};

use super::auth::{Authenticator, Session};
use crate::common::loaded_checker::LoadedChecker;
use crate::common::metrics::{DropReason, FROM_SIDECAR, GapCause, Metrics};
use crate::common::registry::{CheckerRegistry, CheckerRuntime};
use crate::config::Config;

pub enum Message {
    DesiredState(Box<DesiredShardState>, Vec<LoadedChecker>),
    /// The last desired state still held at this time.
    Confirmed(Time),
    /// With its time of arrival, and one of its namespace's queue permits.
    Batch(Arc<Session>, Batch, Time, OwnedSemaphorePermit),
    Disconnected(Arc<Session>),
    Tick(Time),
    Stop,
}

pub struct MergeLoop {
    desired: DesiredShardState,
    /// By qualified assignment.
    feed_names: BTreeMap<String, String>,
    namespaces: Namespaces,
    memory_budget: usize,
    namespace_budget: usize,
    registry: CheckerRegistry,
    auth: Arc<Authenticator>,
    metrics: Arc<Metrics>,
    warnings: Throttle,
}

#[derive(Default)]
struct Namespaces {
    shard: Shard,
    aggregates: BTreeMap<String, Aggregate>,
    /// The memory budget of each namespace.
    budget: usize,
}

impl CheckerRuntime for Namespaces {
    fn start(&mut self, id: CheckerId, loaded: &LoadedChecker, now: Time, sink: &mut dyn Sink) {
        let Some((namespace, _)) = unqualified(&loaded.id) else { return };
        let aggregate =
            self.aggregates.entry(namespace.into()).or_insert_with(|| Aggregate::new(self.shard, self.budget));
        aggregate.load(id, &loaded.feed_name(), loaded.checker.clone(), loaded.checked_buckets(), now, sink);
    }

    fn stop(&mut self, id: CheckerId, sink: &mut dyn Sink) {
        for aggregate in self.aggregates.values_mut() {
            aggregate.unload(id, sink);
        }
    }
}

impl MergeLoop {
    pub fn new(
        config: &Config,
        registry: CheckerRegistry,
        auth: Arc<Authenticator>,
        metrics: Arc<Metrics>,
    ) -> MergeLoop {
        MergeLoop {
            desired: DesiredShardState::default(),
            feed_names: BTreeMap::new(),
            namespaces: Namespaces::default(),
            memory_budget: config.memory_budget,
            namespace_budget: config.namespace_budget.unwrap_or(usize::MAX),
            registry,
            auth,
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
                self.metrics.gap(GapCause::Bug);
                self.namespaces.aggregates.clear();
                self.registry.reload_all(&mut self.namespaces, clock::now());
                self.registry.report_loaded(&[], |_| true);
                self.auth.revoke_all();
                self.set_members();
            }
            if queue.is_empty() {
                self.registry.fairness.catch_up();
            }
        }
        drop(self.registry.finish().join());
    }

    fn handle(&mut self, message: Message) {
        let aggregates = &mut self.namespaces.aggregates;
        match message {
            Message::DesiredState(desired, checkers) => self.apply(*desired, checkers),
            Message::Confirmed(time) => self.confirm_members(time),
            Message::Batch(session, batch, arrival, _permit) if self.auth.is_valid(&session) => {
                self.merge(&session, batch, arrival)
            }
            Message::Disconnected(session) => {
                if let Some(aggregate) = aggregates.get_mut(&session.namespace) {
                    aggregate.disconnect(&session.pod, session.connection);
                }
            }
            Message::Tick(now) => {
                for aggregate in aggregates.values_mut() {
                    aggregate.advance(now, &mut self.registry);
                }
                self.registry.tick(now);
            }
            Message::Batch(..) | Message::Stop => {}
        }
    }

    fn apply(&mut self, desired: DesiredShardState, checkers: Vec<LoadedChecker>) {
        let now = clock::now();
        let namespaces = &mut self.namespaces;
        if desired.shard != namespaces.shard {
            info!("now shard {} of {}; this is a gap", desired.shard.index, desired.shard.count);
            self.registry.assign(Vec::new(), namespaces, now);
            *namespaces = Namespaces { shard: desired.shard, ..Namespaces::default() };
            self.auth.update(&desired);
            self.auth.revoke_all();
        }
        let wanted: BTreeSet<&str> = desired.workloads.iter().map(|workload| &*workload.namespace).collect();
        namespaces.budget = self.namespace_budget.min(self.memory_budget / wanted.len().max(1));
        self.feed_names = checkers.iter().map(|loaded| (loaded.id.clone(), loaded.feed_name())).collect();
        self.registry.assign(checkers, namespaces, now);
        self.registry.report_loaded(&[], |_| true);
        namespaces.aggregates.retain(|namespace, _| wanted.contains(&**namespace));
        for namespace in wanted {
            // A namespace gets an aggregate even if no checker compiled, so that a stream's first batch is not lost.
            let new = || Aggregate::new(namespaces.shard, namespaces.budget);
            namespaces.aggregates.entry(namespace.into()).or_insert_with(new).set_budget(namespaces.budget);
        }
        self.auth.update(&desired);
        self.desired = desired;
        self.set_members();
        self.confirm_members(now);
    }

    fn set_members(&mut self) {
        for workload in &self.desired.workloads {
            let Some(aggregate) = self.namespaces.aggregates.get_mut(&workload.namespace) else { continue };
            let running: Vec<_> = workload.pods.iter().map(|pod| pod.member.clone()).collect();
            let members = Membership {
                running: &running,
                has_pending: workload.has_pending_pods,
                succeeded: &workload.succeeded,
            };
            let names =
                workload.assignments.iter().filter_map(|id| self.feed_names.get(&qualified(&workload.namespace, id)));
            let mut has_departures = false;
            for name in names {
                has_departures |= aggregate.set_members(name, members, clock::now(), &mut self.registry);
            }
            if has_departures {
                self.metrics.gap(GapCause::Departure);
                info!(
                    namespace = workload.namespace,
                    "a pod has gone, and may not have reported all that it did; this is a gap"
                );
            }
        }
    }

    fn confirm_members(&mut self, time: Time) {
        for aggregate in self.namespaces.aggregates.values_mut() {
            aggregate.confirm_members(time, &mut self.registry);
        }
    }

    fn merge(&mut self, session: &Session, batch: Batch, arrival: Time) {
        let Some(aggregate) = self.namespaces.aggregates.get_mut(&session.namespace) else { return };
        self.metrics.received(FROM_SIDECAR, batch.event_count() as u64);
        let losses = aggregate.take(&session.pod, session.connection, batch, arrival, &mut self.registry);
        self.metrics.dropped(DropReason::Malformed, losses.malformed);
        for (happened, gap, what) in [
            (losses.stream_started, GapCause::Feed, "a feed has begun that lacks earlier events"),
            (losses.lost || losses.malformed > 0, GapCause::Dropped, "events were lost in a pod, or on their way here"),
            (
                losses.late > 0,
                GapCause::Late,
                "events came too late to be put in order (see events.maxDelay and events.clockSkew)",
            ),
        ] {
            if happened {
                self.metrics.gap(gap);
                if self.warnings.allows(clock::now()) {
                    warn!(namespace = session.namespace, pod = &*session.pod.name, "{what}; this is a gap");
                }
            }
        }
    }
}
