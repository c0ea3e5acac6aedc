//! Goes through a checker's rules as an event would, to find impossible types and checks that could never fail.

use std::collections::{BTreeMap, HashSet};

use telltale_cel::Fuel;
use telltale_core::diagnostic::Diagnostic;

use super::Lints;
use super::comparisons::Matching;
use super::inference::{Fact, Inference, Note, NoteKind, State, entry_term};
use super::parsed::{Expression, ParsedChecker, Rule, Update};
use super::truth::{Term, Truth};
use super::types::{BOOL, DURATION, INT, Kinds, LIST, MAP, STRING, Type};

/// A variable's type depends on others'. If they have not settled after this many passes, all are dyn.
const MAX_PASSES: usize = 10;
/// How far back to look for the update that an assertion only repeats.
const MAX_RECALLED_WRITES: usize = 64;

pub fn check(parsed: &ParsedChecker, params: &BTreeMap<String, Fact>, fuel: &mut Fuel, lints: &mut Lints) {
    let mut state = State { types: variable_types(parsed, params), ..State::default() };
    let mut walk = Walk { inference: Inference::new(params, &mut state, Some(&mut *fuel)), lints, is_reached: true };
    walk.filter(parsed);
    if let Some(key) = &parsed.key {
        walk.value(key);
    }
    for update in &parsed.initial {
        walk.update(update);
    }

    let matchings: Vec<_> = parsed.rules.iter().map(|rule| Matching::of(parsed.spec, rule.spec)).collect();
    let mut writes = Vec::new();
    for (index, rule) in parsed.rules.iter().enumerate() {
        let mut inference = Inference::new(params, &mut state, Some(&mut *fuel));
        inference.matching = Some(matchings[index].clone());
        let mut walk = Walk { inference, lints, is_reached: true };
        let guard = walk.guard(rule);
        let guard_term = guard.map(|(term, _)| term);
        for (variable, Assignment { keys, value }, rule) in sure_writes(parsed, &matchings, &writes, index, guard_term)
        {
            let place = keys.iter().copied().fold(walk.inference.state.term(variable), entry_term);
            walk.inference.just_set.insert(place, (*value, rule));
        }
        walk.lets_and_check(rule, guard);
        for update in &rule.updates {
            writes.push(Write {
                rule: index,
                guard: guard_term,
                variable: update.variable(),
                set: walk.update(update),
            });
        }
    }
    if parsed.rules.iter().all(|rule| rule.assertion.is_none()) {
        lints.warn(Diagnostic::new("rules", "no rule has an `assert`, so nothing is checked; add one"));
    }
}

/// Each variable's type is the union of all that is assigned to it.
fn variable_types(parsed: &ParsedChecker, params: &BTreeMap<String, Fact>) -> BTreeMap<String, Type> {
    let set = parsed.updates().filter(|update| update.value.is_some());
    let mut state =
        State { types: set.map(|update| (update.variable().into(), Type::NEVER)).collect(), ..State::default() };
    for _ in 0..MAX_PASSES {
        let before = state.types.clone();
        widen(&mut Inference::new(params, &mut state, None), &parsed.initial);
        for rule in parsed.rules.iter().filter(|rule| !rule.updates.is_empty()) {
            let mut inference = Inference::new(params, &mut state, None);
            if let Some(each) = &rule.each {
                let list = inference.infer(&each.tree);
                bind_element(&mut inference, &list);
            }
            for (name, value) in &rule.lets {
                let fact = inference.infer(&value.tree);
                inference.locals.push((name.to_string(), fact));
            }
            widen(&mut inference, &rule.updates);
        }
        if state.types == before {
            return before;
        }
    }
    state.types.into_keys().map(|name| (name, Type::DYN)).collect()
}

fn widen(inference: &mut Inference, updates: &[Update]) {
    for update in updates {
        let Some(value) = &update.value else { continue };
        let value = inference.infer(&value.tree).types;
        let assigned = update.path().1.iter().fold(value, |inner, _| Type::holding(MAP, inner));
        if let Some(types) = inference.state.types.get_mut(update.variable()) {
            *types = types.or(&assigned);
        }
    }
}

fn bind_element(inference: &mut Inference, list: &Fact) {
    for (name, types) in [("item", list.types.element()), ("index", Type::of(INT))] {
        inference.locals.push((name.into(), Fact::new(types, Term::of((name, list.term)))));
    }
}

struct Write<'a> {
    rule: usize,
    guard: Option<Term>,
    variable: &'a str,
    /// The keys and the value, unless it deletes.
    set: Option<Assignment>,
}

struct Assignment {
    keys: Vec<Term>,
    value: Term,
}

/// The writes that are sure to have been made, and not undone, whenever the rule at `index` runs. Each is given as its
/// variable, its assignment and its rule.
fn sure_writes<'w>(
    parsed: &ParsedChecker,
    matchings: &[Matching],
    writes: &'w [Write],
    index: usize,
    guard: Option<Term>,
) -> Vec<(&'w str, &'w Assignment, usize)> {
    let spec = |rule: usize| parsed.rules[rule].spec;
    let key = |rule: usize| spec(rule).key.as_ref().or(parsed.spec.key.as_ref());
    let is_changed_between_elements = |variable: &str| {
        spec(index).each.is_some() && parsed.rules[index].updates.iter().any(|update| update.variable() == variable)
    };
    let always_precedes = |write: &Write| {
        matchings[write.rule].covers(&matchings[index])
            && (write.guard.is_none() || write.guard == guard)
            && key(write.rule) == key(index)
            && spec(write.rule).each.is_none()
            && spec(write.rule).keys.is_none()
            && !is_changed_between_elements(write.variable)
    };
    let mut seen = HashSet::new();
    let recent = writes.iter().rev().take(MAX_RECALLED_WRITES);
    let last =
        recent.filter(|write| matchings[write.rule].may_share_an_op(&matchings[index]) && seen.insert(write.variable));
    last.filter(|write| always_precedes(write))
        .filter_map(|write| Some((write.variable, write.set.as_ref()?, write.rule)))
        .collect()
}

