//! One key's recent writes, and what is uncertain about the state that they have led to.
//!
//! The state follows the order of the stream, which is a guess where writes overlap. If two overlapping writes do not
//! commute, what they wrote is in dispute until it is set again. So a failure can be judged long after those writes
//! have left the window.

use std::sync::Arc;
use std::time::Duration;

use telltale_cel::Fuel;
use telltale_core::event::StoredEvent;
use telltale_core::position::Position;
use telltale_core::time::{NANOSECOND, Time, sooner};
use telltale_core::value::Cell;
use telltale_lang::checker::Checker;

use super::disputes::Disputes;
use super::footprint::{Footprint, Part};
use super::write::StateWrite;
use crate::counterexample::{HistoryEntry, HistoryWindow};
use crate::monitor::interval::{Frontier, Interval};
use crate::state::{Cells, State};

/// Past this many, a key's timed-out writes are no longer told apart.
const MAX_TIMED_OUT: usize = 256;
const NO_POSITION: Position = Position::before(Time::MIN);

#[derive(Clone, Debug)]
pub struct WriteHistory {
    pub window: HistoryWindow<StateWrite>,
    /// All of the key's writes.
    written: Frontier,
    /// The position of the last write, and whether its event overlaps a write of an earlier event.
    last: (Position, bool),
    pub dropped: DroppedWrites,
    /// Writes that were lost may take effect until this time.
    pub unseen_until: Time,
    /// When `retain` last deleted something.
    pub last_expiry: Time,
    /// Shared with suspects. Most keys have none.
    ambiguity: Option<Arc<Ambiguity>>,
}

/// The writes that have left the window.
#[derive(Clone, Copy, Debug)]
pub struct DroppedWrites {
    pub frontier: Frontier,
    /// The window has every write after this.
    pub through: Position,
    /// The family of the last of them, and all that were dropped before the run of that family began.
    run: Option<(u16, Frontier)>,
}

impl DroppedWrites {
    #[inline]
    fn add(&mut self, write: &StateWrite) {
        if write.family != self.run.as_ref().map(|(family, _)| *family) {
            self.run = write.family.map(|family| (family, self.frontier));
        }
        self.frontier.add(&write.interval);
        self.through = self.through.max(write.position);
    }

    /// Whether a write commutes with all of them that it overlaps, as one slow increment does with many quick ones.
    fn commute_with(&self, footprint: &Footprint, interval: &Interval, skew: Duration) -> bool {
        self.run.as_ref().is_some_and(|(family, before)| {
            footprint.reads.is_empty()
                && footprint.writes.iter().all(|write| write.family == Some(usize::from(*family)))
                && !before.overlaps(interval, skew)
        })
    }
}

#[derive(Clone, Debug, Default)]
struct Ambiguity {
    disputes: Disputes,
    /// Writes that timed out and may still take effect, oldest first. Their intervals say until when.
    timed_out: Vec<StateWrite>,
    timed_out_weight: usize,
}

/// What is needed to compare writes.
pub struct OrderContext<'a> {
    pub checker: &'a Checker,
    pub skew: Duration,
    pub fuel: &'a mut Fuel,
}

impl WriteHistory {
    /// `forgotten` stands for any writes that the key had before.
    pub fn after(forgotten: Frontier) -> WriteHistory {
        WriteHistory {
            window: HistoryWindow::default(),
            written: forgotten,
            last: (NO_POSITION, false),
            dropped: DroppedWrites { frontier: forgotten, through: NO_POSITION, run: None },
            unseen_until: Time::MIN,
            last_expiry: Time::MIN,
            ambiguity: None,
        }
    }

    #[inline]
    pub fn disputes(&self) -> &Disputes {
        self.ambiguity.as_ref().map_or(Disputes::NONE, |ambiguity| &ambiguity.disputes)
    }

    /// The events in the window, each once, oldest first.
    pub fn events(&self) -> Vec<&StoredEvent> {
        let mut writes: Vec<_> = self.window.iter().collect();
        writes.dedup_by_key(|write| write.position);
        writes.into_iter().map(|write| &write.stored).collect()
    }

    pub fn timed_out(&self) -> &[StateWrite] {
        self.ambiguity.as_ref().map_or(&[], |ambiguity| &ambiguity.timed_out)
    }

    #[inline]
    pub fn is_ambiguous(&self) -> bool {
        self.ambiguity.is_some()
    }

    /// The weight of what must be kept even when evidence is not.
    #[inline]
    pub fn ambiguity_weight(&self) -> usize {
        self.ambiguity.as_ref().map_or(0, |it| size_of::<Ambiguity>() + it.disputes.weight() + it.timed_out_weight)
    }

    /// What to remember of this key once it is no longer stored. `None` if it has had no write.
    pub fn summary(&self) -> Option<Frontier> {
        let mut all = self.written;
        for write in self.timed_out() {
            all.add(&write.interval);
        }
        (self.last.0 != NO_POSITION || self.is_ambiguous()).then_some(all)
    }

