//! The frames that wait for one connection to the sidecar. A vouch never passes an announcement or a gap.

use std::collections::{BTreeMap, BTreeSet};

use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::spec::Outcome;
use telltale_core::time::Time;

use crate::capture::Sink;
use crate::frames::{self, Loss, Notice, Role};

const MAX_QUEUED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Feed {
    /// What happens on other ports is not sent.
    pub ports: BTreeSet<u16>,
    queued: Vec<u8>,
    /// How much of `queued` the socket has taken.
    written: usize,
    /// The announcements since the last vouch, by id. Most operations end before the next, and then take one frame.
    unsent: BTreeMap<i64, (u16, Box<Event>)>,
    gaps: BTreeMap<(u16, Loss), Option<LostInterval>>,
}

impl Feed {
    /// Until there is room again, events are dropped as a gap, and nothing else is added.
    pub fn is_full(&self) -> bool {
        self.unwritten().len() > MAX_QUEUED_BYTES
    }

    pub fn notify(&mut self, notice: &Notice) {
        frames::put_json(&mut self.queued, notice);
    }

    pub fn repeat(&mut self, port: u16, started: &Event) {
        if self.ports.contains(&port) {
            self.put(port, Role::Repeat, started);
        }
    }

    /// Adds all that is held back, and then the vouch.
    pub fn vouch(&mut self, time: Time) {
        for (port, started) in std::mem::take(&mut self.unsent).into_values() {
            self.put(port, Role::Plain, &started);
        }
        for ((port, cause), lost) in std::mem::take(&mut self.gaps) {
            lost.into_iter().for_each(|lost| self.notify(&Notice::Gap { port, lost, cause }));
        }
        self.notify(&Notice::Vouch(time));
    }

    pub fn unwritten(&self) -> &[u8] {
        &self.queued[self.written..]
    }

    pub fn mark_written(&mut self, bytes: usize) {
        self.written += bytes;
        if self.written >= self.unwritten().len() {
            self.queued.drain(..std::mem::take(&mut self.written));
        }
    }

    fn put(&mut self, port: u16, role: Role, event: &Event) {
        if !frames::put_event(&mut self.queued, port, role, event) {
            self.lose(port, event, Loss::Unsupported);
        }
    }

    fn lose(&mut self, port: u16, event: &Event, cause: Loss) {
        // Even one that has a reply may yet take effect, as after HTTP's 504.
        self.gap(port, LostInterval { since: event.start, until: event.end, gap: Gap::Crash }, cause);
    }
}

impl Sink for Feed {
    fn event(&mut self, port: u16, event: Box<Event>) {
        let id = event.id.as_whole().and_then(|id| i64::try_from(id).ok());
        if let Some(id) = id.filter(|_| event.outcome == Outcome::Started) {
            self.unsent.extend(self.ports.contains(&port).then_some((id, (port, event))));
            return;
        }
        let was_unsent = id.and_then(|id| self.unsent.remove(&id)).is_some();
        if self.is_full() {
            self.lose(port, &event, Loss::QueueFull);
        } else if self.ports.contains(&port) {
            self.put(port, if was_unsent { Role::Whole } else { Role::Plain }, &event);
        }
    }

    fn gap(&mut self, port: u16, lost: LostInterval, cause: Loss) {
        if self.ports.contains(&port) {
            lost.merge_into(self.gaps.entry((port, cause)).or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use telltale_core::value::Value;

    use super::*;
    use crate::frames::Frame;

    fn event(id: i64, outcome: Outcome, bytes: usize) -> Box<Event> {
        let mut event = Box::new(Event::synthetic("put", "s".into(), "".into(), Time(id)));
        (event.id, event.outcome, event.args) = (Value::Int(id), outcome, Value::from(&*"x".repeat(bytes)).into());
        event
    }

    fn sent(feed: &mut Feed) -> Vec<String> {
        let mut bytes = feed.unwritten();
        let brief = |frame| match Frame::read(frame).unwrap() {
            Frame::Event { role, event, .. } => format!("{} {} {role:?}", event.start.0, event.outcome.as_str()),
            Frame::Notice(Notice::Gap { lost, cause, .. }) => {
                format!("{cause:?} {:?} {}..{}", lost.gap, lost.since.0, lost.until.0)
            }
            Frame::Notice(other) => format!("{other:?}"),
        };
        let frames = std::iter::from_fn(|| frames::split(&mut bytes)).map(brief).collect();
        feed.mark_written(feed.unwritten().len());
        frames
    }

    #[test]
    fn each_operation_is_announced_before_the_next_vouch() {
        let mut feed = Feed { ports: [1].into(), ..Feed::default() };
        for (port, id, outcome) in
            [(1, 1, Outcome::Started), (1, 2, Outcome::Started), (9, 3, Outcome::Started), (1, 1, Outcome::Ok)]
        {
            feed.event(port, event(id, outcome, 0));
        }
        feed.vouch(Time(5));
        feed.event(1, event(2, Outcome::Ok, 0));
        feed.event(9, event(3, Outcome::Ok, 0));
        assert_eq!(sent(&mut feed), ["1 ok Whole", "2 started Plain", "Vouch(Time(5))", "2 ok Plain"]);
    }

    #[test]
    fn what_finds_no_room_is_a_gap_before_the_next_vouch() {
        let mut feed = Feed { ports: [1].into(), ..Feed::default() };
        feed.event(1, event(1, Outcome::Ok, frames::MAX_FRAME_BYTES));
        while !feed.is_full() {
            feed.event(1, event(2, Outcome::Ok, 1 << 20));
        }
        for (id, outcome) in [(3, Outcome::Ok), (4, Outcome::Started), (5, Outcome::Unknown)] {
            feed.event(1, event(id, outcome, 0));
        }
        assert_eq!(sent(&mut feed), ["2 ok Plain"; 4]);
        feed.vouch(Time(9));
        let expected = ["4 started Plain", "Unsupported Crash 1..1", "QueueFull Crash 3..5", "Vouch(Time(9))"];
        assert_eq!(sent(&mut feed), expected);
    }
}
