//! What the operator has yet to be told. It stays bounded however long the operator is away.

use std::collections::{BTreeMap, BTreeSet};

use hashlink::LruCache;
use parking_lot::Mutex;
use telltale_protocol::{Counts, Loaded, Mode, NumberedSample, Report, Sample, Tally};

/// Tallies outlive their checkers, since the last violations may not have been stored yet.
const MAX_TALLIES: usize = 4096;
/// Samples take kilobytes, so only the tallies that changed last keep theirs.
const TALLIES_WITH_SAMPLES: usize = 128;

pub struct Outbox(Mutex<Contents>);

struct Contents {
    loaded: Loaded,
    loaded_is_news: bool,
    checks: BTreeMap<String, Counts>,
    unproving: BTreeMap<String, u64>,
    /// By assignment, violations that are not tallied yet because their evidence is being cut.
    awaited: BTreeMap<String, usize>,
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
            unproving: BTreeMap::new(),
            awaited: BTreeMap::new(),
            tallies,
        }))
    }
}

impl Outbox {
    pub fn set_running(&self, running: BTreeSet<String>) {
        let mut contents = self.0.lock();
        contents.checks.retain(|id, _| running.contains(id));
        contents.loaded.unfed.retain(|id| running.contains(id));
        contents.unproving.retain(|id, _| running.contains(id));
        (contents.loaded.running, contents.loaded_is_news) = (running, true);
    }

    pub fn amend_loaded(&self, amend: impl FnOnce(&mut Loaded)) {
        let mut contents = self.0.lock();
        amend(&mut contents.loaded);
        contents.loaded_is_news = true;
    }

    pub fn add_checks(&self, assignment: &str, counts: Counts) {
        *self.0.lock().checks.entry(assignment.into()).or_default() += counts;
    }

    pub fn add_unproving(&self, assignment: &str, passes: u64) {
        *self.0.lock().unproving.entry(assignment.into()).or_default() += passes;
    }

    /// A violation will be added, with its sample.
    pub fn await_violation(&self, assignment: &str) {
        *self.0.lock().awaited.entry(assignment.into()).or_default() += 1;
    }

    pub fn add_violation(&self, assignment: &str, mode: Mode, sample: Option<Sample>) {
        let mut contents = self.0.lock();
        if sample.is_some() {
            contents.awaited.entry(assignment.into()).and_modify(|awaited| *awaited -= 1);
            contents.awaited.retain(|_, awaited| *awaited > 0);
        }
        contents.change_tally(assignment, mode, |tally| {
            tally.violations += 1;
            tally.samples.extend(sample.map(|sample| NumberedSample { number: tally.violations, sample }));
            tally.samples.drain(..tally.samples.len().saturating_sub(Tally::MAX_SAMPLES));
        });
    }

    /// It may come ahead of a violation that is awaited.
    pub fn withdraw(&self, assignment: &str, mode: Mode) {
        self.0.lock().change_tally(assignment, mode, |tally| tally.withdrawn += 1);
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
            .filter_map(|(_, (tally, is_news))| std::mem::take(is_news).then(|| tally.clone().bounded()));
        let tallies: Vec<_> = changed.take(TALLIES_PER_REPORT).collect();
        // Passes must not reach the gate ahead of the violations that came with them.
        let is_due =
            |assignment: &String| tallies.len() < TALLIES_PER_REPORT && !contents.awaited.contains_key(assignment);
        let checks = contents.checks.extract_if(.., |assignment, _| is_due(assignment)).collect();
        Report {
            loaded: std::mem::take(&mut contents.loaded_is_news).then(|| contents.loaded.clone()),
            checks,
            unproving: std::mem::take(&mut contents.unproving),
            tallies,
        }
    }
}

impl Contents {
    fn change_tally(&mut self, assignment: &str, mode: Mode, change: impl FnOnce(&mut Tally)) {
        let key = (assignment.to_owned(), mode);
        let mut tally = self.tallies.remove(&key).map(|(tally, _)| tally).unwrap_or_else(|| Tally {
            assignment: assignment.into(),
            mode,
            run: format!("{:016x}", rand::random::<u64>()),
            violations: 0,
            withdrawn: 0,
            samples: Vec::new(),
        });
        change(&mut tally);
        self.tallies.insert(key, (tally, true));
        if let Some((_, (older, _))) = self.tallies.iter_mut().nth_back(TALLIES_WITH_SAMPLES) {
            older.samples = Vec::new();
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
        (0..5).for_each(|_| outbox.add_violation("a", Mode::Shadow, Some(Sample::default())));
        let first = outbox.take();
        assert_eq!((first.checks["a"].passed, first.tallies[0].violations, first.tallies[0].samples.len()), (7, 5, 3));
        assert_eq!(outbox.take(), Report::default());

        outbox.resend_totals();
        assert_eq!(outbox.take(), Report { checks: BTreeMap::new(), ..first });
    }

    #[test]
    fn passes_and_withdrawals_wait_for_a_violation_whose_evidence_is_being_cut() {
        let outbox = Outbox::default();
        outbox.await_violation("a");
        ["a", "b"].into_iter().for_each(|id| outbox.add_checks(id, Counts { passed: 7, ..Counts::default() }));
        outbox.withdraw("a", Mode::Shadow);
        let early = outbox.take();
        assert_eq!((early.checks.into_keys().collect(), early.tallies[0].withdrawn), (vec!["b".to_owned()], 0));

        outbox.add_violation("a", Mode::Shadow, Some(Sample::default()));
        let late = outbox.take();
        assert_eq!((late.checks["a"].passed, late.tallies[0].violations, late.tallies[0].withdrawn), (7, 1, 1));
    }
}
