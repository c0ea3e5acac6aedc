//! One line of JSON to an event.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::{Event, MAX_EVENT_BYTES, Payload, Provenance, plain};
use crate::spec::Outcome;
use crate::text::shorten;
use crate::time::Time;
use crate::value::Value;

/// Thousands of sessions are remembered by name, outside the memory budget.
const MAX_NAME_BYTES: usize = 256;

/// Why a line is not taken as an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the event is larger than {MAX_EVENT_BYTES} bytes")]
    TooLarge,
    #[error("{0}")]
    Malformed(String),
    #[error("the event ends at {0}, which is in the future; check the sender's clock and its unit of time")]
    InTheFuture(Time),
}

impl Rejection {
    pub fn not_json(error: &serde_json::Error) -> Rejection {
        let cause = error.to_string().replace("at line 1 column", "at column").replace("at line", "at its line");
        Rejection::Malformed(if error.is_data() { cause } else { format!("not valid JSON: {cause}") })
    }
}

/// An event as it was sent, before the stream fills in its time and node.
#[derive(Clone, Debug)]
pub struct Decoded {
    pub event: Arc<Event>,
    /// Tells a resend from another event with the same `seq`.
    pub fingerprint: u64,
}

impl Decoded {
    /// When it ended, if it says so.
    pub fn end(&self) -> Option<Time> {
        self.event.provenance.timed.then_some(self.event.end)
    }

    pub fn is_sampled(&self) -> bool {
        self.event.provenance.sampled
    }

    /// With no times, if it has none of its own.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = self.event.to_json();
        if let Some(fields) = json.as_object_mut().filter(|_| self.end().is_none()) {
            fields.retain(|name, _| name != "start" && name != "end");
        }
        json
    }

    pub fn weight(&self) -> usize {
        self.event.weight()
    }

    /// Copies it if it is shared.
    pub fn edit(&mut self) -> &mut Event {
        Arc::make_mut(&mut self.event)
    }
}

/// A line's fields, before they are checked.
#[derive(Default, Deserialize)]
pub(super) struct Fields<'a> {
    pub op: Option<Value>,
    #[serde(default, deserialize_with = "keeping_null")]
    pub args: Option<Payload>,
    #[serde(default, deserialize_with = "keeping_null")]
    pub result: Option<Payload>,
    pub outcome: Option<Value>,
    #[serde(borrow)]
    pub start: Option<Stamp<'a>>,
    #[serde(borrow)]
    pub end: Option<Stamp<'a>>,
    #[serde(borrow)]
    pub time: Option<Stamp<'a>>,
    pub session: Option<Value>,
    pub node: Option<Value>,
    pub id: Option<Value>,
    pub seq: Option<Value>,
    pub traceparent: Option<Value>,
}

/// A time as it is written, since a double would round it.
#[derive(Clone, Copy)]
pub(super) struct Stamp<'a> {
    pub text: &'a str,
    /// If it is known to be this whole number.
    pub whole: Option<u64>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Stamp<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Stamp<'a>, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Stamp { text: raw.get(), whole: None })
    }
}

fn keeping_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Payload>, D::Error> {
    Value::deserialize(deserializer).map(|value| Some(value.into()))
}

pub fn decode(line: &[u8]) -> Result<Decoded, Rejection> {
    let event = match str::from_utf8(line) {
        Ok(text) => decode_text(text.into())?,
        // What is not UTF-8 may be in a field that is passed over.
        Err(_) => parse(line)?.into_event(None)?,
    };
    let fingerprint = event.seq.map_or(0, |_| FixedState::default().hash_one(line));
    Ok(Decoded { event, fingerprint })
}

pub(super) fn decode_text(line: Arc<str>) -> Result<Arc<Event>, Rejection> {
    let mut fields = Fields::default();
    if plain::scan(&line, &mut fields).is_none() {
        fields = parse(line.as_bytes())?;
    }
    fields.into_event(Some(line.clone()))
}

fn parse(line: &[u8]) -> Result<Fields<'_>, Rejection> {
    if line.starts_with(b"\xFF\xFE") || line.starts_with(b"\xFE\xFF") {
        return Err(Rejection::Malformed("this is UTF-16; save the events as UTF-8".into()));
    }
    if !line.starts_with(b"{") {
        return Err(Rejection::Malformed("not a JSON object".into()));
    }
    serde_json::from_slice(line).map_err(|error| Rejection::not_json(&error))
}

