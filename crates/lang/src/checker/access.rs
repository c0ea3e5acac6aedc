//! Which parts of the state each rule reads and writes, so that the engine can tell whether the order of two
//! operations matters.

use cel::common::ast::operators::{ADD, GREATER, GREATER_EQUALS, LESS, LESS_EQUALS, LOGICAL_NOT, SUBSTRACT};
use telltale_cel::Expr;
use telltale_core::value::Value;

use super::inspect::{has_part, is_same_path, is_target, without_optional};
use super::{Rule, Statement, Variable};

/// A variable, or one entry of it.
#[derive(Clone, Debug)]
pub struct StatePart {
    pub variable: usize,
    /// The entry's key. `None` is the whole variable.
    pub key: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct StateUpdate {
    pub part: StatePart,
    /// Updates that have the same number give the same result in any order.
    pub family: Option<usize>,
    /// For a sum, what is added. `+` commutes only if that is a whole number or a duration.
    pub addend: Option<Expr>,
    /// Whether it sets all of `part`, without regard to what was there, but for the rule's `reads`.
    pub replaces: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Accesses {
    /// What decides whether the rule applies, and what it does.
    pub reads: Vec<StatePart>,
    /// What its assertion and its message read.
    pub asserted: Vec<StatePart>,
    pub updates: Vec<StateUpdate>,
    /// Whether the rule's `if` reads state.
    pub is_guarded: bool,
    /// Set if all its updates are of this one family, and depend on no state.
    pub only_family: Option<u16>,
}

impl Accesses {
    /// Whether the parts are the same for every event that the rule applies to.
    pub fn are_fixed(&self) -> bool {
        let mut parts = self.reads.iter().chain(&self.asserted).chain(self.updates.iter().map(|update| &update.part));
        !self.is_guarded
            && parts.all(|part| part.key.is_none())
            && self.updates.iter().all(|update| update.addend.is_none())
    }
}

/// A kind of update that commutes with others of its kind.
#[derive(PartialEq)]
enum Kind {
    /// `None` deletes.
    Constant(Option<Value>),
    Sum,
    Max,
    Min,
}

#[derive(PartialEq)]
struct Family {
    kind: Kind,
    depth: usize,
    /// The rule's `if` asks whether the target has a value.
    needs_a_value: bool,
    /// What stands in for a target with no value, unless that is zero.
    default: Option<Value>,
}

/// Fills in each rule's `accesses`, and each variable's `feeds` and `is_order_free`.
pub(super) fn analyze(rules: &mut [Rule], variables: &mut [Variable]) {
    let mut families = Vec::new();
    for rule in rules.iter_mut() {
        rule.accesses = accesses(rule, &mut families);
    }
    let writers = || rules.iter().map(|rule| &rule.accesses).filter(|accesses| !accesses.updates.is_empty());
    let mut edges = Vec::new();
    for accesses in writers() {
        for (read, update) in accesses.reads.iter().flat_map(|read| accesses.updates.iter().map(move |to| (read, to))) {
            edges.extend((!is_same_part(read, &update.part)).then_some((read.variable, update.part.variable)));
        }
    }
    edges.sort_unstable();
    edges.dedup();
    for (slot, variable) in variables.iter_mut().enumerate() {
        variable.feeds = reachable(slot, &edges);
        let is_read = writers().flat_map(|accesses| &accesses.reads).any(|read| read.variable == slot);
        let updates = writers().flat_map(|accesses| &accesses.updates).filter(|update| update.part.variable == slot);
        let families: Vec<_> = updates.map(|update| update.family).collect();
        variable.is_order_free = !is_read && families.iter().all(|family| family.is_some() && *family == families[0]);
    }
}

fn is_same_part(a: &StatePart, b: &StatePart) -> bool {
    a.variable == b.variable
        && match (&a.key, &b.key) {
            (Some(a), Some(b)) => is_same_path(a, b),
            (a, b) => a.is_none() && b.is_none(),
        }
}

/// `edges` is sorted.
fn reachable(from: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let mut reached = std::collections::BTreeSet::new();
    let mut unvisited = vec![from];
    while let Some(slot) = unvisited.pop() {
        let outgoing = edges[edges.partition_point(|edge| edge.0 < slot)..].iter().take_while(|edge| edge.0 == slot);
        unvisited.extend(outgoing.map(|edge| edge.1).filter(|to| reached.insert(*to)));
    }
    reached.into_iter().collect()
}

fn accesses(rule: &Rule, families: &mut Vec<Family>) -> Accesses {
    let is_guarded = rule.condition.as_ref().is_some_and(|condition| rule.reads_state(condition));
    let mut found = Accesses { is_guarded, ..Accesses::default() };
    let first_let = rule.first_binding();
    let names = first_let + rule.bindings.len();
    for (index, binding) in rule.bindings.iter().enumerate() {
        collect(binding, first_let + index, &mut found.reads);
    }
    if let Some(check) = &rule.check {
        for expr in [&check.assertion].into_iter().chain(&check.message) {
            collect(expr, names, &mut found.asserted);
        }
        if let Some(within) = &check.within {
            collect(within, names, &mut found.reads);
        }
    }
    // An `if` that is part of a commuting update is no read of its own.
    let mut condition = rule.condition.as_ref();
    for statement in &rule.updates {
        let target = Target { rule, statement };
        let guard = condition.filter(|_| rule.updates.len() == 1 && rule.check.is_none());
        let guarded = guard.and_then(|guard| target.guarded_extreme(guard));
        let is_guarded_extreme = guarded.is_some();
        let (kind, addend) = guarded.map(|kind| (kind, None)).or_else(|| target.kind()).unzip();
        let accumulates = kind.as_ref().is_some_and(|kind| !matches!(kind, Kind::Constant(_)));
        let needs_a_value = accumulates && guard.is_some_and(|guard| target.is_presence(guard));
        condition = condition.filter(|_| !is_guarded_extreme && !needs_a_value);
        for expr in statement.path.iter().chain(statement.value.as_ref().filter(|_| !accumulates)) {
            collect(expr, names, &mut found.reads);
        }
        let default =
            statement.value.iter().chain(guard).filter(|_| accumulates).find_map(|expr| target.default_in(expr));
        let family =
            kind.map(|kind| number(Family { kind, depth: statement.path.len(), needs_a_value, default }, families));
        found.updates.push(StateUpdate {
            part: part(statement.variable, statement.path.first(), names),
            family,
            addend: addend.flatten().cloned(),
            replaces: !accumulates && statement.path.len() <= 1,
        });
    }
    if let Some(condition) = condition {
        collect(condition, first_let, &mut found.reads);
    }
    let first = found.updates.first().and_then(|update| update.family);
    let is_only = found.reads.is_empty() && found.updates.iter().all(|update| update.family == first);
    found.only_family = first.filter(|_| is_only).and_then(|family| family.try_into().ok());
    found
}

fn number(family: Family, families: &mut Vec<Family>) -> usize {
    families.iter().position(|known| *known == family).unwrap_or_else(|| {
        families.push(family);
        families.len() - 1
    })
}

/// Locals from `names` on belong to loops, so a key that has one stands for many entries.
fn part(variable: usize, key: Option<&Expr>, names: usize) -> StatePart {
    let is_one_entry = |key: &&Expr| !has_part(key, &|part| matches!(part, Expr::Local(place) if *place >= names));
    StatePart { variable, key: key.filter(is_one_entry).cloned() }
}

fn collect(expr: &Expr, names: usize, parts: &mut Vec<StatePart>) {
    let lookup = match expr {
        Expr::State(variable) => return parts.push(part(*variable, None, names)),
        Expr::Entry(entry) => Some((without_optional(&entry.container), &entry.key)),
        Expr::In(sides) => Some((&sides[1], &sides[0])),
        _ => None,
    };
    if let Some((Expr::State(variable), key)) = lookup {
        parts.push(part(*variable, Some(key), names));
        return collect(key, names, parts);
    }
    for inner in expr.parts() {
        collect(inner, names, parts);
    }
}

/// Recognizes the usual ways to write a sum, a maximum and a minimum of one statement's target.
struct Target<'a> {
    rule: &'a Rule,
    statement: &'a Statement,
}

impl<'a> Target<'a> {
    /// The kind of update, and for a sum what is added.
    fn kind(&self) -> Option<(Kind, Option<&'a Expr>)> {
        match &self.statement.value {
            None => (!self.statement.forgets).then_some((Kind::Constant(None), None)),
            Some(Expr::Constant(value)) => Some((Kind::Constant(Some(value.clone())), None)),
            Some(value) => self.accumulation(value),
        }
    }

