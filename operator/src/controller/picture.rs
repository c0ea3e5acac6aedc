//! The cluster and its sidecars, as of one tick.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use kube::ResourceExt;
use parking_lot::Mutex;
use telltale_crds::{Approval, Finding, RevisionStatus, Selector, StageRef, UncoveredCause, UncoveredPod};
use telltale_protocol::{FEED_PORT, Loaded, qualified, unqualified};
use telltale_rollout::{Cluster, Consent, Coverage, Leave, ObservedFinding, Share, buckets};

use crate::inject::CONTAINER;
use crate::link::Reports;
use crate::watch::{Caches, PodView, ShardAccount, Snapshot, in_namespace, key};

pub struct Picture {
    namespaces: Snapshot<Consent>,
    pods: Snapshot<PodView>,
    pub findings: Snapshot<Finding>,
    pub reports: Reports,
    /// The aggregator's pods by index, each with its UID.
    pub shards: Vec<(String, SocketAddr)>,
    /// Pod UIDs.
    may_report: HashSet<String>,
    approvals: Snapshot<Approval>,
    is_settled: bool,
    /// Qualified assignments.
    unfed: HashSet<String>,
    /// Many checkers share a workload.
    dealt: Mutex<Vec<(String, Selector, Buckets)>>,
}

/// By pod name.
type Buckets = Arc<HashMap<String, u8>>;

impl Picture {
    pub fn new(caches: &Caches, account: &ShardAccount, reports: Reports, is_settled: bool) -> Picture {
        let pods = caches.pods.snapshot();
        let existing = pods.values().map(|pod| &pod.uid);
        let tallied = reports.intake.values().flat_map(|intake| &intake.tallies).map(|tally| &tally.pod_uid);
        let may_report = existing.chain(tallied).chain(reports.loaded.keys()).cloned().collect();
        let shards =
            in_namespace(&pods, &account.namespace).filter(|pod| pod.running && pod.service_account == account.name);
        let shards = shards.filter_map(|pod| Some((pod.uid.clone(), (pod.address?, FEED_PORT).into()))).collect();
        let unfed = pods.values().flat_map(|pod| {
            let ids = reports.loaded.get(&pod.uid).into_iter().flat_map(|loaded| &loaded.unfed);
            ids.map(|id| if unqualified(id).is_some() { id.clone() } else { qualified(&pod.namespace, id) })
        });
        Picture {
            unfed: unfed.collect(),
            shards,
            namespaces: caches.namespaces.snapshot(),
            pods,
            findings: caches.findings.snapshot(),
            reports,
            may_report,
            approvals: caches.approvals.snapshot(),
            is_settled,
            dealt: Mutex::default(),
        }
    }

