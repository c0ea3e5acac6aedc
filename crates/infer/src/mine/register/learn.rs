//! Spreads what one operation shows of the state to the others: from the states on either side of an event, it finds
//! the simplest check and effect that fit.

use std::collections::{BTreeMap, HashSet};

use telltale_core::spec::Outcome;

use super::model::{Case, Change, Check, Effect, Operand, RegisterModel};
use super::simulate::{Simulator, StateSample};
use crate::mine::column::{Column, ColumnSource, Type, Val, looks_like_a_word};
use crate::mine::condition::{Condition, Predicate, Split};
use crate::mine::corpus::Kind;

const ROUNDS: usize = 5;
/// For one role in one round.
const MAX_SAMPLES: usize = 400;

/// The part of a model that is given.
#[derive(Clone, Debug)]
pub struct Seed {
    /// Each role with its cases. Their checks stay, and so does any effect but `Forget`.
    pub cases: Vec<(usize, Vec<Case>)>,
    /// The label of the field that the state stands for. There is none for a flag.
    pub label: Option<String>,
}

pub fn learn(simulator: &Simulator, seed: &Seed) -> RegisterModel {
    let kind_of = |role: usize| &simulator.corpus.kinds[simulator.keying.roles[role].kind];
    let given = |role: usize| seed.cases.iter().find(|(seeded, _)| *seeded == role).map(|(_, cases)| cases);
    let blank = |role: usize| given(role).cloned().unwrap_or_else(|| vec![blank_case(kind_of(role), None)]);
    let mut model =
        RegisterModel { cases: (0..simulator.keying.roles.len()).map(blank).collect(), global_resets: Vec::new() };
    for _ in 0..ROUNDS {
        let mut samples = vec![Vec::new(); model.cases.len()];
        for sample in simulator.run(&model).into_iter().filter(|sample| sample.before.or(sample.after).is_some()) {
            samples[sample.entry.role].push(sample);
        }
        for samples in samples.iter_mut().filter(|samples| samples.len() > MAX_SAMPLES) {
            *samples = samples.iter().step_by(samples.len().div_ceil(MAX_SAMPLES)).copied().collect();
        }
        let cases = (0..model.cases.len()).map(|role| {
            let learner = Learner { simulator, seed, role, kind: kind_of(role), samples: &samples };
            given(role).map_or_else(
                || learner.best_cases(),
                |cases| cases.iter().map(|case| learner.complete(case).case).collect(),
            )
        });
        let next = RegisterModel { cases: cases.collect(), global_resets: Vec::new() };
        if std::mem::replace(&mut model, next) == model {
            break;
        }
    }
    model
}

pub fn blank_case(kind: &Kind, condition: Option<Condition>) -> Case {
    Case { condition, check: None, effect: if kind.outcome == Outcome::Fail { Effect::Keep } else { Effect::Forget } }
}

/// Refusals are told apart by their reason, since most reasons have nothing to do with the state.
pub fn split_by_reason(kind: &Kind) -> Option<&Split> {
    let is_reason = |split: &&Split| {
        kind.columns[split[0].column].source == ColumnSource::Result
            && matches!(split[0].test, Predicate::Is(Val::Other(_)))
    };
    kind.splits.iter().find(is_reason).filter(|_| kind.outcome == Outcome::Fail)
}

struct Learner<'a, 'c> {
    simulator: &'a Simulator<'c>,
    seed: &'a Seed,
    role: usize,
    kind: &'a Kind,
    /// By role.
    samples: &'a [Vec<StateSample<'c>>],
}

struct Fit {
    case: Case,
    /// The samples that it explains, less a fine for those that contradict it.
    score: i64,
    is_exact: bool,
}

/// How a guess did on the samples that could test it.
#[derive(Default)]
struct GuessCounts {
    right: usize,
    wrong: usize,
    /// The states about which it was right.
    values: HashSet<Val>,
}

impl GuessCounts {
    /// Gives up on a guess that starts badly.
    fn of(trials: impl Iterator<Item = (bool, Val)>) -> GuessCounts {
        let mut tally = GuessCounts::default();
        for (is_right, value) in trials {
            if is_right && tally.values.len() < 4 {
                tally.values.insert(value);
            }
            *if is_right { &mut tally.right } else { &mut tally.wrong } += 1;
            if tally.wrong > 8 + 2 * tally.right {
                break;
            }
        }
        tally
    }

    fn is_varied(&self, small_numbers: usize) -> bool {
        self.values.len() >= if self.values.iter().any(|value| value.is_distinctive()) { 2 } else { small_numbers }
    }
}

