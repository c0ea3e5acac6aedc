//! What checkers have to say.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::event::Event;
use crate::evidence::{Case, Evidence};
use crate::time::Time;
use crate::value::Value;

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
    Violation(Box<Case>),
    Inconclusive,
    Error(String),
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

#[derive(Clone, Debug)]
pub struct Violation {
    /// Counts up from zero for each loaded checker.
    pub serial: u64,
    pub rule: Option<String>,
    pub(crate) key: Value,
    pub message: String,
    /// When the check failed: the operation's end, or its deadline.
    pub time: Time,
    /// The operation that was checked.
    pub event: Arc<Event>,
    /// The `assert` that was false, on one line.
    pub assertion: String,
    /// What the assertion read from state.
    pub expected: Vec<Observed>,
    /// What it read from the event.
    pub actual: Vec<Observed>,
    /// Empty until its [`Case`] is closed.
    pub evidence: Evidence,
}

/// A value that an assertion read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Observed {
    /// Such as `state.value`.
    pub path: String,
    /// As JSON, cut short. There are none if it was unknown, and several if it depends on the order of operations.
    pub values: Vec<String>,
}

impl fmt::Display for Observed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.values.as_slice() {
            [] => write!(f, "{} has no known value", self.path),
            values => write!(f, "{} = {}", self.path, values.join(" or ")),
        }
    }
}

impl Violation {
    /// Null for a checker with no key.
    pub fn key(&self) -> Json {
        self.key.to_json()
    }

    /// Of the hundred that a canary picks from.
    pub fn bucket(&self) -> u8 {
        crate::workload::bucket_of(&self.key)
    }

    /// The place of the checked operation among the events of its evidence.
    pub fn checked(&self) -> Option<usize> {
        self.evidence.events.iter().position(|event| Arc::ptr_eq(event, &self.event))
    }

    pub fn key_text(&self) -> Option<String> {
        (self.key != Value::Null).then(|| self.key.to_text())
    }
}

/// Checks, by verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    /// The assertion held.
    pub passed: u64,
    /// The assertion did not hold.
    pub violations: u64,
    /// There was not enough evidence to tell.
    pub inconclusive: u64,
    /// The checker was wrong for the event.
    pub errors: u64,
}

impl Counts {
    /// The values of the `verdict` label, each with its count.
    pub fn by_label(self) -> [(&'static str, u64); 4] {
        let Counts { passed, violations, inconclusive, errors } = self;
        [("passed", passed), ("violation", violations), ("inconclusive", inconclusive), ("error", errors)]
    }
}

/// Stops at the most that Kubernetes can store, which is a signed 64-bit integer.
pub fn capped_sum(a: u64, b: u64) -> u64 {
    a.saturating_add(b).min(i64::MAX as u64)
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Counts) {
        self.passed = capped_sum(self.passed, more.passed);
        self.violations = capped_sum(self.violations, more.violations);
        self.inconclusive = capped_sum(self.inconclusive, more.inconclusive);
        self.errors = capped_sum(self.errors, more.errors);
    }
}
