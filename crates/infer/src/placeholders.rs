//! Replaces the tests' values in an example, since a bundle is committed and applied to clusters.
//!
//! Equal values stay equal and keep their order. What else a checker relies on, such as a prefix or a sum, is not known
//! here, so there are several versions for the caller to try. The checker's own constants are in the bundle anyway, and
//! stay.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use telltale_cel::Expr;
use telltale_core::event::NOT_READ;
use telltale_core::value::{Cell, OpaqueKind, Value};
use telltale_lang::checker::{Checker, Rule};

const DATA_FIELDS: [&str; 5] = ["args", "result", "session", "node", "id"];
const DIGEST_MARKER: &str = "telltale.digest";
const UNCAPTURED_MARKER: &str = "telltale.uncaptured";
const WORD: &str = "text";
/// For each base that numbers are counted up from.
const MAX_NUMBERINGS: usize = 300;
const MAX_BASES: usize = 4;
/// A number up to this may be a count or a length, and says nothing else.
const MAX_COUNT: f64 = 10.0;

pub struct Placeholders<'a> {
    events: &'a [Json],
    constants: Scalars,
    /// The events' values that are not constants.
    values: Scalars,
}

#[derive(Default)]
struct Scalars {
    texts: BTreeSet<String>,
    /// Without their signs, in ascending order once `sort` has been called.
    numbers: Vec<Magnitude>,
}

/// A double cannot tell large integers apart, so those also have their exact value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Magnitude(f64, Option<u128>);

/// One way to replace the values.
struct Replacements<'a> {
    texts: BTreeMap<&'a str, String>,
    numbers: Vec<(Magnitude, u64)>,
}

