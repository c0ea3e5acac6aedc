//! What Kubernetes takes an unquoted value for. It reads YAML 1.1, as go-yaml 2 does.

/// A double holds every whole number up to here, and Helm reads all numbers as doubles.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Text,
    Null,
    Bool(bool),
    Number,
}

impl Scalar {
    pub fn of_unquoted(text: &str) -> Scalar {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Scalar::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Scalar::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Scalar::Number,
            _ if is_number(text) => Scalar::Number,
            _ => Scalar::Text,
        }
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn is_number(text: &str) -> bool {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return false;
    }
    let digits = text.replace('_', "").to_ascii_lowercase();
    let in_radix = |(prefix, radix): (&str, u32)| {
        unsigned(&digits)
            .strip_prefix(prefix)
            .is_some_and(|rest| !rest.starts_with('+') && u64::from_str_radix(rest, radix).is_ok())
    };
    matches!(unsigned(text), ".inf" | ".Inf" | ".INF")
        || [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().any(in_radix)
        || digits.parse().is_ok_and(f64::is_finite)
}

/// Whether every reader takes this number for the same one, unlike `010`, `1_000` or one that a double rounds.
pub fn is_portable_number(text: &str) -> bool {
    let digits = unsigned(text);
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return digits.parse::<u64>().is_ok_and(|n| n <= MAX_EXACT_INTEGER && n.to_string() == digits);
    }
    digits.parse().is_ok_and(f64::is_finite)
}

/// Whether `expression` has an unclosed quote.
pub fn ends_in_a_string(expression: &str) -> bool {
    unclosed(expression).0
}

/// Whether `expression` has an unclosed quote or parenthesis.
pub fn is_unfinished(expression: &str) -> bool {
    let (in_string, parentheses) = unclosed(expression);
    in_string || parentheses > 0
}

fn unclosed(expression: &str) -> (bool, isize) {
    let mut quote = None;
    let mut parentheses = 0;
    let mut bytes = expression.bytes();
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(open), _) => quote = quote.filter(|_| byte != open),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(') => parentheses += 1,
            (None, b')') => parentheses -= 1,
            (None, _) => {}
        }
    }
    (quote.is_some(), parentheses)
}