    fn accumulation(&self, value: &'a Expr) -> Option<(Kind, Option<&'a Expr>)> {
        match value {
            Expr::Call(function, arguments) => match (function.name, &arguments[..]) {
                (ADD | SUBSTRACT, [own, other]) if self.are_operands(own, other) => Some((Kind::Sum, Some(other))),
                (ADD, [other, own]) if self.are_operands(own, other) => Some((Kind::Sum, Some(other))),
                (name @ ("max" | "min"), [Expr::List(items)]) => {
                    let is_extreme = items.iter().any(|item| self.is_own(item))
                        && items.iter().all(|item| self.is_own(item) || !self.rule.reads_state(item));
                    is_extreme.then_some((if name == "max" { Kind::Max } else { Kind::Min }, None))
                }
                _ => None,
            },
            Expr::Conditional(parts) => match &**parts {
                // `has(t) ? t + x : x`
                [test, then, otherwise] if self.is_presence(test) => self
                    .accumulation(then)
                    .filter(|(_, addend)| addend.is_some_and(|addend| is_same_path(addend, otherwise)))
                    .filter(|_| matches!(then, Expr::Call(function, _) if function.name == ADD)),
                // `x > t ? x : t`
                [test, new, own] if self.is_own(own) => Some((self.extreme(test, new)?, None)),
                _ => None,
            },
            _ => None,
        }
    }

