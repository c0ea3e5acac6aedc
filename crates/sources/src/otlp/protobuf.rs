//! OTLP's protobuf encoding.
//!
//! prost decodes each message's single fields. Repeated fields are walked here, so that each element can be paid for
//! before it is built.

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use smol_str::SmolStr;
use telltale_core::event::{MAX_EVENT_BYTES, Malformed, Rejection};
use telltale_core::value::{Map, Value, ValueBudget};

use super::Signal;
use super::item::{Attributes, Item, Origin, Visit};

// The numbers of the fields that are walked. Below the request, each level has a header and children.
const RESOURCES: u32 = 1;
const HEADER: u32 = 1;
const CHILDREN: u32 = 2;
const RESOURCE_ATTRIBUTES: u32 = 1;
const SPAN_ATTRIBUTES: u32 = 9;
const SPAN_EVENTS: u32 = 11;
const SPAN_EVENT_ATTRIBUTES: u32 = 3;
const LOG_BODY: u32 = 5;
const LOG_ATTRIBUTES: u32 = 6;
const PAIR_VALUE: u32 = 2;
const ARRAY_VALUE: u32 = 5;
const KVLIST_VALUE: u32 = 6;
const VALUES: u32 = 1;
const MAX_ID_BYTES: usize = 16;

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(int64, tag = "6")]
    kind: i64,
    #[prost(sfixed64, tag = "7")]
    start: i64,
    #[prost(sfixed64, tag = "8")]
    end: i64,
    #[prost(int64, tag = "10")]
    dropped_attributes: i64,
    #[prost(message, required, tag = "15")]
    status: Status,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(int64, tag = "3")]
    code: i64,
}

#[derive(Message)]
struct SpanEvent {
    #[prost(sfixed64, tag = "1")]
    time: i64,
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(Message)]
struct LogRecord {
    #[prost(sfixed64, tag = "1")]
    time: i64,
    #[prost(int64, tag = "2")]
    severity_number: i64,
    #[prost(string, tag = "3")]
    severity: String,
    #[prost(int64, tag = "7")]
    dropped_attributes: i64,
    #[prost(bytes, tag = "9")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "10")]
    span_id: Vec<u8>,
    #[prost(sfixed64, tag = "11")]
    observed_time: i64,
    #[prost(string, tag = "12")]
    event_name: String,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Message)]
struct AnyValue {
    #[prost(oneof = "Scalar", tags = "1, 2, 3, 4, 7")]
    scalar: Option<Scalar>,
}

#[derive(prost::Oneof)]
enum Scalar {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(int64, tag = "3")]
    Int(i64),
    #[prost(double, tag = "4")]
    Double(f64),
    #[prost(bytes, tag = "7")]
    Bytes(Vec<u8>),
}

pub fn read(signal: Signal, request: &[u8], visit: &mut Visit) -> Result<(), Rejection> {
    for_each(request, RESOURCES, |level| {
        let header = last(level, HEADER)?.unwrap_or_default();
        let resource = Map::from_iter(attributes(header, RESOURCE_ATTRIBUTES, &mut ValueBudget::default(), 0)?).into();
        for_each(level, CHILDREN, |level| {
            let scope: Scope = decode(last(level, HEADER)?.unwrap_or_default())?;
            let scope = Item { name: scope.name.into(), version: scope.version.into(), ..Item::default() };
            let origin = Origin::new(&resource, &scope);
            for_each(level, CHILDREN, |record| {
                let item = match signal {
                    _ if record.len() > MAX_EVENT_BYTES => Err(Rejection::TooLarge),
                    Signal::Traces => span(record, &mut ValueBudget::default()),
                    Signal::Logs => log_record(record, &mut ValueBudget::default()),
                };
                visit(&origin, item);
                Ok(())
            })
        })
    })
}

fn span(message: &[u8], budget: &mut ValueBudget) -> Result<Item, Rejection> {
    let span: Span = decode(message)?;
    let mut events = Vec::new();
    for_each(message, SPAN_EVENTS, |message| {
        budget.add_container(1)?;
        let event: SpanEvent = decode(message)?;
        let attributes = attributes(message, SPAN_EVENT_ATTRIBUTES, budget, 2)?;
        events
            .push(Item { name: event.name.into(), time: event.time, attributes, ..Item::default() }.into_span_event());
        Ok(())
    })?;
    Ok(Item {
        name: span.name.into(),
        trace_id: id(&span.trace_id),
        span_id: id(&span.span_id),
        parent_span_id: id(&span.parent_span_id),
        kind: span.kind,
        start: span.start,
        end: span.end,
        status_code: span.status.code,
        status_message: span.status.message.into(),
        attributes: attributes(message, SPAN_ATTRIBUTES, budget, 1)?,
        dropped_attributes: span.dropped_attributes,
        events,
        ..Item::default()
    })
}

