//! Follows one watch. Its start and end are `etcd.watch`, and what it is told is `etcd.notify`.

use telltale_core::value::Value;

use super::facts::{self, Fact, MAX_FACTS};
use super::keys;
use super::proto::{Event, Header, WatchCreateRequest};
use crate::reporter::{Fields, Reporter};

const NO_PUT: i32 = 0;
const NO_DELETE: i32 = 1;
const DELETE: i32 = 1;
/// Roughly what a change holds beside its key.
const CHANGE_WEIGHT: usize = 1024;

pub struct Watch {
    pub start: i64,
    pub has_chosen_id: bool,
    /// The client has asked to end it. etcd then makes notices without it, and they may overtake the reply.
    pub is_cancelled: bool,
    args: Value,
    /// How many requests for progress the stream had before this watch's request.
    earlier_progress_requests: u64,
    created_at: i64,
    /// It has had every change up to this revision.
    reached: i64,
    /// It started at "now", and has had nothing yet. Since 3.5.22 and 3.6.2, etcd reads the revision for its reply after
    /// it has started the watch.
    may_start_earlier: bool,
    /// The last revision of a fragment, which the next fragment may go on with.
    unfinished: Vec<Change>,
}

struct Change {
    fact: Fact,
    previous: Option<Fact>,
}

impl Watch {
    pub fn new(request: &WatchCreateRequest, number: i64, earlier_progress_requests: u64) -> Watch {
        let args = keys::range(&request.key, &request.range_end)
            .with("puts", Value::Bool(!request.filters.contains(&NO_PUT)))
            .with("deletes", Value::Bool(!request.filters.contains(&NO_DELETE)))
            .with("start", Value::Int(request.start_revision))
            .with("watch", Value::Int(number));
        Watch {
            start: request.start_revision,
            is_cancelled: false,
            has_chosen_id: request.watch_id != 0,
            args: args.into(),
            earlier_progress_requests,
            created_at: 0,
            reached: 0,
            may_start_earlier: request.start_revision == 0,
            unfinished: Vec::new(),
        }
    }

    pub fn weight(&self) -> usize {
        let unfinished: usize = self.unfinished.iter().map(Change::weight).sum();
        size_of::<Watch>() + self.args.weight() + unfinished
    }

    pub fn begin(&mut self, header: &Header, out: &mut Reporter) {
        self.created_at = header.revision;
        self.reached = if self.start == 0 { header.revision } else { self.start - 1 };
        let result = facts::origin(header).with("open", Value::Bool(true)).with("through", Value::Int(self.reached));
        out.emit("etcd.watch", self.args.clone(), result);
    }

    /// `reply` has the header and the compacted revision, if the server cancelled it.
    pub fn end(self, reply: Option<(&Header, i64)>, out: &mut Reporter) {
        let result = match reply {
            Some((header, compacted)) => facts::origin(header).with_some("compacted", facts::nonzero(compacted)),
            None => Fields::new(),
        };
        out.emit("etcd.watch", self.args, result.with("open", Value::Bool(false)));
    }

    /// The reply that creates a watch may overtake a notice for the whole stream that was made before it. `notice` counts
    /// those notices from 1. Not every request gets one, so a later revision also shows that the notice is newer.
    pub fn is_covered_by(&self, notice: u64, revision: i64) -> bool {
        notice > self.earlier_progress_requests || revision > self.created_at
    }

    pub fn progress(&mut self, header: &Header, out: &mut Reporter) {
        self.start_by(header.revision);
        self.notify(header, header.revision, &[], out);
    }

    /// `None` if an event has no key.
    pub fn advance(&mut self, header: &Header, events: &[Event], is_fragment: bool, out: &mut Reporter) -> Option<()> {
        let mut changes = std::mem::take(&mut self.unfinished);
        for event in events {
            changes.push(Change::new(event)?);
        }
        let Some(first) = changes.first() else {
            self.progress(header, out);
            return Some(());
        };
        self.start_by(first.fact.at.saturating_sub(1));
        if is_fragment {
            let last = changes.chunk_by(Change::is_with).next_back()?.len();
            self.unfinished = changes.drain(changes.len() - last..).take(MAX_FACTS + 1).collect();
        }
        for batch in batches(&changes) {
            let through = batch.iter().map(|change| change.fact.at).max()?;
            if batch.len() <= MAX_FACTS {
                self.notify(header, through, batch, out);
            } else {
                out.skip("etcd revisions with too many changes");
                self.reached = self.reached.max(through);
                self.notify(header, self.reached, &[], out);
            }
        }
        Some(())
    }

    fn start_by(&mut self, revision: i64) {
        if std::mem::take(&mut self.may_start_earlier) {
            self.reached = self.reached.min(revision);
        }
    }

    fn notify(&mut self, header: &Header, through: i64, changes: &[Change], out: &mut Reporter) {
        let lasting = changes.iter().enumerate().filter(|(index, change)| !change.is_undone_in(&changes[index + 1..]));
        let previous: Vec<_> = changes.iter().flat_map(|change| &change.previous).map(Fact::to_value).collect();
        let result = facts::origin(header)
            .with("after", Value::Int(self.reached))
            .with("through", Value::Int(through))
            .with("facts", Value::list(lasting.map(|(_, change)| change.fact.to_value()).collect()))
            .with_some("previous", (!previous.is_empty()).then(|| Value::list(previous)));
        out.emit("etcd.notify", self.args.clone(), result);
        self.reached = self.reached.max(through);
    }
}

impl Change {
    fn new(event: &Event) -> Option<Change> {
        let kv = event.kv.as_ref()?;
        let revision = kv.mod_revision;
        let fact = if event.kind == DELETE { Fact::deleted(&kv.key, revision) } else { Fact::present(kv, revision) };
        let previous = event.prev_kv.as_ref().map(|kv| Fact::present(kv, revision.saturating_sub(1)));
        Some(Change { fact, previous })
    }

    fn weight(&self) -> usize {
        CHANGE_WEIGHT + self.fact.key.len() + self.previous.as_ref().map_or(0, |fact| fact.key.len())
    }

    fn is_with(&self, other: &Change) -> bool {
        self.fact.at == other.fact.at
    }

    /// etcd lets some transactions both put and delete a key. Only the last change is the key's state at that revision.
    fn is_undone_in(&self, later: &[Change]) -> bool {
        let mut same_revision = later.iter().take_while(|other| self.is_with(other));
        same_revision.any(|other| other.fact.key == self.fact.key && other.fact.exists != self.fact.exists)
    }
}

/// Each holds whole revisions, and is over the limit only if one revision is.
fn batches(changes: &[Change]) -> Vec<&[Change]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for group in changes.chunk_by(Change::is_with) {
        if end > start && end - start + group.len() > MAX_FACTS {
            batches.push(&changes[start..end]);
            start = end;
        }
        end += group.len();
    }
    if end > start {
        batches.push(&changes[start..]);
    }
    batches
}
