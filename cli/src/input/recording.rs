//! Reads a file of events, of OTLP requests in JSON, of log lines or of packets, a little at a time.

use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result};
use telltale_core::event::{Framer, Projection};
use telltale_core::spec::WireProtocol;
use telltale_core::text::lines;
use telltale_sources::Ingest;

use super::capture::Capture;
use super::capture_report::{Level, remarks};
use super::format::OtherFormat;
use super::pieces::PieceDecoder;
pub use super::pieces::{Contents, Line, Missing};

const MAX_REQUEST_BYTES: usize = 64 << 20;
/// How much of a file is kept to tell its format by.
const HEAD_BYTES: usize = 16 << 10;

pub struct Recording<'a> {
    pub path: &'a Path,
    /// `None` once the file has ended.
    reader: Option<Box<dyn BufRead>>,
    /// The file's first bytes, up to its first event.
    head: Vec<u8>,
    framer: Framer,
    decoder: PieceDecoder<'a>,
    /// In place of `reader`.
    capture: Option<Capture<'a>>,
}

impl<'a> Recording<'a> {
    /// `usual` is what a capture is read for, if `ingest` has no Wire source.
    pub fn open(
        path: &'a Path,
        ingest: &'a Ingest,
        projection: &'a Projection,
        usual: &[WireProtocol],
    ) -> Result<Recording<'a>> {
        let (reader, capture) = match super::open_any(path)? {
            (reader, true) => (None, Some(Capture::new(reader, ingest, usual)?)),
            (reader, false) => (Some(reader), None),
        };
        Ok(Recording {
            path,
            reader,
            capture,
            head: Vec::new(),
            framer: Framer::new(MAX_REQUEST_BYTES),
            decoder: PieceDecoder::new(&path.file_name().unwrap_or_default().to_string_lossy(), ingest, projection),
        })
    }

    pub fn peek(&mut self) -> Result<Option<&Line>> {
        while self.decoder.ahead.is_empty() && self.read_more()? {}
        Ok(self.decoder.ahead.front())
    }

    /// Takes the line that `peek` showed.
    pub fn take(&mut self) -> Option<Line> {
        self.decoder.ahead.pop_front()
    }

    pub fn contents(&self) -> &Contents {
        &self.decoder.contents
    }

    pub fn is_log(&self) -> bool {
        self.decoder.is_log()
    }

    pub fn is_capture(&self) -> bool {
        self.capture.is_some()
    }

    /// Where in the file a [`Line`] is.
    pub fn place(&self, number: u64) -> String {
        format!("{}: {} {number}", self.path.display(), if self.is_capture() { "packet" } else { "line" })
    }

    /// What there is to say of a capture that has been read.
    pub fn capture_messages(&self) -> Vec<String> {
        let remarks = self.capture.iter().flat_map(|capture| remarks(capture, self.contents()));
        remarks.map(|(level, text)| format!("{}: {}: {text}", level.as_str(), self.path.display())).collect()
    }

    /// Whether it is a capture that is damaged, or in which nothing could be read.
    pub fn is_bad_capture(&self) -> bool {
        let mut remarks = self.capture.iter().flat_map(|capture| remarks(capture, self.contents()));
        remarks.any(|(level, _)| level == Level::Error)
    }

    /// Whether the file has something in it, and has given no event.
    pub fn is_unread(&self) -> bool {
        let is_blank = || {
            self.head.len() < HEAD_BYTES
                && String::from_utf8_lossy(&self.head).trim_start_matches('\u{feff}').trim().is_empty()
        };
        self.contents().events == 0 && !is_blank()
    }

    /// What a file that has given no event seems to be.
    pub fn other_format(&self) -> Option<impl std::fmt::Display + use<>> {
        self.is_unread().then(|| OtherFormat::guess(&self.head)).flatten()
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
        if let Some(capture) = &mut self.capture {
            let read = capture.read_more(&mut self.decoder.ahead, &mut self.decoder.contents);
            return read.with_context(|| format!("cannot read {}", self.path.display()));
        }
        let Recording { reader: Some(reader), head, framer, decoder, .. } = self else { return Ok(false) };
        let chunk = reader.fill_buf().with_context(|| format!("cannot read {}", self.path.display()))?;
        // One line at a time: an event that is checked as soon as it is decoded is still in the cache.
        let line = lines(chunk).next();
        match line {
            None => {
                framer.finish(|number, piece| decoder.take(number, piece));
                decoder.finish();
                self.reader = None;
            }
            Some(line) => {
                if decoder.contents.events == 0 && head.len() < HEAD_BYTES {
                    head.extend(line.iter().take(HEAD_BYTES - head.len()));
                    if let Some(format) = OtherFormat::of_binary(head) {
                        return Err(format).with_context(|| self.path.display().to_string());
                    }
                }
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
