//! Reports the paths to redact that match nothing. A misspelt one hides nothing, and nothing else would say so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use telltale_core::text::printable;
use telltale_core::time::Time;
use tracing::{info, warn};

use super::pipelines::Pipeline;
use crate::common::loaded_checker::LoadedChecker;
use crate::common::metrics::{Metrics, RedactionLabels};

/// From the first event. Few paths match every operation.
const WARN_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RedactionWatch {
    paths: BTreeMap<RedactionLabels, WatchedPath>,
}

struct WatchedPath {
    /// A bundle has two while an edit of its `events` is rolled out.
    ingests: BTreeSet<Arc<str>>,
    matched: Gauge,
    first_event: Option<Time>,
    has_warned: bool,
}

impl RedactionWatch {
    /// Watches the paths of just these checkers. What is known of a bundle's path is kept.
    pub fn assign<'a>(&mut self, checkers: impl Iterator<Item = &'a LoadedChecker>, metrics: &Metrics) {
        for watched in self.paths.values_mut() {
            watched.ingests.clear();
        }
        for loaded in checkers {
            let ingest = &loaded.checker.ingest;
            for path in ingest.redacted_paths() {
                let watched = self.paths.entry(RedactionLabels::new(loaded, path)).or_insert_with_key(|labels| {
                    let matched = metrics.redaction_matched.get_or_create_owned(labels);
                    WatchedPath { ingests: BTreeSet::new(), matched, first_event: None, has_warned: false }
                });
                watched.ingests.insert(ingest.id.clone());
            }
        }
        for (labels, _) in self.paths.extract_if(.., |_, watched| watched.ingests.is_empty()) {
            metrics.redaction_matched.remove(&labels);
        }
    }

    pub fn update(&mut self, pipeline: &Pipeline, now: Time) {
        if !pipeline.ingest.redacts() {
            return;
        }
        let is_awaited =
            |watched: &WatchedPath| watched.matched.get() == 0 && watched.ingests.contains(&pipeline.ingest.id);
        for (RedactionLabels { bundle, path, .. }, watched) in self.paths.iter_mut().filter(|(_, it)| is_awaited(it)) {
            if pipeline.usage.matched.contains(path.as_str()) {
                watched.matched.set(1);
                if watched.has_warned {
                    info!(bundle, "the path to redact `{}` has now matched", printable(path));
                }
            } else if pipeline.has_had_events && watched.is_warning_due(now) {
                warn!(bundle, "the path to redact `{}` has matched nothing yet; is it misspelt?", printable(path));
            }
        }
    }
}

impl WatchedPath {
    /// It is due once.
    fn is_warning_due(&mut self, now: Time) -> bool {
        now >= *self.first_event.get_or_insert(now) + WARN_AFTER && !std::mem::replace(&mut self.has_warned, true)
    }
}
