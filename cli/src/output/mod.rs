//! Standard output and standard error, and how results are drawn for a terminal or as HTML.

pub mod document;
pub mod format;
pub mod hints;
pub mod report;
pub mod timeline;
pub mod words;

use std::io::{BufWriter, ErrorKind, StdoutLock, Write};

use clap::ValueEnum;
use telltale_core::text::printable;

/// The exit status for bad input, which is also clap's.
pub const BAD_INPUT: u8 = 2;

/// The formats of the commands that need no cluster.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}

/// Prints a line. A closed pipe, as after `head`, is not an error.
pub fn print(text: &str) -> std::io::Result<()> {
    write(&format!("{text}\n")).map(drop)
}

/// Streams `value` as one line of JSON, which is never held in memory as a whole.
pub fn print_json(value: &impl serde::Serialize) -> std::io::Result<()> {
    let written = to_stdout(|stdout| {
        serde_json::to_writer(&mut *stdout, value)?;
        stdout.write_all(b"\n")
    });
    written.map(drop)
}

/// Writes to standard output. Returns false if the pipe is closed.
pub fn write(text: &str) -> std::io::Result<bool> {
    to_stdout(|stdout| stdout.write_all(text.as_bytes()))
}

fn to_stdout(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> std::io::Result<()>) -> std::io::Result<bool> {
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

pub fn warn(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Like [`warn`], for text from a cluster, whose control characters must not reach the terminal.
pub fn warn_escaped(text: &str) {
    warn(&printable(text));
}
