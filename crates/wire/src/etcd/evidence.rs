//! Collects the facts of one reply.

use telltale_core::value::Value;

use super::facts::{Fact, MAX_FACTS};
use super::proto::{
    Compare, DeleteRangeRequest, DeleteRangeResponse, PutRequest, PutResponse, RangeRequest, RangeResponse,
};
use super::steps::Step;
use super::{conditions, keys};
use crate::digest::digest;

pub struct Evidence {
    /// The revision before the request's own writes.
    pub before: i64,
    pub changed: bool,
    /// Whether there are more facts than `facts` has.
    pub is_partial: bool,
    pub facts: Vec<Fact>,
    revision: i64,
    has_deleted: bool,
}

impl Evidence {
    /// `held` are the conditions that are known to have held.
    pub fn collect(revision: i64, held: &[Compare], steps: &[Step]) -> Option<Evidence> {
        let has_deleted = steps.iter().any(|step| matches!(step, Step::Delete(_, reply) if reply.deleted != 0));
        let changed = has_deleted || steps.iter().any(|step| matches!(step, Step::Put(..)));
        let before = revision.checked_sub(changed.into())?;
        let mut evidence = Evidence { before, changed, is_partial: false, facts: Vec::new(), revision, has_deleted };
        for fact in held.iter().filter_map(|condition| conditions::fact(condition, before)) {
            evidence.add(fact);
        }
        for step in steps {
            match step {
                Step::Read(range, reply) => evidence.read(range, reply),
                Step::Put(put, reply) => evidence.put(put, reply),
                Step::Delete(delete, reply) => evidence.delete(delete, reply),
            }
        }
        Some(evidence)
    }

    pub fn read_at(&self, range: &RangeRequest) -> i64 {
        if range.revision > 0 { range.revision } else { self.before }
    }

    fn add(&mut self, fact: Fact) {
        if self.facts.len() < MAX_FACTS {
            self.facts.push(fact);
        } else {
            self.is_partial = true;
        }
    }

    /// etcd lets some transactions both put and delete a key. Only the last change is the key's state at that revision.
    fn supersede(&mut self, first: &[u8], range_end: &[u8]) {
        let revision = self.revision;
        self.facts.retain(|fact| fact.at != revision || !keys::is_in_range(&fact.key, first, range_end));
    }

    fn put(&mut self, put: &PutRequest, reply: &PutResponse) {
        self.supersede(&put.key, b"");
        if let Some(kv) = &reply.prev_kv {
            self.add(Fact::present(kv, self.before));
        }
        let fact = Fact::exists(&put.key, self.revision, self.revision)
            .with("value", (!put.ignore_value).then(|| digest(&put.value)))
            .with("lease", (!put.ignore_lease).then_some(Value::Int(put.lease)));
        self.add(fact);
    }

    fn delete(&mut self, delete: &DeleteRangeRequest, reply: &DeleteRangeResponse) {
        if reply.deleted != 0 {
            self.supersede(&delete.key, &delete.range_end);
        }
        let is_range = !delete.range_end.is_empty();
        for kv in reply.prev_kvs.iter().take(MAX_FACTS) {
            if kv.mod_revision < self.revision {
                self.add(Fact::present(kv, self.before));
            }
            if is_range {
                self.add(Fact::deleted(&kv.key, self.revision));
            }
        }
        if !is_range {
            let fact = if reply.deleted == 0 { Fact::absent } else { Fact::deleted };
            self.add(fact(&delete.key, self.revision));
        }
    }

    /// A read in a transaction sees the store as it was before, and the transaction's own earlier writes.
    fn read(&mut self, range: &RangeRequest, reply: &RangeResponse) {
        let read_at = self.read_at(range);
        for kv in reply.kvs.iter().take(MAX_FACTS + 1) {
            let is_own_write = self.before.checked_add(1) == Some(kv.mod_revision) && self.changed;
            let at = if is_own_write { read_at.max(kv.mod_revision) } else { read_at };
            self.add(if range.keys_only { Fact::listed(kv, at) } else { Fact::present(kv, at) });
        }
        if range.range_end.is_empty() && reply.kvs.is_empty() && !self.has_deleted && is_whole(range, reply) {
            self.add(Fact::absent(&range.key, read_at));
        }
    }
}

/// Whether the reply has every key of the range.
pub fn is_whole(range: &RangeRequest, reply: &RangeResponse) -> bool {
    let bounds = [range.min_mod_revision, range.max_mod_revision, range.min_create_revision, range.max_create_revision];
    bounds == [0; 4] && !range.count_only && !reply.more
}
