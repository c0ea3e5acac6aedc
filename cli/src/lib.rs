//! `telltale`, which is also `kubectl telltale`: lint bundles, replay events, and steer a rollout in a cluster.

mod check;
mod cluster;
mod completion;
mod derive;
mod gate;
mod input;
mod invocation;
mod lint;
mod mutate;
mod record;
mod recording;
mod report;
mod timeline;
mod traces;

use std::io::{BufWriter, ErrorKind, StdoutLock, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use crate::invocation::Invocation;

/// For bad input. It is also what clap exits with.
const BAD_INPUT: u8 = 2;

#[derive(Parser)]
#[command(name = "telltale", version, about = "Semantic checkers that earn the right to page")]
#[command(after_help = "lint, check, gate, record, derive, mutate and completion need no cluster. The others take \
                        kubectl's\n-n, -A, -o, --context, --kubeconfig, --as and --request-timeout, before or after \
                        the command.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Cluster(Box<cluster::Command>),
    Lint(lint::Args),
    Check(check::Args),
    Gate(gate::Args),
    Record(record::Args),
    Derive(Box<derive::Args>),
    Mutate(mutate::Args),
    Completion(completion::Args),
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Output {
    #[default]
    Text,
    Json,
}

/// Every command and flag.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let invocation = Invocation::new(std::env::args_os());
    ExitCode::from(run(&invocation).unwrap_or_else(|error| {
        warn(&format!("error: {error:#}"));
        BAD_INPUT
    }))
}

fn run(invocation: &Invocation) -> anyhow::Result<u8> {
    if let Some(words) = invocation.words_to_complete() {
        print(&completion::for_kubectl(command(), &words))?;
        return Ok(0);
    }
    let matches = command().bin_name(invocation.program()).get_matches_from(invocation.arguments());
    match Cli::from_arg_matches(&matches)?.command {
        Command::Cluster(command) => cluster::run(&command, invocation.program()),
        Command::Lint(args) => lint::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Gate(args) => gate::run(&args),
        Command::Record(args) => record::run(&args),
        Command::Derive(args) => derive::run(&args),
        Command::Mutate(args) => mutate::run(&args),
        Command::Completion(args) => completion::run(&args, command(), invocation.program()),
    }
}

/// A reader that has seen enough, as `head` has, is no error.
fn print(text: &str) -> std::io::Result<()> {
    write(&format!("{text}\n")).map(drop)
}

/// On one line, which is never held in memory as a whole.
fn print_json(value: &impl serde::Serialize) -> std::io::Result<()> {
    let written = to_stdout(|stdout| {
        serde_json::to_writer(&mut *stdout, value)?;
        stdout.write_all(b"\n")
    });
    written.map(drop)
}

/// Whether anybody still reads.
fn write(text: &str) -> std::io::Result<bool> {
    to_stdout(|stdout| stdout.write_all(text.as_bytes()))
}

fn to_stdout(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> std::io::Result<()>) -> std::io::Result<bool> {
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

fn warn(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(std::io::stderr(), "{text}");
}
