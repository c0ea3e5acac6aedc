//! The things that shadow state might explain, and the ways in which each could show that state.

use std::collections::HashSet;

use telltale_core::spec::Outcome;

use super::learn::{Seed, blank_case, split_by_reason};
use super::model::{Case, Check, Effect, Operand, RegisterModel};
use super::write::StateDescription;
use crate::mine::builder::variable;
use crate::mine::column::{Column, ColumnSource, Type, Val};
use crate::mine::condition::{Condition, Predicate, Split};
use crate::mine::corpus::{ColumnId, Corpus, CorpusEvent};
use crate::mine::keys::Keying;
use crate::path::to_cel;

pub struct Observation {
    /// Its outcome is `ok`.
    pub kind: usize,
    pub topic: ObservationKind,
    pub meaning: StateDescription,
    pub is_asserted: bool,
}

pub enum ObservationKind {
    /// Why does the result have this value?
    Value(usize),
    /// Why is the result in the first case of this split, or in the second?
    Answer(Split),
    /// Why does it sometimes end as this other kind, for this reason?
    Refusal(usize, Option<Condition>),
    /// Does it only succeed when this argument, or its session, is the one that the state holds?
    InvariantKind(usize),
}

/// What the tests asserted comes first, and then what they did most often.
pub fn questions(corpus: &Corpus) -> Vec<Observation> {
    let mut questions = Vec::new();
    let calls = corpus.kinds.iter().enumerate().filter(|(number, _)| !corpus.is_notification(*number));
    for (number, kind) in calls.filter(|(_, kind)| kind.outcome == Outcome::Ok) {
        let op = &kind.op;
        let mut ask = |topic, variable: String, name: String, words: String, is_asserted| {
            questions.push(Observation {
                kind: number,
                topic,
                meaning: StateDescription { variable, name, words, kind: number },
                is_asserted,
            });
        };
        for (at, column) in kind.columns.iter().enumerate().filter(|(at, _)| may_show_state(corpus, (number, *at))) {
            let (name, words) = (format!("{op} {}", column.label), format!("{} of {op}", column.cel));
            let variable = if column.is_size { "count".into() } else { variable(&column.label) };
            ask(ObservationKind::Value(at), variable, name, words, column.is_asserted);
        }
        let mut is_refusable = false;
        let splits = kind.splits.iter().filter(|split| !corpus.is_list_item((number, split[0].column)));
        for split in splits.filter(|split| is_yes_or_no(&kind.columns[split[0].column], split)) {
            let (by, case) = (&kind.columns[split[0].column], name_of_case(corpus, number, &Some(split[0].clone())));
            let split: Split = split.iter().take(if split.len() == 2 { 2 } else { 3 }).cloned().collect();
            ask(
                ObservationKind::Answer(split),
                "holds".into(),
                format!("{op} answer"),
                format!("Whether {case} in {op}"),
                by.is_asserted,
            );
            is_refusable |= by.is_always_present();
        }
        for (failed, refused) in
            corpus.kinds.iter().enumerate().filter(|(_, other)| other.op == *op && other.outcome == Outcome::Fail)
        {
            let reasons = split_by_reason(refused)
                .map_or(vec![None], |split| split.iter().take(split.len() - 1).cloned().map(Some).collect());
            for reason in reasons {
                let with = reason
                    .as_ref()
                    .map(|_| format!(" with {}", name_of_case(corpus, failed, &reason)))
                    .unwrap_or_default();
                ask(
                    ObservationKind::Refusal(failed, reason),
                    "allowed".into(),
                    format!("{op} refusal"),
                    format!("Whether {op} succeeds or fails{with}"),
                    false,
                );
            }
            is_refusable = true;
        }
        let claims = kind
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.source != ColumnSource::Result && column.can_name());
        for (at, column) in
            claims.filter(|(_, column)| is_refusable && column.is_always_present() && column.distinct > 1)
        {
            ask(
                ObservationKind::InvariantKind(at),
                variable(&column.label),
                format!("{op} {}", column.label),
                format!("The {} for which {op} succeeds", column.cel),
                false,
            );
        }
    }
    let is_asserted = |kind: usize| corpus.kinds[kind].columns.iter().any(|column| column.is_asserted);
    questions.sort_by_key(|question| {
        let is_data =
            matches!(question.topic, ObservationKind::Value(at) if corpus.column((question.kind, at)).is_data);
        let stage = match question.topic {
            ObservationKind::Value(_) => u8::from(!is_data),
            ObservationKind::Answer(_) | ObservationKind::Refusal(..) => 2,
            ObservationKind::InvariantKind(_) => 3,
        };
        (stage, !is_asserted(question.kind), std::cmp::Reverse(corpus.kinds[question.kind].events.len()), question.kind)
    });
    questions
}

