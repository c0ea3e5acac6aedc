//! A watch, folded into a map of views. kube's own store would keep every pod of the cluster whole.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::{Instrument, info_span, warn};

use super::stream::{WatchTimeouts, watch_forever};
use crate::metrics::Metrics;

/// A namespace, which is empty for an object that has none, and a name.
pub type Key = (String, String);
pub type CacheSnapshot<V> = Arc<BTreeMap<Key, Arc<V>>>;
type Observer = Box<dyn Fn(&Event<DynamicObject>) + Send + Sync>;

pub fn key(namespace: &str, name: &str) -> Key {
    (namespace.into(), name.into())
}

pub fn in_namespace<'a, V>(all: &'a BTreeMap<Key, V>, namespace: &'a str) -> impl Iterator<Item = &'a V> {
    all.range(key(namespace, "")..).take_while(move |(key, _)| key.0 == namespace).map(|(_, view)| view)
}

fn key_of(object: &DynamicObject) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

pub struct Cache<V> {
    resource: ApiResource,
    view: fn(DynamicObject) -> Option<V>,
    observer: Observer,
    /// `None` until the first list is complete.
    views: watch::Sender<Option<CacheSnapshot<V>>>,
    version: AtomicU64,
}

impl<V: Send + Sync + 'static> Cache<V> {
    /// Objects for which `view` gives nothing are treated as absent.
    pub fn new<K: Resource<DynamicType = ()>>(view: fn(DynamicObject) -> Option<V>) -> Arc<Cache<V>> {
        Cache::observed::<K>(view, |_| ())
    }

    /// `observer` sees each event of the watch, before the cache does.
    pub fn observed<K: Resource<DynamicType = ()>>(
        view: fn(DynamicObject) -> Option<V>,
        observer: impl Fn(&Event<DynamicObject>) + Send + Sync + 'static,
    ) -> Arc<Cache<V>> {
        let resource = ApiResource::erase::<K>(&());
        let observer = Box::new(observer);
        Arc::new(Cache { resource, view, observer, views: watch::Sender::new(None), version: AtomicU64::new(0) })
    }

    /// Spawns the watch that keeps the cache current.
    pub fn start(self: &Arc<Self>, client: &Client, tasks: &mut JoinSet<()>, metrics: &Metrics) {
        let failures = metrics.watch_failures(&self.resource.plural);
        let span = info_span!("watch", resource = self.resource.plural);
        tasks.spawn(self.clone().fill(client.clone(), failures).instrument(span));
    }

    pub async fn filled(&self) {
        drop(self.views.subscribe().wait_for(Option::is_some).await);
    }

    /// Ends at the first change after this call.
    pub fn next_change(&self) -> impl Future<Output = ()> + use<V> {
        let mut views = self.views.subscribe();
        async move { drop(views.changed().await) }
    }

    pub fn snapshot(&self) -> CacheSnapshot<V> {
        self.views.borrow().clone().unwrap_or_default()
    }

    /// A number that rises after each change.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<V>> {
        self.views.borrow().as_ref()?.get(&key(namespace, name)).cloned()
    }

    /// Takes the objects that `list` gives for this cache's plural name, as a watch would.
    #[cfg(test)]
    pub fn load(&self, list: impl Fn(&str) -> Vec<DynamicObject>) {
        let views = list(&self.resource.plural).into_iter().filter_map(|object| self.entry(object));
        self.views.send_replace(Some(Arc::new(views.collect())));
    }

    async fn fill(self: Arc<Self>, client: Client, failures: Counter) {
        let mut relisted = BTreeMap::new();
        let on_event = |event: Result<Event<DynamicObject>, _>| {
            if let Ok(event) = &event {
                (self.observer)(event);
            }
            match event {
                Ok(Event::Init) => relisted.clear(),
                Ok(Event::InitApply(object)) => relisted.extend(self.entry(object)),
                Ok(Event::InitDone) => drop(self.views.send_replace(Some(Arc::new(std::mem::take(&mut relisted))))),
                Ok(Event::Apply(object)) => self.set(key_of(&object), (self.view)(object)),
                Ok(Event::Delete(object)) => self.set(key_of(&object), None),
                Err(error) => {
                    failures.inc();
                    warn!("cannot watch {}: {error}", self.resource.plural);
                }
            }
            self.version.fetch_add(1, Ordering::Release);
        };
        watch_forever(Api::all_with(client, &self.resource), WatchTimeouts::DEFAULT, on_event).await;
    }

    fn entry(&self, object: DynamicObject) -> Option<(Key, Arc<V>)> {
        Some((key_of(&object), Arc::new((self.view)(object)?)))
    }

    fn set(&self, key: Key, view: Option<V>) {
        self.views.send_modify(|all| {
            let all = Arc::make_mut(all.get_or_insert_default());
            match view {
                Some(view) => all.insert(key, Arc::new(view)),
                None => all.remove(&key),
            };
        });
    }
}
