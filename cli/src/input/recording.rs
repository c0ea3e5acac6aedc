//! Reads a file of events, of OTLP requests in JSON, or of log lines, a little at a time.

use std::collections::VecDeque;
use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use telltale_core::event::{Decoded, Framer, MAX_EVENT_BYTES, Projection, Rejection, decode_with};
use telltale_core::text::lines;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_sources::otlp::{Encoding, Signal};
use telltale_sources::{Ingest, Record, RedactionKey, otlp};

const MAX_REQUEST_BYTES: usize = 64 << 20;
/// Lines of text at the start of a file, before anything has shown whether it is a log.
const MAX_UNDECIDED: usize = 10_000;

pub struct Line {
    pub number: u64,
    pub event: Result<Decoded, Rejection>,
}

impl Line {
    pub fn end(&self) -> Option<Time> {
        self.event.as_ref().ok()?.end()
    }
}

pub struct Recording<'a> {
    pub path: &'a Path,
    /// `None` once the file has ended.
    reader: Option<Box<dyn BufRead>>,
    framer: Framer,
    decoder: PieceDecoder<'a>,
}

/// Turns each piece of a file into events, by what the piece is: an event, an OTLP request or a log line.
struct PieceDecoder<'a> {
    ingest: &'a Ingest,
    projection: &'a Projection,
    /// The path under which the bundle's File sources would see the file, if it is a log.
    log_path: Option<Arc<str>>,
    /// Whether the file's first object has yet to show if it is a log.
    is_undecided: bool,
    ahead: VecDeque<Line>,
    /// Records that no source took.
    ignored: u64,
}

impl<'a> Recording<'a> {
    /// A file is a log if it has the name that a File source's `path` gives, or else if its first object has no `op`.
    pub fn open(path: &'a Path, ingest: &'a Ingest, projection: &'a Projection) -> Result<Recording<'a>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let named = |pattern: &str| {
            let path = format!("{}/{}", pattern.rsplit_once('/')?.0, name.trim_end_matches(".gz"));
            Ingest::path_matches(pattern, &path).then(|| path.into())
        };
        let log_path = ingest.files().find_map(named);
        let is_undecided = log_path.is_none() && ingest.files().next().is_some();
        let decoder = PieceDecoder { ingest, projection, log_path, is_undecided, ahead: VecDeque::new(), ignored: 0 };
        Ok(Recording { path, reader: Some(crate::input::open(path)?), framer: Framer::new(MAX_REQUEST_BYTES), decoder })
    }

    pub fn peek(&mut self) -> Result<Option<&Line>> {
        while self.decoder.ahead.is_empty() || self.decoder.is_undecided && self.decoder.ahead.len() < MAX_UNDECIDED {
            if !self.read_more()? {
                break;
            }
        }
        Ok(self.decoder.ahead.front())
    }

    /// Takes the line that `peek` showed.
    pub fn take(&mut self) -> Option<Line> {
        self.decoder.ahead.pop_front()
    }

    pub fn ignored(&self) -> u64 {
        self.decoder.ignored
    }

    /// Reads the whole file, and sorts it by time. A line with no time of its own stays after the one before it.
    pub fn sort(&mut self) -> Result<()> {
        while self.read_more()? {}
        let mut time = None;
        let mut lines: Vec<_> = std::mem::take(&mut self.decoder.ahead)
            .into_iter()
            .map(|line| (*time.insert(line.end().or(time.flatten())), line))
            .collect();
        lines.sort_by_key(|(time, _)| *time);
        self.decoder.ahead = lines.into_iter().map(|(_, line)| line).collect();
        Ok(())
    }

    fn read_more(&mut self) -> Result<bool> {
        let Recording { reader: Some(reader), framer, decoder, .. } = self else { return Ok(false) };
        let chunk = reader.fill_buf().with_context(|| format!("cannot read {}", self.path.display()))?;
        // One line at a time: an event that is checked as soon as it is decoded is still in the cache.
        let line = lines(chunk).next();
        match line {
            None => {
                framer.finish(|number, piece| decoder.take(number, piece));
                self.reader = None;
            }
            Some(line) => {
                if !framer.offer(line, |number, line| decoder.take_if_event(number, line)) {
                    framer.feed(line, |number, piece| decoder.take(number, piece));
                }
                let length = line.len();
                reader.consume(length);
            }
        }
        Ok(true)
    }
}

impl PieceDecoder<'_> {
    fn take_if_event(&mut self, number: u64, line: &[u8]) -> bool {
        let may_be_one = self.log_path.is_none() && !self.is_undecided && line.len() <= MAX_EVENT_BYTES;
        let Some(Ok(event)) = may_be_one.then(|| decode_with(line, self.projection)) else { return false };
        self.ahead.push_back(Line { number, event: Ok(event) });
        true
    }

    fn take(&mut self, number: u64, piece: Result<&[u8], Rejection>) {
        if let Some((piece, signal)) = piece.as_ref().ok().and_then(|piece| Some((*piece, Signal::of_json(piece)?))) {
            self.is_undecided = false;
            let read = otlp::read(signal, Encoding::Json, piece, |record| self.map(number, record));
            return self.ahead.extend(read.err().map(|cause| Line { number, event: Err(cause) }));
        }
        let piece =
            piece.and_then(|piece| if piece.len() > MAX_EVENT_BYTES { Err(Rejection::TooLarge) } else { Ok(piece) });
        if let Some(object) = piece.as_ref().ok().filter(|piece| self.is_undecided && piece.starts_with(b"{")) {
            self.is_undecided = false;
            if Value::from_json(object).is_ok_and(|object| object.member("op").is_none()) {
                self.log_path = self.ingest.files().next().map(Arc::from);
                self.ahead.clear();
            }
        }
        match (piece, &self.log_path) {
            (Ok(line), Some(path)) => {
                if let Some(record) = Record::of_line(path, line) {
                    self.map(number, record);
                }
            }
            (piece, _) => {
                self.ahead.push_back(Line { number, event: piece.and_then(|line| decode_with(line, self.projection)) })
            }
        }
    }

    fn map(&mut self, number: u64, record: Result<Record, Rejection>) {
        let mapped = record.map(|record| self.ingest.map(&record, &RedactionKey::default()));
        match mapped.and_then(|mapped| mapped.map(|mapped| mapped.event).transpose()).transpose() {
            Some(event) => self.ahead.push_back(Line { number, event }),
            None => self.ignored += 1,
        }
    }
}
