//! Turns a protobuf message into a value, by its descriptor.

use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value as Proto};
use telltale_core::value::{Map, Value};

use crate::http::body::text_or_digest;
use crate::http::secrets;

/// Fields that are not sent get their defaults, so a few bytes can stand for many values.
const MAX_VALUES: usize = 20_000;
const MAX_VALUES_PER_BYTE: usize = 8;
const SPARE_VALUES: usize = 500;

/// `None` if the bytes are no such message, or hold too many values.
pub fn decode(descriptor: MessageDescriptor, bytes: &[u8]) -> Option<Value> {
    let message = DynamicMessage::decode(descriptor, bytes).ok()?;
    let mut budget = MAX_VALUES.min(SPARE_VALUES + MAX_VALUES_PER_BYTE * bytes.len());
    fields(&message, &mut budget).map(secrets::hide)
}

fn fields(message: &DynamicMessage, budget: &mut usize) -> Option<Value> {
    let mut members = Map::default();
    for field in message.descriptor().fields() {
        if !field.supports_presence() || message.has_field(&field) {
            members.insert(field.name().into(), value(&message.get_field(&field), &field.kind(), budget)?);
        }
    }
    Some(members.into())
}

fn value(proto: &Proto, kind: &Kind, budget: &mut usize) -> Option<Value> {
    *budget = budget.checked_sub(1)?;
    Some(match proto {
        Proto::Bool(flag) => Value::Bool(*flag),
        Proto::I32(n) => Value::Int((*n).into()),
        Proto::I64(n) => Value::Int(*n),
        Proto::U32(n) => Value::Int((*n).into()),
        Proto::U64(n) => i64::try_from(*n).map_or(Value::Uint(*n), Value::Int),
        Proto::F32(x) => Value::Double((*x).into()),
        Proto::F64(x) => Value::Double(*x),
        Proto::String(text) => text.as_str().into(),
        Proto::Bytes(bytes) => text_or_digest(bytes),
        Proto::EnumNumber(n) => match kind.as_enum().and_then(|names| names.get_value(*n)) {
            Some(known) => known.name().into(),
            None => Value::Int((*n).into()),
        },
        Proto::Message(message) => fields(message, budget)?,
        Proto::List(items) => Value::list(items.iter().map(|item| value(item, kind, budget)).collect::<Option<_>>()?),
        Proto::Map(entries) => {
            let kind = kind.as_message()?.map_entry_value_field().kind();
            let entries = entries.iter().map(|(key, item)| Some((key_text(key), value(item, &kind, budget)?)));
            entries.collect::<Option<Map>>()?.into()
        }
    })
}

/// An event's maps have text for keys.
fn key_text(key: &MapKey) -> Value {
    let text = match key {
        MapKey::String(text) => return text.as_str().into(),
        MapKey::Bool(flag) => flag.to_string(),
        MapKey::I32(n) => n.to_string(),
        MapKey::I64(n) => n.to_string(),
        MapKey::U32(n) => n.to_string(),
        MapKey::U64(n) => n.to_string(),
    };
    text.as_str().into()
}
