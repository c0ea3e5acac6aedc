//! The commands on hashes, sets and sorted sets. Each gives nothing for a form that is not modelled.

use hashlink::LinkedHashMap;
use telltale_core::value::Value;

use super::collections::{MAX_MEMBERS, flat, int, is_whole_range, map, of_type, pop_count, popped};
use super::counters::number_digest;
use super::resp::{Item, Word};
use super::steps::{Arguments, Step, TRUE, is_done};
use crate::digest::digest;
use crate::reporter::Fields;

/// What a command or a reply has for each member, beside its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Shows {
    Presence,
    Value,
    Score,
}

impl Shows {
    fn of_word(self, word: &Word) -> Option<Value> {
        Some(match self {
            Shows::Presence => present(),
            Shows::Value => word.digest(),
            // Redis respells a score. Adding zero takes the sign off -0.
            Shows::Score => digest(&(str::from_utf8(word.head()).ok()?.parse::<f64>().ok()? + 0.0).to_be_bytes()),
        })
    }

    fn of_reply(self, reply: &Item) -> Option<Value> {
        match (self, reply) {
            (_, Item::Null) | (Shows::Presence, Item::Int(0)) => Some(Value::Null),
            (Shows::Presence, Item::Int(1)) => Some(present()),
            (Shows::Presence, _) => None,
            _ => self.of_word(reply.word()?),
        }
    }

    fn width(self) -> usize {
        if self == Shows::Presence { 1 } else { 2 }
    }
}

/// Stands for the value of a member that is only known to be there.
fn present() -> Value {
    "".into()
}

/// `HSET` and `HMSET`.
pub fn hset(arguments: Arguments) -> Option<Vec<Step>> {
    let (key, rest) = arguments.words.split_first()?;
    let fields = rest.as_chunks().0.iter().map(|[field, value]| Some((field.digest(), value.digest())));
    Some(vec![write("hash", key, true, fields)])
}

pub fn sadd(arguments: Arguments) -> Option<Vec<Step>> {
    let (key, members) = arguments.words.split_first()?;
    Some(vec![write("set", key, true, members.iter().map(|member| Some((member.digest(), present()))))])
}

/// With a condition, the reply does not show which members were written.
pub fn zadd(arguments: Arguments) -> Option<Vec<Step>> {
    let (key, rest) = arguments.words.split_first()?;
    let conditions = rest.iter().take_while(|word| ["NX", "XX", "GT", "LT"].iter().any(|it| word.is(it))).count();
    let pairs = rest[conditions..].as_chunks().0;
    pairs.first().and_then(|[score, _]| Shows::Score.of_word(score))?;
    let member = |[score, member]: &[Word; 2]| Some((member.digest(), Shows::Score.of_word(score)?));
    Some(vec![write("zset", key, true, pairs.iter().map(|pair| member(pair).filter(|_| conditions == 0)))])
}

/// `HDEL`, `SREM` and `ZREM`.
pub fn remove(arguments: Arguments, kind: &str) -> Option<Vec<Step>> {
    let (key, members) = arguments.words.split_first()?;
    Some(vec![write(kind, key, false, members.iter().map(|member| Some((member.digest(), Value::Null))))])
}

/// The reply counts the members that were added or removed. That tells of each only if it is none or all.
fn write(kind: &str, key: &Word, adds: bool, members: impl ExactSizeIterator<Item = Option<(Value, Value)>>) -> Step {
    let args = of_type(kind).with(if adds { "adds" } else { "removes" }, int(members.len()));
    let members = Some(members).filter(|members| members.len() <= MAX_MEMBERS);
    let members: Option<Vec<_>> = members.and_then(|members| members.collect());
    // The last value for a member wins.
    let mut distinct = LinkedHashMap::new();
    for (member, value) in members.into_iter().flatten() {
        distinct.replace(member, value);
    }
    let (names, values): (Vec<Value>, Vec<Value>) = distinct.into_iter().unzip();
    let is_named = !names.is_empty();
    let args = args.with_some("members", is_named.then(|| Value::list(names.clone())));
    let wrote = Fields::new().with_some("wrote", is_named.then(|| Value::list(values)));
    Step::new("change", key, args, move |reply| {
        if reply.is_text("OK") {
            return Some((true, wrote.clone()));
        }
        let count = reply.number().filter(|count| *count >= 0)?;
        let before = if (count == 0) == adds { present() } else { Value::Null };
        let tells = is_named && (count == 0 || count == names.len() as i64);
        let saw = tells.then(|| map(names.iter().map(|name| (name.clone(), before.clone()))));
        Some((true, wrote.clone().with("grew", Value::Int(if adds { count } else { -count })).with_some("saw", saw)))
    })
}

/// A command that may add one member.
fn write_one(kind: &str, member: &Value) -> Fields {
    of_type(kind).with("adds", int(1)).with("members", Value::list(vec![member.clone()]))
}

fn wrote(value: Value) -> Fields {
    Fields::new().with("wrote", Value::list(vec![value]))
}

