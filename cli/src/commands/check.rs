use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use telltale_core::text::printable;
use telltale_engine::Replay;
use telltale_lang::checker::Checker;

use crate::input;
use crate::input::recording::{Line, Recording};
use crate::output::{BAD_INPUT, Output, print, print_json, report, warn};

const VIOLATED: u8 = 1;
const MEMORY_BUDGET: usize = 2 << 30;
const NAMED_REJECTIONS: u64 = 20;

/// Replay recorded events through a bundle's checkers
///
/// Exits 1 on a violation; else 2 on a bad bundle, a rejected event or a checker error; else 0.
#[derive(clap::Args)]
pub struct Args {
    /// A CheckerBundle manifest
    bundle: PathBuf,
    /// Events, OTLP in JSON, or logs for a File source; `-` is standard input. Several files are merged by time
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
    let open = |path| Recording::open(path, &ingest, &projection);
    let mut recordings = args.events.iter().map(PathBuf::as_path).map(open).collect::<Result<Vec<_>>>()?;
    recordings.iter_mut().filter(|_| args.sort).try_for_each(Recording::sort)?;
    let mut replay = Replay::new(bundle.compiled.checkers, MEMORY_BUDGET);
    let mut rejected = 0;
    while let Some((file, line)) = earliest(&mut recordings)? {
        match line.event {
            Ok(event) => replay.push(file as u64, event),
            Err(cause) => {
                replay.reject(file as u64);
                rejected += 1;
                if rejected <= NAMED_REJECTIONS {
                    let place = format!("{}: line {}", recordings[file].path.display(), line.number);
                    warn(&format!("error: {place}: {}", printable(&cause.to_string())));
                }
            }
        }
    }
    let summary = replay.finish();
    for recording in recordings.iter().filter(|recording| recording.ignored() > 0) {
        warn(&format!("note: {}: no source takes {} of its records", recording.path.display(), recording.ignored()));
    }
    report::caveats(&summary).iter().for_each(|caveat| warn(caveat));
    match args.output {
        Output::Text => print(&report::text(&summary))?,
        Output::Json => print_json(&report::json(&summary))?,
    }
    if let Some(page) = &args.html {
        std::fs::write(page, report::html(&args.bundle.display().to_string(), &summary))
            .with_context(|| format!("cannot write {}", page.display()))?;
    }
    Ok(if summary.checkers.iter().any(|checker| checker.counts.violations > 0) {
        VIOLATED
    } else if summary.rejected > 0 || summary.checkers.iter().any(|checker| checker.counts.errors > 0) {
        BAD_INPUT
    } else {
        0
    })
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
