//! A span, a log record or a log line, as a source's expressions see it.

use std::sync::Arc;

use jiff::tz::TimeZone;
use smol_str::format_smolstr;
use telltale_core::event::{Decoded, EventBuilder, EventField, Malformed, Rejection};
use telltale_core::spec::{Outcome, SourceKind};
use telltale_core::time::Slack;
use telltale_core::value::Value;

use crate::log::LogLine;
use crate::log::damage::Damage;
use crate::log::prefix::Prefix;
use crate::times;

/// Where a span or a log record has its `telltale.*` attributes, in the shape of an event.
pub(crate) const OWN_FIELDS: &str = "telltale";

#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) kind: SourceKind,
    /// Null for a log line that is not one JSON object.
    pub(crate) value: Value,
    pub(crate) line: Option<Arc<LineContext>>,
}

/// What is known of a log line beside its object.
#[derive(Debug)]
pub(crate) struct LineContext {
    pub path: Arc<str>,
    number: u64,
    counted_from: u64,
    prefix: Prefix,
    pub envelope: Option<Value>,
    pub damage: Option<Damage>,
}

impl Record {
    /// `path` is VOLUME/PATH.
    pub fn of_line(path: &Arc<str>, line: &LogLine) -> Record {
        let (value, damage) = match Value::from_json(&line.text) {
            Ok(object) if line.text.starts_with(b"{") => (object, None),
            Ok(_) => (Value::Null, Some(Damage::of(&line.text, None))),
            Err(error) => (Value::Null, Some(Damage::of(&line.text, Some(error)))),
        };
        let context = LineContext {
            path: path.clone(),
            number: line.number,
            counted_from: line.counted_from,
            prefix: line.prefix.clone(),
            envelope: line.envelope.clone(),
            damage,
        };
        Record { kind: SourceKind::File, value, line: Some(Arc::new(context)) }
    }

    /// Where a log line is, for messages.
    pub fn place(&self) -> Option<String> {
        let LineContext { path, number, counted_from, .. } = self.line.as_deref()?;
        Some(match counted_from {
            0 => format!("{path}, line {number}"),
            byte => format!("{path}, line {number} after byte {byte}"),
        })
    }

    /// The event that the record is with no mapping, if it is one.
    pub fn as_event(&self) -> Option<Result<Decoded, Rejection>> {
        self.as_event_in(None)
    }

    /// `zone` is for times that have none.
    pub(crate) fn as_event_in(&self, zone: Option<&TimeZone>) -> Option<Result<Decoded, Rejection>> {
        let own = match self.kind {
            SourceKind::File => Some(&self.value).filter(|line| line.member("op").is_some()),
            SourceKind::Spans | SourceKind::Logs => self.value.member(OWN_FIELDS),
            SourceKind::Wire => None,
        };
        let own @ Value::Map(fields) = own? else { return None };
        let build = || {
            let mut event = EventBuilder::default();
            for (name, value) in fields.iter() {
                match name.as_text().and_then(EventField::named) {
                    Some(field @ (EventField::Start | EventField::End)) => {
                        event.set(field, times::in_zone(field.name(), value.clone(), zone)?)?;
                    }
                    Some(field) => event.set(field, value.clone())?,
                    None => {}
                }
            }
            event.set_time(&times::in_zone("time", own.member("time").cloned().unwrap_or(Value::Null), zone)?)?;
            let written_end = ["end", "time", "start"].into_iter().find_map(|name| own.member(name));
            self.finish_event(event, written_end)
        };
        Some(build())
    }

    pub(crate) fn ensure_no_attribute_was_dropped(&self) -> Result<(), Rejection> {
        match self.telemetry("droppedAttributes") {
            Some(count) if *count != Value::Int(0) => Err(Malformed::DroppedAttributes.into()),
            _ => Ok(()),
        }
    }

    /// Fills in what the record itself says, where `event` does not. `written_end` is the value that gave it its end.
    pub(crate) fn finish_event(
        &self,
        mut event: EventBuilder,
        written_end: Option<&Value>,
    ) -> Result<Decoded, Rejection> {
        self.ensure_no_attribute_was_dropped()?;
        let defaults = [
            (EventField::Op, event.op.is_none(), &["name", "eventName"][..]),
            (EventField::Start, event.start.is_none(), &["start"]),
            (EventField::End, event.end.is_none(), &["end", "time"]),
        ];
        for (field, is_unset, names) in defaults {
            if is_unset && let Some(value) = names.iter().find_map(|name| self.telemetry(name)) {
                event.set(field, value.clone())?;
            }
        }
        // An error does not say that nothing was done.
        if self.telemetry("status").and_then(|status| status.member("code")?.as_text()) == Some("error") {
            event.outcome.get_or_insert(Outcome::Unknown);
        }
        let id = |name| self.telemetry(name).and_then(Value::as_text).filter(|id| !id.is_empty());
        if event.traceparent.is_none()
            && let Some((trace, span)) = id("traceId").zip(id("spanId"))
        {
            event.set(EventField::Traceparent, Value::String(format_smolstr!("00-{trace}-{span}-01")))?;
        }
        let mut decoded = event.build()?;
        if decoded.end().is_some() {
            decoded.edit().provenance.slack = Slack::at_least(times::slack(self.kind, &decoded.event, written_end));
        }
        if let Some(line) = &self.line {
            line.prefix.fill_in(&mut decoded);
        }
        Ok(decoded)
    }

    /// A field that OTLP defines. A log line's fields mean only what a mapping says.
    fn telemetry(&self, name: &str) -> Option<&Value> {
        if self.kind == SourceKind::File { None } else { self.value.member(name) }
    }
}
