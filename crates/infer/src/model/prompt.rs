//! What the model is told. The same input gives the same text, which is how an interrupted run finds its replies.

use std::collections::BTreeMap;

use serde_json::json;
use telltale_core::spec::{CheckerSpec, Outcome};
use telltale_core::text::{printable, shorten};

use super::Message;
use crate::trace::{Operation, Test};

const INSTRUCTIONS: &str = include_str!("instructions.txt");
const MAX_SOURCE_LINES: usize = 150;
const MAX_SOURCE_BYTES: usize = 8000;
const MAX_TRACE_BYTES: usize = 12_000;
const MAX_VALUE_BYTES: usize = 400;
const MAX_OTHER_OPERATIONS: usize = 40;
const MAX_COVERED: usize = 40;

/// One sample of each operation in `tests`, since a checker must allow for those that its own test never makes.
pub fn samples<'a>(tests: &[&'a Test]) -> BTreeMap<&'a str, &'a Operation> {
    let operations = tests.iter().rev().flat_map(|test| &test.operations);
    let successes = operations.filter(|operation| operation.is_ordinary() && operation.outcome == Outcome::Ok);
    successes.map(|operation| (operation.op.as_str(), operation)).collect()
}

pub fn opening(
    test: &Test,
    source: Option<&str>,
    samples: &BTreeMap<&str, &Operation>,
    covered: &[&CheckerSpec],
) -> Vec<Message> {
    let mut parts = vec![format!("The test: {}", brief(&test.name))];
    parts.extend(source.map(|source| format!("Its source:\n```\n{source}\n```")));
    parts.push(format!("Its events, in the order of their ends, with times in ms:\n{}", trace(test)));
    let others = samples.values().filter(|sample| test.operations.iter().all(|own| own.op != sample.op));
    let others: Vec<_> = others.take(MAX_OTHER_OPERATIONS).map(|sample| call(sample)).collect();
    parts.extend((!others.is_empty()).then(|| format!("Operations that other tests make:\n{}", others.join("\n"))));
    let promise =
        |checker: &&CheckerSpec| format!("- {}", brief(checker.description.as_ref().unwrap_or(&checker.name)));
    let covered: Vec<_> = covered.iter().rev().take(MAX_COVERED).map(promise).collect();
    parts.extend((!covered.is_empty()).then(|| format!("Already covered:\n{}", covered.join("\n"))));
    vec![Message::System(INSTRUCTIONS.into()), Message::User(parts.join("\n\n"))]
}

pub fn repair(reason: &str) -> Message {
    let reason = shorten(reason.into(), 2000);
    Message::User(format!("That was refused: {reason}\n\nAnswer with the whole mended checker, or with NONE."))
}

/// The definition that begins at `line`, counted from 1: its head, and all that is indented under it.
pub fn excerpt(file: &str, line: Option<u64>) -> String {
    let skipped = line.map_or(0, |line| usize::try_from(line.saturating_sub(1)).unwrap_or(usize::MAX));
    let mut lines: Vec<&str> = file.lines().skip(skipped).take(MAX_SOURCE_LINES).collect();
    let indent = |text: &str| text.len() - text.trim_start().len();
    let depth = lines.first().map_or(0, |first| indent(first));
    let is_outside = |text: &str| !text.trim().is_empty() && indent(text) <= depth;
    // Decorators and the end of a long signature are level with the head, but never follow a blank line.
    let next = lines.windows(2).position(|pair| pair[0].trim().is_empty() && is_outside(pair[1]));
    lines.truncate(next.filter(|_| line.is_some()).unwrap_or(MAX_SOURCE_LINES));
    shorten(lines.join("\n"), MAX_SOURCE_BYTES)
}

fn trace(test: &Test) -> String {
    let origin = test.operations.iter().map(|operation| operation.start.0).min().unwrap_or_default();
    let ms = |nanos: i64| nanos.saturating_sub(origin) / 1_000_000;
    let mut text = String::new();
    let mut sessions = Vec::new();
    let mut assertions = test.assertions.iter().peekable();
    for (index, operation) in test.operations.iter().enumerate() {
        if text.len() > MAX_TRACE_BYTES {
            return format!("{text}({} more are left out)", test.operations.len() - index);
        }
        if !sessions.contains(&&operation.session) {
            sessions.push(&operation.session);
        }
        let session = sessions.iter().position(|known| **known == operation.session).unwrap_or_default() + 1;
        text += &format!("{}..{} session {session}: {}\n", ms(operation.start.0), ms(operation.end.0), call(operation));
        while let Some(assertion) = assertions.next_if(|next| next.after <= index + 1 && text.len() <= MAX_TRACE_BYTES)
        {
            text += &format!("  the test asserted: {}\n", brief(&assertion.source));
        }
    }
    text.trim_end().into()
}

fn call(operation: &Operation) -> String {
    let [op, args, result] =
        [&json!(operation.op), &operation.args, &operation.result].map(|part| brief(&part.to_string()));
    format!("op={op} args={args} outcome={} result={result}", operation.outcome.as_str())
}

fn brief(text: &str) -> String {
    printable(&shorten(text.into(), MAX_VALUE_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_one_definition() {
        let file = "class A:\n  @mark\n  def a(\n    self,\n  ):\n    one\n\n    two\n\n  def b():\n    three";
        assert_eq!(excerpt(file, Some(2)), "  @mark\n  def a(\n    self,\n  ):\n    one\n\n    two");
        assert_eq!(excerpt("func A() {\n\tone\n}\n\nfunc B() {}", Some(1)), "func A() {\n\tone\n}");
        assert_eq!((&*excerpt(file, None), &*excerpt(file, Some(u64::MAX))), (file, ""));
    }
}
