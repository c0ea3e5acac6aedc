//! Comparisons whose result does not depend on the event.

use std::collections::BTreeSet;

use cel::common::ast::operators as op;
use telltale_core::event::RESERVED_PREFIX;
use telltale_core::spec::{CheckerSpec, OnUnknown, Order, Outcome, RuleSpec};
use telltale_core::text::{shorten, suggestion};
use telltale_core::value::Value;

use super::inference::{Fact, Inference, NoteKind, Origin};
use super::names::misspelling;
use super::truth::{Term, Truth};
use super::types::{DURATION, OPTIONAL, STRING, Type};

const SAME_SIDES: &str = "both sides are the same value; compare two different things";
const NO_NEGATIVE_SIZE: &str = "a size is never negative; did you mean `> 0`?";
const MAX_SUGGESTED_OPS: usize = 16;

/// The events that a rule runs for.
#[derive(Clone)]
pub struct Matching<'a> {
    /// `None` is all but Telltale's own.
    ops: Option<BTreeSet<&'a str>>,
    outcomes: BTreeSet<&'a str>,
}

impl<'a> Matching<'a> {
    pub fn of(checker: &CheckerSpec, rule: &'a RuleSpec) -> Matching<'a> {
        let listed = rule.outcomes.as_deref().unwrap_or(&[Outcome::Ok]);
        let mut outcomes: BTreeSet<_> = listed.iter().map(|outcome| outcome.as_str()).collect();
        // A reference model also runs an operation that timed out, as if it had taken effect.
        if checker.order == Some(Order::Linearizable)
            && listed.contains(&Outcome::Ok)
            && rule.on_unknown != Some(OnUnknown::Skip)
        {
            outcomes.insert(Outcome::Unknown.as_str());
        }
        Matching { ops: rule.ops.as_ref().map(|ops| ops.iter().map(String::as_str).collect()), outcomes }
    }

    fn has_op(&self, op: &str) -> bool {
        self.ops.as_ref().map_or(!op.starts_with(RESERVED_PREFIX), |ops| ops.contains(op))
    }

    pub fn covers(&self, other: &Matching) -> bool {
        let has_its_ops = other.ops.as_ref().map_or(self.ops.is_none(), |ops| ops.iter().all(|op| self.has_op(op)));
        has_its_ops && self.outcomes.is_superset(&other.outcomes)
    }

    pub fn may_share_an_op(&self, other: &Matching) -> bool {
        self.ops.as_ref().zip(other.ops.as_ref()).is_none_or(|(ours, theirs)| !ours.is_disjoint(theirs))
    }
}

impl Inference<'_> {
    /// `None` if `operator` is not a comparison.
    pub fn compare(&mut self, offset: usize, operator: &str, a: &Fact, b: &Fact) -> Option<Truth> {
        Some(match operator {
            op::EQUALS => self.equal(offset, a, b),
            op::NOT_EQUALS => self.equal(offset, a, b).negated(),
            op::LESS => self.less(offset, a, b),
            op::GREATER => self.less(offset, b, a),
            op::LESS_EQUALS => self.less(offset, b, a).negated(),
            op::GREATER_EQUALS => self.less(offset, a, b).negated(),
            _ => return None,
        })
    }

    fn less(&mut self, offset: usize, a: &Fact, b: &Fact) -> Truth {
        let (known, why) = match (&a.value, &b.value) {
            _ if a.term == b.term => (false, SAME_SIDES),
            (_, Some(bound)) if a.origin == Origin::Size && *bound <= Value::Int(0) => (false, NO_NEGATIVE_SIZE),
            (Some(bound), _) if b.origin == Origin::Size && *bound < Value::Int(0) => (true, NO_NEGATIVE_SIZE),
            _ => return self.atoms.truth(Term::of((op::LESS, a.term, b.term))),
        };
        self.note(offset, NoteKind::Reason, why);
        Truth::always(known)
    }

