//! What checkers have to say.

use crate::counterexample::RawViolation;
use crate::error::RuleError;

/// The caller's name for a checker that it has loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CheckerId(pub usize);

pub trait Sink {
    fn record(&mut self, checker: CheckerId, report: Report);

    /// Hears what each event and deadline cost to evaluate, in the units of the cost limit.
    fn charge(&mut self, _checker: CheckerId, _cost: u64) {}

    /// A checker that is suspended drops what it is doing and all that it knows. It begins again after a gap.
    fn is_suspended(&self, _checker: CheckerId) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Report {
    /// Not `proving` when a failure would have been inconclusive. Such a pass is no evidence for promotion.
    Passed {
        proving: bool,
    },
    Violation(Box<RawViolation>),
    Inconclusive,
    Error(Box<RuleError>),
    /// A loss came to light that may explain the violation with this serial. It now counts as inconclusive.
    Withdrawn {
        serial: u64,
    },
    /// A gap that is this checker's alone.
    Lost(Loss),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// A key's state was dropped to stay within the memory budget.
    Eviction,
    /// A rule that sets state could not tell for which key.
    UnknownKey,
    /// There was no room, or no time, to hold an event until its `end` had come.
    EventAhead,
    /// Too many orders of a key's operations were possible to try them all.
    SearchBudget,
    /// An operation came after others that it overlaps had been judged.
    TooLong,
    /// An event was kept from a checker with state, since its source is not complete.
    Unfed,
    /// Its sink has suspended it.
    Suspended,
}
