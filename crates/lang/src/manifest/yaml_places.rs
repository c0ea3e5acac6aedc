//! Classifies the fields of a CheckerBundle manifest by how YAML may misread their values.

/// The step of a path that enters a list.
pub const ITEM: &str = "[]";

pub const EXPRESSION_FIELDS: [&str; 7] =
    ["assert", "if", "key", "keys", "each", "withinExpression", "messageExpression"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Expression,
    /// Words for people, in which a `#` may be meant.
    Prose,
    /// A null here would vanish, and change what the bundle means.
    RequiredText,
    Text,
    /// Numbers and booleans have their uses here.
    Setting,
    /// A field that the author does not write, or that Telltale does not read.
    Elsewhere,
}

impl Place {
    pub fn at(path: &[&str]) -> Place {
        match path {
            ["spec", "params" | "functions", _]
            | ["spec", "checkers", ITEM, "if" | "key" | "keys"]
            | ["spec", "checkers", ITEM, "initial", ITEM]
            | ["spec", "checkers", ITEM, "examples", ITEM, "params", _] => Place::Expression,
            ["spec", "checkers", ITEM, "rules", ITEM, rest @ ..] => match rest {
                [field] if EXPRESSION_FIELDS.contains(field) => Place::Expression,
                ["let" | "update", ITEM] => Place::Expression,
                ["message"] => Place::Prose,
                ["ops" | "outcomes" | "within"] | ["ops" | "outcomes", ITEM] => Place::RequiredText,
                _ => Place::Text,
            },
            ["spec", "checkers", ITEM, "description"] => Place::Prose,
            ["spec", "checkers", ITEM, "retain", _] | ["spec", "workload", "selector", "matchLabels", _] => {
                Place::RequiredText
            }
            ["spec", "checkers" | "params" | "functions" | "workload", ..]
            | ["metadata", "name" | "namespace" | "labels" | "annotations", ..] => Place::Text,
            ["spec", ..] => Place::Setting,
            _ => Place::Elsewhere,
        }
    }
}
