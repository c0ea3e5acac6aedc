//! The sidecar's metrics. Label values come from bundles and from this file, never from events.

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};
use telltale_core::counts::Counts;
use telltale_core::event::Rejection;
use telltale_core::spec::SourceKind;

use crate::duty::Duty;

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Http,
    Socket,
    /// In the aggregator.
    Sidecar,
    Spans,
    Logs,
    File,
}

#[derive(Clone, Copy, Debug)]
pub enum Dropped {
    Malformed,
    TooLarge,
    InTheFuture,
    QueueFull,
    Resend,
    NotRelayed,
    NoChecker,
}

#[derive(Clone, Copy, Debug)]
pub enum Gap {
    Dropped,
    Seq,
    Late,
    Connection,
    Eviction,
    UnknownKey,
    Restart,
    Stall,
    Bug,
    SearchBudget,
    TooLong,
    Feed,
    Departure,
    Unfed,
    File,
    Suspended,
}

impl From<SourceKind> for Source {
    fn from(kind: SourceKind) -> Source {
        match kind {
            SourceKind::Spans => Source::Spans,
            SourceKind::Logs => Source::Logs,
            SourceKind::File => Source::File,
        }
    }
}

impl Source {
    pub fn as_label(self) -> &'static str {
        SOURCES[self as usize]
    }
}

impl From<&Rejection> for Dropped {
    fn from(rejection: &Rejection) -> Dropped {
        match rejection {
            Rejection::TooLarge => Dropped::TooLarge,
            Rejection::Malformed(_) => Dropped::Malformed,
            Rejection::InTheFuture(_) => Dropped::InTheFuture,
        }
    }
}

// In the order of the variants.
const SOURCES: [&str; 6] = ["http", "socket", "sidecar", "spans", "logs", "file"];
const DROPS: [&str; 7] =
    ["malformed", "too_large", "in_the_future", "queue_full", "resend", "not_relayed", "no_checker"];
const GAPS: [&str; 16] = [
    "dropped",
    "seq",
    "late",
    "connection",
    "eviction",
    "unknown_key",
    "restart",
    "stall",
    "bug",
    "search_budget",
    "too_long",
    "feed",
    "departure",
    "unfed",
    "file",
    "suspended",
];

const VIOLATION_LABELS: [&str; 5] = ["bundle", "bundle_namespace", "checker", "mode", "severity"];

pub struct Metrics {
    registry: Registry,
    events: [IntCounter; SOURCES.len()],
    dropped: [IntCounter; DROPS.len()],
    gaps: [IntCounter; GAPS.len()],
    checks: IntCounterVec,
    violations: IntCounterVec,
    withdrawn: IntCounterVec,
    pub spans_throttled: IntCounter,
    pub span_exports_failed: IntCounter,
    pub forwards_failed: IntCounter,
    pub checkers: IntGauge,
    pub current: IntGauge,
}

/// The series of one checker in one mode.
pub struct CheckerSeries {
    /// In the order of `Counts::by_label`.
    checks: [IntCounter; 4],
    violations: IntCounter,
    withdrawn: IntCounter,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Metrics> {
        let registry = Registry::new();
        let counters = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let counter = |name: &str, help: &str| register(&registry, IntCounter::new(name, help));
        let gauge = |name: &str, help: &str| register(&registry, IntGauge::new(name, help));
        let events = counters("telltale_events_total", "Events received, including those then dropped.", &["source"])?;
        let dropped = counters("telltale_events_dropped_total", "Events that reached no checker.", &["reason"])?;
        let gaps = counters("telltale_gaps_total", "Losses that made checkers doubt their state.", &["cause"])?;
        Ok(Metrics {
            events: SOURCES.map(|label| events.with_label_values(&[label])),
            dropped: DROPS.map(|label| dropped.with_label_values(&[label])),
            gaps: GAPS.map(|label| gaps.with_label_values(&[label])),
            checks: counters(
                "telltale_checks_total",
                "Checks, by verdict.",
                &["bundle", "bundle_namespace", "mode", "verdict"],
            )?,
            violations: counters("telltale_violations_total", "Checks that failed.", &VIOLATION_LABELS)?,
            withdrawn: counters(
                "telltale_violations_withdrawn_total",
                "Violations that lost events may explain.",
                &VIOLATION_LABELS,
            )?,
            spans_throttled: counter("telltale_spans_throttled_total", "Violations that got no span.")?,
            span_exports_failed: counter("telltale_span_exports_failed_total", "OTLP requests that failed.")?,
            forwards_failed: counter(
                "telltale_otlp_forwards_failed_total",
                "OTLP requests that did not reach the application's collector.",
            )?,
            checkers: gauge("telltale_checkers_loaded", "Checkers that are running.")?,
            current: gauge(
                "telltale_checkers_current",
                "1 while the operator is linked, or the bundle file is valid.",
            )?,
            registry,
        })
    }

    pub fn received(&self, source: Source, events: u64) {
        self.events[source as usize].inc_by(events);
    }

    pub fn dropped(&self, reason: Dropped, events: u64) {
        self.dropped[reason as usize].inc_by(events);
    }

    pub fn gap(&self, cause: Gap) {
        self.gaps[cause as usize].inc();
    }

    /// Makes them, at zero, so that `increase()` sees the first violation.
    pub fn series(&self, duty: &Duty) -> CheckerSeries {
        let checks = |(verdict, _)| {
            self.checks.with_label_values(&[&duty.bundle, &duty.bundle_namespace, duty.mode.as_label(), verdict])
        };
        CheckerSeries {
            checks: Counts::default().by_label().map(checks),
            violations: self.violations.with_label_values(&violation_labels(duty)),
            withdrawn: self.withdrawn.with_label_values(&violation_labels(duty)),
        }
    }

    /// Removes the series of `gone` that none of `running` shares.
    pub fn retire<'a>(&self, gone: &Duty, running: impl Iterator<Item = &'a Duty> + Clone) {
        let labels = violation_labels(gone);
        if !running.clone().any(|duty| violation_labels(duty) == labels) {
            drop((self.violations.remove_label_values(&labels), self.withdrawn.remove_label_values(&labels)));
        }
        let [bundle, namespace, _, mode, _] = labels;
        if !running
            .into_iter()
            .any(|duty| (&*duty.bundle, &*duty.bundle_namespace, duty.mode) == (bundle, namespace, gone.mode))
        {
            for (verdict, _) in Counts::default().by_label() {
                drop(self.checks.remove_label_values(&[bundle, namespace, mode, verdict]));
            }
        }
    }

    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

impl CheckerSeries {
    pub fn withdraw(&self) {
        self.withdrawn.inc();
    }

    pub fn add(&self, counts: Counts) {
        let by_verdict = self.checks.iter().zip(counts.by_label().map(|(_, count)| count));
        let all = by_verdict.chain([(&self.violations, counts.violations)]);
        all.filter(|(_, count)| *count > 0).for_each(|(counter, count)| counter.inc_by(count));
    }
}

pub fn violation_labels(duty: &Duty) -> [&str; 5] {
    [&duty.bundle, &duty.bundle_namespace, duty.checker.name(), duty.mode.as_label(), duty.severity().as_label()]
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> prometheus::Result<C> {
    let collector = made?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
