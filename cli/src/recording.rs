//! Reads a file of events, a little at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use telltale_engine::{Decoded, LineSplitter, Rejection, decode};

pub struct Line {
    pub number: u64,
    pub event: Result<Decoded, Rejection>,
}

pub struct Recording<'a> {
    pub path: &'a Path,
    /// `None` once it has ended.
    reader: Option<BufReader<Box<dyn Read>>>,
    splitter: LineSplitter,
    ahead: VecDeque<Line>,
}

/// `-` is standard input.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?))
}

impl Recording<'_> {
    pub fn open(path: &Path) -> Result<Recording<'_>> {
        let reader = Some(BufReader::new(open(path)?));
        Ok(Recording { path, reader, splitter: LineSplitter::default(), ahead: VecDeque::new() })
    }

    pub fn peek(&mut self) -> Result<Option<&Line>> {
        while let Some(reader) = self.reader.as_mut().filter(|_| self.ahead.is_empty()) {
            let chunk = reader.fill_buf().with_context(|| format!("cannot read {}", self.path.display()))?;
            let keep = |number, line: Result<&[u8], Rejection>| {
                self.ahead.push_back(Line { number, event: line.and_then(decode) });
            };
            match chunk.len() {
                0 => {
                    self.splitter.finish(keep);
                    self.reader = None;
                }
                length => {
                    self.splitter.feed(chunk, keep);
                    reader.consume(length);
                }
            }
        }
        Ok(self.ahead.front())
    }

    /// Takes the line that `peek` showed.
    pub fn take(&mut self) -> Option<Line> {
        self.ahead.pop_front()
    }
}
