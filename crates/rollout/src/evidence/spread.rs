//! Whether a revision's passes are spread over its soak. One burst shows how a checker does at one moment only.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{Gate, NamespaceEvidence, Spread, capped_sum};

use crate::words::elapsed;

const PERIODS_PER_SOAK: u32 = 12;
/// A burst that is shorter than a period falls into this many at most.
const LEFT_OUT: usize = 2;

pub fn period(gate: &Gate) -> Duration {
    (gate.min_duration / PERIODS_PER_SOAK).max(Duration::from_secs(1))
}

pub fn record(evidence: &mut NamespaceEvidence, passed: u64, gate: &Gate, now: Timestamp) {
    if passed == 0 {
        return;
    }
    let spread = evidence.spread.get_or_insert_with(|| Spread { since: Time(now), passed: 0, busiest: Vec::new() });
    if elapsed(&spread.since, now) >= period(gate) {
        *spread = Spread { since: Time(now), passed: 0, busiest: busiest(spread) };
    }
    spread.passed = capped_sum(spread.passed, passed);
}

/// The passes outside the two busiest periods.
pub fn steady_passes(evidence: &NamespaceEvidence) -> u64 {
    evidence.spread.iter().flat_map(busiest).fold(evidence.checks.passed, u64::saturating_sub)
}

fn busiest(spread: &Spread) -> Vec<u64> {
    let mut periods = [&spread.busiest[..], &[spread.passed]].concat();
    periods.sort_by(|a, b| b.cmp(a));
    periods.truncate(LEFT_OUT);
    periods
}
