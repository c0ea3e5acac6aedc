//! The live tap: reads a host's traffic on some ports, and tells a sidecar of its operations.
//!
//! ```text
//! kernel ─▶ Ring ─▶ Capture, with the decoders ─▶ Feed ─frames─▶ sidecar
//!                      ▲                                            │
//!                      └─────────────────── Order ──────────────────┘
//! ```
//!
//! It is never in a request's path, and it waits for nothing. What it cannot keep up with is dropped, as a gap.

pub mod capture;
mod clock;
pub mod fault;
mod feed;
pub mod frames;
mod link;
pub mod ports;
mod ring;
pub mod service;
mod sockets;
