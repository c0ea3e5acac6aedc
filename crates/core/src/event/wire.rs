//! An event as it is written.

use serde::Serialize;

use super::{Event, Payload};
use crate::spec::Outcome;
use crate::time::Time;
use crate::value::Value;

#[derive(Serialize)]
pub struct Wire<'a> {
    op: &'a str,
    #[serde(skip_serializing_if = "Payload::is_empty_object")]
    args: &'a Payload,
    #[serde(skip_serializing_if = "Payload::is_empty_object")]
    result: &'a Payload,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'a str>,
    start: WireTime,
    end: WireTime,
    #[serde(skip_serializing_if = "str::is_empty")]
    session: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    node: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum WireTime {
    Nanoseconds(u64),
    Text(String),
}

impl WireTime {
    /// A small number would be taken for a larger unit.
    pub fn quick(time: Time) -> WireTime {
        let nanoseconds = u64::try_from(time.0).ok().filter(|number| Time::from_unix(*number) == Some(time));
        nanoseconds.map_or_else(|| WireTime::Text(time.to_string()), WireTime::Nanoseconds)
    }
}

impl Wire<'_> {
    pub fn of(event: &Event, time: impl Fn(Time) -> WireTime) -> Wire<'_> {
        Wire {
            op: &event.op,
            args: &event.args,
            result: &event.result,
            outcome: (event.outcome != Outcome::Ok).then(|| event.outcome.as_str()),
            start: time(event.start),
            end: time(event.end),
            session: &event.session,
            node: &event.node,
            pod: event.pod(),
            id: (event.id != Value::Null).then(|| event.id.to_json()),
            seq: event.seq,
            traceparent: event.traceparent.as_deref(),
        }
    }
}