impl Learner<'_, '_> {
    fn best_cases(&self) -> Vec<Case> {
        let fit_all = |split: &Split| -> Vec<Fit> {
            split.iter().map(|condition| self.complete(&blank_case(self.kind, Some(condition.clone())))).collect()
        };
        let score = |fits: &[Fit]| fits.iter().map(|fit| fit.score).sum::<i64>();
        if self.kind.outcome == Outcome::Unknown || self.samples[self.role].is_empty() {
            return vec![blank_case(self.kind, None)];
        }
        let mut best = match split_by_reason(self.kind) {
            Some(split) => return fit_all(split).into_iter().map(|fit| fit.case).collect(),
            None => vec![self.complete(&blank_case(self.kind, None))],
        };
        let is_exact = best[0].is_exact;
        for split in &self.kind.splits {
            let by = &self.kind.columns[split[0].column];
            let is_key = self.simulator.keying.roles[self.role].columns.contains(&split[0].column);
            // Any field of a wide result may go with the state by chance, so a split must be needed, or a plain one.
            let is_plain =
                by.source == ColumnSource::Result && (!by.is(Type::Int) || !by.is_always_present() || by.distinct <= 2);
            // An argument may choose a mode, but what an operation does hardly depends on which id it is given.
            let is_an_id = |case: &Condition| match case.test {
                Predicate::Is(value) => {
                    self.simulator.corpus.values.text(value).is_some_and(|text| !looks_like_a_word(text))
                }
                _ => false,
            };
            let is_by_id = by.source == ColumnSource::Args && split.iter().any(is_an_id);
            if !is_key && !is_by_id && (is_plain || !is_exact) {
                let fits = fit_all(split);
                if score(&fits) > score(&best) + score(&best).abs() / 10 + i64::from(by.source != ColumnSource::Result)
                {
                    best = fits;
                }
            }
        }
        best.into_iter().map(|fit| fit.case).collect()
    }

    /// Fills in what the case leaves open.
    fn complete(&self, given: &Case) -> Fit {
        let samples: Vec<&StateSample> =
            self.samples[self.role].iter().filter(|sample| given.admits(sample.row)).collect();
        let columns = self.usable_columns(given);
        let mut case = given.clone();
        let mut tallies = Vec::new();
        if let Some((check, tally)) = (given.check.is_none() && self.sees_the_present())
            .then(|| self.best_check(given, &samples, &columns))
            .flatten()
        {
            case.check = Some(check);
            tallies.push(tally);
        }
        if given.effect == Effect::Forget {
            let (effect, tally) =
                self.best_effect(case.check, &samples, &columns).unwrap_or((Effect::Forget, GuessCounts::default()));
            case.effect = effect;
            tallies.push(tally);
        }
        if let (Some(Check::Equals(read)), Effect::Set(written)) = (case.check, case.effect) {
            case.effect = if read == written { Effect::Keep } else { case.effect };
        }
        let fine = if self.simulator.ignores_overlaps { 1 } else { 4 };
        let score = tallies.iter().map(|tally| tally.right as i64 - fine * tally.wrong as i64).sum();
        Fit { is_exact: case.effect != Effect::Forget && tallies.iter().all(|tally| tally.wrong == 0), case, score }
    }

    /// A notification may lag, and an operation on a child shows nothing of its parent.
    fn sees_the_present(&self) -> bool {
        let role = &self.simulator.keying.roles[self.role];
        !self.simulator.corpus.is_notification(role.kind)
            && role.columns.iter().all(|key| self.kind.columns[*key].part.is_none())
    }

    /// Those that every event of the case has, the likeliest first.
    fn usable_columns(&self, case: &Case) -> Vec<(usize, &Column)> {
        let implied = match &case.condition {
            Some(Condition { column, test: Predicate::Present(true) }) => self.kind.columns[*column].guards.as_slice(),
            _ => &[],
        };
        let keys = &self.simulator.keying.roles[self.role].columns;
        let columns = self.kind.columns.iter().enumerate();
        let mut usable: Vec<_> = columns
            .filter(|(at, column)| {
                !keys.contains(at) && column.part.is_none() && column.guards.iter().all(|guard| implied.contains(guard))
            })
            .collect();
        usable.sort_by_key(|(_, column)| (!self.is_namesake(column), column.is_size, column.source));
        usable
    }

    fn is_namesake(&self, column: &Column) -> bool {
        self.seed.label.as_ref() == Some(&column.label) && column.is_named()
    }

    /// A few contradictions are let pass here, since another operation may turn out to explain them.
    fn fits(&self, tally: &GuessCounts) -> bool {
        tally.right > 0 && tally.right >= tally.wrong * if self.simulator.ignores_overlaps { 1 } else { 6 }
    }

