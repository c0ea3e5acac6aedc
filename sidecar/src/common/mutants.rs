//! Tries mutants of the checkers' excerpts, on a thread of its own, and reports how many were caught.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use telltale_engine::Excerpt;
use telltale_protocol::Activity;

use super::report_buffer::ReportBuffer;
use super::threads;

/// Excerpts are samples, so one that finds no room is passed over. The limit for each checker leaves room for all.
const MAX_QUEUED_BYTES: usize = 2 << 20;
const MAX_QUEUED_PER_CHECKER: usize = 4;
/// The thread rests this many times as long as it has worked, which limits it to a twentieth of a core.
const REST_FACTOR: u32 = 20;

pub struct MutantWorker {
    queue: Sender<(String, Excerpt)>,
    queued: Arc<Mutex<Queued>>,
}

#[derive(Default)]
struct Queued {
    bytes: usize,
    by_assignment: BTreeMap<String, usize>,
}

impl MutantWorker {
    pub fn start(reports: Arc<ReportBuffer>) -> Result<MutantWorker> {
        let (queue, excerpts) = channel();
        let queued = Arc::<Mutex<Queued>>::default();
        let shared = queued.clone();
        threads::spawn("mutants", move || try_all(&excerpts, &shared, &reports))?;
        Ok(MutantWorker { queue, queued })
    }

    pub fn submit(&self, assignment: &str, excerpt: Excerpt) {
        if self.queued.lock().add(assignment, excerpt.weight()) {
            drop(self.queue.send((assignment.into(), excerpt)));
        }
    }
}

impl Queued {
    /// Returns whether there was room.
    fn add(&mut self, assignment: &str, bytes: usize) -> bool {
        let own = self.by_assignment.get(assignment).copied().unwrap_or_default();
        let has_room = own < MAX_QUEUED_PER_CHECKER && self.bytes + bytes <= MAX_QUEUED_BYTES;
        if has_room {
            self.by_assignment.insert(assignment.into(), own + 1);
            self.bytes += bytes;
        }
        has_room
    }

    fn remove(&mut self, assignment: String, bytes: usize) {
        self.bytes -= bytes;
        if let Some(own @ 2..) = self.by_assignment.remove(&assignment) {
            self.by_assignment.insert(assignment, own - 1);
        }
    }
}

fn try_all(excerpts: &Receiver<(String, Excerpt)>, queued: &Mutex<Queued>, reports: &ReportBuffer) {
    for (assignment, excerpt) in excerpts {
        let began = Instant::now();
        let score = catch_unwind(AssertUnwindSafe(|| excerpt.try_mutants())).unwrap_or_default();
        let activity = Activity { mutants_tried: score.tried, mutants_caught: score.caught, ..Activity::default() };
        reports.add_activity(&assignment, activity);
        queued.lock().remove(assignment, excerpt.weight());
        std::thread::sleep(began.elapsed() * REST_FACTOR);
    }
}