    fn equal(&mut self, offset: usize, a: &Fact, b: &Fact) -> Truth {
        let known = match (&a.value, &b.value) {
            _ if a.term == b.term => {
                self.note(offset, NoteKind::Reason, SAME_SIDES);
                Some(true)
            }
            _ if self.never_equal(offset, &a.types, &b.types) => Some(false),
            (_, Some(value)) => self.is_among(offset, a.origin, std::slice::from_ref(value)),
            (Some(value), _) => self.is_among(offset, b.origin, std::slice::from_ref(value)),
            _ => None,
        };
        known.map_or_else(
            || self.atoms.truth(Term::of((op::EQUALS, a.term.min(b.term), a.term.max(b.term)))),
            Truth::always,
        )
    }

    pub fn is_in_list(&mut self, offset: usize, item: &Fact, list: &Fact) -> Option<Truth> {
        let known = match (&item.value, &list.value) {
            (Some(item), Some(Value::List(list))) => Some(list.items.contains(item)),
            _ if item.types.is_never() => return Some(Truth::NEITHER),
            _ if self.never_equal(offset, &item.types, &list.types.element()) => Some(false),
            (_, Some(Value::List(list))) => self.is_among(offset, item.origin, &list.items),
            _ => None,
        };
        known.map(Truth::always)
    }

    fn never_equal(&mut self, offset: usize, a: &Type, b: &Type) -> bool {
        if a.may_equal(b) {
            return false;
        }
        let fix = match a.kinds | b.kinds {
            kinds if kinds & OPTIONAL != 0 => "take the optional's value with orValue()",
            kinds if kinds & DURATION != 0 => "write a duration, such as duration('5s')",
            kinds if kinds & STRING != 0 => "compare it with a string, or convert one side",
            _ => "convert one side",
        };
        self.note(offset, NoteKind::Warning, format!("values of type {a} and {b} are never equal; {fix}"));
        true
    }

    /// Whether the op or the outcome is one of `values`, if the rule's `ops` and `outcomes` settle that.
    fn is_among(&mut self, offset: usize, origin: Origin, values: &[Value]) -> Option<bool> {
        if !matches!(origin, Origin::Op | Origin::Outcome) {
            return None;
        }
        let texts =
            values.iter().filter_map(|value| if let Value::String(text) = value { Some(&**text) } else { None });
        let texts: BTreeSet<&str> = texts.collect();
        let excluded: Vec<_> = texts.iter().filter_map(|text| self.exclusion(origin, text)).collect();
        let can_be = excluded.len() < texts.len();
        for (kind, message) in excluded {
            self.note(offset, kind, message);
        }
        if !can_be {
            return Some(false);
        }
        let matching = self.matching.as_ref()?;
        let possible = if origin == Origin::Op { matching.ops.as_ref()? } else { &matching.outcomes };
        possible.is_subset(&texts).then_some(true)
    }

    /// Why the op or the outcome is never `text`.
    fn exclusion(&self, origin: Origin, text: &str) -> Option<(NoteKind, String)> {
        let shown = shorten(text.into(), 60);
        let outcomes = Outcome::ALL.map(Outcome::as_str);
        if origin == Origin::Outcome && !outcomes.contains(&text) {
            let hint = suggestion(&shown, outcomes);
            return Some((
                NoteKind::Warning,
                format!("an outcome is ok, fail, unknown or started, never {shown:?}{hint}"),
            ));
        }
        let matching = self.matching.as_ref()?;
        if origin == Origin::Outcome {
            let why = format!("the rule does not match the outcome {shown:?}; add it to `outcomes`");
            return (!matching.outcomes.contains(text)).then_some((NoteKind::Reason, why));
        }
        if matching.has_op(text) {
            return None;
        }
        let problem = format!("the rule does not match the op {shown:?}");
        Some(match misspelling(text, matching.ops.iter().flatten().copied().take(MAX_SUGGESTED_OPS)).as_str() {
            "" => (NoteKind::Reason, problem + "; add it to `ops`"),
            hint => (NoteKind::Warning, format!("{problem}, which is not in `ops`{hint}")),
        })
    }
}
