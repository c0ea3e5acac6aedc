//! The locks and elections that the server runs for a client. Their replies do not tell what they wrote, or when.

use telltale_core::value::Value;

use super::keys;
use super::kv::Effects;
use super::proto::{self, AcquireRequest, LeaderRequest, UnlockRequest};

#[derive(Clone, Copy)]
pub enum Recipe {
    /// Puts a key under `NAME/`, which is named after the lease. It deletes the key if it gives up.
    Acquire,
    Unlock,
    /// Changes or deletes the leader's key.
    Lead,
}

/// All that the call may do.
pub fn effects(recipe: Recipe, bytes: &[u8]) -> Option<Effects> {
    let mut effects = Effects::default();
    match recipe {
        Recipe::Acquire => {
            let AcquireRequest { name, lease } = proto::decode(bytes)?;
            let under = |suffix: &str| [&name, suffix.as_bytes()].concat();
            let sign = if lease < 0 { "-" } else { "" };
            effects.put(&under(&format!("/{sign}{:x}", lease.unsigned_abs())), Value::Null);
            effects.ranges.push(keys::range(&under("/"), &under("0")).into());
        }
        Recipe::Unlock => effects.removes.push(keys::key(&proto::decode::<UnlockRequest>(bytes)?.key)),
        Recipe::Lead => {
            let key = proto::decode::<LeaderRequest>(bytes)?.leader?.key;
            effects.put(&key, Value::Null);
            effects.removes.push(keys::key(&key));
        }
    }
    Some(effects)
}
