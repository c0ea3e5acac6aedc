//! Merges one checker's events from all its pods into one order, and tracks how far each pod has reported.
//!
//! Every time here is by the shard's clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use telltale_core::event::{Event, RESERVED_PREFIX};
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::position::Position;
use telltale_core::shard::{Member, Shard};
use telltale_core::time::Time;
use telltale_lang::checker::{Checker, Timing};

use super::clock::{Offset, SkewWindow};
use crate::monitor::MonitorConfig;
use crate::report::{CheckerId, Sink};
use crate::stream::ReorderBuffer;
use crate::vouched::Vouched;

/// How long the others' events wait for a pod that is behind. Failed checks go on waiting for it after that.
const MAX_POD_LAG: Duration = Duration::from_secs(15);
/// How far back a vanished pod's gap reaches. A sidecar outlives its application, whose last operations may never have
/// been reported.
const EXIT_LOSS_WINDOW: Duration = Duration::from_secs(5);
/// A pod that did not exist when the list was made runs no application this soon after.
const SHORTEST_POD_START: Duration = Duration::from_secs(1);
/// A pod that is listed as pending may have been running for this long, since its kubelet reports late.
const LONGEST_UNSEEN_START: Duration = Duration::from_secs(5);

/// A workload's pods, as the operator lists them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Membership<'a> {
    pub running: &'a [Member],
    /// Whether there are more, which have not been seen to start.
    pub has_pending: bool,
    /// The UIDs of recent pods whose containers all exited with status 0.
    pub succeeded: &'a [Arc<str>],
}

/// What a pod's latest batch said.
#[derive(Clone, Copy, Debug)]
pub struct PodProgress {
    /// The pod has sent all the events that it had received by this time.
    pub through: Time,
    pub vouched: Vouched,
    pub clock_error: Offset,
    /// The application has closed its connections, and all its events have been sent.
    pub has_ended: bool,
}

#[derive(Debug)]
struct Pod {
    progress: PodProgress,
    /// The connection that carries this checker's events, and since when it has.
    stream: Option<(u64, Time)>,
    is_leaving: bool,
}

impl Pod {
    /// A sender that does not vouch may have been killed in an operation that it never announced.
    fn has_reported_everything(&self) -> bool {
        self.progress.has_ended && self.progress.vouched.by_all
    }

    /// In a pod that stays, a sidecar that has ended is started again.
    fn is_awaited(&self) -> bool {
        !(self.is_leaving && self.has_reported_everything())
    }
}

#[derive(Debug)]
pub struct Merge {
    pub buffer: ReorderBuffer,
    timing: Timing,
    skew: SkewWindow,
    pods: BTreeMap<Arc<str>, Pod>,
    /// Whether the members have been listed. Until then, the stream is never complete.
    has_list: bool,
    has_pending: bool,
    /// How far all pods had reported at the last advance, counting those that were not listed yet.
    reported: Time,
    arrivals: u64,
    config: MonitorConfig,
}

impl Merge {
    pub fn new(checker: &Checker, shard: Shard, percent: u8, now: Time) -> Merge {
        let timing = checker.timing;
        let skew = timing.clock_skew.unwrap_or(Timing::LIVE_CLOCK_SKEW);
        let mut buffer = ReorderBuffer::new(now - timing.max_delay - skew, now, "".into());
        buffer.set_vouched(Vouched { until: Time::MIN, by_all: false });
        Merge {
            buffer,
            timing,
            skew: SkewWindow::new(skew),
            pods: BTreeMap::new(),
            has_list: false,
            has_pending: false,
            reported: now,
            arrivals: 0,
            config: MonitorConfig { live: true, skew, shard, canary: (percent < 100).then_some(percent) },
        }
    }

    pub fn load(&mut self, id: CheckerId, checker: Arc<Checker>, now: Time, sink: &mut dyn Sink) {
        self.buffer.join(id, checker, self.config, now, sink);
    }

    /// Sets the pods whose events the checker must see. Returns whether any has vanished, which is a gap.
    pub fn set_members(&mut self, members: Membership, now: Time, sink: &mut dyn Sink) -> bool {
        let mut gone = std::mem::take(&mut self.pods);
        self.has_list = true;
        self.has_pending = members.has_pending;
        for member in members.running {
            let known = gone.remove(&member.uid).or_else(|| self.pods.remove(&member.uid));
            let mut pod = known.unwrap_or_else(|| self.new_pod());
            // A pod can be listed before it is known when it started.
            if let Some(started) = member.started.filter(|_| pod.stream.is_none()) {
                pod.progress.through = pod.progress.through.min(started);
            }
            pod.is_leaving = member.leaving;
            self.pods.insert(member.uid.clone(), pod);
        }
        gone.retain(|uid, pod| {
            !(pod.has_reported_everything() || pod.progress.has_ended && members.succeeded.contains(uid))
        });
        for Pod { progress, .. } in gone.values() {
            let since = progress.through.min(progress.vouched.until).min(now) - EXIT_LOSS_WINDOW;
            self.lose(LostInterval { since, until: now, gap: Gap::Crash }, sink);
        }
        !gone.is_empty()
    }

