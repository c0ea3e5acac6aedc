//! Decides what can be said of the alerts' way out, with no I/O.
//!
//! Only a lack of scrapes proves that Alerting reaches nobody. Whatever does scrape may have the rules from a file, or
//! from Grafana, so nothing that the objects show is said as more than a doubt.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::Value as Json;
use telltale_core::text::shorten;
use telltale_crds::{Monitoring, MonitoringReason, Selector, label_selector};

/// The alerts need a scrape within their range of five minutes.
const LONGEST_SCRAPE_INTERVAL: Duration = Duration::from_secs(300);
const MAX_MESSAGE_BYTES: usize = 1024;

type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scraping {
    Recent,
    NotYet,
    Absent,
}

impl Scraping {
    pub fn new(since_start: Duration, since_scrape: Option<Duration>) -> Scraping {
        match since_scrape {
            Some(age) if age < LONGEST_SCRAPE_INTERVAL => Scraping::Recent,
            None if since_start < LONGEST_SCRAPE_INTERVAL => Scraping::NotYet,
            _ => Scraping::Absent,
        }
    }
}

/// What the cluster has of the Prometheus Operator's kinds.
#[derive(Default)]
pub struct Objects {
    /// Telltale's own.
    pub namespace: String,
    pub namespace_labels: Labels,
    pub serves_pod_monitors: bool,
    /// The labels of the chart's object, if it is installed.
    pub pod_monitor: Option<Labels>,
    pub rule: Option<Labels>,
    pub prometheuses: Vec<DynamicObject>,
}

/// One of the chart's objects, as a Prometheus selects it.
#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    /// How the names of a Prometheus's two selectors begin.
    field: &'static str,
}

const POD_MONITOR: Kind = Kind { name: "PodMonitor", field: "podMonitor" };
const RULE: Kind = Kind { name: "PrometheusRule", field: "rule" };

/// `objects` is `None` if they could not be read.
pub fn assess(scraping: Scraping, objects: Option<&Objects>) -> Monitoring {
    let cause = || objects.map_or("see the operator's log".into(), Objects::why_not_scraped);
    let (reason, message) = match scraping {
        Scraping::Absent => (
            MonitoringReason::NotScraped,
            format!("Alerting reaches nobody, since nothing has scraped the operator for 5 minutes: {}", cause()),
        ),
        Scraping::NotYet => (
            MonitoringReason::NotScrapedYet,
            format!("Alerting reaches nobody until something scrapes the operator, and nothing has yet: {}", cause()),
        ),
        Scraping::Recent => match objects.and_then(Objects::delivery) {
            Some(Ok(prometheus)) => (
                MonitoringReason::Selected,
                format!("{prometheus} selects Telltale's PodMonitor and rules, and has an Alertmanager"),
            ),
            Some(Err(fault)) => (
                MonitoringReason::Misconfigured,
                format!("Alerting may reach nobody, unless something else has Telltale's rules: {fault}"),
            ),
            None => (
                MonitoringReason::Unverified,
                "the operator is scraped; Telltale cannot see whether its rules are loaded".into(),
            ),
        },
    };
    Monitoring { reason, message: shorten(message, MAX_MESSAGE_BYTES) }
}

impl Objects {
    fn why_not_scraped(&self) -> String {
        match &self.pod_monitor {
            None if self.serves_pod_monitors => {
                "its PodMonitor is not installed; upgrade the chart with monitoring.podMonitor.enabled=auto".into()
            }
            None => "the cluster has no Prometheus Operator; scrape each container port named `telltale`".into(),
            Some(labels) => match self.prometheuses.iter().find(|it| self.selects(it, POD_MONITOR, labels)) {
                Some(prometheus) => {
                    format!("{} selects its PodMonitor, and must be able to reach port 8080", describe(prometheus))
                }
                None => self.not_selected(POD_MONITOR, self.prometheuses.first()),
            },
        }
    }

