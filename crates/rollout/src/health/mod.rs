//! Whether a revision is blind in a namespace. A detector of silent failures must not fail silently.

mod rules;
mod silence;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
pub use rules::record_activity;
use telltale_crds::{
    BlindReason, Blindness, CheckerRolloutStatus, Counts, Gate, Health, Mode, Period, RuleSpec, capped_sum,
    inconclusive,
};

use crate::cluster::{Cluster, Coverage, LaggingSender};
use crate::evidence::evidence_in;
use crate::model::{Role, Rollout, revisions_mut};
use crate::share::Share;
use crate::words::{elapsed, grouped, rule_name};

/// Pods take this long to be replaced, and counts to be stored.
const MIN_GRACE_PERIOD: Duration = Duration::from_secs(60);
const CHECKS_PER_PERIOD: u64 = 100;
/// The first reads after a start are often inconclusive, and prove nothing.
const MIN_UNDECIDED: u64 = 10;
/// A checker that decides one check in ten still sees, and still pages.
const BLIND_SHARE: f64 = 0.9;
/// An error is a fault in the checker, which may hide all of one rule's checks.
const ERROR_SHARE: f64 = 0.1;
const MAX_NAMED_SENDERS: usize = 3;

struct HealthContext<'a> {
    gate: &'a Gate,
    rules: &'a [RuleSpec],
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

fn recent_checks(health: &Health) -> u64 {
    health
        .recent
        .iter()
        .map(|period| total(period.checks).saturating_add(period.unproving))
        .fold(0, u64::saturating_add)
}

/// `new` has the checks of one step, and its time.
pub fn record_checks(health: &mut Health, new: Period, gate: &Gate) {
    let now = new.since.0;
    // The silence is capped, so that one outage teaches little, and a nightly job is learnt over some nights.
    let limit = silence::limit(health.usual_silence.as_ref(), gate);
    let capped = health.silent_since.as_ref().map(|since| elapsed(since, now).min(limit));
    silence::learn(&mut health.usual_silence, capped.unwrap_or_default(), now);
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
        for (role, revision) in revisions_mut(&mut status.newest, &mut status.incumbent) {
            let has_checked = revision.evidence.iter().any(|evidence| evidence.first_check_at.is_some());
            let mut updated = BTreeSet::new();
            for ((_, namespace), (share, stage, pages)) in watched.iter().filter(|((placed, _), _)| *placed == role) {
                if *pages || *namespace == revision.stage.namespace {
                    let gate = &self.plan.gate_of(stage);
                    let coverage = cluster.coverage(namespace, revision, *share);
                    let mut health = std::mem::take(&mut evidence_in(revision, namespace).health);
                    let context = HealthContext {
                        gate,
                        rules: revision.rules(),
                        coverage,
                        expects_checks: has_checked || *pages,
                        is_unfed: cluster.is_unfed(namespace, &revision.assignment),
                        needs_scope: revision.lacks_scope() && cluster.has_several_pods(namespace, revision),
                        senders_behind: cluster.senders_behind(namespace, &revision.assignment),
                    };
                    update_blindness(&mut health, &context, now);
                    evidence_in(revision, namespace).health = health;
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
    let Coverage { pods, sending, .. } = context.coverage;
    health.all_pods_have_sent |= pods > 1 && sending == pods;
    let is_low = context.coverage.ratio() < context.gate.min_coverage;
    health.uncovered_since = is_low.then(|| health.uncovered_since.take().unwrap_or(Time(now)));
    let found = unfed(context)
        .or_else(|| unscoped(context))
        .or_else(|| held_up(context))
        .or_else(|| uncovered(health, context, now))
        .or_else(|| stopped(health, context, now))
        .or_else(|| rule_stopped(health, context))
        .or_else(|| undecided(health, context.gate, now))
        .or_else(|| rule_undecided(health, context, now));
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
    let limit = silence::limit(health.usual_silence.as_ref(), context.gate);
    let since = health.silent_since.as_ref().filter(|since| elapsed(since, now) > limit)?;
    let message = format!("no check has come since {} (was an operation renamed?)", since.0);
    context.expects_checks.then_some((BlindReason::Stopped, message))
}

fn rule_stopped(health: &Health, context: &HealthContext) -> Option<(BlindReason, String)> {
    let traffic = rules::stopped(health, context.gate)?;
    let rule = rule_name(context.rules, traffic.rule as usize);
    let message = format!("no event has reached {rule} since {} (was an operation renamed?)", traffic.last_at.0);
    Some((BlindReason::Stopped, message))
}

fn rule_undecided(health: &Health, context: &HealthContext, now: Timestamp) -> Option<(BlindReason, String)> {
    let traffic = rules::undecided(health, context.gate, now)?;
    let rule = rule_name(context.rules, traffic.rule as usize);
    let message = format!("the last {} checks of {rule} were all inconclusive", grouped(traffic.undecided));
    Some((BlindReason::Inconclusive, message))
}

fn undecided(health: &Health, gate: &Gate, now: Timestamp) -> Option<(BlindReason, String)> {
    let mut recent = Counts::default();
    let mut unproving = 0;
    for period in &health.recent {
        recent += period.checks;
        unproving = capped_sum(unproving, period.unproving);
    }
    let all = recent_checks(health);
    let is_over = |count: u64, share: f64| count >= MIN_UNDECIDED && count as f64 > share * all as f64;
    let undecided = recent.inconclusive.saturating_add(recent.errors);
    // A healthy application gives passes even while gaps leave the checker unable to fail. One warm-up is too short.
    let has_lasted = elapsed(&health.recent.first()?.since, now) >= gate.quiet_period.max(MIN_GRACE_PERIOD);
    let [all_text, inconclusive, errors] = [all, recent.inconclusive, recent.errors].map(grouped);
    let figures = format!("of its last {all_text} checks, {errors} were errors and {inconclusive} were inconclusive");
    if is_over(recent.errors, ERROR_SHARE) {
        Some((BlindReason::Errors, figures))
    } else if is_over(undecided, BLIND_SHARE) {
        let commonest = health.recent_inconclusive().into_iter().next();
        let cause = commonest.map(|commonest| format!(", most often since {}", commonest.reason.explanation()));
        Some((BlindReason::Inconclusive, figures + &cause.unwrap_or_default()))
    } else if has_lasted && is_over(undecided.saturating_add(unproving), BLIND_SHARE) {
        let count = grouped(undecided.saturating_add(unproving));
        let message =
            format!("{count} of its last {all_text} checks could not have failed, because of gaps or warm-ups");
        Some((BlindReason::Inconclusive, message))
    } else {
        None
    }
}
