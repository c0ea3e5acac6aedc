//! Whether a revision can still see, in one namespace. A detector of silent failures must not fail silently.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{
    BlindReason, Blindness, CheckerRolloutStatus, Counts, Gate, Health, Mode, Period, UsualSilence, capped_sum,
};

use crate::cluster::{Cluster, Coverage};
use crate::evidence::evidence_in;
use crate::machine::{Role, Rollout};
use crate::share::Share;
use crate::words::{elapsed, grouped};

/// Pods take this long to be replaced, and counts to be stored.
const LEAST_PATIENCE: Duration = Duration::from_secs(60);
/// Checks have stopped when a silence is this many times the usual one.
const LULLS: u32 = 3;
const LULL_REMEMBERED: Duration = Duration::from_secs(7 * 24 * 3600);
const CHECKS_PER_PERIOD: u64 = 100;
/// The first reads after a start are often inconclusive, and prove nothing.
const LEAST_UNDECIDED: u64 = 10;

struct Outlook<'a> {
    gate: &'a Gate,
    coverage: Coverage,
    /// It has made checks somewhere, or somebody relies on it to page.
    expects_checks: bool,
    is_unfed: bool,
}

fn total(checks: Counts) -> u64 {
    checks.by_label().into_iter().map(|(_, count)| count).fold(0, u64::saturating_add)
}

fn patience(sight: &Health, gate: &Gate) -> Duration {
    let usual_silence =
        sight.usual_silence.as_ref().map_or(Duration::ZERO, |usual_silence| Duration::from_secs(usual_silence.seconds));
    gate.quiet_period.max(LEAST_PATIENCE).max(usual_silence.saturating_mul(LULLS))
}

pub fn note_checks(sight: &mut Health, checks: Counts, unproving: u64, gate: &Gate, now: Timestamp) {
    // Capped, so that one outage teaches little, and a nightly job is learnt over some nights.
    let silence = sight.silent_since.as_ref().map(|since| elapsed(since, now).min(patience(sight, gate)).as_secs());
    let usual_silence = UsualSilence { seconds: silence.unwrap_or_default(), at: Time(now) };
    if sight
        .usual_silence
        .as_ref()
        .is_none_or(|known| known.seconds <= usual_silence.seconds || elapsed(&known.at, now) > LULL_REMEMBERED)
    {
        sight.usual_silence = Some(usual_silence);
    }
    sight.silent_since = Some(Time(now));
    let is_open = |period: &&mut Period| {
        elapsed(&period.since, now) < gate.quiet_period
            || total(period.checks).saturating_add(period.unproving) < CHECKS_PER_PERIOD
    };
    match sight.recent.last_mut().filter(is_open) {
        Some(period) => {
            period.checks += checks;
            period.unproving = capped_sum(period.unproving, unproving);
        }
        None => {
            sight.recent.drain(..sight.recent.len().saturating_sub(1));
            sight.recent.push(Period { since: Time(now), checks, unproving });
        }
    }
}

impl Rollout<'_> {
    /// Looks for blindness wherever a revision is being judged, or is meant to page.
    pub(crate) fn watch(&self, status: &mut CheckerRolloutStatus, cluster: &dyn Cluster, now: Timestamp) {
        if !cluster.is_settled() {
            return;
        }
        let mut watched = BTreeMap::<(Role, String), (Share, String, bool)>::new();
        for placed in self.placements(status, cluster) {
            let id = &placed.stage.id;
            let (share, stage, pages) = watched.entry((placed.role, id.namespace.clone())).or_default();
            (*share, *stage, *pages) = (*share | placed.share, id.name.clone(), *pages || id.mode == Mode::Alerting);
        }
        for (role, revision) in [(Role::Newest, &mut status.newest), (Role::Incumbent, &mut status.incumbent)] {
            let Some(revision) = revision else { continue };
            let has_checked = revision.evidence.iter().any(|evidence| evidence.first_check_at.is_some());
            let mut judged = BTreeSet::new();
            for ((_, namespace), (share, stage, pages)) in watched.iter().filter(|((placed, _), _)| *placed == role) {
                if *pages || *namespace == revision.stage.namespace {
                    let (gate, coverage) = (&self.plan.gate_of(stage), cluster.coverage(namespace, revision, *share));
                    let outlook = Outlook {
                        gate,
                        coverage,
                        expects_checks: has_checked || *pages,
                        is_unfed: cluster.is_unfed(namespace, &revision.assignment),
                    };
                    judge(&mut evidence_in(revision, namespace).health, &outlook, now);
                    judged.insert(namespace);
                }
            }
            let others = revision.evidence.iter_mut().filter(|evidence| !judged.contains(&evidence.namespace));
            others.for_each(|evidence| stop_watching(&mut evidence.health));
        }
    }
}

