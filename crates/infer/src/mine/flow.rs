//! Values that one operation brings and another one shows later: messages, items, ids.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use telltale_core::spec::Outcome;

use super::column::{ColumnSource, Type, Val};
use super::corpus::{ColumnId, Corpus, CorpusEvent};

const MIN_VALUES: usize = 3;
const MAX_FLOWS: usize = 200;

pub struct Flow {
    /// Each is of another kind. The first has the most of the values.
    pub sources: Vec<ColumnId>,
    pub sink: ColumnId,
    /// It is handed back in a result, or comes in a notification, so the system decides when a value arrives.
    pub is_delivery: bool,
    /// The sink took a value and then, asked the same again with nothing new brought, did not give it again.
    pub consumes: bool,
}

/// The life of one value in one test.
#[derive(Default)]
pub struct ValueHistory {
    /// Events, by their ends. Those that timed out are among the sources.
    pub sent: Vec<usize>,
    pub arrived: Vec<usize>,
}

/// The likeliest come first.
pub fn find(corpus: &Corpus) -> Vec<Flow> {
    let is_field = |place: ColumnId| {
        corpus.kinds[place.0].outcome == Outcome::Ok && corpus.column(place).source != ColumnSource::Session
    };
    let mut pairs: Vec<(ColumnId, ColumnId)> = Vec::new();
    for ((source, sink), shared) in &corpus.shared {
        let (from, to) = (corpus.column(*source), corpus.column(*sink));
        let is_namesake = from.is_named() && from.label == to.label;
        // Small numbers meet by chance, unless they have one name or are handed back.
        let is_plausible = !to.is(Type::Int) || is_namesake || to.is_data && from.source == ColumnSource::Args;
        let is_most = shared * 2 >= to.distinct_by_test && to.distinct >= MIN_VALUES;
        if source.0 != sink.0
            && is_field(*source)
            && is_field(*sink)
            && !from.is_data
            && (!corpus.is_notification(source.0) || corpus.is_notification(sink.0))
            && is_plausible
            && is_most
        {
            pairs.push((*source, *sink));
        }
    }
    pairs.sort_by_key(|(source, sink)| {
        (
            corpus.column(*sink).is(Type::Int),
            corpus.column(*sink).steps.len(),
            std::cmp::Reverse(corpus.in_common(*source, *sink)),
        )
    });
    let flows = pairs.into_iter().take(MAX_FLOWS).map(|(source, sink)| {
        let from = corpus.column(source);
        // Several operations may bring one kind of thing.
        let is_also_source = |other: &ColumnId| {
            let column = corpus.column(*other);
            let is_alike = column.label == from.label
                && column.source == from.source
                && column.types == from.types
                && !column.is_size;
            is_alike && ![source.0, sink.0].contains(&other.0) && brings_new_values(corpus, *other, source)
        };
        let sources = [source].into_iter().chain(corpus.places(Outcome::Ok).filter(is_also_source)).collect();
        let is_notification = corpus.kinds[sink.0].is_instant && !corpus.kinds[source.0].is_instant;
        let mut flow =
            Flow { sources, sink, is_delivery: corpus.column(sink).is_data || is_notification, consumes: false };
        flow.consumes = flow.is_delivery
            && (is_notification || flow.is_between_sessions(corpus) || flow.count_moves_on(corpus) >= 2);
        flow
    });
    flows.collect()
}

fn brings_new_values(corpus: &Corpus, other: ColumnId, source: ColumnId) -> bool {
    let own = corpus.column(other).distinct_by_test;
    corpus.in_common(other, source) * 2 < own
}

impl Flow {
    pub fn source_column(&self, corpus: &Corpus, event: &CorpusEvent) -> Option<usize> {
        let kind = &corpus.kinds[event.kind];
        let source =
            self.sources.iter().find(|source| corpus.kinds[source.0].op == kind.op && kind.outcome != Outcome::Fail)?;
        if source.0 == event.kind {
            Some(source.1)
        } else {
            kind.columns.iter().position(|column| column.cel == corpus.column(*source).cel)
        }
    }

    /// In the order in which the values first occur.
    pub fn histories(&self, corpus: &Corpus) -> Vec<ValueHistory> {
        let mut numbers: HashMap<(usize, Val), usize> = HashMap::new();
        let mut histories: Vec<ValueHistory> = Vec::new();
        for (at, event) in corpus.events.iter().enumerate() {
            let is_sink = event.kind == self.sink.0;
            let column = if is_sink { Some(self.sink.1) } else { self.source_column(corpus, event) };
            let Some(value) = column.and_then(|column| event.values[column]) else { continue };
            let number = *numbers.entry((event.test, value)).or_insert(histories.len());
            histories.resize_with(histories.len().max(number + 1), ValueHistory::default);
            if is_sink { &mut histories[number].arrived } else { &mut histories[number].sent }.push(at);
        }
        histories
    }

    /// Producers and consumers: no session does both, and the sink is not asked for what it then gives.
    fn is_between_sessions(&self, corpus: &Corpus) -> bool {
        let sessions = |kind: usize| {
            corpus.events_of(kind).map(|event| (event.test, &event.operation.session)).collect::<HashSet<_>>()
        };
        let arrivals = corpus.cells(self.sink).flatten().count();
        arrivals >= 8
            && corpus.column(self.sink).distinct_by_test * 4 >= arrivals
            && self.count_repeats(corpus) == 0
            && sessions(self.sources[0].0).is_disjoint(&sessions(self.sink.0))
    }

    fn count_moves_on(&self, corpus: &Corpus) -> usize {
        if self.count_repeats(corpus) > 0 { 0 } else { self.successions(corpus).filter(|is_same| !is_same).count() }
    }

    fn count_repeats(&self, corpus: &Corpus) -> usize {
        let repeats = self.successions(corpus).filter(|is_same| *is_same).count();
        // A queue may hold the same value twice.
        if repeats * 2 < self.successions(corpus).count() { 0 } else { repeats }
    }

    /// For each arrival that the same question follows before anything more is sent: whether it has the same answer.
    fn successions(&self, corpus: &Corpus) -> impl Iterator<Item = bool> {
        let mut last = HashMap::new();
        corpus.events.iter().filter_map(move |event| {
            if event.kind != self.sink.0 {
                if self.sources.iter().any(|source| source.0 == event.kind) && !last.is_empty() {
                    last = HashMap::new();
                }
                return None;
            }
            let value = event.values[self.sink.1];
            let earlier = last.insert((event.test, &event.operation.args, &event.operation.session), value)??;
            Some(Some(earlier) == value)
        })
    }
}

/// How long after the end of one event another one ended.
pub fn lag(corpus: &Corpus, from: usize, to: usize) -> Duration {
    let nanos = corpus.events[to].operation.end.0.saturating_sub(corpus.events[from].operation.end.0);
    Duration::from_nanos(nanos.try_into().unwrap_or(0))
}

/// Production is slower than a test, so a deadline is a round number well above the longest wait that was seen.
pub fn deadline(longest: Duration) -> Option<Duration> {
    [2, 5, 10, 30, 60, 120].map(Duration::from_secs).into_iter().find(|round| *round >= longest * 4)
}

/// Whether the test went on for long enough after the event to show that nothing came of it.
pub fn is_overdue(corpus: &Corpus, event: usize, deadline: Duration) -> bool {
    let last = corpus.events.partition_point(|other| other.test <= corpus.events[event].test) - 1;
    lag(corpus, event, last) >= deadline
}
