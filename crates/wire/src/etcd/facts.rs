//! What replies show of keys: each fact says that a key was so from revision `mod` to revision `at`.

use telltale_core::value::Value;

use super::keys;
use super::proto::{Header, KeyValue};
use crate::digest::digest;
use crate::reporter::Fields;

/// etcd's default limit on the operations in a transaction. It bounds what one event costs to send and to check.
pub const MAX_FACTS: usize = 128;

/// What every `ok` result starts from.
pub fn origin(header: &Header) -> Fields {
    Fields::new()
        .with("cluster", format!("{:x}", header.cluster_id).as_str())
        .with("member", format!("{:x}", header.member_id).as_str())
        .with("revision", Value::Int(header.revision))
}

pub fn exists(key: &[u8], modified: i64, at: i64) -> Fields {
    fact(key, true, modified, at)
}

pub fn present(kv: &KeyValue, at: i64) -> Fields {
    exists(&kv.key, kv.mod_revision, at).with("lease", Value::Int(kv.lease)).with("value", digest(&kv.value))
}

/// The key was absent for an unknown time.
pub fn absent(key: &[u8], at: i64) -> Fields {
    fact(key, false, 0, at)
}

pub fn deleted(key: &[u8], revision: i64) -> Fields {
    fact(key, false, revision, revision)
}

fn fact(key: &[u8], exists: bool, modified: i64, at: i64) -> Fields {
    Fields::new()
        .with("key", keys::key(key))
        .with("exists", Value::Bool(exists))
        .with("mod", Value::Int(modified))
        .with("at", Value::Int(at))
}
