//! The table of functions and operators that need all their operands, and the conversions among them.

use std::ops::RangeInclusive;

use cel::common::ast::operators as op;
use jiff::Timestamp;

use super::eval::{Evaluated, Halt};
use super::{operators, strings};
use crate::text::shorten;
use crate::time::parse_signed_duration;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Global,
    Method,
}

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    style: Style,
    /// A method's receiver counts as the first.
    operands: RangeInclusive<usize>,
    /// Gives `None` when it has no overload for the operands' types.
    body: fn(&[Value]) -> Option<Evaluated>,
}

const fn global(name: &'static str, operands: usize, body: fn(&[Value]) -> Option<Evaluated>) -> Function {
    Function { name, style: Style::Global, operands: operands..=operands, body }
}

const fn method(
    name: &'static str,
    operands: RangeInclusive<usize>,
    body: fn(&[Value]) -> Option<Evaluated>,
) -> Function {
    Function { name, style: Style::Method, operands, body }
}

pub static FUNCTIONS: &[Function] = &[
    global(op::EQUALS, 2, |v| Some(Ok(Value::Bool(operators::equal(&v[0], &v[1]))))),
    global(op::NOT_EQUALS, 2, |v| Some(Ok(Value::Bool(!operators::equal(&v[0], &v[1]))))),
    global(op::LESS, 2, |v| operators::ordered(&v[0], &v[1], |order| order.is_lt())),
    global(op::LESS_EQUALS, 2, |v| operators::ordered(&v[0], &v[1], |order| order.is_le())),
    global(op::GREATER, 2, |v| operators::ordered(&v[0], &v[1], |order| order.is_gt())),
    global(op::GREATER_EQUALS, 2, |v| operators::ordered(&v[0], &v[1], |order| order.is_ge())),
    global(op::ADD, 2, |v| operators::add(&v[0], &v[1])),
    global(op::SUBSTRACT, 2, |v| operators::subtract(&v[0], &v[1])),
    global(op::MULTIPLY, 2, |v| operators::multiply(&v[0], &v[1])),
    global(op::DIVIDE, 2, |v| operators::divide(&v[0], &v[1])),
    global(op::MODULO, 2, |v| operators::remainder(&v[0], &v[1])),
    global(op::NEGATE, 1, |v| operators::negate(&v[0])),
    global(op::LOGICAL_NOT, 1, |v| operators::not(&v[0])),
    global("size", 1, size),
    method("size", 1..=1, size),
    global("dyn", 1, |v| Some(Ok(v[0].clone()))),
    global("int", 1, int),
    global("uint", 1, uint),
    global("double", 1, double),
    global("bool", 1, boolean),
    global("string", 1, string),
    global("bytes", 1, bytes),
    global("duration", 1, duration),
    global("timestamp", 1, timestamp),
    global("optional.of", 1, |v| Some(Ok(Value::optional(Some(v[0].clone()))))),
    global("optional.none", 0, |_| Some(Ok(Value::Optional(None)))),
    method("hasValue", 1..=1, |v| optional(v).map(|inner| Ok(Value::Bool(inner.is_some())))),
    method("value", 1..=1, |v| optional(v).map(|inner| inner.cloned().ok_or(error("the optional has no value")))),
    method("sum", 1..=1, |v| operators::sum(items(v)?)),
    method("min", 1..=1, |v| operators::extreme(items(v)?, |order| order.is_lt())),
    method("max", 1..=1, |v| operators::extreme(items(v)?, |order| order.is_gt())),
    method("contains", 2..=2, |v| strings::test(v, |text, part| text.contains(part))),
    method("startsWith", 2..=2, |v| strings::test(v, |text, part| text.starts_with(part))),
    method("endsWith", 2..=2, |v| strings::test(v, |text, part| text.ends_with(part))),
    method("lowerAscii", 1..=1, |v| strings::convert(v, str::to_ascii_lowercase)),
    method("upperAscii", 1..=1, |v| strings::convert(v, str::to_ascii_uppercase)),
    method("trim", 1..=1, |v| strings::convert(v, |text| text.trim().to_owned())),
    method("indexOf", 2..=2, |v| strings::position(v, |text, part| text.find(part))),
    method("lastIndexOf", 2..=2, |v| strings::position(v, |text, part| text.rfind(part))),
    method("substring", 2..=3, strings::substring),
    method("replace", 3..=3, strings::replace),
    method("split", 2..=2, strings::split),
    method("join", 1..=2, strings::join),
];

impl Function {
    pub fn accepts(&self, name: &str, style: Style, operands: usize) -> bool {
        self.name == name && self.style == style && self.operands.contains(&operands)
    }