struct Walk<'a, 'f> {
    inference: Inference<'a>,
    lints: &'f mut Lints,
    /// False after an `if` that is never true.
    is_reached: bool,
}

impl Walk<'_, '_> {
    fn filter(&mut self, parsed: &ParsedChecker) {
        self.inference.locals.push(("key".into(), Fact::new(Type::DYN, Term::of("key"))));
        for condition in parsed.condition.iter().chain(&parsed.keys) {
            let (_, truth) = self.inference.test(&condition.tree);
            let verdict = ("this is never true, so nothing is checked", "correct the condition, or its params");
            self.conclude(condition, (!truth.can_hold()).then_some(verdict));
        }
        self.inference.locals.pop();
    }

    /// Infers up to the rule's `if`.
    fn guard(&mut self, rule: &Rule) -> Option<(Term, Truth)> {
        if let Some(each) = &rule.each {
            let list = self.typed(each, LIST, "a list", "");
            bind_element(&mut self.inference, &list);
        }
        if let Some(key) = &rule.key {
            self.value(key);
        }
        if let Some(keys) = &rule.keys {
            self.inference.locals.push(("key".into(), Fact::new(Type::DYN, Term::of("key"))));
            self.typed(keys, BOOL, "true or false", "; for a list of keys, write `key in LIST`");
            self.inference.locals.pop();
        }
        let condition = rule.condition.as_ref()?;
        let (term, truth) = self.inference.test(&condition.tree);
        let verdict = (!truth.can_hold())
            .then_some(("this is never true, so the rule never runs", "correct the condition, or remove the rule"));
        self.conclude(condition, verdict);
        self.is_reached = truth.can_hold();
        Some((term, truth))
    }

    fn lets_and_check(&mut self, rule: &Rule, guard: Option<(Term, Truth)>) {
        let mut reasons = Vec::new();
        for (name, value) in &rule.lets {
            let fact = self.inference.infer(&value.tree);
            reasons.extend(self.report(value));
            self.inference.locals.push((name.to_string(), fact));
        }
        if let Some(assertion) = &rule.assertion {
            let (term, truth) = self.inference.test(&assertion.tree);
            let is_implied =
                guard.is_some_and(|(guard_term, guard_truth)| guard_term == term || !truth.can_fail_given(guard_truth));
            let verdict = match (truth.can_fail(), is_implied) {
                (false, _) => Some((
                    "this check can never fail",
                    "it is true whatever happens; assert something that could be false",
                )),
                (true, true) => {
                    Some(("this check can never fail", "its `if` has already made sure of it; loosen the `if`"))
                }
                (true, false) => None,
            };
            if truth.can_fail() {
                self.inference.notes.retain(|note| note.kind != NoteKind::Reason);
            } else {
                // The reasons are in other fields, so the caret goes to the start of this one.
                self.inference.notes.extend(reasons.into_iter().map(|reason| Note { offset: 0, ..reason }));
            }
            self.conclude(assertion, verdict);
        }
        if let Some(within) = &rule.within {
            self.typed(within, DURATION, "a duration", "; write one such as duration('2s')");
        }
        if let Some(message) = &rule.message {
            self.typed(message, STRING, "a string", "; convert with string()");
        }
    }

    fn update(&mut self, update: &Update) -> Option<Assignment> {
        let keys = update.path().1.into_iter().map(|key| self.inference.infer(key).term).collect();
        self.report(&update.target);
        let value = update.value.as_ref().map(|value| self.value(value).term);
        *self.inference.state.versions.entry(update.variable().into()).or_default() += 1;
        value.map(|value| Assignment { keys, value })
    }

    fn value(&mut self, expression: &Expression) -> Fact {
        let fact = self.inference.infer(&expression.tree);
        self.report(expression);
        fact
    }

    fn typed(&mut self, expression: &Expression, kinds: Kinds, what: &str, fix: &str) -> Fact {
        let fact = self.inference.infer(&expression.tree);
        if fact.types.is_never_of(kinds) {
            let message = format!("expected {what}, found {}{fix}", fact.types);
            self.inference.note(expression.tree.offset, NoteKind::Error, message);
        }
        self.report(expression);
        fact
    }

    /// Reports the notes on a condition. If it has a `verdict`, that comes with the first cause that was noted, or
    /// else with its own advice.
    fn conclude(&mut self, condition: &Expression, verdict: Option<(&str, &str)>) {
        if let Some((problem, advice)) = verdict.filter(|_| self.is_reached) {
            let notes = &mut self.inference.notes;
            let first = |kind| notes.iter().position(|note| note.kind == kind);
            self.lints.warn(match first(NoteKind::Warning).or(first(NoteKind::Reason)).map(|at| notes.remove(at)) {
                Some(cause) => condition.at(cause.offset, format!("{problem}: {}", cause.message)),
                None => condition.at_start(format!("{problem}: {advice}")),
            });
        }
        self.report(condition);
    }

    /// Reports the errors and warnings that were noted, and gives the reasons.
    fn report(&mut self, expression: &Expression) -> Vec<Note> {
        let mut reasons = Vec::new();
        for note in self.inference.notes.drain(..).filter(|_| self.is_reached) {
            match note.kind {
                NoteKind::Error => self.lints.error(expression.at(note.offset, note.message)),
                NoteKind::Warning => self.lints.warn(expression.at(note.offset, note.message)),
                NoteKind::Reason => reasons.push(note),
            }
        }
        reasons
    }
}
