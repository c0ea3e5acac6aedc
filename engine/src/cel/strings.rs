//! String functions. Positions count code points. `None` means that there is no overload for the operands' types.

use super::eval::{Evaluated, Halt, MAX_VALUE_BYTES};
use super::functions::error;
use crate::value::Value::{self, Int, List, String as Text};

/// For functions whose result can be far larger than their operands, and must be refused before it is built.
fn within_limit(count: usize, bytes_each: usize, build: impl FnOnce() -> Value) -> Option<Evaluated> {
    Some(if count.saturating_mul(bytes_each) > MAX_VALUE_BYTES / 8 { Err(Halt::TooCostly) } else { Ok(build()) })
}

pub fn test(operands: &[Value], holds: fn(&str, &str) -> bool) -> Option<Evaluated> {
    let [Text(text), Text(part)] = operands else { return None };
    Some(Ok(Value::Bool(holds(text, part))))
}

pub fn convert(operands: &[Value], convert: fn(&str) -> String) -> Option<Evaluated> {
    let [Text(text)] = operands else { return None };
    Some(Ok(convert(text).as_str().into()))
}

pub fn position(operands: &[Value], find: fn(&str, &str) -> Option<usize>) -> Option<Evaluated> {
    let [Text(text), Text(part)] = operands else { return None };
    Some(Ok(Int(find(text, part).map_or(-1, |byte| text[..byte].chars().count() as i64))))
}

pub fn substring(operands: &[Value]) -> Option<Evaluated> {
    let (text, from, to) = match operands {
        [Text(text), Int(from)] => (text, *from, None),
        [Text(text), Int(from), Int(to)] => (text, *from, Some(*to)),
        _ => return None,
    };
    let byte = |n: i64| text.char_indices().map(|(byte, _)| byte).chain([text.len()]).nth(n.try_into().ok()?);
    let part = byte(from).zip(to.map_or(Some(text.len()), byte)).and_then(|(from, to)| text.get(from..to));
    Some(part.map(Value::from).ok_or_else(|| error("the substring is out of range")))
}

pub fn replace(operands: &[Value]) -> Option<Evaluated> {
    let [Text(text), Text(old), Text(new)] = operands else { return None };
    within_limit(text.matches(&**old).count(), new.len(), || text.replace(&**old, new).as_str().into())
}

pub fn split(operands: &[Value]) -> Option<Evaluated> {
    let [Text(text), Text(separator)] = operands else { return None };
    let parts = || text.split(&**separator).filter(|part| !(separator.is_empty() && part.is_empty()));
    within_limit(parts().count(), 2 * size_of::<Value>(), || Value::list(parts().map(Value::from).collect()))
}

pub fn join(operands: &[Value]) -> Option<Evaluated> {
    let (list, separator) = match operands {
        [List(list)] => (list, ""),
        [List(list), Text(separator)] => (list, &**separator),
        _ => return None,
    };
    let texts = list.items.iter().map(|item| if let Text(text) = item { Some(&**text) } else { None });
    let texts: Vec<&str> = texts.collect::<Option<_>>()?;
    within_limit(texts.len(), separator.len(), || texts.join(separator).as_str().into())
}
