//! The commands on lists and streams. Only their length is followed, and their ends, as the members `first` and `last`.
//!
//! Elements are in results and never in arguments, so that writes which timed out are alike, and cheap to search.

use telltale_core::value::Value;

use super::collections::{ANY_NUMBER, flat, int, is_whole_range, map, of_type, pop_count, popped};
use super::resp::{Item, Word};
use super::steps::{Arguments, Step, distinct, found};
use crate::reporter::Fields;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    First,
    Last,
}

impl End {
    fn named(side: &Word) -> Option<End> {
        [("LEFT", End::First), ("RIGHT", End::Last)].into_iter().find(|(name, _)| side.is(name)).map(|(_, end)| end)
    }

    fn name(self) -> Value {
        if self == End::First { "first".into() } else { "last".into() }
    }

    fn other(self) -> End {
        if self == End::First { End::Last } else { End::First }
    }

    fn alone(self) -> Value {
        Value::list(vec![self.name()])
    }
}

fn saw(ends: impl IntoIterator<Item = (End, Option<Value>)>) -> Value {
    map(ends.into_iter().filter_map(|(end, element)| Some((end.name(), element?))))
}

fn element(item: &Item) -> Option<Value> {
    item.word().map(Word::digest)
}

fn adding(kind: &str, count: usize, end: End) -> Fields {
    of_type(kind).with("adds", int(count)).with("members", end.alone())
}

fn added(count: usize, element: Value) -> Fields {
    Fields::new().with("grew", int(count)).with("wrote", Value::list(vec![element]))
}

fn removing(count: usize) -> Fields {
    of_type("list").with("removes", int(count))
}

fn taken(count: usize, asked: usize, end: End, element: Option<Value>) -> Fields {
    popped(count, asked).with("saw", saw([(end, element)])).with("keeps", end.other().alone())
}

fn empty() -> Fields {
    Fields::new().with("had", int(0))
}

/// `LPUSH` and `RPUSH`, and their forms that make no list.
pub fn push(arguments: Arguments, end: End) -> Option<Vec<Step>> {
    let (key, elements) = arguments.words.split_first()?;
    let (count, outermost) = (elements.len(), elements.last()?.digest());
    Some(vec![Step::new("change", key, adding("list", count, end), move |reply| {
        Some(match usize::try_from(reply.number()?).ok()? {
            0 => (false, empty()),
            length => (true, added(count, outermost.clone()).with("had", int(length.checked_sub(count)?))),
        })
    })])
}

pub fn pop(arguments: Arguments, end: End) -> Option<Vec<Step>> {
    let (key, asked) = pop_count(arguments)?;
    Some(vec![Step::new("change", key, removing(asked), move |reply| {
        let elements = flat(reply)?;
        Some((true, taken(elements.len(), asked, end, elements.first().copied().and_then(element))))
    })])
}

/// `BLPOP` and `BRPOP`. One that times out found every list empty.
pub fn blocking_pop(arguments: Arguments, end: End) -> Option<Vec<Step>> {
    let (_, keys) = arguments.words.split_last()?;
    let step = |key: &Word| {
        let own = key.clone();
        Step::new("change", key, removing(1), move |reply| match reply.items() {
            [list, item] if *list.word()? == own => Some((true, taken(1, 1, end, element(item)))),
            [_, _] => Some((false, Fields::new())),
            _ => (*reply == Item::Null).then(|| (false, empty())),
        })
    };
    Some(distinct(keys).map(step).collect())
}

/// `LMOVE` and `BLMOVE`.
pub fn lmove(arguments: Arguments) -> Option<Vec<Step>> {
    let [_, _, from, to, ..] = arguments.words else { return None };
    transfer(arguments, End::named(from)?, End::named(to)?)
}

pub fn transfer(arguments: Arguments, from: End, to: End) -> Option<Vec<Step>> {
    let [source, target, ..] = arguments.words else { return None };
    let take = Step::new("change", source, removing(1), move |reply| match reply {
        Item::Null => Some((false, empty())),
        _ => Some((true, taken(1, 1, from, Some(element(reply)?)))),
    });
    // The target may have been empty, and then its other end is new too.
    let put = Step::new("change", target, adding("list", 1, to), |reply| match reply {
        Item::Null => Some((false, Fields::new())),
        _ => Some((true, added(1, element(reply)?).with("keeps", Value::list(Vec::new())))),
    });
    (source != target).then(|| vec![take, put])
}

