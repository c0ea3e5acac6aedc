//! What stands in an event for a stored value.

use sha2::{Digest, Sha256};
use telltale_core::value::Value;

const DIGEST_BYTES: usize = 8;

/// The first 16 hex digits of the value's SHA-256, as a string.
pub fn digest(value: &[u8]) -> Value {
    let mut digester = Digester::default();
    digester.update(value);
    digester.finish()
}

/// Gives the [`digest`] of a value that comes in pieces, so that it need not be held.
#[derive(Clone, Debug, Default)]
pub struct Digester(Sha256);

impl Digester {
    pub fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    pub fn finish(self) -> Value {
        let mut digits = [0; 2 * DIGEST_BYTES];
        hex::encode_to_slice(&self.0.finalize()[..DIGEST_BYTES], &mut digits).unwrap_or_default();
        str::from_utf8(&digits).unwrap_or_default().into()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_digest_is_the_start_of_the_sha_256() {
        assert_eq!(super::digest(b"abc"), "ba7816bf8f01cfea".into());
    }
}
