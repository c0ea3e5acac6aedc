//! Whether one rule is blind, while the checker's other rules see.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use telltale_core::event::RESERVED_PREFIX;
use telltale_crds::{Gate, Health, Outcome, RevisionStatus, RuleSpec, RuleTraffic, capped_sum};
use telltale_protocol::Activity;

use super::silence::{SILENCE_FACTOR, learn, limit};
use crate::evidence::evidence_in;
use crate::words::elapsed;

/// Fewer events, or fewer inconclusive checks, say nothing of a rule.
const MIN_TELLING: u64 = 100;
const MAX_WATCHED_RULES: usize = 64;

pub fn record_activity(
    revision: &mut RevisionStatus,
    namespace: &str,
    activity: &Activity,
    gate: &Gate,
    now: Timestamp,
) {
    let by_rule = (0..).zip(revision.rules()).zip(&activity.rules);
    let reached = by_rule.filter(|((_, rule), events)| **events > 0 && is_regular(rule));
    let reached: Vec<u32> = reached.map(|((index, _), _)| index).collect();
    let rules = &mut evidence_in(revision, namespace).health.rules;
    for rule in reached {
        if rules.len() < MAX_WATCHED_RULES && rules.iter().all(|traffic| traffic.rule != rule) {
            rules.push(RuleTraffic::new(rule, Time(now)));
        }
    }
    for traffic in rules {
        let rule = traffic.rule as usize;
        if let Some(&events @ 1..) = activity.rules.get(rule) {
            record_events(traffic, events, gate, now);
        }
        if activity.decided.contains(&rule) {
            traffic.undecided = 0;
            traffic.undecided_since = None;
        } else if let Some(&checks @ 1..) = activity.undecided.get(rule) {
            traffic.undecided = capped_sum(traffic.undecided, checks);
            traffic.undecided_since.get_or_insert(Time(now));
        }
    }
}

fn record_events(traffic: &mut RuleTraffic, events: u64, gate: &Gate, now: Timestamp) {
    let silence = elapsed(&traffic.last_at, now);
    let usual = limit(traffic.usual_silence.as_ref(), gate);
    // A silence is capped, so that one outage teaches little. One that was given up on must not be reported again.
    let learnt = if silence > expected_for(traffic, gate) { silence } else { silence.min(usual) };
    learn(&mut traffic.usual_silence, learnt, now);
    if silence <= usual {
        traffic.busy_seconds = capped_sum(traffic.busy_seconds, silence.as_secs());
    }
    traffic.events = traffic.events.saturating_add(events).min(MIN_TELLING);
    traffic.last_at = Time(now);
}

/// An end to failures, or to processes that exit, is good news.
fn is_regular(rule: &RuleSpec) -> bool {
    rule.outcomes.as_ref().is_none_or(|outcomes| outcomes.contains(&Outcome::Ok))
        && rule.ops.as_ref().is_none_or(|ops| ops.iter().any(|op| !op.starts_with(RESERVED_PREFIX)))
}

/// A rule is missed for as long as it had been busy. So one migration does not leave its checker blind for good.
fn expected_for(traffic: &RuleTraffic, gate: &Gate) -> Duration {
    Duration::from_secs(traffic.busy_seconds).max(limit(None, gate).saturating_mul(SILENCE_FACTOR))
}

/// A rule that gets no more events, while checks go on.
pub fn stopped<'a>(health: &'a Health, gate: &Gate) -> Option<&'a RuleTraffic> {
    let last_check = health.silent_since.as_ref()?.0;
    health.rules.iter().filter(|traffic| traffic.events >= MIN_TELLING).find(|traffic| {
        let silence = elapsed(&traffic.last_at, last_check);
        let usual = limit(traffic.usual_silence.as_ref(), gate).max(limit(health.usual_silence.as_ref(), gate));
        usual < silence && silence <= expected_for(traffic, gate)
    })
}

/// A rule that still gets events, and has long had nothing but inconclusive checks. One warm-up is too short.
pub fn undecided<'a>(health: &'a Health, gate: &Gate, now: Timestamp) -> Option<&'a RuleTraffic> {
    health.rules.iter().filter(|traffic| traffic.undecided >= MIN_TELLING).find(|traffic| {
        let has_lasted = |since: &Time| elapsed(since, traffic.last_at.0) >= limit(None, gate);
        traffic.undecided_since.as_ref().is_some_and(has_lasted)
            && elapsed(&traffic.last_at, now) <= expected_for(traffic, gate)
    })
}
