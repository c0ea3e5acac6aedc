//! Whether a revision is blind in a namespace. A detector of silent failures must not fail silently.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_crds::{
    BlindReason, Blindness, CheckerRolloutStatus, Counts, Gate, Health, Mode, Period, UsualSilence, capped_sum,
    inconclusive,
};

use crate::cluster::{Cluster, Coverage, LaggingSender};
use crate::evidence::evidence_in;
use crate::model::{Role, Rollout};
use crate::share::Share;
use crate::words::{elapsed, grouped};

/// Pods take this long to be replaced, and counts to be stored.
const MIN_GRACE_PERIOD: Duration = Duration::from_secs(60);
/// Checks have stopped when a silence is this many times the usual one.
const SILENCE_FACTOR: u32 = 3;
const USUAL_SILENCE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const CHECKS_PER_PERIOD: u64 = 100;
/// The first reads after a start are often inconclusive, and prove nothing.
const MIN_UNDECIDED: u64 = 10;
const MAX_NAMED_SENDERS: usize = 3;

struct HealthContext<'a> {
    gate: &'a Gate,
    coverage: Coverage,
    /// The revision has made checks somewhere, or somebody relies on it to page.
    expects_checks: bool,
    is_unfed: bool,
    /// The revision has state and no `scope`, and its workload has several pods.
    needs_scope: bool,
    senders_behind: &'a [LaggingSender],
}

fn total(checks: Counts) -> u64 {
    checks.by_label().into_iter().map(|(_, count)| count).fold(0, u64::saturating_add)
}

fn silence_limit(health: &Health, gate: &Gate) -> Duration {
    let usual_silence = health
        .usual_silence
        .as_ref()
        .map_or(Duration::ZERO, |usual_silence| Duration::from_secs(usual_silence.seconds));
    gate.quiet_period.max(MIN_GRACE_PERIOD).max(usual_silence.saturating_mul(SILENCE_FACTOR))
}

/// `new` has the checks of one step, and its time.
pub fn record_checks(health: &mut Health, new: Period, gate: &Gate) {
    let now = new.since.0;
    // The silence is capped, so that one outage teaches little, and a nightly job is learnt over some nights.
    let silence =
        health.silent_since.as_ref().map(|since| elapsed(since, now).min(silence_limit(health, gate)).as_secs());
    let usual_silence = UsualSilence { seconds: silence.unwrap_or_default(), at: Time(now) };
    if health
        .usual_silence
        .as_ref()
        .is_none_or(|known| known.seconds <= usual_silence.seconds || elapsed(&known.at, now) > USUAL_SILENCE_LIFETIME)
    {
        health.usual_silence = Some(usual_silence);
    }
    health.silent_since = Some(Time(now));
    let is_open = |period: &&mut Period| {
        elapsed(&period.since, now) < gate.quiet_period
            || total(period.checks).saturating_add(period.unproving) < CHECKS_PER_PERIOD
    };
    match health.recent.last_mut().filter(is_open) {
        Some(period) => {
            period.checks += new.checks;
            period.unproving = capped_sum(period.unproving, new.unproving);
            inconclusive::merge(&mut period.inconclusive, new.inconclusive);
        }
        None => {
            health.recent.drain(..health.recent.len().saturating_sub(1));
            health.recent.push(new);
        }
    }
}

impl Rollout<'_> {
    /// Looks for blindness wherever a revision is being judged, or is meant to page.
    pub(crate) fn update_health(&self, status: &mut CheckerRolloutStatus, cluster: &dyn Cluster, now: Timestamp) {
        if !cluster.is_settled() {
            return;
        }
        let mut watched = BTreeMap::<(Role, String), (Share, String, bool)>::new();
        for placed in self.placements(status, cluster) {
            let id = &placed.stage.id;
            let (share, stage, pages) = watched.entry((placed.role, id.namespace.clone())).or_default();
            *share = *share | placed.share;
            stage.clone_from(&id.name);
            *pages |= id.mode == Mode::Alerting;
        }
        for (role, revision) in [(Role::Newest, &mut status.newest), (Role::Incumbent, &mut status.incumbent)] {
            let Some(revision) = revision else { continue };
            let has_checked = revision.evidence.iter().any(|evidence| evidence.first_check_at.is_some());
            let mut updated = BTreeSet::new();
            for ((_, namespace), (share, stage, pages)) in watched.iter().filter(|((placed, _), _)| *placed == role) {
                if *pages || *namespace == revision.stage.namespace {
                    let gate = &self.plan.gate_of(stage);
                    let coverage = cluster.coverage(namespace, revision, *share);
                    let context = HealthContext {
                        gate,
                        coverage,
                        expects_checks: has_checked || *pages,
                        is_unfed: cluster.is_unfed(namespace, &revision.assignment),
                        needs_scope: revision.lacks_scope() && cluster.has_several_pods(namespace, revision),
                        senders_behind: cluster.senders_behind(namespace, &revision.assignment),
                    };
                    update_blindness(&mut evidence_in(revision, namespace).health, &context, now);
                    updated.insert(namespace);
                }
            }
            let others = revision.evidence.iter_mut().filter(|evidence| !updated.contains(&evidence.namespace));
            for evidence in others {
                clear_blindness(&mut evidence.health);
            }
        }
    }
}

