//! Changes the lines of a shipped bundle that come before its checkers. As text, it keeps its comments.

use std::collections::BTreeMap;

use serde_json::json;
use telltale_core::spec::WireProtocol;

use super::prefixes::Prefixes;

pub struct Settings<'a> {
    pub name: &'a str,
    pub labels: BTreeMap<String, String>,
    pub tap: Option<(WireProtocol, u16)>,
    /// Each with its CEL.
    pub params: Vec<(&'static str, String)>,
    pub prefixes: Prefixes,
    pub production: Option<&'a str>,
}

pub fn fill(template: &str, settings: &Settings) -> String {
    let (head, checkers) = template.split_once("  checkers:\n").unwrap_or((template, ""));
    let mut lines = vec![match settings.tap {
        Some((_, port)) => {
            format!(
                "# Its namespaces need the label telltale.dev/inject=enabled, and the annotation telltale.dev/allow-tap={port}."
            )
        }
        None => {
            "# Its namespaces need the label telltale.dev/inject=enabled, and each client needs the wrapper.".into()
        }
    }];
    lines.extend(head.lines().map(|line| filled(line, settings).unwrap_or_else(|| line.into())));
    format!("{}\n  checkers:\n{checkers}", lines.join("\n"))
}

fn filled(line: &str, settings: &Settings) -> Option<String> {
    let (field, value) = line.split_once(": ")?;
    let param = |wanted: &str| settings.params.iter().find(|(name, _)| *name == wanted).map(|(_, cel)| cel);
    let value = match field {
        "metadata" => format!("{{name: {}}}", json!(settings.name)),
        "    selector" => format!("{{matchLabels: {}}}\n{}", json!(settings.labels), stages(settings.production)),
        "      port" => settings.tap?.1.to_string(),
        "      if" => {
            let paths = settings.prefixes.condition("request.path");
            json!(value.trim_matches('"').replacen("request.path.startsWith('/')", &paths, 1)).to_string()
        }
        "  events" => {
            let (protocol, port) = settings.tap?;
            let timing = value.trim_matches(['{', '}']).replace(", ", "\n    ");
            let source = format!("{{name: wire, type: Wire, protocol: {}, port: {port}}}", protocol.name());
            return Some(format!("{field}:\n    {timing}\n    sources:\n    - {source}"));
        }
        _ => json!(param(field.strip_prefix("    ")?)?).to_string(),
    };
    Some(format!("{field}: {value}"))
}

fn stages(production: Option<&str>) -> String {
    let namespace = production.map(|namespace| format!(" namespace: {},", json!(namespace))).unwrap_or_default();
    format!(
        "  rollout:
    # Each checker pages only once it has passed the gate in Shadow, which takes at least a day.
    stages:
    - {{name: shadow, mode: Shadow}}
    - {{name: alerting,{namespace} mode: Alerting}}"
    )
}
