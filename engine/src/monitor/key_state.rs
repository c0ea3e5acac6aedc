//! All that a checker remembers about one key.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::cel::Evaluated;
use crate::checker::{Checker, Recovery, Variable};
use crate::event::{Event, Memo};
use crate::time::Time;
use crate::value::{Cell, Map, NotAMap, Value};

const RECENT_EVENTS: usize = 4;
const NANOSECOND: Duration = Duration::from_nanos(1);

#[derive(Debug)]
pub struct KeyState {
    pub cells: Vec<Cell>,
    /// Failures before this are inconclusive.
    pub warm_at: Time,
    pub deadlines: Deadlines,
    /// The last events that changed `cells`.
    pub recent: VecDeque<Memo>,
    expiries: Expiries,
    /// Whether it may differ from what `KeyState::blank` would give.
    touched: bool,
}

impl KeyState {
    /// The state of a key of which nothing is stored. `lost_at` is when it was last lost, if ever.
    pub fn blank(checker: &Checker, lost_at: Option<Time>, now: Time) -> KeyState {
        let mut state = KeyState {
            cells: checker.variables.iter().map(|variable| variable.initial.clone()).collect(),
            warm_at: lost_at.map_or(Time::MIN, |time| time + checker.recovery.warmup()),
            deadlines: Deadlines::default(),
            recent: VecDeque::new(),
            expiries: Expiries::default(),
            touched: false,
        };
        if let (Some(time), Recovery::Doubt) = (lost_at, checker.recovery) {
            for (slot, variable) in checker.variables.iter().enumerate() {
                state.cells[slot] = Cell::Doubtful;
                state.restart_retention(variable, slot, &[], time);
            }
            state.expire(checker, now);
        }
        state
    }

    pub fn after_gap(checker: &Checker, now: Time) -> KeyState {
        KeyState { touched: true, ..KeyState::blank(checker, Some(now), now) }
    }

    /// Whether storing it would add nothing to `blank`.
    pub fn is_redundant(&self, now: Time, blank: impl FnOnce() -> KeyState) -> bool {
        let same = |pair: (&Cell, &Cell)| match pair {
            (Cell::Absent, Cell::Absent) | (Cell::Doubtful, Cell::Doubtful) => true,
            (Cell::Set(a), Cell::Set(b)) => {
                a.is_known() && a.weight() == b.weight() && a.type_name() == b.type_name() && a == b
            }
            _ => false,
        };
        let settled = || self.expiries.by_time.is_empty() && self.warm_at <= now;
        self.deadlines.is_empty() && (!self.touched || settled() && self.cells.iter().zip(&blank().cells).all(same))
    }

    pub fn write(
        &mut self,
        checker: &Checker,
        slot: usize,
        path: &[Value],
        new: Cell,
        now: Time,
    ) -> Result<(), NotAMap> {
        self.touched = true;
        let is_delete = matches!(new, Cell::Absent);
        let written = self.cells[slot].write(path, new);
        // A delete does not renew an entry.
        if is_delete
            && written.is_ok()
            && path.first().is_some_and(|key| self.expiries.by_target.contains_key(&(slot, Some(key.clone()))))
        {
            return written;
        }
        let changed = if matches!(self.cells[slot], Cell::Set(_)) { path } else { &[] };
        self.restart_retention(&checker.variables[slot], slot, changed, now);
        written
    }

    pub fn remember(&mut self, event: &Arc<Event>) {
        if self.recent.back().is_none_or(|last| !last.is(event)) {
            if self.recent.len() == RECENT_EVENTS {
                self.recent.pop_front();
            }
            self.recent.push_back(Memo::of(event));
        }
    }

    /// Doubt counts as a write: whatever it stands for would also be deleted once it has been retained that long.
    fn restart_retention(&mut self, variable: &Variable, slot: usize, path: &[Value], now: Time) {
        let Some(at) = variable.retain.map(|retain| now + retain) else { return };
        if let Some(key) = path.first() {
            return self.expiries.set((slot, Some(key.clone())), at);
        }
        self.expiries.clear(slot);
        if let Cell::Set(Value::Map(map)) = &self.cells[slot] {
            map.listed_keys().for_each(|key| self.expiries.set((slot, Some(key.clone())), at));
        }
        self.expiries.set((slot, None), at);
    }

