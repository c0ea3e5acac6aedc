use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use telltale_engine::spec::{Mode, Severity};
use telltale_engine::{Counts, Program, Selector};

use crate::{FindingStatus, RolloutSpec, Verdict};

/// One checker, copied from the last valid spec of its bundle.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "telltale.dev", version = "v1alpha1", kind = "CheckerRollout", namespaced, category = "telltale")]
#[kube(status = "CheckerRolloutStatus", doc = "One checker's revisions, stage and evidence. The operator writes it.")]
#[kube(printcolumn = r#"{"name":"Stage","type":"string","jsonPath":".status.newest.stage.name"}"#)]
#[kube(printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".status.newest.stage.mode"}"#)]
#[kube(printcolumn = r#"{"name":"Waiting","type":"string","jsonPath":".status.newest.waiting.reason"}"#)]
#[kube(printcolumn = r#"{"name":"Revision","type":"string","priority":1,"jsonPath":".status.newest.revision"}"#)]
#[kube(printcolumn = r#"{"name":"Details","type":"string","priority":1,"jsonPath":".status.newest.waiting.message"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct CheckerRolloutSpec {
    /// The bundle's name.
    pub bundle: String,
    /// The checker's name.
    pub checker: String,
    /// A hash of all that decides the checker's verdicts.
    pub revision: String,
    /// The bundle's selector.
    pub selector: Selector,
    /// What sidecars run.
    pub program: Program,
    /// The bundle's stages and gate.
    pub rollout: RolloutSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckerRolloutStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: Option<i64>,
    /// The revision in the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest: Option<RevisionStatus>,
    /// An earlier revision, which keeps alerting wherever the newest does not yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incumbent: Option<RevisionStatus>,
    /// The latest findings, oldest first. The gate reads these, so deleting a Finding changes nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<FindingRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionStatus {
    /// A hash of all that decides the checker's verdicts.
    pub revision: String,
    /// What sidecars know this run of the revision by.
    pub assignment: String,
    /// The pods that run it.
    pub selector: Selector,
    /// What they run.
    pub program: Program,
    /// The stage that it is in.
    pub stage: StageRef,
    /// When it entered that stage.
    pub entered_at: Time,
    /// The stages that it has entered. It keeps running in each one's namespace.
    pub visited: Vec<Visit>,
    /// What it waits for, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// Its checks in each namespace, from all pods and in both modes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
}

impl RevisionStatus {
    pub fn evidence_of(&self, namespace: &str) -> Option<&Evidence> {
        self.evidence.iter().find(|evidence| evidence.namespace == namespace)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StageRef {
    /// The stage's name.
    pub name: String,
    /// Where it runs.
    pub namespace: String,
    /// Shadow or Alerting.
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Visit {
    /// The stage.
    pub stage: StageRef,
    /// Whether it has passed that stage's gate.
    pub passed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    /// The first thing that holds it.
    pub reason: WaitReason,
    /// All that it waits for, in words.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum WaitReason {
    NoConsent,
    TooManyFalsePositives,
    Findings,
    LowCoverage,
    Paused,
    NeedsChecks,
    Soaking,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// The namespace of the pods.
    pub namespace: String,
    /// Checks by verdict. Passes made while a failure would have been inconclusive are left out.
    pub checks: Counts,
    /// When the first check came. Time before it is no part of a stage's minDuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_check_at: Option<Time>,
    /// Violations marked true in findings that are too old to be listed.
    #[serde(default)]
    pub archived_true_positives: u64,
    /// How far each pod's violations have been counted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cursors: Vec<Cursor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    /// The pod's UID.
    pub pod_uid: String,
    /// The mode that the sidecar was in.
    pub mode: Mode,
    /// Changes when the sidecar's totals start again.
    pub run: String,
    /// The violations that are counted.
    pub violations: u64,
    /// The withdrawals that are counted.
    pub withdrawn: u64,
    /// The finding that the last violation went into, which is where withdrawals begin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FindingRecord {
    /// The Finding's name. It is in the stage's namespace.
    pub name: String,
    /// The revision that raised it.
    pub revision: String,
    /// The run of that revision.
    pub assignment: String,
    /// The stage and mode in which it was raised.
    pub stage: StageRef,
    /// The checker's severity at the time.
    pub severity: Severity,
    /// The Finding's verdict, when it was last seen.
    pub verdict: Verdict,
    /// The Finding was seen closed, and alone holds the samples now.
    pub filed: bool,
    /// The Finding's status.
    pub status: FindingStatus,
}
