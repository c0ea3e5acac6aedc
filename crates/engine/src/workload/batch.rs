//! What a sidecar sends to one shard. Fields are only ever added, and those that are not known are passed over.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use telltale_core::event::{Event, Provenance, decode};
use telltale_core::gap::LostInterval;
use telltale_core::time::{Slack, Time};

use super::clock::{ClockReading, PodClock};
use super::kinds::{self, KindNote};
use crate::vouched::Vouched;

/// Times are nanoseconds since the Unix epoch, by the pod's clock.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Batch {
    /// All the checkers that the connection carries events for. Sent first, and when they change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) checkers: Option<Vec<RelayedChecker>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) events: Vec<RelayedEvent>,
    #[serde(flatten)]
    pub(super) application: SourceReport,
    /// By the id of an ingest that the tap feeds. Each is apart, so that a blind one holds up no other checker.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) taps: BTreeMap<Arc<str>, SourceReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<ClockReading>,
}

/// How whole the events of one source are: the application's, or the tap's for one ingest.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SourceReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<LostInterval>,
    /// All that reached the sidecar before this has now been sent, or reported lost.
    pub through: Time,
    /// How far its senders have vouched for what has now been sent. Absent if none holds anything back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vouched_until: Option<Time>,
    #[serde(skip_serializing_if = "is_false")]
    pub all_vouch: bool,
    /// The application has closed its connections, and this batch has the last of its events.
    #[serde(skip_serializing_if = "is_false")]
    pub last: bool,
}

impl SourceReport {
    pub fn vouched(&self) -> Vouched {
        Vouched { until: self.vouched_until.unwrap_or(Time::MAX), by_all: self.all_vouch }
    }
}

impl Batch {
    pub fn is_heartbeat(&self) -> bool {
        self.checkers.is_none() && self.events.is_empty() && self.reports().all(|it| it.lost.is_none() && !it.last)
    }

    /// Whether some verdicts wait for nothing but this batch's vouch.
    pub fn has_full_vouch(&self) -> bool {
        self.reports().any(|report| report.all_vouch)
    }

    pub(super) fn reports(&self) -> impl Iterator<Item = &SourceReport> {
        self.taps.values().chain([&self.application])
    }

    /// A tap that the batch does not name has got nowhere yet.
    pub(super) fn report_for(&self, checker: &RelayedChecker) -> SourceReport {
        checker.tap.as_ref().map_or(self.application, |tap| self.taps.get(tap).copied().unwrap_or_default())
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RelayedChecker {
    pub name: String,
    /// The number by which events refer to this checker.
    pub number: usize,
    /// The connection carries all of the checker's events that reached the sidecar after this time.
    pub since: Time,
    /// It carries all that the pod has ever had, since the sidecar started before the application.
    #[serde(default, skip_serializing_if = "is_false")]
    pub whole: bool,
    /// Its entry in `Batch::taps`, if the tap feeds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tap: Option<Arc<str>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RelayedEvent {
    /// Checkers, by number.
    pub to: Vec<usize>,
    pub event: Box<RawValue>,
    /// It announces an operation that began before the connection carried its checkers, and has not ended.
    #[serde(default, skip_serializing_if = "is_false")]
    pub inherited: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kinds: Vec<KindNote>,
    #[serde(default, skip_serializing_if = "is_false")]
    untimed: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    announced: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    given_up: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    args_lost: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    sampled: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    unordered: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pipelined: bool,
    #[serde(default, skip_serializing_if = "Slack::is_zero")]
    slack: Slack,
    /// Tells apart the pod's connections and requests, for events that have no time.
    #[serde(default, skip_serializing_if = "is_zero")]
    clock: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl RelayedEvent {
    pub fn new(to: Vec<usize>, event: &Event) -> Option<RelayedEvent> {
        let Provenance { timed, announced, given_up, sampled, unordered, pipelined, slack, clock, .. } =
            event.provenance;
        let line = event.to_line()?;
        let kinds = kinds::notes(event)?;
        let args_lost = event.args_lost;
        Some(RelayedEvent {
            to,
            event: line,
            inherited: false,
            kinds,
            untimed: !timed,
            announced,
            given_up,
            args_lost,
            sampled,
            unordered,
            pipelined,
            slack,
            clock,
        })
    }

    pub fn weight(&self) -> usize {
        let kinds: usize = self.kinds.iter().map(KindNote::weight).sum();
        size_of::<RelayedEvent>() + self.event.get().len() + size_of_val(&self.to[..]) + kinds
    }

    /// Gives the event with its times corrected. `clock` identifies the pod's clock.
    pub fn decode(&self, pod: &Arc<str>, clock: u64, pod_clock: &PodClock) -> Option<Arc<Event>> {
        let RelayedEvent { untimed, announced, given_up, args_lost, sampled, unordered, slack, .. } = *self;
        let clock = clock ^ self.clock;
        let mut decoded = decode(self.event.get().as_bytes()).ok()?;
        let provenance = Provenance {
            timed: !untimed,
            announced,
            given_up,
            sampled,
            unordered,
            pipelined: self.pipelined,
            slack,
            clock,
            pod: Some(pod.clone()),
        };
        let event = decoded.edit();
        event.provenance = provenance;
        event.args_lost = args_lost;
        event.start = pod_clock.correct(event.start);
        event.end = pod_clock.correct(event.end);
        kinds::restore(event, &self.kinds)?;
        Some(decoded.event)
    }
}
