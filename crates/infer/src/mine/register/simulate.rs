//! Runs a model over the tests, to see what it knows of the state on either side of each event.
//!
//! Where operations overlap, the order of their ends proves nothing. So a read that overlaps a write is passed over,
//! and nothing is known after writes that overlap.

use std::cell::Cell;

use telltale_core::spec::Outcome;
use telltale_core::time::Time;

use super::model::{Case, Effect, RegisterModel, Row};
use crate::mine::column::Val;
use crate::mine::corpus::Corpus;
use crate::mine::keys::{KeyedEvent, Keying};

pub struct Simulator<'c> {
    pub corpus: &'c Corpus<'c>,
    pub keying: &'c Keying,
    pub timelines: &'c [Vec<KeyedEvent>],
    /// For each event, the first and the last that may overlap it.
    pub neighbours: &'c [(usize, usize)],
    /// Takes operations in the order of their ends after all, for tests in which hardly any is alone.
    pub ignores_overlaps: bool,
    /// Counts the events that are visited.
    pub work: &'c Cell<u64>,
}

#[derive(Clone, Copy)]
pub struct StateSample<'c> {
    pub entry: KeyedEvent,
    pub case: usize,
    pub row: Row<'c>,
    /// From earlier events alone.
    pub before: Option<Val>,
    /// From later events alone.
    pub after: Option<Val>,
    /// The event from which `before` is known, and the last one that changed it.
    pub known_since: usize,
    pub writer: Option<(usize, usize)>,
    /// `before` was copied or computed from an event, and is not just a constant or an earlier reading.
    pub is_computed: bool,
}

impl<'c> Simulator<'c> {
    pub fn run(&self, model: &RegisterModel) -> Vec<StateSample<'c>> {
        let wipes = self.count_wipes(model);
        let mut samples = Vec::new();
        for timeline in self.timelines {
            self.work.set(self.work.get() + timeline.len() as u64);
            let steps = self.steps(model, timeline);
            let first = samples.len();
            // Whether the state is lost between each sample and the one before it.
            let mut breaks = Vec::new();
            let (mut state, mut known_since, mut writer, mut is_computed, mut previous) = (None, 0, None, false, None);
            for step in &steps {
                let Some((entry, number, case)) = *step else {
                    previous = None;
                    continue;
                };
                let is_broken = previous.is_none_or(|previous| self.is_wiped(&wipes, previous, entry.event));
                let (row, before) = (self.corpus.events[entry.event].values.as_slice(), state.filter(|_| !is_broken));
                samples.push(StateSample {
                    entry,
                    case: number,
                    row,
                    before,
                    after: None,
                    known_since,
                    writer,
                    is_computed,
                });
                breaks.push(is_broken);
                let revealed = case.check.and_then(|check| check.reveals(row));
                state = case.effect.apply(revealed.or(before), row);
                if revealed.is_some() || matches!(case.effect, Effect::Set(_)) {
                    known_since = entry.event;
                }
                if case.effect != Effect::Keep || revealed.is_some() {
                    writer = (case.effect != Effect::Keep).then_some((entry.role, number));
                    is_computed =
                        !matches!(case.effect, Effect::Keep | Effect::Set(super::model::Operand::Constant(_)));
                }
                previous = Some(entry.event);
            }
            let mut state = None;
            for (sample, is_broken) in samples[first..].iter_mut().zip(breaks).rev() {
                let case = &model.cases[sample.entry.role][sample.case];
                sample.after = state;
                let revealed = case.check.and_then(|check| check.reveals(sample.row));
                state = revealed.or(case.effect.undo(state, sample.row)).filter(|_| !is_broken);
            }
        }
        samples
    }

    /// The events whose place in the order is certain, each with its case. `None` is a write whose place is not.
    fn steps<'m>(
        &self,
        model: &'m RegisterModel,
        timeline: &[KeyedEvent],
    ) -> Vec<Option<(KeyedEvent, usize, &'m Case)>> {
        let mut cased = Vec::with_capacity(timeline.len());
        for entry in timeline {
            let event = &self.corpus.events[entry.event];
            if event.operation.outcome != Outcome::Unknown {
                cased.extend(model.case_of(entry.role, &event.values).map(|(number, case)| (*entry, number, case)));
            } else if !self.only_reads(model, &event.operation.op) {
                // It may take effect at any time from now on.
                cased.retain(|(earlier, ..)| self.corpus.events[earlier.event].operation.end <= event.operation.start);
                break;
            }
        }
        let times = |entry: &KeyedEvent| self.corpus.events[entry.event].operation;
        let mut is_crowded = vec![false; cased.len()];
        let (mut last_end, mut next_start) = (Time::MIN, Time::MAX);
        for (at, (entry, _, case)) in cased.iter().enumerate() {
            is_crowded[at] = last_end > times(entry).start;
            last_end = if case.effect == Effect::Keep { last_end } else { times(entry).end };
        }
        for (at, (entry, _, case)) in cased.iter().enumerate().rev() {
            is_crowded[at] |= next_start < times(entry).end;
            next_start = if case.effect == Effect::Keep { next_start } else { next_start.min(times(entry).start) };
        }
        let steps = cased.into_iter().zip(is_crowded).filter_map(|(step, is_crowded)| {
            match is_crowded && !self.ignores_overlaps {
                true if step.2.effect == Effect::Keep => None,
                true => Some(None),
                false => Some(Some(step)),
            }
        });
        steps.collect()
    }

    fn only_reads(&self, model: &RegisterModel, op: &str) -> bool {
        let is_completed =
            |kind: usize| self.corpus.kinds[kind].op == op && self.corpus.kinds[kind].outcome == Outcome::Ok;
        let roles = self.keying.roles.iter().zip(&model.cases).filter(|(role, _)| is_completed(role.kind));
        roles.flat_map(|(_, cases)| cases).all(|case| case.effect == Effect::Keep)
    }

    /// How many wipers come before each event.
    fn count_wipes(&self, model: &RegisterModel) -> Vec<usize> {
        let mut counts = vec![0];
        for event in self.corpus.events.iter().filter(|_| !model.global_resets.is_empty()) {
            let mut global_resets = model.global_resets.iter().filter(|global_reset| global_reset.kind == event.kind);
            let wipes = global_resets.any(|global_reset| {
                global_reset.condition.as_ref().is_none_or(|condition| condition.admits(&event.values))
            });
            counts.push(counts[counts.len() - 1] + usize::from(wipes));
        }
        self.work.set(self.work.get() + counts.len() as u64 / 8);
        counts
    }

    /// An event wipes before it does anything else, so its own wipe does not count after it.
    fn is_wiped(&self, wipes: &[usize], from: usize, to: usize) -> bool {
        let between = |first: usize, last: usize| wipes[last + 1] - wipes[first];
        wipes.len() > 1 && between(self.neighbours[from].0, self.neighbours[to].1) > between(from, from)
    }
}

pub fn find_neighbours(corpus: &Corpus) -> Vec<(usize, usize)> {
    let events = &corpus.events;
    let first = |at: usize| {
        let own = (events[at].test, events[at].operation.start);
        events[..at].partition_point(|other| (other.test, other.operation.end) <= own)
    };
    let mut neighbours: Vec<(usize, usize)> = (0..events.len()).map(|at| (first(at), at)).collect();
    let mut reach = vec![0; events.len()];
    neighbours.iter().for_each(|(first, at)| reach[*first] = *at);
    let mut last = 0;
    for (at, reach) in reach.into_iter().enumerate() {
        last = last.max(reach).max(at);
        neighbours[at].1 = last;
    }
    neighbours
}
