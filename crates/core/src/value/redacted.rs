//! Values that were replaced by a keyed hash.

use super::Value;

pub const PREFIX: &str = "redacted:";
/// Half of the digest, which also rules out extending it.
pub const HASH_BYTES: usize = 16;

impl Value {
    /// Whether it is a hash, or text with one in it.
    pub fn has_hash(&self) -> bool {
        let Value::String(text) = self else { return false };
        let is_hash = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2 * HASH_BYTES;
        text.len() >= PREFIX.len() + 2 * HASH_BYTES && text.split(PREFIX).skip(1).any(is_hash)
    }

    pub fn is_redacted(&self) -> bool {
        let Value::String(text) = self else { return false };
        text.len() == PREFIX.len() + 2 * HASH_BYTES
            && text.strip_prefix(PREFIX).is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }
}
