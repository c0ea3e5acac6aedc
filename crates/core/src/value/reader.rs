//! Builds values from JSON text, in bounded memory.

use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};

use super::{Map, OpaqueKind, Value};

/// How deep a value may be nested.
pub const MAX_JSON_DEPTH: usize = 128;
/// For all that one reader builds. A megabyte of tiny objects would take a hundred once decoded.
const MAX_WEIGHT: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("not valid JSON: {}, at byte {}", .0.error_type, .0.index + 1)]
    Syntax(Box<JiterError>),
    #[error("values are nested more than {MAX_JSON_DEPTH} deep")]
    TooDeep,
    #[error("too many values in one event")]
    TooManyValues,
}

impl From<JiterError> for JsonError {
    #[cold]
    fn from(error: JiterError) -> JsonError {
        JsonError::Syntax(Box::new(error))
    }
}

/// What may still be built for one event or record, in bytes.
#[derive(Debug)]
pub struct ValueBudget(usize);

impl Default for ValueBudget {
    fn default() -> ValueBudget {
        ValueBudget(MAX_WEIGHT)
    }
}

impl ValueBudget {
    /// Pays for a list or a map that is inside `depth` others.
    pub fn add_container(&mut self, depth: usize) -> Result<(), JsonError> {
        if depth >= MAX_JSON_DEPTH {
            return Err(JsonError::TooDeep);
        }
        // A vector's first allocation has room for four.
        self.spend(size_of::<Map>() + 4 * size_of::<(Value, Value)>())
    }

    /// Pays for list items, or for keys and values. Their text is bounded by the size of the input.
    pub fn add_values(&mut self, count: usize) -> Result<(), JsonError> {
        self.spend(count * size_of::<Value>())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), JsonError> {
        self.0 = self.0.checked_sub(bytes).ok_or(JsonError::TooManyValues)?;
        Ok(())
    }
}

impl Value {
    /// Reads a whole JSON text. Like Python, it takes `NaN` and `Infinity` as numbers.
    pub fn from_json(text: &[u8]) -> Result<Value, JsonError> {
        let mut json = Jiter::new(text).with_allow_inf_nan();
        let value = Value::read(&mut json, &mut ValueBudget::default())?;
        json.finish()?;
        Ok(value)
    }

    /// Reads the next value of `json`.
    #[inline(always)]
    pub fn read(json: &mut Jiter, budget: &mut ValueBudget) -> Result<Value, JsonError> {
        let peek = json.peek()?;
        read_at(json, peek, budget, 0)
    }
}

#[inline(always)]
fn read_at(json: &mut Jiter, peek: Peek, budget: &mut ValueBudget, depth: usize) -> Result<Value, JsonError> {
    match peek {
        Peek::String => Ok(Value::from_text(json.known_str()?)),
        Peek::Null => Ok(json.known_null().map(|()| Value::Null)?),
        Peek::True | Peek::False => Ok(Value::Bool(json.known_bool(peek)?)),
        Peek::Array => read_list(json, budget, depth),
        Peek::Object => read_map(json, budget, depth),
        _ => read_number(json, peek),
    }
}

#[inline(always)]
fn read_number(json: &mut Jiter, peek: Peek) -> Result<Value, JsonError> {
    let start = json.current_index();
    match json.known_number(peek) {
        Ok(NumberAny::Int(NumberInt::Int(whole))) => Ok(Value::Int(whole)),
        Ok(NumberAny::Float(double)) if double.is_finite() => Ok(Value::Double(double)),
        _ => read_wide_number(json, peek, start),
    }
}

#[cold]
fn read_wide_number(json: &mut Jiter, peek: Peek, start: usize) -> Result<Value, JsonError> {
    // The parser refuses a whole number past 63 bits as it refuses a broken one, and then has not moved.
    if json.current_index() == start {
        json.known_skip(peek)?;
    }
    let text = String::from_utf8_lossy(json.slice_to_current(start));
    Ok(text.parse().map_or_else(|_| Value::opaque(OpaqueKind::WideNumber, text), Value::Uint))
}

#[inline(never)]
fn read_list(json: &mut Jiter, budget: &mut ValueBudget, depth: usize) -> Result<Value, JsonError> {
    budget.add_container(depth)?;
    let mut items = Vec::new();
    let mut next = json.known_array()?;
    while let Some(peek) = next {
        budget.add_values(1)?;
        items.push(read_at(json, peek, budget, depth + 1)?);
        next = json.array_step()?;
    }
    Ok(Value::list(items))
}

#[inline(never)]
fn read_map(json: &mut Jiter, budget: &mut ValueBudget, depth: usize) -> Result<Value, JsonError> {
    budget.add_container(depth)?;
    let mut entries = Vec::new();
    let mut next = json.known_object()?.map(Value::from_text);
    while let Some(key) = next {
        budget.add_values(2)?;
        let peek = json.peek()?;
        entries.push((key, read_at(json, peek, budget, depth + 1)?));
        next = json.next_key()?.map(Value::from_text);
    }
    if let [(name, value)] = &entries[..]
        && let Some(opaque) = Value::from_marker(name, value)
    {
        return Ok(opaque);
    }
    Ok(Map::from_iter(entries).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_never_rounded_into_another() {
        for (text, expected) in [
            ("-9223372036854775808", Value::Int(i64::MIN)),
            ("9223372036854775807", Value::Int(i64::MAX)),
            ("18446744073709551615", Value::Uint(u64::MAX)),
            ("0.1", Value::Double(0.1)),
        ] {
            let value = Value::from_json(text.as_bytes()).unwrap();
            assert_eq!((value.type_name(), value), (expected.type_name(), expected));
        }
        for text in ["18446744073709551616", "-9223372036854775809", "1e999", "NaN", "-Infinity"] {
            let value = Value::from_json(text.as_bytes()).unwrap();
            assert_eq!((value.opaque_kind(), value.as_text()), (Some(OpaqueKind::WideNumber), Some(text)));
        }
        for text in ["007", "1.", "-", "x"] {
            assert!(matches!(Value::from_json(text.as_bytes()), Err(JsonError::Syntax(_))), "{text}");
        }
    }
}
