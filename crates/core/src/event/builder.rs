//! The one way to make an event. Every source fills in a builder, so all follow the same rules and defaults.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use smol_str::SmolStr;

use super::{Event, EventField, MAX_EVENT_BYTES, Malformed, Payload, Provenance, Rejection};
use crate::spec::Outcome;
use crate::text::shorten;
use crate::time::{Time, parse_local};
use crate::value::{JsonError, MAX_JSON_DEPTH, Value};

/// Thousands of sessions are remembered by name, outside the memory budget.
pub(super) const MAX_NAME_BYTES: usize = 256;
/// JSON text is at most so many times as long as the value is heavy: a byte may be written as `\u0000`.
const JSON_EXPANSION: usize = 6;

/// An event's fields, before they are checked. Those that are not set get their defaults.
#[derive(Debug, Default)]
pub struct EventBuilder {
    pub op: Option<SmolStr>,
    pub args: Payload,
    pub result: Payload,
    pub outcome: Option<Outcome>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub session: Option<SmolStr>,
    pub node: Option<SmolStr>,
    pub id: Option<Value>,
    pub seq: Option<u64>,
    pub traceparent: Option<SmolStr>,
    pub pipelined: bool,
}

/// An event as it was sent, before the stream fills in its time and node.
#[derive(Clone, Debug)]
pub struct Decoded {
    pub event: Arc<Event>,
    /// Tells a resend from another event with the same `seq`.
    pub fingerprint: u64,
}

impl EventBuilder {
    /// Sets a field from a value of any kind that can stand for it. Null leaves the field unset, but for a payload.
    #[inline]
    pub fn set(&mut self, field: EventField, value: Value) -> Result<(), Rejection> {
        match field {
            EventField::Args => self.args = value.into_event_data().into(),
            EventField::Result => self.result = value.into_event_data().into(),
            _ if matches!(value, Value::Null) => {}
            EventField::Op => self.op = Some(op(value)?),
            EventField::Outcome => self.outcome = Some(outcome(&value)?),
            EventField::Start => self.start = Some(time("start", &value)?),
            EventField::End => self.end = Some(time("end", &value)?),
            EventField::Session => self.session = Some(name(field, value)?),
            EventField::Node => self.node = Some(name(field, value)?),
            EventField::Id => self.id = Some(value.into_event_data()),
            EventField::Seq => self.seq = Some(seq(&value)?),
            EventField::Traceparent => self.traceparent = Some(name(field, value)?),
        }
        Ok(())
    }

    /// Like `set` with a string, for the fields that hold a name. Nearly every event has two of those.
    #[inline(always)]
    pub(super) fn set_name(&mut self, field: EventField, text: &str) -> Result<(), Rejection> {
        let name = match field {
            EventField::Op if !text.is_empty() => &mut self.op,
            EventField::Session if text.len() <= MAX_NAME_BYTES => &mut self.session,
            EventField::Node if text.len() <= MAX_NAME_BYTES => &mut self.node,
            _ => return self.set(field, text.into()),
        };
        *name = Some(text.into());
        Ok(())
    }

    /// Sets both times from one that an event gives as `time`, unless `start` or `end` says otherwise.
    pub fn set_time(&mut self, value: &Value) -> Result<(), Rejection> {
        if !matches!(value, Value::Null) {
            self.default_times(time("time", value)?);
        }
        Ok(())
    }

    pub(super) fn default_times(&mut self, time: Time) {
        self.start.get_or_insert(time);
        self.end.get_or_insert(time);
    }

    /// Holds the event to the limits of one in JSON, since that is how it is relayed and shown.
    pub fn build(self) -> Result<Decoded, Rejection> {
        let event = self.finish(None)?;
        let values = [event.args.to_value(), event.result.to_value(), event.id.clone()];
        if values.iter().any(|value| value.depth() > MAX_JSON_DEPTH) {
            return Err(JsonError::TooDeep.into());
        }
        if event.weight() > MAX_EVENT_BYTES / JSON_EXPANSION && event.to_json().to_string().len() > MAX_EVENT_BYTES {
            return Err(Rejection::TooLarge);
        }
        let identity = (&event.op, event.outcome.as_str(), event.start, event.end, &event.session, &event.node);
        let fingerprint = event.seq.map_or(0, |seq| FixedState::default().hash_one((seq, identity, values)));
        Ok(Decoded { event, fingerprint })
    }

