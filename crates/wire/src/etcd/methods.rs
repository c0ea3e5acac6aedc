//! What each of etcd's methods is taken as.

use super::recipes::Recipe;
use crate::grpc::messages::is_grpc;
use crate::http::head::RequestHead;

#[derive(Clone, Copy)]
pub enum Method {
    Range,
    Put,
    DeleteRange,
    Txn,
    Compact,
    Watch,
    LeaseGrant,
    LeaseRevoke,
    LeaseKeepAlive,
    LeaseTimeToLive,
    LeaseLeases,
    Status,
    HashKv,
    Recipe(Recipe),
    /// It changes no key and ends no lease, so it is only counted, under this name.
    Harmless(&'static str),
    /// It may change any key, so there is a gap while it runs.
    Sweep(&'static str),
}

pub fn classify(head: &RequestHead) -> Method {
    let path = head.target.split('?').next().unwrap_or_default();
    let (first, rest) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    match first {
        _ if is_grpc(&head.headers) => grpc(first, rest),
        "v3" | "v3beta" | "v3alpha" => gateway(rest),
        _ if first.contains("pb.") => Method::Sweep("a call to etcd in an unknown encoding"),
        _ => Method::Harmless("requests to etcd outside its v3 API"),
    }
}

fn grpc(service: &str, method: &str) -> Method {
    match (service, method) {
        ("etcdserverpb.KV", "Range") => Method::Range,
        ("etcdserverpb.KV", "Put") => Method::Put,
        ("etcdserverpb.KV", "DeleteRange") => Method::DeleteRange,
        ("etcdserverpb.KV", "Txn") => Method::Txn,
        ("etcdserverpb.KV", "Compact") => Method::Compact,
        ("etcdserverpb.Watch", "Watch") => Method::Watch,
        ("etcdserverpb.Lease", "LeaseGrant") => Method::LeaseGrant,
        ("etcdserverpb.Lease", "LeaseRevoke") => Method::LeaseRevoke,
        ("etcdserverpb.Lease", "LeaseKeepAlive") => Method::LeaseKeepAlive,
        ("etcdserverpb.Lease", "LeaseTimeToLive") => Method::LeaseTimeToLive,
        ("etcdserverpb.Lease", "LeaseLeases") => Method::LeaseLeases,
        ("etcdserverpb.Maintenance", "Status") => Method::Status,
        ("etcdserverpb.Maintenance", "HashKV") => Method::HashKv,
        ("v3lockpb.Lock", "Lock") | ("v3electionpb.Election", "Campaign") => Method::Recipe(Recipe::Acquire),
        ("v3lockpb.Lock", "Unlock") => Method::Recipe(Recipe::Unlock),
        ("v3electionpb.Election", "Proclaim" | "Resign") => Method::Recipe(Recipe::Lead),
        ("etcdserverpb.KV", "RangeStream") | ("v3electionpb.Election", "Leader" | "Observe") => {
            Method::Harmless("etcd reads that are not modelled")
        }
        ("etcdserverpb.Auth" | "etcdserverpb.Cluster" | "etcdserverpb.Maintenance", _) => ADMINISTRATION,
        _ if service.starts_with("grpc.") => ADMINISTRATION,
        _ => Method::Sweep("an unknown call to etcd"),
    }
}

const ADMINISTRATION: Method = Method::Harmless("etcd calls about users, members and health");

fn gateway(path: &str) -> Method {
    match path.split_once('/').unwrap_or((path, "")) {
        ("auth" | "cluster" | "maintenance", _) => ADMINISTRATION,
        ("kv", "range" | "compaction" | "lease/timetolive" | "lease/leases")
        | ("watch", "")
        | ("lease", "keepalive" | "timetolive" | "leases")
        | ("election", "leader" | "observe") => Method::Harmless("reads through etcd's JSON gateway"),
        _ => Method::Sweep("a write through etcd's JSON gateway"),
    }
}
