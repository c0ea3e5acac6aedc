//! Pairs the responses on one stream with its watches.

use std::collections::{BTreeMap, VecDeque};

use super::facts::MAX_FACTS;
use super::proto::{Header, WatchRequest, WatchResponse};
use super::shared::Shared;
use super::watch::Watch;
use crate::reporter::Reporter;

/// The id in a progress notice that the client asked for.
const ALL_WATCHES: i64 = -1;

#[derive(Default)]
pub struct Watches {
    /// etcd answers requests to create in the order in which they came.
    requested: VecDeque<Watch>,
    by_id: BTreeMap<i64, Watch>,
    highest_ended: Option<i64>,
    progress_requests: u64,
    progress_notices: u64,
    weight: usize,
}

impl Watches {
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn request(&mut self, request: WatchRequest, shared: &Shared) {
        if let Some(create) = request.create_request {
            let watch = Watch::new(&create, shared.next_watch_number(), self.progress_requests);
            self.weight += watch.weight();
            self.requested.push_back(watch);
        }
        if let Some(watch) = request.cancel_request.and_then(|cancel| self.by_id.get_mut(&cancel.watch_id)) {
            watch.is_cancelled = true;
        }
        self.progress_requests += u64::from(request.progress_request.is_some());
    }

    /// `None` if the response does not fit the requests.
    pub fn response(&mut self, response: WatchResponse, out: &mut Reporter) -> Option<()> {
        let (id, header) = (response.watch_id, response.header.as_ref()?);
        if response.created {
            let mut watch = self.requested.pop_front()?;
            // Events of an earlier watch with this id may still be on their way.
            let may_reuse_id = watch.has_chosen_id && Some(id) <= self.highest_ended;
            if response.canceled || may_reuse_id || watch.start < 0 {
                self.weight -= watch.weight();
                out.skip("etcd watches that are refused or not followed");
                return Some(());
            }
            self.end(id, None, out);
            watch.begin(header, out);
            self.by_id.insert(id, watch);
        } else if response.canceled || response.compact_revision != 0 {
            self.highest_ended = self.highest_ended.max(Some(id));
            self.end(id, Some((header, response.compact_revision)), out);
        } else if id == ALL_WATCHES && response.events.is_empty() {
            self.notify_all(header, out);
        } else if let Some(watch) = self.by_id.get_mut(&id) {
            self.weight -= watch.weight();
            let advanced = watch.advance(header, &response.events, response.fragment, out);
            self.weight += watch.weight();
            advanced?;
        } else {
            out.skip("etcd notices for a watch that is not followed");
        }
        Some(())
    }

    /// The stream has ended.
    pub fn end_all(self, out: &mut Reporter) {
        for watch in self.by_id.into_values() {
            watch.end(None, out);
        }
    }

    fn end(&mut self, id: i64, reply: Option<(&Header, i64)>, out: &mut Reporter) {
        if let Some(watch) = self.by_id.remove(&id) {
            self.weight -= watch.weight();
            watch.end(reply, out);
        }
    }

    fn notify_all(&mut self, header: &Header, out: &mut Reporter) {
        self.progress_notices += 1;
        if self.by_id.len() > MAX_FACTS {
            out.skip("etcd progress notices for too many watches");
        }
        for watch in self.by_id.values_mut().take(MAX_FACTS) {
            if !watch.is_cancelled && watch.is_covered_by(self.progress_notices, header.revision) {
                watch.progress(header, out);
            }
        }
    }
}