fn judge(sight: &mut Health, outlook: &Outlook, now: Timestamp) {
    sight.silent_since.get_or_insert(Time(now));
    let is_low = outlook.coverage.ratio() < outlook.gate.min_coverage;
    sight.uncovered_since = is_low.then(|| sight.uncovered_since.take().unwrap_or(Time(now)));
    let found = unfed(outlook)
        .or_else(|| uncovered(sight, outlook, now))
        .or_else(|| stopped(sight, outlook, now))
        .or_else(|| undecided(sight));
    let found = found.or_else(|| powerless(sight, outlook.gate, now));
    let since = sight.blind.take().map_or(Time(now), |earlier| earlier.since);
    sight.blind = found.map(|(reason, message)| Blindness { reason, since, message });
}

/// For a namespace where nobody depends on it any more.
fn stop_watching(sight: &mut Health) {
    (sight.blind, sight.uncovered_since) = (None, None);
}

fn unfed(outlook: &Outlook) -> Option<(BlindReason, String)> {
    let why =
        "it has state, so it is not given spans or logs unless their source in spec.events.sources is `complete: true`";
    outlook.is_unfed.then(|| (BlindReason::Unfed, why.into()))
}

fn uncovered(sight: &Health, outlook: &Outlook, now: Timestamp) -> Option<(BlindReason, String)> {
    let has_lasted = elapsed(sight.uncovered_since.as_ref()?, now) >= LEAST_PATIENCE;
    has_lasted.then(|| (BlindReason::LowCoverage, outlook.coverage.shortfall(outlook.gate.min_coverage)))
}

fn stopped(sight: &Health, outlook: &Outlook, now: Timestamp) -> Option<(BlindReason, String)> {
    let since = sight.silent_since.as_ref().filter(|since| elapsed(since, now) > patience(sight, outlook.gate))?;
    let message = format!("no check has come since {} (was an operation renamed?)", since.0);
    outlook.expects_checks.then_some((BlindReason::Stopped, message))
}

fn undecided(sight: &Health) -> Option<(BlindReason, String)> {
    let mut recent = Counts::default();
    sight.recent.iter().for_each(|period| recent += period.checks);
    let (undecided, all) = (recent.inconclusive.saturating_add(recent.errors), total(recent));
    let reason = if recent.errors > recent.inconclusive { BlindReason::Errors } else { BlindReason::Inconclusive };
    let [all_said, inconclusive, errors] = [all, recent.inconclusive, recent.errors].map(grouped);
    let message = format!("of its last {all_said} checks, {inconclusive} were inconclusive and {errors} were errors");
    (undecided >= LEAST_UNDECIDED && undecided > all / 10).then_some((reason, message))
}

/// A healthy application gives passes, even while gaps leave the checker unable to fail. One warm-up is not that.
fn powerless(sight: &Health, gate: &Gate, now: Timestamp) -> Option<(BlindReason, String)> {
    let has_lasted = elapsed(&sight.recent.first()?.since, now) >= gate.quiet_period.max(LEAST_PATIENCE);
    let sum = |count: fn(&Period) -> u64| sight.recent.iter().map(count).fold(0, u64::saturating_add);
    let (unproving, others) = (sum(|period| period.unproving), sum(|period| total(period.checks)));
    let [unproving_said, all] = [unproving, unproving.saturating_add(others)].map(grouped);
    let message =
        format!("{unproving_said} of its last {all} checks could not have failed, because of gaps or warm-ups");
    (has_lasted && unproving >= LEAST_UNDECIDED && unproving > others).then_some((BlindReason::Inconclusive, message))
}
