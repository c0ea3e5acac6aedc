//! Runs checkers over recorded events. Time is that of the events.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::checker::Checker;
use crate::event::Decoded;
use crate::report::{CheckerId, Counts, Report, Sink, Violation};
use crate::stream::{Origin, SenderId, Stream};
use crate::time::Time;

const KEPT_VIOLATIONS: usize = 10_000;
const KEPT_ERRORS: usize = 5;

pub struct Replay {
    stream: Stream,
    /// They start with the first event, since only that tells the time.
    unstarted: Vec<Arc<Checker>>,
    /// The time of the last event of each file.
    previous: HashMap<u64, Time>,
    newest: Option<Time>,
    lost_before_first: bool,
    results: Results,
}

#[derive(Debug, Default)]
pub struct ReplaySummary {
    pub events: u64,
    pub rejected: u64,
    pub resends: u64,
    pub holes: u64,
    pub late: u64,
    pub(crate) cost: u64,
    pub checkers: Vec<CheckerSummary>,
    /// The first ten thousand, by time, each with the index of its checker.
    pub violations: Vec<(usize, Violation)>,
}

#[derive(Debug, Default)]
pub struct CheckerSummary {
    pub name: String,
    pub counts: Counts,
    pub withdrawn: u64,
    pub evictions: u64,
    /// The first few that differ.
    pub error_messages: Vec<String>,
}

impl Replay {
    pub fn new(checkers: impl IntoIterator<Item = Arc<Checker>>, memory_budget: usize) -> Replay {
        let unstarted: Vec<_> = checkers.into_iter().collect();
        let named = |checker: &Arc<Checker>| CheckerSummary { name: checker.name().into(), ..Default::default() };
        let summary = ReplaySummary { checkers: unstarted.iter().map(named).collect(), ..Default::default() };
        Replay {
            stream: Stream::with_origin(Origin::Replay, "", memory_budget),
            unstarted,
            previous: HashMap::new(),
            newest: None,
            lost_before_first: false,
            results: Results { summary, violations: BTreeMap::new() },
        }
    }

    /// As a sidecar would see it: the recording is not the beginning.
    pub fn joining_a_running_stream(self) -> Replay {
        Replay { lost_before_first: true, ..self }
    }

    /// Takes the next event of a file. Events of several files must come merged by time.
    pub fn push(&mut self, file: u64, mut event: Decoded) {
        let time = event.end().or_else(|| self.time_before(file)).unwrap_or_default();
        for (index, checker) in self.unstarted.drain(..).enumerate() {
            self.stream.load_at_start(CheckerId(index), checker, time);
        }
        if std::mem::take(&mut self.lost_before_first) {
            self.stream.lose_all_before(time, &mut self.results);
        }
        if !event.timed {
            (event.event.start, event.event.end, event.timed) = (time, time, true);
        }
        self.previous.insert(file, time);
        self.newest = self.newest.max(Some(time));
        let admission = self.stream.push(SenderId(file), event, time, &mut self.results);
        self.stream.advance(time, &mut self.results);
        let summary = &mut self.results.summary;
        summary.events += 1;
        summary.resends += u64::from(admission.resend);
        summary.holes += u64::from(admission.after_hole);
        summary.late += u64::from(admission.late);
    }

    /// The next line of a file is not an event. It may have been one, so this is a gap.
    pub fn reject(&mut self, file: u64) {
        self.results.summary.rejected += 1;
        match self.time_before(file) {
            Some(time) => self.stream.lose_at(time, &mut self.results),
            None => self.lost_before_first = true,
        }
    }

    pub(crate) fn cost(&self) -> u64 {
        self.results.summary.cost
    }

    pub fn finish(mut self) -> ReplaySummary {
        self.stream.finish(self.newest, &mut self.results);
        let mut violations: Vec<_> = self.results.violations.into_iter().map(|((id, _), v)| (id.0, v)).collect();
        violations.sort_by_key(|(_, violation)| violation.time);
        ReplaySummary { violations, ..self.results.summary }
    }

    fn time_before(&self, file: u64) -> Option<Time> {
        self.previous.get(&file).copied().or(self.newest)
    }
}

struct Results {
    summary: ReplaySummary,
    violations: BTreeMap<(CheckerId, u64), Violation>,
}

impl Sink for Results {
    fn charge(&mut self, cost: u64) {
        self.summary.cost += cost;
    }

    fn record(&mut self, id: CheckerId, report: Report) {
        let Some(checker) = self.summary.checkers.get_mut(id.0) else { return };
        match report {
            Report::Passed { .. } => checker.counts.passed += 1,
            Report::Inconclusive => checker.counts.inconclusive += 1,
            Report::Evicted => checker.evictions += 1,
            Report::Error(message) => {
                checker.counts.errors += 1;
                if checker.error_messages.len() < KEPT_ERRORS && !checker.error_messages.contains(&message) {
                    checker.error_messages.push(message);
                }
            }
            Report::Violation(violation) => {
                checker.counts.violations += 1;
                if self.violations.len() < KEPT_VIOLATIONS {
                    self.violations.insert((id, violation.serial), violation);
                }
            }
            Report::Withdrawn { serial } => {
                checker.counts.violations -= 1;
                checker.counts.inconclusive += 1;
                checker.withdrawn += 1;
                self.violations.remove(&(id, serial));
            }
        }
    }
}
