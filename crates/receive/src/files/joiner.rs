//! Takes the prefixes off lines, and joins their parts. It goes by a file's name, since rotation may come between two parts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use telltale_sources::{LogLine, LogReader};

use super::log_file::FileEvent;
use crate::loss::FileError;

/// A runtime writes the parts of a line together. One that is this late is not coming.
const MAX_WAIT: Duration = Duration::from_secs(5);

pub type Joined = Result<(Arc<str>, LogLine), FileError>;

/// Holds only the logs that have an unfinished line, and none for longer than `MAX_WAIT` after its last line.
#[derive(Default)]
pub struct Joiner {
    waiting: HashMap<Arc<str>, Waiting>,
}

struct Waiting {
    reader: LogReader,
    counted_from: u64,
    since: Instant,
}

impl Joiner {
    pub fn take(&mut self, event: FileEvent, now: Instant) -> Option<Joined> {
        let (path, counted_from, number, text) = match event {
            FileEvent::Line { path, counted_from, number, text } => (path, counted_from, number, text),
            FileEvent::Error(error) => {
                if let FileError::Truncated { path } | FileError::LineTooLong { path } = &error {
                    self.waiting.remove(path);
                }
                return Some(Err(error));
            }
        };
        let mut reader = self.waiting.remove(path).map(|waiting| waiting.reader).unwrap_or_default();
        let line = reader.read(number, text);
        if reader.has_unfinished_line() {
            self.waiting.insert(path.clone(), Waiting { reader, counted_from, since: now });
        }
        Some(
            line?
                .map(|line| placed(path, counted_from, line))
                .map_err(|_| FileError::LineTooLong { path: path.clone() }),
        )
    }

    /// Gives the lines whose last part is overdue, as far as they go.
    pub fn overdue(&mut self, now: Instant) -> impl Iterator<Item = Joined> {
        let overdue = self.waiting.extract_if(move |_, waiting| waiting.since + MAX_WAIT < now);
        overdue.flat_map(|(path, mut waiting)| {
            waiting.reader.finish().map(move |line| Ok(placed(&path, waiting.counted_from, line)))
        })
    }
}

fn placed(path: &Arc<str>, counted_from: u64, mut line: LogLine) -> (Arc<str>, LogLine) {
    line.counted_from = counted_from;
    (path.clone(), line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_waits_for_the_rest_of_its_line_but_not_for_ever() {
        let [first, second] = ["logs/a.log", "logs/b.log"].map(Arc::<str>::from);
        let start = Instant::now();
        let mut joiner = Joiner::default();
        let mut take = |path, part: &str| {
            let text = format!("2026-01-02T03:04:05Z stdout {part}");
            let joined =
                joiner.take(FileEvent::Line { path, counted_from: 0, number: 1, text: text.as_bytes() }, start);
            joined.map(|joined| joined.unwrap().1.text)
        };
        assert_eq!([take(&first, "P a"), take(&second, "P b"), take(&first, "F c")], [None, None, Some(b"ac".into())]);
        assert_eq!(joiner.overdue(start + MAX_WAIT).count(), 0);
        let overdue: Vec<_> = joiner.overdue(start + 2 * MAX_WAIT).map(|joined| joined.unwrap().1.text).collect();
        assert_eq!((overdue, joiner.waiting.len()), (vec![b"b".to_vec()], 0));
    }
}
