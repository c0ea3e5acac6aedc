//! `-o json` and `-o yaml`.

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::document::Document;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

impl Format {
    /// Prints `document` for people, or `object` for programs.
    pub fn show(self, document: &Document, object: &Json) -> Result<()> {
        match self {
            Format::Text => super::write(&document.for_stdout())?,
            _ => super::write(&self.encode(object)?)?,
        };
        Ok(())
    }

    pub fn encode(self, object: &Json) -> Result<String> {
        let object = tidy(object.clone());
        Ok(match self {
            Format::Yaml => serde_saphyr::to_string(&object)?,
            _ => serde_json::to_string_pretty(&object)? + "\n",
        })
    }
}

pub fn list(items: impl IntoIterator<Item = Json>) -> Json {
    let items: Vec<_> = items.into_iter().map(tidy).collect();
    json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": items})
}

/// Removes `managedFields`, which kubectl hides too.
fn tidy(mut object: Json) -> Json {
    if let Some(metadata) = object.get_mut("metadata").and_then(Json::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yaml_quotes_what_kubectl_would_not_read_as_a_string() {
        for name in ["on", "no", "y", "010", "1e3", "null"] {
            let yaml = Format::Yaml.encode(&json!({"stage": name})).unwrap();
            assert_eq!(yaml.replace('\'', "\""), format!("stage: \"{name}\"\n"));
        }
    }
}
