//! Items come out in the order in which they went in, or in the reverse.

use std::collections::VecDeque;
use std::time::Duration;

use telltale_core::spec::{CheckerSpec, Outcome, RuleSpec};

use super::builder::{CheckerBuilder, checker, rule};
use super::column::{ColumnSource, Val};
use super::condition::negation;
use super::corpus::Corpus;
use super::flow::Flow;
use super::keys::{Keying, keyings};
use super::{Pattern, Proposal};

/// Takes that only one of the two orders explains.
const MIN_CHOICES: usize = 3;
const MAX_WAITING: usize = 1000;

#[derive(Default)]
struct OrderStats {
    oldest: usize,
    newest: usize,
    not_oldest: usize,
    not_newest: usize,
    has_twins: bool,
}

pub fn propose(corpus: &Corpus, flows: &[Flow]) -> Vec<Proposal> {
    let mut sinks = Vec::new();
    let mut proposals = Vec::new();
    for flow in flows.iter().filter(|flow| flow.consumes && corpus.column(flow.sources[0]).source == ColumnSource::Args)
    {
        if sinks.contains(&flow.sink.0) {
            continue;
        }
        let by_queue = keyings(corpus, flow.sink.0).into_iter().filter(|keying| {
            let is_not_the_item = |(kind, column): &(usize, usize)| {
                keying.role_of(*kind).is_some_and(|role| !keying.roles[role].columns.contains(column))
            };
            !keying.by_session && flow.sources.iter().chain([&flow.sink]).all(is_not_the_item)
        });
        let found = by_queue.into_iter().find_map(|keying| {
            let evidence = weigh(corpus, flow, &keying);
            // Where operations overlap, the order of their ends is only roughly the true one. The engine will tell.
            let is_rough =
                keying.timelines(corpus).iter().flat_map(|timeline| timeline.windows(2)).any(|pair| {
                    corpus.events[pair[1].event].operation.start < corpus.events[pair[0].event].operation.end
                });
            let fits = |right: usize, wrong: usize| {
                right >= MIN_CHOICES && if is_rough { right >= wrong + MIN_CHOICES } else { wrong == 0 }
            };
            let is_first_out = fits(evidence.oldest, evidence.not_oldest);
            (is_first_out || fits(evidence.newest, evidence.not_newest)).then_some((keying, evidence, is_first_out))
        });
        let Some((keying, evidence, is_first_out)) = found else { continue };
        sinks.push(flow.sink.0);
        let variants = [false, true]
            .map(|distrusts_others| write(corpus, flow, &keying, &evidence, is_first_out, distrusts_others));
        proposals.push(
            Proposal::with_fallbacks(Pattern::Order, variants.into()).asserted_if(corpus.column(flow.sink).is_asserted),
        );
    }
    proposals
}

fn weigh(corpus: &Corpus, flow: &Flow, keying: &Keying) -> OrderStats {
    let mut evidence = OrderStats::default();
    for timeline in keying.timelines(corpus) {
        let mut waiting = VecDeque::<Val>::new();
        for event in timeline.iter().map(|entry| &corpus.events[entry.event]) {
            if let Some(item) = flow.source_column(corpus, event).and_then(|column| event.values[column]) {
                evidence.has_twins |= waiting.contains(&item);
                waiting.push_back(item);
            } else if event.kind == flow.sink.0 {
                let item = event.values[flow.sink.1];
                let Some(at) = waiting.iter().position(|waiting| Some(*waiting) == item) else {
                    // Something else may have emptied it.
                    waiting.retain(|_| item.is_some());
                    continue;
                };
                let (is_oldest, is_newest) = (at == 0, waiting.back().copied() == item);
                evidence.oldest += usize::from(is_oldest && !is_newest);
                evidence.newest += usize::from(is_newest && !is_oldest);
                evidence.not_oldest += usize::from(!is_oldest);
                evidence.not_newest += usize::from(!is_newest);
                waiting.remove(if is_newest && !is_oldest { waiting.len() - 1 } else { at });
            }
            if waiting.len() > MAX_WAITING {
                break;
            }
        }
    }
    evidence
}

/// `state.items` are those that it saw go in. Older ones may be waiting too, until a take finds nothing.
fn write(
    corpus: &Corpus,
    flow: &Flow,
    keying: &Keying,
    evidence: &OrderStats,
    is_first_out: bool,
    distrusts_others: bool,
) -> CheckerSpec {
    let keyed = |kind: usize, conditions: Vec<String>| RuleSpec {
        key: keying.role_of(kind).and_then(|role| keying.roles[role].cel(corpus)),
        ..rule(&corpus.kinds[kind], conditions)
    };
    let mut rules = Vec::from_iter(flow.sources.iter().map(|source| {
        let column = corpus.column(*source);
        RuleSpec {
            update: vec![format!("state.items = state.items + [{}]", column.cel)],
            ..keyed(source.0, column.guards.clone())
        }
    }));
    let taken = corpus.column(flow.sink);
    let (item, can_be_empty) = (&taken.cel, !taken.is_always_present());
    let (applies, place, rest) = match is_first_out {
        true if evidence.has_twins && can_be_empty => ("state.complete".into(), "0", "i > 0"),
        true => (format!("(state.complete || {item} in state.items)"), "0", "i > 0"),
        false => {
            ("(state.complete || size(state.items) > 0)".into(), "size(state.items) - 1", "i < size(state.items) - 1")
        }
    };
    let applies = if can_be_empty { applies } else { applies.replace("(state.complete || ", "(") };
    rules.push(RuleSpec {
        assert: Some(format!("size(state.items) > 0 && {item} == state.items[{place}]")),
        update: vec![format!("state.items = state.items.transformList(i, waiting, {rest}, waiting)")],
        ..keyed(flow.sink.0, [taken.guards.clone(), vec![applies]].concat())
    });
    let emptied = |is_complete: bool| {
        ["state.items = []".to_owned()]
            .into_iter()
            .chain(can_be_empty.then(|| format!("state.complete = {is_complete}")))
            .collect()
    };
    if can_be_empty {
        rules.push(RuleSpec {
            assert: Some("size(state.items) == 0".into()),
            update: emptied(true),
            ..keyed(flow.sink.0, vec![negation(&taken.guards)])
        });
    }
    let is_own = |kind: usize| flow.sources.iter().chain([&flow.sink]).any(|place| place.0 == kind);
    for role in keying
        .roles
        .iter()
        .filter(|role| distrusts_others && !is_own(role.kind) && corpus.kinds[role.kind].outcome == Outcome::Ok)
    {
        rules.push(RuleSpec { update: emptied(false), ..keyed(role.kind, Vec::new()) });
    }
    let (put, take) = (&corpus.kinds[flow.sources[0].0].op, &corpus.kinds[flow.sink.0].op);
    let (short, long) = if is_first_out { ("first in first out", "oldest") } else { ("last in first out", "newest") };
    let description =
        format!("{take} gives the {long} item of {put} that is still waiting{}.", keying.in_words(corpus, flow.sink.0));
    let initial = &["state.items = []", "state.complete = false"][..1 + usize::from(can_be_empty)];
    // An older item may look like one that it saw.
    let warmup = Duration::from_secs(if evidence.has_twins && !can_be_empty { 30 } else { 0 });
    checker(&format!("{take} is {short}"), description, rules).ordered_for(corpus).resetting(warmup, initial).capped()
}
