//! `order: Linearizable`: the rules are a reference model, and any order of overlapping operations may satisfy it.
//!
//! An operation is heard of when it ends, so it waits in its key's [`History`] until all that began before its end must
//! have been heard of too. That point, the frontier, trails the stream by `maxDuration`, unless operations are
//! announced. The key's [`search`] then finds the orders that allow it.

mod budget;
mod explore;
mod history;
mod marks;
mod op;
mod record;
mod search;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use budget::Budget;
use hashlink::LinkedHashMap;
use history::{History, KeyContext};
use op::{Op, Parts, Verdict};
use smallvec::SmallVec;
use smol_str::SmolStr;
use telltale_cel::Fuel;
use telltale_core::event::{Event, Provenance, RESERVED_PREFIX};
use telltale_core::position::Position;
use telltale_core::spec::Outcome;
use telltale_core::time::{NANOSECOND, Time, sooner};
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Recovery, Rule, Timing};

use super::keys::{Keys, Slot};
use super::route::route;
use super::run::{NobodyKnown, Part};
use super::{Completeness, Gap, Model, MonitorConfig, MonitorContext};
use crate::report::Report;
use crate::state::{Span, State};

#[derive(Debug)]
pub struct Linear {
    keys: Keys<History>,
    budget: Budget,
    /// Announced operations that have not ended, oldest first.
    open: LinkedHashMap<Identity, Open>,
    open_weight: usize,
    /// Whether every operation so far was announced. `None` until one has told.
    all_announced: Option<bool>,
    any_announced: bool,
    most_staleness: Duration,
    /// Numbers announced operations.
    count: u64,
    now: Time,
    /// Keys that are not stored may have been judged this far.
    forgotten_through: Position,
    /// The first and the last of the recent gaps.
    gaps: Option<Span>,
    indeterminate: IndeterminateOps,
}

#[derive(Debug)]
struct Open {
    number: u64,
    started: Arc<Event>,
    began: Position,
    keys: BTreeSet<Value>,
}

/// Operations that are not known, and may yet take effect.
#[derive(Debug, Default)]
struct IndeterminateOps {
    /// Until when they may, on any key, and on those that were evicted.
    anywhere: Option<Time>,
    on_evicted: Option<Time>,
    last_loss: Option<Time>,
    last_time_out: Option<Time>,
}

impl IndeterminateOps {
    /// While writes time out, one that did may be among the events that were lost. Gives the time of that loss.
    fn suspect_time_outs(&mut self, max_unknown: Duration) -> Option<Time> {
        let (loss, time_out) = self.last_loss.zip(self.last_time_out)?;
        let until = Some(loss + max_unknown).filter(|until| time_out <= *until && loss <= time_out + max_unknown);
        (until > self.anywhere).then(|| {
            self.anywhere = until;
            loss
        })
    }
}

impl Linear {
    pub fn new(checker: &Checker) -> Linear {
        Linear {
            keys: Keys::new(None),
            budget: Budget::default(),
            open: LinkedHashMap::new(),
            open_weight: 0,
            all_announced: None,
            any_announced: false,
            most_staleness: checker.rules.iter().map(|rule| rule.staleness).max().unwrap_or_default(),
            count: 0,
            now: Time::MIN,
            forgotten_through: Position::before(Time::MIN),
            gaps: None,
            indeterminate: IndeterminateOps::default(),
        }
    }

    /// Every operation that was called before this is known.
    fn frontier(&self, context: &MonitorContext) -> Time {
        self.now - self.lag(context.checker, context.config)
    }

    /// A replay is in no hurry, and always waits.
    fn lag(&self, checker: &Checker, config: MonitorConfig) -> Duration {
        let announced = config.live && self.all_announced == Some(true);
        self.most_staleness + if announced { Duration::ZERO } else { checker.timing.max_duration }
    }

    fn with_history(
        &mut self,
        key: Value,
        completeness: Completeness,
        context: &mut MonitorContext,
        act: impl FnOnce(&mut History, &mut KeyContext),
    ) {
        let slot = self.keys.open(key, |key, losses| {
            let mut blank = History::blank(context.checker, losses.lost_at(key));
            blank.reached = blank.reached.max(self.forgotten_through);
            losses
                .evicted_at(key)
                .and(self.indeterminate.on_evicted)
                .into_iter()
                .for_each(|until| blank.unsettle(until));
            blank
        });
        self.visit(slot, completeness, context, act);
    }

