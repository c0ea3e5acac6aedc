//! What `make bench` measures Telltale against. Each command prints one JSON object.

mod baseline;
mod etcd;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// The benchmark's checker, written by hand
    Baseline { events: PathBuf },
    /// Load an etcd over gRPC, and report each operation to $TELLTALE_SOCKET
    Etcd { address: String, seconds: u64 },
}

fn main() -> Result<()> {
    let outcome = match Command::parse() {
        Command::Baseline { events } => baseline::check(&events)?,
        Command::Etcd { address, seconds } => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(etcd::load(&address, Duration::from_secs(seconds)))?
        }
    };
    println!("{outcome}");
    Ok(())
}
