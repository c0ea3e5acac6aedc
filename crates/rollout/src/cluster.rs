//! What the stage machine needs to know of the cluster.

use std::collections::BTreeMap;

use telltale_crds::{Mode, RevisionStatus, StageRef, Verdict};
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
        [wanted, Mode::Shadow].into_iter().find(|mode| self.objection(home, *mode).is_none())
    }

    /// Why a bundle from `home` may not run here in `mode`, with the command that would allow it.
    pub fn objection(&self, home: &str, mode: Mode) -> Option<String> {
        let here = &self.namespace;
        if !self.injects {
            return Some(format!(
                "namespace {here} has not opted in (kubectl label namespace {here} {INJECT}=enabled)"
            ));
        }
        // What it cannot redact must not be seen.
        if let Some((path, cause)) = self.redacted.iter().find_map(|path| Some((path, validate_redaction(path).err()?)))
        {
            return Some(format!("namespace {here} has {path:?} in {REDACT}, which cannot be redacted: {cause}"));
        }
        let unlisted = |allowed: &[String], annotation: &str, what: &str| {
            let wanted = [allowed, &[home.to_owned()]].concat().join(",");
            let command = format!("kubectl annotate --overwrite namespace {here} {annotation}={wanted}");
            (home != here && !allowed.iter().any(|name| name == home))
                .then(|| format!("namespace {here} does not allow {what} from {home} ({command})"))
        };
        unlisted(&self.bundles_from, ALLOW_BUNDLES, "bundles")
            .or_else(|| unlisted(&self.alerting_from, ALLOW_ALERTING, "alerting").filter(|_| mode == Mode::Alerting))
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
