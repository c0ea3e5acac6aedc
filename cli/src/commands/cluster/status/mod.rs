//! `status`.

mod checker;
#[cfg(test)]
mod tests;
mod tree;
mod watch;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value as Json;

use crate::cluster::lookup::Stored;
use crate::cluster::{Session, lookup};
use crate::output::document::Page;
use crate::output::format::Format;
use crate::output::hints::Voice;
use crate::output::{format, remark};

#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle's name, or BUNDLE.CHECKER. The default is every bundle in the namespace
    bundle: Option<String>,
    /// Keep it up to date
    #[arg(short, long)]
    watch: bool,
    /// List every checker, finding and pod, however many
    #[arg(long)]
    all: bool,
}

/// How to draw.
#[derive(Clone, Copy)]
struct View<'a> {
    voice: &'a Voice,
    now: Timestamp,
    all: bool,
}

pub fn run(args: &Args, session: &Session) -> Result<u8> {
    // Before a watch too, so that a wrong name is an error and not a wait.
    let stored = fetch(args, session)?;
    if args.watch {
        return watch::run(args, session, stored);
    }
    match session.format() {
        Format::Text if stored.is_empty() => {
            remark(&nothing(session));
            for visitor in lookup::visitors(&session.api, session.scope()) {
                remark(&lookup::point_to(&visitor, "status", &session.voice));
            }
        }
        Format::Text => drop(crate::output::write(&draw(args, session, &stored, Timestamp::now())?.for_stdout())?),
        format => drop(crate::output::write(&format.encode(&as_list(&stored))?)?),
    }
    Ok(0)
}

fn fetch(args: &Args, session: &Session) -> Result<Vec<Stored>> {
    Ok(match &args.bundle {
        Some(name) => vec![Stored::named(&session.api, session.scope(), name)?],
        None => Stored::all(&session.api, session.scope())?,
    })
}

fn nothing(session: &Session) -> String {
    let hint = if session.scope().is_some() { " -A looks in all." } else { "" };
    format!("There is no CheckerBundle in {}.{hint}", lookup::place(session.scope()))
}

fn draw(args: &Args, session: &Session, stored: &[Stored], now: Timestamp) -> Result<Page> {
    let mut page = Page::default();
    for bundle in stored {
        page.gap();
        page.append(tree::draw(&bundle.parse()?, View { voice: &session.voice, now, all: args.all }));
    }
    if stored.is_empty() {
        page.say(nothing(session));
    }
    Ok(page)
}

fn as_list(stored: &[Stored]) -> Json {
    format::list(stored.iter().flat_map(|stored| [&stored.bundle].into_iter().chain(&stored.rollouts)).cloned())
}
