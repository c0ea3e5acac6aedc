//! Truth tables, which show tautologies such as `a || !a`, and an `if` that implies its `assert`.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Stands for an expression's value. Two expressions with the same term have the same value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u64);

impl Term {
    pub fn of(parts: impl Hash) -> Term {
        let mut hasher = DefaultHasher::new();
        parts.hash(&mut hasher);
        Term(hasher.finish())
    }
}

/// One bit for each way that the atoms can come out.
type Rows = u128;

/// The rows in which a condition may be true, and those in which it may be false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truth {
    holds: Rows,
    fails: Rows,
}

impl Truth {
    pub const EITHER: Truth = Truth { holds: Rows::MAX, fails: Rows::MAX };
    /// The truth of a condition that is always unknown.
    pub const NEITHER: Truth = Truth { holds: 0, fails: 0 };

    pub fn always(value: bool) -> Truth {
        let holds = if value { Rows::MAX } else { 0 };
        Truth { holds, fails: !holds }
    }

    pub fn negated(self) -> Truth {
        Truth { holds: self.fails, fails: self.holds }
    }

    pub fn and(self, other: Truth) -> Truth {
        Truth { holds: self.holds & other.holds, fails: self.fails | other.fails }
    }

    pub fn or(self, other: Truth) -> Truth {
        self.negated().and(other.negated()).negated()
    }

    pub fn choose(self, then: Truth, otherwise: Truth) -> Truth {
        Truth {
            holds: self.holds & then.holds | self.fails & otherwise.holds,
            fails: self.holds & then.fails | self.fails & otherwise.fails,
        }
    }

    pub fn can_hold(self) -> bool {
        self.holds != 0
    }

    pub fn can_fail(self) -> bool {
        self.fails != 0
    }

    pub fn can_fail_given(self, guard: Truth) -> bool {
        self.fails & guard.holds != 0
    }
}

/// The conditions that are not made of others. The first few get a column each, and nothing is known of the rest.
#[derive(Default)]
pub struct Atoms(Vec<Term>);

impl Atoms {
    pub fn truth(&mut self, term: Term) -> Truth {
        if !self.0.contains(&term) && self.0.len() < Rows::BITS.ilog2() as usize {
            self.0.push(term);
        }
        let Some(column) = self.0.iter().position(|known| *known == term) else { return Truth::EITHER };
        let holds = (0..Rows::BITS).filter(|row| row >> column & 1 == 1).fold(0, |rows: Rows, row| rows | 1 << row);
        Truth { holds, fails: !holds }
    }
}
