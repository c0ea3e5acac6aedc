//! A model as a checker.

use telltale_core::spec::{CheckerSpec, OnUnknown, Outcome, RuleSpec};

use super::model::{Case, Change, Check, Effect, Operand, RegisterModel};
use crate::mine::builder::{CheckerBuilder, KEY_RETENTION, checker, in_words, rule, subject};
use crate::mine::condition::Condition;
use crate::mine::corpus::{Corpus, Kind};
use crate::mine::keys::Keying;

/// What the state stands for.
#[derive(Clone)]
pub struct StateDescription {
    pub variable: String,
    pub name: String,
    /// The start of a sentence, such as "result.value of get".
    pub words: String,
    pub kind: usize,
}

/// One key cannot make another forget, so a model with global resets keeps all of its keys in one map.
pub fn write(corpus: &Corpus, keying: &Keying, model: &RegisterModel, meaning: &StateDescription) -> CheckerSpec {
    let (variable, is_one_map) = (&meaning.variable, !model.global_resets.is_empty());
    let conditions = |kind: &Kind, condition: &Option<Condition>| -> Vec<String> {
        condition.iter().flat_map(|condition| condition.cel(&kind.columns[condition.column], &corpus.values)).collect()
    };
    let wipes = model.global_resets.iter().map(|global_reset| RuleSpec {
        update: vec![format!("delete state.{variable}")],
        ..rule(&corpus.kinds[global_reset.kind], conditions(&corpus.kinds[global_reset.kind], &global_reset.condition))
    });
    let mut rules: Vec<RuleSpec> = wipes.collect();
    let (mut writers, mut readers) = (Vec::new(), Vec::new());
    for (role, cases) in keying.roles.iter().zip(&model.cases) {
        let (kind, key) = (&corpus.kinds[role.kind], role.cel(corpus));
        let has_completed = corpus.kinds.iter().any(|other| other.op == kind.op && other.outcome == Outcome::Ok);
        if kind.outcome == Outcome::Unknown && has_completed {
            continue;
        }
        let (state, key) = match key {
            Some(key) if is_one_map => (format!("state.{variable}[{key}]"), None),
            key => (format!("state.{variable}"), key),
        };
        let is_uniform = cases.iter().all(|case| (case.check, case.effect) == (cases[0].check, cases[0].effect));
        for case in cases.iter().take(if is_uniform { 1 } else { cases.len() }) {
            let (assert, update) = statements(corpus, kind, case, &state);
            writers.extend(matches!(case.effect, Effect::Set(_) | Effect::Add(_)).then_some(kind.op.as_str()));
            readers.extend(assert.is_some().then(|| subject(kind)));
            let mut rule = rule(kind, if is_uniform { Vec::new() } else { conditions(kind, &case.condition) });
            if kind.outcome == Outcome::Unknown {
                rule.outcomes = None;
            }
            let on_unknown = (case.effect == Effect::Keep && kind.outcome == Outcome::Ok).then_some(OnUnknown::Skip);
            if assert.is_some() || update.is_some() {
                rules.push(RuleSpec { key: key.clone(), assert, update: Vec::from_iter(update), on_unknown, ..rule });
            }
        }
    }
    let (name, course) = match writers.first() {
        Some(_) => (
            format!("{} follows {}", meaning.name, in_words(writers.iter().copied().take(3))),
            format!("follows from earlier {}", in_words(writers)),
        ),
        None => (format!("{} stays the same", meaning.name), "stays the same while nothing changes it".into()),
    };
    let readers = in_words(readers.iter().map(String::as_str));
    let description = format!(
        "{} {course}{}. It is checked in {readers}.",
        meaning.words,
        keying.in_words(corpus, meaning.kind).replace(" for each", ", for each")
    );
    let checker = checker(&name, description, rules).ordered_for(corpus);
    if is_one_map { checker.capped() } else { checker.retaining(&[variable], KEY_RETENTION) }
}

/// The assertion and the update. A read also sets the state, which is how a checker that joins late comes to know it.
fn statements(corpus: &Corpus, kind: &Kind, case: &Case, state: &str) -> (Option<String>, Option<String>) {
    let cel = |operand: Operand| match operand {
        Operand::Column(column) => kind.columns[column].cel.clone(),
        Operand::Constant(value) => corpus.values.literal(value),
    };
    let changed = |base: &str, change: Change| {
        format!("{base} {} {}", if change.subtracts { '-' } else { '+' }, cel(change.amount))
    };
    let assert = case.check.map(|check| match check {
        Check::Equals(operand @ Operand::Column(_)) => format!("{} == {state}", cel(operand)),
        Check::Equals(operand) => format!("{state} == {}", cel(operand)),
        Check::Differs(operand) => format!("{state} != {}", cel(operand)),
        Check::AtLeast(operand) => format!("{state} >= {}", cel(operand)),
        Check::Below(operand) => format!("{state} < {}", cel(operand)),
        Check::Shows(column, change) => format!("{} == {}", kind.columns[column].cel, changed(state, change)),
    });
    let revealed = if let Some(Check::Equals(operand)) = case.check { Some(cel(operand)) } else { None };
    let update = match case.effect {
        Effect::Forget => Some(format!("delete {state}")),
        Effect::Keep => revealed.map(|value| format!("{state} = {value}")),
        Effect::Set(operand) => Some(format!("{state} = {}", cel(operand))),
        Effect::Add(change) => Some(format!("{state} = {}", changed(revealed.as_deref().unwrap_or(state), change))),
    };
    (assert, update)
}
