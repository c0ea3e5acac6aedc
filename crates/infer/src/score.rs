//! Scores checkers by the mutants that they catch.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value as Json;
use telltale_lang::checker::Checker;

use crate::hash::{pick, stable_hash};
use crate::mutant::{MutantKind, Site};
use crate::path::follow;
use crate::replay::{concerns, run_as_recorded, violations_in_the_end};
use crate::trace::{Operation, Test};

/// A mutant in a long test is replayed with the block that holds it, and with one block on either side.
const BLOCK: usize = 250;

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The most mutants of each kind.
    pub limit: usize,
    /// A mutant for each value in a result, and not one for each result.
    pub every_value: bool,
    /// The default is all kinds.
    pub only: Option<MutantKind>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub mutants: usize,
    pub caught: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct Score {
    pub tests: usize,
    pub kinds: BTreeMap<MutantKind, Tally>,
    /// Some kind had more mutants than the limit.
    pub sampled: bool,
    pub checkers: Vec<CheckerScore>,
    /// Those with the most missed come first.
    pub targets: Vec<Target>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckerScore {
    pub name: String,
    pub caught: usize,
    /// Those that no other checker caught.
    pub caught_alone: usize,
    /// The tests in which it raises a violation with no mutant. It gets no credit in them.
    pub false_alarms: Vec<String>,
}

/// The mutants of one kind, operation and field.
#[derive(Debug, Serialize)]
pub struct Target {
    pub kind: MutantKind,
    pub op: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Sampling {
    fn kinds(self) -> impl Iterator<Item = MutantKind> {
        MutantKind::ALL.into_iter().filter(move |kind| self.only.is_none_or(|only| only == *kind))
    }
}

impl Score {
    pub fn total(&self) -> Tally {
        let sum = |part: fn(&Tally) -> usize| self.kinds.values().map(part).sum();
        Tally { mutants: sum(|tally| tally.mutants), caught: sum(|tally| tally.caught) }
    }
}

impl Tally {
    fn count(&mut self, is_caught: bool) {
        self.mutants += 1;
        self.caught += usize::from(is_caught);
    }
}

pub fn score(checkers: &[Arc<Checker>], tests: &[Test], sampling: Sampling) -> Score {
    let named = checkers.iter().map(|checker| CheckerScore { name: checker.name().into(), ..CheckerScore::default() });
    let kinds = sampling.kinds().map(|kind| (kind, Tally::default())).collect();
    let mut score = Score { tests: tests.len(), kinds, checkers: named.collect(), ..Score::default() };
    let (sites, sampled) = choose_sites(tests, sampling);
    let mut spares = Spares { tests, found: HashMap::new() };
    let mut targets: BTreeMap<_, Tally> = BTreeMap::new();
    for (test, sites) in tests.iter().zip(sites) {
        let mut trusted = Vec::new();
        for (number, checker) in checkers.iter().enumerate() {
            match run_as_recorded(checker, &test.operations, test.follows_gap).counts.violations {
                0 => trusted.push(number),
                _ => score.checkers[number].false_alarms.push(test.name.clone()),
            }
        }
        // A part of a test, or its deadlines once the clock runs on, may raise violations with no mutant.
        let mut unmutated: HashMap<(usize, usize), u64> = HashMap::new();
        for site in sites {
            let operation = &test.operations[site.index];
            let Some(mutant) = site.plant(&test.operations, spares.find(operation, &site)) else { continue };
            let window = window(test, site.index);
            let mutated = mutant.apply(&test.operations, window.clone());
            let catches = |number: &&usize| {
                let checker = &checkers[**number];
                let whole =
                    || violations_in_the_end(checker, &test.operations[window.clone()].iter().collect::<Vec<_>>());
                let raised = (concerns(checker, operation)
                    || mutant.added.iter().any(|added| concerns(checker, added)))
                .then(|| violations_in_the_end(checker, &mutated));
                raised.is_some_and(|raised| {
                    raised > 0 && raised > *unmutated.entry((**number, site.index / BLOCK)).or_insert_with(whole)
                })
            };
            let catchers: Vec<&usize> = trusted.iter().filter(catches).collect();
            for number in &catchers {
                score.checkers[**number].caught += 1;
                score.checkers[**number].caught_alone += usize::from(catchers.len() == 1);
            }
            score.kinds.entry(site.kind).or_default().count(!catchers.is_empty());
            targets.entry((site.kind, operation.op.clone(), site.field())).or_default().count(!catchers.is_empty());
        }
    }
    score.targets = targets.into_iter().map(|((kind, op, field), tally)| Target { kind, op, field, tally }).collect();
    score.targets.sort_by_key(|target| std::cmp::Reverse(target.tally.mutants - target.tally.caught));
    Score { sampled, ..score }
}

fn window(test: &Test, index: usize) -> Range<usize> {
    let (block, length) = (index / BLOCK, test.operations.len());
    if length <= 3 * BLOCK { 0..length } else { block.saturating_sub(1) * BLOCK..length.min((block + 2) * BLOCK) }
}

/// For each test, and whether any were left out. Which ones depends on the tests alone, and never on the checkers.
fn choose_sites(tests: &[Test], sampling: Sampling) -> (Vec<Vec<Site>>, bool) {
    let (mut chosen, mut sampled) = (vec![Vec::new(); tests.len()], false);
    for kind in sampling.kinds() {
        let mut lowest = BTreeMap::new();
        for (number, test) in tests.iter().enumerate() {
            for (index, operation) in test.operations.iter().enumerate() {
                let (all, seed) = (Site::all(kind, index, operation), stable_hash(&format!("{} {index}", test.name)));
                let sites = if sampling.every_value { all } else { Vec::from_iter(pick(&all, seed).cloned()) };
                for (place, site) in sites.into_iter().enumerate() {
                    lowest.insert((stable_hash(&format!("{seed} {place}")), number, index, place), site);
                    sampled |= lowest.len() > sampling.limit && lowest.pop_last().is_some();
                }
            }
        }
        lowest.into_iter().for_each(|((_, number, ..), site)| chosen[number].push(site));
    }
    (chosen, sampled)
}

/// What to put in place of a null, when its own test has nothing else there.
struct Spares<'a> {
    tests: &'a [Test],
    found: HashMap<(&'a str, Option<String>), Option<&'a Json>>,
}

impl<'a> Spares<'a> {
    fn find(&mut self, operation: &'a Operation, site: &Site) -> Option<&'a Json> {
        let tests = self.tests;
        follow(&operation.result, &site.place).filter(|value| value.is_null() && site.kind == MutantKind::Changed)?;
        *self.found.entry((&operation.op, site.field())).or_insert_with(|| {
            let alike = tests
                .iter()
                .flat_map(|test| &test.operations)
                .filter(|other| (&other.op, other.outcome) == (&operation.op, operation.outcome));
            alike.filter_map(|other| follow(&other.result, &site.place)).find(|value| !value.is_null())
        })
    }
}
