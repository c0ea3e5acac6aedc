//! Why a pod has no sidecar.

use kube::core::SelectorExt;
use serde_json::Value as Json;
use telltale_crds::injection::Skipped;
use telltale_crds::{Mode, Selector, UncoveredCause};
use telltale_rollout::INJECT;
use telltale_view::bundle::{BundleView, UntypedObject};

use super::Doctor;
use super::facts::selector_string;
use super::report::Level;
use crate::cluster::api::ApiError;
use crate::cluster::json::items;
use crate::output::words::join_at_most;

/// The name of the sidecar's container, and of its port.
pub const SIDECAR: &str = "telltale";

fn container(pod: &UntypedObject) -> Option<&Json> {
    items(&pod.spec["initContainers"])
        .find(|container| container["name"] == SIDECAR && container["restartPolicy"] == "Always")
}

pub fn has_sidecar(pod: &UntypedObject) -> bool {
    container(pod).is_some()
}

pub fn metrics_port(pod: &UntypedObject) -> Option<u64> {
    items(&container(pod)?["ports"]).find(|port| port["name"] == SIDECAR)?["containerPort"].as_u64()
}

pub fn is_live(pod: &UntypedObject) -> bool {
    pod.metadata.deletion_timestamp.is_none() && pod.status["phase"] != "Succeeded" && pod.status["phase"] != "Failed"
}

pub fn matches(selector: &Selector, pod: &UntypedObject) -> bool {
    telltale_crds::label_selector(selector).matches(&pod.metadata.labels.clone().unwrap_or_default())
}

/// Where the pod sets `telltale.dev/inject`, in its annotations or its labels, and to what.
fn inject_setting(pod: &UntypedObject) -> Option<(&'static str, &str)> {
    let places = [("annotations", &pod.metadata.annotations), ("labels", &pod.metadata.labels)];
    places.into_iter().find_map(|(place, map)| Some((place, map.as_ref()?.get(INJECT)?.as_str())))
}

/// The pod's owner, such as `deployment/orders`, if `kubectl rollout restart` takes it.
fn restartable_owner(pod: &UntypedObject) -> Option<String> {
    let owner = pod.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    match owner.kind.as_str() {
        "StatefulSet" | "DaemonSet" => Some(format!("{}/{}", owner.kind.to_lowercase(), owner.name)),
        "ReplicaSet" => {
            let hash = pod.metadata.labels.as_ref()?.get("pod-template-hash")?;
            Some(format!("deployment/{}", owner.name.strip_suffix(hash)?.strip_suffix('-')?))
        }
        _ => None,
    }
}

/// The operator's reason and remedy for a pod that cannot take a sidecar. One that the webhook never saw has no annotation.
fn injection_blocker(pod: &UntypedObject, bundles: &[&BundleView]) -> Option<(String, Option<String>)> {
    if let Some(skipped) = pod.metadata.annotations.as_ref().and_then(Skipped::of) {
        let remedy = skipped.cause.remedy(pod.namespace(), restartable_owner(pod).as_deref());
        return Some((skipped.message, Some(remedy)));
    }
    let mut uncovered = bundles.iter().flat_map(|bundle| &bundle.object.status.uncovered_pods);
    let listed = uncovered.find(|it| {
        it.namespace == pod.namespace() && it.name == pod.name() && it.cause == Some(UncoveredCause::NotInjectable)
    })?;
    Some((listed.reason.trim_start_matches("it has no sidecar: ").into(), listed.remedy.clone()))
}

