//! Reads the lines that most clients write, several times faster than a JSON parser: short ones, with no escapes, no
//! exponents, no field that events lack, and nothing nested in `args` or `result`.
//!
//! It finds no errors. On anything else it gives up, and the parser reads the line.

use std::sync::Arc;

use super::decode::{Fields, Stamp};
use super::flat::Members;
use super::payload::Payload;
use crate::value::Value;

/// A member is copied each time that it is read, so it must be short.
const MAX_LINE_BYTES: usize = 1024;
/// So many digits always fit a `u64`.
const MAX_DIGITS: usize = 19;
/// Any more, and a number might not fit a double.
const MAX_NUMBER_BYTES: usize = 40;

/// A part of a line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    from: u16,
    to: u16,
}

impl Span {
    #[inline]
    pub fn text(self, line: &str) -> &str {
        line.get(self.from.into()..self.to.into()).unwrap_or_default()
    }

    #[inline]
    pub fn bytes(self, line: &str) -> &[u8] {
        line.as_bytes().get(self.from.into()..self.to.into()).unwrap_or_default()
    }
}

/// Fills in `fields`, which must be empty. If it gives up, it may have filled in some.
pub fn scan<'a>(line: &'a Arc<str>, fields: &mut Fields<'a>) -> Option<()> {
    let mut scanner = (line.len() <= MAX_LINE_BYTES).then_some(Scanner { line, rest: line.as_bytes() })?;
    scanner.expect(b"{")?;
    loop {
        scanner.field(line, fields)?;
        if !scanner.take_spaced(b",") {
            return (scanner.rest == b"}").then_some(());
        }
    }
}

/// For what the scanner has passed as a scalar.
#[inline]
pub fn scalar_value(line: &str, scalar: Span) -> Option<Value> {
    Some(match scalar.bytes(line) {
        [b'"', ..] => Span { from: scalar.from + 1, to: scalar.to - 1 }.text(line).into(),
        [b't', ..] => Value::Bool(true),
        [b'f', ..] => Value::Bool(false),
        [b'n', ..] => Value::Null,
        number => match whole_number(number).map(i64::try_from) {
            Some(Ok(whole)) => Value::Int(whole),
            _ => serde_json::from_slice(number).ok()?,
        },
    })
}

#[inline]
fn whole_number(digits: &[u8]) -> Option<u64> {
    let ((eights, rest), mut number) = ((digits.len() <= MAX_DIGITS).then_some(digits.as_chunks())?, 0);
    for eight in eights {
        number = number * 100_000_000 + eight_digits(*eight)?;
    }
    for digit in rest {
        number = number * 10 + u64::from(char::from(*digit).to_digit(10)?);
    }
    Some(number)
}

/// Reads them as one word, and joins neighbours three times over: into pairs, into fours, and into one number.
#[inline]
fn eight_digits(bytes: [u8; 8]) -> Option<u64> {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let digits = u64::from_le_bytes(bytes) ^ (EACH_BYTE * u64::from(b'0'));
    let any_over_nine = (digits.wrapping_add(EACH_BYTE * (0x80 - 10)) | digits) & (EACH_BYTE * 0x80) != 0;
    if any_over_nine {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF)
}

/// Whether each byte stands for itself in a string.
static IS_TEXT: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], b' ' as usize);
    while byte < 256 {
        table[byte] = byte != b'"' as usize && byte != b'\\' as usize;
        byte += 1;
    }
    table
};