impl Fields<'_> {
    #[inline(always)]
    fn into_event(self, line: Option<Arc<str>>) -> Result<Arc<Event>, Rejection> {
        let (start, end, time) = (time("start", self.start)?, time("end", self.end)?, time("time", self.time)?);
        let (start, end) = (start.or(time).or(end), end.or(time).or(start));
        if end < start {
            return Err(Rejection::Malformed("`end` is before `start`".into()));
        }
        let op = match self.op {
            Some(Value::String(op)) if !op.is_empty() => op,
            Some(other) => return Err(wrong("op", "the operation's name", &other)),
            None => return Err(Rejection::Malformed("`op` is missing".into())),
        };
        Ok(Arc::new(Event {
            op,
            outcome: self.outcome.map_or(Ok(Outcome::Ok), outcome)?,
            start: start.unwrap_or_default(),
            end: end.unwrap_or_default(),
            session: name("session", self.session)?.unwrap_or_default(),
            node: name("node", self.node)?.unwrap_or_default(),
            seq: self.seq.map(seq).transpose()?,
            traceparent: name("traceparent", self.traceparent)?,
            id: self.id.unwrap_or(Value::Null),
            args: self.args.unwrap_or_default(),
            args_lost: false,
            result: self.result.unwrap_or_default(),
            provenance: Provenance { timed: end.is_some(), ..Provenance::default() },
            line,
        }))
    }
}

fn wrong(field: &str, wanted: &str, found: &dyn std::fmt::Display) -> Rejection {
    Rejection::Malformed(format!("`{field}` must be {wanted}, not {}", shorten(found.to_string(), 60)))
}

#[inline(always)]
fn time(field: &str, stamp: Option<Stamp>) -> Result<Option<Time>, Rejection> {
    stamp
        .map(|stamp| stamp.whole.and_then(Time::from_unix).map_or_else(|| written_time(field, stamp.text), Ok))
        .transpose()
}

fn written_time(field: &str, json: &str) -> Result<Time, Rejection> {
    let unquoted = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten();
    Time::parse(unquoted.as_deref().unwrap_or(json))
        .ok_or_else(|| wrong(field, "RFC 3339 with a time zone, or a Unix time", &json))
}

fn outcome(value: Value) -> Result<Outcome, Rejection> {
    let named =
        |outcome: &Outcome| matches!(&value, Value::String(text) if text.eq_ignore_ascii_case(outcome.as_str()));
    Outcome::ALL.into_iter().find(named).ok_or_else(|| wrong("outcome", "ok, fail, unknown or started", &value))
}

/// Thread and connection ids are often numbers, so those are taken as their digits.
#[inline(always)]
fn name(field: &str, value: Option<Value>) -> Result<Option<SmolStr>, Rejection> {
    match value {
        None => Ok(None),
        Some(Value::String(text)) if text.len() > MAX_NAME_BYTES => {
            Err(Rejection::Malformed(format!("`{field}` is longer than {MAX_NAME_BYTES} bytes")))
        }
        Some(Value::String(text)) => Ok(Some(text)),
        Some(number @ (Value::Int(_) | Value::Uint(_))) => Ok(Some(number.to_text().into())),
        // Not its value, which may be one to redact.
        Some(other) => Err(wrong(field, "a string", &format!("a {}", other.type_name()))),
    }
}