pub fn hsetnx(arguments: Arguments) -> Option<Vec<Step>> {
    let [key, field, value] = arguments.words else { return None };
    let (field, value) = (field.digest(), value.digest());
    Some(vec![Step::new("change", key, write_one("hash", &field), move |reply| {
        Some(match is_done(reply)? {
            true => (true, wrote(value.clone()).with("grew", int(1)).with("saw", map([(field.clone(), Value::Null)]))),
            false => (false, Fields::new().with("saw", map([(field.clone(), present())]))),
        })
    })])
}

/// A field that was missing cannot be told from one that was 0.
pub fn hincrby(arguments: Arguments) -> Option<Vec<Step>> {
    let [key, field, by] = arguments.words else { return None };
    let (field, by) = (field.digest(), by.number()?);
    Some(vec![Step::new("change", key, write_one("hash", &field).with("increments", TRUE), move |reply| {
        let now = reply.number()?;
        let (result, before) = match now.checked_sub(by)? {
            0 => (wrote(number_digest(now)).with("orZero", number_digest(0)), Value::Null),
            was => (wrote(number_digest(now)).with("grew", int(0)), number_digest(was)),
        };
        Some((true, result.with("saw", map([(field.clone(), before)]))))
    })])
}

/// `HINCRBYFLOAT` and `ZINCRBY`. The reply is the new value, but the arithmetic is not checked.
pub fn add_float(arguments: Arguments, kind: &str, shows: Shows) -> Option<Vec<Step>> {
    let [key, second, third] = arguments.words else { return None };
    let member = if shows == Shows::Score { third } else { second };
    let args = write_one(kind, &member.digest()).with("increments", TRUE);
    Some(vec![Step::new("change", key, args, move |reply| Some((true, wrote(shows.of_word(reply.word()?)?))))])
}

/// `SPOP`, `ZPOPMIN` and `ZPOPMAX`.
pub fn pop(arguments: Arguments, kind: &str, shows: Shows) -> Option<Vec<Step>> {
    let (key, asked) = pop_count(arguments)?;
    Some(vec![Step::new("change", key, of_type(kind).with("removes", int(asked)), move |reply| {
        let (count, saw) = listed(reply, shows)?;
        Some((true, popped(count, asked).with_some("saw", saw)))
    })])
}

/// `HGET`, `SMISMEMBER` and the like.
pub fn look_up(arguments: Arguments, kind: &str, shows: Shows) -> Option<Vec<Step>> {
    let (key, members) = arguments.words.split_first().filter(|(_, members)| members.len() <= MAX_MEMBERS)?;
    let names: Vec<Value> = members.iter().map(Word::digest).collect();
    Some(vec![Step::new("members", key, of_type(kind), move |reply| {
        let replies = if let Item::List(items) = reply { &items[..] } else { std::slice::from_ref(reply) };
        let values: Vec<Value> = replies.iter().map(|reply| shows.of_reply(reply)).collect::<Option<_>>()?;
        let is_paired = values.len() == names.len();
        is_paired.then(|| (true, Fields::new().with("saw", map(names.iter().cloned().zip(values)))))
    })])
}

/// `HGETALL`, `HKEYS` and `SMEMBERS`.
pub fn list_all(arguments: Arguments, kind: &str, shows: Shows) -> Option<Vec<Step>> {
    let [key] = arguments.words else { return None };
    Some(vec![list(kind, key, shows, 0, -1)])
}

/// `ZRANGE` and `ZREVRANGE`, by rank.
pub fn zrange(arguments: Arguments) -> Option<Vec<Step>> {
    let [key, start, stop, options @ ..] = arguments.words else { return None };
    let shows = if options.iter().any(|option| option.is("WITHSCORES")) { Shows::Score } else { Shows::Presence };
    let is_by_rank = options.iter().all(|option| option.is("WITHSCORES") || option.is("REV"));
    is_by_rank.then_some(vec![list("zset", key, shows, start.number()?, stop.number()?)])
}

fn list(kind: &str, key: &Word, shows: Shows, start: i64, stop: i64) -> Step {
    Step::new("size", key, of_type(kind), move |reply| {
        let (count, saw) = listed(reply, shows).filter(|_| matches!(reply, Item::List(_)))?;
        let is_all = is_whole_range(start, stop, count);
        let result = Fields::new().with_some("whole", (is_all && saw.is_some()).then_some(TRUE));
        Some((true, result.with_some("had", is_all.then(|| int(count))).with_some("saw", saw)))
    })
}

/// How many members a reply has, and they themselves unless they are too many.
fn listed(reply: &Item, shows: Shows) -> Option<(usize, Option<Value>)> {
    let items = flat(reply).filter(|items| items.len().is_multiple_of(shows.width()))?;
    let members = items.chunks(shows.width());
    let count = members.len();
    if count > MAX_MEMBERS {
        return Some((count, None));
    }
    let entry = |member: &[&Item]| Some((member.first()?.word()?.digest(), shows.of_word(member.last()?.word()?)?));
    Some((count, Some(map(members.map(entry).collect::<Option<Vec<_>>>()?))))
}
