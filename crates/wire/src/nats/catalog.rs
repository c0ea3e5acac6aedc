//! What the replies on a port have told of streams and consumers. The tap asks nothing of its own.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use hashlink::LruCache;
use smol_str::SmolStr;

use super::api::Outdates;
use super::settings::{ConsumerConfig, ConsumerInfo, Filters, StreamInfo};

const MAX_ENTRIES: usize = 2048;
/// JetStream's own limit.
pub const MAX_NAME_BYTES: usize = 255;

/// Settings are kept for a `view`: the connections that are sure to mean the same streams, and to see their changes.
pub struct Catalog {
    /// By view and stream: whether it keeps all its recent messages.
    streams: LruCache<[SmolStr; 2], bool>,
    /// By view, stream and consumer.
    consumers: LruCache<[SmolStr; 3], Option<Filters>>,
    /// Counts the starts and ends of sweeps. What was in flight across one tells nothing.
    pub sweeps: u64,
    /// Counts those too, and the changes to known consumers. Settings that were asked for before one may be out of date.
    pub changes: u64,
    /// Counts the times that consumers may have started over, by a hash of their names.
    restarts: BTreeMap<u8, u64>,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog {
            streams: LruCache::new(MAX_ENTRIES),
            consumers: LruCache::new(MAX_ENTRIES),
            sweeps: 0,
            changes: 0,
            restarts: BTreeMap::new(),
        }
    }
}

impl Catalog {
    pub fn learn_stream(&mut self, view: &SmolStr, info: StreamInfo) {
        if info.config.name.len() <= MAX_NAME_BYTES {
            self.streams.insert([view.clone(), info.config.name.clone()], info.config.keeps_all());
        }
    }

    pub fn learn_consumer(&mut self, view: &SmolStr, info: ConsumerInfo) {
        if let Some(config) = info.config.filter(|_| info.stream_name.len().max(info.name.len()) <= MAX_NAME_BYTES) {
            self.consumers.insert([view.clone(), info.stream_name, info.name], config.filters());
        }
    }

    pub fn keeps_all(&mut self, view: &SmolStr, stream: &SmolStr) -> bool {
        self.streams.get(&[view.clone(), stream.clone()]) == Some(&true)
    }

    pub fn filters(&mut self, view: &SmolStr, stream: &SmolStr, consumer: &SmolStr) -> Option<Filters> {
        self.consumers.get(&[view.clone(), stream.clone(), consumer.clone()])?.clone()
    }

    /// It changes whenever the consumer may have started over.
    pub fn generation(&self, stream: &str, consumer: &str) -> u64 {
        self.sweeps + self.restarts.get(&bucket(stream, consumer)).unwrap_or(&0)
    }

    /// Call it when a sweep starts, and again when it ends.
    pub fn sweep(&mut self, outdates: &Outdates<SmolStr>) {
        self.sweeps += 1;
        self.changes += 1;
        match outdates {
            Outdates::Nothing => {}
            Outdates::Limits(stream) => self.streams.retain(|[_, name], _| name != stream),
            Outdates::LimitsAndConsumers(stream) => {
                self.streams.retain(|[_, name], _| name != stream);
                self.consumers.retain(|[_, name, _], _| name != stream);
            }
            Outdates::Everything => {
                self.streams.clear();
                self.consumers.clear();
            }
        }
    }

    /// Workers often create their consumer as it already is, which changes nothing.
    pub fn create_consumer(&mut self, view: &SmolStr, stream: &str, config: &ConsumerConfig) {
        if let Some(consumer) = config.name()
            && self.consumers.peek(&[view.clone(), stream.into(), consumer.clone()]) != Some(&config.filters())
        {
            self.restart(stream, consumer, Some(&config.filters()));
        }
    }

    pub fn reset_consumer(&mut self, stream: &str, consumer: &str) {
        self.restart(stream, consumer, None);
    }

    fn restart(&mut self, stream: &str, consumer: &str, still_true: Option<&Option<Filters>>) {
        *self.restarts.entry(bucket(stream, consumer)).or_default() += 1;
        let known = self.consumers.len();
        self.consumers
            .retain(|[_, of, name], filters| of != stream || name != consumer || Some(&*filters) == still_true);
        self.changes += u64::from(self.consumers.len() < known);
    }
}

fn bucket(stream: &str, consumer: &str) -> u8 {
    FixedState::default().hash_one((stream, consumer)) as u8
}