    fn new_pod(&self) -> Pod {
        let clock_error = Offset::default();
        let progress = PodProgress { through: self.reported, vouched: Vouched::FULLY, clock_error, has_ended: false };
        Pod { progress, stream: None, is_leaving: false }
    }

    /// Call this before each batch. `stream` identifies an unbroken run of batches, which has every event after `since`,
    /// or else all of the pod's. Returns whether there was a gap, or `None` if the pod is not a member.
    pub fn attach(&mut self, uid: &str, stream: (u64, Time), since: Option<Time>, sink: &mut dyn Sink) -> Option<bool> {
        let pod = self.pods.get_mut(uid)?;
        let earlier = pod.stream.replace(stream);
        let Some(since) = since.filter(|_| earlier != Some(stream)) else { return Some(false) };
        // A broken stream may have lost the report of a crash.
        let gap = if earlier.is_some() { Gap::Crash } else { Gap::Join };
        let PodProgress { through, vouched, .. } = pod.progress;
        pod.progress.through = since;
        self.lose(LostInterval { since: through.min(vouched.until).min(since), until: since, gap }, sink);
        Some(true)
    }

    /// Returns whether the event is late.
    pub fn push(&mut self, mut event: Arc<Event>, sink: &mut dyn Sink) -> bool {
        // Arrival orders an event that has no time only among those of its own pod.
        let has_other_pods = self.pods.len() > 1 || self.has_pending;
        if has_other_pods && !event.provenance.timed && !event.op.starts_with(RESERVED_PREFIX) {
            Arc::make_mut(&mut event).provenance.unordered = true;
        }
        let position = self.next_position(event.latest_end());
        self.buffer.push(event, position, sink)
    }

    pub fn lose(&mut self, LostInterval { since, until, gap }: LostInterval, sink: &mut dyn Sink) {
        let until = self.next_position(until + self.config.skew);
        self.buffer.lose(Position::before(self.watermark_at(since)), until, gap, sink);
    }

    /// Call this after a batch's events and losses are in, since verdicts up to there may then be final.
    pub fn set_progress(&mut self, uid: &str, progress: PodProgress) {
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.progress = PodProgress { through: progress.through.max(pod.progress.through), ..progress };
        }
    }

    /// A pod's clock was set by `step`, so its times around `now` may be that much further off.
    pub fn allow_for_step(&mut self, step: Duration, now: Time) {
        self.skew.need(self.clock_spread() + step, now);
    }

    /// Moves the watermark as far as the pods' reports allow. The list of members was last current at `listed_at`.
    pub fn advance(&mut self, now: Time, listed_at: Time, sink: &mut dyn Sink) {
        let listed_until = match (self.has_list, self.has_pending) {
            (false, _) => Time::MIN,
            (true, true) => listed_at - LONGEST_UNSEEN_START,
            (true, false) => listed_at + SHORTEST_POD_START,
        };
        let awaited = || self.pods.values().filter(|pod| pod.is_awaited()).map(|pod| pod.progress);
        let reported = awaited().map(|pod| pod.through).fold(now.min(listed_until), Time::min);
        let by_senders = awaited().map(|pod| pod.vouched).fold(Vouched::FULLY, Vouched::and);
        let horizon = by_senders.horizon(reported - self.timing.max_delay, self.timing.max_duration);
        self.reported = reported;
        self.update_skew(now, horizon);
        self.buffer.present = self.buffer.present.max(now);
        self.buffer.set_vouched(Vouched { until: horizon, ..by_senders });
        self.buffer.release(self.watermark_at(reported.max(now - MAX_POD_LAG)), sink);
    }

    fn update_skew(&mut self, now: Time, horizon: Time) {
        self.skew.need(self.clock_spread(), now);
        self.skew.forget_before(horizon - self.timing.max_duration);
        if self.config.skew != self.skew.get() {
            self.config.skew = self.skew.get();
            self.buffer.set_skew(self.config.skew);
        }
    }

    fn clock_spread(&self) -> Duration {
        Offset::spread(self.pods.values().map(|pod| pod.progress.clock_error))
    }

    fn watermark_at(&self, time: Time) -> Time {
        time - self.timing.max_delay - self.config.skew
    }

    fn next_position(&mut self, time: Time) -> Position {
        self.arrivals += 1;
        Position::of(time, self.arrivals)
    }
}
