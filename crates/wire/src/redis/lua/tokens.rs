//! Cuts Lua 5.1 into tokens, and pairs its brackets and blocks.

use std::ops::Range;

use memchr::memmem;

const KEYWORDS: &str = "and break do else elseif end for function if in local not or repeat return then until while";

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Name(&'a [u8]),
    Number(&'a [u8]),
    /// A string, with its bytes if it is in quotes and has no escape.
    Text(Option<&'a [u8]>),
    /// A keyword, an operator or punctuation.
    Mark(&'a [u8]),
}

pub struct Tokens<'a> {
    pub all: Vec<Token<'a>>,
    /// For each end of a bracket or block, the other end. Any other token has its own index.
    partners: Vec<usize>,
    /// Whether each token is directly in a block, where statements are, and not in brackets.
    is_in_block: Vec<bool>,
}

impl<'a> Tokens<'a> {
    /// Gives nothing for text that is not Lua.
    pub fn of(mut text: &'a [u8]) -> Option<Tokens<'a>> {
        let mut tokens = Tokens { all: Vec::new(), partners: Vec::new(), is_in_block: Vec::new() };
        let mut open: Vec<usize> = Vec::new();
        while !text.is_empty() {
            let (token, length) = next(text)?;
            text = text.get(length..)?;
            let Some(token) = token else { continue };
            let at = tokens.all.len();
            tokens.all.push(token);
            tokens.partners.push(at);
            tokens.is_in_block.push(open.last().is_none_or(|opener| !tokens.is(*opener, "( [ {")));
            if tokens.is(at, "( [ { function do if repeat") {
                open.push(at);
            } else if tokens.is(at, ") ] } end until") {
                tokens.partners.swap(at, open.pop()?);
            }
        }
        open.is_empty().then_some(tokens)
    }

    /// Whether the token is one of these names or marks, which spaces part.
    pub fn is(&self, at: usize, any: &str) -> bool {
        matches!(self.all.get(at), Some(Token::Name(own) | Token::Mark(own)) if is_among(own, any))
    }

    pub fn follows(&self, at: usize, any: &str) -> bool {
        at.checked_sub(1).is_some_and(|before| self.is(before, any))
    }

    /// The name at `at`, unless it is that of a field.
    pub fn variable(&self, at: usize) -> Option<&'a [u8]> {
        match self.all.get(at) {
            Some(Token::Name(name)) if !self.follows(at, ". :") => Some(name),
            _ => None,
        }
    }

    pub fn partner(&self, at: usize) -> usize {
        self.partners.get(at).copied().unwrap_or(at)
    }

    pub fn is_in_block(&self, at: usize) -> bool {
        self.is_in_block.get(at) == Some(&true)
    }

    /// The tokens in a range, with each bracket or block as its first token.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let after = |at: &usize| Some(self.partner(*at).max(*at) + 1);
        std::iter::successors(Some(range.start), after).take_while(move |at| *at < range.end)
    }

    pub fn split(&self, range: Range<usize>, mark: &str) -> Vec<Range<usize>> {
        let mut start = range.start;
        let ends = self.outermost(range.clone()).filter(|at| self.is(*at, mark)).chain([range.end]);
        ends.map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// Where the list of expressions that begins at `start` ends.
    pub fn end_of_expressions(&self, start: usize) -> usize {
        let is_end = |at: &usize| {
            let is_after_operand = *at > start
                && (self.follows(*at, ") ] } ... end") || !matches!(self.all.get(at - 1), Some(Token::Mark(_))));
            self.is(*at, "; = break do else elseif end for if in local repeat return then until while")
                || is_after_operand && (self.variable(*at).is_some() || self.is(*at, "function"))
        };
        self.outermost(start..self.all.len()).find(is_end).unwrap_or(self.all.len())
    }
}

fn is_among(word: &[u8], words: &str) -> bool {
    words.as_bytes().split(|byte| *byte == b' ').any(|one| one == word)
}

/// The first token and its length. A space or a comment has only a length.
fn next(text: &[u8]) -> Option<(Option<Token<'_>>, usize)> {
    let run = |has: fn(&u8) -> bool| &text[..text.iter().take_while(|byte| has(byte)).count()];
    let (token, length) = match text {
        [b' ' | b'\t'..=b'\r', ..] => return Some((None, 1)),
        [b'-', b'-', rest @ ..] => {
            return Some(match long_bracket(rest) {
                Some(level) => (None, 2 + long_length(rest, level)?),
                None => (None, run(|byte| !b"\r\n".contains(byte)).len()),
            });
        }
        _ if let Some(level) = long_bracket(text) => (Token::Text(None), long_length(text, level)?),
        [quote @ (b'"' | b'\''), rest @ ..] => {
            let mut end = 0;
            while rest.get(end)? != quote {
                end += if rest[end] == b'\\' { 2 } else { 1 };
            }
            (Token::Text(Some(&rest[..end]).filter(|inside| !inside.contains(&b'\\'))), end + 2)
        }
        [b'0'..=b'9', ..] => {
            let number = run(|byte| byte.is_ascii_alphanumeric() || b"._".contains(byte));
            (Token::Number(number), number.len())
        }
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
            let name = run(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
            (if is_among(name, KEYWORDS) { Token::Mark(name) } else { Token::Name(name) }, name.len())
        }
        [b'.', b'.', b'.', ..] => (Token::Mark(b"..."), 3),
        [b'.', b'.', ..] | [b'=' | b'~' | b'<' | b'>', b'=', ..] => (Token::Mark(&text[..2]), 2),
        [b'!'..=b'~', ..] => (Token::Mark(&text[..1]), 1),
        _ => return None,
    };
    Some((Some(token), length))
}

/// How many `=` there are in the `[==[` that the text begins with.
fn long_bracket(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"[")?;
    let level = rest.iter().take_while(|byte| **byte == b'=').count();
    (rest.get(level) == Some(&b'[')).then_some(level)
}

fn long_length(text: &[u8], level: usize) -> Option<usize> {
    let closer = format!("]{}]", "=".repeat(level));
    Some(memmem::find(text, closer.as_bytes())? + closer.len())
}
