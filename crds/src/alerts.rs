//! What a bundle adds to its alerts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::spec::parse_part;
use telltale_core::text::{printable, shorten};

const MAX_LABELS: usize = 10;
const MAX_NAME_BYTES: usize = 63;
const MAX_VALUE_BYTES: usize = 128;
const MAX_URL_BYTES: usize = 512;
const RUNBOOK_LABEL: &str = "runbook_url";
/// Labels of the alerts themselves, of the scrape's target, and of the Prometheus that sends them.
const RESERVED_NAMES: [&str; 20] = [
    "alertname",
    "alertstate",
    "bundle",
    "bundle_namespace",
    "checker",
    "cluster",
    "container",
    "endpoint",
    "instance",
    "job",
    "le",
    "namespace",
    "node",
    "pod",
    "pod_template_hash",
    "prometheus",
    "prometheus_replica",
    RUNBOOK_LABEL,
    "severity",
    "workload_namespace",
];
const RESERVED_PREFIXES: [&str; 3] = ["exported_", "grafana_", "kubernetes_"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AlertsSpec {
    /// Up to 10 labels to route on, such as team. Names that Telltale or Prometheus sets are refused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// An http or https URL, which takes the place of Telltale's runbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runbook_url: Option<String>,
}

impl AlertsSpec {
    /// Reads and validates the field of a bundle's spec.
    pub fn of_bundle(spec: &Json) -> Result<Option<AlertsSpec>, Diagnostics> {
        let alerts: Option<AlertsSpec> = parse_part("spec.alerts", &spec["alerts"])?;
        alerts.as_ref().map(AlertsSpec::faults).unwrap_or_default().or(alerts)
    }

    /// The labels, with the runbook as one of them. An invalid spec has none, since one bad name would fail a scrape.
    pub fn metric_labels(&self) -> Vec<(String, String)> {
        if !self.faults().0.is_empty() {
            return Vec::new();
        }
        let runbook = self.runbook_url.clone().map(|url| (RUNBOOK_LABEL.to_owned(), url));
        self.labels.clone().into_iter().chain(runbook).collect()
    }

    fn faults(&self) -> Diagnostics {
        let mut faults = Diagnostics::default();
        if self.labels.len() > MAX_LABELS {
            faults.push(Diagnostic::new("spec.alerts.labels", format!("there are more than {MAX_LABELS}")));
        }
        for (name, value) in self.labels.iter().take(MAX_LABELS) {
            if let Err(cause) = validate_name(name).and_then(|()| validate_value(value)) {
                let name = shorten(printable(name), MAX_NAME_BYTES);
                faults.push(Diagnostic::new(format!("spec.alerts.labels.{name}"), cause));
            }
        }
        if let Some(Err(cause)) = self.runbook_url.as_deref().map(validate_url) {
            faults.push(Diagnostic::new("spec.alerts.runbookUrl", cause));
        }
        faults
    }
}

fn validate_name(name: &str) -> Result<(), String> {
    let is_well_formed = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let lower = name.to_ascii_lowercase();
    if !is_well_formed {
        Err(format!("a name must be at most {MAX_NAME_BYTES} letters, digits and `_`, and begin with a letter"))
    } else if lower == RUNBOOK_LABEL {
        Err("use spec.alerts.runbookUrl".into())
    } else if RESERVED_NAMES.contains(&&*lower) || RESERVED_PREFIXES.iter().any(|prefix| lower.starts_with(prefix)) {
        Err("Telltale or Prometheus sets this label; choose another name".into())
    } else {
        Ok(())
    }
}

fn validate_value(value: &str) -> Result<(), String> {
    if (1..=MAX_VALUE_BYTES).contains(&value.len()) && printable(value) == value {
        return Ok(());
    }
    Err(format!("a value must be 1 to {MAX_VALUE_BYTES} bytes, with no control character"))
}

/// Receivers put the URL into HTML and into chat markup, so it has only the characters that RFC 3986 allows.
fn validate_url(url: &str) -> Result<(), String> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
    if rest.is_none_or(|rest| rest.is_empty() || rest.starts_with('/')) {
        Err("it must begin with https:// or http://, and a host".into())
    } else if url.len() > MAX_URL_BYTES {
        Err(format!("it is longer than {MAX_URL_BYTES} bytes"))
    } else if let Some(wrong) = url.chars().find(|c| !c.is_ascii_graphic() || "\"<>\\^`{|}".contains(*c)) {
        Err(format!("{wrong:?} must be percent-encoded"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(alerts: Json) -> Result<Option<AlertsSpec>, Diagnostics> {
        AlertsSpec::of_bundle(&json!({"alerts": alerts}))
    }

    #[test]
    fn labels_and_a_runbook_become_a_metrics_labels() {
        assert_eq!(read(Json::Null), Ok(None));
        let alerts = read(json!({"labels": {"team": "a \"b\" é"}, "runbookUrl": "https://w.example/a?b=c#d"}));
        let expected = [("team", "a \"b\" é"), ("runbook_url", "https://w.example/a?b=c#d")];
        assert_eq!(alerts.unwrap().unwrap().metric_labels(), expected.map(|(name, value)| (name.into(), value.into())));
    }

    #[test]
    fn each_fault_is_refused_by_its_field_and_never_reaches_a_scrape() {
        let many: BTreeMap<_, _> = (0..=MAX_LABELS).map(|number| (format!("l{number}"), "a")).collect();
        for (alerts, said) in [
            (json!({"labels": {"namespace": "other"}}), "labels.namespace: Telltale or Prometheus sets"),
            (json!({"labels": {"alertname": "InfoInhibitor"}}), "labels.alertname: Telltale"),
            (json!({"labels": {"Severity": "critical"}}), "labels.Severity: Telltale"),
            (json!({"labels": {"exported_namespace": "other"}}), "labels.exported_namespace: Telltale"),
            (json!({"labels": {"runbook_url": "javascript:a"}}), "use spec.alerts.runbookUrl"),
            (json!({"labels": {"__name__": "a"}}), "begin with a letter"),
            (json!({"labels": {"a\"\u{1b}": "a"}}), r#"labels.a"\u{1b}: a name must"#),
            (json!({"labels": {"a".repeat(64): "a"}}), "a name must"),
            (json!({"labels": {"team": ""}}), "a value must"),
            (json!({"labels": {"team": "a\nb"}}), "a value must"),
            (json!({"labels": {"team": "a".repeat(129)}}), "a value must"),
            (json!({"labels": many}), "more than 10"),
            (json!({"runbookUrl": "javascript:alert(1)"}), "runbookUrl: it must begin"),
            (json!({"runbookUrl": "https://"}), "runbookUrl: it must begin"),
            (json!({"runbookUrl": "https://a/|b>"}), "'|' must be percent-encoded"),
            (json!({"runbookUrl": format!("https://{}", "a".repeat(505))}), "longer than 512"),
        ] {
            let refusal = read(alerts.clone()).unwrap_err().to_string();
            assert!(refusal.contains(said), "{refusal}");
            assert!(AlertsSpec::deserialize(&alerts).unwrap().metric_labels().is_empty(), "{alerts}");
        }
        assert!(read(json!({"runbookURL": "a"})).unwrap_err().to_string().contains("did you mean `runbookUrl`"));
    }

    #[test]
    fn no_label_that_the_rules_drop_is_accepted() {
        let rules = include_str!("../../charts/telltale/files/alerts.yaml");
        let lists = rules.split("max without (").skip(1).map(|rest| rest.split(')').next().unwrap());
        let dropped: Vec<_> = lists.flat_map(|list| list.split(',')).map(str::trim).collect();
        assert!(dropped.contains(&"pod"));
        for name in dropped {
            assert!(validate_name(name).unwrap_err().contains("sets this label"), "{name}");
        }
    }
}