    /// It does not look inside the entries of its operands, so neither their size nor doubt there matters.
    pub fn is_shallow(&self) -> bool {
        matches!(self.name, "size" | "dyn" | "hasValue" | "value")
    }

    /// What a call allocated to give `value`, whose elements it shares with its operands.
    pub fn bytes_written(&self, value: &Value) -> usize {
        match value {
            _ if self.is_shallow() => 0,
            Value::List(list) => list.items.len() * size_of::<Value>(),
            Value::String(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    pub fn apply(&self, operands: &[Value]) -> Evaluated {
        (self.body)(operands).unwrap_or_else(|| {
            let types: Vec<_> = operands.iter().map(Value::type_name).collect();
            Err(error(format!("`{}` does not apply to {}", self.name.trim_matches('_'), types.join(" and "))))
        })
    }
}

pub(super) fn error(message: impl Into<String>) -> Halt {
    Halt::Error(message.into())
}

fn items(operands: &[Value]) -> Option<&[Value]> {
    match operands {
        [Value::List(list)] => Some(&list.items),
        _ => None,
    }
}

fn optional(operands: &[Value]) -> Option<Option<&Value>> {
    match operands {
        [Value::Optional(inner)] => Some(inner.as_deref()),
        _ => None,
    }
}

fn size(operands: &[Value]) -> Option<Evaluated> {
    let size = match &operands[0] {
        Value::String(text) => Some(text.chars().count()),
        Value::Bytes(bytes) => Some(bytes.len()),
        Value::List(list) => Some(list.items.len()),
        Value::Map(map) => map.known_len(),
        _ => return None,
    };
    Some(size.map(|size| Value::Int(size as i64)).ok_or(Halt::Unknown))
}

fn converted(from: &[Value], to: &str, value: Option<Value>) -> Option<Evaluated> {
    Some(value.ok_or_else(|| error(format!("cannot convert {} to {to}", shorten(from[0].to_string(), 60)))))
}

/// The whole number that a conversion to `int` or `uint` starts from.
fn truncated(value: &Value) -> Option<Option<i128>> {
    Some(match value {
        Value::Int(_) | Value::Uint(_) => value.as_whole(),
        Value::Double(x) => Value::Double(x.trunc()).as_whole(),
        Value::String(text) => text.parse().ok(),
        _ => return None,
    })
}

fn int(from: &[Value]) -> Option<Evaluated> {
    let whole = match &from[0] {
        Value::Timestamp(time) => Some(time.as_second().into()),
        other => truncated(other)?,
    };
    converted(from, "int", whole.and_then(|n| n.try_into().ok()).map(Value::Int))
}

fn uint(from: &[Value]) -> Option<Evaluated> {
    converted(from, "uint", truncated(&from[0])?.and_then(|n| n.try_into().ok()).map(Value::Uint))
}

fn double(from: &[Value]) -> Option<Evaluated> {
    let x = match &from[0] {
        Value::Int(n) => Some(*n as f64),
        Value::Uint(n) => Some(*n as f64),
        Value::Double(x) => Some(*x),
        Value::String(text) => text.parse().ok(),
        _ => return None,
    };
    converted(from, "double", x.map(Value::Double))
}

fn boolean(from: &[Value]) -> Option<Evaluated> {
    let flag = match &from[0] {
        Value::Bool(flag) => Some(*flag),
        Value::String(text) => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
            _ => None,
        },
        _ => return None,
    };
    converted(from, "bool", flag.map(Value::Bool))
}

fn string(from: &[Value]) -> Option<Evaluated> {
    let text = match &from[0] {
        Value::Null | Value::List(_) | Value::Map(_) | Value::Optional(_) => return None,
        Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).ok(),
        Value::Double(x) => Some(x.to_string()),
        other => Some(other.to_text()),
    };
    converted(from, "string", text.as_deref().map(Value::from))
}

fn bytes(from: &[Value]) -> Option<Evaluated> {
    match &from[0] {
        Value::Bytes(_) => Some(Ok(from[0].clone())),
        Value::String(text) => Some(Ok(Value::Bytes(text.as_bytes().into()))),
        _ => None,
    }
}

fn duration(from: &[Value]) -> Option<Evaluated> {
    let duration = match &from[0] {
        Value::Duration(duration) => Some(*duration),
        Value::String(text) => parse_signed_duration(text),
        _ => return None,
    };
    converted(from, "duration", duration.map(Value::Duration))
}

fn timestamp(from: &[Value]) -> Option<Evaluated> {
    let time = match &from[0] {
        Value::Timestamp(time) => Some(*time),
        Value::String(text) => text.parse().ok(),
        Value::Int(seconds) => Timestamp::from_second(*seconds).ok(),
        _ => return None,
    };
    converted(from, "timestamp", time.map(Value::Timestamp))
}
