//! Finds the JSON objects in a file or a request, however they are laid out: one to a line, pretty-printed, run
//! together, or in an array. A broken one costs only itself.

use super::lines::BYTE_ORDER_MARK;
use super::{Malformed, Rejection};

/// Passes on each object, and each line of anything else, with the number of the line on which it begins.
#[derive(Debug)]
pub struct Framer {
    max_bytes: usize,
    piece: Vec<u8>,
    overlong: bool,
    context: Context,
    line: u64,
    first_line: u64,
    at_line_start: bool,
    /// The line of a `[` that has not been closed.
    array: Option<u64>,
}

/// What the next byte is a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Context {
    Between,
    /// After a `[`, which may begin an array of objects or a line like `[INFO] ready`.
    Bracket,
    /// `expects_value` is whether a `{` could go on with it.
    Object {
        depth: usize,
        expects_value: bool,
    },
    String {
        depth: usize,
        escaped: bool,
    },
    Text,
}

impl Framer {
    pub fn new(max_bytes: usize) -> Framer {
        Framer {
            max_bytes,
            piece: Vec::new(),
            overlong: false,
            context: Context::Between,
            line: 1,
            first_line: 1,
            at_line_start: true,
            array: None,
        }
    }

    pub fn feed(&mut self, mut chunk: &[u8], mut emit: impl FnMut(u64, Result<&[u8], Rejection>)) {
        while let Some((&byte, rest)) = chunk.split_first() {
            self.take(byte, &mut emit);
            self.at_line_start = byte == b'\n';
            self.line += u64::from(self.at_line_start);
            chunk = if self.at_line_start { rest } else { self.take_inside(rest) };
        }
    }

    /// Does what `take` would, much faster, for the bytes of an object that end neither it nor its line. Gives the rest.
    fn take_inside<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let Context::Object { mut depth, expects_value } = self.context else { return bytes };
        let mut length = 0;
        while let Some(byte) = bytes.get(length) {
            match byte {
                b'"' => match plain_string_length(&bytes[length + 1..]) {
                    Some(string) => length += string + 1,
                    None => break,
                },
                b'{' => depth += 1,
                b'}' if depth > 1 => depth -= 1,
                b'}' | b'\n' => break,
                _ => {}
            }
            length += 1;
        }
        let (taken, rest) = bytes.split_at(length);
        let expects_value = taken.trim_ascii_end().last().map_or(expects_value, |last| b"[,:".contains(last));
        self.context = Context::Object { depth, expects_value };
        self.overlong |= self.piece.len() + length > self.max_bytes;
        if !self.overlong {
            self.piece.extend_from_slice(taken);
        }
        rest
    }

    /// Saves `feed` its pass over the commonest input. If `line` is a whole line and no piece is under way, `take` may
    /// take it as one object. Returns whether it did.
    pub fn offer(&mut self, line: &[u8], take: impl FnOnce(u64, &[u8]) -> bool) -> bool {
        let is_whole = self.context == Context::Between && !self.overlong && line.ends_with(b"\n");
        let is_taken = is_whole && line.len() <= self.max_bytes && take(self.line, line.trim_ascii());
        if is_taken {
            self.line += 1;
            self.at_line_start = true;
        }
        is_taken
    }

    pub fn held(&self) -> usize {
        self.piece.len()
    }

    /// Gives up the current piece, which will be rejected as too large.
    pub fn discard(&mut self) {
        self.piece = Vec::new();
        self.overlong = true;
    }

    pub fn finish(&mut self, mut emit: impl FnMut(u64, Result<&[u8], Rejection>)) {
        self.end(&mut emit);
        if let Some(line) = self.array.take() {
            emit(line, Err(Malformed::UnclosedArray.into()));
        }
    }

    fn take(&mut self, byte: u8, emit: &mut impl FnMut(u64, Result<&[u8], Rejection>)) {
        match (self.context, byte) {
            (Context::Between, b',') if self.array.is_some() => {}
            (Context::Between, b']') if self.array.is_some() => self.array = None,
            (Context::Between | Context::Bracket, _) if byte.is_ascii_whitespace() => {}
            (Context::Between, _) => {
                self.first_line = self.line;
                let context = match byte {
                    b'{' => Context::Object { depth: 1, expects_value: false },
                    b'[' if self.array.is_none() => Context::Bracket,
                    _ => Context::Text,
                };
                self.keep(byte, context);
            }
            (Context::Bracket, b'{' | b']') => {
                self.piece.clear();
                self.array = Some(self.first_line);
                self.context = Context::Between;
                self.take(byte, emit);
            }
            (Context::Text | Context::String { .. }, b'\n') => self.end(emit),
            (Context::Bracket | Context::Text, _) => {
                self.keep(byte, Context::Text);
                if self.piece == BYTE_ORDER_MARK {
                    self.piece.clear();
                    self.context = Context::Between;
                }
            }
            (Context::String { depth, escaped: false }, b'"') => {
                self.keep(byte, Context::Object { depth, expects_value: false })
            }
            (Context::String { depth, escaped }, _) => {
                self.keep(byte, Context::String { depth, escaped: !escaped && byte == b'\\' })
            }
            // A line that was cut off must not swallow those after it.
            (Context::Object { expects_value, .. }, b'{')
                if self.at_line_start && (!expects_value || self.line == self.first_line + 1) =>
            {
                self.end(emit);
                self.take(byte, emit);
            }
            (Context::Object { depth: 1, .. }, b'}') => {
                self.keep(byte, Context::Between);
                self.end(emit);
            }
            (Context::Object { depth, expects_value }, _) => {
                let context = match byte {
                    b'"' => Context::String { depth, escaped: false },
                    b'{' => Context::Object { depth: depth + 1, expects_value: false },
                    b'}' => Context::Object { depth: depth - 1, expects_value: false },
                    b'[' | b',' | b':' => Context::Object { depth, expects_value: true },
                    _ => Context::Object { depth, expects_value: expects_value && byte.is_ascii_whitespace() },
                };
                self.keep(byte, context);
            }
        }
    }

    fn keep(&mut self, byte: u8, context: Context) {
        self.context = context;
        self.overlong |= self.piece.len() >= self.max_bytes;
        if !self.overlong {
            self.piece.push(byte);
        }
    }

    fn end(&mut self, emit: &mut impl FnMut(u64, Result<&[u8], Rejection>)) {
        // Control-Z ends a file that came through DOS's `copy`.
        let piece = self.piece.trim_ascii();
        // A line of text may be one part of a longer line, so the spaces at its end count.
        let untrimmed = self.piece.strip_suffix(b"\r").unwrap_or(&self.piece);
        if std::mem::take(&mut self.overlong) {
            emit(self.first_line, Err(Rejection::TooLarge));
        } else if !matches!(piece, b"" | b"\x1A") {
            emit(self.first_line, Ok(if self.context == Context::Text { untrimmed } else { piece }));
        }
        self.piece.clear();
        self.piece.shrink_to(4096);
        self.context = Context::Between;
    }
}