    /// The Prometheus that delivers the alerts, or why none does. `None` if the objects do not tell.
    fn delivery(&self) -> Option<Result<String, String>> {
        let rule = self.rule.as_ref().filter(|_| !self.prometheuses.is_empty())?;
        let scrapes = |prometheus: &&DynamicObject| {
            self.pod_monitor.as_ref().is_some_and(|labels| self.selects(prometheus, POD_MONITOR, labels))
        };
        let evaluating: Vec<_> = self.prometheuses.iter().filter(|it| self.selects(it, RULE, rule)).collect();
        if evaluating.is_empty() {
            let likeliest = self.prometheuses.iter().find(scrapes).or(self.prometheuses.first());
            return Some(Err(self.not_selected(RULE, likeliest)));
        }
        let sound: Vec<_> = evaluating.iter().copied().filter(|it| self.fault_of(it).is_none()).collect();
        if sound.is_empty() {
            return evaluating.iter().find_map(|it| self.fault_of(it)).map(Err);
        }
        // With no PodMonitor of the chart's, a Prometheus may still scrape by a job of its own.
        sound.into_iter().find(scrapes).map(|prometheus| Ok(describe(prometheus)))
    }

    /// Why a Prometheus that has the rules would not get their alerts to a team.
    fn fault_of(&self, prometheus: &DynamicObject) -> Option<String> {
        let spec = &prometheus.data["spec"];
        let mut exclusions = spec["excludedFromEnforcement"].as_array().into_iter().flatten();
        let is_excluded = exclusions.any(|exclusion| exclusion["namespace"] == self.namespace);
        if spec["alerting"]["alertmanagers"][0].is_null() && spec["additionalAlertManagerConfigs"].is_null() {
            Some(format!("{} has no Alertmanager", describe(prometheus)))
        } else if spec["enforcedNamespaceLabel"] == "namespace" && !is_excluded {
            Some(format!(
                "{} gives every alert the namespace {}; add that to its excludedFromEnforcement",
                describe(prometheus),
                self.namespace
            ))
        } else {
            None
        }
    }

    /// With no selector a Prometheus takes no object. With no namespace selector it looks only in its own.
    fn selects(&self, prometheus: &DynamicObject, kind: Kind, labels: &Labels) -> bool {
        self.looks_here(prometheus, kind) && selector(prometheus, kind, "Selector").is_some_and(|it| it.matches(labels))
    }

    fn looks_here(&self, prometheus: &DynamicObject, kind: Kind) -> bool {
        match selector(prometheus, kind, "NamespaceSelector") {
            Some(namespaces) => namespaces.matches(&self.namespace_labels),
            None => prometheus.metadata.namespace.as_ref() == Some(&self.namespace),
        }
    }

    fn not_selected(&self, kind: Kind, likeliest: Option<&DynamicObject>) -> String {
        let Kind { name, field } = kind;
        let Some(prometheus) = likeliest else { return format!("there is no Prometheus object to select its {name}") };
        let need = match selector(prometheus, kind, "Selector") {
            None => format!("has no {field}Selector"),
            Some(_) if !self.looks_here(prometheus, kind) => {
                format!("has no {field}NamespaceSelector that takes {}", self.namespace)
            }
            Some(wanted) => format!("wants {wanted}; put that in the chart's monitoring.labels"),
        };
        format!("no Prometheus selects its {name}; {} {need}", describe(prometheus))
    }
}

fn selector(prometheus: &DynamicObject, kind: Kind, suffix: &str) -> Option<kube::core::Selector> {
    let field: &Json = &prometheus.data["spec"][format!("{}{suffix}", kind.field)];
    Selector::deserialize(field).ok().map(|selector| label_selector(&selector))
}

fn describe(prometheus: &DynamicObject) -> String {
    format!("Prometheus {}/{}", prometheus.namespace().unwrap_or_default(), prometheus.name_any())
}

#[cfg(test)]
mod tests {
    use MonitoringReason::*;
    use serde_json::json;

    use super::*;

