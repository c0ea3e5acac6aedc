//! The parts of a key's state whose value depends on the order in which overlapping writes took effect.

use std::collections::BTreeMap;

use smallvec::smallvec;
use telltale_core::time::Time;
use telltale_core::value::{Cell, Value};
use telltale_lang::checker::Checker;

use super::footprint::Part;
use crate::state::Cells;

#[derive(Clone, Debug, Default)]
pub struct Disputes {
    parts: BTreeMap<Part, Mark>,
    weight: usize,
    /// No part can be pruned before this.
    next_pruning: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
struct Mark {
    /// False for an entry that was set for certain, after its whole variable came into dispute.
    is_disputed: bool,
    written_at: Time,
}

impl Disputes {
    pub const NONE: &Disputes = &Disputes { parts: BTreeMap::new(), weight: 0, next_pruning: None };

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn next_pruning(&self) -> Option<Time> {
        self.next_pruning
    }

    pub fn meets(&self, part: &Part) -> bool {
        match part.entry {
            Some(_) => self.parts.get(part).map_or_else(|| self.has_whole(part.variable), |mark| mark.is_disputed),
            None => self.of_variable(part.variable).next().is_some(),
        }
    }

    pub fn add(&mut self, part: Part, checker: &Checker, now: Time) {
        if part.entry.is_none() {
            self.clear(part.variable);
        }
        self.mark(part, Mark { is_disputed: true, written_at: now }, checker);
    }

    /// Notes that `part` has been set to a value that is the same in every order.
    pub fn settle(&mut self, part: &Part, checker: &Checker, now: Time) {
        match part.entry {
            None => self.clear(part.variable),
            Some(_) if self.has_whole(part.variable) => {
                self.mark(part.clone(), Mark { is_disputed: false, written_at: now }, checker)
            }
            Some(_) => self.remove(part),
        }
    }

    /// Forgets the parts that `retain` has deleted, as it has in every order.
    pub fn prune(&mut self, checker: &Checker, now: Time) {
        let due = |part: &Part, mark: &Mark| Some(mark.written_at + checker.variables[part.variable].retain?);
        let gone = self.parts.iter().filter(|(part, mark)| due(part, mark).is_some_and(|due| due <= now));
        for part in gone.map(|(part, _)| part.clone()).collect::<Vec<_>>() {
            self.remove(&part);
        }
        let certain = self.parts.iter().filter(|(part, mark)| !mark.is_disputed && !self.has_whole(part.variable));
        for part in certain.map(|(part, _)| part.clone()).collect::<Vec<_>>() {
            self.remove(&part);
        }
        // Each pruning visits every part, so it waits until about half of them are due.
        let mut dues: Vec<Time> = self.parts.iter().filter_map(|(part, mark)| due(part, mark)).collect();
        dues.sort_unstable();
        self.next_pruning = dues.get(dues.len() / 2).copied();
    }

    /// The `parts` of `cells`, as far as they are not in dispute. All else is doubtful, so no large map is copied.
    pub fn undisputed<'a>(&self, cells: &[Cell], parts: impl IntoIterator<Item = &'a Part>) -> Cells {
        let mut known: Cells = smallvec![Cell::Doubtful; cells.len()];
        let mut parts: Vec<&Part> = parts.into_iter().collect();
        parts.sort_unstable();
        for of_variable in parts.chunk_by(|a, b| a.variable == b.variable) {
            let variable = of_variable[0].variable;
            let is_whole = of_variable[0].entry.is_none();
            let wanted: Vec<&Part> = match &cells[variable] {
                Cell::Set(Value::Map(_)) if !is_whole => of_variable.to_vec(),
                _ if self.has_whole(variable) => self.of_variable(variable).collect(),
                cell => {
                    known[variable] = cell.clone();
                    for part in self.of_variable(variable) {
                        part.doubt(&mut known);
                    }
                    continue;
                }
            };
            for part in wanted.into_iter().filter(|part| !self.meets(part)) {
                if let (Cell::Set(Value::Map(map)), Some(key)) = (&cells[variable], &part.entry) {
                    // A doubtful cell takes any entry.
                    let _ = known[variable].write(part.entry.as_slice(), map.find(key).clone());
                }
            }
        }
        known
    }

    fn has_whole(&self, variable: usize) -> bool {
        self.parts.contains_key(&Part::whole(variable))
    }

    fn of_variable(&self, variable: usize) -> impl Iterator<Item = &Part> {
        self.parts.range(Part::whole(variable)..Part::whole(variable + 1)).map(|(part, _)| part)
    }

    fn mark(&mut self, part: Part, mark: Mark, checker: &Checker) {
        let due = checker.variables[part.variable].retain.map(|retain| mark.written_at + retain);
        self.next_pruning = self.next_pruning.or(due);
        let weight = weight_of(&part);
        if self.parts.insert(part, mark).is_none() {
            self.weight += weight;
        }
    }

    fn remove(&mut self, part: &Part) {
        self.weight -= self.parts.remove_entry(part).map_or(0, |(part, _)| weight_of(&part));
    }

    fn clear(&mut self, variable: usize) {
        for part in self.of_variable(variable).cloned().collect::<Vec<_>>() {
            self.remove(&part);
        }
    }
}

fn weight_of(part: &Part) -> usize {
    2 * size_of::<(Part, Mark)>() + part.entry.as_ref().map_or(0, Value::weight)
}
