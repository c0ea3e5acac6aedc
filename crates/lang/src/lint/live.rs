//! What works in a replay, but not in a cluster.

use telltale_core::diagnostic::Diagnostic;
use telltale_core::value::{Cell, Value};

use crate::checker::{Checker, Recovery, Variable};

/// Warnings that matter only where the checker is deployed.
pub fn live_warnings(checker: &Checker) -> impl Iterator<Item = Diagnostic> {
    [unused_initial(checker), missing_scope(checker)]
        .into_iter()
        .flatten()
        .map(|found| found.in_checker(checker.name()))
}

fn unused_initial(checker: &Checker) -> Option<Diagnostic> {
    // Once `retain` has run out, a map that `initial` made is empty again, and not absent.
    let is_unused = |variable: &&Variable| match &variable.initial {
        Cell::Set(Value::Map(_)) => variable.retain.is_none() || variable.starts_with_data(),
        other => matches!(other, Cell::Set(_)),
    };
    let unused = checker.variables.iter().find(is_unused).filter(|_| matches!(checker.recovery, Recovery::Doubt))?;
    let message = format!(
        "it never applies live, where a checker starts after a gap, so `state.{}` is doubtful until a rule sets it; \
         add `afterGap: Reset` or `Keep` if the state only records what was seen, or else set it in a rule and remove this",
        unused.name
    );
    Some(Diagnostic::new("initial", message))
}

fn missing_scope(checker: &Checker) -> Option<Diagnostic> {
    let message = "it has state and no scope, so its failures are inconclusive with more than one pod; add \
        `scope: Workload` if the pods share the data, or `scope: Pod` if each has its own";
    checker.lacks_scope().then(|| Diagnostic::new("scope", message))
}
