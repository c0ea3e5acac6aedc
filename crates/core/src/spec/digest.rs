//! A hash of settings that is the same in every version. Evidence is stored under such hashes.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

/// Gives nothing if `settings` has no field that is set.
pub fn digest(settings: Json) -> Option<String> {
    let text = canonical(settings);
    (text != "{}").then(|| hex::encode(&Sha256::digest(text)[..8]))
}

/// JSON with sorted keys, whichever features `serde_json` has, and without fields that are null or empty.
fn canonical(json: Json) -> String {
    match json {
        Json::Array(items) => format!("[{}]", items.into_iter().map(canonical).collect::<Vec<_>>().join(",")),
        Json::Object(fields) => {
            let sorted: BTreeMap<_, _> = fields.into_iter().map(|(name, value)| (name, canonical(value))).collect();
            let set = sorted.into_iter().filter(|(_, value)| !matches!(value.as_str(), "null" | "[]" | "{}"));
            format!("{{{}}}", set.map(|(name, value)| format!("{}:{value}", json!(name))).collect::<Vec<_>>().join(","))
        }
        scalar => scalar.to_string(),
    }
}
