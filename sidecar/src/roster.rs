//! The checkers that are running, and where their verdicts go. The mode only labels a verdict: it never changes one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use telltale_core::counts::Counts;
use telltale_core::spec::Mode;
use telltale_core::text::printable;
use telltale_core::throttle::Throttle;
use telltale_core::time::Time;
use telltale_engine::{CheckerId, Loss, Report, Sink};
use tracing::{info, warn};

use crate::cases::Cases;
use crate::clock;
use crate::duty::Duty;
use crate::fairness::{Fairness, Tenant};
use crate::metrics::{CheckerSeries, Gap, Metrics, violation_labels};
use crate::outbox::Outbox;

/// Of each checker's changes of mode from one violation to the next.
const MODES_REMEMBERED: usize = 1024;

const UNFED_REMEMBERED: Duration = Duration::from_secs(300);

/// What runs checkers: a pod's stream, or a shard's aggregates.
pub trait Runner {
    fn start(&mut self, id: CheckerId, duty: &Duty, now: Time, sink: &mut dyn Sink);
    fn stop(&mut self, id: CheckerId, sink: &mut dyn Sink);
}

pub struct Roster {
    entries: BTreeMap<CheckerId, Entry>,
    next_id: usize,
    metrics: Arc<Metrics>,
    outbox: Arc<Outbox>,
    cases: Cases,
    pub fairness: Fairness,
}

struct Entry {
    /// For each mode that it has. The first takes all but the violations of a canary's keys.
    labels: Vec<(Duty, CheckerSeries)>,
    /// Not yet in the outbox.
    unreported: Counts,
    unproving: u64,
    /// When it was last kept from an event.
    unfed_at: Option<Time>,
    /// The mode of its violations, each from a serial on.
    modes: VecDeque<(u64, Mode)>,
    /// Apart, so that a run of gaps cannot keep a violation out of the log, nor a run of violations their withdrawal.
    trouble_log: Throttle,
    violation_log: Throttle,
    withdrawal_log: Throttle,
    samples: Throttle,
}

impl Entry {
    fn duty(&self) -> &Duty {
        &self.labels[0].0
    }
}

impl Roster {
    pub fn new(metrics: Arc<Metrics>, outbox: Arc<Outbox>, cases: Cases) -> Roster {
        Roster { entries: BTreeMap::new(), next_id: 0, metrics, outbox, cases, fairness: Fairness::default() }
    }

    /// Makes `duties` all that runs.
    pub fn assign(&mut self, duties: Vec<Duty>, runner: &mut dyn Runner, now: Time) {
        let identity = |duty: &Duty| (duty.id.clone(), duty.checked(), duty.checker.ingest.id.clone());
        let mut known: BTreeMap<_, _> = self.entries.iter().map(|(id, entry)| (identity(entry.duty()), *id)).collect();
        let duties: Vec<_> = duties.into_iter().map(|duty| (known.remove(&identity(&duty)), duty)).collect();
        known.values().for_each(|id| runner.stop(*id, self));
        self.flush();
        let mut replaced = Vec::new();
        for entry in known.values().filter_map(|id| self.entries.remove(id)) {
            info!(bundle = entry.duty().bundle, checker = entry.duty().checker.name(), "stopped");
            replaced.extend(entry.labels.into_iter().map(|(duty, _)| duty));
        }
        for (id, duty) in duties {
            let id = id.unwrap_or_else(|| self.new_id());
            replaced.extend(self.enrol(id, &duty));
            runner.start(id, &duty, now, self);
        }
        let running = self.entries.values().flat_map(|entry| &entry.labels).map(|(duty, _)| duty);
        replaced.iter().for_each(|gone| self.metrics.retire(gone, running.clone()));
        self.fairness.enrol(self.entries.iter().map(|(id, entry)| (*id, Tenant::of(entry.duty()))));
        self.metrics.checkers.set(self.entries.len() as i64);
        self.outbox.set_running(self.entries.values().map(|entry| entry.duty().id.clone()).collect());
    }

    /// For a runner that has none of them.
    pub fn reload_all(&mut self, runner: &mut dyn Runner, now: Time) {
        self.flush();
        let duties = std::mem::take(&mut self.entries).into_values().map(|entry| entry.duty().clone());
        self.assign(duties.collect(), runner, now);
    }

    /// The checkers have been run up to `reached`.
    pub fn tick(&mut self, reached: Time) {
        self.fairness.pass_time(reached, clock::now());
        self.flush();
    }

    fn flush(&mut self) {
        let now = clock::now();
        for entry in self.entries.values_mut() {
            if entry.unfed_at.take_if(|at| *at + UNFED_REMEMBERED < now).is_some() {
                self.outbox.amend_loaded(|loaded| _ = loaded.unfed.remove(&entry.duty().id));
            }
        }
        for entry in self.entries.values_mut().filter(|entry| entry.unproving > 0) {
            let passes = std::mem::take(&mut entry.unproving);
            self.outbox.add_unproving(&entry.duty().id, passes);
        }
        for entry in self.entries.values_mut().filter(|entry| entry.unreported != Counts::default()) {
            let counts = std::mem::take(&mut entry.unreported);
            self.outbox.add_checks(&entry.duty().id, counts);
        }
    }

    pub fn finish(mut self) -> JoinHandle<()> {
        self.flush();
        self.cases.finish()
    }

