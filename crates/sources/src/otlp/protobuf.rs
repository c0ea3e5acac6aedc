//! The protobuf encoding, read into the shape of the JSON one.

use telltale_core::event::{MAX_EVENT_BYTES, Rejection};
use telltale_core::value::{Map, Value};

use super::Signal;
use super::shape::{Origin, Visit};

const MAX_DEPTH: usize = 100;
const MAX_FIELDS: usize = 30_000;

/// Each field that is wanted: its number, its name in JSON, and its type.
type Schema = [(u64, &'static str, Type)];

enum Type {
    Text,
    Hex,
    Bytes,
    Integer,
    Bool,
    Double,
    One(&'static Schema),
    Many(&'static Schema),
}

use Type::*;

static ANY_VALUE: [(u64, &str, Type); 7] = [
    (1, "stringValue", Text),
    (2, "boolValue", Bool),
    (3, "intValue", Integer),
    (4, "doubleValue", Double),
    (5, "arrayValue", One(&[(1, "values", Many(&ANY_VALUE))])),
    (6, "kvlistValue", One(&[(1, "values", Many(&KEY_VALUE))])),
    (7, "bytesValue", Bytes),
];
static KEY_VALUE: [(u64, &str, Type); 2] = [(1, "key", Text), (2, "value", One(&ANY_VALUE))];
static RESOURCE: &Schema = &[(1, "attributes", Many(&KEY_VALUE))];
static SCOPE: &Schema = &[(1, "name", Text), (2, "version", Text)];
static SPAN: &Schema = &[
    (1, "traceId", Hex),
    (2, "spanId", Hex),
    (4, "parentSpanId", Hex),
    (5, "name", Text),
    (6, "kind", Integer),
    (7, "startTimeUnixNano", Integer),
    (8, "endTimeUnixNano", Integer),
    (9, "attributes", Many(&KEY_VALUE)),
    (10, "droppedAttributesCount", Integer),
    (11, "events", Many(&[(1, "timeUnixNano", Integer), (2, "name", Text), (3, "attributes", Many(&KEY_VALUE))])),
    (15, "status", One(&[(2, "message", Text), (3, "code", Integer)])),
];
static LOG_RECORD: &Schema = &[
    (1, "timeUnixNano", Integer),
    (2, "severityNumber", Integer),
    (3, "severityText", Text),
    (5, "body", One(&ANY_VALUE)),
    (6, "attributes", Many(&KEY_VALUE)),
    (7, "droppedAttributesCount", Integer),
    (9, "traceId", Hex),
    (10, "spanId", Hex),
    (11, "observedTimeUnixNano", Integer),
    (12, "eventName", Text),
];

enum Wire<'a> {
    Number(u64),
    Delimited(&'a [u8]),
}

fn broken() -> Rejection {
    Rejection::Malformed("not a valid OTLP protobuf message".into())
}

pub fn read(signal: Signal, request: &[u8], visit: &mut Visit) -> Result<(), Rejection> {
    let schema = if signal == Signal::Traces { SPAN } else { LOG_RECORD };
    // Below the request, each level has what it is about in field 1, and its members in field 2.
    let about = |level: &[u8], schema: &Schema| {
        let mut about = Value::Null;
        each(level, 1, |bytes| message(bytes, schema, 0, &mut 0).map(|value| about = value)).map(|()| about)
    };
    each(request, 1, |resource| {
        let origin = Origin::of_resource(&about(resource, RESOURCE)?);
        each(resource, 2, |scope| {
            let origin = origin.within(&about(scope, SCOPE)?);
            each(scope, 2, |item| {
                visit(
                    &origin,
                    if item.len() > MAX_EVENT_BYTES {
                        Err(Rejection::TooLarge)
                    } else {
                        message(item, schema, 0, &mut 0)
                    },
                );
                Ok(())
            })
        })
    })
}

fn each<'a>(
    mut bytes: &'a [u8],
    wanted: u64,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Rejection>,
) -> Result<(), Rejection> {
    while !bytes.is_empty() {
        match next_field(&mut bytes).ok_or_else(broken)? {
            (number, Wire::Delimited(member)) if number == wanted => visit(member)?,
            (number, Wire::Number(_)) if number == wanted => return Err(broken()),
            _ => {}
        }
    }
    Ok(())
}

/// `fields` counts those of the whole record.
fn message(mut bytes: &[u8], schema: &Schema, depth: usize, fields: &mut usize) -> Result<Value, Rejection> {
    let (mut map, mut lists) = (Map::default(), Vec::<(&str, Vec<Value>)>::new());
    while !bytes.is_empty() {
        *fields += 1;
        if depth > MAX_DEPTH || *fields > MAX_FIELDS {
            return Err(Rejection::Malformed("the record is nested too deep, or has too many values".into()));
        }
        let (number, wire) = next_field(&mut bytes).ok_or_else(broken)?;
        let Some((_, name, kind)) = schema.iter().find(|(known, ..)| *known == number) else { continue };
        let value = match (kind, wire) {
            (Text, Wire::Delimited(text)) => str::from_utf8(text).map_err(|_| broken())?.into(),
            (Hex, Wire::Delimited(id)) => {
                (&*id.iter().take(16).map(|byte| format!("{byte:02x}")).collect::<String>()).into()
            }
            (Bytes, Wire::Delimited(bytes)) => Value::Bytes(bytes.into()),
            (Integer, Wire::Number(bits)) => Value::Int(bits.cast_signed()),
            (Bool, Wire::Number(bits)) => Value::Bool(bits != 0),
            (Double, Wire::Number(bits)) => Value::Double(f64::from_bits(bits)),
            (One(schema) | Many(schema), Wire::Delimited(inner)) => message(inner, schema, depth + 1, fields)?,
            _ => return Err(broken()),
        };
        match (kind, lists.iter_mut().find(|(known, _)| known == name)) {
            (Many(_), Some((_, list))) => list.push(value),
            (Many(_), None) => lists.push((name, vec![value])),
            _ => map.insert((*name).into(), value),
        }
    }
    lists.into_iter().for_each(|(name, list)| map.insert(name.into(), Value::list(list)));
    Ok(map.into())
}

fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Wire<'a>)> {
    let tag = varint(bytes)?;
    let wire = match tag & 7 {
        0 => Wire::Number(varint(bytes)?),
        1 => Wire::Number(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
        2 => {
            let length = usize::try_from(varint(bytes)?).ok()?;
            Wire::Delimited(bytes.split_off(..length)?)
        }
        5 => Wire::Number(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?).into()),
        _ => return None,
    };
    Some((tag >> 3, wire))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
}
