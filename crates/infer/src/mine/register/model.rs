//! One value for each key, and what each case of each operation checks of it and does to it.

use crate::mine::column::Val;
use crate::mine::condition::Condition;

/// The values of one event's columns.
pub type Row<'a> = &'a [Option<Val>];

#[derive(Clone, Debug, PartialEq)]
pub struct RegisterModel {
    /// For each role of the keying. Each of its events is in exactly one.
    pub cases: Vec<Vec<Case>>,
    /// Events that may change any key, so that all is forgotten.
    pub global_resets: Vec<GlobalReset>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub condition: Option<Condition>,
    pub check: Option<Check>,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GlobalReset {
    pub kind: usize,
    pub condition: Option<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Column(usize),
    Constant(Val),
}

/// An amount to add, or to subtract.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub amount: Operand,
    pub subtracts: bool,
}

/// What the state must have been before the event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Equals(Operand),
    Differs(Operand),
    AtLeast(Operand),
    Below(Operand),
    /// The column shows the state after this change.
    Shows(usize, Change),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// The tests do not show what it does.
    Forget,
    Keep,
    Set(Operand),
    Add(Change),
}

impl Operand {
    pub fn value(self, row: Row) -> Option<Val> {
        match self {
            Operand::Column(column) => row[column],
            Operand::Constant(value) => Some(value),
        }
    }

    pub fn column(self) -> Option<usize> {
        if let Operand::Column(column) = self { Some(column) } else { None }
    }
}

impl Change {
    pub fn apply(self, state: Val, row: Row) -> Option<Val> {
        let (state, amount) = (state.as_int()?, self.amount.value(row)?.as_int()?);
        if self.subtracts { state.checked_sub(amount) } else { state.checked_add(amount) }.map(Val::Int)
    }

    pub fn undo(self, state: Val, row: Row) -> Option<Val> {
        Change { subtracts: !self.subtracts, ..self }.apply(state, row)
    }
}

impl Check {
    pub fn holds(self, state: Val, row: Row) -> bool {
        let ints = |operand: Operand| state.as_int().zip(operand.value(row).and_then(Val::as_int));
        match self {
            Check::Equals(_) | Check::Shows(..) => self.reveals(row) == Some(state),
            Check::Differs(operand) => operand.value(row).is_some_and(|value| value != state),
            Check::AtLeast(operand) => ints(operand).is_some_and(|(state, bound)| state >= bound),
            Check::Below(operand) => ints(operand).is_some_and(|(state, bound)| state < bound),
        }
    }

    /// The state before the event, if only one would pass.
    pub fn reveals(self, row: Row) -> Option<Val> {
        match self {
            Check::Equals(operand) => operand.value(row),
            Check::Shows(column, change) => change.undo(row[column]?, row),
            _ => None,
        }
    }

    /// The column that it compares with the state.
    pub fn column(self) -> Option<usize> {
        match self {
            Check::Equals(operand) | Check::Differs(operand) | Check::AtLeast(operand) | Check::Below(operand) => {
                operand.column()
            }
            Check::Shows(column, _) => Some(column),
        }
    }
}

impl Effect {
    pub fn apply(self, before: Option<Val>, row: Row) -> Option<Val> {
        match self {
            Effect::Forget => None,
            Effect::Keep => before,
            Effect::Set(operand) => operand.value(row),
            Effect::Add(change) => change.apply(before?, row),
        }
    }

    pub fn undo(self, after: Option<Val>, row: Row) -> Option<Val> {
        match self {
            Effect::Keep => after,
            Effect::Add(change) => change.undo(after?, row),
            Effect::Forget | Effect::Set(_) => None,
        }
    }
}

impl Case {
    pub fn admits(&self, row: Row) -> bool {
        self.condition.as_ref().is_none_or(|condition| condition.admits(row))
    }
}

impl RegisterModel {
    pub fn case_of(&self, role: usize, row: Row) -> Option<(usize, &Case)> {
        self.cases[role].iter().enumerate().find(|(_, case)| case.admits(row))
    }
}
