//! A small etcd application. It reports each operation to Telltale, and checks nothing itself.

mod etcd;
mod members;

use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand};
use telltale_client::Client;

const FLUSH_FOR: Duration = Duration::from_secs(5);

#[derive(Parser)]
struct Args {
    /// The URL of each member
    #[arg(long, env = "ETCD_MEMBERS", default_value = "http://etcd:2379", value_delimiter = ',')]
    etcd: Vec<String>,
    /// Tells this pod's sessions and values from the others'
    #[arg(long, env = "HOSTNAME", default_value = "demo")]
    name: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Read and write the same keys as the other pods, on every member, for ever
    Share,
    /// Write a key in a transaction that also reads, and then read the key on every member
    Transact {
        /// Read at a revision that was compacted: etcd-io/etcd#18667
        #[arg(long)]
        compacted: bool,
    },
}

fn main() -> Result<()> {
    let args = Args::parse();
    let telltale = Client::from_env();
    let members = members::connect(&telltale, &args.etcd, &args.name);
    let outcome = match args.command {
        Command::Share => members::share(members, &args.name),
        Command::Transact { compacted } => members::transact(members, compacted),
    };
    telltale.flush(FLUSH_FOR);
    outcome
}
