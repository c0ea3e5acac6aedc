//! The operator: injects sidecars, tells them what to run, and promotes checkers on what they report.
//!
//! - `watch` keeps small views of the cluster's objects, which all the rest reads.
//! - `webhook` admits bundles and, through `inject`, adds sidecars to pods.
//! - `trust` keeps the certificates fresh, for the webhooks and the link.
//! - `link` talks to sidecars. Its `Hub` is the only thing that they and the controller share.
//! - `leader` runs the controller during each term that `leadership` wins.
//! - `controller` is the only writer. Once a second it steps `telltale_rollout` and stores what was decided.

mod announcer;
mod app;
mod config;
mod controller;
mod inject;
mod leader;
mod leadership;
mod link;
mod metrics;
mod server;
#[cfg(test)]
mod stand_in;
mod trust;
mod watch;
mod webhook;

use clap::Parser;
use tracing_subscriber::EnvFilter;

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let config = config::Config::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt().with_env_filter(filter).with_target(false).init();
    app::run(config).await
}
