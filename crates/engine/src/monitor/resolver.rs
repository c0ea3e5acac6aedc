//! Decides when a suspect's verdict is final, and reports it.

use std::time::Duration;

use telltale_core::reason::Reason;
use telltale_core::time::{NANOSECOND, Time};

use super::Completeness;
use super::context::MonitorContext;
use super::open_index::{MAX_OPEN_WRITES, OpenIndex};
use super::search::SearchBudget;
use super::suspects::{Judgement, Overlap, SuspectId};
use crate::open_ops::OpenOps;

/// After this long, most operations that overlap a suspect have ended. One that passes by then need not be held.
const EARLY_REVIEW: Duration = Duration::from_millis(250);
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// A replay holds its suspects to its end, since it is in no hurry. Past this many, it judges the oldest.
const MAX_HELD_IN_REPLAY: usize = 10_000;

#[derive(Debug, Default)]
pub struct SuspectResolver {
    budget: SearchBudget,
    open_index: OpenIndex,
    /// The weight that suspects may have.
    pub max_weight: usize,
}

enum Decision {
    Settle(Judgement),
    ReviewAt(Time),
}

impl SuspectResolver {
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
        self.stay_within_limit(now, completeness, context);
    }

    /// Judges all that is held. `completeness` tells whether the input is whole.
    pub fn finish(&mut self, completeness: Completeness, context: &mut MonitorContext) {
        while let Some(id) = context.monitor_state.suspects.oldest() {
            let judgement = if completeness.is_cut_short {
                Judgement::Inconclusive(Reason::Ended)
            } else {
                self.judge(id, completeness.open, context).0
            };
            self.settle(id, judgement, context);
        }
    }

    fn stay_within_limit(&mut self, now: Time, completeness: Completeness, context: &mut MonitorContext) {
        loop {
            let suspects = &context.monitor_state.suspects;
            let is_full = suspects.weight() > self.max_weight;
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
        newest.inspect(|id| self.settle(*id, Judgement::Inconclusive(Reason::MemoryLimit), context)).is_some()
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
                (judgement, true) if judgement != Judgement::Violation && age < timing.max_duration => soon,
                (judgement, _) => Decision::Settle(judgement),
            };
        }
        if is_untried
            && age >= EARLY_REVIEW
            && let (passes @ Judgement::Passed { .. }, false) = self.judge(id, completeness.open, context)
        {
            return Decision::Settle(passes);
        }
        let early = if age < EARLY_REVIEW { failed_at + EARLY_REVIEW } else { Time::MAX };
        if !context.config.live {
            Decision::ReviewAt(early)
        } else if !completeness.vouched.by_all && age <= timing.max_duration {
            Decision::ReviewAt(early.min(failed_at + timing.max_duration + NANOSECOND))
        } else if age > timing.longest_announced() {
            Decision::Settle(Judgement::Inconclusive(Reason::SenderBehind))
        } else {
            soon
        }
    }

    /// Judges a suspect on what is known now. Also returns whether any write that overlaps it is still open.
    fn judge(&mut self, id: SuspectId, open: Option<&OpenOps>, context: &mut MonitorContext) -> (Judgement, bool) {
        let checker = &**context.checker;
        let skew = context.config.skew;
        let Some(held) = context.monitor_state.suspects.get(id) else { return (Judgement::Violation, false) };
        let mut cost = 0;
        let open =
            open.map_or(Vec::new(), |open| self.open_index.writes(&held.suspect, open, checker, skew, &mut cost));
        let known = (held.later.len(), open.len());
        let judgement = match held.judged {
            Some((before, judgement)) if before == known => judgement,
            _ if open.len() > MAX_OPEN_WRITES => Judgement::Inconclusive(Reason::OpenOperation),
            _ => {
                let overlap = Overlap { checker, skew, key: &held.suspect.key, later: &held.later, open: &open };
                held.suspect.failed.judge(&overlap, &mut self.budget, &mut cost)
            }
        };
        held.judged = Some((known, judgement));
        context.charge(cost);
        (judgement, !open.is_empty())
    }

    fn settle(&mut self, id: SuspectId, judgement: Judgement, context: &mut MonitorContext) {
        let Some(suspect) = context.monitor_state.suspects.remove(id) else { return };
        match judgement {
            Judgement::Violation => context.report_violation(suspect),
            Judgement::Passed { proving } => _ = context.report_pass([&suspect.invocation], proving),
            Judgement::Inconclusive(reason) => context.report_undecided(&[suspect], reason),
        }
    }
}