    /// Until when an operation that overlaps the last write may come. `overlap_span` is how long operations take.
    pub fn needed_until(&self, overlap_span: Duration) -> Option<Time> {
        let last =
            self.window.iter().next_back().filter(|last| last.interval.has_own_times() || !overlap_span.is_zero())?;
        Some(last.position.time + overlap_span + NANOSECOND)
    }

    /// Whether the event at `position` overlaps a write of an earlier event, other than one that timed out.
    #[inline]
    pub fn overlaps(&self, interval: &Interval, position: Position, skew: Duration) -> bool {
        if self.last.0 == position { self.last.1 } else { self.written.overlaps(interval, skew) }
    }

    /// Whether the state that an event finds may be different in another order.
    #[inline]
    pub fn is_contested(&self, interval: &Interval, position: Position, skew: Duration) -> bool {
        self.is_ambiguous() || interval.call < self.unseen_until || self.overlaps(interval, position, skew)
    }

    /// Whether an event overlaps a write that is not in the window.
    fn overlaps_unknown(&self, interval: &Interval, position: Position, skew: Duration) -> bool {
        interval.call < self.unseen_until
            || self.overlaps(interval, position, skew) && self.dropped.frontier.overlaps(interval, skew)
    }

    /// Whether a write commutes with whichever writes it overlaps that are not in the window.
    pub fn commutes_with_unknown(
        &self,
        own: &Footprint,
        interval: &Interval,
        checker: &Checker,
        skew: Duration,
    ) -> bool {
        own.commutes_with_all(checker)
            || self.unseen_until <= interval.call && self.dropped.commute_with(own, interval, skew)
    }

    /// The writes of other events that are recent enough to overlap this one, oldest first.
    fn recent(&self, interval: &Interval, position: Position, skew: Duration) -> impl Iterator<Item = &StateWrite> {
        let overlaps = self.overlaps(interval, position, skew);
        let is_recent = |write: &&StateWrite| overlaps && interval.call <= write.position.time + skew;
        let older = self.window.iter().len() - self.window.iter().rev().take_while(is_recent).count();
        self.window.iter().skip(older).filter(move |write| write.position != position)
    }

    /// Brings the disputes up to date with a write that `is_contested`. Call it before `push`.
    pub fn note_conflicts(&mut self, write: &StateWrite, is_applied: bool, context: &mut OrderContext) {
        let OrderContext { checker, skew, .. } = *context;
        let own = write.footprint(checker, context.fuel);
        let (mut disputed, reads_a_rival) = self.conflicts(write, own, context);
        let known = self.disputes();
        let is_tainted = reads_a_rival || own.reads_any(&disputed) || own.reads.iter().any(|part| known.meets(part));
        if self.overlaps_unknown(&write.interval, write.position, skew)
            && !self.commutes_with_unknown(own, &write.interval, checker, skew)
        {
            disputed.extend(own.affected(checker));
        }
        let mut settled = Vec::new();
        for change in &own.writes {
            match known.meets(&change.part) {
                true if !is_tainted && is_applied && change.replaces => settled.push(&change.part),
                // An entry's dispute lasts as long as `retain` keeps the entry, which this write renews.
                true if is_applied => disputed.push(change.part.clone()),
                _ if is_tainted => disputed.push(change.part.clone()),
                _ => {}
            }
        }
        if settled.is_empty() && disputed.is_empty() {
            return;
        }
        let disputes = &mut Arc::make_mut(self.ambiguity.get_or_insert_default()).disputes;
        for part in settled {
            disputes.settle(part, checker, write.position.time);
        }
        for part in disputed {
            disputes.add(part, checker, write.position.time);
        }
        self.drop_empty_ambiguity();
    }

    /// The parts that change if `write` goes before a write that it overlaps, and whether it reads what one wrote.
    fn conflicts(&self, write: &StateWrite, own: &Footprint, context: &mut OrderContext) -> (Vec<Part>, bool) {
        let mut disputed = Vec::new();
        let mut reads_a_rival = false;
        let timed_out = self.timed_out().iter().filter(|other| other.position != write.position);
        for other in timed_out.chain(self.recent(&write.interval, write.position, context.skew)) {
            let overlaps = !other.interval.precedes(&write.interval, context.skew);
            if !overlaps && disputed.is_empty() {
                continue;
            }
            let theirs = other.footprint(context.checker, context.fuel);
            let is_changed = theirs.reads_any(&disputed) || overlaps && theirs.reads_any(own.written());
            let changed = theirs.written().filter(|_| is_changed).chain(own.clashes(theirs).filter(|_| overlaps));
            for part in changed {
                if !disputed.contains(part) {
                    disputed.push(part.clone());
                }
            }
            reads_a_rival |= overlaps && own.reads_any(theirs.written());
        }
        (disputed, reads_a_rival)
    }

