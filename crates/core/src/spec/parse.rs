//! Reads a part of a bundle from JSON, and names the field that is wrong.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::diagnostic::Diagnostic;
use crate::text::suggestion;

/// Reads a part of a manifest, which is at `path`, and names the field that is wrong.
pub fn parse_part<T: DeserializeOwned>(path: &str, json: &Json) -> Result<T, Diagnostic> {
    serde_path_to_error::deserialize(without_nulls(json)).map_err(|error| {
        let inner = error.path().to_string();
        let field: Vec<&str> = [path, &inner].into_iter().filter(|part| !matches!(*part, "" | ".")).collect();
        Diagnostic::new(field.join("."), reword(&error.inner().to_string()))
    })
}

/// The API server drops fields that are null.
fn without_nulls(json: &Json) -> Json {
    match json {
        Json::Array(items) => items.iter().map(without_nulls).collect(),
        Json::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| (name.clone(), without_nulls(value))).collect()
        }
        scalar => scalar.clone(),
    }
}

fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field") {
        let hint = quoted.next().map(|word| suggestion(word, quoted)).unwrap_or_default();
        if !hint.is_empty() {
            return format!("unknown field{hint}");
        }
    }
    let hint = match message.strip_suffix("expected a string") {
        Some(found) if found.contains("sequence") => "; put it in quotes, or several lines after a `|`",
        Some(_) => "; put it in quotes",
        None => "",
    };
    message.replace("unknown variant", "unknown value").replace("a sequence", "a list") + hint
}
