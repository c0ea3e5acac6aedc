//! Cuts violations down to their evidence, on a thread of its own, and then reports them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use prometheus::IntCounter;
use telltale_engine::{RawViolation, ShrinkBudget};

use crate::duty::Duty;
use crate::outbox::Outbox;
use crate::spans::{Spans, trace_id_of};
use crate::threads;

const MAX_WAITING: usize = 32;
/// After cutting for some time, it rests this many times as long. Evidence is partial meanwhile.
const REST: u32 = 20;
/// So a second of cutting needs no rest.
const REST_OWED_AT_MOST: Duration = Duration::from_secs(REST as u64);
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

pub struct Cases {
    queue: SyncSender<(Duty, Box<RawViolation>)>,
    thread: JoinHandle<()>,
    outbox: Arc<Outbox>,
    /// If spans are sent.
    without_span: Option<IntCounter>,
}

impl Cases {
    pub fn start(outbox: Arc<Outbox>, spans: Option<Spans>) -> Result<Cases> {
        let (queue, waiting) = sync_channel(MAX_WAITING);
        let (without_span, reported) = (spans.as_ref().map(|spans| spans.throttled.clone()), outbox.clone());
        let thread = threads::spawn("evidence", move || close_all(&waiting, &reported, spans))?;
        Ok(Cases { queue, thread, outbox, without_span })
    }

    /// Every violation is counted. One that is `worth_a_sample` gets evidence, which is partial if there is no room to wait.
    pub fn file(&self, duty: &Duty, case: Box<RawViolation>, worth_a_sample: bool) {
        if worth_a_sample {
            self.outbox.await_violation(&duty.id);
            let Err(refused) = self.queue.try_send((duty.clone(), case)) else { return };
            let (TrySendError::Full((_, case)) | TrySendError::Disconnected((_, case))) = refused;
            self.outbox.add_violation(&duty.id, duty.mode, Some(case.shrink(&mut { ShrinkBudget::NONE }).sample()));
        } else {
            self.outbox.add_violation(&duty.id, duty.mode, None);
        }
        self.without_span.iter().for_each(IntCounter::inc);
    }

    /// Gives the thread, which ends once the last violations are reported and their spans sent.
    pub fn finish(self) -> JoinHandle<()> {
        self.thread
    }
}

fn close_all(waiting: &Receiver<(Duty, Box<RawViolation>)>, outbox: &Outbox, mut spans: Option<Spans>) {
    let mut rested_at = Instant::now();
    for (duty, case) in waiting {
        let began = Instant::now();
        let mut effort =
            if rested_at < began + REST_OWED_AT_MOST { ShrinkBudget::PER_VIOLATION } else { ShrinkBudget::NONE };
        let bare = case.violation.clone();
        let violation = catch_unwind(AssertUnwindSafe(|| case.shrink(&mut effort))).unwrap_or(bare);
        rested_at = rested_at.max(began) + began.elapsed() * REST;
        let mut sample = violation.sample();
        let span_trace = spans.as_mut().and_then(|spans| spans.emit(&duty, &violation, &sample));
        sample.trace_id = span_trace.or_else(|| trace_id_of(&violation.event));
        outbox.add_violation(&duty.id, duty.mode, Some(sample));
    }
    spans.iter().for_each(|spans| spans.flush(FLUSH_PATIENCE));
}
