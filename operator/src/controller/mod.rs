//! The one writer of Telltale's objects.
//!
//! It runs on a clock and not on events, since most of what it waits for is time or traffic, which no watch shows.
//! A tick reads only caches, so it costs the API server nothing unless there is something to write.

mod bundle;
mod cadence;
mod findings;
mod picture;
mod postings;
mod readings;
mod store;
mod tracked;
mod wanted;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bundle::Served;
use futures::StreamExt;
use jiff::Timestamp;
use kube::ResourceExt;
use picture::Picture;
pub use store::Store;
use telltale_crds::Mode;
use tracked::Tracked;

use crate::link::{Board, Hub};
use crate::metrics::{Exposition, Family, Reading};
use crate::watch::{Caches, Key, ShardAccount};

const CONCURRENT_WRITES: usize = 8;
/// By then every sidecar has found a new leader.
const SETTLING: Duration = Duration::from_secs(30);

pub struct Controller {
    store: Store,
    caches: Caches,
    hub: Arc<Hub>,
    exposition: Arc<Exposition>,
    shards: ShardAccount,
    since: Instant,
    bundles: BTreeMap<Key, Served>,
}

impl Controller {
    pub fn new(
        store: Store,
        caches: Caches,
        hub: Arc<Hub>,
        exposition: Arc<Exposition>,
        shards: ShardAccount,
    ) -> Controller {
        Controller { store, since: Instant::now(), caches, hub, exposition, shards, bundles: BTreeMap::new() }
    }

    /// With `flush`, it also writes what could otherwise wait.
    pub async fn tick(&mut self, flush: bool) {
        self.observe();
        let store = &self.store;
        let unsaved = self.bundles.values().flat_map(Served::rollouts).flat_map(Tracked::unsaved).collect();
        let picture = Picture::new(
            &self.caches,
            &self.shards,
            self.hub.collect(Instant::now(), &unsaved),
            self.since.elapsed() >= SETTLING,
        );
        if !flush && !self.hub.is_ready() {
            // Sidecars get what is stored before anything is written, so that a slow write does not keep them waiting.
            self.hub.publish(self.board(&picture));
        }
        store.begin_phase(false);
        concurrently(self.bundles.values_mut().map(|bundle| bundle.sync_rollouts(store))).await;

        let now = Timestamp::now();
        self.bundles.values_mut().for_each(|bundle| bundle.step(&picture, now));
        // Before the writes, so that a finding pages even while the API server is down.
        self.expose(&picture);
        store.begin_phase(flush);
        let rollouts =
            in_turns(self.bundles.values_mut().flat_map(Served::rollouts_mut), |rollout| rollout.namespace());
        concurrently(rollouts.into_iter().map(|rollout| rollout.save(store, flush, now))).await;
        if !flush {
            self.hub.publish(self.board(&picture));
        }

        let rollouts: Vec<&Tracked> = self.bundles.values().flat_map(Served::rollouts).collect();
        store.begin_phase(flush);
        let changes =
            in_turns(findings::changes(&rollouts, &picture.findings, now).into_iter(), |change| change.namespace());
        concurrently(changes.into_iter().map(|change| change.apply(store))).await;
        store.begin_phase(false);
        concurrently(self.bundles.values_mut().map(|bundle| bundle.save_status(store, &picture, now))).await;
    }

    fn observe(&mut self) {
        let (bundles, rollouts) = (self.caches.bundles.snapshot(), self.caches.rollouts.snapshot());
        let mut by_bundle: BTreeMap<Key, Vec<_>> = BTreeMap::new();
        for rollout in rollouts.values() {
            by_bundle
                .entry((rollout.namespace().unwrap_or_default(), rollout.spec.bundle.clone()))
                .or_default()
                .push(&**rollout);
        }
        let keys: BTreeSet<Key> = bundles.keys().chain(by_bundle.keys()).chain(self.bundles.keys()).cloned().collect();
        for key in keys {
            let served = self.bundles.entry(key.clone()).or_insert_with(|| Served::new(key.clone()));
            served.observe(bundles.get(&key), &by_bundle.remove(&key).unwrap_or_default());
        }
        self.bundles.retain(|key, served| bundles.contains_key(key) || served.rollouts().next().is_some());
    }

    fn board(&self, picture: &Picture) -> Board {
        let mut board = Board { shards: picture.shards.clone(), ..Board::default() };
        for (namespace, posting) in
            self.bundles.values().flat_map(Served::rollouts).flat_map(|rollout| postings::postings(rollout, picture))
        {
            board.postings.entry(namespace).or_default().push(posting);
        }
        // What does not fit in a pod's orders is left out from the end.
        for (namespace, postings) in &mut board.postings {
            postings.sort_by_key(|posting| {
                posting
                    .assignments
                    .iter()
                    .map(|(_, it)| (it.mode == Mode::Shadow && it.canary.is_none(), it.bundle_namespace != *namespace))
                    .min()
            });
        }
        board
    }

    fn expose(&self, picture: &Picture) {
        let linked = Reading::new(Family::Linked, &[], picture.reports.loaded.len() as f64);
        let readings = self.bundles.values().flat_map(|bundle| readings::of_bundle(bundle, picture));
        self.exposition.replace(readings.chain([linked]).collect());
    }
}

async fn concurrently<T>(work: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    futures::stream::iter(work).buffer_unordered(CONCURRENT_WRITES).collect().await
}

/// One of each namespace's, and then the next of each. A phase may end early, and none must use it all up.
fn in_turns<T>(work: impl Iterator<Item = T>, namespace: impl Fn(&T) -> &str) -> Vec<T> {
    let mut turns = BTreeMap::<String, usize>::new();
    let mut work: Vec<_> = work
        .map(|item| (*turns.entry(namespace(&item).into()).and_modify(|turn| *turn += 1).or_default(), item))
        .collect();
    work.sort_by_key(|(turn, _)| *turn);
    work.into_iter().map(|(_, item)| item).collect()
}