    /// `line` is the JSON that the fields were read from, if any.
    #[inline(always)]
    pub(super) fn finish(self, line: Option<Arc<[u8]>>) -> Result<Arc<Event>, Rejection> {
        let start = self.start.or(self.end);
        let end = self.end.or(self.start);
        if end < start {
            return Err(Malformed::EndBeforeStart.into());
        }
        let Some(op) = self.op else { return Err(Malformed::MissingOp.into()) };
        Ok(Arc::new(Event {
            op,
            outcome: self.outcome.unwrap_or(Outcome::Ok),
            start: start.unwrap_or_default(),
            end: end.unwrap_or_default(),
            session: self.session.unwrap_or_default(),
            node: self.node.unwrap_or_default(),
            seq: self.seq,
            traceparent: self.traceparent,
            id: self.id.unwrap_or(Value::Null),
            args: self.args,
            args_lost: false,
            result: self.result,
            provenance: Provenance { timed: end.is_some(), pipelined: self.pipelined, ..Provenance::default() },
            line,
        }))
    }
}

impl Decoded {
    /// When the event ended, if it says so.
    pub fn end(&self) -> Option<Time> {
        self.event.provenance.timed.then_some(self.event.end)
    }

    pub fn is_sampled(&self) -> bool {
        self.event.provenance.sampled
    }

    /// The event in its wire format, with no times if it has none of its own.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = self.event.to_json();
        if let Some(fields) = json.as_object_mut().filter(|_| self.end().is_none()) {
            fields.retain(|name, _| name != "start" && name != "end");
        }
        json
    }

    pub fn weight(&self) -> usize {
        self.event.weight()
    }

    /// Copies the event first if it is shared.
    pub fn edit(&mut self) -> &mut Event {
        Arc::make_mut(&mut self.event)
    }
}

#[cold]
fn wrong(field: &'static str, wanted: &'static str, found: &dyn std::fmt::Display) -> Rejection {
    Malformed::WrongValue { field, wanted, found: Some(shorten(found.to_string(), 60)) }.into()
}

#[cold]
pub(super) fn wrong_time(field: &'static str, found: &dyn std::fmt::Display) -> Rejection {
    wrong(field, "RFC 3339 with a time zone, or a Unix time", found)
}

#[inline]
fn op(value: Value) -> Result<SmolStr, Rejection> {
    match value {
        Value::String(op) if !op.is_empty() => Ok(op),
        Value::Opaque(opaque) => Ok((*opaque.text).into()),
        other => Err(wrong("op", "the operation's name", &other)),
    }
}

#[inline]
pub(super) fn time(field: &'static str, value: &Value) -> Result<Time, Rejection> {
    let time = match value {
        Value::Int(whole) => u64::try_from(*whole).ok().and_then(Time::from_unix),
        Value::Timestamp(time) => i64::try_from(time.as_nanosecond()).ok().map(Time),
        Value::String(text) => Time::parse(text),
        Value::Double(seconds) => Time::parse(&seconds.to_string()),
        _ => None,
    };
    time.ok_or_else(|| match value.as_text().and_then(parse_local) {
        Some(_) => wrong(field, "a time with a zone (add one, such as Z, or set `timeZone` in its source)", value),
        None => wrong_time(field, value),
    })
}

fn outcome(value: &Value) -> Result<Outcome, Rejection> {
    let is_named = |outcome: &Outcome| value.as_text().is_some_and(|text| text.eq_ignore_ascii_case(outcome.as_str()));
    Outcome::ALL.into_iter().find(is_named).ok_or_else(|| wrong("outcome", "ok, fail, unknown or started", value))
}

#[inline]
fn name(field: EventField, value: Value) -> Result<SmolStr, Rejection> {
    let text = match value {
        Value::String(text) => text,
        // Thread and connection ids are often numbers or bytes.
        Value::Int(_) | Value::Uint(_) | Value::Bytes(_) | Value::Timestamp(_) | Value::Opaque(_) => {
            value.to_text().into()
        }
        // The value is not quoted, since it may be one to redact.
        other => return Err(wrong(field.name(), "a string", &format!("a {}", other.type_name()))),
    };
    if text.len() > MAX_NAME_BYTES { Err(Malformed::NameTooLong(field.name()).into()) } else { Ok(text) }
}

#[inline]
fn seq(value: &Value) -> Result<u64, Rejection> {
    let number = match value {
        // Protobuf's JSON writes 64-bit numbers as strings.
        Value::String(digits) => digits.parse().ok(),
        other => other.as_whole().and_then(|whole| whole.try_into().ok()),
    };
    number.ok_or_else(|| wrong("seq", "a whole number, 0 or more", value))
}
