//! Events side by side, column by column.
//!
//! A record that several results hold, with the same fields each time, is one table. What is claimed of it must then
//! hold wherever it occurs, and is one checker.

use std::collections::{BTreeMap, HashSet};

use telltale_core::spec::Outcome;

use super::column::{Column, Val};
use super::condition::{Condition, Split, find_splits};
use super::corpus::Corpus;
use crate::path::Step;

pub struct Table<'c> {
    pub members: Vec<Member>,
    /// As the first member has them.
    pub columns: Vec<&'c Column>,
    /// By column, then by row.
    pub cells: Vec<Vec<Option<Val>>>,
    splits: Vec<Split>,
    /// For each column, the shared record that it is part of, if this is not that record's table.
    records: Vec<Option<usize>>,
}

/// A kind, and which of its columns the table's are.
#[derive(Clone)]
pub struct Member {
    pub kind: usize,
    pub columns: Vec<usize>,
}

/// One for each shared record, and one for each kind.
pub fn tables<'c>(corpus: &'c Corpus) -> Vec<Table<'c>> {
    let records = shared_records(corpus);
    let record_of = |kind: usize, column: usize| {
        records
            .iter()
            .position(|members| members.iter().any(|member| member.kind == kind && member.columns.contains(&column)))
    };
    let mut tables: Vec<Table> = records.iter().map(|members| Table::of_record(corpus, members)).collect();
    for (number, kind) in corpus.kinds.iter().enumerate().filter(|(_, kind)| kind.outcome != Outcome::Unknown) {
        let all = 0..kind.columns.len();
        tables.push(Table {
            members: vec![Member { kind: number, columns: all.clone().collect() }],
            columns: kind.columns.iter().collect(),
            cells: all.clone().map(|column| corpus.cells((number, column)).collect()).collect(),
            splits: kind.splits.clone(),
            records: all.map(|column| record_of(number, column)).collect(),
        });
    }
    tables
}

fn shared_records(corpus: &Corpus) -> Vec<Vec<Member>> {
    let mut by_fields: BTreeMap<_, Vec<Member>> = BTreeMap::new();
    for (number, kind) in corpus.kinds.iter().enumerate() {
        let mut by_parent: BTreeMap<&[Step], Vec<usize>> = BTreeMap::new();
        for (column, field) in
            kind.columns.iter().enumerate().filter(|(_, field)| field.is_result_field() && field.is_named())
        {
            by_parent.entry(&field.steps[..field.steps.len() - 1]).or_default().push(column);
        }
        for columns in by_parent.into_values() {
            let fields: Vec<_> =
                columns.iter().map(|column| (&kind.columns[*column].label, &kind.columns[*column].types)).collect();
            by_fields.entry((kind.outcome.as_str(), fields)).or_default().push(Member { kind: number, columns });
        }
    }
    by_fields.into_values().filter(|members| members.len() > 1).collect()
}

impl<'c> Table<'c> {
    fn of_record(corpus: &'c Corpus, members: &[Member]) -> Table<'c> {
        let first = &members[0];
        let columns: Vec<&Column> = first.columns.iter().map(|column| corpus.column((first.kind, *column))).collect();
        let mut cells = vec![Vec::new(); columns.len()];
        for member in members {
            let holders = corpus
                .events_of(member.kind)
                .filter(|event| member.columns.iter().any(|at| event.values[*at].is_some()));
            for event in holders {
                cells.iter_mut().zip(&member.columns).for_each(|(cells, column)| cells.push(event.values[*column]));
            }
        }
        // Whatever guards the record as a whole says nothing inside it.
        let is_whole = |number: usize| cells[number].iter().all(Option::is_some);
        let inside = columns.iter().enumerate().map(|(number, column)| Column {
            guards: if is_whole(number) { Vec::new() } else { column.guards.clone() },
            ..(*column).clone()
        });
        let inside: Vec<Column> = inside.collect();
        let splits = find_splits(&inside.iter().collect::<Vec<_>>(), &cells);
        Table { members: members.to_vec(), records: vec![None; columns.len()], columns, cells, splits }
    }

    /// Whether facts are sought about this column: it is one type of value in the result, or the length of a list there.
    pub fn is_subject(&self, column: usize) -> bool {
        let column = self.columns[column];
        column.source == super::column::ColumnSource::Result
            && !column.is_size_of_text()
            && column.part.is_none()
            && (column.types.len() == 1 || column.is_data)
    }

    /// Whether what holds between these columns is for this table to find.
    pub fn speaks_for(&self, a: usize, b: usize) -> bool {
        self.records[a].is_none() || self.records[a] != self.records[b]
    }

    /// The rows in which both have a value.
    pub fn pairs(&self, a: usize, b: usize) -> impl Iterator<Item = (usize, Val, Val)> {
        self.cells[a].iter().zip(&self.cells[b]).enumerate().filter_map(|(row, (a, b))| Some((row, (*a)?, (*b)?)))
    }

    pub fn conditions(&self) -> impl DoubleEndedIterator<Item = &Condition> {
        self.splits.iter().flatten()
    }

    pub fn meets(&self, row: usize, condition: &Condition) -> bool {
        condition.holds(self.cells[condition.column][row])
    }

    /// Whether the tests asked in several ways. The same answer to the same question shows no constant.
    pub fn is_varied(&self, corpus: &Corpus) -> bool {
        let events = self.members.iter().flat_map(|member| corpus.events_of(member.kind));
        events.map(|event| (event.test, &event.operation.args)).collect::<HashSet<_>>().len() >= 3
    }
}
