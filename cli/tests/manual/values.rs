//! docs/reference/values.md. Order, defaults and meanings are from the chart's values.yaml, and types from its schema.

use serde_json::Value as Json;

use crate::pages::read;
use crate::reference::{assert_current, literal, table, type_of};

const INTRODUCTION: &str = "# Helm values

The values of `charts/telltale`, whose schema refuses a misspelt name. [Installing](../install.md) shows them in use.
";

/// A key in values.yaml, with the comment above it.
struct Entry<'a> {
    path: Vec<&'a str>,
    comment: String,
    /// Its members are on lines of their own.
    is_block: bool,
}

#[test]
fn the_reference_is_up_to_date() {
    let yaml = read("charts/telltale/values.yaml");
    let defaults: Json = serde_saphyr::from_str(&yaml).unwrap();
    let schema: Json = serde_json::from_str(&read("charts/telltale/values.schema.json")).unwrap();
    let mut rows = Vec::new();
    for Entry { path, comment, is_block } in entries(&yaml) {
        // The members of a free-form value, such as a nodeSelector, are shown as its default.
        let Some(field) = field_at(&schema, &path) else { continue };
        let name = format!("`{}`", path.join("."));
        if !is_block || field.get("properties").is_none() {
            let default = path.iter().fold(&defaults, |value, key| &value[key]);
            rows.push([name, type_of(field), literal(default), comment]);
        } else if !comment.is_empty() {
            rows.push([name, String::new(), String::new(), comment]);
        }
    }
    let page = format!("{INTRODUCTION}{}", table(["Value", "Type", "Default", "Meaning"], &rows));
    assert_current("values.md", "charts/telltale", &page);
}

fn entries(yaml: &str) -> Vec<Entry<'_>> {
    let (mut entries, mut path, mut comment) = (Vec::new(), Vec::new(), String::new());
    for line in yaml.lines() {
        let text = line.trim_start();
        if let Some(words) = text.strip_prefix('#') {
            comment += words;
            continue;
        }
        let comment = std::mem::take(&mut comment);
        if let Some((key, value)) = text.split_once(':').filter(|_| !text.starts_with('-')) {
            path.truncate((line.len() - text.len()) / 2);
            path.push(key);
            entries.push(Entry { path: path.clone(), comment, is_block: value.is_empty() });
        }
    }
    entries
}

fn field_at<'a>(schema: &'a Json, path: &[&str]) -> Option<&'a Json> {
    path.iter().try_fold(schema, |parent, key| {
        let field = parent["properties"].get(key)?;
        field["$ref"].as_str().map_or(Some(field), |target| schema.pointer(target.trim_start_matches('#')))
    })
}