impl Doctor<'_> {
    pub fn single_pod(&mut self, pod: &UntypedObject) {
        let facts = self.facts;
        let namespace = pod.namespace();
        let subject = &format!("pod {}", pod.name());
        self.report.section = format!("Pod {namespace}/{}", pod.name());
        if !is_live(pod) {
            return self.report.note(subject, "it has ended, or is ending");
        }
        let staged = facts.bundles.iter().flatten().filter(|bundle| bundle.namespaces().contains(&namespace));
        let (selecting, others): (Vec<&BundleView>, Vec<&BundleView>) =
            staged.partition(|bundle| bundle.selector.as_ref().is_some_and(|selector| matches(selector, pod)));
        match (&facts.bundles, &facts.other_bundles) {
            (Err(ApiError::NoCrds), _) => {}
            (Err(error), _) => self.report.unknown("bundles", "list them", error),
            (_, Some(error)) => self.report.unknown("bundles", "list those of other namespaces", error),
            _ => {}
        }
        if selecting.is_empty() {
            self.unselected(pod, &others);
        }
        let allowed: Vec<&BundleView> =
            selecting.into_iter().filter(|bundle| self.consent(bundle, namespace)).collect();
        if !has_sidecar(pod) {
            return self.no_sidecar(pod, &allowed);
        }
        let sidecars = Vec::from_iter(self.sidecar(pod, &allowed));
        for bundle in allowed {
            self.spec(bundle);
            self.uncovered(bundle, namespace, |name| name == pod.name());
            self.checkers(bundle, namespace, &sidecars, true);
        }
    }

    fn unselected(&mut self, pod: &UntypedObject, staged: &[&BundleView]) {
        let facts = self.facts;
        let namespace = pod.namespace();
        match facts.consents.get(namespace) {
            Some(Ok(Some(consent))) => {
                if let Some(denial) = consent.denial(namespace, &Default::default(), Mode::Shadow) {
                    self.denial(&denial);
                }
            }
            Some(Err(error)) => self.report.unknown(&format!("namespace {namespace}"), "read its labels", error),
            _ => {}
        }
        let wants = |it: &&BundleView| {
            Some(format!("{}/{} wants {}", it.namespace(), it.name(), selector_string(it.selector.as_ref()?)))
        };
        let wants: Vec<_> = staged.iter().filter_map(wants).collect();
        let (message, remedy) = match wants[..] {
            [] => (format!("no bundle has a stage in {namespace}"), "get checkerbundles -A".into()),
            _ => (
                format!("no bundle selects it: {}", join_at_most(&wants, 3)),
                format!("get pod -n {namespace} {} --show-labels", pod.name()),
            ),
        };
        // A bundle that could not be listed may select the pod.
        let level =
            if facts.bundles.is_ok() && facts.other_bundles.is_none() { Level::Problem } else { Level::Unknown };
        let message = if level == Level::Unknown { format!("as far as you can see, {message}") } else { message };
        self.report.add(level, &format!("pod {}", pod.name()), message, Some(self.hints.kubectl(&remedy)));
    }

    /// `bundles` are those that select the pod, and may run here.
    pub fn no_sidecar(&mut self, pod: &UntypedObject, bundles: &[&BundleView]) {
        let namespace = pod.namespace();
        let name = pod.name();
        let owner = restartable_owner(pod);
        let kubectl = |verb: &str, rest: &str| self.hints.kubectl(&format!("{verb} -n {namespace} {rest}"));
        let recreate = match &owner {
            Some(owner) => kubectl("rollout restart", owner),
            None if pod.metadata.owner_references.is_some() => kubectl("delete", &format!("pod/{name}")),
            None => {
                format!("{} | {}", kubectl("get", &format!("pod/{name} -o yaml")), kubectl("replace", "--force -f -"))
            }
        };
        let created = pod.metadata.creation_timestamp.as_ref();
        let is_older = bundles.iter().all(|bundle| created < bundle.object.metadata.creation_timestamp.as_ref());
        let (why, remedy) = match (inject_setting(pod), injection_blocker(pod, bundles)) {
            (Some((place, word @ ("disabled" | "false"))), _) => {
                let patch = format!(r#"'{{"spec":{{"template":{{"metadata":{{"{place}":{{"{INJECT}":null}}}}}}}}}}'"#);
                let verb = if place == "labels" { "label" } else { "annotate" };
                let remedy = match &owner {
                    Some(owner) => kubectl("patch", &format!("{owner} -p {patch}")),
                    None => format!("{} && {recreate}", kubectl(verb, &format!("pod/{name} {INJECT}-"))),
                };
                (format!("it opts out with {INJECT}: {word}"), remedy)
            }
            (_, Some((why, remedy))) => (why, remedy.map_or(recreate, |remedy| self.hints.add_flags(&remedy))),
            _ if bundles.is_empty() => ("it gets one only if it is made while a bundle may select it".into(), recreate),
            _ if is_older => ("it is older than the bundle, and Telltale restarts nothing".into(), recreate),
            _ => ("it was made before the selector or the consent, or while the operator was down".into(), recreate),
        };
        self.report.problem(&format!("pod {name}"), format!("no sidecar: {why}"), remedy);
    }
}
