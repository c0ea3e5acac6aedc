//! Describes reads, writes and transactions as `etcd.read` and `etcd.write`.

use telltale_core::value::Value;

use super::facts::{self, MAX_FACTS};
use super::keys;
use super::proto::{
    self, Compare, DeleteRangeRequest, DeleteRangeResponse, PutRequest, PutResponse, RangeRequest, RangeResponse,
    Request, Response,
};
use crate::digest::digest;
use crate::reporter::Fields;

const EQUAL: i32 = 0;
const VERSION: i32 = 0;
const CREATE_REVISION: i32 = 1;
const MOD_REVISION: i32 = 2;

/// What a write may do, whichever of its branches is taken.
#[derive(Default)]
pub struct Effects {
    pub puts: Vec<Value>,
    /// Keys that are deleted, or given a lease.
    pub removes: Vec<Value>,
    pub ranges: Vec<Value>,
}

impl Effects {
    /// `value` is null if it is not known.
    pub fn put(&mut self, key: &[u8], value: Value) {
        self.puts.push(Fields::new().with("key", keys::key(key)).with("value", value).into());
    }

    pub fn into_args(self, call: &str) -> Fields {
        Fields::new()
            .with("call", call)
            .with("puts", Value::list(self.puts))
            .with("removes", Value::list(self.removes))
            .with("ranges", Value::list(self.ranges))
    }
}

/// Gives the `op` and the `args`.
pub fn describe_request(request: &Request) -> (&'static str, Fields) {
    let call = match request {
        Request::Range(range) => return ("etcd.read", keys::range(&range.key, &range.range_end).with("call", "Range")),
        Request::Put(_) => "Put",
        Request::DeleteRange(_) => "DeleteRange",
        Request::Txn(_) => "Txn",
    };
    let mut effects = Effects::default();
    for step in possible_steps(request) {
        match step {
            Request::Put(put) => {
                effects.put(&put.key, if put.ignore_value { Value::Null } else { digest(&put.value) });
                if put.lease != 0 || put.ignore_lease {
                    effects.removes.push(keys::key(&put.key));
                }
            }
            Request::DeleteRange(delete) if delete.range_end.is_empty() => effects.removes.push(keys::key(&delete.key)),
            Request::DeleteRange(delete) => effects.ranges.push(keys::range(&delete.key, &delete.range_end).into()),
            Request::Range(_) | Request::Txn(_) => {}
        }
    }
    if effects.puts.is_empty() && effects.removes.is_empty() && effects.ranges.is_empty() {
        return ("etcd.read", Fields::new().with("call", call));
    }
    ("etcd.write", effects.into_args(call))
}

/// Gives the `result`, unless the bytes are no answer to the request.
pub fn describe_response(request: &Request, bytes: &[u8]) -> Option<Fields> {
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
    let mut steps = Vec::new();
    steps_taken(request, &response, &mut steps)?;
    let has_deleted = steps.iter().any(|step| matches!(step, Step::Delete(_, reply) if reply.deleted != 0));
    let changed = has_deleted || steps.iter().any(|step| matches!(step, Step::Put(..)));
    let revision = header.revision;
    let before = revision.checked_sub(changed.into())?;
    let mut evidence = Evidence { revision, before, has_deleted, facts: Vec::new() };
    if let (Request::Txn(txn), Response::Txn(reply)) = (request, &response)
        && reply.succeeded
    {
        evidence.compared(&txn.compare);
    }
    // One fact over the limit shows that they are not all there.
    for step in &steps {
        match step {
            _ if evidence.facts.len() > MAX_FACTS => break,
            Step::Read(range, reply) => evidence.read(range, reply),
            Step::Put(put, reply) => evidence.put(put, reply),
            Step::Delete(delete, reply) => evidence.deleted(delete, reply),
        }
    }
    let listed_at = match (request, &response) {
        (Request::Range(range), Response::Range(reply))
            if !range.range_end.is_empty() && is_whole(range, reply) && evidence.facts.len() <= MAX_FACTS =>
        {
            Some(Value::Int(evidence.read_at(range)))
        }
        _ => None,
    };
    // etcd serves a transaction locally if all that it holds is serializable, and so also if it holds nothing.
    let is_local = possible_steps(request).iter().all(|step| matches!(step, Request::Range(it) if it.serializable));
    let result = facts::origin(header)
        .with("changed", Value::Bool(changed))
        .with("linearizable", Value::Bool(!is_local))
        .with("facts", Value::list(evidence.facts.into_iter().take(MAX_FACTS).map(Value::from).collect()));
    Some(result.with_some("listedAt", listed_at))
}

/// The number of its conditions and steps, at any depth.
pub fn count_parts(request: &Request) -> usize {
    let Request::Txn(txn) = request else { return 0 };
    let steps = txn.success.iter().chain(&txn.failure);
    txn.compare.len() + steps.map(|op| 1 + op.request.as_ref().map_or(0, count_parts)).sum::<usize>()
}

