//! A lane's monitors. An event costs only those that name its operation, and time only those that wait for it.

use foldhash::HashMap;
use smol_str::SmolStr;
use telltale_core::event::Event;
use telltale_core::time::Time;
use telltale_core::value::Value;

use crate::monitor::Monitor;
use crate::report::CheckerId;

#[derive(Debug, Default)]
pub struct MonitorSet {
    seats: MonitorTable,
    /// Made when it is first needed after a change.
    op_index: Option<OpIndex>,
}

#[derive(Debug, Default)]
struct MonitorTable {
    /// By id.
    monitors: Vec<Monitor>,
    /// For each monitor, as of the last time that it was lent.
    wakes: Vec<Time>,
    weights: Vec<usize>,
    weight: u128,
    /// No monitor wakes before this.
    first_wake: Time,
}

/// Monitors, by their seats.
#[derive(Debug, Default)]
struct OpIndex {
    by_op: HashMap<SmolStr, Subscribers>,
    /// For the operations that no rule names.
    otherwise: Subscribers,
}

#[derive(Clone, Debug, Default)]
struct Subscribers {
    without_id: Vec<usize>,
    /// A Linearizable checker follows all that is announced.
    with_id: Vec<usize>,
}

impl MonitorSet {
    pub fn len(&self) -> usize {
        self.seats.monitors.len()
    }

    pub fn weight(&self) -> usize {
        self.seats.weight.try_into().unwrap_or(usize::MAX)
    }

    /// Changes nothing if one with its id is there.
    pub fn add(&mut self, monitor: Monitor) {
        let Err(seat) = self.seat_of(monitor.id) else { return };
        let MonitorTable { monitors, wakes, weights, first_wake, .. } = &mut self.seats;
        monitors.insert(seat, monitor);
        wakes.insert(seat, Time::MIN);
        weights.insert(seat, 0);
        (*first_wake, self.op_index) = (Time::MIN, None);
    }

    pub fn remove(&mut self, id: CheckerId, now: Time) -> Option<Monitor> {
        let (seat, seats) = (self.seat_of(id).ok()?, &mut self.seats);
        seats.lend(seat, now, |_| ());
        self.op_index = None;
        seats.wakes.remove(seat);
        seats.weight -= seats.weights.remove(seat) as u128;
        Some(seats.monitors.remove(seat))
    }

    pub fn into_monitors(mut self, now: Time) -> impl Iterator<Item = Monitor> {
        self.each(now, |_| ());
        self.seats.monitors.into_iter()
    }

    /// In this and the like, `now` is how far the lane has got.
    pub fn with<T>(&mut self, id: CheckerId, now: Time, act: impl FnOnce(&mut Monitor) -> T) -> Option<T> {
        Some(self.seats.lend(self.seat_of(id).ok()?, now, act))
    }

    pub fn with_heaviest<T>(&mut self, now: Time, act: impl FnOnce(&mut Monitor) -> T) -> Option<T> {
        let seat = (0..self.len()).max_by_key(|seat| self.seats.weights[*seat])?;
        Some(self.seats.lend(seat, now, act))
    }

    pub fn each(&mut self, now: Time, mut act: impl FnMut(&mut Monitor)) {
        (0..self.len()).for_each(|seat| self.seats.lend(seat, now, &mut act));
    }

    pub fn each_concerned(&mut self, event: &Event, now: Time, mut act: impl FnMut(&mut Monitor)) {
        if self.len() == 1 {
            return self.seats.lend(0, now, act);
        }
        let op_index = self.op_index.get_or_insert_with(|| OpIndex::of(&self.seats.monitors));
        let subscribers = op_index.by_op.get(&event.op).unwrap_or(&op_index.otherwise);
        let seats = if event.id == Value::Null { &subscribers.without_id } else { &subscribers.with_id };
        seats.iter().for_each(|seat| self.seats.lend(*seat, now, &mut act));
    }

    pub fn is_any_due(&self, now: Time) -> bool {
        self.seats.first_wake <= now
    }

    pub fn each_due(&mut self, now: Time, mut act: impl FnMut(&mut Monitor)) {
        let (seats, mut first_wake) = (&mut self.seats, Time::MAX);
        for seat in 0..seats.wakes.len() {
            if seats.wakes[seat] <= now {
                seats.lend(seat, now, &mut act);
            }
            first_wake = first_wake.min(seats.wakes[seat]);
        }
        seats.first_wake = first_wake;
    }

    fn seat_of(&self, id: CheckerId) -> Result<usize, usize> {
        self.seats.monitors.binary_search_by_key(&id, |monitor| monitor.id)
    }
}

impl MonitorTable {
    /// The only way to a monitor, so that what is noted of it here stays true.
    fn lend<T>(&mut self, seat: usize, now: Time, act: impl FnOnce(&mut Monitor) -> T) -> T {
        let monitor = &mut self.monitors[seat];
        monitor.note_time(now);
        let result = act(monitor);
        let (wake, weight) = (monitor.next_wake(), monitor.weight());
        self.weight = self.weight + weight as u128 - self.weights[seat] as u128;
        (self.wakes[seat], self.weights[seat], self.first_wake) = (wake, weight, self.first_wake.min(wake));
        result
    }
}

impl OpIndex {
    fn of(monitors: &[Monitor]) -> OpIndex {
        let mut op_index = OpIndex::default();
        for (seat, checker) in monitors.iter().map(|monitor| &monitor.checker).enumerate() {
            let OpIndex { by_op, otherwise } = &mut op_index;
            for op in checker.rules.iter().flat_map(|rule| rule.ops.iter().flatten()) {
                by_op.entry(op.clone()).or_insert_with(|| otherwise.clone()).admit(seat, true);
            }
            let takes_any = checker.rules.iter().any(|rule| rule.ops.is_none());
            if takes_any || checker.is_linearizable() {
                by_op.values_mut().chain([otherwise]).for_each(|subscribers| subscribers.admit(seat, takes_any));
            }
        }
        op_index
    }
}

impl Subscribers {
    /// MonitorTable must come in order.
    fn admit(&mut self, seat: usize, also_without_id: bool) {
        let lists = [Some(&mut self.with_id), also_without_id.then_some(&mut self.without_id)];
        lists.into_iter().flatten().filter(|seats| seats.last() != Some(&seat)).for_each(|seats| seats.push(seat));
    }
}
