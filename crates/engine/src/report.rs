//! The results that monitors report, and the sink that receives them.

use smol_str::SmolStr;
use telltale_core::reason::Reason;

use crate::counterexample::RawViolation;
use crate::error::RuleError;
use crate::excerpt::Excerpt;

/// The caller's name for a checker that it has loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CheckerId(pub usize);

/// Receives the results of every loaded checker.
pub trait Sink {
    fn record(&mut self, checker: CheckerId, report: Report);

    /// Receives the cost of evaluating each event and deadline.
    fn charge(&mut self, _checker: CheckerId, _cost: u64) {}

    /// Now and then, receives the events behind a live pass, so that mutants of them can be tried elsewhere.
    fn offer_excerpt(&mut self, _checker: CheckerId, _excerpt: Excerpt) {}

    /// A suspended checker drops its pending work and its state. It resumes with a gap.
    fn is_suspended(&self, _checker: CheckerId) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Report {
    /// A pass counts toward promotion only if it is `proving`, and no repeat.
    Passed {
        /// The rule's index in its checker.
        rule: usize,
        /// False if a failure would have been inconclusive.
        proving: bool,
        /// Another element of the same `each` has been counted, so this event and rule have had their one check.
        is_repeat: bool,
    },
    /// It is final: nothing that comes later withdraws it.
    Violation(Box<RawViolation>),
    Inconclusive(Inconclusive),
    Error(Box<RuleError>),
    /// A gap that affects only this checker.
    Lost(Loss),
}

impl Report {
    pub(crate) fn inconclusive(reason: Reason, rule: usize, op: &SmolStr) -> Report {
        Report::Inconclusive(Inconclusive { reason, rule, op: op.clone() })
    }
}

/// A check that could not be decided.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inconclusive {
    pub reason: Reason,
    /// The rule's index in its checker.
    pub rule: usize,
    /// The checked event's `op`. Senders choose it, so a table of these needs a bound.
    pub op: SmolStr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// A key's state was dropped to stay within the memory budget.
    Eviction,
    /// The key of a rule that sets state could not be computed.
    UnknownKey,
    /// An event ends in the future, and could not be buffered until then.
    EventAhead,
    /// Too many orders of a key's operations were possible to try them all.
    SearchBudget,
    /// An operation arrived after others that it overlaps had been checked.
    TooLong,
    /// An event was kept from a checker with state, since its source is not complete.
    Unfed,
    /// The sink has suspended the checker.
    Suspended,
}
