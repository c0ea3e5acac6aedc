//! A span, a log record or a log line, as a source's expressions see it.

use std::sync::Arc;

use serde_json::Value as Json;
use telltale_core::event::{Decoded, Rejection, decode};
use telltale_core::spec::SourceKind;
use telltale_core::value::{Cell, Map, Value};

/// Where a span or a log record has its `telltale.*` attributes, in the shape of an event.
pub(super) const OWN_FIELDS: &str = "telltale";

#[derive(Clone, Debug)]
pub struct Record {
    pub(super) kind: SourceKind,
    /// Of a log line's file.
    pub(super) path: Option<Arc<str>>,
    pub(super) value: Value,
}

pub(super) fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Map(map) => match map.get(&name.into()) {
            Cell::Set(value) => Some(value),
            Cell::Absent | Cell::Doubtful => None,
        },
        _ => None,
    }
}

pub(super) fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<Map>().into()
}

impl Record {
    /// Gives nothing for a line of plain text.
    pub fn of_line(path: &Arc<str>, line: &[u8]) -> Option<Result<Record, Rejection>> {
        let is_json =
            line.strip_prefix(b"{").is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]));
        is_json.then(|| match serde_json::from_slice(line) {
            Ok(value) => Ok(Record { kind: SourceKind::File, path: Some(path.clone()), value }),
            Err(error) => Err(Rejection::not_json(&error)),
        })
    }

    /// The event that it is with no mapping, if it is one.
    pub fn as_event(&self) -> Option<Result<Decoded, Rejection>> {
        let own = match self.kind {
            SourceKind::File => Some(&self.value).filter(|line| field(line, "op").is_some()),
            SourceKind::Spans | SourceKind::Logs => field(&self.value, OWN_FIELDS),
        };
        let Json::Object(fields) = own?.to_json() else { return None };
        Some(self.event_with(fields))
    }

    pub(super) fn whole(&self) -> Result<(), Rejection> {
        match field(&self.value, "droppedAttributes") {
            Some(count) if self.kind != SourceKind::File && *count != Value::Int(0) => Err(Rejection::Malformed(
                "its SDK dropped some of its attributes; raise OTEL_ATTRIBUTE_COUNT_LIMIT".into(),
            )),
            _ => Ok(()),
        }
    }

    /// Fills in what the record itself says, where `fields` does not.
    pub(super) fn event_with(&self, mut fields: serde_json::Map<String, Json>) -> Result<Decoded, Rejection> {
        let own = |name: &str| field(&self.value, name).filter(|_| self.kind != SourceKind::File);
        self.whole()?;
        let has_failed = own("status").and_then(|status| field(status, "code")) == Some(&"error".into());
        let traceparent = own("traceId").zip(own("spanId")).map(|(trace, span)| [trace.to_text(), span.to_text()]);
        let defaults = [
            ("op", own("name").or(own("eventName")).map(Value::to_json)),
            // An error does not say that nothing was done.
            ("outcome", has_failed.then(|| "unknown".into())),
            ("start", own("start").map(Value::to_json)),
            ("end", own("end").or(own("time")).map(Value::to_json)),
            (
                "traceparent",
                traceparent
                    .filter(|ids| !ids.contains(&String::new()))
                    .map(|[trace, span]| format!("00-{trace}-{span}-01").into()),
            ),
        ];
        for (name, default) in defaults {
            default.into_iter().for_each(|default| _ = fields.entry(name).or_insert(default));
        }
        let line = Json::Object(fields).to_string();
        if line.len() > telltale_core::event::MAX_EVENT_BYTES {
            Err(Rejection::TooLarge)
        } else {
            decode(line.as_bytes())
        }
    }
}
