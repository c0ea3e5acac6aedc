//! One span or log record, whatever its encoding, and the shape in which expressions read it.

use smol_str::SmolStr;
use telltale_core::event::{EventField, Malformed, Rejection};
use telltale_core::spec::SourceKind;
use telltale_core::time::Time;
use telltale_core::value::{Cell, JsonError, Map, Value};

use super::Signal;
use crate::record::OWN_FIELDS;

const OWN_PREFIX: &str = "telltale.";
const MAX_NAME_PARTS: usize = 16;
/// By their numbers in OTLP.
pub const SPAN_KINDS: [&str; 6] = ["unspecified", "internal", "server", "client", "producer", "consumer"];
pub const STATUS_CODES: [&str; 3] = ["unset", "ok", "error"];
const SPAN_FIELDS: [&str; 14] = [
    "name",
    "kind",
    "start",
    "end",
    "status",
    "events",
    "parentSpanId",
    "attributes",
    "droppedAttributes",
    "resource",
    "scope",
    "traceId",
    "spanId",
    OWN_FIELDS,
];
const LOG_FIELDS: [&str; 12] = [
    "body",
    "eventName",
    "severity",
    "severityNumber",
    "time",
    "attributes",
    "droppedAttributes",
    "resource",
    "scope",
    "traceId",
    "spanId",
    OWN_FIELDS,
];

pub type Visit<'a> = dyn FnMut(&Origin, Result<Item, Rejection>) + 'a;
pub type Attributes = Vec<(Value, Value)>;

/// The fields that expressions can read of a record. A log line can have any.
pub fn fields_of(kind: SourceKind) -> Option<&'static [&'static str]> {
    match kind {
        SourceKind::Spans => Some(&SPAN_FIELDS),
        SourceKind::Logs => Some(&LOG_FIELDS),
        SourceKind::File | SourceKind::Wire => None,
    }
}

/// What the records of one scope share.
pub struct Origin {
    resource: Value,
    scope: Value,
}

impl Origin {
    pub fn new(resource: &Value, scope: &Item) -> Origin {
        let scope = Value::object([("name", text(scope.name.clone())), ("version", text(scope.version.clone()))]);
        Origin { resource: resource.clone(), scope }
    }
}

/// The fields of a span, a span's event, a log record, a resource or a scope. Each has only some.
#[derive(Default)]
pub struct Item {
    /// A log record's is its `eventName`.
    pub name: SmolStr,
    pub version: SmolStr,
    /// Ids are in lower-case hex.
    pub trace_id: SmolStr,
    pub span_id: SmolStr,
    pub parent_span_id: SmolStr,
    pub kind: i64,
    /// Times are in nanoseconds, and 0 if they are not set.
    pub start: i64,
    pub end: i64,
    pub time: i64,
    pub observed_time: i64,
    pub status_code: i64,
    pub status_message: SmolStr,
    pub severity: SmolStr,
    pub severity_number: i64,
    pub body: Option<Value>,
    pub attributes: Attributes,
    pub dropped_attributes: i64,
    pub events: Vec<Value>,
}

impl Item {
    pub fn into_resource(self) -> Value {
        Map::from_iter(self.attributes).into()
    }

    pub fn into_span_event(self) -> Value {
        let attributes = Map::from_iter(self.attributes).into();
        Value::object([
            ("attributes", attributes),
            ("name", text(self.name)),
            ("time", time(self.time).unwrap_or(Value::Null)),
        ])
    }

