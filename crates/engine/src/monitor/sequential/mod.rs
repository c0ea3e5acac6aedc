//! `order: Sequential`: each event is checked as it comes, against one state for each key.

mod capture;
mod deadlines;
mod execution;
mod key_state;

use std::sync::Arc;

use capture::SequentialCapture;
use execution::{Execution, VerdictSink};
use key_state::{KeyState, StateWrite};
use telltale_cel::{Fuel, Liveness};
use telltale_core::event::Event;
use telltale_core::position::Position;
use telltale_core::time::Time;
use telltale_core::value::Value;
use telltale_lang::checker::{Check, Checker, Match, Rule};

use super::evaluator::{Invocation, UnknownLiveness};
use super::failure::Failure;
use super::keys::{KeyHandle, KeyTable};
use super::route::route;
use super::{Algorithm, Completeness, Gap, MonitorConfig, MonitorContext};
use crate::counterexample::HistoryWindow;
use crate::report::Report;
use crate::state::State;

#[derive(Debug)]
pub struct Sequential {
    keys: KeyTable<KeyState>,
}

impl Default for Sequential {
    fn default() -> Sequential {
        Sequential { keys: KeyTable::new(None) }
    }
}

impl Algorithm for Sequential {
    fn observe(
        &mut self,
        event: &Arc<Event>,
        position: Position,
        completeness: Completeness,
        context: &mut MonitorContext,
    ) {
        let checker = context.checker;
        let mut fuel = Fuel::full();
        route(checker, event, Rule::matches, &mut fuel, |invocation, key, fuel| match key {
            Ok(key) if !context.owns(&key) => {}
            Ok(key) if event.end < position.time => self.run_late(&invocation, key, event, position, fuel, context),
            Ok(key) => self.run(&invocation, key, event, Delivery { position, completeness }, fuel, context),
            Err(unresolved) => {
                if context.report_unresolved_key(&invocation, unresolved, event, position.time) {
                    self.gap(position.time, Gap::Loss, completeness, context);
                }
            }
        });
        context.charge(fuel.spent());
    }

    fn advance(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext) {
        while !context.is_suspended()
            && let Some((handle, wake)) = self.keys.open_due(now)
        {
            self.visit(handle, wake, context, |key, state, context| {
                let delivery = Delivery { position: Position::before(wake), completeness };
                execute(key, state, delivery, &mut Fuel::full(), context, |execution| execution.pass_time(wake));
            });
        }
    }

    fn next_wake(&self, _: &Checker, _: MonitorConfig) -> Option<Time> {
        self.keys.next_wake()
    }

    fn gap(&mut self, now: Time, _: Gap, _: Completeness, context: &mut MonitorContext) {
        self.discard_state(now, context);
        context.restart(now);
    }

    fn discard_state(&mut self, now: Time, context: &mut MonitorContext) {
        for (_, state) in self.keys.lose_all(now) {
            context.report_inconclusive(state.deadlines.len());
        }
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
        context.report_inconclusive(state.deadlines.len());
        Some(key)
    }
}

/// Where in the stream a key is evaluated, and how complete the stream is there.
#[derive(Clone, Copy)]
struct Delivery<'a> {
    position: Position,
    completeness: Completeness<'a>,
}

impl Sequential {
    fn run(
        &mut self,
        invocation: &Invocation,
        key: Value,
        event: &Arc<Event>,
        delivery: Delivery,
        fuel: &mut Fuel,
        context: &mut MonitorContext,
    ) {
        let now = delivery.position.time;
        let handle = self.open(key, now, context);
        self.visit(handle, now, context, |key, state, context| {
            let changed = execute(key, state, delivery, fuel, context, |execution| execution.run(invocation, event));
            if changed && invocation.matched == Match::Doubt && event.start < event.end {
                // A timed-out operation may have taken effect at any time since it began.
                context.withdraw(Position::before(event.start), Some(key));
            }
            context.track_start_key(event, key);
        });
    }

