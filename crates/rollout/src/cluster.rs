//! What the stage machine needs to know of the cluster.

use std::collections::BTreeMap;
use std::fmt;

use telltale_crds::{Mode, RevisionStatus, StageRef, Verdict, WaitCause, WaitReason};
use telltale_sources::validate_redaction;

use crate::share::Share;
use crate::words::counted;

/// As a namespace's label it opts in. As a pod's annotation it opts in ahead of any bundle, or out.
pub const INJECT: &str = "telltale.dev/inject";
const ALLOW_BUNDLES: &str = "telltale.dev/allow-bundles-from";
const ALLOW_ALERTING: &str = "telltale.dev/allow-alerting-from";
const REDACT: &str = "telltale.dev/redact";

/// A snapshot. Answering takes no I/O.
pub trait Cluster {
    /// `None` if there is no such namespace.
    fn consent(&self, namespace: &str) -> Option<&Consent>;
    /// Of the pods that should run it, which are those in `share` unless it spans them all.
    fn coverage(&self, namespace: &str, revision: &RevisionStatus, share: Share) -> Coverage;
    /// An Approval in the stage's namespace for a revision of the bundle `home`/`bundle`. One that waives comes first.
    fn approval(&self, stage: &StageRef, home: &str, bundle: &str, revision: &str) -> Option<Leave>;
    /// Whether a sidecar there has lately kept an event from it, since the event's source is not complete.
    fn is_unfed(&self, namespace: &str, assignment: &str) -> bool;
    /// False while sidecars are still finding a new operator, when their silence means nothing.
    fn is_settled(&self) -> bool;
    fn finding(&self, namespace: &str, name: &str) -> Option<ObservedFinding>;
    /// Whether a tally of this pod's could still come, or come again.
    fn may_report(&self, pod_uid: &str) -> bool;

    /// The most that a bundle from `home` may do in `namespace`, of what it wants.
    fn grant(&self, namespace: &str, home: &str, wanted: Mode) -> Option<Mode> {
        self.consent(namespace)?.grant(home, wanted)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Running pods that match.
    pub pods: u32,
    /// Those that run the checker and report.
    pub covered: u32,
}

impl Coverage {
    pub fn ratio(self) -> f64 {
        f64::from(self.covered) / f64::from(self.pods.max(1))
    }

