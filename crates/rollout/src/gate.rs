//! A confidence sequence for the rate of false positives.
//!
//! Say that `k` of `n` checks were false, and that a rate `p` would have given `x = n·p` on average. The likelihood of
//! `r·p` against that of `p` is `r^k · e^(x(1−r))`. Averaged over any fixed prior on `r < 1`, that is a supermartingale
//! whenever the true rate is `p` or more. By Ville's inequality it then reaches `1 / (1 − confidence)` with probability
//! at most `1 − confidence`, over all the looks that will ever be taken. The rates for which it has are ruled out.
//!
//! The upper bound takes `r` uniform on (0, 1). The lower bound takes `1/r` uniform on (0, 1).

use serde::Serialize;

/// Cutting a series short understates it, which only widens the bounds. It takes some 10^10 false positives.
const MAX_TERMS: u32 = 1_000_000;

/// Checks that ended in a pass, a violation or an error, and those of them that count against the checker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trial {
    pub checks: u64,
    pub false_positives: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// The rate is under the limit.
    Pass,
    Wait,
    /// The rate is over the limit.
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Assessment {
    pub decision: Decision,
    pub lower_bound: f64,
    pub upper_bound: f64,
    /// How many more clean checks would make it pass.
    pub checks_needed: u64,
}

/// `limit` and `confidence` must be above 0 and under 1.
pub fn assess(trial: Trial, limit: f64, confidence: f64) -> Assessment {
    let threshold = 1.0 / (1.0 - confidence);
    let n = trial.checks as f64;
    let k = trial.false_positives as f64;
    let most_expected = most_expected(k, threshold);
    let checks_needed = ((most_expected / limit) as u64).saturating_add(1).saturating_sub(trial.checks);
    let lower_bound = least_expected(k, threshold) / n.max(1.0);
    let decision = match checks_needed {
        0 => Decision::Pass,
        _ if lower_bound > limit => Decision::Fail,
        _ => Decision::Wait,
    };
    Assessment { decision, lower_bound, upper_bound: (most_expected / n).min(1.0), checks_needed }
}

/// How many checks it takes to pass, with this many false positives among them.
pub fn checks_to_pass(false_positives: u64, limit: f64, confidence: f64) -> u64 {
    assess(Trial { checks: 0, false_positives }, limit, confidence).checks_needed
}

/// The `x` above which `k` false positives are too few.
fn most_expected(k: f64, threshold: f64) -> f64 {
    // The integral is the sum over j ≥ 0 of x^j / ((k+1)(k+2)…(k+1+j)).
    let ruled_out = |x: f64| series_reaches(threshold, 1.0 / (k + 1.0), |j| x / (k + 1.0 + j));
    bisect(0.0, 2.0 * k + 200.0, ruled_out)
}

/// The `x` below which `k` false positives are too many. One alone rules out next to nothing.
fn least_expected(k: f64, threshold: f64) -> f64 {
    if k < 2.0 {
        return 0.0;
    }
    // The integral is the sum over 0 ≤ j ≤ k−2 of (k−2)(k−3)…(k−1−j) / x^(j+1).
    bisect(0.0, k, |x| !series_reaches(threshold, 1.0 / x, |j| (k - 1.0 - j).max(0.0) / x))
}

/// `ratio(j)` is term `j` over term `j − 1`.
fn series_reaches(threshold: f64, first: f64, ratio: impl Fn(f64) -> f64) -> bool {
    let mut sum = first;
    let mut term = first;
    for j in 1..MAX_TERMS {
        if sum >= threshold || term < sum * f64::EPSILON {
            break;
        }
        term *= ratio(j.into());
        sum += term;
    }
    sum >= threshold
}

/// Where `is_past` turns true.
fn bisect(mut low: f64, mut high: f64, is_past: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        if is_past(middle) { high = middle } else { low = middle }
    }
    high
}
