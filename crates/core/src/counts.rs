//! How many checks ended in each verdict.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
