//! Decides when a suspect's verdict is final, and reports it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use telltale_cel::Fuel;
use telltale_core::event::Event;
use telltale_core::reason::Reason;
use telltale_core::time::{NANOSECOND, Time};
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Rule};

use super::Completeness;
use super::context::MonitorContext;
use super::route::route;
use super::search::SearchBudget;
use super::suspects::{Judgement, Overlap, Suspect, SuspectId};
use crate::open_ops::{OpenOps, operation_id};
use crate::report::Report;

/// After this long, most operations that overlap a suspect have ended. One that passes by then need not be held.
const EARLY_REVIEW: Duration = Duration::from_millis(250);
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// A replay holds its suspects to its end, since it is in no hurry. Past this many, it judges the oldest.
const MAX_HELD_IN_REPLAY: usize = 10_000;

#[derive(Debug, Default)]
pub struct Reviewer {
    budget: SearchBudget,
    /// The keys that each open operation may write, by its number. `None` is any key.
    open_keys: HashMap<u64, Option<BTreeSet<Value>>>,
    /// The weight that suspects may have.
    pub room: usize,
}

enum Decision {
    Settle(Judgement),
    ReviewAt(Time),
}

impl Reviewer {
    /// Reviews the suspects that are due by `now`, which is the watermark.
    pub fn advance(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext) {
        while !context.is_suspended()
            && let Some(id) = context.monitor_state.suspects.due(now)
        {
            match self.decide(id, now, completeness, context) {
                Decision::Settle(judgement) => self.settle(id, judgement, context),
                Decision::ReviewAt(time) => context.monitor_state.suspects.schedule(id, time.max(now + NANOSECOND)),
            }
        }
        self.stay_within_room(now, completeness, context);
    }

    /// Judges all that is held. `completeness` tells whether the input is whole.
    pub fn finish(&mut self, completeness: Completeness, context: &mut MonitorContext) {
        while let Some(id) = context.monitor_state.suspects.oldest() {
            let judgement = match completeness.all_reported {
                true => self.judge(id, completeness.open, context).0,
                false => Judgement::CannotTell(Reason::Ended),
            };
            self.settle(id, judgement, context);
        }
    }

    fn stay_within_room(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext) {
        loop {
            let suspects = &context.monitor_state.suspects;
            let is_full = suspects.weight() > self.room;
            let is_crowded = is_full || suspects.len() > MAX_HELD_IN_REPLAY;
            let is_old = |(position, _): &SuspectId| position.time + context.lookback() <= now;
            if let Some(id) = suspects.oldest().filter(|id| is_crowded && !context.config.live && is_old(id)) {
                let (judgement, _) = self.judge(id, completeness.open, context);
                self.settle(id, judgement, context);
            } else if !is_full || !self.drop_newest(context) {
                return;
            }
        }
    }

    /// The oldest suspects are the nearest to a verdict, so the newest goes first. Returns whether there was one.
    pub fn drop_newest(&mut self, context: &mut MonitorContext) -> bool {
        let newest = context.monitor_state.suspects.newest();
        newest.inspect(|id| self.settle(*id, Judgement::CannotTell(Reason::MemoryLimit), context)).is_some()
    }

    fn decide(
        &mut self,
        id: SuspectId,
        now: Time,
        completeness: Completeness,
        context: &mut MonitorContext,
    ) -> Decision {
        let timing = context.checker.timing;
        let Some(held) = context.monitor_state.suspects.get(id) else { return Decision::ReviewAt(Time::MAX) };
        let failed_at = held.suspect.interval.end + context.config.skew;
        let is_untried = held.judged.is_none();
        let age = now.since(failed_at);
        let soon = Decision::ReviewAt(now + (age / 8).clamp(SHORTEST_WAIT, LONGEST_WAIT));
        if context.config.live && failed_at < completeness.vouched.horizon(now, timing.max_duration) {
            // An open write is tried as one that may have any outcome. Its real outcome tells more, so it is waited for.
            return match self.judge(id, completeness.open, context) {
                (judgement, true) if judgement != Judgement::Stands && age < timing.max_duration => soon,
                (judgement, _) => Decision::Settle(judgement),
            };
        }
        if is_untried
            && age >= EARLY_REVIEW
            && let (passes @ Judgement::Passes { .. }, false) = self.judge(id, completeness.open, context)
        {
            return Decision::Settle(passes);
        }
        let early = if age < EARLY_REVIEW { failed_at + EARLY_REVIEW } else { Time::MAX };
        if !context.config.live {
            Decision::ReviewAt(early)
        } else if !completeness.vouched.by_all && age <= timing.max_duration {
            Decision::ReviewAt(early.min(failed_at + timing.max_duration + NANOSECOND))
        } else if age > timing.longest_announced() {
            Decision::Settle(Judgement::CannotTell(Reason::SenderBehind))
        } else {
            soon
        }
    }