    /// Deletes what `retain` no longer keeps.
    pub fn expire(&mut self, checker: &Checker, now: Time) {
        while let Some((slot, entry)) = self.expiries.pop_due(now) {
            let cell = &mut self.cells[slot];
            if entry.is_none() && cell.has_doubt() && checker.variables[slot].starts_with_data() {
                // What `initial` set is never deleted unless a rule sets it, so it may still be there.
                continue;
            }
            match (&mut *cell, entry) {
                (Cell::Set(Value::Map(_)), Some(key)) => drop(cell.write(&[key], Cell::Absent)),
                (Cell::Set(Value::Map(map)), None) => Arc::make_mut(map).close(),
                (_, Some(_)) => {}
                (_, None) => *cell = Cell::Absent,
            }
            if matches!(cell, Cell::Absent) || matches!(cell, Cell::Set(Value::Map(map)) if map.known_len() == Some(0))
            {
                // A map that `initial` made stays, empty, so that rules can still loop over it.
                let stays = matches!(checker.variables[slot].initial, Cell::Set(Value::Map(_)));
                *cell = if stays { Cell::Set(Map::default().into()) } else { Cell::Absent };
            }
        }
    }

    /// When time alone next changes something. An event at the very moment of a deadline is still in time.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let deadline = self.deadlines.queue.front().map(|deadline| deadline.due + NANOSECOND);
        let expiry = self.expiries.by_time.first().map(|(time, _)| *time);
        [deadline, expiry, Some(self.warm_at).filter(|warm_at| *warm_at > now)].into_iter().flatten().min()
    }

    pub fn weight(&self) -> usize {
        let cells = self.cells.iter().map(Cell::weight);
        let events = self.recent.iter().map(Memo::weight);
        cells
            .chain(events)
            .fold(size_of::<KeyState>() + self.deadlines.weight + self.expiries.weight, usize::saturating_add)
    }
}

/// A check that has until `due` to hold.
#[derive(Debug)]
pub struct Deadline {
    pub due: Time,
    pub rule: usize,
    pub event: Arc<Event>,
    pub locals: Vec<Evaluated>,
    /// False if it began when a failure would have been inconclusive, or may have held while its state was doubtful.
    pub trusted: bool,
    /// Its share of the event, which the deadlines of one `each` hold together.
    pub event_weight: usize,
}

impl Deadline {
    fn weight(&self) -> usize {
        size_of::<Deadline>() + self.event_weight + self.locals.iter().flatten().map(Value::weight).sum::<usize>()
    }
}

/// Soonest first.
#[derive(Debug, Default)]
pub struct Deadlines {
    queue: VecDeque<Deadline>,
    weight: usize,
}

impl Deadlines {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn add(&mut self, deadline: Deadline) {
        self.weight += deadline.weight();
        self.queue.insert(self.queue.partition_point(|earlier| earlier.due <= deadline.due), deadline);
    }

    pub fn pop_overdue(&mut self, now: Time) -> Option<Deadline> {
        let deadline = self.queue.pop_front_if(|deadline| deadline.due + NANOSECOND <= now)?;
        self.weight -= deadline.weight();
        Some(deadline)
    }

    pub fn take_all(&mut self) -> VecDeque<Deadline> {
        std::mem::take(self).queue
    }
}

/// A variable's slot, and one of its entries or else the whole of it.
type Target = (usize, Option<Value>);

#[derive(Debug, Default)]
struct Expiries {
    by_target: BTreeMap<Target, Time>,
    by_time: BTreeSet<(Time, Target)>,
    weight: usize,
}

impl Expiries {
    fn weight_of(target: &Target) -> usize {
        4 * size_of::<(Time, Target)>() + target.1.as_ref().map_or(0, Value::weight)
    }

    fn set(&mut self, target: Target, at: Time) {
        self.remove(&target);
        self.weight += Self::weight_of(&target);
        self.by_target.insert(target.clone(), at);
        self.by_time.insert((at, target));
    }

    fn remove(&mut self, target: &Target) {
        if let Some((target, at)) = self.by_target.remove_entry(target) {
            self.weight -= Self::weight_of(&target);
            self.by_time.remove(&(at, target));
        }
    }

    fn clear(&mut self, slot: usize) {
        let targets = self.by_target.range((slot, None)..(slot + 1, None)).map(|(target, _)| target.clone());
        targets.collect::<Vec<_>>().iter().for_each(|target| self.remove(target));
    }

    fn pop_due(&mut self, now: Time) -> Option<Target> {
        let (_, target) = self.by_time.first().filter(|(at, _)| *at <= now)?.clone();
        self.remove(&target);
        Some(target)
    }
}
