//! How far one order has got with the operations that are in flight.

/// One bit for each operation in flight.
pub type Mask = u128;

pub fn bit(slot: usize) -> Mask {
    1 << slot
}

pub fn slots_in(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(slot)
    })
}

/// Of a step that is allowed, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Passed,
    Unchecked,
    Unknown,
    Error,
}

/// An operation that is neither owed nor spent may still take effect, but need not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// These have yet to take effect.
    pub owed: Mask,
    /// These cannot take effect any more.
    pub spent: Mask,
    /// Their grade is `Unknown` or `Error`.
    pub unsure: Mask,
    /// Their grade is `Passed`, or if they are unsure, `Error`.
    decided: Mask,
}

impl Marks {
    pub fn grade(self, slot: usize) -> Grade {
        match (self.unsure & bit(slot) != 0, self.decided & bit(slot) != 0) {
            (false, true) => Grade::Passed,
            (false, false) => Grade::Unchecked,
            (true, false) => Grade::Unknown,
            (true, true) => Grade::Error,
        }
    }

    /// The operation is no longer owed.
    pub fn graded(self, slot: usize, grade: Grade) -> Marks {
        let with = |mask: Mask, set: bool| if set { mask | bit(slot) } else { mask & !bit(slot) };
        Marks {
            owed: with(self.owed, false),
            spent: self.spent,
            unsure: with(self.unsure, grade >= Grade::Unknown),
            decided: with(self.decided, matches!(grade, Grade::Passed | Grade::Error)),
        }
    }

    pub fn without(self, slot: usize) -> Marks {
        Marks { spent: self.spent & !bit(slot), ..self.graded(slot, Grade::Unchecked) }
    }

    /// From the same state, it can do all that `other` can, and is as sure of the `checks`.
    fn subsumes(self, other: Marks, checks: Mask) -> bool {
        (self.owed & !other.owed) | (self.spent & !other.spent) | (self.unsure & !other.unsure & checks) == 0
    }
}

/// For each state, by its number, marks of which none subsumes another.
pub struct Frontier {
    /// The operations whose grade is a verdict.
    checks: Mask,
    by_state: Vec<Vec<Marks>>,
    /// Comparisons made, since the last time that this was taken.
    pub work: usize,
}

impl Frontier {
    pub fn new(checks: Mask) -> Frontier {
        Frontier { checks, by_state: Vec::new(), work: 0 }
    }

    /// Returns whether that is anything new.
    pub fn insert(&mut self, state: usize, marks: Marks) -> bool {
        if self.by_state.len() <= state {
            self.by_state.resize_with(state + 1, Vec::new);
        }
        let known = &mut self.by_state[state];
        self.work += known.len();
        let is_new = !known.iter().any(|other| other.subsumes(marks, self.checks));
        if is_new {
            known.retain(|other| !marks.subsumes(*other, self.checks));
            known.reserve_exact(usize::from(known.is_empty()));
            known.push(marks);
        }
        is_new
    }

    /// False once something better has been inserted.
    pub fn holds(&mut self, state: usize, marks: Marks) -> bool {
        let known = self.by_state.get(state).map_or(&[][..], Vec::as_slice);
        self.work += known.len() / 2;
        known.contains(&marks)
    }

    pub fn into_entries(self) -> impl Iterator<Item = (usize, Marks)> {
        self.by_state
            .into_iter()
            .enumerate()
            .flat_map(|(state, known)| known.into_iter().map(move |marks| (state, marks)))
    }
}
