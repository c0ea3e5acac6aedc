//! A watch, folded into a map of views. kube's own store would keep every pod of the cluster whole.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::follow::{Patience, follow};
use crate::metrics::{Exposition, Family};

/// A namespace, which is empty for an object that has none, and a name.
pub type Key = (String, String);
pub type Snapshot<V> = Arc<BTreeMap<Key, Arc<V>>>;

pub fn key(namespace: &str, name: &str) -> Key {
    (namespace.into(), name.into())
}

pub fn in_namespace<'a, V>(all: &'a BTreeMap<Key, V>, namespace: &'a str) -> impl Iterator<Item = &'a V> {
    all.range(key(namespace, "")..).take_while(move |(key, _)| key.0 == namespace).map(|(_, view)| view)
}

pub struct Cache<V> {
    /// `None` until the first list is complete.
    views: watch::Sender<Option<Snapshot<V>>>,
    version: AtomicU64,
}

impl<V: Send + Sync + 'static> Cache<V> {
    /// Objects for which `view` gives nothing are treated as absent.
    pub fn start<K: Resource<DynamicType = ()>>(
        client: &Client,
        tasks: &mut JoinSet<()>,
        exposition: &Arc<Exposition>,
        view: fn(DynamicObject) -> Option<V>,
    ) -> Arc<Cache<V>> {
        let cache = Arc::new(Cache { views: watch::Sender::new(None), version: AtomicU64::new(0) });
        tasks.spawn(cache.clone().fill(client.clone(), ApiResource::erase::<K>(&()), exposition.clone(), view));
        cache
    }

    pub async fn filled(&self) {
        drop(self.views.subscribe().wait_for(Option::is_some).await);
    }

    /// Ends at the first change after this call.
    pub fn next_change(&self) -> impl Future<Output = ()> + use<V> {
        let mut views = self.views.subscribe();
        async move { drop(views.changed().await) }
    }

    pub fn snapshot(&self) -> Snapshot<V> {
        self.views.borrow().clone().unwrap_or_default()
    }

    /// It rises after each change.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<V>> {
        self.views.borrow().as_ref()?.get(&key(namespace, name)).cloned()
    }

    async fn fill(
        self: Arc<Self>,
        client: Client,
        resource: ApiResource,
        exposition: Arc<Exposition>,
        view: fn(DynamicObject) -> Option<V>,
    ) {
        let count_failures = |failures| exposition.count(Family::WatchFailures, &[&resource.plural], failures);
        count_failures(0);
        let key_of = |object: &DynamicObject| (object.namespace().unwrap_or_default(), object.name_any());
        let mut relisted = BTreeMap::new();
        let take = |event| {
            match event {
                Ok(Event::Init) => relisted.clear(),
                Ok(Event::InitApply(object)) => relisted.extend(Some(key_of(&object)).zip(view(object).map(Arc::new))),
                Ok(Event::InitDone) => drop(self.views.send_replace(Some(Arc::new(std::mem::take(&mut relisted))))),
                Ok(Event::Apply(object)) => self.set(key_of(&object), view(object)),
                Ok(Event::Delete(object)) => self.set(key_of(&object), None),
                Err(failure) => {
                    count_failures(1);
                    tracing::warn!("cannot watch {}: {failure}", resource.plural);
                }
            }
            self.version.fetch_add(1, Ordering::Release);
        };
        follow(Api::all_with(client, &resource), Patience::USUAL, take).await;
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
