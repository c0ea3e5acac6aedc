//! What a checker's `if` and `keys` leave out of an event, for those who count or pass on events without checking them.

use telltale_cel::Fuel;
use telltale_core::event::Event;
use telltale_lang::checker::{Checker, Rule};

use super::new_ops::how_ended;
use super::route::route_all;

#[derive(Debug, Default)]
pub struct LeftOut {
    /// Whether the event is of no concern to the checker.
    pub is_whole: bool,
    /// The indexes of the rules that it would reach but for the filter.
    pub rules: Vec<usize>,
}

/// What became of the keys of one rule.
#[derive(Clone, Copy, Default)]
struct Keys {
    left_out: bool,
    taken: bool,
    unresolved: bool,
}

impl LeftOut {
    /// No checker is charged for this, so it spends little. What it cannot tell with that is not left out.
    #[inline]
    pub fn of(checker: &Checker, event: &Event) -> LeftOut {
        if checker.filter.is_set() { LeftOut::find(checker, event) } else { LeftOut::default() }
    }

    fn find(checker: &Checker, event: &Event) -> LeftOut {
        // Where no rule names the operation, each rule that writes is asked what the key would be, as for a new one.
        let is_named = checker.rules.iter().any(|rule| rule.names_op(&event.op));
        let asked = |rule: &Rule, event: &Event| {
            let may_write = !is_named && !rule.updates.is_empty() && rule.keys.is_none();
            (may_write || rule.accepts_op(&event.op)).then(|| how_ended(event))
        };
        let mut by_rule: Vec<(usize, Keys)> = Vec::new();
        let fuel = &mut Fuel::small();
        route_all(checker, event, asked, fuel, |invocation, key, _| {
            let earlier = by_rule.pop_if(|(rule, _)| *rule == invocation.rule);
            let mut keys = earlier.map_or(Keys::default(), |(_, keys)| keys);
            match key {
                Ok(None) => keys.left_out = true,
                Ok(Some(_)) => keys.taken = true,
                Err(_) => keys.unresolved = true,
            }
            by_rule.push((invocation.rule, keys));
        });
        let accepts = |rule: usize| checker.rules[rule].accepts_op(&event.op);
        let is_out = |keys: &Keys| keys.left_out && !keys.taken && !keys.unresolved;
        // A rule for other operations that finds no key in this one says nothing of it.
        let says_nothing = |rule: usize, keys: &Keys| !accepts(rule) && !keys.taken;
        let is_whole = !fuel.is_spent()
            && by_rule.iter().any(|(_, keys)| is_out(keys))
            && by_rule.iter().all(|(rule, keys)| is_out(keys) || says_nothing(*rule, keys));
        let rules = by_rule.iter().filter(|(rule, keys)| accepts(*rule) && is_out(keys)).map(|(rule, _)| *rule);
        LeftOut { is_whole, rules: rules.collect() }
    }
}
