//! Describes the calls about leases as `etcd.lease`, `etcd.revoke` and `etcd.leases`.

use telltale_core::value::Value;

use super::facts::{self, MAX_FACTS};
use super::keys;
use super::proto::{self, LeaseLeasesResponse, LeaseResponse, LeaseTimeToLiveResponse};
use crate::reporter::Fields;

pub fn args(call: &str, lease: i64) -> Fields {
    Fields::new().with("call", call).with("lease", Value::Int(lease))
}

/// The answer to a grant or a renewal.
pub fn describe_response(bytes: &[u8]) -> Option<Fields> {
    let response: LeaseResponse = proto::decode(bytes)?;
    Some(facts::origin(&response.header?).with("lease", Value::Int(response.id)).with("ttl", Value::Int(response.ttl)))
}

pub fn describe_time_to_live(bytes: &[u8]) -> Option<Fields> {
    let response: LeaseTimeToLiveResponse = proto::decode(bytes)?;
    let attached = response.keys.iter().take(MAX_FACTS).map(|key| keys::key(key)).collect();
    Some(describe_response(bytes)?.with("granted", Value::Int(response.granted)).with("keys", Value::list(attached)))
}

pub fn describe_list(bytes: &[u8]) -> Option<Fields> {
    let response: LeaseLeasesResponse = proto::decode(bytes)?;
    let leases = response.leases.iter().take(MAX_FACTS).map(|lease| Value::Int(lease.id)).collect();
    let count = Value::Int(response.leases.len().try_into().ok()?);
    Some(facts::origin(&response.header?).with("leases", Value::list(leases)).with("count", count))
}
