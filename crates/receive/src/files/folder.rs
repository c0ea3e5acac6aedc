//! Finds the log files in one folder, as they are made, rotated and deleted.
//!
//! A file that is renamed stays open, so nothing in it is lost. One that was made and rotated away between two polls
//! is known by its name: that of the file that was just rotated, with a number or a date in it.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use telltale_sources::Ingest;

use super::log_file::{FileEvent, Identity, LogFile, head_of};
use crate::loss::FileError;

/// A writer may go on with a file for a while after it is renamed.
const LINGER: Duration = Duration::from_secs(30);
/// How long a file stays known after it was last listed: a listing may miss a file that is being renamed.
const KNOWN_FOR: Duration = Duration::from_secs(5);
const MAX_FOLLOWED: usize = 256;
const MAX_LISTED: usize = 10_000;
const MAX_LISTINGS: usize = 5;

struct Entry {
    /// VOLUME/PATH.
    path: String,
    identity: Identity,
    changed: (i64, i64),
    length: u64,
}

pub struct Folder {
    root: PathBuf,
    name: String,
    /// Oldest first.
    followed: Vec<LogFile>,
    /// The files that are not to be opened, each with when it was last listed.
    known: HashMap<Identity, Instant>,
    /// Files that there was no room to follow, by inode, each with the offset that was reached.
    evicted: HashMap<u64, u64>,
    /// Whether `followed` is known to be in order, with no file missing.
    is_settled: bool,
    /// When each name last lost its file.
    rotated: HashMap<Arc<str>, Instant>,
    /// When these change, the files that match are opened at their ends: older lines came before their checkers.
    patterns: Vec<String>,
}

impl Folder {
    pub fn new(root: &Path, name: &str) -> Folder {
        Folder {
            root: root.into(),
            name: name.into(),
            followed: Vec::new(),
            known: HashMap::new(),
            evicted: HashMap::new(),
            is_settled: true,
            rotated: HashMap::new(),
            patterns: Vec::new(),
        }
    }

