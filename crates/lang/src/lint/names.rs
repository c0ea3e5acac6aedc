//! Names that are misspelt, in the wrong place or never used.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use telltale_cel::{Form, Node, type_named};
use telltale_core::diagnostic::Diagnostic;
use telltale_core::event::EventField;
use telltale_core::text::suggestion;

use super::inference::Fact;
use super::parsed::{Expression, ParsedChecker, Rule};
use super::{Lints, MAX_DIAGNOSTICS};

/// Comparing two names takes the product of their lengths.
const MAX_COMPARED_BYTES: usize = 64;
const MAX_CANDIDATES: usize = 200;

/// One use of a name.
struct Mention<'a> {
    expression: &'a Expression<'a>,
    node: &'a Node,
    rule: Option<&'a Rule<'a>>,
}

impl Mention<'_> {
    fn diagnostic(&self, message: String) -> Diagnostic {
        self.expression.at(self.node.offset, self.node.naming_function(message))
    }
}

/// Every name in the checker, with its place.
fn mentions<'a>(parsed: &'a ParsedChecker<'a>) -> impl Iterator<Item = Mention<'a>> {
    let shared = parsed.shared_expressions().map(|expression| (expression, None));
    let in_rules =
        parsed.rules.iter().flat_map(|rule| rule.expressions().map(move |expression| (expression, Some(rule))));
    shared.chain(in_rules).flat_map(|(expression, rule)| {
        expression.tree.references().into_iter().map(move |node| Mention { expression, node, rule })
    })
}

pub fn check(parsed: &ParsedChecker, params: &BTreeMap<String, Fact>, lints: &mut Lints) {
    check_state(parsed, params, lints);
    for rule in &parsed.rules {
        let references = rule.expressions().flat_map(|expression| expression.tree.references());
        let used: BTreeSet<&str> = references.filter_map(bare_name).collect();
        for (name, value) in rule.lets.iter().filter(|(name, _)| !used.contains(name)) {
            lints.warn(value.at_start(format!("nothing in this rule reads `{name}`; use it or remove it")));
        }
    }
}

fn bare_name(node: &Node) -> Option<&str> {
    match &node.form {
        Form::Name(name) => Some(name),
        _ => None,
    }
}

fn check_state(parsed: &ParsedChecker, params: &BTreeMap<String, Fact>, lints: &mut Lints) {
    let roots = |sets: bool| -> HashSet<*const Node> {
        let updates = parsed.updates().filter(|update| update.value.is_some() == sets);
        updates.map(|update| std::ptr::from_ref(update.path().0)).collect()
    };
    let setting = roots(true);
    let deleting = roots(false);
    let mut set = BTreeMap::<&str, Mention>::new();
    let mut deleted = BTreeMap::new();
    let mut read = BTreeMap::new();
    for mention in mentions(parsed) {
        let Form::State(name) = &mention.node.form else { continue };
        let first_mentions = match std::ptr::from_ref(mention.node) {
            node if setting.contains(&node) => &mut set,
            node if deleting.contains(&node) => &mut deleted,
            _ => &mut read,
        };
        first_mentions.entry(name).or_insert(mention);
    }

    let only_deleted = deleted.iter().filter(|(name, _)| !read.contains_key(*name));
    let used = read.iter().map(|entry| ("read", entry)).chain(only_deleted.map(|entry| ("deleted", entry)));
    for (verb, (name, mention)) in used.filter(|(_, (name, _))| !set.contains_key(*name)).take(MAX_DIAGNOSTICS) {
        let hint = match mention.rule {
            Some(rule) if rule.has_let(name) => format!("; did you mean `{name}`, which is a `let`?"),
            _ if params.contains_key(*name) => format!("; did you mean `params.{name}`?"),
            _ => misspelling(name, set.keys().copied()),
        };
        let problem = format!("`state.{name}` is {verb} but never set");
        match hint.as_str() {
            "" => lints.warn(mention.diagnostic(problem + "; set it in an `update` or in `initial`")),
            // The checker works without its `delete`, though it may keep too much.
            hint if verb == "deleted" => lints.warn(mention.diagnostic(problem + hint)),
            hint => lints.error(mention.diagnostic(problem + hint)),
        }
    }
    // The other end of a misspelling needs no second report, nor does the state of a checker that checks nothing.
    if !lints.errors.is_empty() || parsed.rules.iter().all(|rule| rule.assertion.is_none()) {
        return;
    }
    for (name, mention) in set.iter().filter(|(name, _)| !read.contains_key(*name)).take(MAX_DIAGNOSTICS) {
        let hint = misspelling(name, read.keys().copied());
        let fix = if hint.is_empty() { "; read it or remove it" } else { &hint };
        lints.warn(mention.diagnostic(format!("`state.{name}` is set but never read{fix}")));
    }
}

/// Like `suggestion`, but sure enough to refuse a bundle on: most of the name must match, so `a` is not taken for `b`.
pub fn misspelling<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let mostly_matches = |name: &&str| {
        let longer = word.len().max(name.len());
        longer <= MAX_COMPARED_BYTES
            && 2 * strsim::damerau_levenshtein(&word.to_lowercase(), &name.to_lowercase()) < longer
    };
    suggestion(word, known.take(MAX_CANDIDATES).filter(mostly_matches))
}

/// Names that do not resolve as they are written, and would as a state variable, a param or a `let`.
pub fn misplaced<'a>(
    parsed: &'a ParsedChecker<'a>,
    params: &'a BTreeMap<String, Fact>,
) -> impl Iterator<Item = Diagnostic> {
    let variables: BTreeSet<&str> = parsed.updates().map(|update| update.variable()).collect();
    mentions(parsed).filter_map(move |mention| {
        let is_let = |name| mention.rule.is_some_and(|rule| rule.has_let(name));
        let is_bound = |name: &str| {
            // The checker's key has the `item` of each rule that uses it.
            let has_element = mention.rule.is_none_or(|rule| rule.spec.each.is_some());
            EventField::named(name).is_some()
                || type_named(name).is_some()
                || has_element && matches!(name, "item" | "index")
                || name == "key" && mention.rule.map_or(&parsed.keys, |rule| &rule.keys).is_some()
        };
        let (problem, name) = match &mention.node.form {
            Form::Name(name) if !is_bound(name) && !is_let(name) => (format!("unknown name `{name}`"), name),
            Form::Param(name) if !params.contains_key(name) => (format!("`{name}` is not in spec.params"), name),
            _ => return None,
        };
        let meant = match name {
            _ if is_let(name) => format!("`{name}`, which is a `let`"),
            _ if variables.contains(name.as_str()) => format!("`state.{name}`"),
            _ if params.contains_key(name) => format!("`params.{name}`"),
            _ => return None,
        };
        Some(mention.diagnostic(format!("{problem}; did you mean {meant}?")))
    })
}
