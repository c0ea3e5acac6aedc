//! From OTLP's own shape to the one that expressions read, in which attributes are plain maps.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use telltale_cel::EventField;
use telltale_core::event::Rejection;
use telltale_core::spec::SourceKind;
use telltale_core::time::Time;
use telltale_core::value::{Cell, Map, Value};

use super::Signal;
use crate::record::{OWN_FIELDS, field, object};

const PREFIX: &str = "telltale.";
const MAX_NAME_PARTS: usize = 16;
const SPAN_KINDS: [&str; 6] = ["unspecified", "internal", "server", "client", "producer", "consumer"];
const STATUS_CODES: [&str; 3] = ["unset", "ok", "error"];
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

pub type Visit<'a> = dyn FnMut(&Origin, Result<Value, Rejection>) + 'a;

/// A log line can have any.
pub fn fields_of(kind: SourceKind) -> Option<&'static [&'static str]> {
    match kind {
        SourceKind::Spans => Some(&SPAN_FIELDS),
        SourceKind::Logs => Some(&LOG_FIELDS),
        SourceKind::File => None,
    }
}

/// What the records of one scope share.
pub struct Origin {
    resource: Value,
    scope: Value,
}

impl Origin {
    pub fn of_resource(resource: &Value) -> Origin {
        Origin { resource: attributes(resource, "attributes").into(), scope: Value::Null }
    }

    pub fn within(&self, scope: &Value) -> Origin {
        let scope = object([("name", text(scope, "name")), ("version", text(scope, "version"))]);
        Origin { resource: self.resource.clone(), scope }
    }
}

pub fn record(signal: Signal, origin: &Origin, item: &Value) -> Result<Value, Rejection> {
    let mut fields = match signal {
        Signal::Traces => span(item),
        Signal::Logs => log(item),
    };
    let (own, others): (Vec<_>, Vec<_>) = attributes(item, "attributes")
        .iter()
        .map(|(name, value)| (name.clone(), value.clone()))
        .partition(|(name, _)| own_path(name).is_some());
    if !own.is_empty() {
        fields.push((OWN_FIELDS, event(own)?));
    }
    let id = |name| Value::from(&*text(item, name).to_text().to_ascii_lowercase());
    fields.extend([
        ("attributes", others.into_iter().collect::<Map>().into()),
        ("droppedAttributes", Value::Int(integer(item, "droppedAttributesCount"))),
        ("resource", origin.resource.clone()),
        ("scope", origin.scope.clone()),
        ("traceId", id("traceId")),
        ("spanId", id("spanId")),
    ]);
    Ok(object(fields.into_iter().filter(|(name, value)| *name == "body" || *value != Value::Null)))
}

fn span(span: &Value) -> Vec<(&'static str, Value)> {
    let status = get(span, "status").unwrap_or(&Value::Null);
    let events = items(span, "events").iter().map(|event| {
        object([
            ("name", text(event, "name")),
            ("time", time(event, "timeUnixNano")),
            ("attributes", attributes(event, "attributes").into()),
        ])
    });
    vec![
        ("name", text(span, "name")),
        ("kind", named(span, "kind", &SPAN_KINDS)),
        ("start", time(span, "startTimeUnixNano")),
        ("end", time(span, "endTimeUnixNano")),
        ("status", object([("code", named(status, "code", &STATUS_CODES)), ("message", text(status, "message"))])),
        ("events", Value::list(events.collect())),
        ("parentSpanId", text(span, "parentSpanId")),
    ]
}

fn log(log: &Value) -> Vec<(&'static str, Value)> {
    let when = Some(time(log, "timeUnixNano")).filter(|when| *when != Value::Null);
    vec![
        ("body", parsed_if_json(get(log, "body").map_or(Value::Null, any)).unwrap_or_else(|text| text)),
        ("eventName", text(log, "eventName")),
        ("severity", text(log, "severityText")),
        ("severityNumber", Value::Int(integer(log, "severityNumber"))),
        ("time", when.unwrap_or_else(|| time(log, "observedTimeUnixNano"))),
    ]
}

