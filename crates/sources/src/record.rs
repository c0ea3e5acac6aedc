//! A span, a log record or a log line, as a source's expressions see it.

use std::sync::Arc;

use smol_str::format_smolstr;
use telltale_core::event::{Decoded, EventBuilder, EventField, Malformed, Rejection};
use telltale_core::spec::{Outcome, SourceKind};
use telltale_core::value::Value;

/// Where a span or a log record has its `telltale.*` attributes, in the shape of an event.
pub(crate) const OWN_FIELDS: &str = "telltale";

#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) kind: SourceKind,
    /// The file that a log line is from.
    pub(crate) path: Option<Arc<str>>,
    pub(crate) value: Value,
}

impl Record {
    /// Gives nothing for a line of plain text.
    pub fn of_line(path: &Arc<str>, line: &[u8]) -> Option<Result<Record, Rejection>> {
        let is_json =
            line.strip_prefix(b"{").is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]));
        is_json.then(|| Ok(Record { kind: SourceKind::File, path: Some(path.clone()), value: Value::from_json(line)? }))
    }

    /// The event that the record is with no mapping, if it is one.
    pub fn as_event(&self) -> Option<Result<Decoded, Rejection>> {
        let own = match self.kind {
            SourceKind::File => Some(&self.value).filter(|line| line.member("op").is_some()),
            SourceKind::Spans | SourceKind::Logs => self.value.member(OWN_FIELDS),
        };
        let own @ Value::Map(fields) = own? else { return None };
        let build = || {
            let mut event = EventBuilder::default();
            for (name, value) in fields.iter() {
                if let Some(field) = name.as_text().and_then(EventField::named) {
                    event.set(field, value.clone())?;
                }
            }
            event.set_time(own.member("time").unwrap_or(&Value::Null))?;
            self.finish_event(event)
        };
        Some(build())
    }

    pub(crate) fn ensure_no_attribute_was_dropped(&self) -> Result<(), Rejection> {
        match self.telemetry("droppedAttributes") {
            Some(count) if *count != Value::Int(0) => Err(Malformed::DroppedAttributes.into()),
            _ => Ok(()),
        }
    }

    /// Fills in what the record itself says, where `event` does not.
    pub(crate) fn finish_event(&self, mut event: EventBuilder) -> Result<Decoded, Rejection> {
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
        event.build()
    }

    /// A field that OTLP defines. A log line's fields mean only what a mapping says.
    fn telemetry(&self, name: &str) -> Option<&Value> {
        if self.kind == SourceKind::File { None } else { self.value.member(name) }
    }
}
