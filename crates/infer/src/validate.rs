//! What every candidate must show, whoever proposed it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use telltale_core::diagnostic::Diagnostics;
use telltale_core::spec::{CheckerSpec, ExampleSpec, Expectation};
use telltale_core::text::{printable, shorten};
use telltale_engine::Bundle;
use telltale_lang::checker::Checker;

use crate::example::ExampleBuilder;
use crate::mutant::{MutantKind, MutationSite};
use crate::path::Step;
use crate::replay::{ReplayResult, concerns, run_as_recorded, violations_after_deadlines};
use crate::trace::{Operation, Test};

/// Most candidates that fail do so early, so a long test is first tried this far.
const PREFIX_OPERATIONS: usize = 1000;
const NAMED_SOURCES: usize = 3;
const TESTS_TO_MUTATE: usize = 6;
const MUTANTS_PER_TEST: usize = 120;
/// How many of the operations that concern the checker are searched for an example, in turn.
const EXAMPLE_SPANS: [usize; 4] = [16, 64, 256, 2048];

/// The steps of validation, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ValidationStep {
    /// The candidate compiles, and `telltale lint` has no warning.
    Compile,
    /// The candidate passes the tests that it came from, with real checks.
    OwnTests,
    /// The candidate raises nothing on the other passing tests.
    OtherTests,
    /// The candidate catches a mutant, also when it has joined a running stream.
    Mutants,
    /// There is time to try the candidate, and room for it in the bundle.
    #[serde(rename = "room")]
    Capacity,
}

/// Why a candidate is dropped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{reason}")]
pub struct ValidationError {
    pub stage: ValidationStep,
    pub reason: String,
}

/// A candidate that passed every step.
#[derive(Clone, Debug)]
pub struct ValidatedChecker {
    /// The candidate, with a passing and a failing example where placeholders can stand for the tests' values, and its
    /// source tests named in its description.
    pub checker: CheckerSpec,
    /// The candidate's own tests in which it made a check.
    pub sources: Vec<String>,
    /// Passed checks, in its own tests and in the others.
    pub own_checks: u64,
    pub other_checks: u64,
}

/// Tries a candidate against the tests that it came from, and against other passing tests.
pub fn validate(candidate: &CheckerSpec, own: &[&Test], others: &[&Test]) -> Result<ValidatedChecker, ValidationError> {
    let mut spec = CheckerSpec { examples: Vec::new(), ..candidate.clone() };
    let checker = compile(&spec).map_err(|reason| ValidationError { stage: ValidationStep::Compile, reason })?;
    let own_runs = run_expecting_no_alarm(&checker, own, ValidationStep::OwnTests)?;
    let mut sources: Vec<(&Test, u64)> =
        own.iter().zip(&own_runs).map(|(test, run)| (*test, run.counts.passed)).collect();
    sources.retain(|(_, passed)| *passed > 0);
    if sources.is_empty() {
        let reason = match own_runs.iter().map(|run| run.counts.inconclusive).sum::<u64>() {
            0 => "it makes no check in its own tests: no rule with an `assert` matches an event".into(),
            count => {
                format!("all of its {count} checks are inconclusive: they read state that is not set, or wait too long")
            }
        };
        return Err(ValidationError { stage: ValidationStep::OwnTests, reason });
    }
    let other_checks =
        run_expecting_no_alarm(&checker, others, ValidationStep::OtherTests)?.iter().map(|run| run.counts.passed).sum();
    // The tests with the densest checks make the best examples.
    sources.sort_by_key(|(test, passed)| std::cmp::Reverse(passed * 1000 / (test.operations.len() as u64 + 10)));
    spec.examples = find_examples(&checker, sources.iter().map(|(test, _)| *test))?;
    let own_checks = sources.iter().map(|(_, passed)| passed).sum();
    let mut seen = std::collections::HashSet::new();
    let sources: Vec<String> =
        sources.iter().map(|(test, _)| test.name.clone()).filter(|name| seen.insert(name.clone())).collect();
    spec.description = Some(with_sources(spec.description.as_deref().unwrap_or_default(), &sources));
    Ok(ValidatedChecker { checker: spec, sources, own_checks, other_checks })
}

fn compile(spec: &CheckerSpec) -> Result<Arc<Checker>, String> {
    let bundle = json!({"workload": {"selector": {"matchLabels": {"app": "any"}}}, "checkers": [spec]});
    let mut bundle = Bundle::compile(&bundle).map_err(|faults| format!("it does not compile: {faults}"))?;
    match bundle.checkers.pop() {
        Some(checker) if bundle.warnings.is_empty() => Ok(checker),
        _ => Err(format!("lint warns of it: {}", Diagnostics(bundle.warnings))),
    }
}