    fn changes(&self, columns: &[(usize, &Column)]) -> Vec<Change> {
        let numbers = columns.iter().filter(|(_, column)| column.is(Type::Int) && !column.is_size_of_text());
        let amounts = numbers.map(|(at, _)| Operand::Column(*at)).chain([Operand::Constant(Val::Int(1))]);
        let mut changes: Vec<Change> =
            amounts.flat_map(|amount| [false, true].map(|subtracts| Change { amount, subtracts })).collect();
        // An amount that was always 1 is still the likelier cause if it is an argument, but not if it is a result.
        changes.sort_by_key(|change| {
            change.amount.column().map_or(1, |at| 2 * usize::from(self.kind.columns[at].source == ColumnSource::Result))
        });
        changes
    }

    /// A key's own count starts low. One that all keys share also goes up by one, while a test uses a single key.
    fn may_be_shared(&self, change: Change, tally: &GuessCounts) -> bool {
        let is_mostly_one = |column: usize| {
            let cells = self.simulator.corpus.cells((self.simulator.keying.roles[self.role].kind, column)).flatten();
            cells.clone().filter(|value| value.is_universal()).count() * 4 >= cells.count() * 3
        };
        self.simulator.keying.parts > 0
            && change.amount.column().is_none_or(is_mostly_one)
            && tally.values.iter().all(|value| value.is_distinctive())
    }

    fn best_check(
        &self,
        case: &Case,
        samples: &[&StateSample],
        columns: &[(usize, &Column)],
    ) -> Option<(Check, GuessCounts)> {
        let known: Vec<(&StateSample, Val)> =
            samples.iter().filter_map(|sample| Some((*sample, sample.before?))).collect();
        let tally = |check: Check| {
            GuessCounts::of(known.iter().map(|(sample, state)| (check.holds(*state, sample.row), *state)))
        };
        let (_, first) = known.first()?;
        let mut found = Vec::new();
        for (at, column) in columns.iter().filter(|_| self.seed.label.is_some()) {
            if column.source != ColumnSource::Result || column.is_size_of_text() {
                continue;
            }
            let changes =
                if column.is(Type::Int) && first.as_int().is_some() { self.changes(columns) } else { Vec::new() };
            let changes = changes.into_iter().filter(|change| {
                change.amount.column().is_none_or(|by| self.kind.columns[by].source == ColumnSource::Args)
            });
            for check in
                [Check::Equals(Operand::Column(*at))].into_iter().chain(changes.map(|change| Check::Shows(*at, change)))
            {
                let (tally, is_plain) = (tally(check), matches!(check, Check::Equals(_)));
                if self.fits(&tally)
                    && !matches!(check, Check::Shows(_, change) if self.may_be_shared(change, &tally))
                    && (self.is_namesake(column) && (is_plain || tally.right > 1) || tally.is_varied(3))
                {
                    found.push((check, tally));
                }
            }
        }
        if let Some(best) = found.into_iter().min_by_key(|(_, tally)| tally.wrong) {
            return Some(best);
        }
        let constants = [Val::Bool(true), Val::Bool(false), Val::Null, Val::Int(0)].map(Operand::Constant);
        let arguments = columns.iter().filter(|(_, column)| {
            column.source != ColumnSource::Result && !column.is_size && self.seed.label.is_some()
        });
        let operands: Vec<Operand> = arguments.map(|(at, _)| Operand::Column(*at)).chain(constants).collect();
        let preconditions = [Check::Equals, Check::AtLeast, Check::Below, Check::Differs].into_iter();
        let preconditions = preconditions.flat_map(|check| operands.iter().map(move |operand| check(*operand)));
        let tallied = preconditions.map(|check| (check, tally(check))).filter(|(_, tally)| self.fits(tally));
        tallied.filter(|(check, tally)| self.has_contrast(case, *check, tally)).min_by_key(|(_, tally)| tally.wrong)
    }

    /// That an operation only came in some state may be a habit of the tests. It is the system's doing if the operation
    /// ended otherwise in other states.
    fn has_contrast(&self, case: &Case, check: Check, own: &GuessCounts) -> bool {
        let (corpus, roles) = (self.simulator.corpus, &self.simulator.keying.roles);
        if case
            .condition
            .as_ref()
            .is_some_and(|condition| self.kind.columns[condition.column].source != ColumnSource::Result)
        {
            return false;
        }
        let mut trials = Vec::new();
        for (number, role) in roles.iter().enumerate() {
            let kind = &corpus.kinds[role.kind];
            if kind.op != self.kind.op || role.cel(corpus) != roles[self.role].cel(corpus) {
                continue;
            }
            let same =
                check.column().map(|at| kind.columns.iter().position(|other| other.cel == self.kind.columns[at].cel));
            let operand = Operand::Column(same.flatten().unwrap_or_default());
            let theirs = match (check, same) {
                (_, None) => check,
                (_, Some(None)) => continue,
                (Check::Equals(_), _) => Check::Equals(operand),
                (Check::AtLeast(_), _) => Check::AtLeast(operand),
                (Check::Below(_), _) => Check::Below(operand),
                _ => Check::Differs(operand),
            };
            let others = self.samples[number].iter().filter(|sample| number != self.role || !case.admits(sample.row));
            trials.extend(others.filter_map(|sample| Some(!theirs.holds(sample.before?, sample.row))));
        }
        let contrasts = trials.iter().filter(|differs| **differs).count();
        let is_flag = self.seed.label.is_none();
        let needed = if is_flag {
            1
        } else if matches!(check, Check::AtLeast(_) | Check::Below(_)) {
            3
        } else {
            2
        };
        contrasts >= needed && own.right >= needed && contrasts * if is_flag { 4 } else { 2 } >= trials.len()
    }