/// The bytes before a string's closing quote, if it has one here and has no escape.
fn plain_string_length(bytes: &[u8]) -> Option<usize> {
    memchr::memchr3(b'"', b'\\', b'\n', bytes).filter(|end| bytes[*end] == b'"')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each piece as its line and its text without white space, or `!`.
    fn pieces(input: &str) -> Vec<String> {
        let cut = |chunk: usize| {
            let (mut framer, mut pieces) = (Framer::new(40), Vec::new());
            let mut keep = |line, piece: Result<&[u8], _>| {
                let text = piece
                    .map_or("!".into(), |piece| String::from_utf8_lossy(piece).split_whitespace().collect::<String>());
                pieces.push(format!("{line}:{text}"));
            };
            input.as_bytes().chunks(chunk).for_each(|chunk| framer.feed(chunk, &mut keep));
            framer.finish(&mut keep);
            pieces
        };
        assert_eq!(cut(1), cut(1000));
        cut(1000)
    }

    #[test]
    fn objects_are_found_in_any_layout_and_a_broken_one_costs_only_itself() {
        let long = format!("{{\"a\":\"{}\"}}\n{{}}", "x".repeat(40));
        for (input, expected) in [
            ("\u{feff}{\"a\":1}\r\n\r\n\u{feff}{}\u{1a}", &[r#"1:{"a":1}"#, "3:{}"][..]),
            (r#"{"a":"}\"{\\"}{}"#, &[r#"1:{"a":"}\"{\\"}"#, "1:{}"]),
            ("[\n  {\n    \"a\": [\n{}]\n  },\n  {}\n]\n[]", &[r#"2:{"a":[{}]}"#, "6:{}"]),
            ("[{},", &["1:{}", "1:!"]),
            ("[INFO] {ready}\n{}", &["1:[INFO]{ready}", "2:{}"]),
            ("{\"a\":\n{}\n{\"a\":\"b\n{}", &[r#"1:{"a":"#, "2:{}", r#"3:{"a":"b"#, "4:{}"]),
            ("{\n \"a\": 1\n{\n}", &[r#"1:{"a":1"#, "3:{}"]),
            (&long, &["1:!", "2:{}"]),
        ] {
            assert_eq!(pieces(input), expected, "{input}");
        }
    }
}
