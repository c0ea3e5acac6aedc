//! What the commands on hashes, sets, sorted sets, lists and streams have in common.

use telltale_core::value::{Map, Value};

use super::resp::{Item, Word};
use super::steps::{Arguments, Step};
use crate::reporter::Fields;

/// Of a command or a reply with more members, only their number is reported.
pub const MAX_MEMBERS: usize = 64;
/// As the most that a command `removes`, it stands for any number.
pub const ANY_NUMBER: usize = u32::MAX as usize;

pub fn of_type(kind: &str) -> Fields {
    Fields::new().with("type", kind)
}

pub fn int(count: usize) -> Value {
    Value::Int(count as i64)
}

pub fn map(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
    let mut map = Map::default();
    for (member, value) in entries {
        map.insert(member, value);
    }
    map.into()
}

/// `HLEN`, `LLEN` and the like.
pub fn length(arguments: Arguments, kind: &str) -> Option<Vec<Step>> {
    let [key] = arguments.words else { return None };
    let read = |reply: &Item| Some((true, Fields::new().with("had", Value::Int(reply.number()?))));
    Some(vec![Step::new("size", key, of_type(kind), read)])
}

/// A command that removes elements which it does not name, and says how many.
pub fn remove_some(arguments: Arguments, kind: &str) -> Option<Vec<Step>> {
    let read = |reply: &Item| Some((true, Fields::new().with("grew", Value::Int(reply.number()?.checked_neg()?))));
    Some(vec![Step::new("change", arguments.words.first()?, of_type(kind).with("removes", int(ANY_NUMBER)), read)])
}

/// The key of a pop, and how many elements it asks for.
pub fn pop_count(arguments: Arguments<'_>) -> Option<(&Word, usize)> {
    match arguments.words {
        [key] => Some((key, 1)),
        [key, count] => Some((key, count.number()?.try_into().ok().filter(|count| (1..=ANY_NUMBER).contains(count))?)),
        _ => None,
    }
}

/// A pop that got less than it asked for has shown the size.
pub fn popped(got: usize, asked: usize) -> Fields {
    Fields::new().with("grew", Value::Int(-(got as i64))).with_some("had", (got < asked).then(|| int(got)))
}

/// Whether the `got` elements from index `start` to `stop` are all that there are.
pub fn is_whole_range(start: i64, stop: i64, got: usize) -> bool {
    match (start, stop) {
        (0, -1) => true,
        (0, 0..) => got as i64 <= stop,
        (..0, -1) => (got as u64) < start.unsigned_abs(),
        _ => false,
    }
}

/// The strings of a reply, whether it is null, one string, a list of them, or a list of pairs.
pub fn flat(reply: &Item) -> Option<Vec<&Item>> {
    fn inner(item: &Item) -> &[Item] {
        if let Item::List(items) = item { items } else { std::slice::from_ref(item) }
    }
    let items: Vec<&Item> = inner(reply).iter().flat_map(inner).collect();
    match reply {
        Item::Null => Some(Vec::new()),
        _ => items.iter().all(|item| item.word().is_some()).then_some(items),
    }
}
