//! The operator's dealings with the Kubernetes API server.

pub mod events;
pub mod eviction;
pub mod image_proof;
pub mod lease;
#[cfg(test)]
pub mod mock;
pub mod surroundings;
pub mod watch;
pub mod writer;
