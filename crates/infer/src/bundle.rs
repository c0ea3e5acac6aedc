//! Writes a CheckerBundle as YAML, with its fields in the order of the manual and every expression quoted.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use telltale_core::spec::CheckerSpec;

const CHECKER_FIELDS: [&str; 13] = [
    "name",
    "description",
    "severity",
    "scope",
    "order",
    "if",
    "key",
    "keys",
    "afterGap",
    "warmup",
    "initial",
    "retain",
    "memoryLimit",
];
const RULE_FIELDS: [&str; 16] = [
    "name",
    "ops",
    "outcomes",
    "each",
    "key",
    "keys",
    "if",
    "let",
    "assert",
    "within",
    "withinExpression",
    "message",
    "messageExpression",
    "update",
    "onUnknown",
    "staleness",
];
/// Fields that need no quotes, since their values are Telltale's own keywords.
const PLAIN_FIELDS: [&str; 7] = ["severity", "scope", "order", "afterGap", "outcomes", "onUnknown", "expect"];

/// What a bundle needs besides its checkers.
#[derive(Clone, Debug)]
pub struct BundleHeader {
    pub name: String,
    pub namespace: Option<String>,
    /// The labels of the workload's pods.
    pub labels: BTreeMap<String, String>,
}

impl BundleHeader {
    pub fn to_json(&self, checkers: &[CheckerSpec]) -> Json {
        let mut metadata = json!({"name": self.name});
        if let Some(namespace) = &self.namespace {
            metadata["namespace"] = json!(namespace);
        }
        let spec = json!({"workload": {"selector": {"matchLabels": self.labels}}, "checkers": checkers});
        json!({"apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": metadata, "spec": spec})
    }

    pub fn to_yaml(&self, checkers: &[CheckerSpec]) -> String {
        let mut lines =
            vec!["apiVersion: telltale.dev/v1alpha1".to_owned(), "kind: CheckerBundle".into(), "metadata:".into()];
        lines.push(format!("  name: {}", flow(&json!(self.name))));
        lines.extend(self.namespace.iter().map(|namespace| format!("  namespace: {}", flow(&json!(namespace)))));
        lines.extend(["spec:", "  workload:", "    selector:"].map(String::from));
        lines.push(format!("      matchLabels: {}", flow(&json!(self.labels))));
        lines.push(if checkers.is_empty() { "  checkers: []" } else { "  checkers:" }.into());
        for checker in checkers {
            let mut body = fields(&json!(checker), &CHECKER_FIELDS);
            body.push("rules:".into());
            body.extend(checker.rules.iter().flat_map(|rule| list_item(fields(&json!(rule), &RULE_FIELDS))));
            body.extend((!checker.examples.is_empty()).then(|| "examples:".into()));
            for example in &checker.examples {
                let mut lines = fields(&json!(example), &["name", "params", "expect"]);
                lines.push("events: |".into());
                lines.extend(example.events.lines().map(|line| format!("  {}", escape(line))));
                body.extend(list_item(lines));
            }
            lines.extend(list_item(body).map(|line| format!("  {line}")));
        }
        lines.join("\n")
    }
}

fn fields(object: &Json, order: &[&str]) -> Vec<String> {
    let present = order.iter().filter_map(|name| Some((name, flow(object.get(name)?))));
    present
        .map(|(name, value)| {
            format!("{name}: {}", if PLAIN_FIELDS.contains(name) { value.replace('"', "") } else { value })
        })
        .collect()
}

fn list_item(lines: Vec<String>) -> impl Iterator<Item = String> {
    let lines = if lines.is_empty() { vec!["{}".into()] } else { lines };
    lines.into_iter().enumerate().map(|(index, line)| format!("{} {line}", if index == 0 { '-' } else { ' ' }))
}

fn flow(value: &Json) -> String {
    match value {
        Json::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Json::Object(fields) => {
            let entries = fields.iter().map(|(name, value)| format!("{}: {}", flow(&json!(name)), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        scalar => escape(&scalar.to_string()),
    }
}

/// In JSON, what YAML takes for a line break or refuses, and what Helm takes for a template, can only be in a string.
fn escape(json: &str) -> String {
    let is_unsafe = |each: char| {
        each.is_control() || matches!(each, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let escaped =
        json.chars().map(|each| if is_unsafe(each) { format!("\\u{:04x}", u32::from(each)) } else { each.into() });
    let escaped: String = escaped.collect();
    escaped.replace("{{", "\\u007b\\u007b")
}
