//! One running checker. It is given events in order, and told of time and of gaps.

mod accusations;
mod execution;
mod key_state;
mod keys;
mod message;

use std::sync::Arc;

use accusations::Accusations;
use execution::{Execution, Run};
use key_state::KeyState;
use keys::Keys;

use crate::cel::{Fuel, Halt, Liveness, expected};
use crate::checker::{Checker, Match};
use crate::event::{Event, START};
use crate::report::{CheckerId, Loss, Report, Sink};
use crate::stream::Position;
use crate::time::Time;
use crate::value::{Cell, Value};

/// What a monitor is lent by the stream that it runs in.
pub struct Context<'a> {
    pub sessions: &'a dyn Liveness,
    pub node: &'a Arc<str>,
    /// Events after this are known to be missing, though the gap itself is still on its way.
    pub suspect_since: Option<Position>,
    pub sink: &'a mut dyn Sink,
}

#[derive(Debug)]
pub struct Monitor {
    id: CheckerId,
    pub checker: Arc<Checker>,
    keys: Keys,
    accusations: Accusations,
    /// When `telltale.start` is next due.
    start_at: Option<Time>,
    /// The keys that the last `telltale.start` reached. Losing one takes another start.
    start_keys: Vec<Value>,
    /// Of the events before this it may have seen only some, so it takes none.
    joined: Time,
}

/// An event on its way through the rules.
struct Delivery<'a> {
    event: &'a Arc<Event>,
    /// Where the stream is. That is past the event's end if the event is late.
    position: Position,
    fuel: Fuel,
    /// Starts must not cause gaps, since gaps cause starts.
    is_start: bool,
}

impl Delivery<'_> {
    fn is_late(&self) -> bool {
        self.event.end < self.position.time
    }
}

impl Monitor {
    /// For a stream that begins at `start`, with nothing before it.
    pub fn new(id: CheckerId, checker: Arc<Checker>, start: Time) -> Monitor {
        let accusations = Accusations::default();
        Monitor {
            id,
            checker,
            keys: Keys::default(),
            accusations,
            start_at: Some(start),
            start_keys: Vec::new(),
            joined: Time::MIN,
        }
    }

    /// The stream was running before `now`.
    pub fn join_at(&mut self, now: Time, sink: &mut dyn Sink) {
        self.joined = now;
        self.gap(now, sink);
    }

    pub fn set_withdrawable(&mut self, violations: usize) {
        self.accusations.capacity = violations;
    }

    /// An event that ends at `time`, which has not come yet, had to be dropped.
    pub fn skip_to(&mut self, time: Time, sink: &mut dyn Sink) {
        sink.record(self.id, Report::Lost(Loss::EventAhead));
        self.join_at(time.max(self.joined), sink);
    }

    pub fn weight(&self) -> usize {
        self.keys.weight()
    }

    pub fn observe(&mut self, event: &Arc<Event>, position: Position, context: &mut Context) {
        if position.time >= self.joined {
            self.deliver(Delivery { event, position, fuel: Fuel::full(), is_start: false }, context);
        }
    }

    /// Lets time pass, up to and including `now`.
    pub fn advance(&mut self, now: Time, context: &mut Context) {
        loop {
            let wake = self.keys.next_wake().filter(|(wake, _)| *wake <= now).cloned();
            let start = self.start_at.filter(|start| *start <= now);
            match (start, wake) {
                (_, Some((wake, key))) if start.is_none_or(|start| wake <= start) => self.wake(key, wake, context),
                (Some(start), _) => self.start(start, context),
                (None, _) => return,
            }
        }
    }

    /// Any key may have missed an event.
    pub fn gap(&mut self, now: Time, sink: &mut dyn Sink) {
        let now = now.max(self.joined);
        self.abandon_deadlines(self.keys.open_deadlines(), sink);
        self.keys = Keys::lost(now);
        self.start_at = Some(now + self.checker.recovery.warmup());
        self.start_keys.clear();
    }

    pub fn stop(self, sink: &mut dyn Sink) {
        self.abandon_deadlines(self.keys.open_deadlines(), sink);
    }

    /// Takes back the violations, of one key or of all, that an event missing after `since` may explain.
    pub fn withdraw(&mut self, since: Position, key: Option<&Value>, sink: &mut dyn Sink) {
        for serial in self.accusations.withdraw(since, key) {
            sink.record(self.id, Report::Withdrawn { serial });
        }
    }

    /// Forgets one key to make room, and returns whether there was one.
    pub fn evict(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        let Some((key, state)) = self.keys.evict(&self.checker, now) else { return false };
        sink.record(self.id, Report::Lost(Loss::Eviction));
        self.abandon_deadlines(state.deadlines.len(), sink);
        if self.start_keys.contains(&key) {
            self.gap(now, sink);
        }
        true
    }

    fn start(&mut self, time: Time, context: &mut Context) {
        self.start_at = None;
        let event = &Arc::new(Event::synthetic(START, Arc::default(), context.node.clone(), time));
        self.deliver(Delivery { event, position: Position::before(time), fuel: Fuel::full(), is_start: true }, context);
    }

