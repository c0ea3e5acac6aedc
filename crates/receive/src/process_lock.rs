//! Tells that a sender's process has ended while a forked child still holds its connection open.
//!
//! The sender locks one byte of the socket's folder, and names it in its hello. A child inherits no lock.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Flock, FlockType, fcntl_getlk};
use serde::Deserialize;

const MAX_HELLO_BYTES: usize = 4096;
const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Deserialize)]
pub struct ProcessLock {
    /// The folder's, since a sender that reaches the socket through another folder has locked that one.
    inode: u64,
    byte: u64,
}

#[derive(Deserialize)]
struct Hello {
    op: String,
    args: HelloArgs,
}

#[derive(Deserialize)]
struct HelloArgs {
    lock: ProcessLock,
}

impl ProcessLock {
    pub fn named_in(first_chunk: &[u8]) -> Option<ProcessLock> {
        let line = first_chunk[..first_chunk.len().min(MAX_HELLO_BYTES)].split(|byte| *byte == b'\n').next()?;
        let hello: Hello = serde_json::from_slice(line).ok()?;
        (hello.op == "telltale.hello").then_some(hello.args.lock)
    }

    /// Never ends if there is no lock, or none that can be seen.
    pub async fn released(lock: Option<ProcessLock>, folder: &Path) {
        let Some(lock) = lock else { return std::future::pending().await };
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            if lock.is_released(folder) {
                return;
            }
        }
    }

    fn is_released(self, folder: &Path) -> bool {
        let Ok(folder) = File::open(folder) else { return false };
        let byte = Flock { start: self.byte, length: 1, ..Flock::from(FlockType::WriteLock) };
        folder.metadata().is_ok_and(|folder| folder.ino() == self.inode) && fcntl_getlk(&folder, &byte) == Ok(None)
    }
}
