//! Writing the pages under docs/reference.

use serde_json::Value as Json;

use crate::pages::root;

/// `make generate` rewrites the page.
pub fn assert_current(name: &str, source: &str, body: &str) {
    let path = root().join("docs/reference").join(name);
    let generated = format!("<!-- Generated from {source} by `make generate`. -->\n\n{body}");
    if std::env::var_os("TELLTALE_GENERATE").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).is_ok_and(|page| page == generated),
        "{path:?} is stale; run `make generate`"
    );
}

/// It begins with an empty line. With no rows, it is nothing.
pub fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let cell = |text: &String| prose(text).replace('|', "\\|");
    let lines: String = rows.iter().map(|row| format!("| {} |\n", row.each_ref().map(cell).join(" | "))).collect();
    format!("\n| {} |\n|{}\n{lines}", header.join(" | "), "---|".repeat(N))
}

/// On one line, and with nothing outside its code spans that Markdown would take for HTML, emphasis or maths.
pub fn prose(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let escaped = |part: &str| part.replace('<', "\\<").replace('*', "\\*").replace('$', "\\$");
    let parts = line.split('`').enumerate().map(|(at, part)| if at % 2 == 0 { escaped(part) } else { part.into() });
    parts.collect::<Vec<_>>().join("`")
}

/// A value as one would write it in YAML.
pub fn literal(value: &Json) -> String {
    match value {
        Json::String(text) if !text.is_empty() => format!("`{text}`"),
        _ => format!("`{value}`"),
    }
}

/// The values that a JSON Schema allows, in words.
pub fn type_of(schema: &Json) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().map(literal).collect::<Vec<_>>().join(", ");
    }
    let kind = match &schema["type"] {
        Json::Array(kinds) => {
            kinds.iter().filter_map(Json::as_str).filter(|kind| *kind != "null").collect::<Vec<_>>().join(" or ")
        }
        _ if schema["items"].is_object() => format!("list of {}", type_of(&schema["items"])),
        _ if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        _ if schema["format"] == "date-time" => "time".into(),
        kind => kind.as_str().unwrap_or("any").into(),
    };
    let bound = |name: &str| schema[name].as_f64();
    let range = match (bound("minimum"), bound("maximum"), bound("maxItems")) {
        // These bounds are those of a byte, and not of what the field means.
        _ if schema["format"] == "uint8" => String::new(),
        (Some(least), Some(most), _) => format!(", {least} to {most}"),
        (Some(least), None, _) if least != 0.0 => format!(", at least {least}"),
        (None, Some(most), _) | (_, _, Some(most)) => format!(", at most {most}"),
        _ => String::new(),
    };
    kind + &range
}
