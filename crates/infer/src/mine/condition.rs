//! Ways to tell the events of one kind apart: by a flag, a null, a zero or one of a few words.

use std::collections::{BTreeMap, HashSet};

use super::column::{Column, ColumnSource, Type, Val, Values};

const MAX_SPLITS: usize = 12;
const MAX_WORDS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub column: usize,
    pub test: Predicate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Predicate {
    Present(bool),
    Is(Val),
    IsNoneOf(Vec<Val>),
}

/// Conditions of which each event meets exactly one.
pub type Split = Vec<Condition>;

impl Condition {
    pub fn holds(&self, cell: Option<Val>) -> bool {
        match &self.test {
            Predicate::Present(is_present) => cell.is_some() == *is_present,
            Predicate::Is(value) => cell == Some(*value),
            Predicate::IsNoneOf(values) => cell.is_some_and(|cell| !values.contains(&cell)),
        }
    }

    pub fn admits(&self, row: &[Option<Val>]) -> bool {
        self.holds(row[self.column])
    }

    /// All of them must hold.
    pub fn cel(&self, column: &Column, values: &Values) -> Vec<String> {
        let cel = &column.cel;
        let test = match &self.test {
            Predicate::Present(true) => return column.guards.clone(),
            Predicate::Present(false) => return vec![negation(&column.guards)],
            Predicate::Is(value) => format!("{cel} == {}", values.literal(*value)),
            Predicate::IsNoneOf(others) => {
                match others.iter().map(|value| values.literal(*value)).collect::<Vec<_>>().as_slice() {
                    [only] => format!("{cel} != {only}"),
                    several => format!("!({cel} in [{}])", several.join(", ")),
                }
            }
        };
        column.guards.iter().cloned().chain([test]).collect()
    }
}

pub fn negation(guards: &[String]) -> String {
    match guards {
        [only] if only.ends_with(" != null") => only.replace(" != null", " == null"),
        [only] if only.starts_with("has(") => format!("!{only}"),
        _ => format!("!({})", guards.join(" && ")),
    }
}

/// Those by the result come first. `cells` has the values of each column.
pub fn find_splits(columns: &[&Column], cells: &[Vec<Option<Val>>]) -> Vec<Split> {
    let mut patterns = HashSet::new();
    let mut splits = Vec::new();
    for (number, (column, cells)) in columns.iter().zip(cells).enumerate() {
        if column.source == ColumnSource::Session || column.is_size_of_text() || column.part.is_some() {
            continue;
        }
        let tests = if column.is_always_present() {
            by_value(column, cells)
        } else if patterns.insert(cells.iter().map(|cell| cell.is_some() == cells[0].is_some()).collect::<Vec<_>>()) {
            vec![Predicate::Present(true), Predicate::Present(false)]
        } else {
            Vec::new()
        };
        if !tests.is_empty() {
            splits.push(tests.into_iter().map(|test| Condition { column: number, test }).collect::<Split>());
        }
    }
    let rank =
        |column: &Column| (column.source != ColumnSource::Result, column.is(Type::Int) && column.is_always_present());
    splits.sort_by_key(|split| rank(columns[split[0].column]));
    splits.truncate(MAX_SPLITS);
    splits
}

fn by_value(column: &Column, cells: &[Option<Val>]) -> Vec<Predicate> {
    let mut counts: BTreeMap<Val, usize> = BTreeMap::new();
    cells.iter().flatten().for_each(|value| *counts.entry(*value).or_default() += 1);
    let special = [Val::Int(-1), Val::Int(0)].into_iter().find(|value| counts.contains_key(value));
    let is_word = counts.len() <= MAX_WORDS && !column.is_data && column.is(Type::String);
    match special {
        _ if column.is(Type::Bool) && counts.len() == 2 => {
            vec![Predicate::Is(Val::Bool(true)), Predicate::Is(Val::Bool(false))]
        }
        Some(value) if counts.len() > 1 => vec![Predicate::Is(value), Predicate::IsNoneOf(vec![value])],
        _ if is_word
            && (column.source == ColumnSource::Result || counts.len() > 1 && cells.len() >= 4 * counts.len()) =>
        {
            let words: Vec<Val> = counts.into_keys().collect();
            words.iter().map(|word| Predicate::Is(*word)).chain([Predicate::IsNoneOf(words.clone())]).collect()
        }
        _ => Vec::new(),
    }
}