fn may_show_state(corpus: &Corpus, place: ColumnId) -> bool {
    let (column, columns) = (corpus.column(place), &corpus.kinds[place.0].columns);
    let is_inside = |other: &Column| {
        other.source == column.source
            && other.steps.len() > column.steps.len()
            && other.steps.starts_with(&column.steps)
    };
    let is_record = !column.is_data && columns.iter().any(is_inside);
    let is_echo = |event: &&CorpusEvent| {
        let mut arguments = columns.iter().zip(&event.values).filter(|(other, _)| other.source == ColumnSource::Args);
        event.values[place.1].is_some_and(Val::is_distinctive)
            && arguments.any(|(_, value)| *value == event.values[place.1])
    };
    if column.part.is_some()
        || corpus.is_length(place)
        || corpus.is_list_item(place)
        || corpus.events_of(place.0).filter(is_echo).count() * 3 > corpus.kinds[place.0].events.len()
    {
        return false;
    }
    let is_flag = column.is(Type::Bool);
    let varies = column.distinct + usize::from(column.types.contains(&Type::Null)) > 1;
    column.source == ColumnSource::Result
        && !column.is_size_of_text()
        && (!column.is_narrowed || column.is_size)
        && !is_record
        && !is_flag
        && varies
}

fn is_yes_or_no(by: &Column, split: &Split) -> bool {
    let has_two_values = matches!(split[0].test, Predicate::Present(_)) || by.distinct == 2;
    by.source == ColumnSource::Result && has_two_values && !by.is_size
}

pub fn name_of_case(corpus: &Corpus, kind: usize, condition: &Option<Condition>) -> String {
    let tests =
        condition.iter().flat_map(|condition| condition.cel(corpus.column((kind, condition.column)), &corpus.values));
    tests.collect::<Vec<_>>().join(" && ")
}

impl Observation {
    pub fn is_flag(&self) -> bool {
        matches!(self.topic, ObservationKind::Answer(_) | ObservationKind::Refusal(..))
    }

    /// Whether an earlier model checks this already.
    pub fn is_among(&self, corpus: &Corpus, checked: &HashSet<(usize, String)>) -> bool {
        let has = |kind: usize, name: String| checked.contains(&(kind, name));
        let has_field = |at: usize| {
            let column = corpus.column((self.kind, at));
            let wholes = (0..=column.steps.len()).map(|depth| to_cel("result", &column.steps[..depth]));
            has(self.kind, column.cel.clone())
                || column.is_result_field() && wholes.into_iter().any(|whole| has(self.kind, whole))
        };
        match &self.topic {
            ObservationKind::Value(at) | ObservationKind::InvariantKind(at) => has_field(*at),
            ObservationKind::Answer(split) => {
                has_field(split[0].column)
                    || split
                        .iter()
                        .take(2)
                        .all(|case| has(self.kind, name_of_case(corpus, self.kind, &Some(case.clone()))))
            }
            ObservationKind::Refusal(failed, reason) => has(*failed, name_of_case(corpus, *failed, reason)),
        }
    }

