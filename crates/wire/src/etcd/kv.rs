//! Describes reads, writes and transactions as `etcd.read` and `etcd.write`.

use std::collections::BTreeSet;

use telltale_core::value::Value;

use super::evidence::{Evidence, is_whole};
use super::facts::{self, Fact};
use super::proto::{self, DeleteRangeRequest, PutRequest, RangeRequest, Request, Response};
use super::steps::{self, Step};
use super::{conditions, keys};
use crate::digest::digest;
use crate::reporter::{Fields, Reporter};

/// What some steps of a write do.
#[derive(Default)]
pub struct Effects {
    puts: Vec<Value>,
    /// Keys that are deleted, or given a lease.
    pub removes: Vec<Value>,
    pub ranges: Vec<Value>,
    leases: BTreeSet<i64>,
}

impl Effects {
    /// `value` is null if it is not known.
    pub fn put(&mut self, key: &[u8], value: Value) {
        self.puts.push(Fields::new().with("key", keys::key(key)).with("value", value).into());
    }

    pub fn into_args(self, call: &str) -> Fields {
        let leases: Vec<_> = self.leases.into_iter().map(Value::Int).collect();
        Fields::new()
            .with("call", call)
            .with("puts", Value::list(self.puts))
            .with("removes", Value::list(self.removes))
            .with("ranges", Value::list(self.ranges))
            .with_some("leases", (!leases.is_empty()).then(|| Value::list(leases)))
    }

    fn add_put(&mut self, put: &PutRequest) {
        self.put(&put.key, if put.ignore_value { Value::Null } else { digest(&put.value) });
        if put.lease != 0 {
            self.leases.insert(put.lease);
        }
        if put.lease != 0 || put.ignore_lease {
            self.removes.push(keys::key(&put.key));
        }
    }

    fn add_delete(&mut self, delete: &DeleteRangeRequest) {
        if delete.range_end.is_empty() {
            self.removes.push(keys::key(&delete.key));
        } else {
            self.ranges.push(keys::range(&delete.key, &delete.range_end).into());
        }
    }
}

/// Gives the `op` and the `args`. Those of a write tell what it may do, whichever of its branches is taken.
pub fn describe_request(request: &Request) -> (&'static str, Fields) {
    let call = match request {
        Request::Range(range) => return ("etcd.read", range_args(range)),
        Request::Put(_) => "Put",
        Request::DeleteRange(_) => "DeleteRange",
        Request::Txn(_) => "Txn",
    };
    let mut effects = Effects::default();
    for step in steps::possible(request) {
        match step {
            Request::Put(put) => effects.add_put(put),
            Request::DeleteRange(delete) => effects.add_delete(delete),
            Request::Range(_) | Request::Txn(_) => {}
        }
    }
    if effects.puts.is_empty() && effects.removes.is_empty() && effects.ranges.is_empty() {
        return ("etcd.read", Fields::new().with("call", call));
    }
    ("etcd.write", effects.into_args(call))
}

fn range_args(range: &RangeRequest) -> Fields {
    keys::range(&range.key, &range.range_end)
        .with("call", "Range")
        .with_some("revision", facts::nonzero(range.revision.max(0)))
        .with_some("limit", facts::nonzero(range.limit.max(0)))
        .with_some("serializable", range.serializable.then_some(Value::Bool(true)))
}

/// Gives the `result`, unless the bytes are no answer to the request.
pub fn describe_response(request: &Request, bytes: &[u8], out: &mut Reporter) -> Option<Fields> {
    let response = match request {
        Request::Range(_) => Response::Range(proto::decode(bytes)?),
        Request::Put(_) => Response::Put(proto::decode(bytes)?),
        Request::DeleteRange(_) => Response::DeleteRange(proto::decode(bytes)?),
        Request::Txn(_) => Response::Txn(proto::decode(bytes)?),
    };
    let header = match &response {
        Response::Range(it) => it.header.as_ref()?,
        Response::Put(it) => it.header.as_ref()?,
        Response::DeleteRange(it) => it.header.as_ref()?,
        Response::Txn(it) => it.header.as_ref()?,
    };
    let taken = steps::taken(request, &response)?;
    let held = match (request, &response) {
        (Request::Txn(txn), Response::Txn(reply)) if reply.succeeded => txn.compare.as_slice(),
        _ => &[],
    };
    let evidence = Evidence::collect(header.revision, held, &taken)?;
    // etcd serves a transaction locally if all that it holds is serializable, and so also if it holds nothing.
    let is_local = steps::possible(request).iter().all(|step| matches!(step, Request::Range(it) if it.serializable));
    let mut result = facts::origin(header)
        .with("changed", Value::Bool(evidence.changed))
        .with("linearizable", Value::Bool(!is_local))
        .with("facts", Value::list(evidence.facts.iter().map(Fact::to_value).collect()));
    if evidence.is_partial {
        out.skip("etcd replies with too many keys");
        result.set("partial", Value::Bool(true));
    }
    match (request, &response) {
        (Request::Range(range), Response::Range(reply)) => {
            result.set("count", Value::Int(reply.count));
            if !range.range_end.is_empty() && is_whole(range, reply) && !evidence.is_partial {
                result.set("listedAt", Value::Int(evidence.read_at(range)));
            }
        }
        (_, Response::DeleteRange(reply)) => result.set("count", Value::Int(reply.deleted)),
        (Request::Txn(txn), Response::Txn(reply)) => {
            let effects = effects_of(&taken);
            result.set("conditions", Value::list(conditions::describe(&txn.compare, reply.succeeded, evidence.before)));
            result.set("removes", Value::list(effects.removes));
            result.set("ranges", Value::list(effects.ranges));
        }
        _ => {}
    }
    Some(result)
}

fn effects_of(taken: &[Step]) -> Effects {
    let mut effects = Effects::default();
    for step in taken {
        match step {
            Step::Put(put, _) => effects.add_put(put),
            Step::Delete(delete, _) => effects.add_delete(delete),
            Step::Read(..) => {}
        }
    }
    effects
}
