//! Tells the operator which rules and operations a pod's events reach, and when they stop coming.

use std::collections::BTreeMap;
use std::time::Duration;

use telltale_core::event::RESERVED_PREFIX;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_engine::OpCounts;
use telltale_protocol::{Activity, Traffic};

use crate::common::loaded_checker::LoadedChecker;
use crate::common::report_buffer::ReportBuffer;

/// With fewer events for a checker, a pod does not count as sending them.
const MIN_EVENTS: u64 = 20;
const MIN_SILENCE: Duration = Duration::from_secs(60);
/// A pod has stopped when its silence is this many times its longest so far.
const SILENCE_FACTOR: u32 = 3;
const SILENCE_REVIEW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ActivityTracker {
    /// By assignment.
    arrivals: BTreeMap<String, Arrivals>,
    reported: BTreeMap<String, Traffic>,
    next_review: Time,
}

struct Arrivals {
    events: u64,
    /// Before the first event, when the checker was assigned.
    last_at: Time,
    longest_silence: Duration,
}

impl ActivityTracker {
    pub fn assign<'a>(&mut self, checkers: impl Iterator<Item = &'a LoadedChecker>, now: Time) {
        let mut known = std::mem::take(&mut self.arrivals);
        for LoadedChecker { id, .. } in checkers {
            let none = Arrivals { events: 0, last_at: now, longest_silence: Duration::ZERO };
            self.arrivals.insert(id.clone(), known.remove(id).unwrap_or(none));
        }
    }

    /// `events` are those that `checkers` were given since the last call.
    pub fn add<'a>(
        &mut self,
        events: &OpCounts,
        checkers: impl Iterator<Item = &'a LoadedChecker>,
        now: Time,
        reports: &ReportBuffer,
    ) {
        if events.is_empty() {
            return;
        }
        for loaded in checkers {
            let activity = activity_of(loaded, events);
            if let Some((reached, arrivals)) = activity.rules.iter().max().zip(self.arrivals.get_mut(&loaded.id)) {
                arrivals.add(*reached, now);
            }
            if activity != Activity::default() {
                reports.add_activity(&loaded.id, activity);
            }
        }
    }

    pub fn report_traffic(&mut self, now: Time, reports: &ReportBuffer) {
        if now < self.next_review && self.next_review <= now + SILENCE_REVIEW {
            return;
        }
        self.next_review = now + SILENCE_REVIEW;
        let traffic = self.arrivals.iter().filter_map(|(id, arrivals)| Some((id.clone(), arrivals.traffic(now)?)));
        let traffic = traffic.collect();
        if traffic != self.reported {
            self.reported = traffic;
            reports.update_loaded(|loaded| loaded.traffic.clone_from(&self.reported));
        }
    }
}

impl Arrivals {
    fn silence_limit(&self) -> Duration {
        MIN_SILENCE.max(self.longest_silence.saturating_mul(SILENCE_FACTOR))
    }

    /// A silence is capped, so that one outage teaches little.
    fn add(&mut self, events: u64, now: Time) {
        self.longest_silence = self.longest_silence.max(now.since(self.last_at).min(self.silence_limit()));
        self.events += events;
        self.last_at = now;
    }

    fn traffic(&self, now: Time) -> Option<Traffic> {
        match (self.events >= MIN_EVENTS, now.since(self.last_at) > self.silence_limit()) {
            (true, false) => Some(Traffic::Flowing),
            (true, true) => Some(Traffic::Stopped),
            (false, true) => Some(Traffic::Unused),
            (false, false) => None,
        }
    }
}

