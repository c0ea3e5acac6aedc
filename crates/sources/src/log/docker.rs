//! The object in which Docker's `json-file` driver wraps each line.

use memchr::memmem;
use telltale_core::time::Time;
use telltale_core::value::{Map, Value};

use super::prefix::Part;

pub const FIELDS: [&str; 4] = ["log", "stream", "time", "attrs"];

#[derive(Clone, Debug)]
pub struct Envelope(Value);

impl Envelope {
    pub fn parse(line: &[u8]) -> Option<Envelope> {
        // Most lines are not Docker's, and should not be parsed twice.
        if !line.starts_with(b"{") || memmem::find(line, b"\"stream\"").is_none() {
            return None;
        }
        let object = Value::from_json(line).ok()?;
        let Value::Map(members) = &object else { return None };
        let is_dockers = members.iter().all(|(name, _)| name.as_text().is_some_and(|name| FIELDS.contains(&name)))
            && object.member("log")?.as_text().is_some()
            && matches!(object.member("stream")?.as_text()?, "stdout" | "stderr");
        is_dockers.then_some(Envelope(object))
    }

    pub fn text(&self) -> &str {
        self.field("log")
    }

    pub fn time(&self) -> Option<Time> {
        Time::parse(self.field("time"))
    }

    pub fn part(&self) -> Part {
        Part { is_stderr: self.field("stream") == "stderr", is_last: self.text().ends_with('\n') }
    }

    /// The object, with all of a line that was cut into parts.
    pub fn holding(self, line: &[u8]) -> Value {
        match &self.0 {
            Value::Map(members) if line.len() != self.text().len() => {
                let mut members = Map::clone(members);
                members.insert("log".into(), (*String::from_utf8_lossy(line)).into());
                members.into()
            }
            _ => self.0,
        }
    }

    fn field(&self, name: &str) -> &str {
        self.0.member(name).and_then(Value::as_text).unwrap_or_default()
    }
}
