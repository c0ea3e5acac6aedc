//! What a command does to each key, in the operations of `bundles/redis/bundle.yaml`.

use std::collections::HashSet;
use std::fmt::Write;

use telltale_core::time::Time;
use telltale_core::value::Value;

use super::resp::{Item, Word};
use crate::reporter::Fields;

/// Whether the step took effect, and what it showed of the key. Nothing, if the reply is not of the expected type.
pub type Reading = Option<(bool, Fields)>;

pub const TRUE: Value = Value::Bool(true);

pub struct Step {
    pub op: &'static str,
    pub key: Value,
    pub args: Fields,
    /// Reads a reply that is no error, or that says there is no such key.
    pub read: Box<dyn Fn(&Item) -> Reading>,
    /// An error may come after some of its effect, as from a script.
    pub may_be_half_done: bool,
}

/// A command's arguments, and when it was sent.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub words: &'a [Word],
    pub now: Time,
}

impl Step {
    pub fn new(op: &'static str, key: &Word, args: Fields, read: impl Fn(&Item) -> Reading + 'static) -> Step {
        Step { op, key: key_text(key), args, read: Box::new(read), may_be_half_done: false }
    }

    /// A write that is not modelled.
    pub fn change(key: Value) -> Step {
        Step { op: "change", key, args: Fields::new(), read: Box::new(done), may_be_half_done: true }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.op, "get" | "exists" | "size" | "members")
    }
}

/// Different keys give different texts, and a prefix stays one.
pub fn key_text(key: &Word) -> Value {
    if let Some(plain) = str::from_utf8(key.head()).ok().filter(|text| !key.is_long() && !text.contains('\\')) {
        return plain.into();
    }
    let mut text = String::new();
    for chunk in key.head().utf8_chunks() {
        text += &chunk.valid().replace('\\', "\\\\");
        chunk.invalid().iter().for_each(|byte| write!(text, "\\x{byte:02x}").unwrap_or_default());
    }
    if key.is_long() {
        text = format!("{text}\\#{}", key.digest().to_text());
    }
    text.as_str().into()
}

/// Each key once, in the order of their first mentions.
pub fn distinct<'a>(keys: impl IntoIterator<Item = &'a Word>) -> impl Iterator<Item = &'a Word> {
    let mut seen = HashSet::with_hasher(foldhash::fast::RandomState::default());
    keys.into_iter().filter(move |key| seen.insert(*key))
}

/// Reads a reply that tells nothing.
pub fn done(_: &Item) -> Reading {
    Some((true, Fields::new()))
}

pub fn found(is_found: bool) -> Fields {
    Fields::new().with("found", Value::Bool(is_found))
}

/// A reply that is a string's value, or null.
pub fn value(reply: &Item) -> Option<Fields> {
    match reply {
        Item::Null => Some(Fields::new().with("value", Value::Null)),
        Item::Text(word) => Some(Fields::new().with("value", word.digest())),
        _ => None,
    }
}

/// A reply that says whether something was done.
pub fn is_done(reply: &Item) -> Option<bool> {
    match reply {
        Item::Null | Item::Int(0) => Some(false),
        Item::Int(1) => Some(true),
        _ => reply.is_text("OK").then_some(true),
    }
}
