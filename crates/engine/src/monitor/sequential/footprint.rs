//! The parts of a key's state that one invocation may read and write, whatever that state is.

use std::sync::Arc;

use smallvec::SmallVec;
use telltale_cel::{Expr, Fuel};
use telltale_core::event::Event;
use telltale_core::value::{Cell, Value};
use telltale_lang::checker::{Checker, StatePart};

use crate::monitor::evaluator::{Invocation, RuleEvaluator, UnknownLiveness};
use crate::state::State;

/// A variable, or one entry of it. A variable sorts before its entries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub variable: usize,
    pub entry: Option<Value>,
}

impl Part {
    pub fn whole(variable: usize) -> Part {
        Part { variable, entry: None }
    }

    /// The part that holds the target at `path`.
    pub fn holding(variable: usize, path: &[Value]) -> Part {
        Part { variable, entry: path.first().cloned() }
    }

    pub fn meets(&self, other: &Part) -> bool {
        self.variable == other.variable && (self.entry.is_none() || other.entry.is_none() || self.entry == other.entry)
    }

    pub fn meets_any<'a>(&self, others: impl IntoIterator<Item = &'a Part>) -> bool {
        others.into_iter().any(|other| self.meets(other))
    }

    /// Makes this part of `cells` doubtful.
    pub fn doubt(&self, cells: &mut [Cell]) {
        // A value that has no entries becomes doubtful as a whole, which is what the error says.
        let _ = cells[self.variable].write(self.entry.as_slice(), Cell::Doubtful);
    }
}

#[derive(Clone, Debug)]
pub struct Write {
    pub part: Part,
    /// Writes of one family give the same result in any order.
    pub family: Option<usize>,
    /// Whether it leaves nothing of what was in `part`.
    pub replaces: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// What decides whether the rule applies, and what it does.
    pub reads: SmallVec<[Part; 1]>,
    /// What its assertion reads.
    pub asserted: SmallVec<[Part; 1]>,
    pub writes: SmallVec<[Write; 1]>,
    /// Whether the event does not tell which entry some write is to.
    pub has_unknown_target: bool,
}

impl Footprint {
    /// `event` is asked for only if the footprint depends on it.
    pub fn of(
        checker: &Checker,
        invocation: &Invocation,
        event: impl FnOnce() -> Option<Arc<Event>>,
        fuel: &mut Fuel,
    ) -> Footprint {
        let rule = &checker.rules[invocation.rule];
        let event = if rule.accesses.are_fixed() { None } else { event() };
        let unknown = State::unknown(checker);
        let mut evaluator =
            event.as_ref().map(|event| RuleEvaluator::new(checker, invocation, event, &UnknownLiveness));
        if evaluator.as_mut().is_some_and(|evaluator| evaluator.enter(&unknown.cells, fuel) == Some(false)) {
            return Footprint::default();
        }
        let mut value = |expr: &Expr| evaluator.as_mut()?.eval(expr, &unknown.cells, fuel).ok().filter(Value::is_known);
        let mut part =
            |part: &StatePart| Part { variable: part.variable, entry: part.key.as_ref().and_then(&mut value) };
        let mut footprint = Footprint {
            reads: rule.accesses.reads.iter().map(&mut part).collect(),
            asserted: rule.accesses.asserted.iter().map(&mut part).collect(),
            ..Footprint::default()
        };
        for (update, statement) in rule.accesses.updates.iter().zip(&rule.updates) {
            let part = Part { variable: update.part.variable, entry: update.part.key.as_ref().and_then(&mut value) };
            let is_known = part.entry.is_some() || statement.path.is_empty();
            let adds_exactly =
                |addend| matches!(value(addend), Some(Value::Int(_) | Value::Uint(_) | Value::Duration(_)));
            let commutes = update.addend.as_ref().is_none_or(adds_exactly);
            if !commutes {
                footprint.reads.push(part.clone());
            }
            footprint.has_unknown_target |= !is_known;
            let family = update.family.filter(|_| commutes && is_known);
            footprint.writes.push(Write { part, family, replaces: update.replaces && is_known });
        }
        footprint
    }

    pub fn written(&self) -> impl Iterator<Item = &Part> + Clone {
        self.writes.iter().map(|write| &write.part)
    }

    /// What it writes, and all that other rules may compute from that.
    pub fn affected<'a>(&'a self, checker: &'a Checker) -> impl Iterator<Item = Part> + 'a {
        let fed = self.written().flat_map(|part| &checker.variables[part.variable].feeds);
        self.written().cloned().chain(fed.map(|variable| Part::whole(*variable)))
    }

    /// All that its effect or its check depends on.
    pub fn inputs(&self) -> impl Iterator<Item = &Part> {
        let changed = self.writes.iter().filter(|write| !write.replaces).map(|write| &write.part);
        self.reads.iter().chain(&self.asserted).chain(changed)
    }

    pub fn reads_any<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> bool {
        parts.into_iter().any(|part| part.meets_any(&self.reads))
    }

    /// The parts that both write, and that end up differently if they swap places.
    pub fn clashes<'a>(&'a self, other: &'a Footprint) -> impl Iterator<Item = &'a Part> {
        let pairs = self.writes.iter().flat_map(|own| other.writes.iter().map(move |theirs| (own, theirs)));
        pairs
            .filter(|(own, theirs)| {
                own.part.meets(&theirs.part) && (own.family.is_none() || own.family != theirs.family)
            })
            .map(|(own, theirs)| (&own.part).max(&theirs.part))
    }

    pub fn commutes_with(&self, other: &Footprint) -> bool {
        !self.reads_any(other.written()) && !other.reads_any(self.written()) && self.clashes(other).next().is_none()
    }

    /// Whether it commutes with whatever the checker's rules can do.
    pub fn commutes_with_all(&self, checker: &Checker) -> bool {
        let is_order_free =
            |write: &Write| write.family.is_some() && checker.variables[write.part.variable].is_order_free;
        self.writes.is_empty() || self.reads.is_empty() && self.writes.iter().all(is_order_free)
    }
}
