//! Choices that look random, and are the same on every machine and in every version.

/// FNV-1a, with a last mix so that the low bits depend on all of the input.
pub fn stable_hash(text: &str) -> u64 {
    let hash =
        text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let hash = (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ (hash >> 32)
}

pub fn pick<T>(choices: &[T], seed: u64) -> Option<&T> {
    choices.get(seed.checked_rem(choices.len() as u64)? as usize)
}