    pub fn seeds(&self, corpus: &Corpus, keying: &Keying) -> Vec<Seed> {
        let Some(role) = keying.role_of(self.kind) else { return Vec::new() };
        let kind = &corpus.kinds[self.kind];
        let flag = |kind, condition, is_set| Case {
            check: Some(Check::Equals(Operand::Constant(Val::Bool(is_set)))),
            ..blank_case(kind, condition)
        };
        match &self.topic {
            ObservationKind::Value(at) => {
                let (column, operand) = (&kind.columns[*at], Operand::Column(*at));
                let present = |is_present| Some(Condition { column: *at, test: Predicate::Present(is_present) });
                // It is the state, or the state after the operation, or the state before it.
                let read = Some(Check::Equals(operand));
                let ways = [(read, Effect::Keep), (None, Effect::Set(operand)), (read, Effect::Forget)];
                let seeds = ways.map(|(check, effect)| {
                    let cases = match column.is_always_present() {
                        true => vec![Case { condition: None, check, effect }],
                        false => {
                            vec![Case { condition: present(true), check, effect }, blank_case(kind, present(false))]
                        }
                    };
                    Seed { cases: vec![(role, cases)], label: Some(column.label.clone()) }
                });
                seeds.into()
            }
            ObservationKind::Answer(split) => {
                let cases = split.iter().enumerate().map(|(at, case)| match at {
                    0 | 1 => flag(kind, Some(case.clone()), at == 0),
                    _ => blank_case(kind, Some(case.clone())),
                });
                vec![Seed { cases: vec![(role, cases.collect())], label: None }]
            }
            ObservationKind::Refusal(failed, reason) => {
                let refused = &corpus.kinds[*failed];
                let reasons =
                    split_by_reason(refused).map_or(vec![None], |split| split.iter().cloned().map(Some).collect());
                let cases = reasons
                    .into_iter()
                    .map(|case| if case == *reason { flag(refused, case, false) } else { blank_case(refused, case) });
                let cases = keying
                    .role_of(*failed)
                    .map(|other| vec![(role, vec![flag(kind, None, true)]), (other, cases.collect())]);
                Vec::from_iter(cases.map(|cases| Seed { cases, label: None }))
            }
            ObservationKind::InvariantKind(at) if keying.roles[role].columns.contains(at) => Vec::new(),
            ObservationKind::InvariantKind(at) => {
                let claim = |condition| Case {
                    check: Some(Check::Equals(Operand::Column(*at))),
                    ..blank_case(kind, condition)
                };
                let answer = kind.splits.iter().find(|split| {
                    kind.columns[split[0].column].source == ColumnSource::Result
                        && split[0].test == Predicate::Is(Val::Bool(true))
                });
                let cases = answer.map_or(vec![claim(None)], |split| {
                    vec![claim(Some(split[0].clone())), blank_case(kind, Some(split[1].clone()))]
                });
                vec![Seed { cases: vec![(role, cases)], label: Some(kind.columns[*at].label.clone()) }]
            }
        }
    }

    /// Whether the model, as learned and repaired, still says something about it.
    pub fn is_answered_by(&self, corpus: &Corpus, keying: &Keying, model: &RegisterModel) -> bool {
        let cases_of = |kind: usize| keying.role_of(kind).into_iter().flat_map(|role| &model.cases[role]);
        match &self.topic {
            ObservationKind::Value(at) => {
                cases_of(self.kind).any(|case| case.check.and_then(Check::column) == Some(*at))
            }
            ObservationKind::Answer(_) => cases_of(self.kind).any(|case| case.check.is_some()),
            ObservationKind::Refusal(failed, _) => {
                cases_of(self.kind).chain(cases_of(*failed)).any(|case| case.check.is_some())
            }
            // It must be the others who are refused.
            ObservationKind::InvariantKind(_) => {
                let siblings =
                    (0..corpus.kinds.len()).filter(|kind| corpus.kinds[*kind].op == corpus.kinds[self.kind].op);
                model.global_resets.is_empty()
                    && siblings
                        .flat_map(cases_of)
                        .any(|case| matches!(case.check, Some(Check::Differs(Operand::Column(_)))))
            }
        }
    }
}
