//! Sets part of the input aside, so that candidates meet events that did not suggest them.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use crate::hash::stable_hash;
use crate::trace::{Operation, Test};

/// One test in this many is held out, or that share of the end of a test.
const ONE_IN: usize = 4;
/// A shorter test has too little to spare.
const MIN_TO_CUT: usize = 40;

/// The tests to learn from, and those that only validate.
pub struct Split<'a> {
    /// Each with the number of its operations that are learned from.
    pub(crate) learned: Vec<(&'a Test, usize)>,
    pub held_out: Vec<&'a Test>,
}

impl<'a> Split<'a> {
    /// With no `validation` tests, part of `tests` is held out.
    pub fn new(tests: &'a [Test], validation: &'a [Test]) -> Split<'a> {
        let learned = tests.iter().map(|test| (test, test.operations.len())).collect();
        if validation.is_empty() { hold_out(tests) } else { Split { learned, held_out: validation.iter().collect() } }
    }

    pub fn taught(&self) -> Vec<&'a Test> {
        self.learned.iter().map(|(test, _)| *test).collect()
    }
}

/// What is held out never has the only event of some sort: a model that had not heard of a write could only be wrong.
fn hold_out(tests: &[Test]) -> Split<'_> {
    let mut split = Split { learned: Vec::new(), held_out: Vec::new() };
    let sorts: Vec<HashSet<String>> = tests.iter().map(|test| test.operations.iter().map(sort_of).collect()).collect();
    let mut holders: HashMap<&str, usize> = HashMap::new();
    sorts.iter().flatten().for_each(|sort| *holders.entry(sort).or_default() += 1);
    let mut order: Vec<usize> = (0..tests.len()).collect();
    order.sort_by_key(|at| stable_hash(&tests[*at].name));
    let mut held = HashSet::new();
    for at in order {
        let can_be_spared = sorts[at].iter().all(|sort| holders.get(sort.as_str()).is_some_and(|count| *count > 2));
        if held.len() < tests.len() / ONE_IN && can_be_spared {
            sorts[at].iter().for_each(|sort| *holders.entry(sort).or_insert(1) -= 1);
            held.insert(at);
        }
    }
    for (at, test) in tests.iter().enumerate() {
        match held.is_empty().then(|| beginning(test)).flatten() {
            Some(length) => split.learned.push((test, length)),
            None if held.contains(&at) => split.held_out.push(test),
            None => split.learned.push((test, test.operations.len())),
        }
    }
    split
}

fn beginning(test: &Test) -> Option<usize> {
    let operations = &test.operations;
    let mut seen = HashSet::new();
    // An operation with no arguments may be only a tick of the clock.
    let is_news = |operation: &Operation| {
        seen.insert(sort_of(operation)) && operation.args.as_object().is_none_or(|args| !args.is_empty())
    };
    let last_news =
        operations.iter().map(is_news).enumerate().filter(|(_, is_news)| *is_news).last().map_or(0, |(at, _)| at);
    let cut = (operations.len() - operations.len() / ONE_IN).max(last_news + 1);
    (operations.len() >= MIN_TO_CUT && cut < operations.len()).then_some(cut)
}

/// The operation, its outcome, and the flags that are set in its arguments.
fn sort_of(operation: &Operation) -> String {
    let arguments = operation.args.as_object().into_iter().flatten();
    let flags: Vec<&String> =
        arguments.filter(|(_, value)| **value == Json::Bool(true)).map(|(name, _)| name).collect();
    format!("{} {} {flags:?}", operation.op, operation.outcome.as_str())
}