/// The field of an event that an attribute stands for, and the names under it. Telltale's own spans have none.
fn own_path(name: &Value) -> Option<Vec<Value>> {
    let Value::String(name) = name else { return None };
    let mut parts = name.strip_prefix(PREFIX)?.splitn(MAX_NAME_PARTS, '.').peekable();
    EventField::named(parts.peek()?).map(|_| parts.map(Value::from).collect())
}

fn event(attributes: Vec<(Value, Value)>) -> Result<Value, Rejection> {
    let mut event = Cell::Absent;
    for (path, value) in attributes.into_iter().filter_map(|(name, value)| Some((own_path(&name)?, value))) {
        let (root, is_whole) = (path.first().map(Value::to_text).unwrap_or_default(), path.len() == 1);
        let refused = |why: &str| Rejection::Malformed(format!("attribute {PREFIX}{root} {why}"));
        let value = match value {
            // Attributes cannot be null or nested in most SDKs, so these two may be JSON.
            Value::String(_) if is_whole && (root == "args" || root == "result") => {
                parsed_if_json(value).or_else(|text| {
                    if text.to_text().starts_with(['{', '[']) {
                        Err(refused("is not valid JSON; did the SDK cut it short?"))
                    } else {
                        Ok(text)
                    }
                })?
            }
            value => value,
        };
        event.write(&path, Cell::Set(value)).map_err(|_| refused("is both a value and the start of other names"))?;
    }
    Ok(if let Cell::Set(event) = event { event } else { Value::Null })
}

/// The object or the list that a string holds, or else the value as it is.
fn parsed_if_json(value: Value) -> Result<Value, Value> {
    let Value::String(text) = &value else { return Err(value) };
    text.starts_with(['{', '[']).then(|| serde_json::from_str(text).ok()).flatten().ok_or(value)
}

/// Some writers of JSON keep protobuf's own spelling of names.
fn get<'a>(message: &'a Value, name: &str) -> Option<&'a Value> {
    let spelt_out =
        || name.chars().flat_map(|c| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]));
    field(message, name).or_else(|| field(message, &spelt_out().collect::<String>()))
}

fn items<'a>(message: &'a Value, name: &str) -> &'a [Value] {
    if let Some(Value::List(list)) = get(message, name) { &list.items } else { &[] }
}

fn text(message: &Value, name: &str) -> Value {
    get(message, name).filter(|value| matches!(value, Value::String(_))).cloned().unwrap_or("".into())
}

/// In JSON, a 64-bit number is a string.
fn integer(message: &Value, name: &str) -> i64 {
    get(message, name).and_then(whole).unwrap_or(0)
}

fn whole(value: &Value) -> Option<i64> {
    if let Value::String(digits) = value { digits.parse().ok() } else { value.as_whole()?.try_into().ok() }
}

fn time(message: &Value, name: &str) -> Value {
    Some(integer(message, name))
        .filter(|nanos| *nanos > 0)
        .map_or(Value::Null, |nanos| Value::Timestamp(Time(nanos).timestamp()))
}

/// An enum, by its number or by a name like `SPAN_KIND_CLIENT`.
fn named(message: &Value, name: &str, names: &[&str]) -> Value {
    let spelt = text(message, name).to_text().to_ascii_lowercase();
    let by_number = || names.get(usize::try_from(integer(message, name)).ok()?);
    names.iter().find(|name| spelt.ends_with(*name)).or_else(by_number).copied().unwrap_or_default().into()
}

fn attributes(message: &Value, name: &str) -> Map {
    items(message, name).iter().map(|pair| (text(pair, "key"), get(pair, "value").map_or(Value::Null, any))).collect()
}

fn any(value: &Value) -> Value {
    let Some((kind, inner)) = (if let Value::Map(map) = value { map.iter().next() } else { None }) else {
        return Value::Null;
    };
    match (kind.to_text().trim_end_matches("Value").trim_end_matches("_value"), inner) {
        ("int", _) => whole(inner).map_or(Value::Null, Value::Int),
        ("double", _) => inner.to_text().parse().map_or(Value::Null, Value::Double),
        ("bytes", Value::String(encoded)) => {
            BASE64_STANDARD.decode(&**encoded).map_or(Value::Null, |bytes| Value::Bytes(bytes.into()))
        }
        ("array", _) => Value::list(items(inner, "values").iter().map(any).collect()),
        ("kvlist", _) => attributes(inner, "values").into(),
        _ => inner.clone(),
    }
}
