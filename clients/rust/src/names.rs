//! Names for sessions, and ids for operations.

use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

/// The sidecar rejects an event with a longer `session`, `node` or `traceparent`.
pub const MAX_BYTES: usize = 256;

pub fn unique() -> String {
    static HOST: LazyLock<String> = LazyLock::new(|| std::env::var("HOSTNAME").unwrap_or_else(|_| "host".into()));
    fitted(&format!("{}-{}-{}", *HOST, random(), next_id()))
}

/// A pid is not enough: a restarted container has the same one. Nor is the seed, which a forked child inherits.
pub fn random() -> String {
    format!("{:012x}", RandomState::new().hash_one((SystemTime::now(), std::process::id())) >> 16)
}

pub fn program() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().unwrap_or_default().to_string_lossy().chars().take(100).collect()
}

pub fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Long names that differ stay different.
pub fn fitted(name: &str) -> String {
    if name.len() <= MAX_BYTES {
        return name.into();
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(name.as_bytes());
    format!("{}-{:016x}", &name[..name.floor_char_boundary(MAX_BYTES - 17)], hasher.finish())
}
