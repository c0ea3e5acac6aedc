//! What the replies on a port have told of streams and consumers. The tap asks nothing of its own.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use hashlink::LruCache;
use smol_str::SmolStr;
use telltale_core::time::Time;
use telltale_core::value::Value;

use super::api::{MAX_NAME_BYTES, Outdates};
use super::settings::{ConsumerConfig, StreamConfig, StreamSettings, Subjects};

const MAX_ENTRIES: usize = 2048;

/// Counts changes, so that a reply can tell whether one came while it was on its way.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u64);

/// Settings are kept for a `view`: the connections that are sure to mean the same streams, and to see their changes.
pub struct Catalog {
    /// By view and stream, with when they were asked for.
    streams: LruCache<[SmolStr; 2], (StreamSettings, Time)>,
    /// By view, stream and consumer.
    consumers: LruCache<[SmolStr; 3], Option<Subjects>>,
    version: Version,
    /// The last start or end of a sweep, which may change any stream.
    swept: Version,
    /// The same for a change to one stream, by a hash of its name.
    changed: BTreeMap<u8, Version>,
    /// When a consumer's known settings were last outdated.
    consumers_changed: Version,
    /// When consumers may last have started over, by a hash of their names. An empty name is for all of a stream's.
    restarted: BTreeMap<u8, Version>,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog {
            streams: LruCache::new(MAX_ENTRIES),
            consumers: LruCache::new(MAX_ENTRIES),
            version: Version::default(),
            swept: Version::default(),
            changed: BTreeMap::new(),
            consumers_changed: Version::default(),
            restarted: BTreeMap::new(),
        }
    }
}

impl Catalog {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn has_changed(&self, stream: &str, since: Version) -> bool {
        self.swept > since || self.changed.get(&bucket(stream, "")).is_some_and(|changed| *changed > since)
    }

    pub fn learn_stream(&mut self, view: &SmolStr, config: &StreamConfig, asked: Time, since: Version) {
        if config.name.len() > MAX_NAME_BYTES || self.has_changed(&config.name, since) {
            return;
        }
        let key = [view.clone(), config.name.clone()];
        match config.settings() {
            Some(settings) => self.streams.insert(key, (settings, asked)),
            None => self.streams.remove(&key),
        };
    }

    pub fn learn_consumer(&mut self, view: &SmolStr, names: [&SmolStr; 2], config: &ConsumerConfig, since: Version) {
        let [stream, consumer] = names;
        if consumer.len() <= MAX_NAME_BYTES && self.consumers_changed <= since {
            self.consumers.insert([view.clone(), stream.clone(), consumer.clone()], config.complete_filters());
        }
    }

    pub fn settings(&mut self, view: &SmolStr, stream: &SmolStr) -> Option<&StreamSettings> {
        self.streams.get(&[view.clone(), stream.clone()]).map(|(settings, _)| settings)
    }

    /// The `settings` of an event.
    pub fn settings_value(&mut self, view: &SmolStr, stream: &SmolStr, now: Time) -> Value {
        let known = self.streams.get(&[view.clone(), stream.clone()]);
        known.map_or(Value::Null, |(settings, asked)| settings.to_value(now.since(*asked)))
    }

    pub fn filters(&mut self, view: &SmolStr, stream: &SmolStr, consumer: &SmolStr) -> Option<Subjects> {
        self.consumers.get(&[view.clone(), stream.clone(), consumer.clone()])?.clone()
    }

    /// It changes whenever the consumer may have started over.
    pub fn generation(&self, stream: &str, consumer: &str) -> Version {
        let restarts = [consumer, ""].into_iter().filter_map(|name| self.restarted.get(&bucket(stream, name)));
        restarts.copied().fold(self.swept, Version::max)
    }

    /// Call it when a sweep starts, and again when it ends.
    pub fn sweep(&mut self, outdates: &Outdates<SmolStr>) {
        self.swept = self.next_version();
        self.forget(outdates);
    }

    /// Like [`Catalog::sweep`], for a change to one stream.
    pub fn change(&mut self, stream: &str, outdates: &Outdates<SmolStr>) {
        let version = self.next_version();
        self.changed.insert(bucket(stream, ""), version);
        if matches!(outdates, Outdates::LimitsAndConsumers(_)) {
            self.restarted.insert(bucket(stream, ""), version);
        }
        self.forget(outdates);
    }

    pub fn forget(&mut self, outdates: &Outdates<SmolStr>) {
        match outdates {
            Outdates::Nothing => {}
            Outdates::Limits(stream) => self.streams.retain(|[_, name], _| name != stream),
            Outdates::LimitsAndConsumers(stream) => {
                self.streams.retain(|[_, name], _| name != stream);
                self.consumers.retain(|[_, name, _], _| name != stream);
                self.consumers_changed = self.next_version();
            }
            Outdates::Everything => {
                self.streams.clear();
                self.consumers.clear();
                self.consumers_changed = self.next_version();
            }
        }
    }

    /// Workers often create their consumer as it already is, which changes nothing.
    pub fn create_consumer(&mut self, view: &SmolStr, stream: &str, config: &ConsumerConfig) {
        let filters = config.complete_filters();
        if let Some(consumer) = config.name()
            && self.consumers.peek(&[view.clone(), stream.into(), consumer.clone()]) != Some(&filters)
        {
            self.restart(stream, consumer, Some(&filters));
        }
    }

    pub fn reset_consumer(&mut self, stream: &str, consumer: &str) {
        self.restart(stream, consumer, None);
    }

    fn restart(&mut self, stream: &str, consumer: &str, still_true: Option<&Option<Subjects>>) {
        let version = self.next_version();
        self.restarted.insert(bucket(stream, consumer), version);
        let known = self.consumers.len();
        self.consumers
            .retain(|[_, of, name], filters| of != stream || name != consumer || Some(&*filters) == still_true);
        if self.consumers.len() < known {
            self.consumers_changed = version;
        }
    }

    fn next_version(&mut self) -> Version {
        self.version.0 += 1;
        self.version
    }
}

fn bucket(stream: &str, consumer: &str) -> u8 {
    FixedState::default().hash_one((stream, consumer)) as u8
}
