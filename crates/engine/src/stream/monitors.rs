//! The monitors of one reorder buffer, indexed so that an event visits only those that name its operation, and the
//! passing of time only those with a timer due.

use std::sync::Arc;

use foldhash::HashMap;
use smol_str::SmolStr;
use telltale_core::event::Event;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::Checker;

use crate::monitor::Monitor;
use crate::report::CheckerId;

#[derive(Debug, Default)]
pub struct MonitorSet {
    table: MonitorTable,
    /// Built on first use after the set changes.
    op_index: Option<OpIndex>,
}

#[derive(Debug, Default)]
struct MonitorTable {
    /// Sorted by id.
    monitors: Vec<Monitor>,
    /// Each monitor's next wake and weight, cached by `with_monitor`.
    wakes: Vec<Time>,
    weights: Vec<usize>,
    weight: u128,
    /// No monitor wakes before this.
    first_wake: Time,
}

/// For each operation, the indexes of the monitors that want its events.
#[derive(Debug, Default)]
struct OpIndex {
    by_op: HashMap<SmolStr, Subscribers>,
    /// For the operations that no rule names.
    otherwise: Subscribers,
}

#[derive(Clone, Debug, Default)]
struct Subscribers {
    without_id: Vec<usize>,
    /// For events with an `id`. A Linearizable checker wants all of those, to track announced operations.
    with_id: Vec<usize>,
}

impl MonitorSet {
    pub fn len(&self) -> usize {
        self.table.monitors.len()
    }

    pub fn weight(&self) -> usize {
        self.table.weight.try_into().unwrap_or(usize::MAX)
    }

    /// Adds a monitor, unless one with its id is already there.
    pub fn add(&mut self, monitor: Monitor) {
        let Err(index) = self.index_of(monitor.id) else { return };
        let MonitorTable { monitors, wakes, weights, first_wake, .. } = &mut self.table;
        monitors.insert(index, monitor);
        wakes.insert(index, Time::MIN);
        weights.insert(index, 0);
        *first_wake = Time::MIN;
        self.op_index = None;
    }

    /// Returns whether there is such a monitor.
    pub fn replace_checker(&mut self, id: CheckerId, checker: &Arc<Checker>, now: Time) -> bool {
        self.op_index = None;
        self.with(id, now, |monitor| monitor.replace_checker(checker.clone())).is_some()
    }

    pub fn remove(&mut self, id: CheckerId, now: Time) -> Option<Monitor> {
        let index = self.index_of(id).ok()?;
        let table = &mut self.table;
        table.with_monitor(index, now, |_| ());
        self.op_index = None;
        table.wakes.remove(index);
        table.weight -= table.weights.remove(index) as u128;
        Some(table.monitors.remove(index))
    }

    pub fn into_monitors(mut self, now: Time) -> impl Iterator<Item = Monitor> {
        self.each(now, |_| ());
        self.table.monitors.into_iter()
    }

    /// Calls `act` on one monitor. Here and below, `now` is the buffer's watermark.
    pub fn with<T>(&mut self, id: CheckerId, now: Time, act: impl FnOnce(&mut Monitor) -> T) -> Option<T> {
        Some(self.table.with_monitor(self.index_of(id).ok()?, now, act))
    }

    pub fn with_heaviest<T>(&mut self, now: Time, act: impl FnOnce(&mut Monitor) -> T) -> Option<T> {
        let index = (0..self.len()).max_by_key(|index| self.table.weights[*index])?;
        Some(self.table.with_monitor(index, now, act))
    }

    pub fn each(&mut self, now: Time, mut act: impl FnMut(&mut Monitor)) {
        for index in 0..self.len() {
            self.table.with_monitor(index, now, &mut act);
        }
    }

    pub fn each_subscriber(&mut self, event: &Event, now: Time, mut act: impl FnMut(&mut Monitor)) {
        if self.len() == 1 {
            return self.table.with_monitor(0, now, act);
        }
        let op_index = self.op_index.get_or_insert_with(|| OpIndex::of(&self.table.monitors));
        let subscribers = op_index.by_op.get(&event.op).unwrap_or(&op_index.otherwise);
        let indexes = if event.id == Value::Null { &subscribers.without_id } else { &subscribers.with_id };
        for &index in indexes {
            self.table.with_monitor(index, now, &mut act);
        }
    }

    pub fn is_any_due(&self, now: Time) -> bool {
        self.table.first_wake <= now
    }

    pub fn each_due(&mut self, now: Time, mut act: impl FnMut(&mut Monitor)) {
        let table = &mut self.table;
        let mut first_wake = Time::MAX;
        for index in 0..table.wakes.len() {
            if table.wakes[index] <= now {
                table.with_monitor(index, now, &mut act);
            }
            first_wake = first_wake.min(table.wakes[index]);
        }
        table.first_wake = first_wake;
    }

    fn index_of(&self, id: CheckerId) -> Result<usize, usize> {
        self.table.monitors.binary_search_by_key(&id, |monitor| monitor.id)
    }
}

impl MonitorTable {
    /// All access to a monitor goes through here, so that its cached wake and weight stay correct.
    fn with_monitor<T>(&mut self, index: usize, now: Time, act: impl FnOnce(&mut Monitor) -> T) -> T {
        let monitor = &mut self.monitors[index];
        monitor.note_time(now);
        let result = act(monitor);
        let wake = monitor.next_wake();
        let weight = monitor.weight();
        self.weight = self.weight + weight as u128 - self.weights[index] as u128;
        self.wakes[index] = wake;
        self.weights[index] = weight;
        self.first_wake = self.first_wake.min(wake);
        result
    }
}

impl OpIndex {
    fn of(monitors: &[Monitor]) -> OpIndex {
        let mut op_index = OpIndex::default();
        for (index, checker) in monitors.iter().map(|monitor| &monitor.checker).enumerate() {
            let OpIndex { by_op, otherwise } = &mut op_index;
            for op in checker.rules.iter().flat_map(|rule| rule.ops.iter().flatten()) {
                by_op.entry(op.clone()).or_insert_with(|| otherwise.clone()).add(index, true);
            }
            // An operation that is new to a checker with state may be a write, whether or not a rule names it.
            if let Some(familiar) = checker.familiar_ops.as_ref().filter(|_| checker.has_state()) {
                for op in familiar {
                    by_op.entry(op.clone()).or_insert_with(|| otherwise.clone());
                }
                let new =
                    by_op.iter_mut().filter(|(op, _)| !familiar.contains(*op)).map(|(_, subscribers)| subscribers);
                for subscribers in new.chain([&mut *otherwise]) {
                    subscribers.add(index, true);
                }
            }
            let takes_any = checker.rules.iter().any(|rule| rule.ops.is_none());
            if takes_any || checker.is_linearizable() {
                for subscribers in by_op.values_mut().chain([otherwise]) {
                    subscribers.add(index, takes_any);
                }
            }
        }
        op_index
    }
}

impl Subscribers {
    /// Indexes must be added in ascending order, so that a repeat is always the last entry.
    fn add(&mut self, index: usize, also_without_id: bool) {
        if self.with_id.last() != Some(&index) {
            self.with_id.push(index);
        }
        if also_without_id && self.without_id.last() != Some(&index) {
            self.without_id.push(index);
        }
    }
}