fn update_blindness(health: &mut Health, context: &HealthContext, now: Timestamp) {
    health.silent_since.get_or_insert(Time(now));
    let is_low = context.coverage.ratio() < context.gate.min_coverage;
    health.uncovered_since = is_low.then(|| health.uncovered_since.take().unwrap_or(Time(now)));
    let found = unfed(context)
        .or_else(|| unscoped(context))
        .or_else(|| held_up(context))
        .or_else(|| uncovered(health, context, now))
        .or_else(|| stopped(health, context, now))
        .or_else(|| undecided(health));
    let found = found.or_else(|| unable_to_fail(health, context.gate, now));
    let since = health.blind.take().map_or(Time(now), |earlier| earlier.since);
    health.blind = found.map(|(reason, message)| Blindness { reason, since, message });
}

/// For a namespace in which the revision is no longer gated and does not page.
fn clear_blindness(health: &mut Health) {
    health.blind = None;
    health.uncovered_since = None;
}

fn unfed(context: &HealthContext) -> Option<(BlindReason, String)> {
    let why =
        "it has state, so it is not given spans or logs unless their source in spec.events.sources is `complete: true`";
    context.is_unfed.then(|| (BlindReason::Unfed, why.into()))
}

fn unscoped(context: &HealthContext) -> Option<(BlindReason, String)> {
    let why = "it has state and no scope, and there are several pods; add `scope: Pod` to the checker if each pod has \
               its own data, or `scope: Workload` if they share it";
    context.needs_scope.then(|| (BlindReason::NoScope, why.into()))
}

fn held_up(context: &HealthContext) -> Option<(BlindReason, String)> {
    let senders = Some(context.senders_behind).filter(|senders| !senders.is_empty())?;
    let mut names: Vec<_> = senders.iter().take(MAX_NAMED_SENDERS).map(LaggingSender::to_string).collect();
    names.extend((senders.len() > names.len()).then(|| format!("and {} more", senders.len() - MAX_NAMED_SENDERS)));
    let message =
        format!("its verdicts wait for a process that is frozen or starved, and has not vouched: {}", names.join(", "));
    Some((BlindReason::SenderBehind, message))
}

fn uncovered(health: &Health, context: &HealthContext, now: Timestamp) -> Option<(BlindReason, String)> {
    let has_lasted = elapsed(health.uncovered_since.as_ref()?, now) >= MIN_GRACE_PERIOD;
    has_lasted.then(|| (BlindReason::LowCoverage, context.coverage.shortfall(context.gate.min_coverage)))
}

fn stopped(health: &Health, context: &HealthContext, now: Timestamp) -> Option<(BlindReason, String)> {
    let since =
        health.silent_since.as_ref().filter(|since| elapsed(since, now) > silence_limit(health, context.gate))?;
    let message = format!("no check has come since {} (was an operation renamed?)", since.0);
    context.expects_checks.then_some((BlindReason::Stopped, message))
}

fn undecided(health: &Health) -> Option<(BlindReason, String)> {
    let mut recent = Counts::default();
    for period in &health.recent {
        recent += period.checks;
    }
    let undecided = recent.inconclusive.saturating_add(recent.errors);
    let all = total(recent);
    let reason = if recent.errors > recent.inconclusive { BlindReason::Errors } else { BlindReason::Inconclusive };
    let [all_text, inconclusive, errors] = [all, recent.inconclusive, recent.errors].map(grouped);
    let message = format!("of its last {all_text} checks, {errors} were errors and {inconclusive} were inconclusive");
    if undecided < MIN_UNDECIDED || undecided <= all / 10 {
        return None;
    }
    let commonest = health.recent_inconclusive().into_iter().next().filter(|_| reason == BlindReason::Inconclusive);
    let cause = commonest.map(|commonest| format!(", most often since {}", commonest.reason.explanation()));
    Some((reason, message + &cause.unwrap_or_default()))
}

/// A healthy application gives passes even while gaps leave the checker unable to fail.
/// One warm-up is too short to count.
fn unable_to_fail(health: &Health, gate: &Gate, now: Timestamp) -> Option<(BlindReason, String)> {
    let has_lasted = elapsed(&health.recent.first()?.since, now) >= gate.quiet_period.max(MIN_GRACE_PERIOD);
    let sum = |count: fn(&Period) -> u64| health.recent.iter().map(count).fold(0, u64::saturating_add);
    let unproving = sum(|period| period.unproving);
    let others = sum(|period| total(period.checks));
    let [unproving_text, all] = [unproving, unproving.saturating_add(others)].map(grouped);
    let message =
        format!("{unproving_text} of its last {all} checks could not have failed, because of gaps or warm-ups");
    (has_lasted && unproving >= MIN_UNDECIDED && unproving > others).then_some((BlindReason::Inconclusive, message))
}
