//! Follows the watches of one stream, and reports what they are told as `etcd.notify`.

use std::collections::{BTreeMap, VecDeque};

use telltale_core::value::Value;

use super::facts::{self, MAX_FACTS};
use super::keys;
use super::proto::{Event, Header, WatchCreateRequest, WatchRequest, WatchResponse};
use crate::reporter::Reporter;

const NO_PUT: i32 = 0;
const NO_DELETE: i32 = 1;
const DELETE: i32 = 1;

#[derive(Default)]
pub struct Watches {
    /// etcd answers requests to create in the order in which they came.
    requested: VecDeque<Watch>,
    by_id: BTreeMap<i64, Watch>,
    highest_ended: Option<i64>,
    weight: usize,
}

struct Watch {
    args: Value,
    start: i64,
    has_chosen_id: bool,
    /// Fragments split a revision, and checkers count on whole ones.
    is_fragmented: bool,
    /// It has had every change up to this revision.
    reached: i64,
    /// It started at "now", and has had nothing yet. Newer servers may start it before the revision that they answer with.
    may_start_earlier: bool,
}

impl Watches {
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn request(&mut self, request: WatchRequest) {
        if let Some(create) = request.create_request {
            let watch = Watch::new(&create);
            self.weight += watch.weight();
            self.requested.push_back(watch);
        }
    }

    /// `None` if the response does not fit the requests.
    pub fn response(&mut self, response: WatchResponse, out: &mut Reporter) -> Option<()> {
        let id = response.watch_id;
        if response.created {
            let mut watch = self.requested.pop_front()?;
            // Events of an earlier watch with this id may still be on their way.
            let may_reuse_id = watch.has_chosen_id && Some(id) <= self.highest_ended;
            if response.canceled || watch.is_fragmented || may_reuse_id || watch.start < 0 {
                self.weight -= watch.weight();
                return Some(());
            }
            watch.reached = if watch.start == 0 { response.header?.revision } else { watch.start - 1 };
            self.weight -= self.by_id.insert(id, watch).map_or(0, |replaced| replaced.weight());
        } else if response.canceled || response.compact_revision != 0 {
            self.highest_ended = self.highest_ended.max(Some(id));
            self.weight -= self.by_id.remove(&id).map_or(0, |ended| ended.weight());
        } else if let Some(watch) = self.by_id.get_mut(&id) {
            watch.advance(&response.header?, &response.events, out)?;
        } else {
            out.skip("etcd notices for all watches, or for one that is not followed");
        }
        Some(())
    }
}

impl Watch {
    fn new(request: &WatchCreateRequest) -> Watch {
        let args = keys::range(&request.key, &request.range_end)
            .with("puts", Value::Bool(!request.filters.contains(&NO_PUT)))
            .with("deletes", Value::Bool(!request.filters.contains(&NO_DELETE)));
        Watch {
            args: args.into(),
            start: request.start_revision,
            has_chosen_id: request.watch_id != 0,
            is_fragmented: request.fragment,
            reached: 0,
            may_start_earlier: request.start_revision == 0,
        }
    }

    fn weight(&self) -> usize {
        size_of::<Watch>() + self.args.weight()
    }

    fn advance(&mut self, header: &Header, events: &[Event], out: &mut Reporter) -> Option<()> {
        let Some(first) = events.first() else {
            if header.revision > self.reached {
                self.notify(header, header.revision, Vec::new(), out);
            }
            return Some(());
        };
        if self.may_start_earlier {
            self.reached = self.reached.min(revision(first).saturating_sub(1));
        }
        for batch in batches(events) {
            let through = batch.iter().map(revision).max()?;
            if batch.len() <= MAX_FACTS {
                self.notify(header, through, batch.iter().map(told).collect::<Option<_>>()?, out);
            } else {
                out.skip("etcd revisions with too many changes");
                self.pass(through);
            }
        }
        Some(())
    }

    fn notify(&mut self, header: &Header, through: i64, facts: Vec<Value>, out: &mut Reporter) {
        let result = facts::origin(header)
            .with("after", Value::Int(self.reached))
            .with("through", Value::Int(through))
            .with("facts", Value::list(facts));
        out.emit("etcd.notify", self.args.clone(), result);
        self.pass(through);
    }

    fn pass(&mut self, revision: i64) {
        self.reached = self.reached.max(revision);
        self.may_start_earlier = false;
    }
}

/// Each holds whole revisions, and is over the limit only if one revision is.
fn batches(events: &[Event]) -> Vec<&[Event]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for group in events.chunk_by(|a, b| revision(a) == revision(b)) {
        if end > start && end - start + group.len() > MAX_FACTS {
            batches.push(&events[start..end]);
            start = end;
        }
        end += group.len();
    }
    batches.push(&events[start..]);
    batches
}

fn revision(event: &Event) -> i64 {
    event.kv.as_ref().map_or(0, |kv| kv.mod_revision)
}

fn told(event: &Event) -> Option<Value> {
    let kv = event.kv.as_ref()?;
    let fact = if event.kind == DELETE {
        facts::deleted(&kv.key, kv.mod_revision)
    } else {
        facts::present(kv, kv.mod_revision)
    };
    Some(fact.into())
}