    fn visit(
        &mut self,
        slot: Slot,
        completeness: Completeness,
        context: &mut MonitorContext,
        act: impl FnOnce(&mut History, &mut KeyContext),
    ) {
        let (checker, frontier) = (context.checker, self.frontier(context));
        let Some((key, history, losses)) = self.keys.get(&slot) else { return };
        self.indeterminate.anywhere.into_iter().for_each(|until| history.unsettle(until));
        act(history, &mut KeyContext { key, completeness, budget: &mut self.budget, context });
        if history.is_redundant(frontier, || State::blank(checker, losses.lost_at(key)), checker) {
            // One key's eviction must not hold back the others.
            if Some(history.reached.time) != losses.lost_at(key) {
                self.forgotten_through = self.forgotten_through.max(history.reached);
            }
            self.keys.forget(slot);
        } else {
            let wake = history.next_wake();
            self.keys.keep(slot, wake);
        }
    }

    /// The earliest that an operation can have begun.
    fn began(&self, event: &Event, arrival: Position, open: Option<&Open>, timing: Timing) -> Position {
        let Provenance { timed, announced, .. } = event.provenance;
        // A completion that overtook its `started` on the way has not been paired with it.
        let open = open.filter(|_| event.outcome != Outcome::Started);
        if announced || open.is_some() {
            let own = if timed || open.is_none() { Position::before(event.start) } else { arrival };
            return open.map_or(own, |open| open.began.min(own));
        }
        // A completion need not repeat the start that it inherits, and its `started` may have been lost.
        let is_orphan = event.id != Value::Null && event.outcome != Outcome::Started && event.start == event.end;
        let longest = if self.any_announced { timing.longest_announced() } else { timing.max_duration };
        match self.gaps.filter(|gaps| is_orphan && event.end <= gaps.to + longest) {
            Some(gaps) => Position::before((gaps.from - NANOSECOND).clamp(event.end - longest, event.end)),
            None if timed => Position::before(event.start),
            None => arrival.moved_to(event.start),
        }
    }

    /// Takes an operation that has ended, one way or another.
    fn take(
        &mut self,
        event: &Arc<Event>,
        (began, position): (Position, Position),
        completeness: Completeness,
        context: &mut MonitorContext,
    ) {
        let (checker, mut fuel) = (context.checker, Fuel::full());
        let (mut routed, mut is_gap) = (SmallVec::<[(Value, Part); 1]>::new(), false);
        route(checker, event, Rule::matches, &mut fuel, |part, key, _| match key {
            Ok(key) if context.owns(&key) => routed.push((key, part)),
            Ok(_) => {}
            Err(no_key) => is_gap |= context.give_up(&part, no_key, event, position.time),
        });
        if is_gap {
            context.withdraw(began.earlier_by(context.config.skew), None);
            self.indeterminate.last_time_out =
                self.indeterminate.last_time_out.max(Some(event.end).filter(|_| event.outcome == Outcome::Unknown));
            self.gap(position.time, Gap::Loss, completeness, context);
        }
        routed.sort_by(|(a, _), (b, _)| a.cmp(b));
        for same_key in routed.chunk_by(|(a, _), (b, _)| a == b) {
            let (key, parts) =
                (same_key[0].0.clone(), same_key.iter().map(|(_, part)| part.clone()).collect::<Parts>());
            let op = Op::new(checker, context.config, event, parts, (began, position));
            if op.timed_out && op.only_observes {
                continue;
            }
            if op.timed_out {
                // It may never be tried, and a mistake in its rule must not go unsaid.
                let mut any_state = Cow::Owned(State::unknown(checker));
                if let Verdict::Error(error) = op.step(checker, event, &mut any_state, &NobodyKnown, &mut fuel) {
                    context.report(Report::Error(error));
                }
            }
            self.learn_habits(&op, event, context);
            context.note_reach(event, &key);
            self.with_history(key, completeness, context, |history, key_context| {
                history.add(Arc::new(op), key_context)
            });
        }
        context.charge(fuel.spent());
    }

