//! What can be read of a line that is not one whole JSON object. That is only used to tell whether a source has lost
//! a record.

use jiter::Jiter;
use telltale_core::event::{Malformed, Rejection};
use telltale_core::value::{JsonError, Map, Value, ValueBudget};

const MAX_OBJECTS: usize = 64;
/// Each broken object may be read to the end of the line.
const MAX_BROKEN: usize = 8;

#[derive(Debug)]
pub struct Damage {
    pub cause: Rejection,
    /// The members that a broken one lacks are in doubt, if it begins the line.
    pub objects: Vec<Value>,
}

impl Damage {
    /// `error` is what the whole line gave as JSON, unless it is a value of another kind.
    pub fn of(line: &[u8], error: Option<JsonError>) -> Damage {
        let cause = error.filter(|_| begins_object(line)).map_or(Malformed::TextAroundObject, Malformed::Json).into();
        let line = String::from_utf8_lossy(line);
        let line = line.as_bytes();
        let budget = &mut ValueBudget::default();
        let mut objects = Vec::new();
        let mut broken = 0;
        let mut from = 0;
        while let Some(start) = find_object(&line[from..]).map(|offset| from + offset) {
            if objects.len() == MAX_OBJECTS || broken == MAX_BROKEN {
                objects.push(with_any_other_members(Vec::new()));
                break;
            }
            let json = &mut Jiter::new(&line[start..]).with_allow_inf_nan();
            let mut members = Vec::new();
            let is_whole = read_members(json, budget, &mut members).is_ok();
            broken += usize::from(!is_whole);
            from = start + if is_whole { json.current_index() } else { 1 };
            // Plain text often quotes the start of some object, which is no sign of a lost record.
            let is_cut_record = !is_whole && start == 0;
            objects.push(if is_cut_record { with_any_other_members(members) } else { Map::from_iter(members).into() });
        }
        Damage { cause, objects }
    }
}

/// Whether `line` begins as an object does, unlike `{braces} in text`.
pub fn begins_object(line: &[u8]) -> bool {
    line.strip_prefix(b"{").is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]))
}

/// Where the first object begins that is not empty.
pub fn find_object(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'{', text).find(|at| text[at + 1..].trim_ascii_start().starts_with(b"\"") || text == b"{")
}

fn read_members(
    json: &mut Jiter,
    budget: &mut ValueBudget,
    members: &mut Vec<(Value, Value)>,
) -> Result<(), JsonError> {
    let mut next = json.next_object()?.map(Value::from);
    while let Some(name) = next {
        budget.add_values(2)?;
        let value = Value::read(json, budget)?;
        // A number may have been cut short, unless something follows it.
        let is_complete = !value.is_number();
        let following = json.next_key().map(|name| name.map(Value::from));
        if is_complete || following.is_ok() {
            members.push((name, value));
        }
        next = following?;
    }
    Ok(())
}

fn with_any_other_members(members: Vec<(Value, Value)>) -> Value {
    let mut map = Map::with_unlisted_entries();
    for (name, value) in members {
        map.insert(name, value);
    }
    map.into()
}
