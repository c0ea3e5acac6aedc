//! Which key an expression names. Scopes are not followed, so a variable counts only if all of its name agree.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::tokens::{Token, Tokens};

const MAX_PARTS: usize = 4;
const MAX_LITERAL_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// One of `KEYS`.
    Declared,
    /// These parts, joined.
    Whole(Vec<Part>),
    /// Any key that begins with these parts.
    Prefix(Vec<Part>),
}

pub const ANY_KEY: Key = Key::Prefix(Vec::new());

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Literal(Vec<u8>),
    /// `KEYS[n]` and `ARGV[n]`, counted from 0.
    Key(usize),
    Argument(usize),
}

/// What a variable is given.
enum Binding {
    Local(Range<usize>),
    /// Each of `KEYS`, in a loop.
    EachKey,
    Other,
}

pub struct Variables<'a> {
    tokens: &'a Tokens<'a>,
    keys: HashMap<&'a [u8], Key>,
    /// Whether the script leaves `KEYS`, and `ARGV`, as they were given.
    has_keys: bool,
    has_arguments: bool,
}

impl<'a> Variables<'a> {
    pub fn of(tokens: &'a Tokens<'a>) -> Variables<'a> {
        let bindings = bindings(tokens);
        let mut counts: HashMap<&[u8], usize> = HashMap::default();
        for name in bindings.iter().filter_map(|(at, _)| tokens.variable(*at)) {
            *counts.entry(name).or_default() += 1;
        }
        let hides_builtins = bindings.iter().any(|(at, _)| tokens.is(*at, "unpack ipairs pairs"));
        let is_intact = |table: &str| {
            let mut uses = (0..tokens.all.len()).filter(|at| tokens.variable(*at) == Some(table.as_bytes()));
            !hides_builtins && !counts.contains_key(table.as_bytes()) && uses.all(|at| only_reads(tokens, at))
        };
        let (has_keys, has_arguments) = (is_intact("KEYS"), is_intact("ARGV"));
        let mut variables = Variables { tokens, keys: HashMap::default(), has_keys, has_arguments };
        // Only a variable that is bound once can be a part of another.
        let mut repeated: HashMap<&[u8], Key> = HashMap::default();
        let mut disputed = HashSet::default();
        for (at, binding) in bindings {
            let Some(name) = tokens.variable(at) else { continue };
            let key = match binding {
                Binding::Local(value) => variables.key(value),
                Binding::EachKey if has_keys => Key::Declared,
                _ => ANY_KEY,
            };
            let known = if counts.get(name) == Some(&1) { &mut variables.keys } else { &mut repeated };
            if *known.entry(name).or_insert_with(|| key.clone()) != key {
                disputed.insert(name);
            }
        }
        variables.keys.extend(repeated.into_iter().filter(|(name, _)| !disputed.contains(name)));
        variables
    }

    pub fn key(&self, expression: Range<usize>) -> Key {
        if self.tokens.outermost(expression.clone()).any(|at| self.tokens.is(at, "and or")) {
            return ANY_KEY;
        }
        let operands = self.tokens.split(expression, "..");
        let mut parts = Vec::new();
        for operand in &operands {
            match self.operand(operand.clone()) {
                key if operands.len() == 1 => return key,
                Key::Whole(more) if parts.len() + more.len() <= MAX_PARTS => parts.extend(more),
                Key::Whole(more) | Key::Prefix(more) => {
                    return Key::Prefix(parts.into_iter().chain(more).take(MAX_PARTS).collect());
                }
                Key::Declared => return Key::Prefix(parts),
            }
        }
        Key::Whole(parts)
    }

    fn operand(&self, range: Range<usize>) -> Key {
        use Token::{Mark, Name, Number, Text};
        let index = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<usize>().ok()?.checked_sub(1);
        let whole = |part: Option<Part>| part.map_or(ANY_KEY, |part| Key::Whole(vec![part]));
        let ends_with_its_bracket = self.tokens.partner(range.start + 1) + 1 == range.end;
        match self.tokens.all.get(range).unwrap_or_default() {
            [Text(Some(text))] if text.len() <= MAX_LITERAL_BYTES => whole(Some(Part::Literal(text.to_vec()))),
            [Name(name)] => self.keys.get(name).cloned().unwrap_or(ANY_KEY),
            [Name(b"KEYS"), Mark(b"["), Number(n), Mark(b"]")] if self.has_keys => whole(index(n).map(Part::Key)),
            [Name(b"ARGV"), Mark(b"["), Number(n), Mark(b"]")] if self.has_arguments => {
                whole(index(n).map(Part::Argument))
            }
            [Name(b"KEYS"), Mark(b"["), ..] | [Name(b"unpack"), Mark(b"("), Name(b"KEYS"), Mark(b")" | b","), ..]
                if self.has_keys && ends_with_its_bracket =>
            {
                Key::Declared
            }
            _ => ANY_KEY,
        }
    }
}

/// Whether this use of a table cannot hand it to code that changes it.
fn only_reads(tokens: &Tokens, at: usize) -> bool {
    let is_given_to = |functions| {
        tokens.follows(at, "(") && at >= 2 && tokens.variable(at - 2).is_some() && tokens.is(at - 2, functions)
    };
    tokens.is(at + 1, "[")
        || tokens.follows(at, "#")
        || is_given_to("unpack")
        || is_given_to("ipairs pairs") && tokens.follows(at - 2, "in")
}

/// Each place where a variable, or an entry of it, is given a value.
fn bindings(tokens: &Tokens) -> Vec<(usize, Binding)> {
    let mut found = Vec::new();
    let mut parameters_end = 0;
    for at in 0..tokens.all.len() {
        if tokens.is(at, "function") && at >= parameters_end {
            // Its name, if it has one, and its parameters.
            parameters_end = (at..tokens.all.len()).find(|end| tokens.is(*end, ")")).unwrap_or(tokens.all.len());
            found.extend((at..parameters_end).map(|at| (at, Binding::Other)));
        } else if tokens.is(at, "= in") && tokens.is_in_block(at) {
            let targets = targets_before(tokens, at);
            let is_local = targets.first().is_some_and(|first| tokens.follows(*first, "local"));
            let end = tokens.end_of_expressions(at + 1);
            let is_over_keys =
                tokens.is(at, "in") && end == at + 5 && tokens.is(at + 1, "ipairs pairs") && tokens.is(at + 3, "KEYS");
            let mut values = tokens.split(at + 1..end, ",").into_iter();
            for (place, target) in targets.into_iter().enumerate() {
                let binding = match values.next() {
                    Some(value) if is_local => Binding::Local(value),
                    _ if is_over_keys && place == 1 => Binding::EachKey,
                    _ => Binding::Other,
                };
                found.push((target, binding));
            }
        }
    }
    found
}

/// The variable that each target of an assignment begins with.
fn targets_before(tokens: &Tokens, mut at: usize) -> Vec<usize> {
    let mut targets = Vec::new();
    while let Some(before) = at.checked_sub(1) {
        at = tokens.partner(before).min(before);
        if tokens.variable(at).is_some() {
            targets.push(at);
            if !tokens.follows(at, ",") {
                break;
            }
        } else if matches!(tokens.all.get(at), Some(Token::Mark(_))) && !tokens.is(at, "( [ { . : ,") {
            break;
        }
    }
    targets.reverse();
    targets
}
