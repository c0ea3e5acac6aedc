//! The failed checks that wait for their verdict, with the writes that have come since and overlap them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use telltale_core::event::Event;
use telltale_core::position::Position;
use telltale_core::reason::Reason;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use super::evaluator::Invocation;
use super::interval::{Frontier, Interval};
use super::search::SearchBudget;
use crate::counterexample::Capture;
use crate::error::RuleError;
use crate::violation::Violation;

/// With more later writes than this, there would be too many orders to try.
const MAX_LATER_WRITES: usize = 64;

/// What an algorithm keeps of a failed check.
pub trait FailedCheck: Capture {
    fn judge(&self, overlap: &Overlap, budget: &mut SearchBudget, cost: &mut u64) -> Judgement;
    /// The violation that it would be, and the error that its message hit, if any.
    fn describe(&self, checker: &Checker, key: &Value) -> (Violation, Option<Box<RuleError>>);
    fn weight(&self) -> usize;
}

/// The operations that were not known when a check failed, and may have taken effect before it.
pub struct Overlap<'a> {
    pub checker: &'a Checker,
    pub skew: Duration,
    pub key: &'a Value,
    /// Writes that have ended since, in order.
    pub later: &'a [Arc<Event>],
    /// The `started` events of writes that have not ended.
    pub open: &'a [Arc<Event>],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    /// The check fails in every order.
    Violation,
    Passed {
        proving: bool,
    },
    Inconclusive(Reason),
}

#[derive(Debug)]
pub struct Suspect {
    pub key: Value,
    /// The checked event.
    pub event: Arc<Event>,
    pub invocation: Invocation,
    pub is_deadline: bool,
    /// Where in the stream the check failed.
    pub position: Position,
    /// When the check ran. A write that overlaps this could explain the failure.
    pub interval: Interval,
    pub failed: Box<dyn FailedCheck>,
}

#[derive(Debug)]
pub struct HeldSuspect {
    pub suspect: Suspect,
    pub later: Vec<Arc<Event>>,
    /// The last judgement, with the numbers of later and of open writes that it allowed for.
    pub judged: Option<((usize, usize), Judgement)>,
    next_review: Time,
    weight: usize,
}

/// Orders suspects by their position.
pub type SuspectId = (Position, u64);

#[derive(Debug, Default)]
pub struct Suspects {
    held: BTreeMap<SuspectId, HeldSuspect>,
    by_key: HashMap<Value, KeySuspects>,
    reviews: BTreeSet<(Time, SuspectId)>,
    /// The earliest of `reviews`, cached because every event reads it.
    next_review: Option<Time>,
    added: u64,
    weight: usize,
}

#[derive(Debug, Default)]
struct KeySuspects {
    ids: BTreeSet<SuspectId>,
    frontier: Frontier,
}

impl Suspects {
    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn next_review(&self) -> Option<Time> {
        self.next_review
    }

    pub fn keys(&self) -> impl Iterator<Item = &Value> {
        self.by_key.keys()
    }

    pub fn oldest(&self) -> Option<SuspectId> {
        self.held.keys().next().copied()
    }

    pub fn newest(&self) -> Option<SuspectId> {
        self.held.keys().next_back().copied()
    }

    pub fn get(&mut self, id: SuspectId) -> Option<&mut HeldSuspect> {
        self.held.get_mut(&id)
    }

    pub fn add(&mut self, suspect: Suspect, first_review: Time) {
        self.added += 1;
        let id = (suspect.position, self.added);
        let of_key = self.by_key.entry(suspect.key.clone()).or_default();
        of_key.ids.insert(id);
        of_key.frontier.add(&suspect.interval);
        let weight = 2 * size_of::<HeldSuspect>() + suspect.key.weight() + suspect.failed.weight();
        self.weight += weight;
        self.held.insert(id, HeldSuspect { suspect, later: Vec::new(), judged: None, next_review: Time::MAX, weight });
        self.schedule(id, first_review);
    }

    /// `Time::MAX` is never.
    pub fn schedule(&mut self, id: SuspectId, time: Time) {
        let Some(held) = self.held.get_mut(&id) else { return };
        self.reviews.remove(&(std::mem::replace(&mut held.next_review, time), id));
        if time < Time::MAX {
            self.reviews.insert((time, id));
        }
        self.next_review = self.reviews.first().map(|(time, _)| *time);
    }

    pub fn due(&self, now: Time) -> Option<SuspectId> {
        self.reviews.first().filter(|(time, _)| *time <= now).map(|(_, id)| *id)
    }

    pub fn remove(&mut self, id: SuspectId) -> Option<Suspect> {
        self.schedule(id, Time::MAX);
        let HeldSuspect { suspect, weight, .. } = self.held.remove(&id)?;
        self.weight -= weight;
        let of_key = self.by_key.get_mut(&suspect.key)?;
        of_key.ids.remove(&id);
        if of_key.ids.is_empty() {
            self.by_key.remove(&suspect.key);
        }
        Some(suspect)
    }

    /// Removes the suspects after `since`, of one key or of all, that `pick` picks.
    pub fn remove_after(&mut self, since: Position, key: Option<&Value>, pick: fn(&Suspect) -> bool) -> Vec<Suspect> {
        let after = (since, u64::MAX)..;
        let mut ids: Vec<_> = match key {
            Some(key) => {
                self.by_key.get(key).into_iter().flat_map(|of_key| of_key.ids.range(after.clone())).copied().collect()
            }
            None => self.held.range(after).map(|(id, _)| *id).collect(),
        };
        ids.retain(|id| self.held.get(id).is_some_and(|held| pick(&held.suspect)));
        ids.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    /// Tells a key's suspects of a write that overlaps them. Removes and returns those that too many writes overlap.
    pub fn note_write(&mut self, key: &Value, event: &Arc<Event>, interval: &Interval, skew: Duration) -> Vec<Suspect> {
        let Some(of_key) = self.by_key.get(key).filter(|of_key| of_key.frontier.overlaps(interval, skew)) else {
            return Vec::new();
        };
        let mut crowded = Vec::new();
        for id in of_key.ids.iter().rev().take_while(|(position, _)| interval.call <= position.time + skew) {
            let Some(held) = self.held.get_mut(id) else { continue };
            let is_known =
                held.later.last().into_iter().chain([&held.suspect.event]).any(|known| Arc::ptr_eq(known, event));
            if is_known || held.suspect.interval.precedes(interval, skew) {
                continue;
            }
            held.later.push(event.clone());
            held.weight += event.weight();
            self.weight += event.weight();
            crowded.extend((held.later.len() > MAX_LATER_WRITES).then_some(*id));
        }
        crowded.into_iter().filter_map(|id| self.remove(id)).collect()
    }
}