fn seq(value: Value) -> Result<u64, Rejection> {
    value.as_whole().and_then(|n| n.try_into().ok()).ok_or_else(|| wrong("seq", "a whole number, 0 or more", &value))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Lines that are plain, or nearly so, or nearly JSON.
    fn random_line(rng: &mut StdRng) -> String {
        const NAMES: &str = "op args result outcome start end time session node id seq traceparent other";
        const SCALARS: &str = r#""a" "" "started" "é" "a\"b" "\u0041" "a_text_too_long_to_be_kept_inline" "2023-11-14T22:13:20Z"
            true false null 0 -0 7 -7 007 1.5 -0.25 1. .5 1e3 12345678 1700000000 1700000000.05 1700000000050000
            1700000000050000000 9223372036854775807 9223372036854775808 -9223372036854775809 18446744073709551616 [1]"#;
        let pick = |rng: &mut StdRng, words: &'static str| words.split_whitespace().choose(rng).unwrap();
        let space = *["", " "].choose(rng).unwrap();
        let object = |members: Vec<(&str, String)>| {
            let members: Vec<_> = members.iter().map(|(name, value)| format!("\"{name}\":{space}{value}")).collect();
            format!("{{{}}}", members.join(&format!(",{space}")))
        };
        let mut fields = vec![("op", "\"get\"".to_owned())];
        for _ in 0..rng.random_range(0..4) {
            let name = pick(rng, NAMES);
            let members = (0..rng.random_range(0..8)).map(|_| (pick(rng, "k v é"), pick(rng, SCALARS).to_owned()));
            let value = object(members.collect());
            fields.push((name, if matches!(name, "args" | "result") { value } else { pick(rng, SCALARS).into() }));
        }
        fields.shuffle(rng);
        let mut line: Vec<char> = object(fields).chars().collect();
        let at = rng.random_range(0..line.len());
        match rng.random_range(0..8) {
            0 => _ = line.remove(at),
            1 => line.insert(at, "{}\",: \t\0\\-.0/9:e".chars().choose(rng).unwrap()),
            _ => {}
        }
        line.into_iter().collect()
    }

    #[test]
    fn the_scanner_and_the_parser_agree() {
        let (mut rng, mut scanned) = (StdRng::seed_from_u64(1), 0);
        let shown = |event: Arc<Event>| {
            let members = ["k", "v", "é"].map(|name| [&event.args, &event.result].map(|of| of.member(&name.into())));
            format!("{} {members:?} {:?}", event.to_json(), event.provenance)
        };
        for _ in 0..30_000 {
            let line: Arc<str> = random_line(&mut rng).into();
            scanned += usize::from(plain::scan(&line, &mut Fields::default()).is_some());
            if let Ok(event) = decode_text(line.clone()) {
                let relayed = decode(event.to_line().unwrap().get().as_bytes()).unwrap();
                assert_eq!(relayed.event.to_json(), event.to_json(), "{line}");
            }
            let parsed = parse(line.as_bytes()).and_then(|fields| fields.into_event(None));
            assert_eq!(decode_text(line.clone()).map(shown), parsed.map(shown), "{line}");
        }
        assert!((10_000..25_000).contains(&scanned), "{scanned} lines were plain");
    }

    #[test]
    fn a_rejection_names_its_cause() {
        let deep = format!(r#"{{"op":"a","args":{}}}"#, "[".repeat(5000));
        for (line, cause) in [
            ("hello", "not a JSON object"),
            (r#"[{"op":"a"}]"#, "not a JSON object"),
            (r#"{"op":"a""#, "not valid JSON"),
            (r#"{"args":{}}"#, "`op` is missing"),
            (r#"{"op":7}"#, "`op` must be"),
            (r#"{"op":"a","outcome":"maybe"}"#, "ok, fail, unknown or started"),
            (r#"{"op":"a","time":"noon"}"#, "`time` must be"),
            (r#"{"op":"a","start":2,"end":1}"#, "`end` is before `start`"),
            (r#"{"op":"a","seq":-1}"#, "`seq` must be"),
            (r#"{"op":"a","session":[]}"#, "`session` must be"),
            (&deep, "recursion limit"),
            (&format!(r#"{{"op":"a","session":"{}"}}"#, "s".repeat(257)), "`session` is longer"),
            (&format!(r#"{{"op":"a","args":[{}0]}}"#, r#"{"a":0},"#.repeat(100_000)), "too many values"),
        ] {
            let rejection = decode(line.as_bytes()).unwrap_err().to_string();
            assert!(rejection.contains(cause), "{line}: {rejection}");
        }
    }

    #[test]
    fn one_time_stands_for_both() {
        for field in ["start", "end", "time"] {
            let event = decode(format!(r#"{{"op":"a","{field}":2}}"#).as_bytes()).unwrap().event;
            assert_eq!((event.start, event.end), (Time(2_000_000_000), Time(2_000_000_000)));
        }
    }

    #[test]
    fn an_event_survives_being_shown_as_evidence() {
        let line = r#"{"op":"a","args":[18446744073709551615],"result":null,"outcome":"FAIL","session":7,"time":1.5}"#;
        let shown = decode(line.as_bytes()).unwrap().event.to_json();
        assert_eq!((&shown["session"], &shown["args"][0]), (&"7".into(), &u64::MAX.into()));
        assert_eq!(decode(shown.to_string().as_bytes()).unwrap().event.to_json(), shown);
    }
}
