//! One checker's inconclusive checks, by reason, rule and operation. Senders choose operations, so those are bounded.

use std::collections::BTreeMap;

use prometheus_client::metrics::counter::Counter;
use telltale_core::reason::Reason;
use telltale_core::text::printable;
use telltale_engine::Inconclusive;
use telltale_protocol::InconclusiveChecks;

use super::loaded_checker::LoadedChecker;
use super::metrics::{InconclusiveLabels, Metrics};

/// How many series a checker may have for operations that its rules do not name.
const MAX_UNNAMED_OPS: usize = 16;
const MAX_OP_BYTES: usize = 64;

#[derive(Default)]
pub struct InconclusiveCounts {
    by_op: BTreeMap<Inconclusive, Series>,
    /// By reason and rule, for the operations that have no series of their own.
    overflow: BTreeMap<(Reason, usize), Series>,
    unnamed_ops: usize,
}

struct Series {
    labels: InconclusiveLabels,
    counter: Counter,
    unreported: InconclusiveChecks,
}

impl InconclusiveCounts {
    pub fn add(&mut self, check: Inconclusive, loaded: &LoadedChecker, metrics: &Metrics) {
        let series = match self.by_op.get_mut(&check) {
            Some(series) => series,
            None => self.series_for_new(check, loaded, metrics),
        };
        series.counter.inc();
        series.unreported.count += 1;
    }

    fn series_for_new(&mut self, check: Inconclusive, loaded: &LoadedChecker, metrics: &Metrics) -> &mut Series {
        let rule = loaded.checker.rules.get(check.rule);
        let is_named = rule.and_then(|rule| rule.ops.as_ref()).is_some_and(|ops| ops.contains(&check.op));
        let new_series = |op: Option<String>| {
            let name = rule.and_then(|rule| rule.name.clone()).unwrap_or_else(|| format!("rules[{}]", check.rule));
            let unreported = InconclusiveChecks { reason: check.reason, rule: Some(name), op, count: 0 };
            let labels = InconclusiveLabels::new(loaded, &unreported);
            Series { counter: metrics.inconclusive_series(&labels), labels, unreported }
        };
        if is_named || self.unnamed_ops < MAX_UNNAMED_OPS && check.op.len() <= MAX_OP_BYTES {
            self.unnamed_ops += usize::from(!is_named);
            let series = new_series(Some(printable(&check.op)));
            self.by_op.entry(check).or_insert(series)
        } else {
            self.overflow.entry((check.reason, check.rule)).or_insert_with(|| new_series(None))
        }
    }

    /// The checks since the last call.
    pub fn take_unreported(&mut self) -> impl Iterator<Item = InconclusiveChecks> {
        let all = self.by_op.values_mut().chain(self.overflow.values_mut()).map(|series| &mut series.unreported);
        all.filter(|checks| checks.count > 0).map(|checks| {
            let count = std::mem::take(&mut checks.count);
            InconclusiveChecks { count, ..checks.clone() }
        })
    }

    pub fn labels(&self) -> impl Iterator<Item = &InconclusiveLabels> {
        self.by_op.values().chain(self.overflow.values()).map(|series| &series.labels)
    }
}