    fn best_effect(
        &self,
        check: Option<Check>,
        samples: &[&StateSample],
        columns: &[(usize, &Column)],
    ) -> Option<(Effect, GuessCounts)> {
        let before = |sample: &StateSample| check.and_then(|check| check.reveals(sample.row)).or(sample.before);
        let tally = |effect: Effect| {
            let testable = samples.iter().filter(|sample| matches!(effect, Effect::Set(_)) || before(sample).is_some());
            GuessCounts::of(
                testable.filter_map(|sample| {
                    Some((effect.apply(before(sample), sample.row) == sample.after, sample.after?))
                }),
            )
        };
        if let Some(Check::Shows(column, _)) = check {
            return Some((Effect::Set(Operand::Column(column)), tally(Effect::Set(Operand::Column(column)))));
        }
        let mut afters: BTreeMap<Val, usize> = BTreeMap::new();
        samples.iter().filter_map(|sample| sample.after).for_each(|after| *afters.entry(after).or_default() += 1);
        let (commonest, _) = afters.iter().max_by_key(|(_, count)| **count)?;
        let kept = tally(Effect::Keep);
        let (changes_it, is_seen_to_change, times_kept) =
            (kept.wrong > 0 || kept.right == 0, kept.wrong > 0, kept.right);
        // If it only came in one state, it may as well be what sets that state.
        let is_ambiguous = afters.len() == 1
            && !commonest.is_distinctive()
            && check.is_none_or(|check| !matches!(check, Check::Equals(_)));
        let mut found = Vec::from_iter((!is_ambiguous).then_some((Effect::Keep, kept)));
        for (at, column) in columns.iter().filter(|_| self.seed.label.is_some() && self.sees_the_present()) {
            let tally = tally(Effect::Set(Operand::Column(*at)));
            if !changes_it && (column.source != ColumnSource::Args || tally.right < times_kept + 2) {
                continue;
            }
            let is_unmistakable =
                tally.values.iter().any(|value| value.is_distinctive()) && column.source != ColumnSource::Result;
            if self.is_namesake(column)
                || is_unmistakable
                || tally.is_varied(if column.source == ColumnSource::Args && !column.is_size { 2 } else { 3 })
            {
                found.push((Effect::Set(Operand::Column(*at)), tally));
            }
        }
        let is_empty = self
            .simulator
            .corpus
            .values
            .other(*commonest)
            .is_some_and(|value| value == "" || value.as_array().is_some_and(Vec::is_empty));
        if changes_it && (commonest.is_universal() || is_empty) {
            let effect = Effect::Set(Operand::Constant(*commonest));
            // With no change seen, the value may have been there before.
            let needed = match (is_seen_to_change, self.seed.label.is_none()) {
                (true, _) => 1 + usize::from(commonest.as_int().is_some()),
                (false, true) => 1,
                (false, false) if self.simulator.corpus.mostly_reports(self.simulator.keying.roles[self.role].kind) => {
                    usize::MAX
                }
                (false, false) => 3,
            };
            found.extend(Some((effect, tally(effect))).filter(|(_, tally)| tally.right >= needed));
        }
        for change in self.changes(columns).into_iter().filter(|_| changes_it && commonest.as_int().is_some()) {
            let is_evident = |tally: &GuessCounts| tally.right > 1 && !self.may_be_shared(change, tally);
            found
                .extend(Some((Effect::Add(change), tally(Effect::Add(change)))).filter(|(_, tally)| is_evident(tally)));
        }
        found.into_iter().filter(|(_, tally)| self.fits(tally)).min_by_key(|(effect, tally)| {
            let sets_an_argument =
                matches!(effect, Effect::Set(Operand::Column(at)) if self.kind.columns[*at].source == ColumnSource::Args);
            (tally.wrong * 1000 / (tally.right + tally.wrong), !sets_an_argument)
        })
    }
}
