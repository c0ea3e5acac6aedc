//! One open log file, under whatever name it has by now.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use telltale_core::event::{LineSplitter, Rejection};

use super::Found;
use super::folder::Identity;

const HEAD_BYTES: usize = 256;
const READ_BYTES: usize = 64 * 1024;

pub struct Followed {
    file: File,
    pub identity: Identity,
    /// VOLUME/PATH, as it was when it was being written.
    pub path: Arc<str>,
    pub offset: u64,
    /// Its first bytes, and those that it had before it was last truncated.
    heads: [Vec<u8>; 2],
    lines: LineSplitter,
    /// It was opened in the middle of a line.
    is_mid_line: bool,
    pub grew_at: Instant,
    /// When it was last seen under `path`.
    pub named_at: Instant,
}

pub fn head_of(file: &File) -> io::Result<Vec<u8>> {
    let mut head = vec![0; HEAD_BYTES];
    let length = file.read_at(&mut head, 0)?;
    head.truncate(length);
    Ok(head)
}

impl Followed {
    pub fn new(file: File, identity: Identity, path: Arc<str>, offset: u64) -> io::Result<Followed> {
        let mut last = [b'\n'];
        offset.checked_sub(1).map(|before| file.read_at(&mut last, before)).transpose()?;
        let (heads, is_mid_line) = ([head_of(&file)?, Vec::new()], last != [b'\n']);
        Ok(Followed {
            file,
            identity,
            path,
            offset,
            heads,
            lines: LineSplitter::default(),
            is_mid_line,
            grew_at: Instant::now(),
            named_at: Instant::now(),
        })
    }

    pub fn has_begun_with(&self, head: &[u8]) -> bool {
        self.heads.iter().any(|own| !own.is_empty() && (own.starts_with(head) || head.starts_with(own)))
    }

    /// Reads some more, and returns whether there was any.
    pub fn read(&mut self, report: &mut dyn FnMut(Found)) -> io::Result<bool> {
        let mut buffer = vec![0; READ_BYTES];
        let length = self.file.read_at(&mut buffer, self.offset)?;
        // After the read, so that nothing from after a truncation is taken for what came before it.
        let head = head_of(&self.file)?;
        if self.file.metadata()?.len() < self.offset || !head.starts_with(&self.heads[0]) {
            report(Found::Gap(format!("{} was truncated, and its last lines may not have been read", self.path)));
            self.heads = [head, std::mem::take(&mut self.heads[0])];
            (self.offset, self.lines, self.is_mid_line) = (0, LineSplitter::default(), false);
            return Ok(true);
        }
        (self.heads[0], self.offset) = (head, self.offset + length as u64);
        let mut new = &buffer[..length];
        if self.is_mid_line {
            let end = new.iter().position(|byte| *byte == b'\n');
            (new, self.is_mid_line) = (&new[end.unwrap_or(length)..], end.is_none());
        }
        self.lines.feed(new, |_, line| report(found(&self.path, line)));
        if length > 0 {
            self.grew_at = Instant::now();
        }
        Ok(length > 0)
    }

    pub fn close(mut self, report: &mut dyn FnMut(Found)) {
        self.lines.finish(|_, line| report(found(&self.path, line)));
    }
}

fn found<'a>(path: &'a Arc<str>, line: Result<&'a [u8], Rejection>) -> Found<'a> {
    line.map_or(Found::Overlong(path), |line| Found::Line(path, line))
}
