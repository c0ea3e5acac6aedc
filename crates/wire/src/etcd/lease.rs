//! Describes the calls about leases as `etcd.lease` and `etcd.revoke`.

use telltale_core::value::Value;

use super::facts;
use super::proto::{self, LeaseResponse};
use crate::reporter::Fields;

pub fn args(call: &str, lease: i64) -> Fields {
    Fields::new().with("call", call).with("lease", Value::Int(lease))
}

pub fn describe_response(bytes: &[u8]) -> Option<Fields> {
    let response: LeaseResponse = proto::decode(bytes)?;
    Some(facts::origin(&response.header?).with("lease", Value::Int(response.id)).with("ttl", Value::Int(response.ttl)))
}

pub fn describe_revocation(bytes: &[u8]) -> Option<Fields> {
    Some(facts::origin(&proto::decode::<LeaseResponse>(bytes)?.header?))
}
