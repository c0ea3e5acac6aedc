//! What should run where, and the orders that follow from that for each caller.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use ring::hmac;
use telltale_core::time::Time;
use telltale_crds::Selector;
use telltale_protocol::{
    Assignment, Credentials, DesiredShardState, DesiredState, Feeder, Feeds, Member, Shard, Workload, qualified,
    ticket_hash,
};
use telltale_rollout::Share;
use tokio::sync::watch;

use crate::watch::{PodView, Snapshot, in_namespace};

/// Of the programs of one pod, or of one namespace in a shard. Those past it do not run, which shows as low coverage.
const MAX_ORDERS_BYTES: usize = 4 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Board {
    /// By namespace.
    pub postings: BTreeMap<String, Vec<Posting>>,
    /// The aggregator's pods by index, each with its UID.
    pub shards: Vec<(String, SocketAddr)>,
}

/// One revision in one namespace.
#[derive(Debug, PartialEq)]
pub struct Posting {
    pub id: String,
    pub selector: Selector,
    /// There are none if it has stopped. Its last violations may still come.
    pub assignments: Vec<(Share, Arc<Assignment>)>,
    /// By pod name, if not all have the same assignment.
    pub buckets: Option<Arc<HashMap<String, u8>>>,
    pub spans_pods: bool,
    /// Of its program.
    pub bytes: usize,
}

impl Posting {
    fn assignment_of(&self, pod: &PodView) -> Option<&Arc<Assignment>> {
        let bucket =
            self.buckets.as_ref().and_then(|buckets| buckets.get(&pod.name)).copied().unwrap_or(Share::LAST_BUCKET);
        let own = self.assignments.iter().find(|(share, _)| share.has(bucket));
        own.map(|(_, assignment)| assignment).filter(|_| self.selector.matches(&pod.labels))
    }
}

/// What lets sidecars and shards trust each other.
pub struct Keyring {
    shard_host: String,
    credentials: watch::Receiver<Credentials>,
    tickets: hmac::Key,
}

impl Keyring {
    pub fn new(shard_host: String, credentials: watch::Receiver<Credentials>, tickets: hmac::Key) -> Keyring {
        Keyring { shard_host, credentials, tickets }
    }

    fn ticket(&self, pod: &PodView) -> String {
        self.sign(&pod.uid)
    }

    /// One for each namespace, so that its pods' hashes agree. No UID has a space in it.
    fn redaction_key(&self, pod: &PodView) -> String {
        self.sign(&format!("redaction {}", pod.namespace))
    }

    fn sign(&self, text: &str) -> String {
        hmac::sign(&self.tickets, text.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Board {
    pub fn shard_of(&self, pod: &PodView) -> Option<Shard> {
        Some(Shard { index: self.shards.iter().position(|(uid, _)| *uid == pod.uid)?, count: self.shards.len() })
    }

    /// The assignments that a pod may report on.
    pub fn reportable_by(&self, pod: &PodView) -> HashSet<String> {
        if self.shard_of(pod).is_some() {
            let all = self
                .postings
                .iter()
                .flat_map(|(namespace, postings)| postings.iter().map(move |posting| (namespace, posting)));
            return all.map(|(namespace, posting)| qualified(namespace, &posting.id)).collect();
        }
        let here = self.postings.get(&pod.namespace).into_iter().flatten();
        here.filter(|posting| posting.selector.matches(&pod.labels)).map(|posting| posting.id.clone()).collect()
    }

    pub fn sidecar_orders(&self, pod: &PodView, keyring: &Keyring) -> DesiredState {
        let here = self.postings.get(&pod.namespace).into_iter().flatten();
        let postings = those_that_fit(here.filter(|posting| posting.assignment_of(pod).is_some()), &pod.namespace);
        let feeds = postings.iter().any(|posting| posting.spans_pods).then(|| Feeds {
            shards: self.shards.iter().map(|(_, address)| address.to_string()).collect(),
            server_name: keyring.shard_host.clone(),
            ticket: keyring.ticket(pod),
        });
        let assignments = postings.iter().filter_map(|posting| posting.assignment_of(pod)).cloned().collect();
        DesiredState {
            assignments,
            restarts: pod.restarts,
            redaction_key: keyring.redaction_key(pod),
            feeds,
            shard: None,
        }
    }

    /// A pod that `is_linked` is running, whatever its kubelet has said so far.
    pub fn shard_orders(
        &self,
        shard: Shard,
        pods: &Snapshot<PodView>,
        is_linked: impl Fn(&str) -> bool,
        keyring: &Keyring,
    ) -> DesiredState {
        let (mut assignments, mut workloads) = (Vec::new(), Vec::new());
        for (namespace, postings) in &self.postings {
            let mut by_selector: Vec<(&Selector, BTreeSet<String>)> = Vec::new();
            for Posting { selector, assignments: own, .. } in
                those_that_fit(postings.iter().filter(|posting| posting.spans_pods), namespace)
            {
                let Some((_, assignment)) = own.first() else { continue };
                assignments.push(Arc::new(Assignment {
                    id: qualified(namespace, &assignment.id),
                    ..Assignment::clone(assignment)
                }));
                match by_selector.iter_mut().find(|(known, _)| *known == selector) {
                    Some((_, ids)) => drop(ids.insert(assignment.id.clone())),
                    None => by_selector.push((selector, [assignment.id.clone()].into())),
                }
            }
            workloads.extend(by_selector.into_iter().map(|(selector, ids)| {
                let members = in_namespace(pods, namespace).filter(|pod| selector.matches(&pod.labels));
                let members = members.filter(|pod| pod.started.is_some() || is_linked(&pod.uid));
                let pods =
                    members.map(|pod| Feeder { member: member(pod), ticket_hash: ticket_hash(&keyring.ticket(pod)) });
                Workload { namespace: namespace.clone(), pods: pods.collect(), assignments: ids.into_iter().collect() }
            }));
        }
        let credentials = keyring.credentials.borrow().clone();
        DesiredState {
            assignments,
            shard: Some(DesiredShardState { shard, credentials, workloads }),
            ..DesiredState::default()
        }
    }
}

fn member(pod: &PodView) -> Member {
    let started = pod.started.map(|started| Time(started.as_second().saturating_mul(1_000_000_000)));
    Member { uid: pod.uid.as_str().into(), name: pod.name.as_str().into(), started, leaving: pod.leaving }
}

fn those_that_fit<'a>(postings: impl Iterator<Item = &'a Posting>, namespace: &str) -> Vec<&'a Posting> {
    let mut bytes = 0;
    let fits = |posting: &&Posting| {
        bytes += posting.bytes;
        if bytes > MAX_ORDERS_BYTES {
            tracing::warn!(namespace, posting.id, "there are too many checkers in one place; the rest do not run");
        }
        bytes <= MAX_ORDERS_BYTES
    };
    postings.take_while(fits).collect()
}
