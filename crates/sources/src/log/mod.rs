//! Gets back the lines that an application wrote, from a log as its platform keeps or prints it.

pub(crate) mod damage;
pub(crate) mod docker;
pub(crate) mod prefix;
#[cfg(test)]
mod tests;

use jiter::Jiter;
use telltale_core::event::{Decoded, MAX_EVENT_BYTES, Rejection};
use telltale_core::value::Value;

use self::docker::Envelope;
use self::prefix::{Part, Prefix};

/// Each writer in a log has two streams, in which a line may be unfinished.
const MAX_UNFINISHED: usize = 64;

/// A line as the application wrote it.
#[derive(Debug)]
pub struct LogLine {
    /// The line of the file on which it begins.
    pub number: u64,
    /// The byte of the file from which lines are counted.
    pub counted_from: u64,
    pub text: Vec<u8>,
    pub(crate) prefix: Prefix,
    /// Docker's object, if the line came in one.
    pub(crate) envelope: Option<Value>,
}

impl LogLine {
    fn new(number: u64, text: &[u8], mut prefix: Prefix, envelope: Option<Value>) -> Option<LogLine> {
        let text = prefix::trim_end(prefix.strip(text));
        (!text.is_empty()).then(|| LogLine { number, counted_from: 0, text: text.into(), prefix, envelope })
    }

    /// Whether no source could take it.
    pub fn is_plain_text(&self) -> bool {
        self.envelope.is_none() && !damage::begins_object(&self.text) && damage::find_object(&self.text).is_none()
    }

    /// The pod or container that the line's prefix names.
    pub fn writer(&self) -> Option<&str> {
        Some(&*self.prefix.writer).filter(|name| !name.is_empty())
    }

    /// Gives an event that was read from this line the time and the node of its prefix, where it has none.
    pub fn fill_in(&self, event: &mut Decoded) {
        self.prefix.fill_in(event);
    }

    /// Roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        size_of::<LogLine>() + self.text.len() + self.envelope.as_ref().map_or(0, Value::weight)
    }
}

/// Reads the lines of one log in order. The parts that it holds are together no larger than one event.
#[derive(Debug, Default)]
pub struct LogReader {
    unfinished: Vec<Unfinished>,
}

#[derive(Debug)]
struct Unfinished {
    number: u64,
    prefix: Prefix,
    is_stderr: bool,
    /// `None` once it has been rejected as too large.
    text: Option<Vec<u8>>,
}

impl LogReader {
    /// Gives nothing for a blank line, or for a part that is not the last. `line` must still have the spaces at its end.
    pub fn read(&mut self, number: u64, line: &[u8]) -> Option<Result<LogLine, Rejection>> {
        let mut prefix = Prefix::default();
        let rest = prefix.strip(line);
        if let Some((part, text)) = prefix::runtime_part(rest).filter(|_| prefix.time.is_some()) {
            return self.join(number, prefix, part, text, None);
        }
        if let Some(envelope) = Envelope::parse(rest) {
            prefix.time = envelope.time().or(prefix.time);
            let mut part = envelope.part();
            // Tools that copy Docker's logs often drop each line's newline.
            part.is_last |= self.position(&prefix, part).is_none() && is_one_object(envelope.text().as_bytes());
            return self.join(number, prefix, part, envelope.text().as_bytes(), Some(envelope.clone()));
        }
        LogLine::new(number, rest, prefix, None).map(Ok)
    }

    pub fn has_unfinished_line(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Gives the lines whose last part has not come, as far as they go.
    pub fn finish(&mut self) -> impl Iterator<Item = LogLine> + use<> {
        let unfinished = std::mem::take(&mut self.unfinished).into_iter();
        unfinished.filter_map(|line| LogLine::new(line.number, &line.text?, line.prefix, None))
    }

    fn position(&self, prefix: &Prefix, part: Part) -> Option<usize> {
        self.unfinished.iter().position(|line| line.is_stderr == part.is_stderr && line.prefix.writer == prefix.writer)
    }

    fn join(
        &mut self,
        number: u64,
        prefix: Prefix,
        part: Part,
        text: &[u8],
        envelope: Option<Envelope>,
    ) -> Option<Result<LogLine, Rejection>> {
        let mut line = match self.position(&prefix, part) {
            Some(index) => self.unfinished.remove(index),
            None => Unfinished { number, prefix, is_stderr: part.is_stderr, text: Some(Vec::new()) },
        };
        let held: usize = self.unfinished.iter().filter_map(|other| other.text.as_ref()).map(Vec::len).sum();
        let room = if part.is_last { MAX_EVENT_BYTES } else { MAX_EVENT_BYTES.saturating_sub(held) };
        let has_place = part.is_last || self.unfinished.len() < MAX_UNFINISHED;
        let is_rejected = line.text.take_if(|joined| !has_place || joined.len() + text.len() > room).is_some();
        if let Some(joined) = &mut line.text {
            joined.extend_from_slice(text);
        }
        if part.is_last
            && let Some(joined) = line.text
        {
            let envelope = envelope.map(|envelope| envelope.holding(&joined));
            return LogLine::new(line.number, &joined, line.prefix, envelope).map(Ok);
        }
        if !part.is_last && has_place {
            self.unfinished.push(line);
        }
        is_rejected.then_some(Err(Rejection::TooLarge))
    }
}

fn is_one_object(text: &[u8]) -> bool {
    let mut json = Jiter::new(text).with_allow_inf_nan();
    text.starts_with(b"{") && json.next_skip().is_ok() && json.finish().is_ok()
}
