//! The gate's promises, by seeded simulation. `--nocapture` prints the figures.
#![cfg(test)]

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use telltale_rollout::gate::{Assessment, Decision, Trial, assess};

const LIMIT: f64 = 1e-4;

fn look(checks: u64, false_positives: u64) -> Assessment {
    assess(Trial { checks, false_positives }, LIMIT, 0.95)
}

/// The share of checkers with this true rate that are ever promoted, and that are ever failed, with a look after every
/// check, until 500 false positives.
///
/// Between two false positives a record only improves. So it is enough to know, for each count of them, the fewest
/// checks that pass and the most that fail.
fn simulate(rate: f64, runs: u32) -> (f64, f64) {
    let boundaries = |k: u64| {
        let passes_at = k + look(k, k).checks_needed;
        assert_eq!([look(passes_at - 1, k).decision, look(passes_at, k).decision], [Decision::Wait, Decision::Pass]);
        (passes_at as f64, look(passes_at, k).lower_bound * passes_at as f64 / LIMIT)
    };
    let boundaries: Vec<_> = (0..500).map(boundaries).collect();
    let mut random = StdRng::seed_from_u64(1);
    let (mut promoted, mut failed) = (0, 0);
    for _ in 0..runs {
        let (mut checks, mut ever_passed, mut ever_failed) = (0.0, false, false);
        for (passes_at, fails_below) in &boundaries {
            ever_failed |= checks < *fails_below;
            checks += ((1.0 - random.random::<f64>()).ln() / (-rate).ln_1p()).floor();
            ever_passed |= checks >= *passes_at;
            checks += 1.0;
        }
        promoted += u32::from(ever_passed);
        failed += u32::from(ever_failed);
    }
    (f64::from(promoted) / f64::from(runs), f64::from(failed) / f64::from(runs))
}

#[test]
fn a_checker_right_at_the_limit_is_promoted_at_most_5_percent_of_the_time() {
    let (promoted, failed) = simulate(LIMIT, 20_000);
    println!("at the limit: promoted {promoted}, failed {failed}");
    assert!((0.03..=0.05).contains(&promoted), "{promoted}");
    assert!(failed <= 0.05, "{failed}");
}

#[test]
fn a_checker_clear_of_the_limit_is_told_apart() {
    assert_eq!(simulate(LIMIT / 2.0, 200).0, 1.0);
    assert_eq!(simulate(LIMIT * 2.0, 200).1, 1.0);
}

#[test]
fn a_clean_checker_passes_within_1_6_times_the_fixed_sample_minimum() {
    let (needed, fixed_sample) = (look(0, 0).checks_needed, 0.05f64.ln() / (-LIMIT).ln_1p());
    println!("clean: {needed} checks, against {fixed_sample:.0} for one look");
    assert!(needed <= 48_000 && needed as f64 <= 1.6 * fixed_sample && needed as f64 > fixed_sample, "{needed}");
}

#[test]
fn no_traffic_means_wait() {
    let Assessment { decision, lower_bound, upper_bound, .. } = look(0, 0);
    assert_eq!((decision, lower_bound, upper_bound), (Decision::Wait, 0.0, 1.0));
}

#[test]
fn the_bounds_enclose_the_observed_rate_and_agree_with_the_decision() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..500 {
        let checks = 10f64.powf(random.random_range(0.0..13.0)) as u64;
        let false_positives = (checks as f64 * 10f64.powf(random.random_range(-9.0..0.0))).min(1e6) as u64;
        let (seen, observed) = (look(checks, false_positives), false_positives as f64 / checks as f64);
        assert!(seen.lower_bound <= observed && observed <= seen.upper_bound, "{checks} {false_positives} {seen:?}");
        assert_eq!(seen.decision == Decision::Pass, seen.upper_bound < LIMIT);
        assert_eq!(look(checks + seen.checks_needed, false_positives).decision, Decision::Pass);
    }
}
