//! One open log file, under whatever name it has by now.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use telltale_core::event::{LineSplitter, Rejection};

use crate::loss::FileError;

const HEAD_BYTES: usize = 256;
const READ_BYTES: usize = 64 * 1024;

pub enum FileEvent<'a> {
    /// Lines are numbered from the byte `counted_from`, where the file was opened.
    Line {
        path: &'a Arc<str>,
        counted_from: u64,
        number: u64,
        text: &'a [u8],
    },
    Error(FileError),
}

/// Tells files apart, though inode numbers are soon used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    /// When the file was made. Where the file system does not say, when it last changed.
    pub since: SystemTime,
    pub inode: u64,
}

impl Identity {
    pub fn of(metadata: &Metadata) -> Identity {
        Identity {
            since: metadata.created().or(metadata.modified()).unwrap_or(SystemTime::UNIX_EPOCH),
            inode: metadata.ino(),
        }
    }
}

pub struct LogFile {
    file: File,
    pub identity: Identity,
    /// VOLUME/PATH, from when the file was being written.
    pub path: Arc<str>,
    pub offset: u64,
    /// The file's first bytes, which change if it is truncated.
    head: Vec<u8>,
    head_before_truncation: Vec<u8>,
    lines: LineSplitter,
    counted_from: u64,
    /// The file was opened in the middle of a line, whose rest is skipped.
    is_mid_line: bool,
    pub grew_at: Instant,
    /// When the file was last seen under `path`.
    pub named_at: Instant,
}

pub fn head_of(file: &File) -> io::Result<Vec<u8>> {
    let mut head = vec![0; HEAD_BYTES];
    let length = file.read_at(&mut head, 0)?;
    head.truncate(length);
    Ok(head)
}

impl LogFile {
    pub fn new(file: File, identity: Identity, path: Arc<str>, offset: u64) -> io::Result<LogFile> {
        let mut last = [b'\n'];
        if let Some(before) = offset.checked_sub(1) {
            file.read_at(&mut last, before)?;
        }
        let head = head_of(&file)?;
        Ok(LogFile {
            file,
            identity,
            path,
            offset,
            head,
            head_before_truncation: Vec::new(),
            lines: LineSplitter::keeping_spaces(),
            counted_from: offset,
            is_mid_line: last != [b'\n'],
            grew_at: Instant::now(),
            named_at: Instant::now(),
        })
    }

    pub fn has_begun_with(&self, head: &[u8]) -> bool {
        [&self.head, &self.head_before_truncation]
            .iter()
            .any(|own| !own.is_empty() && (own.starts_with(head) || head.starts_with(own)))
    }

    /// Reads some more, and returns whether there was any.
    pub fn read(&mut self, report: &mut dyn FnMut(FileEvent)) -> io::Result<bool> {
        let mut buffer = vec![0; READ_BYTES];
        let length = self.file.read_at(&mut buffer, self.offset)?;
        // After the read, so that nothing from after a truncation is taken for what came before it.
        let head = head_of(&self.file)?;
        if self.file.metadata()?.len() < self.offset || !head.starts_with(&self.head) {
            report(FileEvent::Error(FileError::Truncated { path: self.path.clone() }));
            self.head_before_truncation = std::mem::replace(&mut self.head, head);
            self.offset = 0;
            self.lines = LineSplitter::keeping_spaces();
            self.counted_from = 0;
            self.is_mid_line = false;
            return Ok(true);
        }
        self.head = head;
        self.offset += length as u64;
        let mut new = &buffer[..length];
        if self.is_mid_line {
            let end = new.iter().position(|byte| *byte == b'\n');
            new = &new[end.unwrap_or(length)..];
            self.is_mid_line = end.is_none();
        }
        self.lines.feed(new, |number, line| report(line_event(&self.path, self.counted_from, number, line)));
        if length > 0 {
            self.grew_at = Instant::now();
        }
        Ok(length > 0)
    }

    pub fn close(mut self, report: &mut dyn FnMut(FileEvent)) {
        self.lines.finish(|number, line| report(line_event(&self.path, self.counted_from, number, line)));
    }
}

fn line_event<'a>(
    path: &'a Arc<str>,
    counted_from: u64,
    number: u64,
    line: Result<&'a [u8], Rejection>,
) -> FileEvent<'a> {
    match line {
        Ok(text) => FileEvent::Line { path, counted_from, number, text },
        Err(_) => FileEvent::Error(FileError::LineTooLong { path: path.clone() }),
    }
}