impl<'a> Placeholders<'a> {
    pub fn new(checker: &Checker, events: &'a [Json]) -> Placeholders<'a> {
        let mut constants = Scalars::default();
        constants.add(&json!(["", 0, NOT_READ, DIGEST_MARKER, UNCAPTURED_MARKER]));
        for expr in checker
            .rules
            .iter()
            .flat_map(Rule::expressions)
            .chain(&checker.filter.condition)
            .chain(&checker.filter.keys)
        {
            constants.add_constants_of(expr);
        }
        for variable in &checker.variables {
            if let Cell::Set(value) = &variable.initial {
                constants.add(&value.to_json());
            }
        }
        constants.sort();
        let mut values = Scalars::default();
        for value in events.iter().flat_map(|event| DATA_FIELDS.map(|name| &event[name])) {
            values.add(value);
        }
        let is_class_name = |text: &str| Value::from_text(text).opaque_kind() == Some(OpaqueKind::Uncaptured);
        values.texts.retain(|text| !constants.texts.contains(text) && !is_class_name(text));
        values.numbers.retain(|number| !constants.numbers.contains(number));
        values.sort();
        Placeholders { events, constants, values }
    }

    /// The events with placeholders. The simplest versions come first.
    pub fn versions(&self) -> impl Iterator<Item = Vec<Json>> {
        self.numberings().flat_map(move |numbers| {
            [self.whole_texts(), self.texts_by_parts(false), self.texts_by_parts(true)].into_iter().map(move |texts| {
                let replacements = Replacements { texts, numbers: numbers.clone() };
                self.events.iter().map(|event| replacements.in_event(event)).collect()
            })
        })
    }

    fn whole_texts(&self) -> BTreeMap<&str, String> {
        self.values.texts.iter().enumerate().map(|(rank, text)| (text.as_str(), self.word(rank))).collect()
    }

    /// Keeps punctuation and the constants that a text begins or ends with, and how one text is made of others.
    fn texts_by_parts(&self, keeps_lengths: bool) -> BTreeMap<&str, String> {
        let mut shortest_first: Vec<&str> = self.values.texts.iter().map(String::as_str).collect();
        shortest_first.sort_by_key(|text| text.len());
        let constants = self.constants.texts.iter().filter(|text| !text.is_empty());
        let mut parts: BTreeMap<&str, String> = constants.map(|text| (text.as_str(), text.clone())).collect();
        let mut words = 0;
        let mut new_word = |word: &str| {
            words += 1;
            if keeps_lengths { same_length(words, word) } else { self.word(words - 1) }
        };
        let replaced = shortest_first.into_iter().map(|text| (text, replace_parts(text, &mut parts, &mut new_word)));
        replaced.collect()
    }

    /// All have one width, so that they sort by rank.
    fn word(&self, rank: usize) -> String {
        format!("{WORD}{:0width$}", rank + 1, width = self.values.texts.len().to_string().len())
    }

    /// Small numbers in the order of the real ones: from 1, and from each of a few constants, which may be bounds.
    fn numberings(&self) -> impl Iterator<Item = Vec<(Magnitude, u64)>> {
        let all = &self.values.numbers[..];
        let large = &all[all.partition_point(|number| number.0 <= MAX_COUNT)..];
        let bases = self.constants.numbers.iter().take(MAX_BASES).map(move |base| (all, base.0 as u64));
        let keeping_counts = (large.len() < all.len()).then_some((large, MAX_COUNT as u64));
        let choices: Vec<_> = bases.chain(keeping_counts).collect();
        let firsts = choices.clone().into_iter().flat_map(|choice| self.numberings_above(choice).take(1));
        firsts.chain(choices.into_iter().flat_map(|choice| self.numberings_above(choice).skip(1)))
    }

    fn numberings_above(&self, (numbers, base): (&[Magnitude], u64)) -> impl Iterator<Item = Vec<(Magnitude, u64)>> {
        let steps =
            std::iter::successors(Some((0..numbers.len()).collect::<Vec<_>>()), |steps| next_combination(steps));
        let is_free = |number: &u64| !self.constants.numbers.contains(&Magnitude::of_integer((*number).into()));
        let free: Vec<u64> =
            (base.saturating_add(1)..u64::MAX).filter(is_free).take(numbers.len() + MAX_NUMBERINGS).collect();
        steps.take(MAX_NUMBERINGS).filter_map(move |steps| {
            numbers.iter().zip(steps).map(|(number, step)| Some((*number, *free.get(step)?))).collect()
        })
    }
}

/// The ascending list that comes next when such lists are ordered by their largest numbers.
fn next_combination(steps: &[usize]) -> Option<Vec<usize>> {
    let raised = (0..steps.len()).find(|at| steps.get(at + 1) != Some(&(steps[*at] + 1)))?;
    Some((0..raised).chain([steps[raised] + 1]).chain(steps[raised + 1..].iter().copied()).collect())
}

/// `parts` has what stands for each text so far, and gains this one and its words.
fn replace_parts<'t>(
    text: &'t str,
    parts: &mut BTreeMap<&'t str, String>,
    new_word: &mut impl FnMut(&str) -> String,
) -> String {
    let mut rest = text;
    let mut head = String::new();
    let mut tail = String::new();
    while !rest.is_empty() {
        let longest = |fits: fn(&str, &str) -> bool| {
            parts.iter().filter(|(part, _)| fits(rest, part)).max_by_key(|(part, _)| part.len())
        };
        if let Some((part, replaced)) = longest(|rest, part| rest.starts_with(part)) {
            head += replaced;
            rest = &rest[part.len()..];
        } else if let Some((part, replaced)) = longest(|rest, part| rest.ends_with(part)) {
            tail.insert_str(0, replaced);
            rest = &rest[..rest.len() - part.len()];
        } else {
            let (word, after) = rest.split_at(rest.find(|c: char| c.is_ascii_punctuation()).unwrap_or(rest.len()));
            if !word.is_empty() {
                head += parts.entry(word).or_insert_with(|| new_word(word));
            }
            let (punctuation, after) = after.split_at(after.len().min(1));
            head += punctuation;
            rest = after;
        }
    }
    parts.entry(text).or_insert(head + &tail).clone()
}