/// Its methods are all inlined, so that it can live in registers.
struct Scanner<'a> {
    line: &'a str,
    rest: &'a [u8],
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn field(&mut self, line: &Arc<str>, fields: &mut Fields<'a>) -> Option<()> {
        match self.rest.get(1)? {
            b'o' if self.take_spaced(br#""op":"#) => self.value(&mut fields.op),
            b'a' if self.take_spaced(br#""args":"#) => self.payload(line, &mut fields.args),
            b'r' if self.take_spaced(br#""result":"#) => self.payload(line, &mut fields.result),
            b'o' if self.take_spaced(br#""outcome":"#) => self.value(&mut fields.outcome),
            b's' if self.take_spaced(br#""start":"#) => self.stamp(&mut fields.start),
            b'e' if self.take_spaced(br#""end":"#) => self.stamp(&mut fields.end),
            b't' if self.take_spaced(br#""time":"#) => self.stamp(&mut fields.time),
            b's' if self.take_spaced(br#""session":"#) => self.value(&mut fields.session),
            b'n' if self.take_spaced(br#""node":"#) => self.value(&mut fields.node),
            b'i' if self.take_spaced(br#""id":"#) => self.value(&mut fields.id),
            b's' if self.take_spaced(br#""seq":"#) => self.value(&mut fields.seq),
            b't' if self.take_spaced(br#""traceparent":"#) => self.value(&mut fields.traceparent),
            _ => None,
        }
    }

    #[inline(always)]
    fn payload(&mut self, line: &Arc<str>, field: &mut Option<Payload>) -> Option<()> {
        if !self.take(b"{") {
            return once(field, scalar_value(line, self.scalar()?)?.into());
        }
        let (mut members, mut has_more) = (Members::default(), !self.rest.starts_with(b"}"));
        while has_more {
            self.expect(b"\"")?;
            let name = self.text();
            self.take_spaced(b"\":").then_some(())?;
            members.push(name, self.scalar()?)?;
            has_more = self.take_spaced(b",");
        }
        self.expect(b"}")?;
        once(field, Payload::flat(line, members))
    }

    #[inline(always)]
    fn value(&mut self, field: &mut Option<Value>) -> Option<()> {
        once(field, scalar_value(self.line, self.scalar_but_null()?)?)
    }

    #[inline(always)]
    fn stamp(&mut self, field: &mut Option<Stamp<'a>>) -> Option<()> {
        let text = self.scalar_but_null()?.text(self.line);
        once(field, Stamp { text, whole: whole_number(text.as_bytes()) })
    }

    #[inline(always)]
    fn scalar_but_null(&mut self) -> Option<Span> {
        if self.rest.starts_with(b"n") { None } else { self.scalar() }
    }

    #[inline(always)]
    fn scalar(&mut self) -> Option<Span> {
        let from = self.at();
        if self.take(b"\"") {
            self.text();
            self.expect(b"\"")?;
        } else if !(self.take(b"true") || self.take(b"false") || self.take(b"null")) {
            self.number()?;
        }
        Some(Span { from, to: self.at() })
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        let before = self.rest.len();
        self.take(b"-");
        let is_number = (self.take(b"0") || self.digits()) && (!self.take(b".") || self.digits());
        (is_number && before - self.rest.len() <= MAX_NUMBER_BYTES).then_some(())
    }

    /// Returns whether there were any.
    #[inline(always)]
    fn digits(&mut self) -> bool {
        let before = self.rest.len();
        while let Some((eight, rest)) = self.rest.split_first_chunk()
            && eight_digits(*eight).is_some()
        {
            self.rest = rest;
        }
        while let [b'0'..=b'9', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.len() < before
    }

    #[inline(always)]
    fn text(&mut self) -> Span {
        let from = self.at();
        while let [byte, rest @ ..] = self.rest
            && IS_TEXT[usize::from(*byte)]
        {
            self.rest = rest;
        }
        Span { from, to: self.at() }
    }

    /// Also takes a space after them, as Python writes after a colon or a comma.
    #[inline(always)]
    fn take_spaced<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let is_next = self.take(bytes);
        _ = is_next && self.take(b" ");
        is_next
    }

    #[inline(always)]
    fn expect<const N: usize>(&mut self, bytes: &[u8; N]) -> Option<()> {
        self.take(bytes).then_some(())
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let Some((_, rest)) = self.rest.split_first_chunk().filter(|(first, _)| *first == bytes) else { return false };
        self.rest = rest;
        true
    }

    #[inline(always)]
    fn at(&self) -> u16 {
        (self.line.len() - self.rest.len()) as u16
    }
}

#[inline(always)]
fn once<T>(field: &mut Option<T>, value: T) -> Option<()> {
    let None = field else { return None };
    *field = Some(value);
    Some(())
}
