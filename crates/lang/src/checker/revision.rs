//! A checker's revision: a hash of all that decides its verdicts.
//!
//! Evidence is stored under it, so it must never change for a checker that has not. A field that has its default is
//! left out, which lets later versions add fields. Prose is left out too.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value as Json, json};
use telltale_core::spec::{OnUnknown, Order, Outcome, RuleSpec, Selector, digest};
use telltale_core::time::parse_duration;

use super::compile::DEFAULT_WARMUP;
use super::{Checker, Recovery, Timing};

pub fn revision(checker: &Checker, selector: &Selector) -> String {
    let spec = &checker.program.checker;
    let params = checker.deciding_params.iter().map(|name| (name, expression(checker.program.params.get(name))));
    let functions = checker
        .deciding_functions
        .iter()
        .map(|(signature, body)| (signature.split_whitespace().collect(), body.trim()));
    let retain = spec.retain.iter().map(|(name, text)| (name, duration(Some(text))));
    let warmup = match checker.recovery {
        Recovery::Reset { warmup } => Some(warmup),
        Recovery::Doubt | Recovery::Keep => None,
    };
    let linearizable = checker.is_linearizable();
    let workload = checker.program.spans_pods();
    let timing = |used: bool, of: fn(Timing) -> Duration| {
        (used && of(checker.timing) != of(Timing::DEFAULT)).then(|| nanos(of(checker.timing)))
    };
    let material = json!({
        "selector": selector.requirements(),
        "params": params.collect::<BTreeMap<_, _>>(),
        "functions": functions.collect::<BTreeMap<String, _>>(),
        "ingest": Some(&*checker.ingest.id).filter(|id| !id.is_empty()),
        "workload": workload.then_some(true),
        "linearizable": linearizable.then_some(true),
        "reported": (spec.order == Some(Order::Reported)).then_some(true),
        "maxDelay": timing(true, |timing| timing.max_delay),
        "maxDuration": timing(linearizable, |timing| timing.max_duration),
        "maxUnknown": timing(linearizable, |timing| timing.max_unknown),
        "clockSkew": timing(workload, |timing| timing.clock_skew.unwrap_or(Timing::LIVE_CLOCK_SKEW)),
        "if": expression(spec.condition.as_ref()),
        "key": expression(spec.key.as_ref()),
        "keys": expression(spec.keys.as_ref()),
        "reset": warmup.map(|_| true),
        "keep": matches!(checker.recovery, Recovery::Keep).then_some(true),
        "warmup": warmup.filter(|warmup| *warmup != DEFAULT_WARMUP).map(nanos),
        "initial": expressions(&spec.initial),
        "retain": retain.collect::<BTreeMap<_, _>>(),
        "rules": spec.rules.iter().map(rule).collect::<Vec<_>>(),
    });
    format!("v1-{}", digest(material).unwrap_or_default())
}

fn rule(spec: &RuleSpec) -> Json {
    let outcomes = spec.outcomes.as_ref().map(|outcomes| as_set(outcomes.iter().map(|outcome| outcome.as_str())));
    json!({
        "ops": spec.ops.as_ref().map(|ops| as_set(ops.iter().map(String::as_str))),
        "outcomes": outcomes.filter(|outcomes| *outcomes != [Outcome::Ok.as_str()]),
        "each": expression(spec.each.as_ref()),
        "key": expression(spec.key.as_ref()),
        "keys": expression(spec.keys.as_ref()),
        "if": expression(spec.condition.as_ref()),
        "let": expressions(&spec.bindings),
        "assert": expression(spec.assert.as_ref()),
        "within": duration(spec.within.as_ref()),
        "withinExpression": expression(spec.within_expression.as_ref()),
        "staleness": duration(spec.staleness.as_ref()).filter(|nanos| nanos != "0"),
        "update": expressions(&spec.update),
        "skipUnknown": (spec.on_unknown == Some(OnUnknown::Skip)).then_some(true),
    })
}

fn as_set<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// YAML's block styles differ in the white space that they leave at the ends.
fn expression(source: Option<&String>) -> Option<&str> {
    source.map(|source| source.trim())
}

fn expressions(sources: &[String]) -> Vec<&str> {
    sources.iter().map(|source| source.trim()).collect()
}

fn duration(text: Option<&String>) -> Option<String> {
    parse_duration(text?).ok().map(nanos)
}

fn nanos(duration: Duration) -> String {
    duration.as_nanos().to_string()
}