    fn new_id(&mut self) -> CheckerId {
        self.next_id += 1;
        CheckerId(self.next_id)
    }

    /// Gives what it was before under labels that it no longer has.
    fn enrol(&mut self, id: CheckerId, duty: &Duty) -> Vec<Duty> {
        let labels: Vec<_> = duty
            .in_each_mode()
            .map(|duty| (self.metrics.series(&duty), duty))
            .map(|(series, duty)| (duty, series))
            .collect();
        if self.entries.get(&id).is_none_or(|entry| entry.duty().mode != duty.mode) {
            let (checker, mode) = (duty.checker.name(), duty.mode.as_label());
            info!(bundle = duty.bundle, checker, revision = duty.revision, mode, "running");
        }
        let entry = self.entries.entry(id).or_insert_with(|| Entry {
            labels: Vec::new(),
            unreported: Counts::default(),
            unproving: 0,
            unfed_at: None,
            modes: VecDeque::new(),
            trouble_log: Throttle::new(5, Duration::from_secs(10)),
            violation_log: Throttle::new(20, Duration::from_secs(10)),
            withdrawal_log: Throttle::new(20, Duration::from_secs(10)),
            samples: Throttle::new(10, Duration::from_secs(1)),
        });
        let earlier = std::mem::replace(&mut entry.labels, labels).into_iter().map(|(duty, _)| duty);
        earlier
            .filter(|old| entry.labels.iter().all(|(new, _)| violation_labels(old) != violation_labels(new)))
            .collect()
    }
}

impl Sink for Roster {
    fn charge(&mut self, id: CheckerId, cost: u64) {
        self.fairness.charge(id, cost, clock::now);
    }

    fn is_suspended(&self, id: CheckerId) -> bool {
        self.fairness.is_suspended(id)
    }

    fn record(&mut self, id: CheckerId, report: Report) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let ((duty, series), mut counts) = (&entry.labels[0], Counts::default());
        let in_mode = |mode: Mode| entry.labels.iter().find(|(duty, _)| duty.mode == mode);
        let (bundle, checker) = (&duty.bundle, duty.checker.name());
        match report {
            Report::Passed { proving } => {
                counts.passed = 1;
                *(if proving { &mut entry.unreported.passed } else { &mut entry.unproving }) += 1;
            }
            Report::Inconclusive => {
                counts.inconclusive = 1;
                entry.unreported.inconclusive += 1;
            }
            Report::Error(error) => {
                counts.errors = 1;
                entry.unreported.errors += 1;
                if entry.trouble_log.allows(clock::now()) {
                    warn!(bundle, checker, "checker error: {}", printable(&error.to_string()));
                }
            }
            Report::Violation(case) => {
                let violation = &case.violation;
                let (duty, series) = in_mode(duty.mode_for(violation.bucket())).unwrap_or(&entry.labels[0]);
                series.add(Counts { violations: 1, ..counts });
                if entry.modes.back().is_none_or(|(_, mode)| *mode != duty.mode) {
                    entry.modes.drain(..entry.modes.len().saturating_sub(MODES_REMEMBERED));
                    entry.modes.push_back((violation.serial, duty.mode));
                }
                if entry.violation_log.allows(clock::now()) {
                    let (mode, serial) = (duty.mode.as_label(), violation.serial);
                    warn!(bundle, checker, mode, serial, "violation: {}", printable(&violation.message));
                }
                self.cases.file(duty, case, entry.samples.allows(clock::now()));
            }
            Report::Withdrawn { serial } => {
                counts.inconclusive = 1;
                let raised =
                    entry.modes.iter().rfind(|(first, _)| *first <= serial).map_or(duty.mode, |(_, mode)| *mode);
                in_mode(raised).iter().for_each(|(_, series)| series.withdraw());
                self.outbox.withdraw(&duty.id, raised);
                if entry.withdrawal_log.allows(clock::now()) {
                    warn!(bundle, checker, serial, "a violation is withdrawn: lost events may explain it");
                }
            }
            Report::Lost(loss) => {
                if loss == Loss::Unfed && entry.unfed_at.replace(clock::now()).is_none() {
                    self.outbox.amend_loaded(|loaded| _ = loaded.unfed.insert(duty.id.clone()));
                }
                let (gap, why) = match loss {
                    Loss::Eviction => (Gap::Eviction, "a key is evicted to save memory"),
                    Loss::UnknownKey => (Gap::UnknownKey, "a rule that sets state cannot tell an event's key"),
                    Loss::SearchBudget => {
                        (Gap::SearchBudget, "too many operations overlap on one key to try every order")
                    }
                    Loss::Unfed => {
                        (Gap::Unfed, "an event is kept from a checker with state, since its source is not `complete`")
                    }
                    Loss::Suspended => (Gap::Suspended, "it is suspended, since checking has fallen behind"),
                    Loss::TooLong => (Gap::TooLong, "an operation ran longer than events.maxDuration"),
                    Loss::EventAhead => (Gap::Dropped, "an event that ends in the future cannot be held until then"),
                };
                self.metrics.gap(gap);
                if entry.trouble_log.allows(clock::now()) {
                    warn!(bundle, checker, "{why}; this is a gap");
                }
            }
        }
        series.add(counts);
    }
}