    #[inline]
    pub fn push(&mut self, write: StateWrite, skew: Duration) {
        self.last = (write.position, self.overlaps(&write.interval, write.position, skew));
        self.written.add(&write.interval);
        let sharers = write.invocation.siblings();
        self.window.push(write, sharers, |dropped| self.dropped.add(dropped));
    }

    /// Drops the writes that an overwrite has made useless, unless an operation that overlaps them may still come.
    #[inline]
    pub fn trim(&mut self, now: Time, overlap_span: Option<Duration>) {
        let is_recent = |write: &StateWrite| {
            let may_be_overlapped = |overlap_span: &Duration| write.interval.has_own_times() || !overlap_span.is_zero();
            overlap_span.filter(may_be_overlapped).is_some_and(|overlap_span| now <= write.position.time + overlap_span)
        };
        self.window.trim(is_recent, |dropped| self.dropped.add(dropped));
    }

    pub fn drop_window(&mut self) {
        for write in std::mem::take(&mut self.window).iter() {
            self.dropped.add(write);
        }
    }

    /// Remembers a write that timed out, for as long as it may take effect.
    pub fn add_timed_out(&mut self, mut write: StateWrite, checker: &Checker) {
        write.interval = write.interval.timed_out(&checker.timing);
        write.undo.clear();
        let ambiguity = Arc::make_mut(self.ambiguity.get_or_insert_default());
        ambiguity.timed_out_weight += write.weight();
        ambiguity.timed_out.push(write);
        if ambiguity.timed_out.len() > MAX_TIMED_OUT {
            self.retire_timed_out(|index, _| index == 0);
        }
    }

    fn retire_timed_out(&mut self, is_retired: impl Fn(usize, &StateWrite) -> bool) {
        let Some(ambiguity) = self.ambiguity.as_mut().map(Arc::make_mut) else { return };
        for (index, write) in std::mem::take(&mut ambiguity.timed_out).into_iter().enumerate() {
            if is_retired(index, &write) {
                ambiguity.timed_out_weight -= write.weight();
                self.written.add(&write.interval);
                self.dropped.add(&write);
            } else {
                ambiguity.timed_out.push(write);
            }
        }
    }

    #[inline]
    pub fn next_wake(&self) -> Option<Time> {
        let ambiguity = self.ambiguity.as_ref()?;
        sooner(
            ambiguity.timed_out.first().map(|write| write.interval.end + NANOSECOND),
            ambiguity.disputes.next_pruning(),
        )
    }

    pub fn pass_time(&mut self, checker: &Checker, now: Time) {
        if self.next_wake().is_none_or(|wake| now < wake) {
            return;
        }
        self.retire_timed_out(|_, write| write.interval.end < now);
        if let Some(ambiguity) = self.ambiguity.as_mut().map(Arc::make_mut)
            && ambiguity.disputes.next_pruning().is_some_and(|due| due <= now)
        {
            ambiguity.disputes.prune(checker, now);
        }
        self.drop_empty_ambiguity();
    }

    fn drop_empty_ambiguity(&mut self) {
        self.ambiguity.take_if(|ambiguity| ambiguity.disputes.is_empty() && ambiguity.timed_out.is_empty());
    }

    /// The `parts` of `cells`, with all made doubtful that could be different in another order. `None` if nothing could.
    ///
    /// `reader` is the interval and the position of the event that reads them. `also` are parts to doubt in any case.
    pub fn in_any_order(
        &self,
        cells: &[Cell],
        parts: &[&Part],
        reader: Option<(&Interval, Position)>,
        also: &[Part],
        context: &mut OrderContext,
    ) -> Option<Cells> {
        let OrderContext { checker, skew, .. } = *context;
        if !parts.is_empty()
            && reader.is_some_and(|(interval, position)| self.overlaps_unknown(interval, position, skew))
        {
            return Some(State::unknown(checker).cells);
        }
        let is_read = |part: &Part| part.meets_any(parts.iter().copied());
        let mut doubted: Vec<&Part> = also.iter().collect();
        for write in self.timed_out() {
            doubted.extend(write.footprint(checker, context.fuel).written());
        }
        doubted.retain(|part| is_read(part));
        let overlapping = reader.into_iter().flat_map(|(interval, position)| {
            self.recent(interval, position, skew).filter(move |write| !write.interval.precedes(interval, skew))
        });
        let overwritten: Vec<_> =
            overlapping.flat_map(|write| &write.undo).filter(|undo| is_read(&undo.part())).collect();
        if doubted.is_empty() && overwritten.is_empty() && !parts.iter().any(|part| self.disputes().meets(part)) {
            return None;
        }
        let mut view = self.disputes().undisputed(cells, parts.iter().copied());
        for part in doubted {
            part.doubt(&mut view);
        }
        for undo in overwritten {
            undo.put(&mut view, Cell::Doubtful);
        }
        Some(view)
    }
}
