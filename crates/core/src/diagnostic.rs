//! What is wrong with a bundle, and where.

use std::fmt;

use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub checker: Option<String>,
    /// A path from the checker if there is one, else from the top of the manifest.
    pub field: String,
    pub message: String,
    /// The line of the expression that holds the fault, and the characters before the fault.
    excerpt: Option<(String, usize)>,
}

impl Diagnostic {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Diagnostic {
        Diagnostic { checker: None, field: field.into(), message: message.into(), excerpt: None }
    }

    pub fn in_checker(self, name: &str) -> Diagnostic {
        Diagnostic { checker: Some(name.into()), ..self }
    }

    /// Points at a byte of `source`.
    pub fn at(self, source: &str, offset: usize) -> Diagnostic {
        const CONTEXT: usize = 70;
        let (before, after) = source.split_at(source.floor_char_boundary(offset));
        let before: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let before = &before[before.len().saturating_sub(CONTEXT)..];
        let after = after.chars().take_while(|c| *c != '\n').take(CONTEXT);
        let line = before.iter().copied().chain(after).map(|c| if c.is_control() { ' ' } else { c }).collect();
        Diagnostic { excerpt: Some((line, before.len())), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(checker) = &self.checker {
            write!(f, "checker {checker:?}: ")?;
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", printable(&self.field))?;
        }
        f.write_str(&self.message)?;
        match &self.excerpt {
            Some((line, column)) => write!(f, "\n  | {line}\n  | {:column$}^", ""),
            None => Ok(()),
        }
    }
}

/// The reasons why a bundle is refused.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        if !self.0.contains(&diagnostic) {
            self.0.push(diagnostic);
        }
    }

    /// Notes a failure and goes on, so that one run shows every fault.
    pub fn note<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        result.map_err(|faults| faults.into().0.into_iter().for_each(|fault| self.push(fault))).ok()
    }

    pub fn or<T>(self, value: T) -> Result<T, Diagnostics> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Diagnostics {
        Diagnostics(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        let shown: Vec<String> = self.0.iter().take(SHOWN).map(Diagnostic::to_string).collect();
        f.write_str(&shown.join("\n"))?;
        match self.0.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more"),
        }
    }
}

impl std::error::Error for Diagnostics {}