    /// Judges a suspect on what is known now. Also returns whether any write that overlaps it is still open.
    fn judge(&mut self, id: SuspectId, open: Option<&OpenOps>, context: &mut MonitorContext) -> (Judgement, bool) {
        let checker = &**context.checker;
        let skew = context.config.skew;
        let Some(held) = context.monitor_state.suspects.get(id) else { return (Judgement::Stands, false) };
        let mut cost = 0;
        let open = open.map_or(Vec::new(), |open| self.open_writes(&held.suspect, open, checker, skew, &mut cost));
        let known = (held.later.len(), open.len());
        let judgement = match held.judged {
            Some((before, judgement)) if before == known => judgement,
            _ => {
                let overlap = Overlap { checker, skew, key: &held.suspect.key, later: &held.later, open: &open };
                held.suspect.failed.judge(&overlap, &mut self.budget, &mut cost)
            }
        };
        held.judged = Some((known, judgement));
        context.charge(cost);
        (judgement, !open.is_empty())
    }

    /// The open operations that began before the suspect failed, and may write its key.
    fn open_writes(
        &mut self,
        suspect: &Suspect,
        open: &OpenOps,
        checker: &Checker,
        skew: Duration,
        cost: &mut u64,
    ) -> Vec<Arc<Event>> {
        if self.open_keys.len() > 2 * open.iter().len() + 64 {
            self.open_keys.clear();
        }
        *cost += open.iter().len() as u64;
        let own = operation_id(&suspect.event);
        let mut found = Vec::new();
        for op in open.iter().filter(|op| op.started.start <= suspect.interval.end + skew) {
            let keys = self.open_keys.entry(op.number).or_insert_with(|| keys_written_by(&op.started, checker, cost));
            // What a call learns from its result, it learns when it returns. So a call that waits meets no deadline.
            let may_write = keys.as_ref().map_or(!suspect.is_deadline, |keys| keys.contains(&suspect.key));
            if may_write && operation_id(&op.started) != own {
                found.push(op.started.clone());
            }
        }
        found
    }

    fn settle(&mut self, id: SuspectId, judgement: Judgement, context: &mut MonitorContext) {
        let Some(suspect) = context.monitor_state.suspects.remove(id) else { return };
        match judgement {
            Judgement::Stands => context.report_violation(suspect),
            Judgement::Passes { proving } => context.report(Report::Passed { proving }),
            Judgement::CannotTell(reason) => context.report_undecided(&[suspect], reason),
        }
    }
}

/// `None` if a key depends on the result.
fn keys_written_by(started: &Event, checker: &Checker, cost: &mut u64) -> Option<BTreeSet<Value>> {
    // Under `order: Reported` a write counts from its end, so only a time-out can reach back.
    let may_write: fn(&Rule, &Event) -> Option<Match> = if checker.rechecks_order() || checker.is_linearizable() {
        |rule, event| rule.may_match(event).filter(|_| !rule.updates.is_empty())
    } else {
        |rule, event| rule.may_match(event).filter(|_| rule.doubts_on_unknown)
    };
    let mut keys = Some(BTreeSet::new());
    let fuel = &mut Fuel::full();
    route(checker, started, may_write, fuel, |_, key, _| match (key, &mut keys) {
        (Ok(key), Some(keys)) => _ = keys.insert(key),
        _ => keys = None,
    });
    *cost += fuel.spent();
    keys
}