    /// The `span` or the `log` of expressions. Its fields are listed in order, which saves sorting them.
    pub fn into_value(mut self, signal: Signal, origin: &Origin) -> Result<Value, Rejection> {
        let own = take_own_fields(&mut self.attributes)?;
        let attributes = Some(Map::from_iter(self.attributes).into());
        let dropped = Some(Value::Int(self.dropped_attributes));
        let resource = Some(origin.resource.clone());
        let scope = Some(origin.scope.clone());
        let span_id = Some(text(self.span_id));
        let trace_id = Some(text(self.trace_id));
        if signal == Signal::Logs {
            let body = self.body.unwrap_or(Value::Null);
            return Ok(object_of_set([
                ("attributes", attributes),
                ("body", Some(parse_if_json(&body).and_then(Result::ok).unwrap_or(body))),
                ("droppedAttributes", dropped),
                ("eventName", Some(text(self.name))),
                ("resource", resource),
                ("scope", scope),
                ("severity", Some(text(self.severity))),
                ("severityNumber", Some(Value::Int(self.severity_number))),
                ("spanId", span_id),
                (OWN_FIELDS, own),
                ("time", time(self.time).or(time(self.observed_time))),
                ("traceId", trace_id),
            ]));
        }
        let status = [("code", enum_name(self.status_code, &STATUS_CODES)), ("message", text(self.status_message))];
        Ok(object_of_set([
            ("attributes", attributes),
            ("droppedAttributes", dropped),
            ("end", time(self.end)),
            ("events", Some(Value::list(self.events))),
            ("kind", Some(enum_name(self.kind, &SPAN_KINDS))),
            ("name", Some(text(self.name))),
            ("parentSpanId", Some(text(self.parent_span_id))),
            ("resource", resource),
            ("scope", scope),
            ("spanId", span_id),
            ("start", time(self.start)),
            ("status", Some(Value::object(status))),
            (OWN_FIELDS, own),
            ("traceId", trace_id),
        ]))
    }
}

/// Moves the `telltale.*` attributes into the shape of an event. Those of Telltale's own spans name no field of one.
fn take_own_fields(attributes: &mut Attributes) -> Result<Option<Value>, Rejection> {
    let mut event = Cell::Absent;
    let mut path = Vec::new();
    let mut own = Attributes::with_capacity(attributes.len());
    own.extend(attributes.extract_if(.., |(name, _)| own_field(name).is_some()));
    // A whole payload must come before the attributes that add to it, and its name is shorter.
    own.sort_by_key(|(name, _)| name.as_text().map_or(0, str::len));
    for (name, value) in own {
        let Some((field, names)) = own_field(&name) else { continue };
        path.clear();
        path.extend(names.splitn(MAX_NAME_PARTS, '.').map(Value::from));
        // Attributes cannot be null or nested in most SDKs, so a whole payload may be JSON text.
        let is_payload = path.len() == 1 && matches!(field, EventField::Args | EventField::Result);
        let parsed = if is_payload { parse_if_json(&value) } else { None };
        let value = parsed.unwrap_or(Ok(value)).map_err(|_| Malformed::AttributeNotJson(field.name()))?;
        event.write(&path, Cell::Set(value)).map_err(|_| Malformed::AttributeClash(field.name()))?;
    }
    Ok(if let Cell::Set(event) = event { Some(event) } else { None })
}

/// The field of an event that an attribute is under, and the attribute's name from that field on.
fn own_field(name: &Value) -> Option<(EventField, &str)> {
    let names = name.as_text()?.strip_prefix(OWN_PREFIX)?;
    let length = names.bytes().position(|byte| byte == b'.').unwrap_or(names.len());
    Some((EventField::named(names.get(..length)?)?, names))
}

/// Gives nothing unless `value` is text that begins as a JSON object or list does.
fn parse_if_json(value: &Value) -> Option<Result<Value, JsonError>> {
    let text = value.as_text().filter(|text| text.starts_with(['{', '[']))?;
    Some(Value::from_json(text.as_bytes()))
}

fn object_of_set<const N: usize>(fields: [(&'static str, Option<Value>); N]) -> Value {
    let mut set = Vec::with_capacity(N);
    for (name, value) in fields {
        if let Some(value) = value {
            set.push((text(SmolStr::new_static(name)), value));
        }
    }
    Map::from_iter(set).into()
}

fn text(text: SmolStr) -> Value {
    Value::String(text)
}

fn time(nanoseconds: i64) -> Option<Value> {
    (nanoseconds > 0).then(|| Value::Timestamp(Time(nanoseconds).timestamp()))
}

fn enum_name(number: i64, names: &[&'static str]) -> Value {
    let name = usize::try_from(number).ok().and_then(|number| names.get(number));
    text(SmolStr::new_static(name.unwrap_or(&"")))
}
