//! The operator's dealings with the Kubernetes API server.

pub mod events;
pub mod lease;
#[cfg(test)]
pub mod mock;
pub mod watch;
pub mod writer;
