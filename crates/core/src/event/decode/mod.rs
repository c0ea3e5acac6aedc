//! One line of JSON to an event, in one pass.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use jiter::{Jiter, Peek};

use super::builder::{self, Decoded, EventBuilder};
use super::projection::{PathTree, Projection};
use super::slots::{self, Shape, Slots, SlottedObject};
use super::{Event, EventField, Malformed, Payload, Rejection};
use crate::time::Time;
use crate::value::{Value, ValueBudget};

/// Decodes all of the event.
pub fn decode(line: &[u8]) -> Result<Decoded, Rejection> {
    decode_with(line, Projection::everything())
}

/// Decodes only what `projection` names of `args` and `result`. The rest is decoded later, if anything asks for it.
pub fn decode_with(line: &[u8], projection: &Projection) -> Result<Decoded, Rejection> {
    if line.starts_with(b"\xFF\xFE") || line.starts_with(b"\xFE\xFF") {
        return Err(Malformed::Utf16.into());
    }
    if !line.starts_with(b"{") {
        return Err(Malformed::NotAnObject.into());
    }
    let event = decode_shared(line.into(), projection)?;
    let fingerprint = event.seq.map_or(0, |_| FixedState::default().hash_one(line));
    Ok(Decoded { event, fingerprint })
}

/// A member of the line's object.
#[derive(Clone, Copy)]
enum Member {
    Field(EventField),
    /// Stands for both `start` and `end`.
    Time,
    Pipelined,
    Other,
}

impl Member {
    #[inline(always)]
    fn named(name: &str) -> Member {
        let other = || match name {
            "time" => Member::Time,
            "pipelined" => Member::Pipelined,
            _ => Member::Other,
        };
        EventField::named(name).map_or_else(other, Member::Field)
    }
}

pub(super) fn decode_shared(line: Arc<[u8]>, projection: &Projection) -> Result<Arc<Event>, Rejection> {
    let json = &mut Jiter::new(&line);
    let budget = &mut ValueBudget::default();
    let mut event = EventBuilder::default();
    let mut time = None;
    let mut seen = 0_u16;
    let mut next = json.next_object()?.map(Member::named);
    while let Some(member) = next {
        match member {
            Member::Pipelined if json.peek()? == Peek::True => event.pipelined = json.next_bool()?,
            Member::Pipelined | Member::Other => json.next_skip()?,
            Member::Time => time = read_time("time", json, budget)?,
            Member::Field(field) if seen & 1 << field as u16 != 0 => {
                return Err(Malformed::RepeatedField(field.name()).into());
            }
            Member::Field(field) => {
                seen |= 1 << field as u16;
                match field {
                    EventField::Args => read_payload(&mut event.args, field, &line, &projection.args, json, budget)?,
                    EventField::Result => {
                        read_payload(&mut event.result, field, &line, &projection.result, json, budget)?
                    }
                    EventField::Start => event.start = read_time("start", json, budget)?,
                    EventField::End => event.end = read_time("end", json, budget)?,
                    EventField::Op | EventField::Session | EventField::Node if json.peek()? == Peek::String => {
                        event.set_name(field, json.known_str()?)?
                    }
                    _ => event.set(field, Value::read(json, budget)?)?,
                }
            }
        }
        next = json.next_key()?.map(Member::named);
    }
    json.finish()?;
    if let Some(time) = time {
        event.default_times(time);
    }
    event.finish(Some(line))
}

/// Fills in `payload`, which is empty. It is large, so it is not returned.
#[inline(always)]
fn read_payload(
    payload: &mut Payload,
    field: EventField,
    line: &Arc<[u8]>,
    paths: &Arc<PathTree>,
    json: &mut Jiter,
    budget: &mut ValueBudget,
) -> Result<(), Rejection> {
    if paths.is_whole || json.peek()? != Peek::Object {
        *payload = Value::read(json, budget)?.into();
        return Ok(());
    }
    let start = json.current_index();
    let mut slots = Slots::new();
    match slots::fill(&mut slots, 0, paths, json, budget)? {
        Shape::Ordinary => {}
        Shape::Empty => return Ok(()),
        Shape::Marked => {
            *payload = slots::read_again(json, start, budget)?.into();
            return Ok(());
        }
    }
    // Strings that were skipped have not been checked.
    let text = json.slice_to_current(start);
    if !text.is_ascii() && str::from_utf8(text).is_err() {
        return Err(Malformed::NotUtf8(field.name()).into());
    }
    let range = start as u32..u32::try_from(json.current_index()).map_err(|_| Rejection::TooLarge)?;
    let slots_weight = slots::weight(&slots);
    *payload = Payload::Slotted(SlottedObject { line: line.clone(), range, paths: paths.clone(), slots, slots_weight });
    Ok(())
}

#[inline(always)]
fn read_time(field: &'static str, json: &mut Jiter, budget: &mut ValueBudget) -> Result<Option<Time>, Rejection> {
    let start = json.current_index();
    match Value::read(json, budget)? {
        Value::Int(whole @ 0..) if let Some(time) = Time::from_unix(whole.unsigned_abs()) => Ok(Some(time)),
        Value::Null => Ok(None),
        // The digits are read again, since a double rounds microseconds away.
        Value::Double(_) => {
            let digits = String::from_utf8_lossy(json.slice_to_current(start).trim_ascii());
            Time::parse(&digits).map(Some).ok_or_else(|| builder::wrong_time(field, &digits))
        }
        other => builder::time(field, &other).map(Some),
    }
}

#[cfg(test)]
mod tests;
