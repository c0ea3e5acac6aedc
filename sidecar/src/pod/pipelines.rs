//! A pod's pipelines. Bundles that map or redact differently see different events, so each way has a stream of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use telltale_core::gap::LostInterval;
use telltale_core::spec::SourceKind;
use telltale_core::time::Time;
use telltale_engine::{CheckerId, Sink, Stream};
use telltale_sources::Ingest;

use crate::common::loaded_checker::LoadedChecker;
use crate::common::registry::CheckerRuntime;

pub struct Pipelines {
    node: String,
    memory_budget: usize,
    by_ingest: BTreeMap<Arc<str>, Pipeline>,
}

/// One way to map and redact input, and the stream that checks the result.
pub struct Pipeline {
    pub ingest: Arc<Ingest>,
    pub stream: Stream,
    local_checkers: BTreeSet<CheckerId>,
    /// Some checker in the aggregator needs this pipeline's events.
    pub is_relayed: bool,
    /// The bundles that use this pipeline, for the tail.
    pub bundles: BTreeSet<String>,
}

impl Pipelines {
    pub fn new(node: &str, memory_budget: usize) -> Pipelines {
        Pipelines { node: node.into(), memory_budget, by_ingest: BTreeMap::new() }
    }

    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut Pipeline> {
        self.by_ingest.values_mut()
    }

    /// Removes every pipeline.
    pub fn take_streams(&mut self) -> impl Iterator<Item = Stream> + use<> {
        std::mem::take(&mut self.by_ingest).into_values().map(|pipeline| pipeline.stream)
    }

    /// Marks a gap: in every pipeline, or in those that rely on `records` if only records of one kind are lost.
    pub fn lose(&mut self, interval: LostInterval, records: Option<SourceKind>, sink: &mut dyn Sink) {
        for pipeline in self.iter_mut() {
            if records.is_none_or(|kind| pipeline.ingest.relies_on(kind, None)) {
                pipeline.stream.lose(interval.since, interval.until, interval.gap, sink);
            }
        }
    }

    /// Call it before checkers are assigned, which adds the names that still apply.
    pub fn clear_bundle_names(&mut self) {
        for pipeline in self.iter_mut() {
            pipeline.bundles.clear();
        }
    }

    /// Call it after the local checkers are assigned. It also removes unused pipelines, and shares out the memory.
    pub fn set_relayed(&mut self, relayed: &[LoadedChecker]) {
        for pipeline in self.iter_mut() {
            pipeline.is_relayed = false;
        }
        for loaded in relayed {
            self.pipeline_for(loaded).is_relayed = true;
        }
        self.by_ingest.retain(|_, pipeline| pipeline.is_relayed || !pipeline.local_checkers.is_empty());
        let share = self.memory_budget / self.by_ingest.len().max(1);
        for pipeline in self.iter_mut() {
            pipeline.stream.set_relayed(pipeline.is_relayed);
            pipeline.stream.set_memory_budget(share);
        }
    }

    fn pipeline_for(&mut self, loaded: &LoadedChecker) -> &mut Pipeline {
        let ingest = &loaded.checker.ingest;
        let pipeline = self.by_ingest.entry(ingest.id.clone()).or_insert_with(|| Pipeline {
            ingest: ingest.clone(),
            stream: Stream::new(&self.node, self.memory_budget),
            local_checkers: BTreeSet::new(),
            is_relayed: false,
            bundles: BTreeSet::new(),
        });
        // The id leaves out the names of sources, which may have changed.
        pipeline.ingest = ingest.clone();
        pipeline.bundles.insert(loaded.bundle.clone());
        pipeline
    }
}

impl CheckerRuntime for Pipelines {
    fn start(&mut self, id: CheckerId, loaded: &LoadedChecker, now: Time, sink: &mut dyn Sink) {
        let pipeline = self.pipeline_for(loaded);
        pipeline.local_checkers.insert(id);
        pipeline.stream.load(id, loaded.checker.clone(), now, sink);
    }

    fn stop(&mut self, id: CheckerId, sink: &mut dyn Sink) {
        for pipeline in self.iter_mut() {
            if pipeline.local_checkers.remove(&id) {
                pipeline.stream.unload(id, sink);
            }
        }
    }
}