fn log_record(message: &[u8], budget: &mut ValueBudget) -> Result<Item, Rejection> {
    let log: LogRecord = decode(message)?;
    Ok(Item {
        name: log.event_name.into(),
        trace_id: id(&log.trace_id),
        span_id: id(&log.span_id),
        time: log.time,
        observed_time: log.observed_time,
        severity: log.severity.into(),
        severity_number: log.severity_number,
        body: last(message, LOG_BODY)?.map(|body| any_value(body, budget, 1)).transpose()?,
        attributes: attributes(message, LOG_ATTRIBUTES, budget, 1)?,
        dropped_attributes: log.dropped_attributes,
        ..Item::default()
    })
}

fn attributes(message: &[u8], field: u32, budget: &mut ValueBudget, depth: usize) -> Result<Attributes, Rejection> {
    budget.add_container(depth)?;
    let mut attributes = Attributes::new();
    for_each(message, field, |pair| {
        budget.add_values(2)?;
        let KeyValue { key } = decode(pair)?;
        let value = any_value(last(pair, PAIR_VALUE)?.unwrap_or_default(), budget, depth + 1)?;
        attributes.push((Value::String(key.into()), value));
        Ok(())
    })?;
    Ok(attributes)
}

fn any_value(message: &[u8], budget: &mut ValueBudget, depth: usize) -> Result<Value, Rejection> {
    Ok(match decode::<AnyValue>(message)?.scalar {
        Some(Scalar::Text(text)) => Value::from_text(&text),
        Some(Scalar::Bool(flag)) => Value::Bool(flag),
        Some(Scalar::Int(whole)) => Value::Int(whole),
        Some(Scalar::Double(double)) => Value::Double(double),
        Some(Scalar::Bytes(bytes)) => Value::Bytes(bytes.into()),
        None if let Some(array) = last(message, ARRAY_VALUE)? => {
            budget.add_container(depth)?;
            let mut items = Vec::new();
            for_each(array, VALUES, |item| {
                budget.add_values(1)?;
                items.push(any_value(item, budget, depth + 1)?);
                Ok(())
            })?;
            Value::list(items)
        }
        None if let Some(pairs) = last(message, KVLIST_VALUE)? => {
            Map::from_iter(attributes(pairs, VALUES, budget, depth)?).into()
        }
        None => Value::Null,
    })
}

fn id(bytes: &[u8]) -> SmolStr {
    hex::encode(bytes.get(..MAX_ID_BYTES).unwrap_or(bytes)).into()
}

fn decode<M: Message + Default>(message: &[u8]) -> Result<M, Rejection> {
    M::decode(message).map_err(not_protobuf)
}

/// prost's own words are not passed on, since they name this file's types.
fn not_protobuf<E>(_: E) -> Rejection {
    Malformed::NotOtlpProtobuf.into()
}

/// The last of the messages in `field`.
fn last(message: &[u8], field: u32) -> Result<Option<&[u8]>, Rejection> {
    let mut last = None;
    for_each(message, field, |inner| {
        last = Some(inner);
        Ok(())
    })?;
    Ok(last)
}

/// Visits each message in `field`, and builds none.
fn for_each<'a>(
    mut message: &'a [u8],
    field: u32,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Rejection>,
) -> Result<(), Rejection> {
    while !message.is_empty() {
        match decode_key(&mut message).map_err(not_protobuf)? {
            (number, wire_type) if number != field => {
                skip_field(wire_type, number, &mut message, DecodeContext::default()).map_err(not_protobuf)?
            }
            (_, WireType::LengthDelimited) => {
                let length =
                    usize::try_from(decode_varint(&mut message).map_err(not_protobuf)?).map_err(not_protobuf)?;
                visit(message.split_off(..length).ok_or(Malformed::NotOtlpProtobuf)?)?;
            }
            _ => return Err(Malformed::NotOtlpProtobuf.into()),
        }
    }
    Ok(())
}
