//! What a namespace's label and annotations allow bundles to do there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use telltale_crds::tap::TapPorts;
use telltale_crds::{Mode, WaitCause, WaitReason};
use telltale_sources::validate_redaction;

/// As a namespace's label it opts in. As a pod's annotation it opts in ahead of any bundle, or out.
pub const INJECT: &str = "telltale.dev/inject";
const ALLOW_BUNDLES: &str = "telltale.dev/allow-bundles-from";
const ALLOW_ALERTING: &str = "telltale.dev/allow-alerting-from";
const ALLOW_TAP: &str = "telltale.dev/allow-tap";
const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";
const REDACT: &str = "telltale.dev/redact";

/// What a namespace's owners allow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consent {
    namespace: String,
    pub injects: bool,
    bundles_from: Vec<String>,
    alerting_from: Vec<String>,
    tap_ports: BTreeSet<u16>,
    /// The level of Pod Security that its label enforces.
    pub pod_security: Option<String>,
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
            tap_ports: list(ALLOW_TAP).iter().filter_map(|port| port.parse().ok()).collect(),
            pod_security: labels.get(POD_SECURITY).cloned(),
            redacted: list(REDACT),
        }
    }

    /// The highest mode, up to `wanted`, that this namespace allows a bundle from `bundle_namespace` that reads `ports`.
    pub fn grant(&self, bundle_namespace: &str, ports: &TapPorts, wanted: Mode) -> Option<Mode> {
        [wanted, Mode::Shadow].into_iter().find(|mode| self.denial(bundle_namespace, ports, *mode).is_none())
    }

    /// Why a bundle from `bundle_namespace` may not run here in `mode`.
    pub fn denial(&self, bundle_namespace: &str, ports: &TapPorts, mode: Mode) -> Option<Denial> {
        let is_listed = |allowed: &[String]| {
            bundle_namespace == self.namespace || allowed.iter().any(|name| name == bundle_namespace)
        };
        let unredactable = || self.redacted.iter().find_map(|path| Some((path, validate_redaction(path).err()?)));
        let reason = if !self.injects {
            DenialReason::NotOptedIn
        } else if let Some((path, error)) = unredactable() {
            // No checker may see a field that should have been redacted.
            DenialReason::InvalidRedaction { path: path.clone(), error: error.to_string() }
        } else if !is_listed(&self.bundles_from) {
            DenialReason::BundlesNotAllowed {
                bundle_namespace: bundle_namespace.into(),
                allowed: self.bundles_from.clone(),
            }
        } else if let Some(&port) = ports.keys().find(|port| !self.tap_ports.contains(port)) {
            DenialReason::TapNotAllowed { port, needed: self.tap_ports.iter().chain(ports.keys()).copied().collect() }
        } else if mode == Mode::Alerting && !is_listed(&self.alerting_from) {
            DenialReason::AlertingNotAllowed {
                bundle_namespace: bundle_namespace.into(),
                allowed: self.alerting_from.clone(),
            }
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
    BundlesNotAllowed { bundle_namespace: String, allowed: Vec<String> },
    AlertingNotAllowed { bundle_namespace: String, allowed: Vec<String> },
    TapNotAllowed { port: u16, needed: BTreeSet<u16> },
}

impl Denial {
    /// The kubectl command that gives the missing consent.
    pub fn remedy(&self) -> Option<String> {
        let namespace = &self.namespace;
        let annotate = |annotation: &str, allowed: &[String], bundle_namespace: &str| {
            let value = [allowed, &[bundle_namespace.to_owned()]].concat().join(",");
            format!("kubectl annotate --overwrite namespace {namespace} {annotation}={value}")
        };
        match &self.reason {
            DenialReason::NotOptedIn => Some(format!("kubectl label namespace {namespace} {INJECT}=enabled")),
            DenialReason::InvalidRedaction { .. } => None,
            DenialReason::BundlesNotAllowed { bundle_namespace, allowed } => {
                Some(annotate(ALLOW_BUNDLES, allowed, bundle_namespace))
            }
            DenialReason::AlertingNotAllowed { bundle_namespace, allowed } => {
                Some(annotate(ALLOW_ALERTING, allowed, bundle_namespace))
            }
            DenialReason::TapNotAllowed { needed, .. } => {
                let ports: Vec<_> = needed.iter().map(u16::to_string).collect();
                Some(annotate(ALLOW_TAP, &[], &ports.join(",")))
            }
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
            DenialReason::BundlesNotAllowed { bundle_namespace, .. } => {
                write!(f, "does not allow bundles from {bundle_namespace}")
            }
            DenialReason::AlertingNotAllowed { bundle_namespace, .. } => {
                write!(f, "does not allow alerting from {bundle_namespace}")
            }
            DenialReason::TapNotAllowed { port, .. } => write!(f, "does not allow the tap to read port {port}"),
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
        for (label, annotations, bundle_namespace, granted) in [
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
            let grant = consent.grant(bundle_namespace, &TapPorts::new(), Mode::Alerting);
            assert_eq!(grant, granted, "{consent:?} for {bundle_namespace}");
        }
    }

    #[test]
    fn even_its_own_bundles_read_only_the_ports_that_a_namespace_lists() {
        let ports = [6379, 8080].map(|port| (port, telltale_core::spec::WireProtocol::Redis)).into();
        for (listed, remedy) in [
            ("8080, 6379", None),
            ("", Some("6379,8080")),
            ("22,6379", Some("22,6379,8080")),
            ("* true $(id) 6000-9000", Some("6379,8080")),
        ] {
            let labels = [(INJECT.into(), "enabled".into())].into();
            let consent = Consent::new("here", &labels, &[(ALLOW_TAP.into(), listed.into())].into());
            let remedy = remedy.map(|ports| format!("kubectl annotate --overwrite namespace here {ALLOW_TAP}={ports}"));
            assert_eq!(consent.denial("here", &ports, Mode::Shadow).and_then(|denial| denial.remedy()), remedy);
        }
    }
}
