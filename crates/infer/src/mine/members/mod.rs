//! A listing, or a count, has just the members that were added and not removed.

mod write;

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;
use telltale_core::spec::Outcome;

use super::column::{Column, ColumnSource, Part, Type, Val};
use super::condition::{Condition, Predicate};
use super::corpus::{ColumnId, Corpus};
use super::keys::{KeyedEvent, Keying, keyings};
use super::{Pattern, Proposal};

/// Observations that follow a change.
const MIN_OBSERVATIONS: usize = 3;
const MAX_ROLES: usize = 24;
/// Events visited, over all observers.
const MAX_WORK: usize = 40_000_000;

#[derive(Clone, PartialEq)]
enum MemberUpdate {
    /// A role adds or removes the member in a column. The condition is for one that can also refuse.
    Member {
        role: usize,
        column: usize,
        adds: bool,
        condition: Option<Condition>,
    },
    Clear(usize),
    /// The tests do not show what this role does to its key, or what this kind, which has no key, does to any.
    Forget(usize),
    Wipe(usize),
}

#[derive(Default)]
struct MembershipStats {
    right: usize,
    /// What the checker would raise.
    wrong: usize,
    /// Also what it would let pass, since it does not assume that a key starts empty.
    unexplained: usize,
    sizes: HashSet<usize>,
    /// Something was added twice, or removed though it was not there. A count alone would not have followed that.
    needs_members: bool,
    /// The roles that were seen to leave members as they were.
    harmless: HashSet<usize>,
}

/// What is known of one key's members.
#[derive(Default)]
struct KnownMembers {
    /// Whether each member is there, and the place of its last change.
    known: HashMap<Val, (bool, usize)>,
    /// Members whose last two changes overlapped.
    raced: HashSet<Val>,
    is_complete: bool,
    is_forgotten: bool,
    is_changed: bool,
    /// By how much the last count was off.
    offset: i64,
    bystanders: Vec<usize>,
}

struct MembershipSearch<'a> {
    corpus: &'a Corpus<'a>,
    observer: ColumnId,
    keying: Keying,
    timelines: Vec<Vec<KeyedEvent>>,
}

pub fn propose(corpus: &Corpus) -> Vec<Proposal> {
    let observers = corpus.places(Outcome::Ok).filter(|place| {
        let column = corpus.column(*place);
        let is_small = || corpus.cells(*place).flatten().all(|value| matches!(value, Val::Int(0..1000)));
        column.is_result_field()
            && column.distinct > 1
            && (column.is(Type::List) || column.is(Type::Int) && !column.is_data && is_small())
    });
    let mut observers: Vec<ColumnId> = observers.filter(|place| !corpus.is_notification(place.0)).collect();
    observers.sort_by_key(|place| corpus.column(*place).is(Type::Int));
    let mut work = 0;
    let proposals = observers.into_iter().filter_map(|observer| {
        let checker = keyings(corpus, observer.0)
            .into_iter()
            .filter(|keying| !keying.by_session && keying.parts < 2)
            .find_map(|keying| {
            let search = MembershipSearch { corpus, observer, timelines: keying.timelines(corpus), keying };
            Some(search.write(&search.search(&mut work)?))
        })?;
        Some(Proposal::new(Pattern::Members, checker).asserted_if(corpus.column(observer).is_asserted))
    });
    proposals.collect()
}

impl MemberUpdate {
    fn role(&self) -> Option<usize> {
        match self {
            MemberUpdate::Member { role, .. } | MemberUpdate::Clear(role) | MemberUpdate::Forget(role) => Some(*role),
            MemberUpdate::Wipe(_) => None,
        }
    }
}

