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
        .with("cluster", id(header.cluster_id))
        .with("member", id(header.member_id))
        .with("revision", Value::Int(header.revision))
        .with("term", Value::Int(header.raft_term))
}

/// That of a cluster or a member.
pub fn id(number: u64) -> Value {
    format!("{number:x}").as_str().into()
}

pub fn nonzero(number: i64) -> Option<Value> {
    (number != 0).then_some(Value::Int(number))
}

pub struct Fact {
    pub key: Vec<u8>,
    pub exists: bool,
    pub at: i64,
    modified: i64,
    details: Fields,
}

impl Fact {
    pub fn exists(key: &[u8], modified: i64, at: i64) -> Fact {
        Fact { key: key.to_vec(), exists: true, at, modified, details: Fields::new() }
    }

    pub fn present(kv: &KeyValue, at: i64) -> Fact {
        Fact::listed(kv, at).with("lease", Some(Value::Int(kv.lease))).with("value", Some(digest(&kv.value)))
    }

    /// From a keys-only read. etcd 3.7 leaves the lease out of those, so 0 may mean any.
    pub fn listed(kv: &KeyValue, at: i64) -> Fact {
        Fact::exists(&kv.key, kv.mod_revision, at)
            .with("created", nonzero(kv.create_revision))
            .with("version", nonzero(kv.version))
            .with("lease", nonzero(kv.lease))
    }

    /// The key was absent for an unknown time.
    pub fn absent(key: &[u8], at: i64) -> Fact {
        Fact { exists: false, ..Fact::exists(key, 0, at) }
    }

    pub fn deleted(key: &[u8], revision: i64) -> Fact {
        Fact { exists: false, ..Fact::exists(key, revision, revision) }
    }

    pub fn with(self, name: &str, value: Option<Value>) -> Fact {
        Fact { details: self.details.with_some(name, value), ..self }
    }

    pub fn to_value(&self) -> Value {
        let fields = self.details.clone().with("key", keys::key(&self.key)).with("exists", Value::Bool(self.exists));
        fields.with("mod", Value::Int(self.modified)).with("at", Value::Int(self.at)).into()
    }
}
