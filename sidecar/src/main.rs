//! The sidecar: takes a pod's events, runs its checkers, and exports the verdicts.
//!
//! ```text
//!                        ┌─▶ relay ─▶ feeds ─▶ aggregator
//! receive ─▶ inbox ─▶ checking ─▶ roster ─▶ metrics, cases ─▶ spans, outbox ─▶ link ─▶ operator
//!              ▲                                                                │
//!              └───────────────────── checkers and modes ◀──────────────────────┘ (or a bundle file)
//! ```
//!
//! One thread does all the I/O and never waits for the others, which check and cut evidence. What the inbox has no room
//! for is dropped, counted and marked as a gap.

mod aggregator;
mod app;
mod bundle_file;
mod cases;
mod checking;
mod clock;
mod config;
mod dial;
mod duty;
mod fairness;
mod feeds;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod inbox;
mod link;
mod metrics;
mod orders;
mod outbox;
mod receive;
mod roster;
mod route;
mod spans;
mod streams;
mod tail;
mod threads;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

fn main() -> ExitCode {
    let config = config::Config::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr).init();
    match app::run(config) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
