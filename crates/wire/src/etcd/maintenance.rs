//! Describes the results of `etcd.status` and `etcd.hash`, and those that have only a header.

use telltale_core::value::Value;

use super::facts;
use super::proto::{self, AnyResponse, HashKvResponse, StatusResponse};
use crate::reporter::Fields;

pub fn describe_header(bytes: &[u8]) -> Option<Fields> {
    Some(facts::origin(&proto::decode::<AnyResponse>(bytes)?.header?))
}

pub fn describe_status(bytes: &[u8]) -> Option<Fields> {
    let response: StatusResponse = proto::decode(bytes)?;
    let result = facts::origin(&response.header?).with("leader", facts::id(response.leader));
    Some(result.with("index", Value::Int(response.raft_index)))
}

pub fn describe_hash(bytes: &[u8]) -> Option<Fields> {
    let response: HashKvResponse = proto::decode(bytes)?;
    let result = facts::origin(&response.header?).with("hash", Value::Int(response.hash.into()));
    Some(result.with("compacted", Value::Int(response.compact_revision)))
}
