//! The annotations in which the operator says why a pod has no sidecar, for a bundle's status and for `doctor`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use telltale_core::text::{printable, shorten};

/// On a pod: a [`Skipped`], as JSON.
pub const SKIPPED: &str = "telltale.dev/skipped";
/// On a pod with a sidecar: a [`Skipped`] for its tap.
pub const TAP_SKIPPED: &str = "telltale.dev/tap-skipped";
/// On a pod: what its annotations asked for and did not get, one to a line.
pub const WARNINGS: &str = "telltale.dev/warnings";
/// On a namespace: a time. Sidecars that could not start in pods created until then no longer stop injection.
pub const RESUME: &str = "telltale.dev/resume-injection";

const MAX_MESSAGE_BYTES: usize = 500;

/// Why a pod that should have a sidecar was given none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub cause: SkipCause,
    pub message: String,
    /// It outlasts the pod that failed, so that an operator which starts later knows of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<StartFailure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SkipCause {
    PodSpec,
    LimitRange,
    Quota,
    Nodes,
    Image,
    StartFailure,
    PodSecurity,
}

/// A sidecar or a tap that could not start, and so kept its application from starting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartFailure {
    pub pod: String,
    pub created: Time,
    pub image: String,
    /// The kubelet's word for it, such as `ErrImagePull`.
    pub reason: String,
    /// The sidecar had started, so only taps are left out for it.
    #[serde(default, rename = "isTap", skip_serializing_if = "std::ops::Not::not")]
    pub is_tap: bool,
}

impl StartFailure {
    pub fn container(&self) -> &'static str {
        if self.is_tap { "tap" } else { "sidecar" }
    }
}

impl Skipped {
    pub fn new(cause: SkipCause, message: String) -> Skipped {
        Skipped { cause, message, failure: None }
    }

    pub fn of(annotations: &BTreeMap<String, String>) -> Option<Skipped> {
        Skipped::parse(annotations.get(SKIPPED)?)
    }

    pub fn of_tap(annotations: &BTreeMap<String, String>) -> Option<Skipped> {
        Skipped::parse(annotations.get(TAP_SKIPPED)?)
    }

    /// Whoever can write the pod can write the annotation, so its text is made fit to show.
    fn parse(annotation: &str) -> Option<Skipped> {
        let skipped: Skipped = serde_json::from_str(annotation).ok()?;
        Some(Skipped { message: shorten(printable(&skipped.message), MAX_MESSAGE_BYTES), ..skipped })
    }
}

impl SkipCause {
    /// No text from the annotation goes into a command. `owner` is such as `deployment/orders`.
    pub fn remedy(self, namespace: &str, owner: Option<&str>) -> String {
        match (self, owner) {
            (SkipCause::PodSpec, Some(owner)) => format!("kubectl edit -n {namespace} {owner}"),
            (SkipCause::PodSpec, None) => "change its manifest, or the bundle's selector so that it is left out".into(),
            (SkipCause::LimitRange, _) => format!("kubectl describe -n {namespace} limitranges"),
            (SkipCause::Quota, _) => format!("kubectl describe -n {namespace} resourcequotas"),
            (SkipCause::Nodes, _) => "kubectl get nodes -L kubernetes.io/os,kubernetes.io/arch".into(),
            (SkipCause::Image, _) => "kubectl get pods -A -l app.kubernetes.io/name=telltale".into(),
            (SkipCause::PodSecurity, _) => {
                format!("kubectl label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce=baseline")
            }
            (SkipCause::StartFailure, _) => {
                format!("kubectl annotate --overwrite namespace {namespace} {RESUME}=$(date -u +%FT%TZ)")
            }
        }
    }
}
