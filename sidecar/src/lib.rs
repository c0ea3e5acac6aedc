//! Runs checkers and exports their verdicts, in one of two roles: a pod's sidecar, or a shard of the aggregator.
//!
//! ```text
//! app ─┬─▶ pod ────────┬─▶ common ─▶ config
//!      └─▶ aggregator ─┘
//! ```
//!
//! In both roles, one thread serves every connection and never waits for the threads that check and shrink evidence.

mod aggregator;
mod app;
mod common;
mod config;
mod pod;

pub use app::run;
pub use config::Config;
