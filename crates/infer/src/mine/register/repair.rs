//! Weakens a model until no test contradicts it, and weighs what is left.

use std::collections::{BTreeSet, HashMap};

use telltale_core::spec::Outcome;

use super::model::{Check, Effect, GlobalReset, RegisterModel};
use super::simulate::{Simulator, StateSample};
use crate::mine::column::{ColumnSource, Type, Val};
use crate::mine::condition::Predicate;

const MAX_REPAIRS: usize = 8;
/// The kinds of event that are tried as the cause of one contradiction.
const MAX_SUSPECTS: usize = 10;
/// What a match on a distinctive value is worth, and the least for one on a value that had to be worked out.
const DISTINCTIVE_BITS: f64 = 8.0;
const COMPUTED_BITS: f64 = 3.0;

pub struct ModelScore<'c> {
    pub passed: usize,
    pub failed: Vec<StateSample<'c>>,
    /// How unlikely it is that the checks passed by chance.
    pub bits: f64,
}

pub fn judge<'c>(simulator: &Simulator<'c>, model: &RegisterModel) -> ModelScore<'c> {
    let mut verdict = ModelScore { passed: 0, failed: Vec::new(), bits: 0.0 };
    let mut predicted: Vec<(Val, bool)> = Vec::new();
    for sample in simulator.run(model) {
        let Some((check, state)) = model.cases[sample.entry.role][sample.case].check.zip(sample.before) else {
            continue;
        };
        if !check.holds(state, sample.row) {
            verdict.failed.push(sample);
            continue;
        }
        verdict.passed += 1;
        predicted.extend(
            check.reveals(sample.row).map(|_| (state, sample.is_computed || matches!(check, Check::Shows(..)))),
        );
    }
    let mut counts: HashMap<Val, usize> = HashMap::new();
    predicted.iter().for_each(|(value, _)| *counts.entry(*value).or_default() += 1);
    for (value, is_computed) in predicted.iter().filter(|_| counts.len() > 1) {
        let surprise = (predicted.len() as f64 / counts.get(value).copied().unwrap_or(1) as f64).log2();
        let least = if value.is_distinctive() {
            DISTINCTIVE_BITS
        } else if *is_computed {
            COMPUTED_BITS
        } else {
            0.0
        };
        verdict.bits += surprise.max(least).min(surprise * DISTINCTIVE_BITS).min(DISTINCTIVE_BITS);
    }
    verdict
}

/// The model with no contradiction left, and how many repairs that took.
pub fn repair<'c>(
    simulator: &Simulator<'c>,
    mut model: RegisterModel,
) -> Option<(RegisterModel, ModelScore<'c>, usize)> {
    let mut verdict = judge(simulator, &model);
    let passed_at_first = verdict.passed;
    if verdict.failed.len() * 3 > verdict.passed + 3 {
        return None;
    }
    for repairs in 0..=MAX_REPAIRS {
        let Some(failure) = verdict.failed.first() else { return Some((model, verdict, repairs)) };
        let tried =
            weakenings(simulator, &model, failure).into_iter().map(|weaker| (judge(simulator, &weaker), weaker));
        let helpful = tried.filter(|(after, _)| after.failed.len() < verdict.failed.len());
        // The fewest checks lost for each contradiction that goes.
        let price = |after: &ModelScore| {
            (verdict.passed.saturating_sub(after.passed) + 1) * 1000 / (verdict.failed.len() - after.failed.len())
        };
        (verdict, model) =
            helpful.min_by_key(|(after, _)| price(after)).filter(|(after, _)| after.passed * 4 >= passed_at_first)?;
    }
    None
}

/// Each would excuse this failure: the write is not understood, the read is not, or something else came between.
fn weakenings(simulator: &Simulator, model: &RegisterModel, failure: &StateSample) -> Vec<RegisterModel> {
    let corpus = simulator.corpus;
    let changed = |change: &dyn Fn(&mut RegisterModel)| {
        let mut weaker = model.clone();
        change(&mut weaker);
        weaker
    };
    let mut models = Vec::from_iter(
        failure.writer.map(|(role, case)| changed(&|model| model.cases[role][case].effect = Effect::Forget)),
    );
    models.push(changed(&|model| model.cases[failure.entry.role][failure.case].check = None));
    let between = simulator.neighbours[failure.known_since].0..=simulator.neighbours[failure.entry.event].1;
    let mut suspects = BTreeSet::new();
    for (at, event) in between.rev().map(|at| (at, &corpus.events[at])).filter(|(at, _)| *at != failure.known_since) {
        let kind = &corpus.kinds[event.kind];
        let role = simulator.keying.role_of(event.kind);
        let case = role.and_then(|role| model.case_of(role, &event.values));
        let only_reads = case.is_some_and(|(_, case)| case.effect == Effect::Keep && case.check.is_some());
        if at == failure.entry.event || kind.outcome != Outcome::Ok || only_reads || !suspects.insert(event.kind) {
            continue;
        } else if suspects.len() > MAX_SUSPECTS {
            break;
        }
        models.extend(
            role.zip(case).map(|(role, (case, _))| changed(&|model| model.cases[role][case].effect = Effect::Forget)),
        );
        let flags = kind.splits.iter().flatten().filter(|condition| {
            let by = &kind.columns[condition.column];
            by.source == ColumnSource::Args
                && by.is(Type::Bool)
                && condition.test == Predicate::Is(Val::Bool(true))
                && condition.admits(&event.values)
        });
        // One that has a key of its own only reaches others when a flag tells it to.
        for condition in role
            .is_none()
            .then_some(None)
            .into_iter()
            .chain(flags.cloned().map(Some))
            .filter(|_| simulator.keying.parts > 0)
        {
            models.push(changed(&|model| {
                model.global_resets.push(GlobalReset { kind: event.kind, condition: condition.clone() })
            }));
        }
    }
    models
}
