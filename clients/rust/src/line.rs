//! An event's JSON, built a field at a time so that each value is serialized once.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use serde_json::json;
use serde_json::ser::{Formatter, Serializer};

/// The sidecar's limit, less room for the fields that have a bound of their own.
pub const MAX_BYTES: usize = (1 << 20) - 8192;
/// Under the sidecar's limit. It also ends a cycle before the stack overflows.
const MAX_DEPTH: usize = 100;

/// Adds a field to a line, unless the line would pass `max_bytes` or the value does not serialize. Says whether it did.
pub fn add_field(line: &mut Vec<u8>, name: &str, value: &(impl Serialize + ?Sized), max_bytes: usize) -> bool {
    let before = line.len();
    for part in [b",\"", name.as_bytes(), b"\":"] {
        line.extend_from_slice(part);
    }
    let mut serializer = Serializer::with_formatter(Bounded(line, max_bytes), OneLine { depth: 0 });
    let is_added = catch_unwind(AssertUnwindSafe(|| value.serialize(&mut serializer).is_ok())).unwrap_or(false);
    if !is_added {
        line.truncate(before);
    }
    is_added
}

/// Adds `result`, or the mark of a value that was not captured.
pub fn add_result<T: Serialize>(fields: &mut Vec<u8>, result: &T, max_bytes: usize) {
    if !add_field(fields, "result", result, max_bytes) {
        let name: String = std::any::type_name::<T>().chars().take(100).collect();
        add_field(fields, "result", &json!({"telltale.uncaptured": format!("<{name}>")}), MAX_BYTES);
    }
}

struct Bounded<'a>(&'a mut Vec<u8>, usize);

impl Write for Bounded<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > self.1 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct OneLine {
    depth: usize,
}

impl OneLine {
    fn open<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(io::ErrorKind::InvalidData.into()) } else { out.write_all(bracket) }
    }

    fn close<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth = self.depth.saturating_sub(1);
        out.write_all(bracket)
    }
}

impl Formatter for OneLine {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"{")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }

    /// Past 64 bits the sidecar would round a number, and different ones would compare equal.
    fn write_i128<W: Write + ?Sized>(&mut self, out: &mut W, n: i128) -> io::Result<()> {
        if (i64::MIN.into()..=u64::MAX.into()).contains(&n) { write!(out, "{n}") } else { write!(out, "\"{n}\"") }
    }

    fn write_u128<W: Write + ?Sized>(&mut self, out: &mut W, n: u128) -> io::Result<()> {
        if n <= u64::MAX.into() { write!(out, "{n}") } else { write!(out, "\"{n}\"") }
    }

    /// A `RawValue` may be pretty-printed.
    fn write_raw_fragment<W: Write + ?Sized>(&mut self, out: &mut W, json: &str) -> io::Result<()> {
        json.split(['\n', '\r']).try_for_each(|part| out.write_all(part.as_bytes()))
    }
}
