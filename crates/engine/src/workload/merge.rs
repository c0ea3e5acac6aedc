//! Merges one checker's events from all its pods into one order, and tracks how far each pod has reported.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::position::Position;
use telltale_core::shard::{Member, Shard};
use telltale_core::time::Time;
use telltale_lang::checker::{Checker, Timing};

use crate::monitor::MonitorConfig;
use crate::report::{CheckerId, Sink};
use crate::stream::ReorderBuffer;

/// How long the others' events wait for a pod that is behind.
const MAX_POD_LAG: Duration = Duration::from_secs(5);
/// How far back a departed pod's gap reaches. A sidecar outlives its application, whose last operations may never have
/// been reported.
const EXIT_LOSS_WINDOW: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct PodProgress {
    /// The pod has reported all its events up to this time.
    through: Time,
    /// The connection that carries this checker's events, and since when it has.
    stream: Option<(u64, Time)>,
    /// When the pod started. Its events from then until it was listed are treated as lost.
    started: Time,
    /// When the pod began to terminate. Its later reports do not show that the stream is complete.
    leaving_since: Option<Time>,
}

#[derive(Debug)]
pub struct Merge {
    pub buffer: ReorderBuffer,
    max_delay: Duration,
    skew: Duration,
    pods: BTreeMap<Arc<str>, PodProgress>,
    /// Whether the members have been listed. Until then, the stream is never complete.
    has_list: bool,
    arrivals: u64,
    config: MonitorConfig,
}

impl Merge {
    pub fn new(checker: &Checker, shard: Shard, percent: u8, now: Time) -> Merge {
        let max_delay = checker.timing.max_delay;
        let skew = checker.timing.clock_skew.unwrap_or(Timing::LIVE_CLOCK_SKEW);
        let mut buffer = ReorderBuffer::new(now - max_delay - skew, now, "".into());
        buffer.set_reported_until(Time::MIN);
        let config = MonitorConfig { live: true, skew, shard, canary: (percent < 100).then_some(percent) };
        Merge { buffer, max_delay, skew, pods: BTreeMap::new(), has_list: false, arrivals: 0, config }
    }

    pub fn load(&mut self, id: CheckerId, checker: Arc<Checker>, now: Time, sink: &mut dyn Sink) {
        self.buffer.join(id, checker, self.config, now, sink);
    }

    /// Sets the pods whose events the checker must see. Returns how many have gone, each of which is a gap.
    pub fn set_members(&mut self, members: &[Member], now: Time, sink: &mut dyn Sink) -> usize {
        let mut known = std::mem::take(&mut self.pods);
        self.has_list = true;
        for member in members {
            let mut pod = known.remove(&member.uid).or_else(|| self.pods.remove(&member.uid)).unwrap_or_else(|| {
                // The pod was running before it was listed.
                let started = member.started.map_or(now, |started| started.min(now));
                self.lose(LostInterval { since: started, until: now, gap: Gap::Join }, sink);
                PodProgress { through: now, stream: None, started, leaving_since: None }
            });
            // A pod can be listed before it is known when it started.
            if let Some(started) = member.started.filter(|started| *started < pod.started) {
                self.lose(LostInterval { since: started, until: pod.started, gap: Gap::Join }, sink);
                pod.started = started;
            }
            pod.leaving_since = member.leaving.then(|| pod.leaving_since.unwrap_or(now));
            self.pods.insert(member.uid.clone(), pod);
        }
        for gone in known.values() {
            self.lose(
                LostInterval { since: gone.through.min(now) - EXIT_LOSS_WINDOW, until: now, gap: Gap::Crash },
                sink,
            );
        }
        known.len()
    }

    /// Call this before each batch. `stream` identifies an unbroken run of batches, which has every event after
    /// `since`. Returns whether there was a gap, or `None` if the pod is not a member.
    pub fn attach(&mut self, uid: &str, stream: (u64, Time), since: Time, sink: &mut dyn Sink) -> Option<bool> {
        let pod = self.pods.get_mut(uid)?;
        let earlier = pod.stream.replace(stream);
        if earlier == Some(stream) {
            return Some(false);
        }
        // A broken stream may have lost the report of a crash.
        let gap = if earlier.is_some() { Gap::Crash } else { Gap::Join };
        let lost = LostInterval { since: pod.through.min(since), until: since, gap };
        pod.through = since;
        self.lose(lost, sink);
        Some(true)
    }

    /// Returns whether the event is late.
    pub fn push(&mut self, event: Arc<Event>, sink: &mut dyn Sink) -> bool {
        let position = self.next_position(event.latest_end());
        self.buffer.push(event, position, sink)
    }

    pub fn lose(&mut self, LostInterval { since, until, gap }: LostInterval, sink: &mut dyn Sink) {
        let until = self.next_position(until + self.skew);
        self.buffer.lose(Position::before(since - self.max_delay - self.skew), until, gap, sink);
    }

    pub fn set_reported_through(&mut self, uid: &str, through: Time) {
        if let Some(pod) = self.pods.get_mut(uid) {
            pod.through = pod.through.max(through);
        }
    }

    /// Moves the watermark as far as the pods' reports allow. The list of members is valid until `listed_until`.
    pub fn advance(&mut self, now: Time, listed_until: Time, sink: &mut dyn Sink) {
        let watermark_at = |time: Time| time - self.max_delay - self.skew;
        let reported = self.pods.values().map(|pod| pod.through).fold(now, Time::min);
        let listed_until = if self.has_list { listed_until } else { Time::MIN };
        let complete =
            self.pods.values().filter_map(|pod| pod.leaving_since).fold(reported.min(listed_until), Time::min);
        self.buffer.present = self.buffer.present.max(now);
        self.buffer.set_reported_until(watermark_at(complete));
        // Release the complete part first, so that its failures count as violations.
        self.buffer.release(watermark_at(complete), sink);
        self.buffer.release(watermark_at(reported.max(now - MAX_POD_LAG)), sink);
    }

    fn next_position(&mut self, time: Time) -> Position {
        self.arrivals += 1;
        Position::of(time, self.arrivals)
    }
}
