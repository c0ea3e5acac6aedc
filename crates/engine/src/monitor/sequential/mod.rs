//! `order: Sequential`: each event is checked as it comes, against one state for each key.

mod deadlines;
mod execution;
mod key_state;
mod record;

use std::sync::Arc;

use execution::{Execution, VerdictSink};
use key_state::{KeyState, Write};
use record::Record;
use telltale_cel::{Fuel, Liveness};
use telltale_core::event::Event;
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::{Check, Checker, Match, Rule};

use super::failure::Failure;
use super::keys::{Keys, Slot};
use super::route::route;
use super::run::{NobodyKnown, Part};
use super::{Completeness, Gap, Model, MonitorConfig, MonitorContext};
use crate::counterexample::Window;
use crate::report::Report;
use crate::state::State;

#[derive(Debug)]
pub struct Sequential {
    keys: Keys<KeyState>,
}

impl Default for Sequential {
    fn default() -> Sequential {
        Sequential { keys: Keys::new(None) }
    }
}

impl Model for Sequential {
    fn observe(
        &mut self,
        event: &Arc<Event>,
        position: Position,
        completeness: Completeness,
        context: &mut MonitorContext,
    ) {
        let (checker, mut fuel) = (context.checker, Fuel::full());
        route(checker, event, Rule::matches, &mut fuel, |part, key, fuel| match key {
            Ok(key) if !context.owns(&key) => {}
            Ok(key) if event.end < position.time => self.run_late(&part, key, event, position, fuel, context),
            Ok(key) => self.run(&part, key, event, position, (completeness, fuel), context),
            Err(no_key) => {
                if context.give_up(&part, no_key, event, position.time) {
                    self.gap(position.time, Gap::Loss, completeness, context);
                }
            }
        });
        context.charge(fuel.spent());
    }

    fn advance(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext) {
        while !context.is_suspended()
            && let Some((slot, wake)) = self.keys.open_due(now)
        {
            self.visit(slot, wake, context, |key, state, context| {
                let with = (completeness, &mut Fuel::full());
                execute(key, state, Position::before(wake), with, context, |execution| execution.pass_time(wake));
            });
        }
    }

    fn next_wake(&self, _: &Checker, _: MonitorConfig) -> Option<Time> {
        self.keys.next_wake()
    }

    fn gap(&mut self, now: Time, _: Gap, _: Completeness, context: &mut MonitorContext) {
        self.forsake(now, context);
        context.restart(now);
    }

    fn forsake(&mut self, now: Time, context: &mut MonitorContext) {
        self.keys.lose_all(now).for_each(|(_, state)| context.abandon(state.deadlines.len()));
    }

    fn finish(&mut self, completeness: Completeness, context: &mut MonitorContext) {
        self.gap(Time::MAX, Gap::Loss, completeness, context);
    }

    fn weight(&self) -> usize {
        self.keys.weight()
    }

    fn shed_evidence(&mut self) -> bool {
        self.keys.shed_evidence()
    }

    fn evict(&mut self, now: Time, context: &mut MonitorContext) -> Option<Value> {
        let (key, state) = self.keys.evict(context.checker.recovery, now)?;
        context.abandon(state.deadlines.len());
        Some(key)
    }
}

impl Sequential {
    fn run(
        &mut self,
        part: &Part,
        key: Value,
        event: &Arc<Event>,
        position: Position,
        with: (Completeness, &mut Fuel),
        context: &mut MonitorContext,
    ) {
        let slot = self.open(key, position.time, context);
        self.visit(slot, position.time, context, |key, state, context| {
            let changed = execute(key, state, position, with, context, |execution| execution.run(part, event));
            if changed && part.matched == Match::Doubt && event.start < event.end {
                // It may have taken effect at any time since it began.
                context.withdraw(Position::before(event.start), Some(key));
            }
            context.note_reach(event, key);
        });
    }

    /// The state that a late event would have met is gone, and so is the knowledge of who was alive then.
    fn run_late(
        &mut self,
        part: &Part,
        key: Value,
        event: &Arc<Event>,
        position: Position,
        fuel: &mut Fuel,
        context: &mut MonitorContext,
    ) {
        let (checker, now, completeness) = (context.checker, position.time, Completeness::UNSEEN);
        let mut past = KeyState::new(State::unknown(checker));
        let changed = execute(
            &key,
            &mut past,
            position,
            (Completeness { all_heard: true, ..completeness }, fuel),
            context,
            |execution| execution.run(part, event),
        );
        context.abandon(past.deadlines.len());
        if !changed {
            return;
        }
        context.withdraw(Position::before(event.end), Some(&key));
        if context.is_whole_checker(&key) {
            return self.gap(now, Gap::Loss, completeness, context);
        }
        let slot = self.open(key, now, context);
        self.visit(slot, now, context, |_, state, context| {
            context.abandon(state.deadlines.len());
            *state = KeyState { touched: true, ..KeyState::blank(checker, Some(now), now) };
        });
    }

    fn open(&mut self, key: Value, now: Time, context: &MonitorContext) -> Slot {
        self.keys.open(key, |key, losses| KeyState::blank(context.checker, losses.lost_at(key), now))
    }

    fn visit(
        &mut self,
        slot: Slot,
        now: Time,
        context: &mut MonitorContext,
        act: impl FnOnce(&Value, &mut KeyState, &mut MonitorContext),
    ) {
        let Some((key, state, losses)) = self.keys.get(&slot) else { return };
        act(key, state, context);
        if state.is_redundant(context.checker, now, || losses.lost_at(key)) {
            self.keys.forget(slot);
        } else {
            let wake = state.next_wake(now);
            self.keys.keep(slot, wake);
        }
    }
}

fn execute<T>(
    key: &Value,
    state: &mut KeyState,
    position: Position,
    (completeness, fuel): (Completeness, &mut Fuel),
    context: &mut MonitorContext,
    act: impl FnOnce(&mut Execution) -> T,
) -> T {
    let (checker, skew) = (context.checker, context.config.skew);
    let sessions = completeness.sessions.map_or(&NobodyKnown as &dyn Liveness, |sessions| sessions);
    let verdicts = &mut LiveSink { key, completeness, sessions, context };
    act(&mut Execution { checker, key: state, position, sessions, skew, fuel, verdicts })
}

/// The court of a running checker.
struct LiveSink<'a, 'b> {
    key: &'a Value,
    completeness: Completeness<'a>,
    sessions: &'a dyn Liveness,
    context: &'a mut MonitorContext<'b>,
}

impl VerdictSink for LiveSink<'_, '_> {
    fn has_heard_all(&self, position: Position, check: &Check) -> bool {
        let after_a_loss = self.completeness.suspect_since.is_some_and(|since| position > since);
        self.completeness.all_heard && !(after_a_loss && check.needs_history)
    }

    fn report(&mut self, report: Report) {
        self.context.report(report);
    }

    fn report_violation(&mut self, failure: Failure, cause: Position, position: Position, window: &Window<Write>) {
        let checker = self.context.checker;
        let needs_history = checker.rules[failure.part.rule].check.as_ref().is_some_and(|check| check.needs_history);
        let violation = self.context.word((&failure, &[]), self.key, position.time, self.sessions);
        let record = Record::new(checker, failure, (cause, position), window, self.sessions, self.context.config.skew);
        self.context.accuse(violation, position, needs_history, Box::new(record));
    }

    fn charge(&mut self, cost: u64) {
        self.context.charge(cost);
    }

    fn is_suspended(&self) -> bool {
        self.context.is_suspended()
    }
}
