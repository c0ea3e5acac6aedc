//! A bundle's rollout, validated and with its defaults filled in.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value as Json;
use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::spec::{Mode, parse_part};
use telltale_core::text::is_dns_label;
use telltale_core::time::parse_duration;

use crate::{ApprovalPolicy, GateSpec, RolloutSpec, StageRef, StageSpec};

/// The most finding records that a checker keeps.
pub const MAX_FINDINGS: usize = 50;
pub const MAX_FALSE_FINDINGS: usize = 20;
const MAX_STAGES: usize = 10;
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Never empty, and the first is in Shadow or needs approval.
    stages: Vec<Stage>,
    pub paused: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub id: StageRef,
    pub gate: Gate,
    /// From 1 to 100.
    pub percent: u8,
    pub needs_approval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gate {
    pub max_false_positive_rate: f64,
    pub confidence: f64,
    pub min_duration: Duration,
    pub min_coverage: f64,
    pub max_false_findings: usize,
    pub quarantine_after: usize,
    pub window: Duration,
    pub quiet_period: Duration,
}

impl Default for Gate {
    fn default() -> Gate {
        Gate {
            max_false_positive_rate: 1e-4,
            confidence: 0.95,
            min_duration: DAY,
            min_coverage: 0.9,
            max_false_findings: 1,
            quarantine_after: 3,
            window: DAY,
            quiet_period: Duration::from_secs(300),
        }
    }
}

impl Gate {
    fn overridden(self, spec: Option<&GateSpec>, path: &str, faults: &mut Diagnostics) -> Gate {
        let Some(spec) = spec else { return self };
        let fault = |field: &str, message: String| Diagnostic::new(format!("{path}.{field}"), message);
        let mut duration = |field, text: &Option<String>, default| {
            let parsed = text.as_deref().map_or(Ok(default), parse_duration);
            faults.note(parsed.map_err(|cause| fault(field, cause))).unwrap_or(default)
        };
        let gate = Gate {
            max_false_positive_rate: spec.max_false_positive_rate.unwrap_or(self.max_false_positive_rate),
            confidence: spec.confidence.unwrap_or(self.confidence),
            min_duration: duration("minDuration", &spec.min_duration, self.min_duration),
            min_coverage: spec.min_coverage.unwrap_or(self.min_coverage),
            max_false_findings: spec.max_false_findings.map_or(self.max_false_findings, |most| most as usize),
            quarantine_after: spec.quarantine_after.map_or(self.quarantine_after, |after| after as usize),
            window: duration("window", &spec.window, self.window),
            quiet_period: duration("quietPeriod", &spec.quiet_period, self.quiet_period),
        };
        let is_fraction = |x: f64| x > 0.0 && x < 1.0;
        let second = Duration::from_secs(1);
        for (field, set, valid, rule) in [
            (
                "maxFalsePositiveRate",
                spec.max_false_positive_rate.is_some(),
                is_fraction(gate.max_false_positive_rate),
                "above 0 and under 1",
            ),
            ("confidence", spec.confidence.is_some(), is_fraction(gate.confidence), "above 0 and under 1"),
            ("minCoverage", spec.min_coverage.is_some(), (0.0..=1.0).contains(&gate.min_coverage), "from 0 to 1"),
            (
                "maxFalseFindings",
                spec.max_false_findings.is_some(),
                gate.max_false_findings <= MAX_FALSE_FINDINGS,
                &format!("at most {MAX_FALSE_FINDINGS}"),
            ),
            (
                "quarantineAfter",
                spec.quarantine_after.is_some(),
                (1..=MAX_FALSE_FINDINGS).contains(&gate.quarantine_after),
                &format!("from 1 to {MAX_FALSE_FINDINGS}"),
            ),
            ("window", spec.window.is_some(), gate.window >= second, "at least 1s"),
            ("quietPeriod", spec.quiet_period.is_some(), gate.quiet_period >= second, "at least 1s"),
        ] {
            if set && !valid {
                faults.push(fault(field, format!("it must be {rule}")));
            }
        }
        gate
    }
}

