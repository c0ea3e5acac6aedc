//! Inconclusive checks, counted by their reason, rule and operation.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::counts::capped_sum;
use crate::reason::Reason;
use crate::text::{printable, shorten};

/// How many entries of a list may name a rule or an operation.
const MAX_DETAILED: usize = 10;
const MAX_NAME_BYTES: usize = 100;

/// The inconclusive checks that have a reason, a rule and an operation in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct InconclusiveChecks {
    /// Why they were inconclusive.
    pub reason: Reason,
    /// The rule's name, or its place, as in rules[0]. The entry for a reason's remaining checks has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The checked operation, unless there were too many to list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    /// How many there were.
    pub count: u64,
}

impl InconclusiveChecks {
    /// Makes what a sidecar sent fit to store and to show.
    pub fn bounded(self) -> InconclusiveChecks {
        let name = |name: String| shorten(printable(&name), MAX_NAME_BYTES);
        InconclusiveChecks { rule: self.rule.map(name), op: self.op.map(name), ..self }
    }
}

/// Adds `more` to `list`, and leaves the commonest first. The rarest entries are merged into one for each reason, so the
/// list stays short and each reason's total stays exact.
pub fn merge(list: &mut Vec<InconclusiveChecks>, more: impl IntoIterator<Item = InconclusiveChecks>) {
    list.extend(more);
    sum_duplicates(list);
    for rare in list.iter_mut().filter(|entry| entry.rule.is_some() || entry.op.is_some()).skip(MAX_DETAILED) {
        rare.rule = None;
        rare.op = None;
    }
    sum_duplicates(list);
    list.shrink_to(2 * MAX_DETAILED);
}

fn sum_duplicates(list: &mut Vec<InconclusiveChecks>) {
    list.sort();
    list.dedup_by(|next, kept| {
        let is_same = (next.reason, &next.rule, &next.op) == (kept.reason, &kept.rule, &kept.op);
        if is_same {
            kept.count = kept.count.saturating_add(next.count);
        }
        is_same
    });
    for entry in list.iter_mut() {
        entry.count = capped_sum(entry.count, 0);
    }
    list.sort_by_key(|entry| Reverse(entry.count));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checks(reason: Reason, op: &str, count: u64) -> InconclusiveChecks {
        InconclusiveChecks { reason, rule: Some("r".into()), op: Some(op.into()), count }
    }

    #[test]
    fn a_list_stays_short_keeps_each_total_and_lets_a_common_newcomer_in() {
        let mut list = Vec::new();
        for number in 0..1000 {
            let reason = if number % 4 == 0 { Reason::WarmUp } else { Reason::LostEvents };
            merge(&mut list, [checks(reason, &format!("op-{number}"), 1)]);
        }
        merge(&mut list, [checks(Reason::NoScope, "get", 900), checks(Reason::NoScope, "get", 100)]);
        assert_eq!((list.len(), &list[0]), (MAX_DETAILED + 2, &checks(Reason::NoScope, "get", 1000)));
        let total = |reason| list.iter().filter(|entry| entry.reason == reason).map(|entry| entry.count).sum::<u64>();
        assert_eq!([total(Reason::WarmUp), total(Reason::LostEvents)], [250, 750]);
    }

    #[test]
    fn what_a_sidecar_sends_is_cut_to_what_kubernetes_stores() {
        let mut list = Vec::new();
        merge(&mut list, [checks(Reason::Ended, &"\n".repeat(1000), u64::MAX).bounded()]);
        let op = list[0].op.as_ref().unwrap();
        assert!(op.len() < 110 && !op.contains('\n') && list[0].count == i64::MAX as u64, "{list:?}");
    }
}
