//! Values in bytes. Unlike JSON this keeps each value's type, and it costs the tap less.

use telltale_core::value::{MAX_JSON_DEPTH, Map, OpaqueKind, Value};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const UINT: u8 = 4;
const DOUBLE: u8 = 5;
const STRING: u8 = 6;
const LIST: u8 = 7;
const MAP: u8 = 8;
const OPAQUE: u8 = 9;
/// Ends a list or a map.
const END: u8 = 10;
const OPAQUE_KINDS: [OpaqueKind; 5] = [
    OpaqueKind::Redacted,
    OpaqueKind::PartlyRedacted,
    OpaqueKind::WideNumber,
    OpaqueKind::Uncaptured,
    OpaqueKind::Digest,
];
/// A decoder puts a body inside a few maps of its own.
const MAX_DEPTH: usize = 2 * MAX_JSON_DEPTH;

pub fn put_text(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}

pub fn put(out: &mut Vec<u8>, value: &Value) {
    let mut number = |tag, bytes: [u8; 8]| {
        out.push(tag);
        out.extend_from_slice(&bytes);
    };
    match value {
        Value::Int(int) => number(INT, int.to_le_bytes()),
        Value::Uint(uint) => number(UINT, uint.to_le_bytes()),
        Value::Double(double) => number(DOUBLE, double.to_le_bytes()),
        Value::Null => out.push(NULL),
        Value::Bool(flag) => out.push(if *flag { TRUE } else { FALSE }),
        Value::String(text) => {
            out.push(STRING);
            put_text(out, text);
        }
        Value::List(list) => {
            out.push(LIST);
            list.items.iter().for_each(|item| put(out, item));
            out.push(END);
        }
        Value::Map(map) => {
            out.push(MAP);
            for (key, member) in map.iter() {
                put(out, key);
                put(out, member);
            }
            out.push(END);
        }
        Value::Opaque(opaque) => {
            out.extend([OPAQUE, OPAQUE_KINDS.iter().take_while(|kind| **kind != opaque.kind).count() as u8]);
            put_text(out, &opaque.text);
        }
        // No decoder makes these.
        Value::Bytes(_) | Value::Timestamp(_) | Value::Duration(_) | Value::Optional(_) | Value::Type(_) => {
            put(out, &Value::opaque(OpaqueKind::Uncaptured, "<Value>"));
        }
    }
}

/// The bytes that are left. Each method gives nothing if they are damaged.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub fn text(&mut self) -> Option<&'a str> {
        let length = u32::from_le_bytes(self.array()?) as usize;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    pub fn value(&mut self) -> Option<Value> {
        self.value_within(MAX_DEPTH)
    }

    fn value_within(&mut self, depth: usize) -> Option<Value> {
        let depth = depth.checked_sub(1)?;
        Some(match self.array()? {
            [NULL] => Value::Null,
            [FALSE] => Value::Bool(false),
            [TRUE] => Value::Bool(true),
            [INT] => Value::Int(i64::from_le_bytes(self.array()?)),
            [UINT] => Value::Uint(u64::from_le_bytes(self.array()?)),
            [DOUBLE] => Value::Double(f64::from_le_bytes(self.array()?)),
            [STRING] => self.text()?.into(),
            [LIST] => {
                let items = std::iter::from_fn(|| self.has_more().then(|| self.value_within(depth)));
                Value::list(items.collect::<Option<_>>()?)
            }
            [MAP] => {
                let members = std::iter::from_fn(|| {
                    self.has_more().then(|| Some((self.value_within(depth)?, self.value_within(depth)?)))
                });
                members.collect::<Option<Map>>()?.into()
            }
            [OPAQUE] => Value::opaque(*OPAQUE_KINDS.get(usize::from(self.array::<1>()?[0]))?, self.text()?),
            _ => return None,
        })
    }

    fn has_more(&mut self) -> bool {
        self.0.strip_prefix(&[END]).map(|rest| self.0 = rest).is_none()
    }
}
