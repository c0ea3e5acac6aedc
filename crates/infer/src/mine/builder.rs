//! Puts rules together into a checker that reads well.

use std::time::Duration;

use telltale_core::spec::{AfterGap, CheckerSpec, Order, Outcome, RuleSpec};
use telltale_core::text::is_dns_label;

use super::corpus::{Corpus, Kind};
use crate::path::is_identifier;

/// For state that no `retain` can bound, since it is one list or map.
const MEMORY_LIMIT: &str = "16Mi";
/// For what is known of a key, and for what is known of an id, of which there are many more.
pub const KEY_RETENTION: &str = "1h";
pub const ID_RETENTION: &str = "10m";
const MAX_NAME: usize = 63;

pub fn rule(kind: &Kind, conditions: impl IntoIterator<Item = String>) -> RuleSpec {
    let mut unique: Vec<String> = Vec::new();
    for condition in conditions {
        if !unique.contains(&condition) {
            unique.push(condition);
        }
    }
    RuleSpec {
        ops: Some(vec![kind.op.clone()]),
        outcomes: (kind.outcome != Outcome::Ok).then(|| vec![kind.outcome]),
        condition: (!unique.is_empty()).then(|| unique.join(" && ")),
        ..RuleSpec::default()
    }
}

/// Rules that differ only in their operation become one, and the commonest key becomes the checker's.
pub fn checker(name: &str, description: String, rules: Vec<RuleSpec>) -> CheckerSpec {
    let mut merged: Vec<RuleSpec> = Vec::new();
    for rule in rules {
        let has_op =
            |other: &RuleSpec| other.ops.iter().flatten().any(|op| rule.ops.iter().flatten().any(|own| own == op));
        // The rules of one operation must stay in their order.
        let earliest = merged.iter().rposition(has_op).map_or(0, |last| last + 1);
        let is_twin = |other: &&mut RuleSpec| RuleSpec { ops: other.ops.clone(), ..rule.clone() } == **other;
        if merged.last() == Some(&rule) {
            continue;
        }
        match merged[earliest..].iter_mut().find(is_twin) {
            Some(twin) => twin.ops.get_or_insert_default().extend(rule.ops.into_iter().flatten()),
            None => merged.push(rule),
        }
    }
    let uses = |key: &Option<String>| merged.iter().filter(|rule| rule.key == *key).count();
    let key = merged.iter().rev().map(|rule| rule.key.clone()).max_by_key(uses).flatten();
    merged.iter_mut().filter(|rule| rule.key == key).for_each(|rule| rule.key = None);
    CheckerSpec { name: slug(name), description: Some(description), key, rules: merged, ..CheckerSpec::default() }
}

pub trait CheckerBuilder: Sized {
    /// Linearizable, unless all operations take no time.
    fn ordered_for(self, corpus: &Corpus) -> Self;
    fn retaining(self, variables: &[&str], retention: &str) -> Self;
    fn capped(self) -> Self;
    /// For state that only records what was seen.
    fn resetting(self, warmup: Duration, initial: &[&str]) -> Self;
}

impl CheckerBuilder for CheckerSpec {
    fn ordered_for(self, corpus: &Corpus) -> Self {
        CheckerSpec { order: corpus.may_overlap().then_some(Order::Linearizable), ..self }
    }

    fn retaining(self, variables: &[&str], retention: &str) -> Self {
        CheckerSpec { retain: variables.iter().map(|name| (name.to_string(), retention.into())).collect(), ..self }
    }

    fn capped(self) -> Self {
        CheckerSpec { memory_limit: Some(MEMORY_LIMIT.into()), ..self }
    }

    fn resetting(self, warmup: Duration, initial: &[&str]) -> Self {
        let initial = initial.iter().map(|statement| statement.to_string()).collect();
        CheckerSpec { after_gap: Some(AfterGap::Reset), warmup: Some(seconds(warmup)), initial, ..self }
    }
}

pub fn seconds(duration: Duration) -> String {
    format!("{}s", duration.as_secs() + u64::from(duration.subsec_nanos() > 0))
}

/// A DNS label. `camelCase` is taken apart, and words that every field has are left out.
fn slug(text: &str) -> String {
    let mut spaced = String::new();
    for each in text.replace("result.", "").replace("args.", "").chars() {
        if each.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(if each.is_ascii_alphanumeric() { each } else { ' ' });
    }
    let joined = spaced.to_ascii_lowercase().split_whitespace().collect::<Vec<_>>().join("-");
    let slug = joined[..joined.len().min(MAX_NAME)].trim_end_matches('-');
    if is_dns_label(slug) { slug.into() } else { "checker".into() }
}

/// A name for state that holds a field with this label.
pub fn variable(label: &str) -> String {
    if is_identifier(label) && label != "result" { label.into() } else { "value".into() }
}

/// Such as "get, put and delete".
pub fn in_words<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    let mut unique: Vec<&str> = Vec::new();
    items.into_iter().for_each(|item| unique.extend(Some(item).filter(|item| !unique.contains(item))));
    match unique.split_last() {
        Some((last, [])) => last.to_string(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
        None => String::new(),
    }
}

/// Such as "get" or "a failed get".
pub fn subject(kind: &Kind) -> String {
    if kind.outcome == Outcome::Fail { format!("failed {}", kind.op) } else { kind.op.clone() }
}
