//! Finds the JSON objects in a file or a request, however they are laid out: one to a line, pretty-printed, run
//! together, or in an array. A broken one costs only itself.

use super::Rejection;
use super::lines::BYTE_ORDER_MARK;

/// Passes on each object, and each line of anything else, with the number of the line on which it begins.
#[derive(Debug)]
pub struct Framer {
    most_bytes: usize,
    piece: Vec<u8>,
    overlong: bool,
    place: Place,
    line: u64,
    first_line: u64,
    at_line_start: bool,
    /// The line of a `[` that has not been closed.
    array: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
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
    pub fn new(most_bytes: usize) -> Framer {
        Framer {
            most_bytes,
            piece: Vec::new(),
            overlong: false,
            place: Place::Between,
            line: 1,
            first_line: 1,
            at_line_start: true,
            array: None,
        }
    }

    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(u64, Result<&[u8], Rejection>)) {
        for byte in chunk.iter().copied() {
            self.take(byte, &mut emit);
            self.at_line_start = byte == b'\n';
            self.line += u64::from(self.at_line_start);
        }
    }

    /// A way around `feed`, which looks at every byte. If `line` is a whole one and no piece is under way, `take` may
    /// take it as one object. Returns whether it did.
    pub fn offer(&mut self, line: &[u8], take: impl FnOnce(u64, &[u8]) -> bool) -> bool {
        let is_whole = self.place == Place::Between && !self.overlong && line.ends_with(b"\n");
        let is_taken = is_whole && line.len() <= self.most_bytes && take(self.line, line.trim_ascii());
        if is_taken {
            (self.line, self.at_line_start) = (self.line + 1, true);
        }
        is_taken
    }

    pub fn held(&self) -> usize {
        self.piece.len()
    }

    /// Gives up the current piece, which will be rejected as too large.
    pub fn discard(&mut self) {
        (self.piece, self.overlong) = (Vec::new(), true);
    }

    pub fn finish(&mut self, mut emit: impl FnMut(u64, Result<&[u8], Rejection>)) {
        self.end(&mut emit);
        if let Some(line) = self.array.take() {
            emit(
                line,
                Err(Rejection::Malformed("the array that begins here is not closed; was the file cut short?".into())),
            );
        }
    }

    fn take(&mut self, byte: u8, emit: &mut impl FnMut(u64, Result<&[u8], Rejection>)) {
        match (self.place, byte) {
            (Place::Between, b',') if self.array.is_some() => {}
            (Place::Between, b']') if self.array.is_some() => self.array = None,
            (Place::Between | Place::Bracket, _) if byte.is_ascii_whitespace() => {}
            (Place::Between, _) => {
                self.first_line = self.line;
                let place = match byte {
                    b'{' => Place::Object { depth: 1, expects_value: false },
                    b'[' if self.array.is_none() => Place::Bracket,
                    _ => Place::Text,
                };
                self.keep(byte, place);
            }
            (Place::Bracket, b'{' | b']') => {
                self.piece.clear();
                (self.array, self.place) = (Some(self.first_line), Place::Between);
                self.take(byte, emit);
            }
            (Place::Text | Place::String { .. }, b'\n') => self.end(emit),
            (Place::Bracket | Place::Text, _) => {
                self.keep(byte, Place::Text);
                if self.piece == BYTE_ORDER_MARK {
                    self.piece.clear();
                    self.place = Place::Between;
                }
            }
            (Place::String { depth, escaped: false }, b'"') => {
                self.keep(byte, Place::Object { depth, expects_value: false })
            }
            (Place::String { depth, escaped }, _) => {
                self.keep(byte, Place::String { depth, escaped: !escaped && byte == b'\\' })
            }
            // A line that was cut off must not swallow those after it.
            (Place::Object { expects_value, .. }, b'{')
                if self.at_line_start && (!expects_value || self.line == self.first_line + 1) =>
            {
                self.end(emit);
                self.take(byte, emit);
            }
            (Place::Object { depth: 1, .. }, b'}') => {
                self.keep(byte, Place::Between);
                self.end(emit);
            }
            (Place::Object { depth, expects_value }, _) => {
                let place = match byte {
                    b'"' => Place::String { depth, escaped: false },
                    b'{' => Place::Object { depth: depth + 1, expects_value: false },
                    b'}' => Place::Object { depth: depth - 1, expects_value: false },
                    b'[' | b',' | b':' => Place::Object { depth, expects_value: true },
                    _ => Place::Object { depth, expects_value: expects_value && byte.is_ascii_whitespace() },
                };
                self.keep(byte, place);
            }
        }
    }

    fn keep(&mut self, byte: u8, place: Place) {
        self.place = place;
        self.overlong |= self.piece.len() >= self.most_bytes;
        if !self.overlong {
            self.piece.push(byte);
        }
    }

    fn end(&mut self, emit: &mut impl FnMut(u64, Result<&[u8], Rejection>)) {
        // Control-Z ends a file that came through DOS's `copy`.
        let piece = self.piece.trim_ascii();
        if std::mem::take(&mut self.overlong) {
            emit(self.first_line, Err(Rejection::TooLarge));
        } else if !matches!(piece, b"" | b"\x1A") {
            emit(self.first_line, Ok(piece));
        }
        self.piece.clear();
        self.piece.shrink_to(4096);
        self.place = Place::Between;
    }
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
