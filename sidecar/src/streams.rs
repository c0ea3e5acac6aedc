//! A pod's streams. Bundles that map or redact differently see different events, so each way has a stream of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use telltale_core::time::Time;
use telltale_engine::{CheckerId, Sink, Stream};
use telltale_sources::Ingest;

use crate::duty::Duty;
use crate::roster::Runner;

pub struct Streams {
    node: String,
    memory_budget: usize,
    /// By the id of their ingest.
    views: BTreeMap<Arc<str>, View>,
}

pub struct View {
    pub ingest: Arc<Ingest>,
    pub stream: Stream,
    /// Of its checkers, those that run here and those that run in the aggregator.
    checkers: BTreeSet<CheckerId>,
    pub is_relayed: bool,
    pub bundles: BTreeSet<String>,
}

impl Streams {
    pub fn new(node: &str, memory_budget: usize) -> Streams {
        Streams { node: node.into(), memory_budget, views: BTreeMap::new() }
    }

    pub fn views(&mut self) -> impl ExactSizeIterator<Item = &mut View> {
        self.views.values_mut()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Stream> + use<> {
        std::mem::take(&mut self.views).into_values().map(|view| view.stream)
    }

    /// Call it once the checkers that run here have been assigned.
    pub fn settle(&mut self, relayed: &[Duty]) {
        self.views().for_each(|view| view.is_relayed = false);
        relayed.iter().for_each(|duty| self.view_of(duty).is_relayed = true);
        self.views.retain(|_, view| view.is_relayed || !view.checkers.is_empty());
        let share = self.memory_budget / self.views.len().max(1);
        for view in self.views() {
            view.stream.set_relayed(view.is_relayed);
            view.stream.set_memory_budget(share);
        }
    }

    fn view_of(&mut self, duty: &Duty) -> &mut View {
        let ingest = &duty.checker.ingest;
        let view = self.views.entry(ingest.id.clone()).or_insert_with(|| View {
            ingest: ingest.clone(),
            stream: Stream::new(&self.node, self.memory_budget),
            checkers: BTreeSet::new(),
            is_relayed: false,
            bundles: BTreeSet::new(),
        });
        // Its sources may have new names.
        view.ingest = ingest.clone();
        view.bundles.insert(duty.bundle.clone());
        view
    }

    /// Before checkers are assigned.
    pub fn forget_bundles(&mut self) {
        self.views().for_each(|view| view.bundles.clear());
    }
}

impl Runner for Streams {
    fn start(&mut self, id: CheckerId, duty: &Duty, now: Time, sink: &mut dyn Sink) {
        let view = self.view_of(duty);
        view.checkers.insert(id);
        view.stream.load(id, duty.checker.clone(), now, sink);
    }

    fn stop(&mut self, id: CheckerId, sink: &mut dyn Sink) {
        for view in self.views() {
            if view.checkers.remove(&id) {
                view.stream.unload(id, sink);
            }
        }
    }
}
