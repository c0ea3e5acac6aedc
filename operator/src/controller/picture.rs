//! The cluster and its sidecars, as of one tick.

use std::collections::HashSet;

use telltale_crds::{Finding, Selector, UncoveredPod};
use telltale_rollout::{Cluster, Consent, Coverage, ObservedFinding};

use crate::inject::CONTAINER;
use crate::link::Reports;
use crate::watch::{Caches, PodView, Snapshot, in_namespace, key};

pub struct Picture {
    namespaces: Snapshot<Consent>,
    pods: Snapshot<PodView>,
    pub findings: Snapshot<Finding>,
    pub reports: Reports,
    /// Pod UIDs.
    may_report: HashSet<String>,
}

impl Picture {
    pub fn new(caches: &Caches, reports: Reports) -> Picture {
        let pods = caches.pods.snapshot();
        let existing = pods.values().map(|pod| &pod.uid);
        let tallied = reports.intake.values().flat_map(|intake| &intake.tallies).map(|tally| &tally.pod_uid);
        let may_report = existing.chain(tallied).chain(reports.loaded.keys()).cloned().collect();
        Picture {
            namespaces: caches.namespaces.snapshot(),
            pods,
            findings: caches.findings.snapshot(),
            reports,
            may_report,
        }
    }

    pub fn pods<'a>(&'a self, namespace: &'a str, selector: &'a Selector) -> impl Iterator<Item = &'a PodView> {
        in_namespace(&self.pods, namespace).map(|pod| &**pod).filter(|pod| pod.running && selector.matches(&pod.labels))
    }

    /// Why a pod does not run `assignments`, if it does not.
    pub fn uncovered(&self, pod: &PodView, assignments: &[&str]) -> Option<UncoveredPod> {
        let PodView { namespace, name, .. } = pod;
        let (reason, remedy) = match (self.reports.loaded.get(&pod.uid), &pod.obstacle) {
            (Some(loaded), _) => {
                let refusal = assignments.iter().find_map(|assignment| loaded.refused.get(*assignment))?;
                (format!("its sidecar cannot run a checker, and may be too old for it: {refusal}"), Some(restart(pod)))
            }
            (None, _) if pod.has_sidecar => {
                let logs = format!("kubectl logs --namespace {namespace} {name} --container {CONTAINER}");
                ("its sidecar is not linked to the operator; its log says why".into(), Some(logs))
            }
            (None, Some(obstacle)) => (format!("it has no sidecar: {obstacle}"), None),
            (None, None) => {
                let why = "it has no sidecar: it was created before the bundle or the consent, or while the operator was down";
                (why.into(), Some(restart(pod)))
            }
        };
        Some(UncoveredPod { namespace: namespace.clone(), name: name.clone(), reason, remedy })
    }
}

fn restart(pod: &PodView) -> String {
    match &pod.restartable_owner {
        Some(owner) => format!("kubectl rollout restart --namespace {} {owner}", pod.namespace),
        None => "delete the pod and create it again".into(),
    }
}

impl Cluster for Picture {
    fn consent(&self, namespace: &str) -> Option<&Consent> {
        self.namespaces.get(&key("", namespace)).map(|consent| &**consent)
    }

    fn coverage(&self, namespace: &str, selector: &Selector, assignment: &str) -> Coverage {
        let runs =
            |pod: &PodView| self.reports.loaded.get(&pod.uid).is_some_and(|loaded| loaded.running.contains(assignment));
        self.pods(namespace, selector).fold(Coverage::default(), |sum, pod| Coverage {
            pods: sum.pods + 1,
            covered: sum.covered + u32::from(runs(pod)),
        })
    }

    fn finding(&self, namespace: &str, name: &str) -> Option<ObservedFinding> {
        let finding = self.findings.get(&key(namespace, name))?;
        Some(ObservedFinding {
            verdict: finding.spec.verdict,
            closed: finding.status.as_ref().is_some_and(|status| !status.is_open()),
        })
    }

    fn may_report(&self, pod_uid: &str) -> bool {
        self.may_report.contains(pod_uid)
    }
}