fn run_expecting_no_alarm(
    checker: &Arc<Checker>,
    tests: &[&Test],
    stage: ValidationStep,
) -> Result<Vec<ReplayResult>, ValidationError> {
    let runs = tests.iter().map(|test| {
        let run = |operations| run_as_recorded(checker, operations, test.follows_gap);
        // A prefix may lack the write that explains a read, so two prefixes must fail to end the run early.
        let is_noisy = |length| test.operations.get(..length).map(run).filter(|run| !run.is_clean());
        let early = is_noisy(2 * PREFIX_OPERATIONS).filter(|_| is_noisy(PREFIX_OPERATIONS).is_some());
        let run = early.unwrap_or_else(|| run(&test.operations));
        if run.is_clean() {
            return Ok(run);
        }
        let what = if run.counts.violations > 0 { "raises a false alarm" } else { "ends in an error" };
        let first_failure = printable(&shorten(run.first_failure.unwrap_or_default(), 400));
        Err(ValidationError {
            stage,
            reason: format!("it {what} in the passing test {}: {first_failure}", printable(&test.name)),
        })
    });
    runs.collect()
}

fn find_examples<'a>(
    checker: &Arc<Checker>,
    tests: impl Iterator<Item = &'a Test>,
) -> Result<Vec<ExampleSpec>, ValidationError> {
    let examples = ExampleBuilder::new(checker);
    let mut reason = "it makes no check when it joins a running stream, as it does live: set its state from what \
                      events show, or use `afterGap: Reset`";
    let passing = tests.filter_map(|test| Some((test, passing_span(checker, &examples, test)?)));
    for (test, span) in passing.take(TESTS_TO_MUTATE) {
        let core: Vec<usize> =
            examples.cut(&select(test, &span), Expectation::Pass).iter().map(|at| span[*at]).collect();
        let pass = examples.write("as-tested", &select(test, &core), Expectation::Pass);
        match (pass, failing_example(checker, &examples, test, &span, &core)) {
            (Some(pass), Some(violation)) => {
                return Ok([pass, violation].into_iter().filter_map(|it| examples.with_placeholders(it)).collect());
            }
            (None, _) => reason = "its shortest example is too large for a bundle",
            (_, None) => {
                reason = "it catches no mutant: no changed result, and no dropped, repeated or reordered event"
            }
        }
    }
    Err(ValidationError { stage: ValidationStep::Mutants, reason: reason.into() })
}

/// The indexes of the first operations that concern the checker, enough of them for it to pass a check.
fn passing_span(checker: &Checker, examples: &ExampleBuilder, test: &Test) -> Option<Vec<usize>> {
    let concerned = (0..test.operations.len()).filter(|index| concerns(checker, &test.operations[*index]));
    let mut spans = EXAMPLE_SPANS.into_iter().map(|length| concerned.clone().take(length).collect::<Vec<_>>());
    spans.find(|span| examples.shows(&select(test, span), Expectation::Pass))
}

/// An example made from a mutant that the checker catches. Mutants in the `core` of a passed check are tried first.
fn failing_example(
    checker: &Arc<Checker>,
    examples: &ExampleBuilder,
    test: &Test,
    span: &[usize],
    core: &[usize],
) -> Option<ExampleSpec> {
    let operations = &test.operations;
    let unmutated = violations_after_deadlines(checker, &select(test, span));
    let sites = [core, span].into_iter().flat_map(|indexes| {
        MutantKind::ALL.into_iter().flat_map(move |kind| {
            indexes.iter().rev().flat_map(move |index| MutationSite::all(kind, *index, &operations[*index]))
        })
    });
    let is_read =
        |site: &MutationSite| !matches!(site.place.last(), Some(Step::Field(name)) if !examples.mentions(name));
    // Fields that the checker names come first, but it may also read the object that holds one.
    let named = sites.clone().filter(is_read);
    let unnamed = sites.filter(|site| !is_read(site));
    named.take(MUTANTS_PER_TEST).chain(unnamed.take(MUTANTS_PER_TEST / 10)).find_map(|site| {
        let mutant = site.plant(operations, None)?;
        let mutated = mutant.apply(operations, span.iter().copied());
        if violations_after_deadlines(checker, &mutated) <= unmutated {
            return None;
        }
        let name = format!("{}-{}", site.kind.as_str(), if site.kind.alters_result() { "result" } else { "event" });
        let short = core.contains(&site.index).then(|| mutant.apply(operations, core.iter().copied()));
        short.and_then(|short| examples.write(&name, &short, Expectation::Violation)).or_else(|| {
            let kept = examples
                .shows(&mutated, Expectation::Violation)
                .then(|| examples.cut(&mutated, Expectation::Violation))?;
            examples.write(&name, &kept.iter().map(|at| mutated[*at]).collect::<Vec<_>>(), Expectation::Violation)
        })
    })
}

fn select<'a>(test: &'a Test, indexes: &[usize]) -> Vec<&'a Operation> {
    indexes.iter().filter_map(|index| test.operations.get(*index)).collect()
}

fn with_sources(description: &str, sources: &[String]) -> String {
    let named: Vec<String> =
        sources.iter().take(NAMED_SOURCES).map(|name| printable(&shorten(name.clone(), 120))).collect();
    let more = match sources.len() - named.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    format!("{description} Derived from {}{more}.", named.join(", ")).trim_start().into()
}
