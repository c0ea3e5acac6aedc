//! A checker with its expressions parsed. One that does not parse is left out: the compiler has named its fault.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use telltale_cel::{Form, InlineUsage, Node, UserFunctions};
use telltale_core::diagnostic::Diagnostic;
use telltale_core::spec::{CheckerSpec, RuleSpec};

use crate::checker::{assignment_sign, target_and_value};

pub struct ParsedChecker<'a> {
    pub spec: &'a CheckerSpec,
    pub condition: Option<Expression<'a>>,
    pub key: Option<Expression<'a>>,
    pub keys: Option<Expression<'a>>,
    pub initial: Vec<Update<'a>>,
    pub rules: Vec<Rule<'a>>,
}

pub struct Rule<'a> {
    pub spec: &'a RuleSpec,
    pub each: Option<Expression<'a>>,
    pub key: Option<Expression<'a>>,
    pub keys: Option<Expression<'a>>,
    pub condition: Option<Expression<'a>>,
    pub lets: Vec<(&'a str, Expression<'a>)>,
    pub assertion: Option<Expression<'a>>,
    pub within: Option<Expression<'a>>,
    pub message: Option<Expression<'a>>,
    pub updates: Vec<Update<'a>>,
}

pub struct Update<'a> {
    pub target: Expression<'a>,
    /// `None` deletes the target.
    pub value: Option<Expression<'a>>,
}

pub struct Expression<'a> {
    field: String,
    /// All of the field, of which the expression may be a part.
    text: &'a str,
    start: usize,
    /// With its functions inlined.
    pub tree: Node,
    pub functions: BTreeSet<Arc<str>>,
}

impl<'a> ParsedChecker<'a> {
    pub fn of(spec: &'a CheckerSpec, functions: &UserFunctions) -> ParsedChecker<'a> {
        ParsedChecker {
            spec,
            condition: Expression::whole("if".into(), &spec.condition, functions),
            key: Expression::whole("key".into(), &spec.key, functions),
            keys: Expression::whole("keys".into(), &spec.keys, functions),
            initial: Update::list("initial", &spec.initial, functions),
            rules: spec.rules.iter().enumerate().map(|(index, rule)| Rule::of(index, rule, functions)).collect(),
        }
    }

    /// Every expression, including the targets of updates.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression<'a>> {
        self.shared_expressions().chain(self.rules.iter().flat_map(Rule::expressions))
    }

    /// The expressions that belong to no rule.
    pub fn shared_expressions(&self) -> impl Iterator<Item = &Expression<'a>> {
        [&self.condition, &self.key, &self.keys]
            .into_iter()
            .flatten()
            .chain(self.initial.iter().flat_map(Update::expressions))
    }

    pub fn updates(&self) -> impl Iterator<Item = &Update<'a>> {
        self.initial.iter().chain(self.rules.iter().flat_map(|rule| &rule.updates))
    }
}

impl<'a> Rule<'a> {
    fn of(index: usize, spec: &'a RuleSpec, functions: &UserFunctions) -> Rule<'a> {
        let at = |field: &str| format!("rules[{index}].{field}");
        let lets = spec.bindings.iter().enumerate().filter_map(|(i, text)| {
            let sign = assignment_sign(text)?;
            let value = Expression::part(at(&format!("let[{i}]")), text, sign + 1..text.len(), functions)?;
            Some((text[..sign].trim(), value))
        });
        Rule {
            spec,
            each: Expression::whole(at("each"), &spec.each, functions),
            key: Expression::whole(at("key"), &spec.key, functions),
            keys: Expression::whole(at("keys"), &spec.keys, functions),
            condition: Expression::whole(at("if"), &spec.condition, functions),
            lets: lets.collect(),
            assertion: Expression::whole(at("assert"), &spec.assert, functions),
            within: Expression::whole(at("withinExpression"), &spec.within_expression, functions),
            message: Expression::whole(at("messageExpression"), &spec.message_expression, functions),
            updates: Update::list(&at("update"), &spec.update, functions),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression<'a>> {
        let before = [&self.each, &self.key, &self.keys, &self.condition].into_iter().flatten();
        let check = [&self.assertion, &self.within, &self.message].into_iter().flatten();
        let lets = self.lets.iter().map(|(_, value)| value);
        before.chain(lets).chain(check).chain(self.updates.iter().flat_map(Update::expressions))
    }

    pub fn has_let(&self, name: &str) -> bool {
        self.lets.iter().any(|(known, _)| *known == name)
    }
}

impl<'a> Update<'a> {
    fn list(field: &str, statements: &'a [String], functions: &UserFunctions) -> Vec<Update<'a>> {
        let parse = |(i, text): (usize, &'a String)| {
            let (target, value) = target_and_value(text)?;
            let part = |range| Expression::part(format!("{field}[{i}]"), text, range, functions);
            Some(Update { target: part(target)?, value: value.and_then(part) })
        };
        statements.iter().enumerate().filter_map(parse).collect()
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression<'a>> {
        [&self.target].into_iter().chain(&self.value)
    }

    /// The `state.NAME` that the target begins with, and the keys after it.
    pub fn path(&self) -> (&Node, Vec<&Node>) {
        let mut root = &self.target.tree;
        let mut keys = Vec::new();
        while let Form::Entry { container, key, .. } = &root.form {
            keys.insert(0, &**key);
            root = container;
        }
        (root, keys)
    }

    pub fn variable(&self) -> &str {
        match &self.path().0.form {
            Form::State(name) => name,
            _ => "",
        }
    }
}

impl<'a> Expression<'a> {
    fn whole(field: String, text: &'a Option<String>, functions: &UserFunctions) -> Option<Expression<'a>> {
        text.as_deref().and_then(|text| Expression::part(field, text, 0..text.len(), functions))
    }

    fn part(field: String, text: &'a str, part: Range<usize>, functions: &UserFunctions) -> Option<Expression<'a>> {
        let start = part.start;
        let mut usage = InlineUsage::default();
        let tree = functions.inline(&Node::parse(&text[part]).ok()?, &mut usage).ok()?;
        Some(Expression { field, text, start, tree, functions: usage.functions })
    }

    /// Points at a byte of the expression.
    pub fn at(&self, offset: usize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.field, message).at(self.text, self.start + offset)
    }

    /// Points at the start of the field.
    pub fn at_start(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.field, message).at(self.text, self.text.len() - self.text.trim_start().len())
    }
}