    fn wake(&mut self, key: Value, now: Time, context: &mut Context) {
        let mut state = self.keys.take(&self.checker, &key, now);
        let (position, fuel) = (Position::before(now), &mut Fuel::full());
        let (id, checker, accusations) = (self.id, &*self.checker, &mut self.accusations);
        Execution { id, checker, key: &key, state: &mut state, position, accusations, fuel, context }
            .judge_overdue(now);
        state.expire(checker, now);
        self.keys.put(checker, key, state, now);
    }

    fn deliver(&mut self, mut delivery: Delivery, context: &mut Context) {
        let (checker, event) = (self.checker.clone(), delivery.event);
        for (index, rule) in checker.rules.iter().enumerate() {
            let Some(matched) = rule.matches(event) else { continue };
            let is_late = delivery.is_late();
            let new_run =
                |locals, siblings| Run { rule: index, event, matched, locals, siblings, is_late, error: None };
            let mut run = new_run(Vec::new(), 1);
            let Some(each) = &rule.each else {
                self.run_rule(run, &mut delivery, context);
                continue;
            };
            let elements = run.eval(each, &[], context, &mut delivery.fuel).and_then(|elements| match elements {
                Value::List(elements) => Ok(elements),
                other => Err(expected("a list", &other)),
            });
            let Some(elements) = run.note("each", elements) else {
                self.give_up(run, &delivery, context);
                continue;
            };
            for (index, item) in (0..).zip(&elements.items) {
                self.run_rule(
                    new_run(vec![Ok(item.clone()), Ok(Value::Int(index))], elements.items.len()),
                    &mut delivery,
                    context,
                );
                if delivery.fuel.is_spent() {
                    run.note::<()>("each", Err(Halt::TooCostly));
                    self.give_up(run, &delivery, context);
                    break;
                }
            }
        }
        context.sink.charge(delivery.fuel.spent());
    }

    fn run_rule(&mut self, mut run: Run, delivery: &mut Delivery, context: &mut Context) {
        let checker = self.checker.clone();
        let key = checker.rules[run.rule].key.as_ref();
        let key = key.map_or(Ok(Value::Null), |key| run.eval(key, &[], context, &mut delivery.fuel));
        let key = key.inspect(|key| delivery.fuel.pay_for_key(key));
        let Some(key) = run.note("key", key) else { return self.give_up(run, delivery, context) };

        let (position, late) = (delivery.position, delivery.is_late());
        let mut state =
            if late { self.unknown_past(position.time) } else { self.keys.take(&checker, &key, position.time) };
        let (id, accusations, fuel) = (self.id, &mut self.accusations, &mut delivery.fuel);
        let mut execution =
            Execution { id, checker: &checker, key: &key, state: &mut state, position, accusations, fuel, context };
        let changed = execution.run(&mut run);
        if let Some(error) = run.error {
            context.sink.record(self.id, Report::Error(error));
        }
        if late {
            self.abandon_deadlines(state.deadlines.len(), context.sink);
            if changed {
                self.withdraw(Position::before(run.event.end), Some(&key), context.sink);
                self.gap_on_key(key, position.time, context.sink);
            }
            return;
        }
        if changed && run.matched == Match::Doubt && run.event.start < run.event.end {
            // It may have taken effect at any time since it began.
            self.withdraw(Position::before(run.event.start), Some(&key), context.sink);
        }
        if delivery.is_start {
            self.start_keys.push(key.clone());
        }
        self.keys.put(&checker, key, state, position.time);
        let limit = checker.memory_limit.filter(|_| !delivery.is_start);
        while limit.is_some_and(|limit| self.weight() > limit) && self.evict(position.time, context.sink) {}
    }

    /// The state that a late event would have met is gone.
    fn unknown_past(&self, now: Time) -> KeyState {
        let mut state = KeyState::blank(&self.checker, None, now);
        state.cells.fill(Cell::Doubtful);
        state
    }

    /// For a rule whose key is not known. If it sets state, any key may have missed that.
    fn give_up(&mut self, run: Run, delivery: &Delivery, context: &mut Context) {
        let rule = &self.checker.rules[run.rule];
        match run.error {
            Some(error) => context.sink.record(self.id, Report::Error(error)),
            None if rule.check.is_some() && run.matched == Match::Run => {
                context.sink.record(self.id, Report::Inconclusive)
            }
            None => {}
        }
        if !rule.updates.is_empty() && !delivery.is_start {
            context.sink.record(self.id, Report::Lost(Loss::UnknownKey));
            if delivery.is_late() {
                self.withdraw(Position::before(run.event.end), None, context.sink);
            }
            self.gap(delivery.position.time, context.sink);
        }
    }

    fn gap_on_key(&mut self, key: Value, now: Time, sink: &mut dyn Sink) {
        if key == Value::Null && self.is_keyless() || self.start_keys.contains(&key) {
            return self.gap(now, sink);
        }
        let lost = self.keys.take(&self.checker, &key, now);
        self.abandon_deadlines(lost.deadlines.len(), sink);
        self.keys.put(&self.checker, key, KeyState::after_gap(&self.checker, now), now);
    }

    fn is_keyless(&self) -> bool {
        self.checker.rules.iter().all(|rule| rule.key.is_none())
    }

    fn abandon_deadlines(&self, count: usize, sink: &mut dyn Sink) {
        (0..count).for_each(|_| sink.record(self.id, Report::Inconclusive));
    }
}