impl Plan {
    pub fn new(spec: &RolloutSpec, bundle_namespace: &str) -> Result<Plan, Diagnostics> {
        let mut faults = Diagnostics::default();
        let gate = Gate::default().overridden(spec.gate.as_ref(), "spec.rollout.gate", &mut faults);
        if spec.stages.len() > MAX_STAGES {
            faults.push(Diagnostic::new("spec.rollout.stages", format!("there are more than {MAX_STAGES}")));
        }
        let mut names = HashSet::new();
        let mut stages = Vec::new();
        for (index, stage) in spec.stages.iter().enumerate() {
            let path = format!("spec.rollout.stages[{index}]");
            validate_stage(stage, &path, index == 0, names.insert(&stage.name), &mut faults);
            let namespace = stage.namespace.as_deref().unwrap_or(bundle_namespace).into();
            let gate = gate.overridden(stage.gate.as_ref(), &format!("{path}.gate"), &mut faults);
            stages.push(Stage {
                id: StageRef { name: stage.name.clone(), namespace, mode: stage.mode },
                gate,
                percent: stage.percent.map_or(100, |percent| percent.clamp(1, 100) as u8),
                needs_approval: stage.approval == Some(ApprovalPolicy::Manual),
            });
        }
        if stages.is_empty() {
            let id = StageRef { name: "shadow".into(), namespace: bundle_namespace.into(), mode: Mode::Shadow };
            stages.push(Stage { id, gate, percent: 100, needs_approval: false });
        }
        faults.or(Plan { stages, paused: spec.paused.unwrap_or(false) })
    }

    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    pub fn is_last(&self, stage: &StageRef) -> bool {
        self.stages.last().is_some_and(|last| last.id == *stage)
    }

    /// A stage that has been removed has the default gate.
    pub fn gate_of(&self, stage: &str) -> Gate {
        self.stages.iter().find(|known| known.id.name == stage).map_or(Gate::default(), |stage| stage.gate)
    }

    pub fn index_of(&self, stage: &StageRef) -> Option<usize> {
        self.stages.iter().position(|known| known.id == *stage)
    }
}

fn validate_stage(stage: &StageSpec, path: &str, is_first: bool, is_unique: bool, faults: &mut Diagnostics) {
    let label_rule = "it must be at most 63 lower-case letters, digits and `-`, with no `-` at either end";
    let unproven = "a first stage that pages would page unproven checkers; begin with a Shadow stage, or give it `approval: Manual`";
    let manual = stage.approval == Some(ApprovalPolicy::Manual);
    for (field, wrong, message) in [
        ("name", !is_dns_label(&stage.name), label_rule),
        ("name", !is_unique, "another stage has this name"),
        ("namespace", stage.namespace.as_deref().is_some_and(|namespace| !is_dns_label(namespace)), label_rule),
        ("mode", is_first && stage.mode == Mode::Alerting && !manual, unproven),
        ("percent", stage.percent.is_some_and(|percent| !(1..=100).contains(&percent)), "it must be from 1 to 100"),
    ] {
        if wrong {
            faults.push(Diagnostic::new(format!("{path}.{field}"), message));
        }
    }
}

impl RolloutSpec {
    /// Reads the rollout from a bundle's `spec`.
    pub fn of_bundle(spec: &Json) -> Result<RolloutSpec, Diagnostic> {
        parse_part::<Option<RolloutSpec>>("spec.rollout", &spec["rollout"]).map(Option::unwrap_or_default)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(rollout: Json) -> Result<Plan, Diagnostics> {
        Plan::new(&RolloutSpec::of_bundle(&json!({"rollout": rollout}))?, "home")
    }

    #[test]
    fn the_default_is_one_shadow_stage_at_home() {
        let id = StageRef { name: "shadow".into(), namespace: "home".into(), mode: Mode::Shadow };
        assert_eq!(
            plan(Json::Null).unwrap().stages,
            [Stage { id, gate: Gate::default(), percent: 100, needs_approval: false }]
        );
    }

    #[test]
    fn a_stage_overrides_the_gate_field_by_field() {
        let stage = json!({"name": "a", "mode": "Shadow", "gate": {"minDuration": "1h"}});
        let plan = plan(json!({"gate": {"confidence": 0.99, "minDuration": "2h"}, "stages": [stage]})).unwrap();
        let expected = Gate { confidence: 0.99, min_duration: Duration::from_secs(3600), ..Gate::default() };
        assert_eq!(plan.stages[0].gate, expected);
    }

    #[test]
    fn a_bad_rollout_is_refused_by_field() {
        let shadow = json!({"name": "a", "mode": "Shadow"});
        for (rollout, fault) in [
            (json!({"gate": {"confidence": 95}}), "gate.confidence: it must be above 0"),
            (json!({"gate": {"maxFalsePositiveRate": 0}}), "gate.maxFalsePositiveRate: it must be"),
            (json!({"gate": {"window": "1d"}}), "gate.window: \"1d\" is not a duration"),
            (json!({"gate": {"minduration": "1h"}}), "did you mean `minDuration`?"),
            (json!({"gate": {"quarantineAfter": 0}}), "quarantineAfter: it must be from 1 to 20"),
            (json!({"stages": [{"name": "a", "mode": "Alerting"}]}), "stages[0].mode: a first stage that pages"),
            (json!({"stages": [shadow, shadow]}), "stages[1].name: another stage"),
            (json!({"stages": [{"name": "a", "mode": "Shadow", "percent": 0}]}), "percent: it must be from 1 to 100"),
        ] {
            let faults = plan(rollout).unwrap_err().to_string();
            assert!(faults.contains(fault), "{faults}");
        }
    }
}
