//! Fields of objects that stay JSON.

use serde_json::Value as Json;

/// An object's namespace and name.
pub fn key(object: &Json) -> (&str, &str) {
    let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
    (field("namespace"), field("name"))
}

pub fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}
