mod feeds;
mod files;
mod untimed;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use telltale_core::spec::Scope;
use telltale_core::text::printable;
use telltale_engine::Replay;
use telltale_lang::checker::Checker;

use self::feeds::Feeds;
use self::files::Rejections;
use self::untimed::UntimedEvents;
use crate::input;
use crate::input::recording::{Line, Missing, Recording};
use crate::output::{BAD_INPUT, Output, print, print_json, report, warn};

const VIOLATED: u8 = 1;
const MEMORY_BUDGET: usize = 2 << 30;

/// Replay recorded events through a bundle's checkers
///
/// Exits 1 on a violation; else 2 on a bad bundle, a rejected event, a file that gives no event, a capture that is damaged or cannot be read, missing times that a checker needs, or a checker error; else 0.
#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle manifest
    bundle: PathBuf,
    /// Events, OTLP in JSON, logs for a File source, or a pcap or pcapng capture; `-` is standard input. Several files are merged by time
    #[arg(required = true)]
    events: Vec<PathBuf>,
    /// The format
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    /// Put each file in the order of time first, which holds all of it in memory
    #[arg(long)]
    sort: bool,
    /// Also write the violations to this file, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<u8> {
    input::ensure_one_stdin(args.events.iter().chain([&args.bundle]))?;
    if let Some(page) = args.html.as_ref().and_then(|page| page.canonicalize().ok()) {
        let is_input =
            args.events.iter().chain([&args.bundle]).any(|input| input.canonicalize().is_ok_and(|input| input == page));
        ensure!(!is_input, "--html would overwrite {}, which is an input", page.display());
    }
    let bundle = input::bundle::load(&args.bundle)?;
    let ingest = bundle.compiled.checkers.first().map(|checker| checker.ingest.clone()).unwrap_or_default();
    let projection = Checker::fields_to_decode(bundle.compiled.checkers.iter().map(|checker| &**checker));
    let usual = input::capture::usual_protocols(&bundle.compiled.checkers);
    let open = |path| Recording::open(path, &ingest, &projection, &usual);
    let mut recordings = args.events.iter().map(PathBuf::as_path).map(open).collect::<Result<Vec<_>>>()?;
    recordings.iter_mut().filter(|_| args.sort).try_for_each(Recording::sort)?;
    let checkers = bundle.compiled.checkers;
    let mut replay = Replay::new(checkers.clone(), MEMORY_BUDGET);
    if recordings.iter().all(Recording::is_capture) && ingest.wire().iter().all(|source| source.announces()) {
        replay = replay.vouched_for();
    }
    let mut feeds = Feeds::new(&checkers, &recordings);
    let mut rejections = Rejections::new(recordings.len());
    let mut untimed = UntimedEvents::new(&checkers, recordings.len());
    while let Some((file, line)) = earliest(&mut recordings)? {
        match line.event {
            Ok(event) => {
                if event.end().is_none() {
                    untimed.count(file, &event.event);
                }
                feeds.note(file, &event.event)?;
                replay.push(file as u64, event);
            }
            Err(Missing::Gap(lost)) => replay.lose(lost),
            Err(Missing::Rejected(cause)) => {
                replay.reject(file as u64);
                rejections.add(file, line.number, cause);
            }
        }
    }
    let summary = replay.finish();
    let complaints = untimed.complaints(&recordings);
    let mut messages = rejections.messages(&recordings);
    messages.extend(recordings.iter().flat_map(files::messages));
    messages.extend(
        complaints.iter().map(|complaint| {
            format!("{}: {}", if complaint.is_error { "error" } else { "warning" }, complaint.message)
        }),
    );
    messages.extend(scope_warnings(&checkers, &recordings));
    messages.iter().for_each(|message| warn(&printable(message)));
    report::caveats(&summary).iter().for_each(|caveat| warn(caveat));
    match args.output {
        Output::Text => print(&report::text(&summary))?,
        Output::Json => print_json(&report::json(&summary))?,
    }
    if let Some(page) = &args.html {
        std::fs::write(page, report::html(&args.bundle.display().to_string(), &summary))
            .with_context(|| format!("cannot write {}", page.display()))?;
    }
    let lacks_times = |checker| complaints.iter().any(|complaint| complaint.is_error && complaint.checker == checker);
    let mut counts = summary.checkers.iter().map(|checker| checker.counts).enumerate();
    if counts.clone().any(|(checker, counts)| counts.violations > 0 && !lacks_times(checker)) {
        return Ok(VIOLATED);
    }
    let is_bad = summary.rejected > 0
        || recordings.iter().any(|recording| recording.is_unread() || recording.is_bad_capture())
        || counts.any(|(checker, counts)| counts.errors > 0 || lacks_times(checker));
    Ok(if is_bad { BAD_INPUT } else { 0 })
}

/// Every checker is given the events of all files, which is right only if their senders share the data.
fn scope_warnings(checkers: &[Arc<Checker>], recordings: &[Recording]) -> Vec<String> {
    let merged = match recordings {
        [only] if only.contents().has_several_writers => "the lines of several pods or containers",
        [_] => return Vec::new(),
        _ => "several files",
    };
    let warning = |checker: &Arc<Checker>| {
        let (has, remedy) = match checker.program.checker.scope {
            _ if !checker.has_state() => return None,
            Some(Scope::Workload) => return None,
            Some(Scope::Pod) => ("`scope: Pod`", "if they are of different pods, check each apart"),
            None => (
                "state and no `scope`",
                "add `scope: Workload` if their senders share the data, or else `scope: Pod` and check each apart",
            ),
        };
        Some(format!("warning: checker {:?} has {has}, and is given {merged} as one history; {remedy}", checker.name()))
    };
    checkers.iter().filter_map(warning).collect()
}

/// A line with no time of its own belongs with the one before it, so it goes first.
fn earliest(recordings: &mut [Recording]) -> Result<Option<(usize, Line)>> {
    let mut earliest = None;
    for (file, recording) in recordings.iter_mut().enumerate() {
        if let Some(line) = recording.peek()? {
            let next = (line.end(), file);
            earliest = Some(earliest.map_or(next, |known| next.min(known)));
        }
    }
    Ok(earliest.and_then(|(_, file)| Some((file, recordings[file].take()?))))
}
