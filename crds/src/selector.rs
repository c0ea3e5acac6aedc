//! A bundle's selector as kube's, which matches labels and prints as kubectl's `--selector`.

use kube::core::Expression;
use telltale_core::spec::{Requirement, Selector, SelectorOperator};

pub fn label_selector(selector: &Selector) -> kube::core::Selector {
    let labels = selector.match_labels.iter().map(|(key, value)| Expression::Equal(key.clone(), value.clone()));
    let expressions = selector.match_expressions.iter().cloned().map(|requirement| {
        let Requirement { key, operator, values } = requirement;
        match operator {
            SelectorOperator::In => Expression::In(key, values),
            SelectorOperator::NotIn => Expression::NotIn(key, values),
            SelectorOperator::Exists => Expression::Exists(key),
            SelectorOperator::DoesNotExist => Expression::DoesNotExist(key),
        }
    });
    labels.chain(expressions).collect()
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;
    use serde_json::json;

    use super::*;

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
            let expression = json!({"key": key, "operator": operator, "values": values});
            for (app, expected) in [("a", matches), ("b", false)] {
                let selector = json!({"matchLabels": {"app": app}, "matchExpressions": [expression]});
                let selector: Selector = serde_json::from_value(selector).unwrap();
                assert_eq!(selector.validate(), Ok(()));
                assert_eq!(label_selector(&selector).matches(&labels), expected, "{selector:?}");
            }
        }
    }
}