    /// Those that must report. A checker that `spans_pods` waits also for those that are starting or stopping.
    pub fn pods<'a>(
        &'a self,
        namespace: &'a str,
        selector: &'a Selector,
        spans_pods: bool,
    ) -> impl Iterator<Item = &'a PodView> {
        let pods = in_namespace(&self.pods, namespace).map(|pod| &**pod);
        pods.filter(move |pod| (pod.running || spans_pods && pod.started.is_some()) && selector.matches(&pod.labels))
    }

    /// Of the pods that could be a canary. The others are in the last bucket.
    pub fn buckets(&self, namespace: &str, selector: &Selector) -> Buckets {
        let mut dealt = self.dealt.lock();
        if let Some((_, _, known)) = dealt.iter().find(|(there, known, _)| there == namespace && known == selector) {
            return known.clone();
        }
        let new = Arc::new(buckets(
            self.pods(namespace, selector, false).filter(|pod| pod.has_sidecar).map(|pod| &*pod.name),
        ));
        dealt.push((namespace.into(), selector.clone(), new.clone()));
        new
    }

    /// Why a pod does not run `assignments`, if it does not.
    pub fn uncovered(&self, pod: &PodView, assignments: &[&str]) -> Option<UncoveredPod> {
        let PodView { namespace, name, .. } = pod;
        let (cause, reason, remedy) = match (self.reports.loaded.get(&pod.uid), &pod.obstacle) {
            _ if pod.leaving => {
                let reason = "it is being stopped, and until it is gone Workload checkers can accuse nobody";
                (UncoveredCause::Terminating, reason.into(), None)
            }
            (Some(loaded), _) => match assignments.iter().find_map(|assignment| loaded.refused.get(*assignment)) {
                Some(error) => {
                    let reason = format!("its sidecar cannot run a checker, and may be too old for it: {error}");
                    (UncoveredCause::CheckerRefused, reason, Some(restart(pod)))
                }
                None => {
                    let reason = assignments.iter().find_map(|id| self.cut_off(namespace, loaded, id))?;
                    (UncoveredCause::AggregatorUnavailable, reason, None)
                }
            },
            (None, _) if pod.has_sidecar => {
                let reason = "its sidecar is not linked to the operator; its log says why";
                let logs = format!("kubectl logs --namespace {namespace} {name} --container {CONTAINER}");
                (UncoveredCause::SidecarNotLinked, reason.into(), Some(logs))
            }
            (None, Some(obstacle)) => (UncoveredCause::NotInjectable, format!("it has no sidecar: {obstacle}"), None),
            (None, None) => {
                let reason = "it has no sidecar: it was created before the bundle or the consent, or while the operator was down";
                (UncoveredCause::NoSidecar, reason.into(), Some(restart(pod)))
            }
        };
        Some(UncoveredPod { namespace: namespace.clone(), name: name.clone(), cause: Some(cause), reason, remedy })
    }

    /// Why the events that a sidecar relays for `assignment` are not checked.
    fn cut_off(&self, namespace: &str, loaded: &Loaded, assignment: &str) -> Option<String> {
        let id = loaded.relayed.contains(assignment).then(|| qualified(namespace, assignment))?;
        let runs = |(shard, _): &(String, _)| {
            self.reports.loaded.get(shard).is_some_and(|loaded| loaded.running.contains(&id))
        };
        match (&loaded.cut_off, self.shards.iter().position(|shard| !runs(shard))) {
            _ if self.shards.is_empty() => {
                Some("a Workload checker needs the aggregator, and no pod of that is running".into())
            }
            (_, Some(shard)) => {
                Some(format!("shard {shard} of the aggregator does not run its Workload checkers; its log says why"))
            }
            (Some(cause), None) => Some(format!("its sidecar cannot reach the aggregator: {cause}")),
            (None, None) => None,
        }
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

    fn approval(&self, stage: &StageRef, home: &str, bundle: &str, revision: &str) -> Option<Leave> {
        let there = in_namespace(&self.approvals, &stage.namespace);
        let covering = there.filter(|approval| approval.spec.covers(bundle, home, &stage.name, revision));
        let approval = covering.min_by_key(|approval| !approval.spec.skip_gate)?;
        Some(Leave {
            approval: format!("{}/{}", stage.namespace, approval.name_any()),
            skips_gate: approval.spec.skip_gate,
        })
    }

    fn is_unfed(&self, namespace: &str, assignment: &str) -> bool {
        !self.unfed.is_empty() && self.unfed.contains(&qualified(namespace, assignment))
    }

    fn is_settled(&self) -> bool {
        self.is_settled
    }

    fn coverage(&self, namespace: &str, revision: &RevisionStatus, share: Share) -> Coverage {
        let (selector, assignment, spans_pods) = (&revision.selector, &revision.assignment, revision.spans_pods());
        let dealt = (!spans_pods && share != Share::ALL).then(|| self.buckets(namespace, selector));
        let is_picked = |pod: &&PodView| {
            dealt.as_ref().is_none_or(|dealt| dealt.get(&pod.name).is_some_and(|bucket| share.has(*bucket)))
        };
        let mut coverage = Coverage::default();
        for loaded in self
            .pods(namespace, selector, spans_pods)
            .filter(is_picked)
            .map(|pod| self.reports.loaded.get(&pod.uid).filter(|_| !pod.leaving))
        {
            let is_relayed = loaded.is_some_and(|loaded| loaded.relayed.contains(assignment));
            let runs = |loaded: &Loaded| {
                loaded.running.contains(assignment)
                    || is_relayed && self.cut_off(namespace, loaded, assignment).is_none()
            };

            coverage.pods += 1;
            coverage.covered += u32::from(loaded.is_some_and(|loaded| runs(loaded)));
        }
        // With one pod unheard, a checker that spans them can accuse none.
        if spans_pods && coverage.covered < coverage.pods { Coverage { covered: 0, ..coverage } } else { coverage }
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