    /// Runs a late event against unknown state, since the state and the sessions of its time are gone. If it sets
    /// state, its key has a gap.
    fn run_late(
        &mut self,
        invocation: &Invocation,
        key: Value,
        event: &Arc<Event>,
        position: Position,
        fuel: &mut Fuel,
        context: &mut MonitorContext,
    ) {
        let checker = context.checker;
        let now = position.time;
        let completeness = Completeness::UNKNOWN;
        let mut past = KeyState::new(State::unknown(checker));
        let delivery = Delivery { position, completeness: Completeness { all_reported: true, ..completeness } };
        let changed = execute(&key, &mut past, delivery, fuel, context, |execution| execution.run(invocation, event));
        context.report_inconclusive(past.deadlines.len());
        if !changed {
            return;
        }
        context.withdraw(Position::before(event.end), Some(&key));
        if context.is_whole_checker(&key) {
            return self.gap(now, Gap::Loss, completeness, context);
        }
        let handle = self.open(key, now, context);
        self.visit(handle, now, context, |_, state, context| {
            context.report_inconclusive(state.deadlines.len());
            *state = KeyState { touched: true, ..KeyState::blank(checker, Some(now), now) };
        });
    }

    fn open(&mut self, key: Value, now: Time, context: &MonitorContext) -> KeyHandle {
        self.keys.open(key, |key, losses| KeyState::blank(context.checker, losses.lost_at(key), now))
    }

    fn visit(
        &mut self,
        handle: KeyHandle,
        now: Time,
        context: &mut MonitorContext,
        act: impl FnOnce(&Value, &mut KeyState, &mut MonitorContext),
    ) {
        let Some((key, state, losses)) = self.keys.get(&handle) else { return };
        act(key, state, context);
        if state.is_redundant(context.checker, now, || losses.lost_at(key)) {
            self.keys.forget(handle);
        } else {
            let wake = state.next_wake(now);
            self.keys.keep(handle, wake);
        }
    }
}

fn execute<T>(
    key: &Value,
    state: &mut KeyState,
    delivery: Delivery,
    fuel: &mut Fuel,
    context: &mut MonitorContext,
    act: impl FnOnce(&mut Execution) -> T,
) -> T {
    let Delivery { position, completeness } = delivery;
    let checker = context.checker;
    let skew = context.config.skew;
    let sessions = completeness.sessions.map_or(&UnknownLiveness as &dyn Liveness, |sessions| sessions);
    let verdicts = &mut LiveSink { key, completeness, sessions, context };
    act(&mut Execution { checker, key: state, position, sessions, skew, fuel, verdicts })
}

/// Sends a running checker's verdicts to its sink.
struct LiveSink<'a, 'b> {
    key: &'a Value,
    completeness: Completeness<'a>,
    sessions: &'a dyn Liveness,
    context: &'a mut MonitorContext<'b>,
}

impl VerdictSink for LiveSink<'_, '_> {
    fn is_complete(&self, position: Position, check: &Check) -> bool {
        let after_a_loss = self.completeness.missing_since.is_some_and(|since| position > since);
        self.completeness.all_reported && !(after_a_loss && check.needs_history)
    }

    fn report(&mut self, report: Report) {
        self.context.report(report);
    }

    fn report_violation(
        &mut self,
        failure: Failure,
        cause: Position,
        position: Position,
        window: &HistoryWindow<StateWrite>,
    ) {
        let checker = self.context.checker;
        let needs_history =
            checker.rules[failure.invocation.rule].check.as_ref().is_some_and(|check| check.needs_history);
        let violation = self.context.describe_violation(&failure, &[], self.key, position.time, self.sessions);
        let capture =
            SequentialCapture::new(checker, failure, cause, position, window, self.sessions, self.context.config.skew);
        self.context.report_violation(violation, position, needs_history, Box::new(capture));
    }

    fn charge(&mut self, cost: u64) {
        self.context.charge(cost);
    }

    fn is_suspended(&self) -> bool {
        self.context.is_suspended()
    }
}