    /// Opens the files that are new, and closes those that are long gone.
    pub fn discover(&mut self, patterns: Vec<String>, report: &mut dyn FnMut(FileEvent)) -> io::Result<()> {
        let is_first = self.patterns != patterns;
        // A folder that cannot be listed must not seem to have more to read.
        self.is_settled = true;
        if is_first {
            // A folder that does not exist has no old lines to skip, so all that appears in it later is read.
            if let Err(error) = self.list()
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(error);
            }
            self.patterns = patterns;
            self.known.clear();
        }
        // Lists again until no file has moved meanwhile, or a later file could be read before an earlier one.
        for _ in 0..MAX_LISTINGS {
            let listing = self.list()?;
            let is_as_listed = self.open_new(&listing, is_first, report);
            self.close_old(report);
            let place = |entry: &Entry| (entry.identity.inode, entry.path.clone());
            self.is_settled = is_as_listed && self.list()?.iter().map(place).eq(listing.iter().map(place));
            if self.is_settled {
                let ranks: HashMap<_, _> = listing.iter().map(|entry| entry.identity.inode).zip(0..).collect();
                self.followed.sort_by_key(|file| (file.identity.since, ranks.get(&file.identity.inode).copied()));
                break;
            }
        }
        if is_first {
            report(FileEvent::Error(FileError::Skipped));
        }
        Ok(())
    }

    /// Returns whether there may be more. Of the files that have had one name, the older is finished first.
    pub fn read(&mut self, report: &mut dyn FnMut(FileEvent)) -> bool {
        if !self.is_settled {
            return true;
        }
        let mut unfinished = HashSet::new();
        self.followed.retain_mut(|file| {
            let read = if unfinished.contains(&file.path) { Ok(true) } else { file.read(report) };
            match read {
                Ok(has_more) => {
                    if has_more {
                        unfinished.insert(file.path.clone());
                        file.grew_at = Instant::now();
                    }
                    true
                }
                Err(error) => {
                    report(FileEvent::Error(FileError::Read { path: file.path.clone(), error }));
                    false
                }
            }
        });
        !unfinished.is_empty()
    }

    /// Oldest first. Links are left out: they could lead out of the volume.
    fn list(&self) -> io::Result<Vec<Entry>> {
        let volume = self.root.join(self.name.split('/').next().unwrap_or_default());
        let entries = match self.root.join(&self.name).read_dir() {
            // The application has yet to make the folder.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && volume.is_dir() => return Ok(Vec::new()),
            entries => entries?,
        };
        let entries = entries.flatten().take(MAX_LISTED).filter_map(|entry| {
            let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
            let path = format!("{}/{}", self.name, entry.file_name().to_str()?);
            Some(Entry {
                path,
                identity: Identity::of(&metadata),
                changed: (metadata.mtime(), metadata.mtime_nsec()),
                length: metadata.len(),
            })
        });
        let mut entries: Vec<_> = entries.collect();
        // Within one tick of the file system's clock, `app.log.10` is older than `app.log.9`.
        entries.sort_by(|a, b| {
            (a.identity.since, a.changed, b.path.len(), &b.path).cmp(&(
                b.identity.since,
                b.changed,
                a.path.len(),
                &a.path,
            ))
        });
        Ok(entries)
    }

    fn matches(&self, path: &str) -> bool {
        self.patterns.iter().any(|pattern| Ingest::path_matches(pattern, path))
    }

    /// Returns whether each file that it opened was the one that was listed.
    fn open_new(&mut self, listing: &[Entry], is_first: bool, report: &mut dyn FnMut(FileEvent)) -> bool {
        let now = Instant::now();
        for file in &mut self.followed {
            if listing.iter().any(|entry| entry.identity.inode == file.identity.inode && entry.path == *file.path) {
                file.named_at = now;
            } else {
                self.rotated.insert(file.path.clone(), file.named_at);
            }
        }
        self.rotated.retain(|_, at| now < *at + LINGER);
        self.known.retain(|_, listed| now < *listed + KNOWN_FOR);
        self.evicted.retain(|inode, _| listing.iter().any(|entry| entry.identity.inode == *inode));
        for entry in listing {
            if let Some(read) = self.evicted.get_mut(&entry.identity.inode).filter(|read| **read != entry.length) {
                *read = entry.length;
                report(FileEvent::Error(FileError::TooManyFiles { path: entry.path.clone(), limit: MAX_FOLLOWED }));
            }
            if let Some(file) = self.followed.iter_mut().find(|file| file.identity.inode == entry.identity.inode) {
                file.identity = entry.identity;
            } else if !self.known.contains_key(&entry.identity) {
                match self.open(entry, is_first) {
                    Ok(true) => {}
                    Ok(false) => return false,
                    Err(cause) => {
                        report(FileEvent::Error(FileError::Open { path: entry.path.clone(), error: cause }));
                        continue;
                    }
                }
            }
            if entry.length > 0 || !self.matches(&entry.path) {
                self.known.insert(entry.identity, now);
            }
        }
        true
    }

    fn open(&mut self, entry: &Entry, is_first: bool) -> io::Result<bool> {
        let is_live = |path: &str| self.matches(path) && !self.followed.iter().any(|file| *file.path == *path);
        // The name that the file was written under, if it may have been rotated away between two polls.
        let mut live_names = self
            .rotated
            .keys()
            .map(|path| &**path)
            .chain(self.patterns.iter().map(String::as_str).filter(|path| is_live(path)));
        let original_name = live_names.find(|live| !is_first && is_rotation_of(&entry.path, live));
        let Some(path) = original_name.or(self.matches(&entry.path).then_some(&entry.path)) else { return Ok(true) };
        let file = match File::open(self.root.join(&entry.path)) {
            Ok(file) if file.metadata()?.ino() == entry.identity.inode => file,
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => return Ok(false),
        };
        // Rotation by copying and truncating makes a file that has been read already.
        let head = head_of(&file)?;
        let is_original = |other: &LogFile| {
            is_rotation_of(&entry.path, &other.path) && (head.is_empty() || other.has_begun_with(&head))
        };
        if original_name.is_none() && !is_first && self.followed.iter().any(is_original) {
            return Ok(true);
        }
        let followed = LogFile::new(file, entry.identity, path.into(), if is_first { entry.length } else { 0 })?;
        self.followed.push(followed);
        if self.followed.len() > MAX_FOLLOWED
            && let Some(idlest) = (0..self.followed.len()).min_by_key(|index| self.followed[*index].grew_at)
        {
            let dropped = self.followed.remove(idlest);
            self.evicted.insert(dropped.identity.inode, dropped.offset);
        }
        Ok(true)
    }

    fn close_old(&mut self, report: &mut dyn FnMut(FileEvent)) {
        let done = self.followed.extract_if(.., |file| {
            file.grew_at.max(file.named_at).elapsed() > LINGER && !file.read(report).unwrap_or(false)
        });
        for file in done.collect::<Vec<_>>() {
            file.close(report);
        }
    }
}

/// Whether `path` is `live` with a number or a date put in, as in `app.log.1` or `app-2026-01-02T03.log`.
fn is_rotation_of(path: &str, live: &str) -> bool {
    let shared = path.bytes().zip(live.bytes()).take_while(|(a, b)| a == b).count();
    let added = path.as_bytes()[shared..].strip_suffix(&live.as_bytes()[shared..]).unwrap_or_default();
    // Digits with no separator make another file, as `worker-12.log` is to `worker-1.log`.
    added.iter().any(u8::is_ascii_digit)
        && !added.iter().all(u8::is_ascii_digit)
        && added.iter().all(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::is_rotation_of;

    #[test]
    fn a_rotated_file_has_a_number_or_a_date_in_its_name() {
        for (name, expected) in [
            ("app.log.1", true),
            ("app.log-20260102", true),
            ("app.3.log", true),
            ("app-2026-01-02T03-04-05.000.log", true),
            ("app.log", false),
            ("app.log.1.gz", false),
            ("app-errors.log", false),
            ("app2.log", false),
        ] {
            assert_eq!(is_rotation_of(name, "app.log"), expected, "{name}");
        }
    }
}
