//! The settings of streams and consumers, as JetStream's API has them in JSON.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use smol_str::SmolStr;

/// Well above the time for which the bundle remembers a publish.
const SHORTEST_MAX_AGE_NS: i64 = 3600 * 1_000_000_000;
const MAX_FILTERS: usize = 32;
const MAX_FILTER_BYTES: usize = 1024;

#[derive(Deserialize)]
pub struct StreamInfo {
    pub config: StreamConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StreamConfig {
    pub name: SmolStr,
    retention: SmolStr,
    discard: SmolStr,
    max_age: i64,
    max_msgs: i64,
    max_bytes: i64,
    max_msgs_per_subject: i64,
    allow_rollup_hdrs: bool,
    allow_msg_ttl: bool,
    subject_transform: Option<IgnoredAny>,
}

impl StreamConfig {
    /// Whether a recent message can leave the stream only if it is deleted.
    pub fn keeps_all(&self) -> bool {
        let discards_old = (self.max_msgs > 0 || self.max_bytes > 0) && self.discard != "new";
        let expires_soon = (1..SHORTEST_MAX_AGE_NS).contains(&self.max_age) || self.allow_msg_ttl;
        let replaces = self.max_msgs_per_subject > 0 || self.allow_rollup_hdrs;
        self.retention == "limits" && !(discards_old || expires_soon || replaces || self.subject_transform.is_some())
    }
}

/// The reply about a consumer. A request to create one has the same form, with the name in `config`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConsumerInfo {
    pub stream_name: SmolStr,
    pub name: SmolStr,
    pub config: Option<ConsumerConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConsumerConfig {
    name: Option<SmolStr>,
    durable_name: Option<SmolStr>,
    deliver_policy: Option<SmolStr>,
    filter_subject: Option<SmolStr>,
    filter_subjects: Option<Vec<SmolStr>>,
}

pub type Filters = Arc<[SmolStr]>;

impl ConsumerConfig {
    pub fn name(&self) -> Option<&SmolStr> {
        self.durable_name.iter().chain(&self.name).find(|name| !name.is_empty())
    }

    /// `None` for a consumer that leaves out messages which its filters match, or whose filters are too many to keep.
    pub fn filters(&self) -> Option<Filters> {
        let filters: Filters = match (&self.filter_subjects, &self.filter_subject) {
            (Some(several), _) if !several.is_empty() => several.as_slice().into(),
            (_, Some(one)) if !one.is_empty() => [one.clone()].into(),
            _ => [">".into()].into(),
        };
        let is_small =
            filters.len() <= MAX_FILTERS && filters.iter().map(|it| it.len()).sum::<usize>() <= MAX_FILTER_BYTES;
        (is_small && self.deliver_policy.as_deref() != Some("last_per_subject")).then_some(filters)
    }
}
