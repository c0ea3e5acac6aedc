//! Why a check was inconclusive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a check was inconclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    UnknownState,
    UncapturedValue,
    WarmUp,
    LostEvents,
    LateEvent,
    UnknownOrder,
    SearchBudget,
    OpenOperation,
    SenderBehind,
    NoScope,
    MemoryLimit,
    Suspended,
    Ended,
    /// A reason that a later version added.
    #[serde(other)]
    Other,
}

impl Reason {
    /// As a metric's label.
    pub fn as_label(self) -> &'static str {
        match self {
            Reason::UnknownState => "unknown_state",
            Reason::UncapturedValue => "uncaptured_value",
            Reason::WarmUp => "warm_up",
            Reason::LostEvents => "lost_events",
            Reason::LateEvent => "late_event",
            Reason::UnknownOrder => "unknown_order",
            Reason::SearchBudget => "search_budget",
            Reason::OpenOperation => "open_operation",
            Reason::SenderBehind => "sender_behind",
            Reason::NoScope => "no_scope",
            Reason::MemoryLimit => "memory_limit",
            Reason::Suspended => "suspended",
            Reason::Ended => "ended",
            Reason::Other => "other",
        }
    }

    /// A clause that can follow "inconclusive, since".
    pub fn explanation(self) -> &'static str {
        match self {
            Reason::UnknownState => "the state that it reads is not set, or is in doubt",
            Reason::UncapturedValue => "it reads a value that was redacted or not captured",
            Reason::WarmUp => "it failed during the warm-up after a gap",
            Reason::LostEvents => "events that could explain it were lost",
            Reason::LateEvent => "an event came later than maxDelay or maxDuration allows",
            Reason::UnknownOrder => "it depends on the order of operations that overlap",
            Reason::SearchBudget => "there were too many orders to try",
            Reason::OpenOperation => "an operation that could explain it has not ended",
            Reason::SenderBehind => "a sender or a pod has not reported that far",
            Reason::NoScope => "the checker has no scope, and its workload has several pods",
            Reason::MemoryLimit => "there was no room to keep it",
            Reason::Suspended => "the checker was suspended for its cost",
            Reason::Ended => "the input or the checker ended first",
            Reason::Other => "of a reason that this version does not know",
        }
    }
}
