//! Follows JSON log files, on a blocking thread. A file is its own queue, so reading waits while the output is full.

mod folder;
mod joiner;
mod log_file;
mod watch_list;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use telltale_core::time::Time;
pub use watch_list::WatchList;

use self::folder::Folder;
use self::joiner::{Joined, Joiner};
use self::log_file::FileEvent;
use crate::clock;
use crate::input::{CONNECTIONLESS, Data, Input, Origin};
use crate::loss::{FileError, InputLoss, LossCause};
use crate::source::{Backpressure, Output, Shutdown, Source};

/// A file that is made and deleted between two polls is never seen.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// With no file to follow, the thread wakes this often only to notice a shutdown.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// A line with no time of its own is dated when it is read, so a longer lag counts as a loss.
const MAX_LAG: Duration = Duration::from_secs(5);

pub struct FileSource {
    /// Has a folder for each volume.
    root: PathBuf,
    watch_list: Arc<WatchList>,
    folders: BTreeMap<String, Folder>,
    joiner: Joiner,
    caught_up_at: Instant,
}

impl FileSource {
    pub fn new(root: PathBuf, watch_list: Arc<WatchList>) -> FileSource {
        FileSource {
            root,
            watch_list,
            folders: BTreeMap::new(),
            joiner: Joiner::default(),
            caught_up_at: Instant::now(),
        }
    }

    /// Opens new files, and reads some of each. Returns whether there may be more to read.
    pub fn poll(&mut self, output: &dyn Output) -> bool {
        let (patterns, changed_at) = self.watch_list.wanted();
        let mut by_folder = BTreeMap::<&str, Vec<String>>::new();
        for pattern in &patterns {
            by_folder.entry(pattern.rsplit_once('/').unwrap_or_default().0).or_default().push(pattern.clone());
        }
        self.folders.retain(|name, _| by_folder.contains_key(name.as_str()));
        let now = Instant::now();
        for line in self.joiner.overdue(now) {
            send(output, line, changed_at);
        }
        let report = &mut |event: FileEvent| {
            if let Some(joined) = self.joiner.take(event, now) {
                send(output, joined, changed_at);
            }
        };
        let mut is_behind = false;
        for (name, patterns) in by_folder {
            let folder = self.folders.entry(name.into()).or_insert_with(|| Folder::new(&self.root, name));
            if let Err(error) = folder.discover(patterns, report) {
                report(FileEvent::Error(FileError::List { folder: name.into(), error }));
            }
            is_behind |= output.backpressure() == Backpressure::Full || folder.read(report);
        }
        self.watch_list.mark_followed(patterns);
        if !is_behind {
            self.caught_up_at = Instant::now();
        } else if self.caught_up_at.elapsed() > MAX_LAG {
            report(FileEvent::Error(FileError::Lagging));
            self.caught_up_at = Instant::now();
        }
        is_behind
    }
}

impl Source for FileSource {
    async fn run(mut self, output: Arc<dyn Output>, shutdown: Shutdown) {
        let following = tokio::task::spawn_blocking(move || {
            while !shutdown.is_requested() {
                let is_behind = self.poll(&*output);
                if self.folders.is_empty() {
                    self.watch_list.wait_for_patterns(IDLE_INTERVAL);
                    self.caught_up_at = Instant::now();
                } else if !is_behind || output.backpressure() == Backpressure::Full {
                    std::thread::sleep(POLL_INTERVAL);
                }
            }
        });
        drop(following.await);
    }
}

/// `wanted_since` is when the watch list last changed.
fn send(output: &dyn Output, joined: Joined, wanted_since: Time) {
    match joined {
        Ok((path, line)) => {
            let data = Data::LogLine { path, line: Box::new(line) };
            drop(output.send(Input { origin: Origin::FILE, sender: CONNECTIONLESS, arrival: clock::now(), data }));
        }
        Err(error) => {
            let until = clock::now();
            let since = if matches!(error, FileError::Skipped) { wanted_since.min(until) } else { until };
            let cause = LossCause::File(error);
            output.report_loss(InputLoss { origin: Origin::FILE, sender: CONNECTIONLESS, since, until, cause });
        }
    }
}