    fn learn_habits(&mut self, op: &Op, event: &Event, context: &mut MonitorContext) {
        // The `started` of one that began before a gap may have been lost in it.
        let straddles = self.keys.losses.lost_at(&Value::Null).is_some_and(|gap| event.start < gap);
        if event.provenance.announced && !op.only_observes {
            self.all_announced.get_or_insert(true);
        } else if !event.provenance.announced
            && event.start < event.end
            && !straddles
            && !event.op.starts_with(RESERVED_PREFIX)
        {
            self.all_announced = Some(false);
        }
        // Telltale's own guess that an operation timed out says nothing about the service.
        if op.timed_out && !event.provenance.given_up {
            self.indeterminate.last_time_out = self.indeterminate.last_time_out.max(Some(event.end));
            if let Some(loss) = self.indeterminate.suspect_time_outs(context.checker.timing.max_unknown) {
                context.withdraw(Position::before(loss), None);
            }
        }
    }

    /// Holds up the keys that a `started` operation will have.
    fn announce(
        &mut self,
        started: &Arc<Event>,
        began: Position,
        completeness: Completeness,
        context: &mut MonitorContext,
    ) {
        let (mut keys, mut all_known) = (BTreeSet::new(), true);
        route(context.checker, started, Rule::may_match, &mut Fuel::full(), |_, key, _| match key {
            Ok(key) => keys.extend(Some(key).filter(|key| context.owns(key))),
            Err(_) => all_known = false,
        });
        self.any_announced = true;
        if !all_known {
            self.all_announced = Some(false);
        }
        if keys.is_empty() {
            return;
        }
        self.count += 1;
        let (number, call) = (self.count, started.start - self.most_staleness);
        // The completion of a late one may have been taken already, as if it had begun when it ended.
        let late_at = Some(self.now).filter(|now| started.end < *now);
        for key in &keys {
            self.with_history(key.clone(), completeness, context, |history, key_context| {
                history.open.insert(number, call);
                if let Some(now) = late_at {
                    history.unsettle(now);
                    key_context.context.withdraw(began.earlier_by(key_context.context.config.skew), Some(key));
                }
            });
        }
        self.open_weight += started.weight();
        self.open.insert(identity(started), Open { number, started: started.clone(), began, keys });
    }

    fn release(&mut self, open: &Open, completeness: Completeness, context: &mut MonitorContext) {
        self.open_weight -= open.started.weight();
        for key in &open.keys {
            self.with_history(key.clone(), completeness, context, |history, _| _ = history.open.remove(&open.number));
        }
    }

    /// Takes the operations that were announced before `limit` as timed out.
    fn stop_waiting(&mut self, limit: Time, completeness: Completeness, context: &mut MonitorContext) {
        while self.open.front().is_some_and(|(_, open)| open.started.start < limit)
            && let Some((_, open)) = self.open.pop_front()
        {
            let event = Arc::new(open.started.timed_out(self.now));
            self.take(&event, (open.began, Position::after(self.now)), completeness, context);
            self.release(&open, completeness, context);
        }
    }

    fn judge_until(&mut self, frontier: Time, completeness: Completeness, context: &mut MonitorContext) {
        while !context.is_suspended()
            && let Some((slot, _)) = self.keys.open_due(frontier)
        {
            self.visit(slot, completeness, context, |history, key_context| history.advance(frontier, key_context));
        }
    }
}

impl Model for Linear {
    fn observe(
        &mut self,
        event: &Arc<Event>,
        position: Position,
        completeness: Completeness,
        context: &mut MonitorContext,
    ) {
        self.now = self.now.max(position.time);
        let earlier = if event.id == Value::Null { None } else { self.open.remove(&identity(event)) };
        let began = self.began(event, position, earlier.as_ref(), context.checker.timing);
        self.take(event, (began, position), completeness, context);
        earlier.iter().for_each(|open| self.release(open, completeness, context));
        if event.outcome == Outcome::Started && event.id != Value::Null {
            self.announce(event, began, completeness, context);
        }
    }

