//! Static analysis of a rule's expressions, which the engine uses to skip work and to shrink counterexamples.

use telltale_cel::Expr;
use telltale_core::event::EventField;

use super::{Rule, Statement};

/// Whether any part of `expr` satisfies `test`.
pub(super) fn has_part(expr: &Expr, test: &impl Fn(&Expr) -> bool) -> bool {
    test(expr) || expr.parts().into_iter().any(|part| has_part(part, test))
}

fn is_path(expr: &Expr) -> bool {
    match expr {
        Expr::Entry(entry) => is_path(&entry.container),
        Expr::Optional(path) => is_path(path),
        other => matches!(other, Expr::State(_) | Expr::Local(_)),
    }
}

/// False for anything but paths and constants.
pub(super) fn is_same_path(a: &Expr, b: &Expr) -> bool {
    match (a, b) {
        (Expr::Constant(a), Expr::Constant(b)) => a == b,
        (Expr::Field(a), Expr::Field(b)) => a == b,
        (Expr::Local(a), Expr::Local(b)) | (Expr::State(a), Expr::State(b)) => a == b,
        (Expr::Entry(a), Expr::Entry(b)) => is_same_path(&a.container, &b.container) && is_same_path(&a.key, &b.key),
        _ => false,
    }
}

pub(super) fn without_optional(expr: &Expr) -> &Expr {
    if let Expr::Optional(inner) = expr { inner } else { expr }
}

pub(super) fn is_target(expr: &Expr, variable: usize, path: &[Expr]) -> bool {
    match (without_optional(expr), path.split_last()) {
        (Expr::State(slot), None) => *slot == variable,
        (Expr::Entry(entry), Some((key, above))) => {
            is_same_path(&entry.key, key) && is_target(&entry.container, variable, above)
        }
        _ => false,
    }
}

/// Whether `assertion` can hold only if `update` would change nothing.
fn implies_no_change(assertion: &Expr, update: &Statement) -> bool {
    let is_both = |target: &Expr, value: &Expr| {
        !matches!(target, Expr::Optional(_))
            && is_target(target, update.variable, &update.path)
            && update.value.as_ref().is_some_and(|new| is_same_path(new, value))
    };
    match assertion {
        Expr::And(sides) => sides.iter().any(|side| implies_no_change(side, update)),
        Expr::Call(function, sides) if function.name == cel::common::ast::operators::EQUALS => {
            matches!(&sides[..], [a, b] if is_both(a, b) || is_both(b, a))
        }
        _ => false,
    }
}

impl Rule {
    /// `item` and `index` come before the `let` names.
    pub(super) fn first_binding(&self) -> usize {
        if self.each.is_some() { 2 } else { 0 }
    }

    /// Whether `expr`, one of this rule's, depends on earlier events.
    pub fn reads_state(&self, expr: &Expr) -> bool {
        let reads = |expr: &Expr, tainted: &[bool]| {
            has_part(expr, &|part| match part {
                Expr::Local(place) => tainted.get(*place) == Some(&true),
                other => matches!(other, Expr::State(_) | Expr::Alive(_)),
            })
        };
        let mut tainted = vec![false; self.first_binding()];
        for binding in &self.bindings {
            tainted.push(reads(binding, &tainted));
        }
        reads(expr, &tainted)
    }

    pub(super) fn sets_what_it_asserts(&self) -> bool {
        let is_implied =
            |update: &Statement| self.check.as_ref().is_some_and(|check| implies_no_change(&check.assertion, update));
        self.updates.iter().all(is_implied)
    }

    /// Whether the rule reads an event's metadata, such as its session, node or times, outside its message.
    pub fn reads_metadata(&self) -> bool {
        use EventField::{Args, Op, Outcome, Result};
        let is_one = |part: &Expr| matches!(part, Expr::Field(field) if !matches!(field, Op | Args | Result | Outcome));
        let message = self.check.as_ref().and_then(|check| check.message.as_ref());
        let mut deciding =
            self.expressions().filter(|expr| message.is_none_or(|message| !std::ptr::eq(*expr, message)));
        deciding.any(|expr| has_part(expr, &is_one))
    }

    /// Whether the rule always sets every variable without reading state, so that no earlier event matters after it.
    pub(super) fn overwrites_all(&self, variables: usize) -> bool {
        let is_fresh = |update: &&Statement| {
            update.path.is_empty() && !update.value.as_ref().is_some_and(|value| self.reads_state(value))
        };
        let is_set = |slot: usize| self.updates.iter().filter(is_fresh).any(|update| update.variable == slot);
        self.condition.is_none() && self.check.is_none() && (0..variables).all(is_set)
    }

    /// The parts of the assertion that query state. For a map that is only searched or looped over, those are the
    /// lookups and not the whole map.
    pub fn premises(&self) -> Vec<&Expr> {
        let mut premises = Vec::new();
        let mut unvisited: Vec<&Expr> = self.check.iter().map(|check| &check.assertion).collect();
        let loop_variables = self.first_binding() + self.bindings.len();
        while let Some(expr) = unvisited.pop() {
            let is_question = match expr {
                Expr::Has(_) | Expr::In(_) => true,
                Expr::Call(function, _) => function.name == "size",
                other => is_path(other),
            };
            match expr {
                _ if is_question
                    && has_part(expr, &|part| matches!(part, Expr::Local(at) if *at >= loop_variables)) => {}
                _ if is_question => premises.push(expr),
                Expr::Loop(looping) => {
                    unvisited.extend(expr.parts().into_iter().filter(|part| !std::ptr::eq(*part, &looping.range)));
                }
                _ => unvisited.extend(expr.parts()),
            }
        }
        premises
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let checked =
            self.check.iter().flat_map(|check| [Some(&check.assertion), check.within.as_ref(), check.message.as_ref()]);
        let updated = self.updates.iter().flat_map(|update| update.path.iter().chain(&update.value));
        [&self.each, &self.key, &self.keys, &self.condition]
            .into_iter()
            .flatten()
            .chain(&self.bindings)
            .chain(checked.flatten())
            .chain(updated)
    }
}
