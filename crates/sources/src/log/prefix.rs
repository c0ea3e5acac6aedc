//! What `kubectl logs`, a container runtime and Compose write in front of a line.

use smol_str::SmolStr;
use telltale_core::event::Decoded;
use telltale_core::time::Time;

/// Longer than any name of a pod and its container.
const MAX_WORD_BYTES: usize = 330;
const COLOUR_RESET: &[u8] = b"\x1B[0m";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prefix {
    /// When the runtime read the line.
    pub time: Option<Time>,
    /// The pod or the container that wrote it, in a log of several.
    pub writer: SmolStr,
}

/// Where a piece of a line belongs. A runtime cuts long lines into several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub is_stderr: bool,
    pub is_last: bool,
}

impl Prefix {
    /// Takes a time and a name, in either order, off the front of `line`. What is known already is kept.
    pub fn strip<'a>(&mut self, line: &'a [u8]) -> &'a [u8] {
        let mut rest = skip_blanks(line);
        for _ in 0..2 {
            if rest.starts_with(b"{") {
                break;
            } else if let Some((time, after)) = timestamp(rest) {
                self.time.get_or_insert(time);
                rest = skip_blanks(after);
            } else if self.writer.is_empty()
                && let Some((writer, after)) = pod(rest).or_else(|| compose_service(rest))
            {
                self.writer = writer.into();
                rest = skip_blanks(after);
            }
        }
        rest
    }

    /// Gives the event a time and a node, where it has none of its own.
    pub fn fill_in(&self, decoded: &mut Decoded) {
        if let Some(time) = self.time.filter(|_| decoded.end().is_none()) {
            let event = decoded.edit();
            event.start = time;
            event.end = time;
            event.provenance.timed = true;
        }
        if !self.writer.is_empty() && decoded.event.node.is_empty() {
            decoded.edit().node = self.writer.clone();
        }
    }
}

/// What follows the time in a runtime's (CRI) log: `stdout F text`, with `P` for a part that is not the last.
pub fn runtime_part(line: &[u8]) -> Option<(Part, &[u8])> {
    let mut words = line.splitn(3, |byte| *byte == b' ');
    let is_stderr = match words.next()? {
        b"stdout" => false,
        b"stderr" => true,
        _ => return None,
    };
    let is_last = match words.next()? {
        [b'F'] | [b'F', b':', ..] => true,
        [b'P'] | [b'P', b':', ..] => false,
        _ => return None,
    };
    Some((Part { is_stderr, is_last }, words.next().unwrap_or_default()))
}

pub fn trim_end(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii_end();
    line.strip_suffix(COLOUR_RESET).map_or(line, <[u8]>::trim_ascii_end)
}

fn timestamp(line: &[u8]) -> Option<(Time, &[u8])> {
    let (word, rest) = split_word(line, u8::is_ascii_graphic)?;
    // A bare number is no prefix.
    word.get(10..11).filter(|separator| *separator == "T")?;
    Some((Time::parse(word)?, rest))
}

/// `[pod/NAME/CONTAINER]`
fn pod(line: &[u8]) -> Option<(&str, &[u8])> {
    let (names, rest) = split_word(line.strip_prefix(b"[pod/")?, |byte| is_in_name(byte) || *byte == b'/')?;
    Some((names.split_once('/')?.0, rest.strip_prefix(b"]")?))
}

/// `NAME  |`
fn compose_service(line: &[u8]) -> Option<(&str, &[u8])> {
    // A level, as in `INFO |`, has no small letter.
    let (name, rest) = split_word(line, is_in_name).filter(|(name, _)| name.contains(char::is_lowercase))?;
    Some((name, skip_blanks(rest).strip_prefix(b"|")?))
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.@".contains(byte)
}

fn split_word(line: &[u8], is_in_word: impl Fn(&u8) -> bool) -> Option<(&str, &[u8])> {
    let length = line.iter().take(MAX_WORD_BYTES).take_while(|byte| is_in_word(byte)).count();
    let (word, rest) = line.split_at(length);
    Some((str::from_utf8(word).ok()?, rest))
}

/// Skips white space, and the terminal's codes for colours.
fn skip_blanks(line: &[u8]) -> &[u8] {
    let mut rest = line.trim_ascii_start();
    while let Some(code) = rest.strip_prefix(b"\x1B[")
        && let Some(end) = code.iter().position(|byte| !byte.is_ascii_digit() && *byte != b';')
        && code[end].is_ascii_alphabetic()
    {
        rest = code[end + 1..].trim_ascii_start();
    }
    rest
}