/// Those of both branches of each transaction.
fn possible_steps(request: &Request) -> Vec<&Request> {
    let Request::Txn(txn) = request else { return vec![request] };
    txn.success.iter().chain(&txn.failure).flat_map(|op| &op.request).flat_map(possible_steps).collect()
}

enum Step<'a> {
    Read(&'a RangeRequest, &'a RangeResponse),
    Put(&'a PutRequest, &'a PutResponse),
    Delete(&'a DeleteRangeRequest, &'a DeleteRangeResponse),
}

fn steps_taken<'a>(request: &'a Request, response: &'a Response, steps: &mut Vec<Step<'a>>) -> Option<()> {
    match (request, response) {
        (Request::Range(range), Response::Range(reply)) => steps.push(Step::Read(range, reply)),
        (Request::Put(put), Response::Put(reply)) => steps.push(Step::Put(put, reply)),
        (Request::DeleteRange(delete), Response::DeleteRange(reply)) => steps.push(Step::Delete(delete, reply)),
        (Request::Txn(txn), Response::Txn(reply)) => {
            let branch = if reply.succeeded { &txn.success } else { &txn.failure };
            for (index, op) in branch.iter().enumerate() {
                if let Some(request) = &op.request {
                    steps_taken(request, reply.responses.get(index)?.response.as_ref()?, steps)?;
                }
            }
        }
        _ => return None,
    }
    Some(())
}

/// Collects the facts of one reply.
struct Evidence {
    revision: i64,
    /// The revision before the request's own writes.
    before: i64,
    has_deleted: bool,
    facts: Vec<Fields>,
}

impl Evidence {
    /// What a transaction's conditions show, given that they held.
    fn compared(&mut self, conditions: &[Compare]) {
        let equalities = conditions.iter().filter(|it| it.result == EQUAL && it.range_end.is_empty());
        let facts = equalities.filter_map(|it| match (it.target, it.version, it.create_revision, it.mod_revision) {
            (VERSION, 0, _, _) | (CREATE_REVISION, _, 0, _) | (MOD_REVISION, _, _, 0) => {
                Some(facts::absent(&it.key, self.before))
            }
            (MOD_REVISION, _, _, modified) => Some(facts::exists(&it.key, modified, self.before)),
            _ => None,
        });
        self.facts = facts.take(MAX_FACTS + 1).collect();
    }

    fn put(&mut self, put: &PutRequest, reply: &PutResponse) {
        self.facts.extend(reply.prev_kv.iter().map(|kv| facts::present(kv, self.before)));
        let fact = facts::exists(&put.key, self.revision, self.revision)
            .with_some("value", (!put.ignore_value).then(|| digest(&put.value)))
            .with_some("lease", (!put.ignore_lease).then_some(Value::Int(put.lease)));
        self.facts.push(fact);
    }

    fn deleted(&mut self, delete: &DeleteRangeRequest, reply: &DeleteRangeResponse) {
        let is_range = !delete.range_end.is_empty();
        for kv in reply.prev_kvs.iter().take(MAX_FACTS).filter(|kv| kv.mod_revision < self.revision) {
            self.facts.push(facts::present(kv, self.before));
            if is_range {
                self.facts.push(facts::deleted(&kv.key, self.revision));
            }
        }
        if !is_range {
            let fact = if reply.deleted == 0 { facts::absent } else { facts::deleted };
            self.facts.push(fact(&delete.key, self.revision));
        }
    }

    /// A read in a transaction sees the store as it was before, and the transaction's own earlier writes.
    fn read(&mut self, range: &RangeRequest, reply: &RangeResponse) {
        let read_at = self.read_at(range);
        for kv in reply.kvs.iter().take(MAX_FACTS + 1) {
            let is_own_write = self.before.checked_add(1) == Some(kv.mod_revision);
            let at = if is_own_write { read_at.max(kv.mod_revision) } else { read_at };
            self.facts.push(if range.keys_only {
                // Newer servers leave the lease out of such a read, so 0 may mean any.
                facts::exists(&kv.key, kv.mod_revision, at)
                    .with_some("lease", (kv.lease != 0).then_some(Value::Int(kv.lease)))
            } else {
                facts::present(kv, at)
            });
        }
        if range.range_end.is_empty() && reply.kvs.is_empty() && !self.has_deleted && is_whole(range, reply) {
            self.facts.push(facts::absent(&range.key, read_at));
        }
    }

    fn read_at(&self, range: &RangeRequest) -> i64 {
        if range.revision > 0 { range.revision } else { self.before }
    }
}

fn is_whole(range: &RangeRequest, reply: &RangeResponse) -> bool {
    let bounds = [range.min_mod_revision, range.max_mod_revision, range.min_create_revision, range.max_create_revision];
    bounds == [0; 4] && !range.count_only && !reply.more
}
