//! Who may feed this shard. Only its ticket says which pod is calling.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ServerConfig;
use telltale_protocol::{Credentials, DesiredShardState, Member, Shard, ticket_hash};
use tokio::sync::Semaphore;

/// In the queue to the merging thread. So namespaces take turns there, however many pods each has.
const PLACES_PER_NAMESPACE: usize = 4;

#[derive(Default)]
pub struct Door(Mutex<State>);

#[derive(Default)]
struct State {
    shard: Shard,
    credentials: Credentials,
    tls: Option<Arc<ServerConfig>>,
    /// By the hash of its ticket: each pod's namespace, and the pod.
    invited: HashMap<String, (String, Member)>,
    /// By the same hash: the one connection that each pod may use.
    admitted: HashMap<String, u64>,
    connections: u64,
    /// By namespace.
    places: HashMap<String, Arc<Semaphore>>,
}

/// One pod's connection.
#[derive(Debug)]
pub struct Pass {
    pub namespace: String,
    pub pod: Member,
    pub connection: u64,
    pub places: Arc<Semaphore>,
    ticket_hash: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this shard knows no pod with that ticket")]
    UnknownTicket,
    #[error("this is shard {0} just now")]
    OtherShard(String),
}

impl Door {
    pub fn follow(&self, orders: &DesiredShardState) {
        let state = &mut *self.0.lock();
        let pods = orders.workloads.iter().flat_map(|workload| workload.pods.iter().map(move |pod| (workload, pod)));
        let invited =
            pods.map(|(workload, pod)| (pod.ticket_hash.clone(), (workload.namespace.clone(), pod.member.clone())));
        (state.shard, state.invited) = (orders.shard, invited.collect());
        state.admitted.retain(|hash, _| state.invited.contains_key(hash));
        state.places.retain(|_, places| Arc::strong_count(places) > 1);
        if state.credentials != orders.credentials {
            state.credentials = orders.credentials.clone();
            state.tls = orders
                .credentials
                .server_config()
                .inspect_err(|cause| tracing::error!("cannot serve feeds: {cause}"))
                .ok();
        }
    }

    /// Every feed must then begin again.
    pub fn turn_all_out(&self) {
        self.0.lock().admitted.clear();
    }

    /// There is none until the operator has given one.
    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.0.lock().tls.clone()
    }

    /// `shard` is the one that the caller takes this to be. The pod's earlier pass is no longer good.
    pub fn admit(&self, ticket: &str, shard: &str) -> Result<Pass, Refusal> {
        let (state, ticket_hash) = (&mut *self.0.lock(), ticket_hash(ticket));
        let (namespace, pod) = state.invited.get(&ticket_hash).cloned().ok_or(Refusal::UnknownTicket)?;
        let own = format!("{}/{}", state.shard.index, state.shard.count);
        if shard != own {
            return Err(Refusal::OtherShard(own));
        }
        state.connections += 1;
        state.admitted.insert(ticket_hash.clone(), state.connections);
        let new = || Arc::new(Semaphore::new(PLACES_PER_NAMESPACE));
        let places = state.places.entry(namespace.clone()).or_insert_with(new).clone();
        Ok(Pass { namespace, pod, places, connection: state.connections, ticket_hash })
    }

    pub fn honours(&self, pass: &Pass) -> bool {
        self.0.lock().admitted.get(&pass.ticket_hash) == Some(&pass.connection)
    }
}

#[cfg(test)]
mod tests {
    use telltale_protocol::{Feeder, Workload};

    use super::*;

    fn orders(pods: &[&str]) -> DesiredShardState {
        let feeder = |pod: &&str| Feeder {
            member: Member { uid: (*pod).into(), ..Member::default() },
            ticket_hash: ticket_hash(pod),
        };
        let workload =
            Workload { namespace: "n".into(), pods: pods.iter().map(feeder).collect(), assignments: Vec::new() };
        DesiredShardState {
            shard: Shard { index: 1, count: 2 },
            workloads: vec![workload],
            ..DesiredShardState::default()
        }
    }

    #[test]
    fn a_ticket_admits_its_own_pod_once_for_as_long_as_it_is_listed() {
        let door = Door::default();
        door.follow(&orders(&["a", "b"]));
        for ticket in ["", "c", &ticket_hash("a")] {
            assert_eq!(door.admit(ticket, "1/2").unwrap_err(), Refusal::UnknownTicket);
        }
        assert_eq!(door.admit("a", "1/3").unwrap_err(), Refusal::OtherShard("1/2".into()));

        let passes = ["a", "a", "b"].map(|ticket| door.admit(ticket, "1/2").unwrap());
        assert_eq!((&*passes[2].namespace, &*passes[2].pod.uid), ("n", "b"));
        assert_eq!(passes.each_ref().map(|pass| door.honours(pass)), [false, true, true]);
        door.follow(&orders(&["b"]));
        assert_eq!(passes.each_ref().map(|pass| door.honours(pass)), [false, false, true]);
    }
}