    /// `if: x > t`, or `if: !has(t) || x > t`, with the update `t = x`.
    fn guarded_extreme(&self, guard: &Expr) -> Option<Kind> {
        let is_absence = |expr: &Expr| matches!(expr, Expr::Call(not, of) if not.name == LOGICAL_NOT && of.iter().all(|of| self.is_presence(of)));
        let test = match guard {
            Expr::Or(sides) if is_absence(&sides[0]) => &sides[1],
            other => other,
        };
        self.extreme(test, self.statement.value.as_ref()?)
    }

    /// What it is to take `new` whenever `test` holds.
    fn extreme(&self, test: &Expr, new: &Expr) -> Option<Kind> {
        let Expr::Call(function, sides) = test else { return None };
        let (greater, lesser) = match (function.name, &sides[..]) {
            (GREATER | GREATER_EQUALS, [greater, lesser]) | (LESS | LESS_EQUALS, [lesser, greater]) => {
                (greater, lesser)
            }
            _ => return None,
        };
        let compares = |own: &Expr, other: &Expr| self.are_operands(own, other) && is_same_path(other, new);
        compares(lesser, greater).then_some(Kind::Max).or(compares(greater, lesser).then_some(Kind::Min))
    }

    fn are_operands(&self, own: &Expr, other: &Expr) -> bool {
        self.is_own(own) && !self.rule.reads_state(other)
    }

    /// The target's value, perhaps with a default.
    fn is_own(&self, expr: &Expr) -> bool {
        match expr {
            Expr::OrValue(sides) => self.is_own(&sides[0]) && matches!(sides[1], Expr::Constant(_)),
            other => is_target(other, self.statement.variable, &self.statement.path),
        }
    }

    fn default_in(&self, expr: &Expr) -> Option<Value> {
        match expr {
            Expr::OrValue(sides) if let (true, Expr::Constant(default)) = (self.is_own(&sides[0]), &sides[1]) => {
                Some(default.clone()).filter(|default| *default != Value::Int(0))
            }
            other => other.parts().into_iter().find_map(|part| self.default_in(part)),
        }
    }

    fn is_presence(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Has(target) if self.is_own(target))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::checker::Checker;

    #[test]
    fn a_variable_is_order_free_only_if_all_its_updates_commute() {
        let cases = [
            (true, vec![("true", "state.n = state.n + args.by"), ("true", "state.n = state.?n.orValue(0) - 1")]),
            (true, vec![("true", "state.n[args.k] = 1 + state.?n[?args.k].orValue(0)")]),
            (true, vec![("true", "state.n = has(state.n) ? state.n + 1 : 1")]),
            (true, vec![("has(state.n)", "state.n = state.n + 1")]),
            (
                true,
                vec![
                    ("true", "state.n = [state.n, args.v].max()"),
                    ("true", "state.n = args.v > state.n ? args.v : state.n"),
                ],
            ),
            (true, vec![("!has(state.n) || state.n < args.v", "state.n = args.v")]),
            (true, vec![("true", "state.n[args.k] = true")]),
            (false, vec![("true", "state.n[args.k] = true"), ("true", "delete state.n[args.k]")]),
            (false, vec![("true", "state.n = args.v")]),
            (false, vec![("true", "state.n = state.?n.orValue(0) + 1"), ("true", "state.n = state.?n.orValue(9) - 1")]),
            (false, vec![("true", "state.n = args.v - state.n")]),
            (false, vec![("true", "state.n = state.n + state.m")]),
            (false, vec![("state.n < 10", "state.n = state.n + 1")]),
            (false, vec![("args.v > state.n", "state.n = args.w")]),
            (false, vec![("true", "state.n = [state.n, args.v].max()"), ("true", "state.n = [state.n, args.v].min()")]),
            (false, vec![("true", "state.n = state.n + 1"), ("true", "state.m = state.n")]),
        ];
        for (expected, rules) in cases {
            let specs: Vec<_> = rules.iter().map(|(guard, update)| json!({"if": guard, "update": [update]})).collect();
            let program = serde_json::from_value(json!({"checker": {"name": "case", "rules": specs}})).unwrap();
            let checker = Checker::compile(&program).unwrap();
            let variable = checker.variables.iter().find(|variable| variable.name == "n").unwrap();
            assert_eq!(variable.is_order_free, expected, "{rules:?}");
        }
    }
}