    fn advance(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext) {
        self.now = self.now.max(now);
        self.stop_waiting(self.now - context.checker.timing.longest_announced(), completeness, context);
        self.judge_until(self.frontier(context), completeness, context);
    }

    fn next_wake(&self, checker: &Checker, config: MonitorConfig) -> Option<Time> {
        let time_out = self.open.front().map(|(_, open)| open.started.start + checker.timing.longest_announced());
        sooner(time_out, self.keys.next_wake().map(|wake| wake + self.lag(checker, config)))
    }

    fn note_time(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    fn gap(&mut self, now: Time, gap: Gap, _: Completeness, context: &mut MonitorContext) {
        let (checker, completeness, now) =
            (context.checker, Completeness::UNSEEN, now.max(self.now) + context.config.skew);
        // Their completions may be among what was lost.
        self.stop_waiting(Time::MAX, completeness, context);
        let recent = self.gaps.filter(|gaps| now <= gaps.to + checker.timing.longest_announced());
        self.gaps = Some(Span { from: recent.map_or(now, |gaps| gaps.from), to: now });
        let indeterminate = &mut self.indeterminate;
        indeterminate.anywhere = indeterminate.anywhere.max(indeterminate.on_evicted.take());
        if gap == Gap::Crash {
            indeterminate.anywhere = indeterminate.anywhere.max(Some(now + checker.timing.max_duration));
        }
        if gap != Gap::Join {
            indeterminate.last_loss = Some(now);
            indeterminate.suspect_time_outs(checker.timing.max_unknown);
        }
        for (key, mut history) in self.keys.lose_all(now) {
            history.advance(
                now + NANOSECOND,
                &mut KeyContext { key: &key, completeness, budget: &mut self.budget, context },
            );
            history.recover(checker, now);
            if history.unjudged_checks() > 0 || history.last_loose_end(checker).is_some() {
                let wake = history.next_wake();
                let slot = self.keys.open(key, |_, _| history);
                self.keys.keep(slot, wake);
            }
        }
        context.restart(now);
    }

    fn forsake(&mut self, now: Time, context: &mut MonitorContext) {
        self.open.clear();
        self.open_weight = 0;
        for (_, history) in self.keys.lose_all(now) {
            context.abandon(history.unjudged_checks());
            self.indeterminate.anywhere = self.indeterminate.anywhere.max(history.last_loose_end(context.checker));
        }
    }

    fn overlook(&mut self, event: &Event) {
        let timed_out = Some(event.end).filter(|_| event.outcome == Outcome::Unknown);
        self.indeterminate.last_time_out = self.indeterminate.last_time_out.max(timed_out);
    }

    fn finish(&mut self, completeness: Completeness, context: &mut MonitorContext) {
        self.stop_waiting(Time::MAX, completeness, context);
        let frontier = self.now + context.config.skew + NANOSECOND;
        self.judge_until(frontier, completeness, context);
        self.keys.lose_all(frontier).for_each(|(_, history)| context.abandon(history.unjudged_checks()));
    }

    fn weight(&self) -> usize {
        self.keys.weight().saturating_add(self.open_weight)
    }

    fn shed_evidence(&mut self) -> bool {
        self.keys.shed_evidence()
    }

    fn evict(&mut self, now: Time, context: &mut MonitorContext) -> Option<Value> {
        let lost_at = now.max(self.now) + context.config.skew;
        // The filter must not be cleared while a stray may still take effect on a key in it.
        let recovery = if self.indeterminate.on_evicted > Some(self.frontier(context)) {
            Recovery::Doubt
        } else {
            context.checker.recovery
        };
        let Some((key, history)) = self.keys.evict(recovery, lost_at) else {
            let (_, open) = self.open.pop_front()?;
            self.open_weight -= open.started.weight();
            return open.keys.into_iter().next();
        };
        context.abandon(history.unjudged_checks());
        self.indeterminate.on_evicted = self.indeterminate.on_evicted.max(history.last_loose_end(context.checker));
        Some(key)
    }
}

/// An operation's pod, session and id.
type Identity = (Option<Arc<str>>, SmolStr, Value);

fn identity(event: &Event) -> Identity {
    (event.provenance.pod.clone(), event.session.clone(), event.id.clone())
}
