//! Scores checkers by the mutants that they catch.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value as Json;
use telltale_lang::checker::Checker;

use crate::hash::{pick, stable_hash};
use crate::mutant::{MutantKind, MutationSite};
use crate::path::follow;
use crate::replay::{concerns, run_as_recorded, violations_after_deadlines};
use crate::trace::{Operation, Test};

/// A mutant in a long test is replayed with the block that holds it, and with one block on either side.
const BLOCK: usize = 250;

#[derive(Clone, Copy, Debug)]
pub struct MutantSampling {
    /// The most mutants of each kind.
    pub limit: usize,
    /// A mutant for each value in a result, and not one for each result.
    pub every_value: bool,
    /// The default is all kinds.
    pub only: Option<MutantKind>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct MutantCounts {
    pub mutants: usize,
    pub caught: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct Score {
    pub tests: usize,
    pub kinds: BTreeMap<MutantKind, MutantCounts>,
    /// Some kind had more mutants than the limit.
    pub sampled: bool,
    pub checkers: Vec<CheckerScore>,
    /// The targets with the most missed mutants come first.
    pub targets: Vec<MutationTarget>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckerScore {
    pub name: String,
    pub caught: usize,
    /// Mutants that no other checker caught.
    pub caught_alone: usize,
    /// The tests in which the checker raises a violation with no mutant, and so gets no credit.
    pub false_alarms: Vec<String>,
}

/// The mutants of one kind, operation and field.
#[derive(Debug, Serialize)]
pub struct MutationTarget {
    pub kind: MutantKind,
    pub op: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(flatten)]
    pub tally: MutantCounts,
}

impl MutantSampling {
    fn kinds(self) -> impl Iterator<Item = MutantKind> {
        MutantKind::ALL.into_iter().filter(move |kind| self.only.is_none_or(|only| only == *kind))
    }
}

impl Score {
    pub fn total(&self) -> MutantCounts {
        let sum = |part: fn(&MutantCounts) -> usize| self.kinds.values().map(part).sum();
        MutantCounts { mutants: sum(|tally| tally.mutants), caught: sum(|tally| tally.caught) }
    }
}

impl MutantCounts {
    fn count(&mut self, is_caught: bool) {
        self.mutants += 1;
        self.caught += usize::from(is_caught);
    }
}

pub fn score(checkers: &[Arc<Checker>], tests: &[Test], sampling: MutantSampling) -> Score {
    let named = checkers.iter().map(|checker| CheckerScore { name: checker.name().into(), ..CheckerScore::default() });
    let kinds = sampling.kinds().map(|kind| (kind, MutantCounts::default())).collect();
    let mut score = Score { tests: tests.len(), kinds, checkers: named.collect(), ..Score::default() };
    let (sites, sampled) = choose_sites(tests, sampling);
    let mut replacements = NullReplacements { tests, found: HashMap::new() };
    let mut targets: BTreeMap<_, MutantCounts> = BTreeMap::new();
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
            let Some(mutant) = site.plant(&test.operations, replacements.find(operation, &site)) else { continue };
            let window = window(test, site.index);
            let mutated = mutant.apply(&test.operations, window.clone());
            let catches = |number: &&usize| {
                let checker = &checkers[**number];
                let whole =
                    || violations_after_deadlines(checker, &test.operations[window.clone()].iter().collect::<Vec<_>>());
                let raised = (concerns(checker, operation)
                    || mutant.added.iter().any(|added| concerns(checker, added)))
                .then(|| violations_after_deadlines(checker, &mutated));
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
    score.targets =
        targets.into_iter().map(|((kind, op, field), tally)| MutationTarget { kind, op, field, tally }).collect();
    score.targets.sort_by_key(|target| std::cmp::Reverse(target.tally.mutants - target.tally.caught));
    Score { sampled, ..score }
}

fn window(test: &Test, index: usize) -> Range<usize> {
    let block = index / BLOCK;
    let length = test.operations.len();
    if length <= 3 * BLOCK { 0..length } else { block.saturating_sub(1) * BLOCK..length.min((block + 2) * BLOCK) }
}

/// Each test's sites, and whether any were left out. The choice depends on the tests alone, never on the checkers.
fn choose_sites(tests: &[Test], sampling: MutantSampling) -> (Vec<Vec<MutationSite>>, bool) {
    let mut chosen = vec![Vec::new(); tests.len()];
    let mut sampled = false;
    for kind in sampling.kinds() {
        let mut lowest = BTreeMap::new();
        for (number, test) in tests.iter().enumerate() {
            for (index, operation) in test.operations.iter().enumerate() {
                let all = MutationSite::all(kind, index, operation);
                let seed = stable_hash(&format!("{} {index}", test.name));
                let sites = if sampling.every_value { all } else { Vec::from_iter(pick(&all, seed).cloned()) };
                for (place, site) in sites.into_iter().enumerate() {
                    lowest.insert((stable_hash(&format!("{seed} {place}")), number, index, place), site);
                    sampled |= lowest.len() > sampling.limit && lowest.pop_last().is_some();
                }
            }
        }
        for ((_, number, ..), site) in lowest {
            chosen[number].push(site);
        }
    }
    (chosen, sampled)
}

/// What to put in place of a null, when its own test has nothing else there.
struct NullReplacements<'a> {
    tests: &'a [Test],
    found: HashMap<(&'a str, Option<String>), Option<&'a Json>>,
}

impl<'a> NullReplacements<'a> {
    fn find(&mut self, operation: &'a Operation, site: &MutationSite) -> Option<&'a Json> {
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
