//! One checker's events from all its pods, in one order.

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
const PATIENCE: Duration = Duration::from_secs(5);
/// A sidecar outlives its application, whose last operations may never have been reported.
const LAST_BREATH: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct Progress {
    /// It has reported this far, or done nothing before it.
    through: Time,
    /// The connection that feeds this checker, and since when it has.
    feed: Option<(u64, Time)>,
    /// What it did between then and its listing has been taken as lost.
    started: Time,
    /// Its reports after this vouch for nothing.
    leaving_since: Option<Time>,
}

#[derive(Debug)]
pub struct Merge {
    pub buffer: ReorderBuffer,
    max_delay: Duration,
    skew: Duration,
    pods: BTreeMap<Arc<str>, Progress>,
    /// Until it has been told who the pods are, it has not heard from all of them.
    has_list: bool,
    arrivals: u64,
    config: MonitorConfig,
}

impl Merge {
    pub fn new(checker: &Checker, shard: Shard, percent: u8, now: Time) -> Merge {
        let (max_delay, skew) =
            (checker.timing.max_delay, checker.timing.clock_skew.unwrap_or(Timing::LIVE_CLOCK_SKEW));
        let mut buffer = ReorderBuffer::new(now - max_delay - skew, now, "".into());
        buffer.set_heard_until(Time::MIN);
        let config = MonitorConfig { live: true, skew, shard, canary: (percent < 100).then_some(percent) };
        Merge { buffer, max_delay, skew, pods: BTreeMap::new(), has_list: false, arrivals: 0, config }
    }

    pub fn load(&mut self, id: CheckerId, checker: Arc<Checker>, now: Time, sink: &mut dyn Sink) {
        self.buffer.join(id, checker, self.config, now, sink);
    }

    /// Gives how many pods have gone, each of which is a gap.
    pub fn set_members(&mut self, members: &[Member], now: Time, sink: &mut dyn Sink) -> usize {
        let mut known = std::mem::take(&mut self.pods);
        self.has_list = true;
        for member in members {
            let mut pod = known.remove(&member.uid).or_else(|| self.pods.remove(&member.uid)).unwrap_or_else(|| {
                // It was running before it was listed.
                let started = member.started.map_or(now, |started| started.min(now));
                self.lose(LostInterval { since: started, until: now, gap: Gap::Join }, sink);
                Progress { through: now, feed: None, started, leaving_since: None }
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
            self.lose(LostInterval { since: gone.through.min(now) - LAST_BREATH, until: now, gap: Gap::Crash }, sink);
        }
        known.len()
    }

    /// Call it before each batch. `feed` tells one unbroken run of batches from another, and this one has all that came
    /// after `since`. Gives nothing if the pod is no member, and otherwise whether there was a gap.
    pub fn attach(&mut self, uid: &str, feed: (u64, Time), since: Time, sink: &mut dyn Sink) -> Option<bool> {
        let pod = self.pods.get_mut(uid)?;
        let earlier = pod.feed.replace(feed);
        if earlier == Some(feed) {
            return Some(false);
        }
        // Word of a crash may be among what a broken feed lost.
        let gap = if earlier.is_some() { Gap::Crash } else { Gap::Join };
        let lost = LostInterval { since: pod.through.min(since), until: since, gap };
        pod.through = since;
        self.lose(lost, sink);
        Some(true)
    }

    /// Returns whether the event is late.
    pub fn push(&mut self, event: Arc<Event>, sink: &mut dyn Sink) -> bool {
        let position = self.next_position(event.end);
        self.buffer.push(event, position, sink)
    }

    pub fn lose(&mut self, LostInterval { since, until, gap }: LostInterval, sink: &mut dyn Sink) {
        let until = self.next_position(until + self.skew);
        self.buffer.lose(Position::before(since - self.max_delay - self.skew), until, gap, sink);
    }

    pub fn reach(&mut self, uid: &str, through: Time) {
        self.pods.get_mut(uid).into_iter().for_each(|pod| pod.through = pod.through.max(through));
    }

    /// The list of members holds until `listed_until`.
    pub fn advance(&mut self, now: Time, listed_until: Time, sink: &mut dyn Sink) {
        let settled = |time: Time| time - self.max_delay - self.skew;
        let reported = self.pods.values().map(|pod| pod.through).fold(now, Time::min);
        let listed_until = if self.has_list { listed_until } else { Time::MIN };
        let vouched =
            self.pods.values().filter_map(|pod| pod.leaving_since).fold(reported.min(listed_until), Time::min);
        self.buffer.present = self.buffer.present.max(now);
        self.buffer.set_heard_until(settled(vouched));
        // In two steps, so that all that was heard is judged as such.
        self.buffer.release(settled(vouched), sink);
        self.buffer.release(settled(reported.max(now - PATIENCE)), sink);
    }

    fn next_position(&mut self, time: Time) -> Position {
        self.arrivals += 1;
        Position::of(time, self.arrivals)
    }
}
