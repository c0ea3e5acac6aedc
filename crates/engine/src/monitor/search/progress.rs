//! How far one candidate order has got with the pending operations, as bit masks.

/// One bit for each pending operation, by slot.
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

/// The status of a step that is allowed, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepStatus {
    Passed,
    Unchecked,
    Unknown,
    Error,
}

/// An operation that is neither required nor consumed may still take effect, but need not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OrderProgress {
    /// Operations that must still take effect.
    pub required: Mask,
    /// Operations that can no longer take effect.
    pub consumed: Mask,
    /// Operations whose status is `Unknown` or `Error`.
    pub uncertain: Mask,
    /// Operations whose status is `Passed` or, if they are also uncertain, `Error`.
    decided: Mask,
}

impl OrderProgress {
    pub fn status(self, slot: usize) -> StepStatus {
        match (self.uncertain & bit(slot) != 0, self.decided & bit(slot) != 0) {
            (false, true) => StepStatus::Passed,
            (false, false) => StepStatus::Unchecked,
            (true, false) => StepStatus::Unknown,
            (true, true) => StepStatus::Error,
        }
    }

    /// Sets an operation's status, after which it is no longer required.
    pub fn with_status(self, slot: usize, status: StepStatus) -> OrderProgress {
        let with = |mask: Mask, set: bool| if set { mask | bit(slot) } else { mask & !bit(slot) };
        OrderProgress {
            required: with(self.required, false),
            consumed: self.consumed,
            uncertain: with(self.uncertain, status >= StepStatus::Unknown),
            decided: with(self.decided, matches!(status, StepStatus::Passed | StepStatus::Error)),
        }
    }

    pub fn without(self, slot: usize) -> OrderProgress {
        OrderProgress { consumed: self.consumed & !bit(slot), ..self.with_status(slot, StepStatus::Unchecked) }
    }

    /// Whether, from the same state, `self` allows every order that `other` does, and is as certain of the `checks`.
    fn subsumes(self, other: OrderProgress, checks: Mask) -> bool {
        (self.required & !other.required)
            | (self.consumed & !other.consumed)
            | (self.uncertain & !other.uncertain & checks)
            == 0
    }
}

/// For each state number, a set of `OrderProgress` values of which none subsumes another.
pub struct Antichain {
    /// The operations whose status is reported as a verdict.
    checks: Mask,
    by_state: Vec<Vec<OrderProgress>>,
    /// How many comparisons were made since the caller last reset this, for the search budget.
    pub work: usize,
}

impl Antichain {
    pub fn new(checks: Mask) -> Antichain {
        Antichain { checks, by_state: Vec::new(), work: 0 }
    }

    /// Inserts `progress` unless an entry subsumes it. Returns whether it was inserted.
    pub fn insert(&mut self, state: usize, progress: OrderProgress) -> bool {
        if self.by_state.len() <= state {
            self.by_state.resize_with(state + 1, Vec::new);
        }
        let known = &mut self.by_state[state];
        self.work += known.len();
        let is_new = !known.iter().any(|other| other.subsumes(progress, self.checks));
        if is_new {
            known.retain(|other| !progress.subsumes(*other, self.checks));
            known.reserve_exact(usize::from(known.is_empty()));
            known.push(progress);
        }
        is_new
    }

    /// Whether `progress` is still there: a later entry that subsumes it removes it.
    pub fn contains(&mut self, state: usize, progress: OrderProgress) -> bool {
        let known = self.by_state.get(state).map_or(&[][..], Vec::as_slice);
        self.work += known.len() / 2;
        known.contains(&progress)
    }

    pub fn into_entries(self) -> impl Iterator<Item = (usize, OrderProgress)> {
        self.by_state
            .into_iter()
            .enumerate()
            .flat_map(|(state, known)| known.into_iter().map(move |progress| (state, progress)))
    }
}
