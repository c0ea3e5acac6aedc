//! Which pods may stream to this shard. Only a ticket says which pod is calling.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ServerConfig;
use telltale_protocol::{Credentials, DesiredShardState, Member, Shard, ticket_hash};
use tokio::sync::Semaphore;

/// The batches that one namespace may have queued for the merging thread. So namespaces take turns there,
/// however many pods each has.
const QUEUE_PERMITS_PER_NAMESPACE: usize = 4;

#[derive(Default)]
pub struct Authenticator(Mutex<State>);

#[derive(Default)]
struct State {
    shard: Shard,
    credentials: Credentials,
    tls: Option<Arc<ServerConfig>>,
    /// By the hash of its ticket: each pod's namespace, and the pod.
    members: HashMap<String, (String, Member)>,
    /// By the same hash: the one connection that each pod may use.
    sessions: HashMap<String, u64>,
    connections: u64,
    /// By namespace.
    queue_permits: HashMap<String, Arc<Semaphore>>,
}

/// One pod's connection.
#[derive(Debug)]
pub struct Session {
    pub namespace: String,
    pub pod: Member,
    pub connection: u64,
    pub queue_permits: Arc<Semaphore>,
    ticket_hash: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    #[error("this shard knows no pod with that ticket")]
    UnknownTicket,
    #[error("this is shard {0} just now")]
    OtherShard(String),
}

impl Authenticator {
    pub fn update(&self, desired: &DesiredShardState) {
        let state = &mut *self.0.lock();
        let pods = desired.workloads.iter().flat_map(|workload| workload.pods.iter().map(move |pod| (workload, pod)));
        state.members = pods
            .map(|(workload, pod)| (pod.ticket_hash.clone(), (workload.namespace.clone(), pod.member.clone())))
            .collect();
        state.shard = desired.shard;
        state.sessions.retain(|hash, _| state.members.contains_key(hash));
        state.queue_permits.retain(|_, queue_permits| Arc::strong_count(queue_permits) > 1);
        if state.credentials != desired.credentials {
            state.credentials = desired.credentials.clone();
            state.tls = desired
                .credentials
                .server_config()
                .inspect_err(|cause| tracing::error!("cannot serve feeds: {cause}"))
                .ok();
        }
    }

    /// Ends every session, so that each pod must connect again.
    pub fn revoke_all(&self) {
        self.0.lock().sessions.clear();
    }

    /// There is no certificate until the operator has given one.
    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.0.lock().tls.clone()
    }

    /// `shard` is the shard that the caller means to reach. A success ends the pod's earlier session.
    pub fn authenticate(&self, ticket: &str, shard: &str) -> Result<Session, AuthError> {
        let ticket_hash = ticket_hash(ticket);
        let state = &mut *self.0.lock();
        let (namespace, pod) = state.members.get(&ticket_hash).cloned().ok_or(AuthError::UnknownTicket)?;
        let own = format!("{}/{}", state.shard.index, state.shard.count);
        if shard != own {
            return Err(AuthError::OtherShard(own));
        }
        state.connections += 1;
        state.sessions.insert(ticket_hash.clone(), state.connections);
        let new = || Arc::new(Semaphore::new(QUEUE_PERMITS_PER_NAMESPACE));
        let queue_permits = state.queue_permits.entry(namespace.clone()).or_insert_with(new).clone();
        Ok(Session { namespace, pod, queue_permits, connection: state.connections, ticket_hash })
    }

    pub fn is_valid(&self, session: &Session) -> bool {
        self.0.lock().sessions.get(&session.ticket_hash) == Some(&session.connection)
    }
}

#[cfg(test)]
mod tests {
    use telltale_protocol::{Workload, WorkloadPod};

    use super::*;

    fn desired(pods: &[&str]) -> DesiredShardState {
        let feeder = |pod: &&str| WorkloadPod {
            member: Member { uid: (*pod).into(), ..Member::default() },
            ticket_hash: ticket_hash(pod),
        };
        let workload =
            Workload { namespace: "n".into(), pods: pods.iter().map(feeder).collect(), ..Workload::default() };
        DesiredShardState {
            shard: Shard { index: 1, count: 2 },
            workloads: vec![workload],
            ..DesiredShardState::default()
        }
    }

    #[test]
    fn a_ticket_admits_its_own_pod_once_for_as_long_as_it_is_listed() {
        let auth = Authenticator::default();
        auth.update(&desired(&["a", "b"]));
        for ticket in ["", "c", &ticket_hash("a")] {
            assert_eq!(auth.authenticate(ticket, "1/2").unwrap_err(), AuthError::UnknownTicket);
        }
        assert_eq!(auth.authenticate("a", "1/3").unwrap_err(), AuthError::OtherShard("1/2".into()));

        let sessions = ["a", "a", "b"].map(|ticket| auth.authenticate(ticket, "1/2").unwrap());
        assert_eq!((&*sessions[2].namespace, &*sessions[2].pod.uid), ("n", "b"));
        assert_eq!(sessions.each_ref().map(|session| auth.is_valid(session)), [false, true, true]);
        auth.update(&desired(&["b"]));
        assert_eq!(sessions.each_ref().map(|session| auth.is_valid(session)), [false, false, true]);
    }
}
