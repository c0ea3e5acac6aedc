//! Why a pod has no sidecar.

use serde_json::Value as Json;
use telltale_crds::{Mode, Selector};
use telltale_rollout::INJECT;
use telltale_view::bundle::{Bundle, Object};

use super::Exam;
use super::facts::spelt;
use super::report::Level;
use crate::cluster::api::Failure;
use crate::cluster::json::items;
use crate::output::words::some_of;

/// The name of the sidecar's container, and of its port.
pub const SIDECAR: &str = "telltale";

fn container(pod: &Object) -> Option<&Json> {
    items(&pod.spec["initContainers"])
        .find(|container| container["name"] == SIDECAR && container["restartPolicy"] == "Always")
}

pub fn has_sidecar(pod: &Object) -> bool {
    container(pod).is_some()
}

pub fn metrics_port(pod: &Object) -> Option<u64> {
    items(&container(pod)?["ports"]).find(|port| port["name"] == SIDECAR)?["containerPort"].as_u64()
}

pub fn is_live(pod: &Object) -> bool {
    pod.metadata.deletion_timestamp.is_none() && pod.status["phase"] != "Succeeded" && pod.status["phase"] != "Failed"
}

pub fn matches(selector: &Selector, pod: &Object) -> bool {
    selector.matches(&pod.metadata.labels.clone().unwrap_or_default())
}

/// Its word on injection, and whether that is an annotation or a label.
fn choice(pod: &Object) -> Option<(&'static str, &str)> {
    let places = [("annotations", &pod.metadata.annotations), ("labels", &pod.metadata.labels)];
    places.into_iter().find_map(|(place, map)| Some((place, map.as_ref()?.get(INJECT)?.as_str())))
}

/// Such as `deployment/orders`, if `kubectl rollout restart` takes it.
fn restartable_owner(pod: &Object) -> Option<String> {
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

/// What makes the webhook leave it alone, besides its own choice.
fn obstacle(pod: &Object) -> Option<&'static str> {
    let spec = &pod.spec;
    let containers = || items(&spec["initContainers"]).chain(items(&spec["containers"]));
    let clashes = containers().any(|container| container["name"] == SIDECAR)
        || items(&spec["volumes"]).any(|it| it["name"] == "telltale-socket" || it["name"] == "telltale-token")
        || containers().flat_map(|it| items(&it["volumeMounts"])).any(|it| it["mountPath"] == "/var/run/telltale");
    let obstacles = [
        (spec["hostNetwork"] == true, "it uses hostNetwork"),
        (
            spec["os"]["name"] == "windows" || spec["nodeSelector"]["kubernetes.io/os"] == "windows",
            "it runs on Windows",
        ),
        (clashes, "it has a container, volume or mount with one of Telltale's names"),
    ];
    obstacles.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
}

