//! OTLP export requests, in protobuf or JSON, read one record at a time.
//!
//! Generated decoders build a whole request at once, and two bytes of input can be an empty span of hundreds. Here a
//! request takes no more memory than its largest record. Both encodings fill in an [`item::Item`].

mod item;
mod json;
mod protobuf;

pub(crate) use item::fields_of;
use jiter::Jiter;
use telltale_core::event::Rejection;
use telltale_core::spec::SourceKind;

use super::record::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signal {
    Traces,
    Logs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

impl Signal {
    pub fn kind(self) -> SourceKind {
        match self {
            Signal::Traces => SourceKind::Spans,
            Signal::Logs => SourceKind::Logs,
        }
    }

    /// The signal of a JSON object that is an export request, as a collector's file exporter writes them.
    pub fn of_json(object: &[u8]) -> Option<Signal> {
        let first_name =
            object.strip_prefix(b"{")?.trim_ascii_start().strip_prefix(b"\"")?.split(|byte| *byte == b'"').next()?;
        match first_name {
            b"resourceSpans" | b"resource_spans" => Some(Signal::Traces),
            b"resourceLogs" | b"resource_logs" => Some(Signal::Logs),
            _ => None,
        }
    }
}

/// Whether a JSON object is an export request of metrics or profiles, and holds nothing else.
pub fn is_other_signal(object: &[u8]) -> bool {
    let is_other = |name: &str| {
        matches!(name, "resourceMetrics" | "resource_metrics" | "resourceProfiles" | "resource_profiles" | "dictionary")
    };
    let mut json = Jiter::new(object).with_allow_inf_nan();
    let mut next = json.next_object().map(|name| name.map(is_other));
    let mut members = 0;
    while matches!(next, Ok(Some(true))) && json.next_skip().is_ok() {
        members += 1;
        next = json.next_key().map(|name| name.map(is_other));
    }
    members > 0 && matches!(next, Ok(None))
}

/// Visits each span or log record, or why it cannot be read. It fails if the request around them cannot be.
pub fn read(
    signal: Signal,
    encoding: Encoding,
    request: &[u8],
    mut visit: impl FnMut(Result<Record, Rejection>),
) -> Result<(), Rejection> {
    let visit = &mut |origin: &item::Origin, item: Result<item::Item, Rejection>| {
        let value = item.and_then(|item| item.into_value(signal, origin));
        visit(value.map(|value| Record { kind: signal.kind(), value, line: None }));
    };
    match encoding {
        Encoding::Protobuf => protobuf::read(signal, request, visit),
        Encoding::Json => json::read(request, visit),
    }
}
