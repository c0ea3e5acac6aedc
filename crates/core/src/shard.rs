//! Which shard has which key. Sidecars and aggregators of different versions must agree on it, so it never changes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::time::Time;
use crate::value::Value;

/// A pod of a workload that may be running.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub uid: Arc<str>,
    pub name: Arc<str>,
    /// When its first container started, if that is known yet.
    pub started: Option<Time>,
    /// It is being stopped, so its sidecar will not be started again.
    pub leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Default for Shard {
    fn default() -> Shard {
        Shard { index: 0, count: 1 }
    }
}

impl Shard {
    pub fn owns(self, key: &Value) -> bool {
        shard_of(key, self.count) == self.index
    }
}

pub fn shard_of(key: &Value, shards: usize) -> usize {
    if shards <= 1 { 0 } else { (stable_hash(key) % shards as u64) as usize }
}

/// One of a hundred, for canaries. Any canary has the first, and so all of a checker that has no key.
pub fn bucket_of(key: &Value) -> u8 {
    if *key == Value::Null { 0 } else { ((stable_hash(key) >> 32) % 100) as u8 }
}

fn stable_hash(key: &Value) -> u64 {
    let mut hasher = Sha256::new();
    write(key, &mut hasher);
    hasher.finalize().iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// Keys that are equal are written alike. Others may be too, which only puts them on one shard.
fn write(value: &Value, hasher: &mut Sha256) {
    if let Some(whole) = value.as_whole() {
        return hasher.update(whole.to_string());
    }
    match value {
        Value::String(text) => hasher.update(text.as_bytes()),
        Value::Opaque(opaque) => hasher.update(opaque.text.as_bytes()),
        Value::Bytes(bytes) => hasher.update(bytes),
        Value::Bool(flag) => hasher.update([u8::from(*flag)]),
        Value::Double(x) if !x.is_nan() => hasher.update(x.to_be_bytes()),
        Value::Timestamp(time) => hasher.update(time.as_nanosecond().to_be_bytes()),
        Value::Duration(duration) => hasher.update(duration.as_nanos().to_be_bytes()),
        Value::List(list) => list.items.iter().for_each(|item| write(item, hasher)),
        Value::Map(map) => map.iter().flat_map(|(key, value)| [key, value]).for_each(|part| write(part, hasher)),
        Value::Optional(Some(inner)) => write(inner, hasher),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_start_of_the_keys_sha_256() {
        for (key, hash) in [
            (Value::Null, 0xe3b0_c442_98fc_1c14),
            ("a".into(), 0xca97_8112_ca1b_bdca),
            (Value::Int(1), 0x6b86_b273_ff34_fce1),
            (Value::Double(1.0), 0x6b86_b273_ff34_fce1),
            (Value::list(vec!["a".into(), "bc".into()]), 0xba78_16bf_8f01_cfea),
        ] {
            assert_eq!(stable_hash(&key), hash, "{key}");
        }
    }
}