/// The `number`th word of as many characters as `word`: of digits if that is, and else of letters.
fn same_length(number: usize, word: &str) -> String {
    let (zero, radix) = if word.bytes().all(|byte| byte.is_ascii_digit()) { (b'0', 10) } else { (b'a', 26) };
    let digits = std::iter::successors(Some(number), |rest| Some(rest / radix)).take(word.chars().count());
    let backwards: Vec<char> = digits.map(|rest| char::from(zero + (rest % radix) as u8)).collect();
    backwards.into_iter().rev().collect()
}

impl Magnitude {
    fn of_integer(integer: i128) -> Magnitude {
        Magnitude(integer.unsigned_abs() as f64, Some(integer.unsigned_abs()))
    }

    /// Also says whether it is negative. A string that spells an integer counts as that.
    fn of(value: &Json) -> Option<(Magnitude, bool)> {
        let spelt = value.as_str().and_then(|text| text.parse::<i128>().ok().filter(|it| it.to_string() == text));
        let whole_double = value.as_f64().filter(|double| double.fract() == 0.0).map(|double| double as i128);
        match value.as_i64().map(i128::from).or(value.as_u64().map(i128::from)).or(spelt).or(whole_double) {
            Some(integer) => Some((Magnitude::of_integer(integer), integer < 0)),
            None => value.as_f64().map(|double| (Magnitude(double.abs(), None), double < 0.0)),
        }
    }
}

impl Scalars {
    fn add(&mut self, value: &Json) {
        match value {
            _ if let Some((magnitude, _)) = Magnitude::of(value) => self.numbers.push(magnitude),
            Json::String(text) => _ = self.texts.insert(text.clone()),
            Json::Array(items) => items.iter().for_each(|item| self.add(item)),
            // A name that the checker does not have may be data too.
            Json::Object(members) => {
                for (name, member) in members {
                    self.add(&json!(name));
                    self.add(member);
                }
            }
            _ => {}
        }
    }

    fn add_constants_of(&mut self, expr: &Expr) {
        if let Expr::Constant(value) = expr {
            self.add(&value.to_json());
        }
        for part in expr.parts() {
            self.add_constants_of(part);
        }
    }

    fn sort(&mut self) {
        self.numbers.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        self.numbers.dedup();
    }
}

impl Replacements<'_> {
    fn in_event(&self, event: &Json) -> Json {
        let members = event.as_object().into_iter().flatten().map(|(name, value)| {
            (name.clone(), if DATA_FIELDS.contains(&name.as_str()) { self.in_value(value) } else { value.clone() })
        });
        members.collect()
    }

    fn in_value(&self, value: &Json) -> Json {
        match value {
            _ if let Some((magnitude, is_negative)) = Magnitude::of(value) => {
                let Some((_, small)) = self.numbers.iter().find(|(real, _)| *real == magnitude) else {
                    return value.clone();
                };
                let number = if is_negative { -i128::from(*small) } else { i128::from(*small) };
                match value {
                    Json::String(_) => json!(number.to_string()),
                    _ if value.is_f64() => json!(number as f64),
                    _ => number.to_string().parse().unwrap_or_default(),
                }
            }
            Json::String(text) => json!(self.texts.get(text.as_str()).unwrap_or(text)),
            Json::Array(items) => items.iter().map(|item| self.in_value(item)).collect(),
            Json::Object(members) => members.iter().map(|(name, member)| self.in_member(name, member)).collect(),
            other => other.clone(),
        }
    }

    fn in_member(&self, name: &str, member: &Json) -> (String, Json) {
        let member = match self.in_value(member) {
            // A digest must stay hex.
            Json::String(text) if name == DIGEST_MARKER => json!(text.replace(WORD, "")),
            other => other,
        };
        (self.in_value(&json!(name)).as_str().unwrap_or_default().into(), member)
    }
}
