//! Cuts a byte stream into lines, in bounded memory.

use super::Rejection;
use crate::text::lines;

pub const MAX_EVENT_BYTES: usize = 1 << 20;
pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Passes on each line that is not blank, with its number. An overlong line is rejected, and the next one is read.
#[derive(Debug, Default)]
pub struct LineSplitter {
    partial: Vec<u8>,
    overlong: bool,
    lines: u64,
    keeps_spaces: bool,
}

impl LineSplitter {
    /// For a log, where a line may be one part of a longer line, and so the spaces at its end count.
    pub fn keeping_spaces() -> LineSplitter {
        LineSplitter { keeps_spaces: true, ..LineSplitter::default() }
    }

    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(u64, Result<&[u8], Rejection>)) {
        for piece in lines(chunk) {
            let text = piece.strip_suffix(b"\n");
            let contents = text.unwrap_or(piece);
            self.overlong |= self.partial.len() + contents.len() > MAX_EVENT_BYTES;
            if text.is_some() && self.partial.is_empty() {
                self.end(contents, &mut emit);
                continue;
            }
            if !self.overlong {
                self.partial.extend_from_slice(contents);
            }
            if text.is_some() {
                self.finish(&mut emit);
            }
        }
    }

    /// The bytes that it holds of a line that has not ended.
    pub fn held(&self) -> usize {
        self.partial.len()
    }

    /// Gives up the current line, which will be rejected as too large.
    pub fn discard(&mut self) {
        self.partial = Vec::new();
        self.overlong = true;
    }

    /// Ends the current line. Call it at the end of the input, which needs no last newline.
    pub fn finish(&mut self, emit: impl FnMut(u64, Result<&[u8], Rejection>)) {
        let line = std::mem::take(&mut self.partial);
        self.end(&line, emit);
    }

    fn end(&mut self, line: &[u8], mut emit: impl FnMut(u64, Result<&[u8], Rejection>)) {
        self.lines += 1;
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        let line = if self.keeps_spaces { line.strip_suffix(b"\r").unwrap_or(line) } else { line.trim_ascii() };
        if std::mem::take(&mut self.overlong) {
            emit(self.lines, Err(Rejection::TooLarge));
        } else if !line.is_empty() {
            emit(self.lines, Ok(line));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(input: &[u8], chunk: usize) -> Vec<(u64, Option<String>)> {
        let (mut splitter, mut lines) = (LineSplitter::default(), Vec::new());
        let mut keep = |number, line: Result<&[u8], _>| {
            lines.push((number, line.ok().map(|line| String::from_utf8_lossy(line).into_owned())));
        };
        input.chunks(chunk).for_each(|chunk| splitter.feed(chunk, &mut keep));
        splitter.finish(&mut keep);
        lines
    }

    #[test]
    fn lines_are_the_same_however_the_input_is_cut() {
        for chunk in 1..12 {
            let expected = [(1, Some("ab".into())), (3, Some("c".into()))];
            assert_eq!(split(b"\xEF\xBB\xBFab\r\n \nc", chunk), expected);
        }
    }

    #[test]
    fn an_overlong_line_costs_only_itself() {
        let input = [&vec![b'x'; MAX_EVENT_BYTES + 1][..], b"\nnext\n"].concat();
        assert_eq!(split(&input, 4096), [(1, None), (2, Some("next".into()))]);
    }
}
