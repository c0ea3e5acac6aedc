//! Telltale in a real cluster, installed from its chart, beside a real Prometheus. `make test` runs these.
//!
//! A test that something does not happen first waits for a sign that it would have happened by now.
#![cfg(test)]

mod admission;
mod alerts;
mod certificates;
mod chart;
mod deploys;
mod derived;
mod earning;
mod guards;
mod harness;
mod helm;
mod injection;
mod lifecycle;
mod otlp;
mod outages;
mod pacing;
mod plugin;
mod promotion;
mod rollout;
mod tenants;
mod workload;
