//! Values to and from JSON.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::{Map, Value};

impl Value {
    /// For people to read: types that JSON lacks become strings, and what is in doubt is left out.
    pub fn to_json(&self) -> Json {
        match self {
            Value::Null | Value::Optional(None) => Json::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Int(n) => (*n).into(),
            Value::Uint(n) => (*n).into(),
            Value::Double(x) if x.is_finite() => (*x).into(),
            Value::Double(x) => x.to_string().into(),
            Value::String(text) => (**text).into(),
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
        match self.to_json() {
            Json::String(text) => text,
            other => other.to_string(),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, n: i64) -> Result<Value, E> {
        Ok(Value::Int(n))
    }

    fn visit_u64<E>(self, n: u64) -> Result<Value, E> {
        Ok(i64::try_from(n).map_or(Value::Uint(n), Value::Int))
    }

    fn visit_f64<E>(self, x: f64) -> Result<Value, E> {
        Ok(Value::Double(x))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (mut items, mut weight) = (Vec::new(), 0);
        while let Some(item) = access.next_element::<Value>()? {
            weight = within_limit(weight + item.weight())?;
            items.push(item);
        }
        Ok(Value::list(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut map = Map::default();
        while let Some((key, value)) = access.next_entry()? {
            map.insert(key, value);
            within_limit(map.weight())?;
        }
        Ok(map.into())
    }
}

/// A megabyte of tiny objects would take a hundred once decoded.
fn within_limit<E: Error>(weight: usize) -> Result<usize, E> {
    if weight > 16 << 20 { Err(E::custom("too many values in one event")) } else { Ok(weight) }
}
