//! Why a revision's recent checks were inconclusive, and what to do about it.

use std::cmp::Reverse;

use telltale_crds::{InconclusiveChecks, Reason, RevisionStatus};

pub struct InconclusiveCause<'a> {
    pub namespace: &'a str,
    pub checks: InconclusiveChecks,
    /// All the recent checks in that namespace.
    pub out_of: u64,
}

impl InconclusiveCause<'_> {
    /// Every start and every gap leaves a few checks inconclusive, which needs nobody's attention.
    pub fn is_common(&self) -> bool {
        self.checks.count.saturating_mul(100) >= self.out_of
    }
}

/// The commonest first.
pub fn causes(revision: &RevisionStatus) -> Vec<InconclusiveCause<'_>> {
    let mut causes = Vec::new();
    for evidence in &revision.evidence {
        let counts =
            evidence.health.recent.iter().flat_map(|period| {
                period.checks.by_label().into_iter().map(|(_, count)| count).chain([period.unproving])
            });
        let out_of = counts.fold(0, u64::saturating_add);
        let here = evidence.health.recent_inconclusive().into_iter();
        causes.extend(here.map(|checks| InconclusiveCause { namespace: &evidence.namespace, checks, out_of }));
    }
    causes.sort_by_key(|cause| Reverse(cause.checks.count));
    causes
}

pub fn advice(reason: Reason) -> &'static str {
    match reason {
        Reason::UnknownState => {
            "this is usual after a start or a gap; if it lasts, check that a rule sets that key's state"
        }
        Reason::UncapturedValue => "report the value as plain data, or do not redact it",
        Reason::WarmUp => "find the cause of the gaps in telltale_gaps_total, or shorten the checker's warmup",
        Reason::LostEvents => "find the cause in telltale_gaps_total and telltale_events_dropped_total",
        Reason::LateEvent => "raise events.maxDelay, or events.maxDuration for long operations",
        Reason::UnknownOrder => "give each event its start and end, or use order: Linearizable",
        Reason::SearchBudget => "give the checker a finer key, so that fewer operations overlap on one",
        Reason::OpenOperation => "report the end of every operation that is announced",
        Reason::SenderBehind => "look for a process that is frozen or starved, or a pod that is not covered",
        Reason::NoScope => "add `scope: Pod` if each pod has its own data, or `scope: Workload` if they share it",
        Reason::MemoryLimit => "raise the checker's memoryLimit or the sidecar's memory, or add `retain`",
        Reason::Suspended => "make its rules cheaper, or give the sidecar more CPU",
        Reason::Ended => "this is usual when a pod stops, or the checker is edited",
        Reason::Other => "a newer version of this command can say more",
    }
}