impl Exam<'_> {
    pub fn lone_pod(&mut self, pod: &Object) {
        let (facts, namespace, subject) = (self.facts, pod.namespace(), &format!("pod {}", pod.name()));
        self.report.section = format!("Pod {namespace}/{}", pod.name());
        if !is_live(pod) {
            return self.report.note(subject, "it has ended, or is ending");
        }
        let staged = facts.bundles.iter().flatten().filter(|bundle| bundle.namespaces().contains(&namespace));
        let (selecting, others): (Vec<&Bundle>, Vec<&Bundle>) =
            staged.partition(|bundle| bundle.selector.as_ref().is_some_and(|selector| matches(selector, pod)));
        match (&facts.bundles, &facts.other_bundles) {
            (Err(Failure::NoCrds), _) => {}
            (Err(failure), _) => self.report.unknown("bundles", "list them", failure),
            (_, Some(failure)) => self.report.unknown("bundles", "list those of other namespaces", failure),
            _ => {}
        }
        if selecting.is_empty() {
            self.unselected(pod, &others);
        }
        let allowed: Vec<&Bundle> = selecting.into_iter().filter(|bundle| self.consent(bundle, namespace)).collect();
        if !has_sidecar(pod) {
            return self.no_sidecar(pod, &allowed);
        }
        let readings = Vec::from_iter(self.sidecar(pod));
        for bundle in allowed {
            self.spec(bundle);
            self.uncovered(bundle, namespace, |name| name == pod.name());
            self.checkers(bundle, namespace, &readings, true);
        }
    }

    fn unselected(&mut self, pod: &Object, staged: &[&Bundle]) {
        let (facts, namespace) = (self.facts, pod.namespace());
        match facts.consents.get(namespace) {
            Some(Ok(Some(consent))) => {
                consent.objection(namespace, Mode::Shadow).iter().for_each(|it| self.objection(namespace, it));
            }
            Some(Err(failure)) => self.report.unknown(&format!("namespace {namespace}"), "read its labels", failure),
            _ => {}
        }
        let wants =
            |it: &&Bundle| Some(format!("{}/{} wants {}", it.namespace(), it.name(), spelt(it.selector.as_ref()?)));
        let wants: Vec<_> = staged.iter().filter_map(wants).collect();
        let (message, remedy) = match wants[..] {
            [] => (format!("no bundle has a stage in {namespace}"), "get checkerbundles -A".into()),
            _ => (
                format!("no bundle selects it: {}", some_of(&wants, 3)),
                format!("get pod -n {namespace} {} --show-labels", pod.name()),
            ),
        };
        // One that it could not see may select it.
        let level =
            if facts.bundles.is_ok() && facts.other_bundles.is_none() { Level::Problem } else { Level::Unknown };
        let message = if level == Level::Unknown { format!("as far as you can see, {message}") } else { message };
        self.report.add(level, &format!("pod {}", pod.name()), message, Some(self.voice.kubectl(&remedy)));
    }

    /// `bundles` are those that select it, and may run here.
    pub fn no_sidecar(&mut self, pod: &Object, bundles: &[&Bundle]) {
        let (namespace, name, owner) = (pod.namespace(), pod.name(), restartable_owner(pod));
        let kubectl = |verb: &str, rest: &str| self.voice.kubectl(&format!("{verb} -n {namespace} {rest}"));
        let recreate = match &owner {
            Some(owner) => kubectl("rollout restart", owner),
            None if pod.metadata.owner_references.is_some() => kubectl("delete", &format!("pod/{name}")),
            None => {
                format!("{} | {}", kubectl("get", &format!("pod/{name} -o yaml")), kubectl("replace", "--force -f -"))
            }
        };
        let created = pod.metadata.creation_timestamp.as_ref();
        let is_older = bundles.iter().all(|bundle| created < bundle.object.metadata.creation_timestamp.as_ref());
        let (why, remedy) = match (choice(pod), obstacle(pod)) {
            (Some((place, word @ ("disabled" | "false"))), _) => {
                let patch = format!(r#"'{{"spec":{{"template":{{"metadata":{{"{place}":{{"{INJECT}":null}}}}}}}}}}'"#);
                let verb = if place == "labels" { "label" } else { "annotate" };
                let remedy = match &owner {
                    Some(owner) => kubectl("patch", &format!("{owner} -p {patch}")),
                    None => format!("{} && {recreate}", kubectl(verb, &format!("pod/{name} {INJECT}-"))),
                };
                (format!("it opts out with {INJECT}: {word}"), remedy)
            }
            (_, Some(obstacle)) => match &owner {
                Some(owner) => (obstacle.into(), kubectl("edit", owner)),
                None => {
                    (obstacle.into(), "change its manifest, or the bundle's selector so that it is left out".into())
                }
            },
            _ if bundles.is_empty() => ("it gets one only if it is made while a bundle may select it".into(), recreate),
            _ if is_older => ("it is older than the bundle, and Telltale restarts nothing".into(), recreate),
            _ => ("it was made before the selector or the consent, or while the operator was down".into(), recreate),
        };
        self.report.problem(&format!("pod {name}"), format!("no sidecar: {why}"), remedy);
    }
}
