//! What the operator has yet to be told. It stays bounded however long the operator is away.

use std::collections::{BTreeMap, BTreeSet};

use hashlink::LruCache;
use parking_lot::Mutex;
use telltale_link::{Counts, Loaded, Mode, Report, Sample, Tally};

/// Tallies outlive their checkers, since the last violations may not have been stored yet.
const MAX_TALLIES: usize = 4096;
/// Samples take kilobytes, so only the tallies that changed last keep theirs.
const TALLIES_WITH_SAMPLES: usize = 128;

pub struct Outbox(Mutex<Contents>);

struct Contents {
    loaded: Loaded,
    loaded_is_news: bool,
    checks: BTreeMap<String, Counts>,
    /// Each with whether it has changed since it was sent.
    tallies: LruCache<(String, Mode), (Tally, bool)>,
}

impl Default for Outbox {
    fn default() -> Outbox {
        let tallies = LruCache::new(MAX_TALLIES);
        Outbox(Mutex::new(Contents {
            loaded: Loaded::default(),
            loaded_is_news: true,
            checks: BTreeMap::new(),
            tallies,
        }))
    }
}

impl Outbox {
    pub fn set_running(&self, running: BTreeSet<String>) {
        let mut contents = self.0.lock();
        contents.checks.retain(|id, _| running.contains(id));
        (contents.loaded.running, contents.loaded_is_news) = (running, true);
    }

    pub fn set_refused(&self, refused: BTreeMap<String, String>) {
        let mut contents = self.0.lock();
        (contents.loaded.refused, contents.loaded_is_news) = (refused, true);
    }

    pub fn add_checks(&self, assignment: &str, counts: Counts) {
        *self.0.lock().checks.entry(assignment.into()).or_default() += counts;
    }

    pub fn add_violation(&self, assignment: &str, mode: Mode, sample: Sample) {
        let mut contents = self.0.lock();
        let key = (assignment.to_owned(), mode);
        let mut tally = contents.tallies.remove(&key).map(|(tally, _)| tally).unwrap_or_else(|| Tally {
            assignment: assignment.into(),
            mode,
            run: format!("{:016x}", rand::random::<u64>()),
            violations: 0,
            withdrawn: 0,
            samples: Vec::new(),
        });
        tally.violations += 1;
        tally.samples.push(sample);
        contents.tallies.insert(key, (tally.bounded(), true));
        if let Some((_, (older, _))) = contents.tallies.iter_mut().nth_back(TALLIES_WITH_SAMPLES) {
            older.samples = Vec::new();
        }
    }

    pub fn withdraw(&self, assignment: &str, mode: Mode) {
        if let Some((tally, is_news)) = self.0.lock().tallies.peek_mut(&(assignment.to_owned(), mode)) {
            (tally.withdrawn, *is_news) = (tally.violations.min(tally.withdrawn + 1), true);
        }
    }

    pub fn has_violations(&self) -> bool {
        !self.0.lock().tallies.is_empty()
    }

    /// For a new connection: whoever is at the other end may know nothing.
    pub fn resend_totals(&self) {
        let mut contents = self.0.lock();
        contents.loaded_is_news = true;
        contents.tallies.iter_mut().for_each(|(_, (_, is_news))| *is_news = true);
    }

    /// All the news. Its checks are forgotten here, so that they can never be sent twice.
    pub fn take(&self) -> Report {
        /// Keeps a report well within the link's limit on messages.
        const TALLIES_PER_REPORT: usize = 100;
        let contents = &mut *self.0.lock();
        let changed = contents
            .tallies
            .iter_mut()
            .filter_map(|(_, (tally, is_news))| std::mem::take(is_news).then(|| tally.clone()));
        let tallies: Vec<_> = changed.take(TALLIES_PER_REPORT).collect();
        // Passes must not reach the gate ahead of the violations that came with them.
        let checks =
            if tallies.len() < TALLIES_PER_REPORT { std::mem::take(&mut contents.checks) } else { BTreeMap::new() };
        Report {
            loaded: std::mem::take(&mut contents.loaded_is_news).then(|| contents.loaded.clone()),
            checks,
            tallies,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_connection_gets_the_violations_again_but_no_pass() {
        let outbox = Outbox::default();
        outbox.add_checks("a", Counts { passed: 7, ..Counts::default() });
        (0..5).for_each(|_| outbox.add_violation("a", Mode::Shadow, Sample::default()));
        let first = outbox.take();
        assert_eq!((first.checks["a"].passed, first.tallies[0].violations, first.tallies[0].samples.len()), (7, 5, 3));
        assert_eq!(outbox.take(), Report::default());

        outbox.resend_totals();
        assert_eq!(outbox.take(), Report { checks: BTreeMap::new(), ..first });
    }
}