impl MembershipSearch<'_> {
    fn is_listing(&self) -> bool {
        self.corpus.column(self.observer).is(Type::List)
    }

    /// The observer's key, if that is a path and nearly always begins at the root. One that does not may be another name
    /// for the same thing, so it is not checked.
    fn rooted_key(&self) -> Option<usize> {
        let key = *self.keying.roles[self.keying.role_of(self.observer.0)?].columns.first()?;
        let rooted = self.corpus.cells((self.observer.0, key)).filter(|cell| self.is_rooted(*cell)).count();
        (rooted * 10 >= self.corpus.kinds[self.observer.0].events.len() * 9).then_some(key)
    }

    fn is_rooted(&self, cell: Option<Val>) -> bool {
        cell.and_then(|value| self.corpus.values.text(value)).is_some_and(|text| text.starts_with('/'))
    }

    /// It first explains all that it can, and only then excuses the rest.
    fn search(&self, work: &mut usize) -> Option<Vec<MemberUpdate>> {
        let choices = self.choices();
        let adders: Vec<MemberUpdate> = choices
            .iter()
            .filter(|choice| matches!(choice, MemberUpdate::Member { adds: true, .. }))
            .cloned()
            .collect();
        let mut best = (Vec::new(), self.run(&[]));
        if !self.improve(&mut best, &adders, |evidence| evidence.unexplained, work) {
            return None;
        }
        while self.improve(&mut best, &choices, |evidence| evidence.unexplained, work) {}
        let is_keyless =
            |kind: &usize| self.corpus.kinds[*kind].outcome == Outcome::Ok && self.keying.role_of(*kind).is_none();
        let excuses = self
            .other_roles()
            .map(MemberUpdate::Forget)
            .chain((0..self.corpus.kinds.len()).filter(is_keyless).map(MemberUpdate::Wipe));
        let excuses: Vec<MemberUpdate> = excuses.collect();
        while best.1.right >= 2 * best.1.unexplained
            && self.improve(&mut best, &excuses, |evidence| evidence.wrong, work)
        {}
        self.prune(&mut best);
        let (mut model, evidence) = best;
        let is_untried = |role: &usize| {
            self.keying.parts > 0
                && !evidence.harmless.contains(role)
                && model.iter().all(|taken| taken.role() != Some(*role))
        };
        let untried: Vec<usize> = self.other_roles().filter(is_untried).collect();
        model.extend(untried.into_iter().map(MemberUpdate::Forget));
        let is_evident = evidence.wrong == 0 && evidence.right >= MIN_OBSERVATIONS.max(4 * evidence.unexplained);
        let is_a_set = evidence.needs_members
            && evidence.sizes.len() >= 3
            && evidence.right >= 2 * MIN_OBSERVATIONS
            && evidence.unexplained == 0;
        (is_evident && (self.is_listing() || is_a_set)).then_some(model)
    }

    /// Takes on the choice that leaves the fewest faults, if it leaves fewer.
    fn improve(
        &self,
        best: &mut (Vec<MemberUpdate>, MembershipStats),
        choices: &[MemberUpdate],
        faults: fn(&MembershipStats) -> usize,
        work: &mut usize,
    ) -> bool {
        if faults(&best.1) == 0 || *work > MAX_WORK {
            return false;
        }
        *work += choices.len() * self.corpus.events.len();
        let is_open = |choice: &&MemberUpdate| {
            best.0.iter().all(|taken| taken != *choice && (choice.role().is_none() || taken.role() != choice.role()))
        };
        let tried = choices.iter().filter(is_open).map(|choice| [best.0.clone(), vec![choice.clone()]].concat());
        let tried = tried.map(|wider| (self.run(&wider), wider)).filter(|(after, _)| faults(after) < faults(&best.1));
        let Some((evidence, model)) = tried.min_by_key(|(after, _)| (faults(after), std::cmp::Reverse(after.right)))
        else {
            return false;
        };
        *best = (model, evidence);
        true
    }

    /// An operation that only came along with an excused one was taken for a change before there was that excuse.
    fn prune(&self, best: &mut (Vec<MemberUpdate>, MembershipStats)) {
        for at in (0..best.0.len()).rev() {
            let mut fewer = best.0.clone();
            let is_change = matches!(fewer.remove(at), MemberUpdate::Member { .. } | MemberUpdate::Clear(_));
            let is_no_worse = |after: &MembershipStats| {
                after.wrong <= best.1.wrong && after.unexplained <= best.1.unexplained && after.right >= best.1.right
            };
            if let Some(after) = is_change.then(|| self.run(&fewer)).filter(is_no_worse) {
                *best = (fewer, after);
            }
        }
    }

    /// The roles that may write.
    fn other_roles(&self) -> impl Iterator<Item = usize> {
        let (corpus, roles) = (self.corpus, &self.keying.roles);
        let may_write = move |kind: usize| kind != self.observer.0 && corpus.kinds[kind].outcome == Outcome::Ok;
        (0..roles.len()).filter(move |role| may_write(roles[*role].kind)).take(MAX_ROLES)
    }

    fn choices(&self) -> Vec<MemberUpdate> {
        let mut choices = Vec::new();
        for role in self.other_roles().filter(|role| !self.corpus.mostly_reports(self.keying.roles[*role].kind)) {
            let (kind, keys) = (&self.corpus.kinds[self.keying.roles[role].kind], &self.keying.roles[role].columns);
            let is_child = keys.iter().any(|key| kind.columns[*key].part.is_some());
            let may_be_member = |column: &Column| match is_child {
                true => column.part == Some(Part::Leaf),
                false => {
                    column.source != ColumnSource::Session
                        && column.can_name()
                        && !column.is(Type::Map)
                        && column.distinct > 1
                }
            };
            let granted = kind.splits.iter().flatten().find(|by| {
                kind.columns[by.column].source == ColumnSource::Result && by.test == Predicate::Is(Val::Bool(true))
            });
            for column in
                (0..kind.columns.len()).filter(|at| !keys.contains(at) && may_be_member(&kind.columns[*at])).take(3)
            {
                for condition in [None].into_iter().chain(granted.cloned().map(Some)) {
                    choices.extend([true, false].map(|adds| MemberUpdate::Member {
                        role,
                        column,
                        adds,
                        condition: condition.clone(),
                    }));
                }
            }
            choices.push(MemberUpdate::Clear(role));
        }
        choices
    }

    fn run(&self, model: &[MemberUpdate]) -> MembershipStats {
        let mut evidence = MembershipStats::default();
        let global_resets = model.iter().filter_map(|changer| {
            if let MemberUpdate::Wipe(kind) = changer { Some(&self.corpus.kinds[*kind].events) } else { None }
        });
        let is_wiped = |from: usize, to: usize| {
            global_resets
                .clone()
                .any(|events| events.partition_point(|at| *at < from) < events.partition_point(|at| *at < to))
        };
        let forgotten = || KnownMembers { is_forgotten: true, ..KnownMembers::default() };
        let rooted_key = self.rooted_key();
        for timeline in &self.timelines {
            let event = |at: usize| &self.corpus.events[timeline[at].event];
            let overlaps = |a: usize, b: usize| event(b).operation.start < event(a).operation.end;
            let mut knowledge = KnownMembers::default();
            for (at, entry) in
                timeline.iter().enumerate().take_while(|(at, _)| event(*at).operation.outcome != Outcome::Unknown)
            {
                let row = &event(at).values;
                if at > 0 && is_wiped(timeline[at - 1].event, entry.event) {
                    knowledge = forgotten();
                }
                match model.iter().find(|changer| changer.role() == Some(entry.role)) {
                    Some(MemberUpdate::Member { column, adds, condition, .. }) => {
                        let Some(member) = row[*column].filter(|_| condition.as_ref().is_none_or(|by| by.admits(row)))
                        else {
                            continue;
                        };
                        // The root is not in itself.
                        let is_leaf = self.corpus.column((event(at).kind, *column)).part.is_some();
                        if is_leaf && self.corpus.values.text(member) == Some("") {
                            continue;
                        }
                        let earlier = knowledge.known.insert(member, (*adds, at));
                        evidence.needs_members |= earlier.is_some_and(|(was_there, _)| was_there) == *adds;
                        let has_raced = earlier.is_some_and(|(_, earlier)| overlaps(earlier, at));
                        _ = if has_raced { knowledge.raced.insert(member) } else { knowledge.raced.remove(&member) };
                        knowledge.is_changed = true;
                    }
                    Some(MemberUpdate::Clear(_)) => {
                        knowledge = KnownMembers { is_complete: true, is_changed: true, ..KnownMembers::default() }
                    }
                    Some(_) => knowledge = forgotten(),
                    None if event(at).kind == self.observer.0 => {
                        let is_crowded = at > 0 && overlaps(at - 1, at)
                            || (at + 1..timeline.len()).take(16).any(|later| overlaps(at, later));
                        let is_checked = rooted_key.is_none_or(|key| self.is_rooted(row[key]));
                        if let Some(shown) =
                            row[self.observer.1].filter(|_| is_checked && !is_crowded && knowledge.raced.is_empty())
                        {
                            self.observe(shown, at, &mut knowledge, &mut evidence);
                        }
                    }
                    None => knowledge
                        .bystanders
                        .extend(knowledge.known.values().any(|(is_there, _)| *is_there).then_some(entry.role)),
                }
            }
        }
        evidence
    }

    /// It also puts the knowledge right again, so that one wrong guess costs one observation.
    fn observe(&self, shown: Val, at: usize, knowledge: &mut KnownMembers, evidence: &mut MembershipStats) {
        let items = self.corpus.values.other(shown).and_then(Json::as_array);
        if items.is_some_and(|items| !is_flat(items)) {
            return;
        }
        let listed: Option<HashSet<Val>> =
            items.map(|items| items.iter().filter_map(|item| self.corpus.values.find(item)).collect());
        let size = items.map_or(shown.as_int().unwrap_or(0), |items| items.len() as i64);
        let present = knowledge.known.values().filter(|(is_there, _)| *is_there).count() as i64;
        let agrees = listed.as_ref().is_none_or(|listed| {
            knowledge.known.iter().all(|(member, (is_there, _))| listed.contains(member) == *is_there)
        });
        let is_right = agrees && size == present + knowledge.offset;
        let is_wrong = !agrees || size < present || knowledge.is_complete && size != present;
        evidence.right += usize::from(is_right && knowledge.is_changed && (size > 0 || !knowledge.known.is_empty()));
        evidence.wrong += usize::from(is_wrong);
        evidence.unexplained += usize::from(if knowledge.is_forgotten { is_wrong } else { !is_right });
        evidence.sizes.insert(size as usize);
        evidence.harmless.extend(knowledge.bystanders.drain(..).filter(|_| is_right));
        (knowledge.is_changed, knowledge.is_forgotten, knowledge.is_complete) =
            (false, false, listed.is_some() || size == present);
        match listed {
            Some(listed) => knowledge.known = listed.into_iter().map(|member| (member, (true, at))).collect(),
            None => knowledge.offset = size - present,
        }
    }
}

fn is_flat(items: &[Json]) -> bool {
    items.iter().all(|item| !item.is_array() && !item.is_object())
}
