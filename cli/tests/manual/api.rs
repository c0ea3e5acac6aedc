//! docs/reference/api.md, from the schemas of the custom resources.

use serde_json::{Value as Json, json};

use crate::reference::{assert_current, literal, prose, table, type_of};

const INTRODUCTION: &str = "# Custom resources

Every field of `telltale.dev/v1alpha1`, as `kubectl explain` shows it. `[]` marks the items of a list. A required field
is required only where its parent is given. [Checkers](../language.md) and [Rollouts](../rollout.md) explain how they
work together.
";

#[test]
fn the_reference_is_up_to_date() {
    let (mut page, mut listing) = (INTRODUCTION.to_owned(), Listing::default());
    for definition in telltale_crds::definitions() {
        let (names, version) = (&definition.spec.names, json!(definition.spec.versions[0]));
        let schema = &version["schema"]["openAPIV3Schema"];
        let short_names = names.short_names.iter().flatten().map(|name| format!(" or `{name}`")).collect::<String>();
        page +=
            &format!("\n## {}\n\n{}\n\nIn kubectl: `{}`{short_names}.\n", names.kind, meaning(schema), names.plural);
        for (part, schema) in schema["properties"].as_object().unwrap() {
            let section = format!("{} {part}", names.kind);
            let rows = listing.rows(&section, "", schema);
            page += &format!("\n### {section}\n{}", table(["Field", "Type", "Default", "Meaning"], &rows));
        }
    }
    assert_current("api.md", "crds/src", &page);
}

/// An object that stands in several places has its fields listed in the first.
#[derive(Default)]
struct Listing {
    /// The fields of each object so far, and where they are.
    listed: Vec<(Json, String)>,
}

impl Listing {
    fn rows(&mut self, section: &str, prefix: &str, object: &Json) -> Vec<[String; 4]> {
        let mut rows = Vec::new();
        for (name, field) in object["properties"].as_object().into_iter().flatten() {
            let (inner, path) = match (&field["items"], &field["additionalProperties"]) {
                (items @ Json::Object(_), _) => (items, format!("{prefix}{name}[]")),
                (_, values @ Json::Object(_)) => (values, format!("{prefix}{name}.KEY")),
                _ => (field, format!("{prefix}{name}")),
            };
            let is_required = object["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            let default = field.get("default").map(literal).or(is_required.then(|| "Required".into()));
            let earlier = self.listed.iter().find(|(fields, _)| *fields == inner["properties"]);
            let kind = type_of(field) + &earlier.map(|(_, place)| format!(", as {place}")).unwrap_or_default();
            let description = field["description"].as_str().unwrap_or_default();
            let fixed = if is_immutable(field) { " It cannot be changed." } else { "" };
            rows.push([
                format!("`{prefix}{name}`"),
                kind,
                default.unwrap_or_default(),
                format!("{description}{fixed}"),
            ]);
            if earlier.is_none() && inner["properties"].is_object() {
                let anchor = section.to_lowercase().replace(' ', "-");
                self.listed.push((inner["properties"].clone(), format!("[`{path}`](#{anchor})")));
                rows.extend(self.rows(section, &format!("{path}."), inner));
            }
        }
        rows
    }
}

fn meaning(schema: &Json) -> String {
    prose(schema["description"].as_str().unwrap_or_default())
}

fn is_immutable(field: &Json) -> bool {
    field["x-kubernetes-validations"].as_array().into_iter().flatten().any(|check| check["rule"] == "self == oldSelf")
}
