//! Parses the syntax that checkers add to CEL: `state.a[k] = expression`, `delete state.a[k]`, `forget state.a[k]`, and a `let`'s `name =
//! expression`.

use std::ops::Range;

use telltale_cel::{Access, CompileError, Expr, Lowered, Names};

#[derive(Debug)]
pub struct Statement {
    pub variable: usize,
    /// The keys that lead from the variable to the target.
    pub path: Vec<Expr>,
    /// `None` deletes the target, or forgets it.
    pub value: Option<Expr>,
    /// Whether it makes the target doubtful.
    pub forgets: bool,
}

const FORMS: &str =
    "write `state.NAME = expression`, `state.NAME[key] = expression`, `delete state.NAME` or `forget state.NAME`";

impl Statement {
    pub fn compile(source: &str, names: &mut Names, access: Access) -> Result<Statement, CompileError> {
        let (target, value) = target_and_value(source).ok_or(CompileError::new(0, FORMS))?;
        let not_a_target = CompileError::new(target.start, FORMS);
        if !source[target.clone()].trim_start().starts_with("state") {
            return Err(not_a_target);
        }
        let mut target = lower_part(source, target, names, access)?.expr;
        let mut path = Vec::new();
        while let Expr::Entry(entry) = target {
            path.insert(0, entry.key);
            target = entry.container;
        }
        let Expr::State(variable) = target else { return Err(not_a_target) };
        let value = value.map(|value| lower_part(source, value, names, access)).transpose()?;
        let forgets = after_keyword(source, "forget").is_some();
        Ok(Statement { variable, path, value: value.map(|value| value.expr), forgets })
    }
}

/// Where the two sides of a statement or a `let` are. A `delete` and a `forget` have no value.
pub fn target_and_value(source: &str) -> Option<(Range<usize>, Option<Range<usize>>)> {
    match after_keyword(source, "delete").or(after_keyword(source, "forget")) {
        Some(rest) => Some((source.len() - rest.len()..source.len(), None)),
        None => assignment_sign(source).map(|sign| (0..sign, Some(sign + 1..source.len()))),
    }
}

fn after_keyword<'a>(source: &'a str, keyword: &str) -> Option<&'a str> {
    source
        .trim_start()
        .strip_prefix(keyword)
        .filter(|rest| rest.starts_with(char::is_whitespace) && !rest.trim_start().starts_with('='))
}

/// Compiles a `let`, and binds its name for the expressions after it.
pub fn bind(source: &str, names: &mut Names) -> Result<Expr, CompileError> {
    let sign = assignment_sign(source).ok_or(CompileError::new(0, "write `name = expression`"))?;
    let name = source[..sign].trim();
    if !is_identifier(name) {
        return Err(CompileError::new(0, format!("{name:?} cannot be a name; write `name = expression`")));
    }
    if names.is_taken(name) {
        return Err(CompileError::new(0, format!("the name `{name}` is already in use")));
    }
    let value = lower_part(source, sign + 1..source.len(), names, Access::Everything);
    // Bound even after a fault, so that its uses do not each raise another.
    names.bind(name, value.as_ref().is_ok_and(|value| value.reads_state));
    Ok(value?.expr)
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !matches!(name, "true" | "false" | "null" | "in")
}

fn lower_part(source: &str, part: Range<usize>, names: &mut Names, access: Access) -> Result<Lowered, CompileError> {
    let start = part.start;
    names.lower(&source[part], access).map_err(|fault| CompileError { offset: start + fault.offset, ..fault })
}

/// The first `=` that is not in a string or a comparison.
pub fn assignment_sign(source: &str) -> Option<usize> {
    let mut bytes = source.bytes().enumerate().peekable();
    let mut quote = None;
    while let Some((offset, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(open), _) => quote = quote.filter(|_| byte != open),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'=' | b'!' | b'<' | b'>') if bytes.next_if(|(_, next)| *next == b'=').is_some() => {}
            (None, b'=') => return Some(offset),
            (None, _) => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_assignment_sign_is_told_from_others() {
        for (source, value) in
            [("state.a = b == c", Some(" b == c")), ("state.a['=\\'='][b >= 1]=!c", Some("!c")), ("state.a == 1", None)]
        {
            assert_eq!(super::assignment_sign(source).map(|sign| &source[sign + 1..]), value, "{source}");
        }
    }
}
