//! The invocations that a recheck puts in other orders.

use std::sync::Arc;

use telltale_cel::Fuel;
use telltale_core::event::Event;
use telltale_core::spec::Outcome;
use telltale_core::value::Value;
use telltale_lang::checker::{Checker, Match, Rule};

use super::footprint::Footprint;
use crate::monitor::bulk::covers;
use crate::monitor::evaluator::Invocation;
use crate::monitor::interval::Interval;
use crate::monitor::route::route;

/// The place of the checked event. Earlier events have lower ones, and later events higher ones.
pub const OWN_PLACE: usize = 1 << 20;

/// One invocation on the key.
#[derive(Clone)]
pub struct Step {
    pub event: Arc<Event>,
    pub invocation: Invocation,
    pub footprint: Footprint,
    pub interval: Interval,
    /// Rises with the event's place in the stream.
    pub place: usize,
    /// Whether it may never take effect.
    pub is_optional: bool,
}

/// Finds events' steps on one key.
pub struct StepFinder<'a> {
    pub checker: &'a Checker,
    pub key: &'a Value,
    pub fuel: &'a mut Fuel,
}

impl StepFinder<'_> {
    /// The steps of an operation that has ended or timed out.
    pub fn ended(&mut self, event: &Arc<Event>, place: usize) -> Vec<Step> {
        self.find(event, Rule::matches, place, false)
    }

    /// The writes that an operation makes under each outcome, with its result unknown. Each outcome has its own place.
    /// If `anywhere`, a write whose key is not known is taken to be to this key.
    pub fn open(&mut self, started: &Event, place: usize, anywhere: bool) -> Vec<Step> {
        let outcomes = [Outcome::Ok, Outcome::Fail, Outcome::Unknown].into_iter().enumerate();
        let ended = |(index, outcome)| (Arc::new(Event { outcome, line: None, ..started.clone() }), place + index);
        outcomes.map(ended).flat_map(|(event, place)| self.without_result(&event, place, anywhere)).collect()
    }

    /// The writes of an operation, as far as they can be told without its result.
    pub fn without_result(&mut self, event: &Arc<Event>, place: usize, anywhere: bool) -> Vec<Step> {
        let writes =
            |rule: &Rule, event: &Event| rule.matches(event).filter(|_| !rule.updates.is_empty()).map(|_| Match::Open);
        self.find(event, writes, place, anywhere)
    }

    fn find(
        &mut self,
        event: &Arc<Event>,
        matches: fn(&Rule, &Event) -> Option<Match>,
        place: usize,
        anywhere: bool,
    ) -> Vec<Step> {
        let StepFinder { checker, key: own_key, .. } = *self;
        let interval = Interval::of(event, &checker.timing);
        let mut steps = Vec::new();
        route(checker, event, matches, self.fuel, |invocation, key, fuel| {
            let is_on_key = match key {
                Ok(key) => Some(key == *own_key),
                Err(unresolved) if unresolved.is_bulk => covers(checker, event, &invocation, own_key, fuel).ok(),
                Err(_) => None,
            };
            if is_on_key.unwrap_or(anywhere) {
                let is_optional = invocation.matched != Match::Run;
                steps.push(Step {
                    event: event.clone(),
                    footprint: Footprint::of(checker, &invocation, || Some(event.clone()), fuel),
                    invocation,
                    interval: if is_optional { interval.timed_out(&checker.timing) } else { interval },
                    place,
                    is_optional,
                });
            }
        });
        steps
    }
}
