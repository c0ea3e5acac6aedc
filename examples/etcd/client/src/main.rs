//! A small etcd application. It reports each operation to Telltale, and checks nothing itself.

mod etcd;
mod members;

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use etcd::Etcd;
use telltale_client::Client;

/// Each has a watcher. The rule for a watch's backlog pages only once it has seen 100 watches.
const KEYS: u64 = 12;
const COMPACT_EVERY: u64 = 500;
const PAUSE: Duration = Duration::from_millis(4);
const RETRY: Duration = Duration::from_millis(500);
const FLUSH_FOR: Duration = Duration::from_secs(5);
const WATCH_FOR: Duration = Duration::from_secs(5);

#[derive(Parser)]
struct Args {
    /// The URL of each member
    #[arg(long, env = "ETCD_MEMBERS", default_value = "http://etcd:2379", value_delimiter = ',')]
    etcd: Vec<String>,
    /// Keys begin with it, so that pods do not write each other's
    #[arg(long, env = "HOSTNAME", default_value = "demo")]
    prefix: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Read, write and watch a few keys, and compact their history, for ever
    Run,
    /// Resume a watch at a delete that was just compacted: etcd-io/etcd#18089
    Trigger,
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
    let connect = |session: &str| Etcd::new(&args.etcd[0], telltale.named_session(session));
    let key = |number: u64| format!("{}/{}", args.prefix, number % KEYS);
    let outcome = match args.command {
        Command::Run => thread::scope(|scope| {
            for number in 0..KEYS {
                let (etcd, key) = (connect(&format!("watcher-{number}")), key(number));
                scope.spawn(move || follow(etcd, &key));
            }
            work(connect("worker"), key)
        }),
        Command::Share => members::share(members::connect(&telltale, &args.etcd, &args.prefix), &args.prefix),
        Command::Transact { compacted } => {
            members::transact(members::connect(&telltale, &args.etcd, &args.prefix), compacted)
        }
        Command::Trigger => {
            trigger(connect(&format!("trigger-{}", std::process::id())), &format!("{}/lease", args.prefix))
        }
    };
    telltale.flush(FLUSH_FOR);
    outcome
}

fn work(mut etcd: Etcd, key: impl Fn(u64) -> String) -> ! {
    let mut turn: u64 = 0;
    let mut oldest_needed = None;
    loop {
        turn += 1;
        let roll = scramble(turn);
        let done = match roll / KEYS % 10 {
            _ if turn.is_multiple_of(COMPACT_EVERY) => compact(&mut etcd, &key(roll), &mut oldest_needed),
            0..4 => etcd.put(&key(roll), &turn.to_string()).map(drop),
            4 => etcd.delete(&key(roll)).map(drop),
            _ => etcd.get(&key(roll)),
        };
        thread::sleep(done.inspect_err(|error| eprintln!("{error:#}")).map_or(RETRY, |()| PAUSE));
    }
}

/// Compacts at the put that it made the time before. Only a compaction at a delete sets off the bug.
fn compact(etcd: &mut Etcd, key: &str, oldest_needed: &mut Option<u64>) -> Result<()> {
    let revision = etcd.put(key, "checkpoint")?;
    oldest_needed.replace(revision).map_or(Ok(()), |previous| etcd.compact(previous))
}

/// So that the keys and the operations do not move in step.
fn scramble(turn: u64) -> u64 {
    turn.wrapping_mul(turn).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32
}

/// Watches as a cache would: each watch resumes where the one before it ended.
fn follow(mut etcd: Etcd, key: &str) {
    let mut from = 0;
    loop {
        from = match etcd.watch(key, from, WATCH_FOR) {
            Ok(changes) => changes.last().map_or(0, |last| last.revision + 1),
            Err(error) => {
                eprintln!("{error:#}");
                thread::sleep(RETRY);
                0
            }
        };
    }
}

fn trigger(mut etcd: Etcd, key: &str) -> Result<()> {
    println!("put      revision {}", etcd.put(key, "v1")?);
    let deleted_at = etcd.delete(key)?;
    println!("delete   revision {deleted_at}");
    println!("put      revision {}", etcd.put(key, "v2")?);
    etcd.compact(deleted_at)?;
    println!("compact  at {deleted_at}");
    let changes = etcd.watch(key, deleted_at, WATCH_FOR).context("etcd reported an error")?;
    let told: Vec<_> = changes.iter().map(|change| format!("{} at {}", change.kind, change.revision)).collect();
    println!("watch    from {deleted_at}: no error, and told of [{}]", told.join(", "));
    Ok(())
}
