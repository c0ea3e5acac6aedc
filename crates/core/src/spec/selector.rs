//! Kubernetes' label selector.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Picks pods by their labels. All of its parts must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    /// Labels that a pod must have, with these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements on a pod's labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The label's name.
    key: String,
    /// In, NotIn, Exists or DoesNotExist.
    operator: Operator,
    /// For In and NotIn.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    values: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(labels.get(&requirement.key)))
    }

    pub fn validate(&self) -> Result<(), String> {
        if self.match_labels.is_empty() && self.match_expressions.is_empty() {
            return Err("an empty selector would take every pod; name the workload's labels".into());
        }
        let takes_values = |operator| matches!(operator, Operator::In | Operator::NotIn);
        match self.match_expressions.iter().find(|each| takes_values(each.operator) == each.values.is_empty()) {
            Some(wrong) => Err(format!("{:?}: In and NotIn need values; Exists and DoesNotExist take none", wrong.key)),
            None => Ok(()),
        }
    }

    /// One spelling for selectors that differ only in form.
    pub fn requirements(&self) -> BTreeSet<Requirement> {
        let labels = self.match_labels.iter().map(|(key, value)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: [value.clone()].into(),
        });
        labels.chain(self.match_expressions.iter().cloned()).collect()
    }
}

impl Requirement {
    fn holds(&self, value: Option<&String>) -> bool {
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn operators_follow_kubernetes() {
        let labels = [("app".to_owned(), "a".to_owned())].into();
        for (key, operator, values, matches) in [
            ("app", "In", vec!["a", "b"], true),
            ("tier", "In", vec!["a"], false),
            ("app", "NotIn", vec!["a"], false),
            ("tier", "NotIn", vec!["a"], true),
            ("app", "Exists", vec![], true),
            ("app", "DoesNotExist", vec![], false),
        ] {
            let selector = json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
            let selector: super::Selector = serde_json::from_value(selector).unwrap();
            assert_eq!((selector.validate(), selector.matches(&labels)), (Ok(()), matches), "{selector:?}");
        }
    }
}