    pub(crate) fn shortfall(self, needed: f64) -> String {
        match self.pods {
            0 => "no running pod matches the selector".into(),
            pods => format!(
                "it runs in {} of {}, and needs {:.0}%",
                self.covered,
                counted(pods.into(), "pod"),
                needed * 100.0
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leave {
    /// NAMESPACE/NAME.
    pub approval: String,
    pub skips_gate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObservedFinding {
    pub verdict: Verdict,
    pub closed: bool,
}

/// What a namespace's owners allow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consent {
    namespace: String,
    pub injects: bool,
    bundles_from: Vec<String>,
    alerting_from: Vec<String>,
    /// The fields that are redacted, whatever a bundle says.
    pub redacted: Vec<String>,
}

impl Consent {
    pub fn new(namespace: &str, labels: &BTreeMap<String, String>, annotations: &BTreeMap<String, String>) -> Consent {
        let list = |key: &str| {
            let names = annotations.get(key).into_iter().flat_map(|names| names.split([',', ' ', '\n']));
            names.filter(|name| !name.is_empty()).map(String::from).collect::<Vec<_>>()
        };
        Consent {
            namespace: namespace.into(),
            injects: labels.get(INJECT).is_some_and(|value| value == "enabled"),
            bundles_from: list(ALLOW_BUNDLES),
            alerting_from: list(ALLOW_ALERTING),
            redacted: list(REDACT),
        }
    }

    /// The most that a bundle from `home` may do here, of what it wants.
    pub fn grant(&self, home: &str, wanted: Mode) -> Option<Mode> {
        [wanted, Mode::Shadow].into_iter().find(|mode| self.denial(home, *mode).is_none())
    }

    /// Why a bundle from `home` may not run here in `mode`.
    pub fn denial(&self, home: &str, mode: Mode) -> Option<Denial> {
        let is_listed = |allowed: &[String]| home == self.namespace || allowed.iter().any(|name| name == home);
        let unredactable = || self.redacted.iter().find_map(|path| Some((path, validate_redaction(path).err()?)));
        let reason = if !self.injects {
            DenialReason::NotOptedIn
        } else if let Some((path, error)) = unredactable() {
            // No checker may see a field that should have been redacted.
            DenialReason::InvalidRedaction { path: path.clone(), error: error.to_string() }
        } else if !is_listed(&self.bundles_from) {
            DenialReason::BundlesNotAllowed { home: home.into(), allowed: self.bundles_from.clone() }
        } else if mode == Mode::Alerting && !is_listed(&self.alerting_from) {
            DenialReason::AlertingNotAllowed { home: home.into(), allowed: self.alerting_from.clone() }
        } else {
            return None;
        };
        Some(Denial { namespace: self.namespace.clone(), reason })
    }
}

/// A namespace's refusal to run a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    pub namespace: String,
    pub reason: DenialReason,
}

/// Displayed as a predicate, such as "has not opted in", whose subject is the namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DenialReason {
    NotOptedIn,
    InvalidRedaction { path: String, error: String },
    BundlesNotAllowed { home: String, allowed: Vec<String> },
    AlertingNotAllowed { home: String, allowed: Vec<String> },
}

impl Denial {
    /// The kubectl command that gives the missing consent.
    pub fn remedy(&self) -> Option<String> {
        let namespace = &self.namespace;
        let annotate = |annotation: &str, allowed: &[String], home: &str| {
            let value = [allowed, &[home.to_owned()]].concat().join(",");
            format!("kubectl annotate --overwrite namespace {namespace} {annotation}={value}")
        };
        match &self.reason {
            DenialReason::NotOptedIn => Some(format!("kubectl label namespace {namespace} {INJECT}=enabled")),
            DenialReason::InvalidRedaction { .. } => None,
            DenialReason::BundlesNotAllowed { home, allowed } => Some(annotate(ALLOW_BUNDLES, allowed, home)),
            DenialReason::AlertingNotAllowed { home, allowed } => Some(annotate(ALLOW_ALERTING, allowed, home)),
        }
    }

    pub fn to_cause(&self) -> WaitCause {
        let message = format!("namespace {} {}", self.namespace, self.reason);
        WaitCause { reason: WaitReason::NoConsent, message, remedy: self.remedy() }
    }
}

impl fmt::Display for DenialReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DenialReason::NotOptedIn => f.write_str("has not opted in"),
            DenialReason::InvalidRedaction { path, error } => {
                write!(f, "has {path:?} in {REDACT}, which cannot be redacted: {error}")
            }
            DenialReason::BundlesNotAllowed { home, .. } => write!(f, "does not allow bundles from {home}"),
            DenialReason::AlertingNotAllowed { home, .. } => write!(f, "does not allow alerting from {home}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_grants_only_what_it_lists() {
        let map = |pairs: &[(&str, &str)]| pairs.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let both = [(ALLOW_BUNDLES, "a, staging"), (ALLOW_ALERTING, "staging")];
        for (label, annotations, home, granted) in [
            ("enabled", &[][..], "here", Some(Mode::Alerting)),
            ("enabled", &[], "staging", None),
            ("enabled", &both[..1], "staging", Some(Mode::Shadow)),
            ("enabled", &both[1..], "staging", None),
            ("enabled", &both, "staging", Some(Mode::Alerting)),
            ("enabled", &both, "stag", None),
            ("disabled", &both, "staging", None),
            ("enabled", &[(REDACT, "args.card, session")], "here", Some(Mode::Alerting)),
            ("enabled", &[(REDACT, "args.card,card")], "here", None),
        ] {
            let consent = Consent::new("here", &map(&[(INJECT, label)]), &map(annotations));
            assert_eq!(consent.grant(home, Mode::Alerting), granted, "{consent:?} for {home}");
        }
    }
}
