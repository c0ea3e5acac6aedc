use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Permission for named revisions to enter a stage. It counts only in that stage's namespace.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "telltale.dev", version = "v1alpha1", kind = "Approval", namespaced, category = "telltale")]
#[kube(
    shortname = "cap",
    doc = "Permission for named revisions to enter a stage. It counts only in that stage's namespace."
)]
#[kube(printcolumn = r#"{"name":"Bundle","type":"string","jsonPath":".spec.bundle"}"#)]
#[kube(printcolumn = r#"{"name":"Stage","type":"string","jsonPath":".spec.stage"}"#)]
#[kube(printcolumn = r#"{"name":"Skip-Gate","type":"boolean","jsonPath":".spec.skipGate"}"#)]
#[kube(printcolumn = r#"{"name":"Revisions","type":"string","priority":1,"jsonPath":".spec.revisions"}"#)]
#[kube(printcolumn = r#"{"name":"Note","type":"string","priority":1,"jsonPath":".spec.note"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalSpec {
    /// The bundle's name.
    #[schemars(length(min = 1))]
    pub bundle: String,
    /// The bundle's namespace. The default is any whose bundles this namespace allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle_namespace: Option<String>,
    /// The stage's name.
    #[schemars(length(min = 1))]
    pub stage: String,
    /// The revisions that may enter, such as v1-5850d11182092903. A checker's is in its CheckerRollout.
    #[schemars(length(min = 1, max = 1000), inner(regex(pattern = r"^v[0-9]+-[0-9a-f]+$")))]
    pub revisions: Vec<String>,
    /// Also waives the gates of the stages before this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_gate: bool,
    /// The approver's reasons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl ApprovalSpec {
    pub fn covers(&self, bundle: &str, bundle_namespace: &str, stage: &str, revision: &str) -> bool {
        (&*self.bundle, &*self.stage) == (bundle, stage)
            && self.bundle_namespace.as_ref().is_none_or(|named| named == bundle_namespace)
            && self.revisions.iter().any(|named| named == revision)
    }
}
