//! The open operations by the keys that they may write. It is brought up to date only when a check has failed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use telltale_cel::Fuel;
use telltale_core::event::Event;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Rule};

use super::route::route;
use super::suspects::Suspect;
use crate::open_ops::{OpenOp, OpenOps, operation_id};

/// With more open writes than this on a key, there would be too many orders to try.
pub const MAX_OPEN_WRITES: usize = 64;

#[derive(Debug, Default)]
pub struct OpenIndex {
    /// `started` events, oldest first. Some may have ended. `None` is for those whose key depends on their result.
    by_key: HashMap<Option<Value>, Vec<Arc<Event>>>,
    /// How many operations have been indexed, and the number of the last.
    indexed: usize,
    last_number: u64,
}

impl OpenIndex {
    /// The open operations that began before the suspect failed, and may write its key.
    pub fn writes(
        &mut self,
        suspect: &Suspect,
        open: &OpenOps,
        checker: &Checker,
        skew: Duration,
        cost: &mut u64,
    ) -> Vec<Arc<Event>> {
        self.update(open, checker, cost);
        let own = operation_id(&suspect.event);
        // What a call learns from its result, it learns when it returns. So a call that waits meets no deadline.
        let keys = [Some(suspect.key.clone())].into_iter().chain((!suspect.is_deadline).then_some(None));
        let mut found = Vec::new();
        for (key, indexed) in keys.filter_map(|key| self.by_key.get_key_value(&key)) {
            // At a gap, a Linearizable checker takes the open writes to its keys into its search, as timed out.
            let is_searched = |op: &OpenOp| checker.is_linearizable() && key.is_some() && op.gap_at.is_some();
            let overlaps = |started: &&Arc<Event>| {
                started.start <= suspect.interval.end + skew
                    && open.get(started).is_some_and(|op| !is_searched(op))
                    && operation_id(started) != own
            };
            found.extend(indexed.iter().filter(overlaps).take(MAX_OPEN_WRITES + 1).cloned());
        }
        found
    }

    fn update(&mut self, open: &OpenOps, checker: &Checker, cost: &mut u64) {
        if self.indexed > 2 * open.iter().len() + 16 {
            *self = OpenIndex::default();
        }
        let new: Vec<_> = open.iter().rev().take_while(|op| op.number > self.last_number).collect();
        for op in new.into_iter().rev() {
            for key in keys_written_by(&op.started, checker, cost) {
                self.by_key.entry(key).or_default().push(op.started.clone());
            }
            self.indexed += 1;
            self.last_number = op.number;
        }
    }
}

/// The keys that an open operation may write, or only `None` if one of them is not known.
fn keys_written_by(started: &Event, checker: &Checker, cost: &mut u64) -> BTreeSet<Option<Value>> {
    // Under `order: Reported` a write counts from its end, so only a time-out can reach back.
    let may_write: fn(&Rule, &Event) -> Option<Match> = if checker.rechecks_order() || checker.is_linearizable() {
        |rule, event| rule.may_match(event).filter(|_| !rule.updates.is_empty())
    } else {
        |rule, event| rule.may_match(event).filter(|_| rule.doubts_on_unknown)
    };
    let mut keys = BTreeSet::new();
    let fuel = &mut Fuel::full();
    route(checker, started, may_write, fuel, |_, key, _| _ = keys.insert(key.ok()));
    *cost += fuel.spent();
    if keys.contains(&None) { [None].into() } else { keys }
}
