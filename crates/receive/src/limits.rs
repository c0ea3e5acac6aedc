//! Bounds on what sources hold for their clients.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use telltale_core::event::MAX_EVENT_BYTES;

/// For each listener.
pub const MAX_CONNECTIONS: usize = 512;
/// As sent, and also once decompressed. It is twice what gRPC servers take by default.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;

/// The bytes of unfinished input that all connections together may hold. Clones share one count of partial lines.
#[derive(Clone)]
pub struct MemoryLimits {
    pub(crate) max_body_bytes: usize,
    max_partial_line_bytes: usize,
    partial_line_bytes: Arc<AtomicUsize>,
}

impl MemoryLimits {
    /// For a process that shares a pod's memory with the application. Input over these limits is lost.
    pub fn small() -> MemoryLimits {
        MemoryLimits::new(2 * MAX_REQUEST_BYTES, 8 * MAX_EVENT_BYTES)
    }

    /// Enough for every connection of a socket and a port to hold its largest input at once.
    pub fn lossless() -> MemoryLimits {
        MemoryLimits::new(MAX_CONNECTIONS * MAX_REQUEST_BYTES, 2 * MAX_CONNECTIONS * MAX_EVENT_BYTES)
    }

    fn new(max_body_bytes: usize, max_partial_line_bytes: usize) -> MemoryLimits {
        MemoryLimits { max_body_bytes, max_partial_line_bytes, partial_line_bytes: Arc::default() }
    }

    /// Returns whether there was room.
    pub(crate) fn reserve_partial_line(&self, bytes: usize) -> bool {
        let add = |held: usize| Some(held + bytes).filter(|total| *total <= self.max_partial_line_bytes);
        self.partial_line_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    pub(crate) fn release_partial_line(&self, bytes: usize) {
        self.partial_line_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }
}
