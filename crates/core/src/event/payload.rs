//! An event's `args` or `result`.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::flat::{Flat, Members};
use crate::value::{Cell, Map, Value};

#[derive(Clone, Debug, Default)]
pub enum Payload {
    #[default]
    Empty,
    Flat(Flat),
    Value(Value),
}

impl Payload {
    pub fn flat(line: &Arc<str>, members: Members) -> Payload {
        if members.is_empty() { Payload::Empty } else { Payload::Flat(Flat { line: line.clone(), members }) }
    }

    /// Gives nothing unless this is an object that has it.
    pub fn member(&self, key: &Value) -> Option<Value> {
        match (self, key) {
            (Payload::Flat(flat), Value::String(wanted)) => flat.member(wanted.as_bytes()),
            (Payload::Value(Value::Map(map)), _) => match map.get(key) {
                Cell::Set(value) => Some(value.clone()),
                Cell::Absent | Cell::Doubtful => None,
            },
            _ => None,
        }
    }

    /// Whether `to_value` has to build it.
    pub fn is_built_on_demand(&self) -> bool {
        !matches!(self, Payload::Value(_))
    }

    pub fn to_value(&self) -> Value {
        match self {
            Payload::Empty => Map::default().into(),
            Payload::Flat(flat) => flat.entries().map(|(name, value)| (name.into(), value)).collect::<Map>().into(),
            Payload::Value(value) => value.clone(),
        }
    }

    pub fn is_empty_object(&self) -> bool {
        matches!(self, Payload::Empty) || matches!(self, Payload::Value(Value::Map(map)) if map.known_len() == Some(0))
    }

    pub fn is_blank(&self) -> bool {
        self.is_empty_object() || matches!(self, Payload::Value(Value::Null))
    }

    /// With only the members that `is_wanted` names, if it is flat.
    pub fn flat_part(&self, is_wanted: impl Fn(&str) -> bool) -> Option<Payload> {
        let Payload::Flat(flat) = self else { return None };
        Some(Payload::flat(&flat.line, flat.members_named(is_wanted)?))
    }

    /// Roughly the bytes that it takes, if `counted` has been counted already.
    pub fn weight_beside(&self, counted: Option<&Arc<str>>) -> usize {
        match self {
            Payload::Flat(flat) if !counted.is_some_and(|line| Arc::ptr_eq(line, &flat.line)) => flat.line.len(),
            Payload::Empty | Payload::Flat(_) => 0,
            Payload::Value(value) => value.weight(),
        }
    }
}

impl From<Value> for Payload {
    fn from(value: Value) -> Payload {
        Payload::Value(value)
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Payload::Flat(flat) => serializer.collect_map(flat.entries().map(|(name, value)| (name, value.to_json()))),
            _ => self.to_value().to_json().serialize(serializer),
        }
    }
}
