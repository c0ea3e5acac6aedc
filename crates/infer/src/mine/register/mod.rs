//! Shadow state of one value for each key: a stored value, a count, a version, an owner or a flag.
//!
//! A model grows from a seed, which says how one operation shows the state. `learn` finds what the other operations
//! check and do, `repair` weakens that until no test contradicts it, and `write` makes it a checker.

mod learn;
mod model;
mod repair;
mod seeds;
mod simulate;
mod write;

use std::cell::Cell;
use std::collections::HashSet;

use learn::learn;
use model::{Check, Effect, RegisterModel};
use repair::{judge, repair};
use seeds::{Observation, ObservationKind, questions};
use simulate::{Simulator, find_neighbours};

use super::column::ColumnSource;
use super::corpus::Corpus;
use super::keys::{KeyedEvent, Keying, keyings};
use super::{Pattern, Proposal};

/// Events visited, over all models.
const MAX_WORK: u64 = 150_000_000;
/// The evidence that a model needs, and what each repair and each exception by an argument adds to that.
const NEEDED_BITS: f64 = 7.0;
const NEEDED_BITS_IF_ASSERTED: f64 = 4.0;
const BITS_PER_EXCEPTION: f64 = 10.0;

/// A keying, with its timelines.
type Keyed = (Keying, Vec<Vec<KeyedEvent>>);

struct ScoredModel {
    keying: usize,
    model: RegisterModel,
    bits: f64,
}

/// Also tells whether the search ran to its end.
pub fn propose(corpus: &Corpus) -> (Vec<Proposal>, bool) {
    let (neighbours, work) = (find_neighbours(corpus), Cell::new(0));
    let is_crowded = neighbours.iter().filter(|(first, last)| first != last).count() * 2 > neighbours.len();
    let mut answered = HashSet::new();
    let mut proposals = Vec::new();
    let mut keyed: Option<(usize, Vec<Keyed>)> = None;
    for question in questions(corpus) {
        if work.get() > MAX_WORK {
            return (proposals, false);
        } else if question.is_among(corpus, &answered) {
            continue;
        }
        let with_timelines = |keying: Keying| (keying.clone(), keying.timelines(corpus));
        let known = keyed.take().filter(|(kind, _)| *kind == question.kind);
        let fresh = || (question.kind, keyings(corpus, question.kind).into_iter().map(with_timelines).collect());
        let (_, keyed) = keyed.insert(known.unwrap_or_else(fresh));
        let best = |ignores_overlaps: bool| {
            let mut best: Option<ScoredModel> = None;
            for (number, (keying, timelines)) in keyed.iter().enumerate() {
                let simulator =
                    Simulator { corpus, keying, timelines, neighbours: &neighbours, ignores_overlaps, work: &work };
                // A wider key, or one by session, claims more than the tests may have tried, so it must explain more.
                let margin = if keying.parts == 0 || keying.by_session { 1.5 } else { 1.1 };
                let found = answer(&simulator, &question)
                    .filter(|(_, bits)| best.as_ref().is_none_or(|best| *bits > best.bits * margin));
                best = found.map(|(model, bits)| ScoredModel { keying: number, model, bits }).or(best);
            }
            best
        };
        // Few operations are alone in a busy test, so those may show only part of the model. The engine has the last word.
        let found: Vec<ScoredModel> = is_crowded.then(|| best(true)).flatten().into_iter().chain(best(false)).collect();
        let Some(surest) = found.last() else { continue };
        let checks = checked(corpus, &keyed[surest.keying].0, &surest.model);
        // Several questions can lead to one model.
        if checks.iter().filter(|check| answered.contains(*check)).count() * 2 > checks.len() {
            continue;
        }
        answered.extend(checks);
        let variants =
            found.iter().map(|found| write::write(corpus, &keyed[found.keying].0, &found.model, &question.meaning));
        let pattern = if question.is_flag() { Pattern::Refusal } else { Pattern::Value };
        proposals.push(Proposal::with_fallbacks(pattern, variants.collect()).asserted_if(question.is_asserted));
    }
    (proposals, true)
}

/// The first model that grows from one of the question's seeds, and its evidence.
fn answer(simulator: &Simulator, question: &Observation) -> Option<(RegisterModel, f64)> {
    question.seeds(simulator.corpus, simulator.keying).iter().find_map(|seed| {
        let model = learn(simulator, seed);
        let (model, verdict, repairs) = if simulator.ignores_overlaps {
            let verdict = judge(simulator, &model);
            (verdict.passed >= 20 + verdict.failed.len() * 3 / 2).then_some((model, verdict, 0))?
        } else {
            repair(simulator, model)?
        };
        let roles = simulator.keying.roles.iter().zip(&model.cases);
        let by_argument = roles.filter(|(role, cases)| {
            cases[0]
                .condition
                .as_ref()
                .is_some_and(|by| simulator.corpus.column((role.kind, by.column)).source == ColumnSource::Args)
        });
        let needed = if question.is_asserted { NEEDED_BITS_IF_ASSERTED } else { NEEDED_BITS };
        let bits = verdict.bits - BITS_PER_EXCEPTION * (repairs + by_argument.count()) as f64;
        if repairs > 0 && matches!(question.topic, ObservationKind::InvariantKind(_)) {
            return None;
        }
        let is_changed =
            model.cases.iter().flatten().any(|case| matches!(case.effect, Effect::Set(_) | Effect::Add(_)));
        // That a value merely stayed is also true of any that the tests did not happen to change.
        let needed = if is_changed { needed } else { needed * 6.0 };
        (bits >= needed && question.is_answered_by(simulator.corpus, simulator.keying, &model)).then_some((model, bits))
    })
}

/// The fields that a model already checks, each as its kind and its CEL. A refusal or a flag is named by its condition.
fn checked(corpus: &Corpus, keying: &Keying, model: &RegisterModel) -> Vec<(usize, String)> {
    let cases =
        keying.roles.iter().zip(&model.cases).flat_map(|(role, cases)| cases.iter().map(|case| (role.kind, case)));
    let named = cases.filter_map(|(kind, case)| match case.check? {
        Check::Equals(model::Operand::Column(column)) | Check::Shows(column, _) => {
            Some((kind, corpus.column((kind, column)).cel.clone()))
        }
        _ => Some((kind, seeds::name_of_case(corpus, kind, &case.condition))),
    });
    named.collect()
}