    /// The chart's objects, labelled for a default kube-prometheus-stack whose spec has `changes`.
    fn stack(changes: Json) -> Objects {
        let release = json!({"matchLabels": {"release": "stack"}});
        let mut spec = json!({
            "podMonitorSelector": release, "podMonitorNamespaceSelector": {},
            "ruleSelector": release, "ruleNamespaceSelector": {},
            "alerting": {"alertmanagers": [{"name": "alertmanager"}]},
        });
        json_patch::merge(&mut spec, &changes);
        let prometheus = json!({"metadata": {"namespace": "monitoring", "name": "p"}, "spec": spec});
        let labels = Labels::from([("release".into(), "stack".into())]);
        Objects {
            namespace: "sys".into(),
            namespace_labels: [("tier".into(), "system".into())].into(),
            serves_pod_monitors: true,
            pod_monitor: Some(labels.clone()),
            rule: Some(labels),
            prometheuses: vec![serde_json::from_value(prometheus).unwrap()],
        }
    }

    #[test]
    fn a_scrape_counts_for_five_minutes() {
        for (since_start, since_scrape, expected) in [
            (299, None, Scraping::NotYet),
            (300, None, Scraping::Absent),
            (900, Some(299), Scraping::Recent),
            (900, Some(300), Scraping::Absent),
        ] {
            assert_eq!(
                Scraping::new(Duration::from_secs(since_start), since_scrape.map(Duration::from_secs)),
                expected
            );
        }
    }

    #[test]
    fn with_no_scrape_it_reaches_nobody_and_the_cause_is_named() {
        let sound = || stack(json!({}));
        for (objects, said) in [
            (Objects::default(), "has no Prometheus Operator"),
            (Objects { pod_monitor: None, ..sound() }, "monitoring.podMonitor.enabled=auto"),
            (Objects { prometheuses: Vec::new(), ..sound() }, "no Prometheus object"),
            (Objects { pod_monitor: Some(Labels::new()), ..sound() }, "monitoring/p wants release=stack"),
            (stack(json!({"podMonitorSelector": null})), "has no podMonitorSelector"),
            (stack(json!({"podMonitorNamespaceSelector": null})), "no podMonitorNamespaceSelector that takes sys"),
            (sound(), "port 8080"),
        ] {
            for (scraping, expected) in [(Scraping::Absent, NotScraped), (Scraping::NotYet, NotScrapedYet)] {
                let Monitoring { reason, message } = assess(scraping, Some(&objects));
                assert!(message.starts_with("Alerting reaches nobody") && message.contains(said), "{message}");
                assert_eq!(reason, expected);
            }
        }
    }

    #[test]
    fn with_scrapes_it_says_no_more_than_the_objects_show() {
        let sound = || stack(json!({}));
        let tier = |tier: &str| json!({"ruleNamespaceSelector": {"matchLabels": {"tier": tier}}});
        let enforced = |exempt: &str| json!({"enforcedNamespaceLabel": "namespace", "excludedFromEnforcement": [{"namespace": exempt}]});
        let mut two = stack(json!({"alerting": null}));
        two.prometheuses.extend(sound().prometheuses);
        for (objects, expected, said) in [
            (sound(), Selected, "Prometheus monitoring/p selects"),
            (two, Selected, "selects"),
            (stack(tier("system")), Selected, "selects"),
            (stack(enforced("sys")), Selected, "selects"),
            (stack(json!({"alerting": null, "additionalAlertManagerConfigs": {"name": "a"}})), Selected, "selects"),
            // A plain Prometheus with the rule file, alone or beside the Prometheus Operator's kinds; and Grafana.
            (Objects::default(), Unverified, "cannot see"),
            (Objects { prometheuses: Vec::new(), ..sound() }, Unverified, "cannot see"),
            (Objects { rule: None, ..sound() }, Unverified, "cannot see"),
            (Objects { pod_monitor: None, ..sound() }, Unverified, "cannot see"),
            (Objects { rule: Some(Labels::new()), ..sound() }, Misconfigured, "wants release=stack"),
            (stack(tier("apps")), Misconfigured, "no ruleNamespaceSelector that takes sys"),
            (stack(json!({"alerting": null})), Misconfigured, "has no Alertmanager"),
            (stack(enforced("other")), Misconfigured, "excludedFromEnforcement"),
        ] {
            let Monitoring { reason, message } = assess(Scraping::Recent, Some(&objects));
            assert!(reason == expected && message.contains(said) && !message.contains("reaches nobody"), "{message}");
        }
        assert_eq!(assess(Scraping::Recent, None).reason, Unverified);
    }
}
