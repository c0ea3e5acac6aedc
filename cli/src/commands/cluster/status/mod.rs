//! `status`.

mod checker;
#[cfg(test)]
mod tests;
mod tree;
mod watch;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value as Json;

use crate::cluster::connect;
use crate::cluster::lookup::BundleObjects;
use crate::cluster::{ClusterContext, lookup};
use crate::output::document::Document;
use crate::output::format::Format;
use crate::output::hints::CommandHints;
use crate::output::{format, warn_escaped};

#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle's name, or BUNDLE.CHECKER. The default is every bundle in the namespace
    bundle: Option<String>,
    /// Keep it up to date
    #[arg(short, long)]
    watch: bool,
    /// List every checker, finding, pod and cause of inconclusive checks, however many
    #[arg(long)]
    all: bool,
    /// The shortest time between a watch's polls, which tests lower
    #[arg(long, hide = true, value_parser = connect::duration, default_value = "2s")]
    poll_interval: Duration,
}

/// How to draw.
#[derive(Clone, Copy)]
struct RenderOptions<'a> {
    hints: &'a CommandHints,
    now: Timestamp,
    all: bool,
}

pub fn run(args: &Args, cluster: &ClusterContext) -> Result<u8> {
    // Fetched before a watch too, so that a wrong name is an error and not a wait.
    let stored = fetch(args, cluster)?;
    if args.watch {
        return watch::run(args, cluster, stored);
    }
    match cluster.format() {
        Format::Text if stored.is_empty() => {
            warn_escaped(&empty_message(cluster));
            for staged in lookup::staged_bundles(&cluster.api, cluster.scope()) {
                warn_escaped(&lookup::suggest_command(&staged, "status", &cluster.hints));
            }
        }
        Format::Text => drop(crate::output::write(&draw(args, cluster, &stored, Timestamp::now())?.for_stdout())?),
        format => drop(crate::output::write(&format.encode(&as_list(&stored))?)?),
    }
    Ok(0)
}

fn fetch(args: &Args, cluster: &ClusterContext) -> Result<Vec<BundleObjects>> {
    Ok(match &args.bundle {
        Some(name) => vec![BundleObjects::named(&cluster.api, cluster.scope(), name)?],
        None => BundleObjects::all(&cluster.api, cluster.scope())?,
    })
}

fn empty_message(cluster: &ClusterContext) -> String {
    let hint = if cluster.scope().is_some() { " -A looks in all." } else { "" };
    format!("There is no CheckerBundle in {}.{hint}", lookup::place(cluster.scope()))
}

fn draw(args: &Args, cluster: &ClusterContext, stored: &[BundleObjects], now: Timestamp) -> Result<Document> {
    let mut document = Document::default();
    for bundle in stored {
        document.blank_line();
        document.append(tree::draw(&bundle.parse()?, RenderOptions { hints: &cluster.hints, now, all: args.all }));
    }
    if stored.is_empty() {
        document.push_plain(empty_message(cluster));
    }
    Ok(document)
}

fn as_list(stored: &[BundleObjects]) -> Json {
    format::list(stored.iter().flat_map(|stored| [&stored.bundle].into_iter().chain(&stored.rollouts)).cloned())
}
