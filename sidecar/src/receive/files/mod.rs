//! Follows JSON log files, on a thread of its own. A file is its own queue, so here reading waits for room.

mod folder;
mod followed;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use folder::Folder;
use telltale_core::spec::SourceKind;
use telltale_core::throttle::Throttle;

use super::Receiver;
use crate::clock;
use crate::inbox::Message;
use crate::metrics::{Dropped, Gap};

/// A file that is made and deleted between two looks is never seen.
const POLL: Duration = Duration::from_millis(20);
const IDLE: Duration = Duration::from_millis(200);
/// A line with no time of its own is taken to be as new as when it is read.
const MAX_LAG: Duration = Duration::from_secs(5);

/// What following a folder comes upon.
enum Found<'a> {
    Line(&'a Arc<str>, &'a [u8]),
    Overlong(&'a str),
    Gap(String),
    /// What files held before they were followed.
    Skipped,
    /// It comes at every look, for as long as it lasts.
    Unreadable(String),
}

/// `root` has a folder for each volume.
pub fn follow(root: PathBuf, receiver: &Receiver) -> ! {
    let mut folders = BTreeMap::<String, Folder>::new();
    let (mut caught_up, mut complaints) = (Instant::now(), Throttle::new(1, Duration::from_secs(60)));
    loop {
        let mut patterns = BTreeMap::<String, Vec<String>>::new();
        for pattern in receiver.wanted_files.lock().iter() {
            patterns.entry(pattern.rsplit_once('/').unwrap_or_default().0.into()).or_default().push(pattern.clone());
        }
        folders.retain(|name, _| patterns.contains_key(name));
        let (mut is_behind, report) = (false, &mut |found: Found| report(receiver, &mut complaints, found));
        for (name, patterns) in &patterns {
            let folder = folders.entry(name.clone()).or_insert_with(|| Folder::new(&root, name));
            if let Err(cause) = folder.discover(patterns, report) {
                report(Found::Unreadable(format!("cannot follow the logs in {name}: {cause}")));
            }
            is_behind |= !receiver.inbox.has_room() || folder.read(report);
        }
        if !is_behind {
            caught_up = Instant::now();
        } else if caught_up.elapsed() > MAX_LAG {
            report(Found::Gap("logs are written faster than they can be checked".into()));
            caught_up = Instant::now();
        }
        if !is_behind || !receiver.inbox.has_room() {
            std::thread::sleep(if patterns.is_empty() { IDLE } else { POLL });
        }
    }
}

fn report(receiver: &Receiver, complaints: &mut Throttle, found: Found) {
    match found {
        Found::Line(path, line) if line.starts_with(b"{") => {
            receiver.inbox.send(Message::Line { path: path.clone(), line: line.into(), arrival: clock::now() });
        }
        Found::Line(..) => {}
        Found::Overlong(path) => {
            receiver.metrics.dropped(Dropped::TooLarge, 1);
            receiver.lose_records(SourceKind::File, Gap::Dropped, format!("a line of {path} is over 1 MiB"));
        }
        Found::Gap(why) => receiver.lose_records(SourceKind::File, Gap::File, why),
        Found::Unreadable(why) if complaints.allows(clock::now()) => {
            let hint = "does the pod name the volume in telltale.dev/log-volumes, and can the sidecar's user read it?";
            receiver.lose_records(SourceKind::File, Gap::File, format!("{why}; {hint}"));
        }
        Found::Unreadable(_) | Found::Skipped => {
            receiver.inbox.lose_to(telltale_core::gap::Gap::Loss, Some(SourceKind::File), clock::now(), clock::now());
        }
    }
}
