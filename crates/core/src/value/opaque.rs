//! Values whose contents a checker cannot see. A check that needs the contents is inconclusive.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Value;

const REDACTED_PREFIX: &str = "redacted:";
/// The length of a redacted value's hash.
pub const HASH_BYTES: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub struct Opaque {
    pub kind: OpaqueKind,
    /// How the value is shown. As a key, the value is the same as this string.
    pub text: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OpaqueKind {
    /// A keyed hash stands for the value.
    Redacted,
    /// Text that was built from a redacted value, such as `'user/' + args.name`.
    PartlyRedacted,
    /// A number that does not fit 64 bits. Rounding it would make different numbers equal.
    WideNumber,
    /// Nothing is known of the value, not even whether it equals another.
    Uncaptured,
}

impl Value {
    pub fn opaque(kind: OpaqueKind, text: impl Into<Box<str>>) -> Value {
        Value::Opaque(Arc::new(Opaque { kind, text: text.into() }))
    }

    pub fn redacted(hash: &[u8; HASH_BYTES]) -> Value {
        Value::opaque(OpaqueKind::Redacted, format!("{REDACTED_PREFIX}{}", hex::encode(hash)))
    }

    /// A string as JSON carries it. JSON has no redacted kind, so evidence and relayed events use this exact form.
    #[inline]
    pub fn from_text(text: &str) -> Value {
        let is_hash = |hex: &str| hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        if text.len() == REDACTED_PREFIX.len() + 2 * HASH_BYTES
            && text.strip_prefix(REDACTED_PREFIX).is_some_and(is_hash)
        {
            return Value::opaque(OpaqueKind::Redacted, text);
        }
        text.into()
    }

    pub fn opaque_kind(&self) -> Option<OpaqueKind> {
        match self {
            Value::Opaque(opaque) => Some(opaque.kind),
            _ => None,
        }
    }

    pub fn is_opaque(&self) -> bool {
        matches!(self, Value::Opaque(_))
    }

    /// Whether this is a redacted value, or text that was built from one.
    pub fn is_redacted(&self) -> bool {
        matches!(self.opaque_kind(), Some(OpaqueKind::Redacted | OpaqueKind::PartlyRedacted))
    }

    /// The text of a string, or the text that stands for an opaque value.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Value::String(text) => Some(text),
            Value::Opaque(opaque) => Some(&opaque.text),
            _ => None,
        }
    }

    /// Whether `test` holds for this value or for any inside it.
    pub fn any(&self, test: fn(&Value) -> bool) -> bool {
        test(self)
            || match self {
                Value::List(list) => list.items.iter().any(|item| item.any(test)),
                Value::Map(map) => map.iter().any(|(key, value)| key.any(test) || value.any(test)),
                Value::Optional(Some(inner)) => inner.any(test),
                _ => false,
            }
    }
}
