//! The operator's metrics, and its probes. Each scrape shows the controller's last tick, so no series outlives its
//! checker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Checks,
    UpperBound,
    Limit,
    Stage,
    FindingsOpen,
    FindingsUnreviewed,
    Coverage,
    Blind,
    Quarantined,
    Linked,
    Leader,
    CertificateExpiry,
    WatchFailures,
    EventsDropped,
}

impl Family {
    fn describe(self) -> (Opts, &'static [&'static str]) {
        let (name, help, labels): (_, _, &[_]) = match self {
            Family::Checks => (
                "telltale_checker_checks_total",
                "Checks taken as evidence, by verdict.",
                &["bundle", "bundle_namespace", "checker", "stage", "role", "verdict"],
            ),
            Family::UpperBound => (
                "telltale_false_positive_rate_upper_bound",
                "The upper confidence bound of false positives per check.",
                &["bundle", "bundle_namespace", "checker", "stage", "role"],
            ),
            Family::FindingsOpen => (
                "telltale_findings_open",
                "Findings that are open.",
                &["bundle", "bundle_namespace", "checker", "workload_namespace", "mode", "severity"],
            ),
            Family::Limit => (
                "telltale_false_positive_rate_limit",
                "What the bound must get under to leave a stage.",
                &["bundle", "bundle_namespace", "checker", "stage", "role"],
            ),
            Family::Stage => (
                "telltale_checker_stage",
                "1 for the furthest stage that a revision has entered.",
                &["bundle", "bundle_namespace", "checker", "stage", "role", "mode"],
            ),
            Family::FindingsUnreviewed => (
                "telltale_findings_unreviewed",
                "Findings that count against a running revision until they get a verdict.",
                &["bundle", "bundle_namespace", "checker", "workload_namespace"],
            ),
            Family::CertificateExpiry => (
                "telltale_certificate_expiry_timestamp_seconds",
                "When a certificate that is in use expires.",
                &["certificate"],
            ),
            Family::Coverage => (
                "telltale_coverage_ratio",
                "The share of a stage's running pods whose sidecar reports.",
                &["bundle", "bundle_namespace", "stage"],
            ),
            Family::Blind => (
                "telltale_checker_blind",
                "1 while a checker cannot see in a stage.",
                &["bundle", "bundle_namespace", "checker", "stage", "role", "mode"],
            ),
            Family::Quarantined => (
                "telltale_checker_quarantined",
                "1 while a checker may run in Shadow only.",
                &["bundle", "bundle_namespace", "checker", "role"],
            ),
            Family::WatchFailures => {
                ("telltale_operator_watch_failures_total", "Lists and watches that failed.", &["resource"])
            }
            Family::EventsDropped => {
                ("telltale_operator_events_dropped_total", "Kubernetes Events that are only in the log.", &[])
            }
            Family::Leader => ("telltale_operator_leader", "1 on the replica that leads.", &[]),
            Family::Linked => ("telltale_sidecars_linked", "Sidecars that are linked to the operator.", &[]),
        };
        (Opts::new(name, help), labels)
    }
}

/// Readings with the same labels add up.
#[derive(Debug)]
pub struct Reading {
    family: Family,
    labels: Vec<String>,
    value: f64,
}

impl Reading {
    /// `labels` are in the order of the family's description.
    pub fn new(family: Family, labels: &[&str], value: f64) -> Reading {
        Reading { family, labels: labels.iter().map(|label| (*label).into()).collect(), value }
    }
}

#[derive(Default)]
pub struct Exposition {
    /// A standby has none.
    readings: Mutex<Arc<Vec<Reading>>>,
    expiries: Mutex<BTreeMap<&'static str, Timestamp>>,
    /// Of this replica, whether it leads or not.
    counters: Mutex<BTreeMap<(Family, Vec<String>), u64>>,
    is_ready: AtomicBool,
    is_leading: AtomicBool,
}

impl Exposition {
    pub fn replace(&self, readings: Vec<Reading>) {
        *self.readings.lock() = Arc::new(readings);
    }

    /// One whose date cannot be read counts as expired, so that somebody looks.
    pub fn set_expiry(&self, certificate: &'static str, at: Option<Timestamp>) {
        self.expiries.lock().insert(certificate, at.unwrap_or_default());
    }

    /// Counting zero makes the series, so that `increase()` sees its first rise.
    pub fn count(&self, family: Family, labels: &[&str], more: u64) {
        *self.counters.lock().entry((family, labels.iter().map(|label| (*label).into()).collect())).or_default() +=
            more;
    }

    /// It answers webhooks.
    pub fn set_ready(&self) {
        self.is_ready.store(true, Ordering::Relaxed);
    }

    pub fn set_leading(&self, is_leading: bool) {
        self.is_leading.store(is_leading, Ordering::Relaxed);
    }

    pub fn render(&self) -> prometheus::Result<String> {
        let (registry, all) = (Registry::new(), self.readings.lock().clone());
        let leader = Reading::new(Family::Leader, &[], self.is_leading.load(Ordering::Relaxed).into());
        let expiry =
            |(name, at): (&&str, &Timestamp)| Reading::new(Family::CertificateExpiry, &[name], at.as_second() as f64);
        let mut own: Vec<_> = self.expiries.lock().iter().map(expiry).chain([leader]).collect();
        let counters = self.counters.lock().clone();
        own.extend(counters.into_iter().map(|((family, labels), count)| Reading {
            family,
            labels,
            value: count as f64,
        }));
        for family in all.iter().chain(&own).map(|reading| reading.family).collect::<BTreeSet<_>>() {
            let (opts, labels) = family.describe();
            let mut readings = all.iter().chain(&own).filter(|reading| reading.family == family);
            if opts.name.ends_with("_total") {
                let counters = CounterVec::new(opts, labels)?;
                readings
                    .try_for_each(|r| counters.get_metric_with_label_values(&r.labels).map(|c| c.inc_by(r.value)))?;
                registry.register(Box::new(counters))?;
            } else {
                let gauges = GaugeVec::new(opts, labels)?;
                readings.try_for_each(|r| gauges.get_metric_with_label_values(&r.labels).map(|g| g.add(r.value)))?;
                registry.register(Box::new(gauges))?;
            }
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}

pub fn routes(exposition: Arc<Exposition>) -> Router {
    let probed = exposition.clone();
    let metrics = move || {
        std::future::ready(match exposition.render() {
            Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        })
    };
    let ready = move || {
        std::future::ready(if probed.is_ready.load(Ordering::Relaxed) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        })
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(async || "ok")).route("/readyz", get(ready))
}
