//! The limits on an evaluation's work and on the values that it builds.

use telltale_core::value::Value;

/// One unit is a step of the evaluator, or a few bytes read or written.
pub(super) const COST_PER_EVALUATION: usize = 1_000_000;
/// `each` and deadlines multiply evaluations, so one event's total for one checker is limited too.
const COST_PER_EVENT: usize = 20 * COST_PER_EVALUATION;
pub(super) const BYTES_READ_PER_UNIT: usize = 64;
pub(super) const BYTES_WRITTEN_PER_UNIT: usize = 4;
/// Values share their parts, so a cheap expression could build one that is too big to compare or too deep to drop.
pub(super) const MAX_VALUE_BYTES: usize = 32 << 20;
pub const MAX_VALUE_DEPTH: usize = 200;

/// The cost that is left for one event and one checker.
#[derive(Debug)]
pub struct Fuel(pub(super) usize);

impl Fuel {
    pub fn full() -> Fuel {
        Fuel(COST_PER_EVENT)
    }

    /// For work that no checker is charged for. It is enough for any usual filter.
    pub fn small() -> Fuel {
        Fuel(10_000)
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// For a key, which is hashed several times.
    pub fn pay_for_key(&mut self, value: &Value) {
        self.0 = self.0.saturating_sub(value.weight() / BYTES_WRITTEN_PER_UNIT);
    }

    pub fn spent(&self) -> u64 {
        (COST_PER_EVENT - self.0) as u64
    }
}