/// `rules` is empty if no event reached any. Only a checker with state can be misled by an event that it passes over.
fn activity_of(LoadedChecker { checker, holds, .. }: &LoadedChecker, events: &OpCounts) -> Activity {
    let rules = Some(events.by_rule(checker)).filter(|rules| rules.iter().any(|count| *count > 0));
    let mut activity = Activity { rules: rules.unwrap_or_default(), ..Activity::default() };
    for (op, outcome, count) in events.by_op(checker) {
        let matters = checker.has_state() || checker.rules.iter().any(|rule| rule.accepts_op(op));
        if matters && !holds.familiar_ops.contains(op) && !op.starts_with(RESERVED_PREFIX) {
            *activity.operations.entry(op.into()).or_default() += if outcome == Outcome::Started { 0 } else { count };
        }
    }
    activity
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value as Json, json};
    use telltale_core::event::decode;
    use telltale_core::sequence::SenderId;
    use telltale_engine::Stream;
    use telltale_protocol::Holds;

    use super::*;
    use crate::common::registry::CheckerRegistry;
    use crate::pod::bundle_file;

    fn loaded(rules: Json) -> LoadedChecker {
        let spec =
            json!({"workload": {"selector": {"matchLabels": {"a": "b"}}}, "checkers": [{"name": "c", "rules": rules}]});
        let bundle = json!({
            "apiVersion": "telltale.dev/v1alpha1", "kind": "CheckerBundle", "metadata": {"name": "b"}, "spec": spec,
        });
        bundle_file::compile(bundle.to_string().as_bytes()).unwrap().remove(0)
    }

    fn counted(events: &[Json]) -> OpCounts {
        let mut stream = Stream::new("pod", 1 << 20);
        let mut registry = CheckerRegistry::start(Arc::default(), Arc::default(), None).unwrap();
        for event in events {
            stream.push(SenderId(0), decode(event.to_string().as_bytes()).unwrap(), Time(0), &mut registry);
        }
        stream.take_op_counts()
    }

    #[test]
    fn an_event_reaches_a_rule_once_whatever_its_if_and_its_each() {
        let events = counted(&[
            json!({"op": "get", "args": {"keys": [1, 2, 3]}, "session": "s", "seq": 1}),
            json!({"op": "get", "args": {"keys": [1, 2, 3]}, "session": "s", "seq": 1}),
            json!({"op": "get", "outcome": "fail"}),
            json!({"op": "ping"}),
            json!({"op": "set"}),
        ]);
        let read = json!({"ops": ["get"], "each": "args.keys", "if": "item > 9", "assert": "args.fine"});
        let stateless = activity_of(&loaded(json!([{"ops": ["scan"], "assert": "args.fine"}, read])), &events);
        assert_eq!(json!(stateless), json!({"rules": [0, 1], "operations": {"get": 2}}));

        let holds = Arc::new(Holds { familiar_ops: ["ping".into()].into(), ..Holds::default() });
        let write = json!({"ops": ["put"], "update": ["state.a = 1"]});
        let stateful = LoadedChecker { holds, ..loaded(json!([write, {"ops": ["scan"], "assert": "state.a == 1"}])) };
        assert_eq!(json!(activity_of(&stateful, &events)), json!({"operations": {"get": 2, "set": 1}}));
    }

    #[test]
    fn a_pod_says_when_its_events_stop_or_never_come_and_learns_a_pause() {
        let checker = loaded(json!([{"ops": ["get"], "assert": "args.fine"}]));
        let at = |seconds: i64| Time(seconds * 1_000_000_000);
        let flows_until = |stop| vec![(0, Traffic::Flowing), (stop, Traffic::Stopped)];
        // Each case has the events at some seconds, and the seconds at which the pod's report changes.
        for (sent, expected) in [
            (&[(0, "get", 19)][..], vec![(61, Traffic::Unused)]),
            (&[(0, "get", 20)], flows_until(61)),
            (&[(0, "get", 20), (50, "renamed", 20)], flows_until(61)),
            (&[(0, "get", 20), (50, "get", 1)], flows_until(201)),
        ] {
            let mut tracker = ActivityTracker::default();
            tracker.assign([&checker].into_iter(), at(0));
            let reports = ReportBuffer::default();
            let changes = (0..1000).filter_map(|now| {
                for (_, op, count) in sent.iter().filter(|(time, ..)| *time == now) {
                    tracker.add(&counted(&vec![json!({"op": op}); *count]), [&checker].into_iter(), at(now), &reports);
                }
                tracker.report_traffic(at(now), &reports);
                Some((now, *reports.take().loaded?.traffic.get(&checker.id)?))
            });
            assert_eq!(changes.collect::<Vec<_>>(), expected, "{sent:?}");
        }
    }
}
