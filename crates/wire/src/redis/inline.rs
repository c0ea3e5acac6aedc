//! Splits a command that was typed as a line, as Redis does.

use super::resp::Word;
use crate::decoder::Stop;

const UNBALANCED: Stop = Stop::Malformed("a command with unbalanced quotes");

pub fn words(line: &[u8]) -> Result<Vec<Word>, Stop> {
    // Redis takes the line as a C string.
    let mut rest = line.split(|byte| *byte == 0).next().unwrap_or_default();
    let mut words = Vec::new();
    while let Some(start) = rest.iter().position(|byte| !is_space(*byte)) {
        rest = &rest[start..];
        let end = rest.iter().position(|byte| b" \t\r\"'".contains(byte)).unwrap_or(rest.len());
        let mut word = rest[..end].to_vec();
        rest = match &rest[end..] {
            [quote @ (b'"' | b'\''), quoted @ ..] => unquote(*quote, quoted, &mut word)?,
            after => after,
        };
        words.push(Word::new(&word));
    }
    Ok(words)
}

/// Gives what follows the closing quote.
fn unquote<'a>(quote: u8, mut rest: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], Stop> {
    loop {
        let mut hex = [0];
        let (byte, length) = match (quote, rest) {
            (b'"', [b'\\', b'x', a, b, ..]) if hex::decode_to_slice([*a, *b], &mut hex).is_ok() => (hex[0], 4),
            (b'"', [b'\\', escaped, ..]) => (unescape(*escaped), 2),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, after @ ..]) if *byte == quote => {
                return if after.first().is_none_or(|next| is_space(*next)) { Ok(after) } else { Err(UNBALANCED) };
            }
            (_, [byte, ..]) => (*byte, 1),
            (_, []) => return Err(UNBALANCED),
        };
        word.push(byte);
        rest = &rest[length..];
    }
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 8,
        b'a' => 7,
        other => other,
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | 9..=13)
}
