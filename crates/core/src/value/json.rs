//! Values as JSON.

use serde_json::Value as Json;

use super::opaque::is_class_name;
use super::{Map, Value};

impl Value {
    /// Kinds that JSON lacks become strings, and what is in doubt is left out.
    pub fn to_json(&self) -> Json {
        match self {
            Value::Null | Value::Optional(None) => Json::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Int(n) => (*n).into(),
            Value::Uint(n) => (*n).into(),
            Value::Double(x) if x.is_finite() => (*x).into(),
            Value::Double(x) => x.to_string().into(),
            Value::String(text) => (**text).into(),
            Value::Opaque(opaque) => opaque.to_json(),
            Value::Bytes(bytes) => bytes.escape_ascii().to_string().into(),
            Value::Timestamp(time) => time.to_string().into(),
            Value::Duration(duration) => format!("{}s", duration.as_secs_f64()).into(),
            Value::List(list) => list.items.iter().map(Value::to_json).collect(),
            Value::Map(map) => map.iter().map(|(key, value)| (key.to_text(), value.to_json())).collect(),
            Value::Optional(Some(inner)) => inner.to_json(),
            Value::Type(name) => (*name).into(),
        }
    }

    /// Like JSON, but a string has no quotes.
    pub fn to_text(&self) -> String {
        if let Some(text) = self.as_text() {
            return text.into();
        }
        match self.to_json() {
            Json::String(text) => text,
            other => other.to_string(),
        }
    }

    /// The value as an event holds it: with no optionals or types, with text for keys, and with numbers as JSON gives
    /// them. So an event that a mapping built is checked as the same event in JSON would be.
    pub fn into_event_data(self) -> Value {
        if self.is_event_data() {
            return self;
        }
        match self {
            Value::Optional(inner) => inner.map_or(Value::Null, |inner| Value::clone(&inner).into_event_data()),
            Value::Uint(n) => i64::try_from(n).map_or(self, Value::Int),
            Value::List(list) => Value::list(list.items.iter().cloned().map(Value::into_event_data).collect()),
            Value::String(text) => Value::from_text(&text),
            Value::Map(map) if let Some(opaque) = as_marker(&map) => opaque,
            Value::Map(map) => {
                let name = |key: &Value| if key.as_text().is_some() { key.clone() } else { (*key.to_text()).into() };
                map.iter().map(|(key, value)| (name(key), value.clone().into_event_data())).collect::<Map>().into()
            }
            other => (*other.to_text()).into(),
        }
    }

    fn is_event_data(&self) -> bool {
        match self {
            Value::Optional(_) | Value::Type(_) => false,
            Value::Uint(n) => i64::try_from(*n).is_err(),
            Value::Double(x) => x.is_finite(),
            Value::String(text) => !is_class_name(text),
            Value::Map(map) if as_marker(map).is_some() => false,
            Value::List(list) => list.items.iter().all(Value::is_event_data),
            Value::Map(map) => map.iter().all(|(key, value)| key.as_text().is_some() && value.is_event_data()),
            _ => true,
        }
    }
}

fn as_marker(map: &Map) -> Option<Value> {
    if map.known_len() != Some(1) {
        return None;
    }
    map.iter().next().and_then(|(name, value)| Value::from_marker(name, value))
}
