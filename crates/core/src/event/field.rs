//! The fields of an event, by name.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventField {
    Op,
    Args,
    Result,
    Outcome,
    Start,
    End,
    Session,
    Node,
    Id,
    Seq,
    Traceparent,
}

impl EventField {
    /// In the order of the variants.
    pub const NAMED: [(&str, EventField); 11] = [
        ("op", EventField::Op),
        ("args", EventField::Args),
        ("result", EventField::Result),
        ("outcome", EventField::Outcome),
        ("start", EventField::Start),
        ("end", EventField::End),
        ("session", EventField::Session),
        ("node", EventField::Node),
        ("id", EventField::Id),
        ("seq", EventField::Seq),
        ("traceparent", EventField::Traceparent),
    ];

    #[inline(always)]
    pub fn named(name: &str) -> Option<EventField> {
        Some(match name {
            "op" => EventField::Op,
            "args" => EventField::Args,
            "result" => EventField::Result,
            "outcome" => EventField::Outcome,
            "start" => EventField::Start,
            "end" => EventField::End,
            "session" => EventField::Session,
            "node" => EventField::Node,
            "id" => EventField::Id,
            "seq" => EventField::Seq,
            "traceparent" => EventField::Traceparent,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

impl fmt::Display for EventField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
