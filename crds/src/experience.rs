//! What a revision has met, beside its checks.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Experience {
    /// The events that have reached each rule, up to the 100 after which it pages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rule_events: Vec<u64>,
    /// The operations that it has met in Shadow, in order: up to 128, and any others that its rules name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<String>,
    /// Whether a violation stays in Shadow if any other operation may explain it. This is set once it pages.
    #[serde(default)]
    pub holds_new_operations: bool,
    /// Small faults that sidecars have planted in copies of its events.
    #[serde(default)]
    pub mutants_tried: u64,
    /// Those of them that it caught.
    #[serde(default)]
    pub mutants_caught: u64,
    /// What lets all its rules page with no time in Shadow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exempted_by: Option<String>,
    /// When the first event came after that. For one window from then, every operation counts as met in Shadow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learning_since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewOperation {
    /// The events' op.
    pub name: String,
    /// When the first came.
    pub since: Time,
    /// How many have come, up to 100.
    pub events: u64,
    /// The checks that had passed in this namespace before the first.
    pub passed_before: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spread {
    /// When the latest period began. A period is a twelfth of minDuration.
    pub since: Time,
    /// The passes in it.
    pub passed: u64,
    /// The passes in the two busiest periods before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub busiest: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleTraffic {
    /// The rule's place, from 0.
    pub rule: u32,
    /// The events that have reached it here, up to 100.
    pub events: u64,
    /// When the last came.
    pub last_at: Time,
    /// For how long they have kept coming, in all.
    pub busy_seconds: u64,
    /// A silence that has turned out to be usual for it.
    #[serde(rename = "lull", skip_serializing_if = "Option::is_none")]
    pub usual_silence: Option<UsualSilence>,
    /// Its inconclusive checks since its last pass or violation.
    #[serde(default)]
    pub undecided: u64,
    /// When the first of those came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undecided_since: Option<Time>,
}

impl RuleTraffic {
    pub fn new(rule: u32, now: Time) -> RuleTraffic {
        RuleTraffic {
            rule,
            events: 0,
            last_at: now,
            busy_seconds: 0,
            usual_silence: None,
            undecided: 0,
            undecided_since: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsualSilence {
    /// How long it was.
    pub seconds: u64,
    /// When it ended.
    pub at: Time,
}