pub fn ltrim(arguments: Arguments) -> Option<Vec<Step>> {
    let [key, start, stop] = arguments.words else { return None };
    let (leaves, keeps) = match (start.number()?, stop.number()?) {
        (0, stop @ 0..) => (stop.saturating_add(1), End::First.alone()),
        (start @ ..0, -1) => (start.saturating_neg(), End::Last.alone()),
        _ => (0, Value::list(Vec::new())),
    };
    let read = move |reply: &Item| reply.is_text("OK").then(|| (true, Fields::new().with("keeps", keeps.clone())));
    Some(vec![Step::new(
        "change",
        key,
        of_type("list").with("leaves", Value::Int(leaves.min(ANY_NUMBER as i64))),
        read,
    )])
}

pub fn lrange(arguments: Arguments) -> Option<Vec<Step>> {
    let [key, start, stop] = arguments.words else { return None };
    let (start, stop) = (start.number()?, stop.number()?);
    let read = move |reply: &Item| {
        let Item::List(items) = reply else { return None };
        let is_all = is_whole_range(start, stop, items.len());
        let first = items.first().filter(|_| is_all || start == 0).and_then(element);
        let last = items.last().filter(|_| is_all || stop == -1).and_then(element);
        let result = Fields::new().with("saw", saw([(End::First, first), (End::Last, last)]));
        Some((true, result.with_some("had", is_all.then(|| int(items.len())))))
    };
    (start == 0 || stop == -1).then(|| vec![Step::new("size", key, of_type("list"), read)])
}

pub fn lindex(arguments: Arguments) -> Option<Vec<Step>> {
    let [key, index] = arguments.words else { return None };
    let end = [(0, End::First), (-1, End::Last)].into_iter().find(|(at, _)| index.number() == Some(*at))?.1;
    Some(vec![Step::new("size", key, of_type("list"), move |reply| match reply {
        Item::Null => Some((true, empty())),
        _ => Some((true, Fields::new().with("saw", saw([(end, Some(element(reply)?))])))),
    })])
}

pub fn xadd(arguments: Arguments) -> Option<Vec<Step>> {
    let (key, rest) = arguments.words.split_first()?;
    let (leaves, rest) = match rest {
        [trim, rest @ ..] if trim.is("MAXLEN") || trim.is("MINID") => {
            let rest = if rest.first().is_some_and(|mode| mode.is("~") || mode.is("=")) { &rest[1..] } else { rest };
            let (threshold, rest) = rest.split_first()?;
            let rest = if rest.first().is_some_and(|option| option.is("LIMIT")) { rest.get(2..)? } else { rest };
            (Some(Value::Int(if trim.is("MAXLEN") { threshold.number()? } else { 0 })), rest)
        }
        _ => (None, rest),
    };
    // Anything but an ID is an option with which the entry may not be added.
    rest.first()?.head().first().filter(|byte| **byte == b'*' || byte.is_ascii_digit())?;
    let args = adding("stream", 1, End::Last).with_some("leaves", leaves);
    Some(vec![Step::new("change", key, args, |reply| Some((true, added(1, element(reply)?))))])
}

/// `XRANGE` and `XREVRANGE`, over the whole stream. `from` is the end at which the reply begins.
pub fn xrange(arguments: Arguments, from: End) -> Option<Vec<Step>> {
    let [key, start, stop, options @ ..] = arguments.words else { return None };
    let asked = match options {
        [] => ANY_NUMBER,
        [_, count] => count.number()?.try_into().ok().filter(|count| *count > 0)?,
        _ => return None,
    };
    let read = move |reply: &Item| {
        let Item::List(entries) = reply else { return None };
        let is_all = entries.len() < asked;
        let last = if from == End::Last { entries.first() } else { entries.last().filter(|_| is_all) };
        let result = Fields::new().with("saw", saw([(End::Last, last.and_then(id))]));
        Some((true, result.with_some("had", is_all.then(|| int(entries.len())))))
    };
    let (lowest, highest) = if from == End::First { (start, stop) } else { (stop, start) };
    (lowest.is("-") && highest.is("+")).then(|| vec![Step::new("size", key, of_type("stream"), read)])
}

/// `XINFO STREAM`. Its only error that is read is that there is no such key.
pub fn xinfo(arguments: Arguments) -> Option<Vec<Step>> {
    let [subject, key] = arguments.words else { return None };
    let read = |reply: &Item| {
        if reply.is_error() {
            return Some((true, found(false)));
        }
        let field =
            |name| reply.items().as_chunks().0.iter().find(|[own, _]| own.is_text(name)).map(|[_, value]| value);
        let result = Fields::new().with("had", Value::Int(field("length")?.number()?));
        Some((true, result.with("saw", saw([(End::Last, field("last-entry").and_then(id))]))))
    };
    subject.is("STREAM").then(|| vec![Step::new("size", key, of_type("stream"), read)])
}

fn id(entry: &Item) -> Option<Value> {
    entry.items().first().and_then(element)
}
