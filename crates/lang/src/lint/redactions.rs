//! A misspelt path in `events.redact` hides nothing, and nothing else would say so.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use telltale_core::diagnostic::Diagnostic;
use telltale_core::text::suggestion;

/// Warns of each path that no checker reads, where one reads a field beside it with nearly its name.
pub fn misspelt_redactions(
    paths: &[String],
    checkers: &[Json],
    functions: &BTreeMap<String, String>,
) -> Vec<Diagnostic> {
    if paths.is_empty() {
        return Vec::new();
    }
    let text = serde_json::json!([checkers, functions]).to_string();
    let read: BTreeSet<&str> = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').collect();
    let misspelt = paths.iter().enumerate().take(super::MAX_DIAGNOSTICS).filter_map(|(index, path)| {
        let (parent, name) = path.trim().rsplit_once('.').filter(|(_, name)| *name != "*")?;
        let fields = read.iter().filter_map(|read| read.strip_prefix(parent)?.strip_prefix('.')?.split('.').next());
        let hint = suggestion(name, fields.clone());
        (!hint.is_empty() && fields.clone().all(|field| field != name)).then(|| {
            Diagnostic::new(format!("spec.events.redact[{index}]"), format!("no checker reads `{path}`{hint}"))
        })
    });
    misspelt.collect()
}
