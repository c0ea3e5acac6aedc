//! A checker, compiled.

mod compile;
mod inspect;
mod quantity;
mod revision;
mod statement;
mod timing;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub use compile::DEFAULT_WARMUP;
pub(crate) use compile::{Settings, compile};
pub use quantity::parse_bytes;
pub(crate) use revision::{ingest_id, revision};
pub(crate) use statement::{Statement, assignment_sign, target_and_value};
pub(crate) use timing::Timing;

use crate::cel::{Expr, Reading, Withheld, with_parser_stack};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::event::{Event, RESERVED_PREFIX};
use crate::ingest::Ingest;
use crate::spec::{CheckerSpec, EventsSpec, Order, Outcome, Scope};
use crate::value::{Cell, Value};

/// One checker, with the parts of its bundle that it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// The checker, without its examples.
    pub checker: CheckerSpec,
    /// The bundle's params that it reads.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    /// The bundle's event settings.
    #[serde(default)]
    pub events: EventsSpec,
}

impl Program {
    /// Whether it checks the events of all of a workload's pods together.
    pub fn spans_pods(&self) -> bool {
        self.checker.scope == Some(Scope::Workload)
    }

    pub fn compile(&self) -> Result<Checker, Diagnostics> {
        with_parser_stack(|| compile(&self.checker, &mut Settings::compile(&self.params, &self.events)?))
            .map_err(|cause| Diagnostic::new("", cause).in_checker(&self.checker.name))?
    }
}

#[derive(Debug)]
pub struct Checker {
    pub program: Program,
    /// What its events go through first.
    pub ingest: Arc<Ingest>,
    pub(crate) timing: Timing,
    pub(crate) recovery: Recovery,
    pub(crate) variables: Vec<Variable>,
    pub(crate) reads_liveness: bool,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) rules: Vec<Rule>,
    /// The params that can change a verdict, which those in messages cannot.
    pub(crate) deciding_params: Vec<String>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Checker {
    pub fn name(&self) -> &str {
        &self.program.checker.name
    }

    pub fn is_linearizable(&self) -> bool {
        self.program.checker.order == Some(Order::Linearizable)
    }

    /// Whether a verdict can depend on another event, which a sampled source may have left out.
    pub fn has_state(&self) -> bool {
        !self.variables.is_empty() || self.reads_liveness
    }

    /// How long before its end an event may have changed what a check saw.
    pub(crate) fn lookback(&self) -> Duration {
        if self.is_linearizable() { self.timing.max_duration } else { Duration::ZERO }
    }

    pub(crate) fn withheld(&self, event: &Event, matched: Match) -> Withheld {
        match matched {
            _ if self.is_linearizable() && event.outcome == Outcome::Unknown => Withheld::ResultAndEnd,
            Match::Doubt => Withheld::Result,
            Match::Run => Withheld::Nothing,
        }
    }
}

/// What becomes of state after a gap.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Recovery {
    Doubt,
    Reset { warmup: Duration },
}

impl Recovery {
    pub fn warmup(self) -> Duration {
        match self {
            Recovery::Doubt => Duration::ZERO,
            Recovery::Reset { warmup } => warmup,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Variable {
    pub name: String,
    pub initial: Cell,
    pub retain: Option<Duration>,
}

impl Variable {
    pub fn starts_with_data(&self) -> bool {
        match &self.initial {
            Cell::Set(Value::Map(map)) => map.known_len() != Some(0),
            other => matches!(other, Cell::Set(_)),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub name: Option<String>,
    pub ops: Option<Vec<SmolStr>>,
    pub outcomes: Vec<Outcome>,
    pub doubts_on_unknown: bool,
    pub each: Option<Expr>,
    pub key: Option<Expr>,
    pub condition: Option<Expr>,
    pub bindings: Vec<Expr>,
    pub check: Option<Check>,
    pub updates: Vec<Statement>,
    pub staleness: Duration,
    /// It sets every variable, from the event alone.
    pub overwrites: bool,
    /// It sets only what it has just asserted, so it changes state only where that was unknown.
    pub only_observes: bool,
}

#[derive(Debug)]
pub(crate) struct Check {
    pub assertion: Expr,
    pub text: String,
    pub readings: Vec<Reading>,
    /// Whether a lost event could explain its failure.
    pub needs_history: bool,
    pub within: Option<Expr>,
    pub message: Option<Expr>,
}

/// How an event concerns a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Match {
    Run,
    /// The operation timed out, so it makes no check and may or may not have set anything.
    Doubt,
}

impl Rule {
    fn names(&self, event: &Event) -> bool {
        match &self.ops {
            Some(ops) => ops.contains(&event.op),
            None => !event.op.starts_with(RESERVED_PREFIX),
        }
    }

    /// For a `started` event: whether its completion could match.
    pub fn may_match(&self, event: &Event) -> Option<Match> {
        (self.names(event) && self.outcomes != [Outcome::Started]).then_some(Match::Doubt)
    }

    pub fn matches(&self, event: &Event) -> Option<Match> {
        let named = self.names(event);
        if named && self.outcomes.contains(&event.outcome) {
            return Some(Match::Run);
        }
        (named && event.outcome == Outcome::Unknown && self.doubts_on_unknown).then_some(Match::Doubt)
    }
}
