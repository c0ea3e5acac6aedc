//! The error that a checker hits at run time, such as a missing field or a value of the wrong type.

use std::fmt;

use smol_str::SmolStr;
use telltale_cel::EvalError;
use telltale_core::text::shorten;

const MAX_SHOWN_OP_BYTES: usize = 60;

/// An expression that could not be evaluated for an event. It is the checker's fault, and never a violation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleError {
    /// The rule's index in its checker.
    pub rule: usize,
    pub field: RuleField,
    /// The event's `op`.
    pub op: SmolStr,
    /// Never [`EvalError::Unknown`], which makes a check inconclusive instead.
    pub cause: EvalError,
}

impl RuleError {
    /// The same error, fit for a log.
    pub fn without_values(&self) -> RuleError {
        RuleError { cause: self.cause.without_values(), op: self.op.clone(), ..*self }
    }
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = &self.cause;
        let op = shorten(self.op.to_string(), MAX_SHOWN_OP_BYTES);
        if !matches!(self.field, RuleField::CheckerIf | RuleField::CheckerKeys) {
            write!(f, "rules[{}].", self.rule)?;
        }
        write!(f, "{}: {cause} (in a {op:?} event)", self.field.as_str())
    }
}

impl std::error::Error for RuleError {}

/// The fields of a rule that hold expressions, and those of its checker that act before them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleField {
    CheckerIf,
    CheckerKeys,
    Each,
    Key,
    Keys,
    If,
    Let,
    Assert,
    WithinExpression,
    MessageExpression,
    Update,
}

impl RuleField {
    /// The field's name in a manifest.
    pub fn as_str(self) -> &'static str {
        match self {
            RuleField::Each => "each",
            RuleField::Key => "key",
            RuleField::Keys | RuleField::CheckerKeys => "keys",
            RuleField::If | RuleField::CheckerIf => "if",
            RuleField::Let => "let",
            RuleField::Assert => "assert",
            RuleField::WithinExpression => "withinExpression",
            RuleField::MessageExpression => "messageExpression",
            RuleField::Update => "update",
        }
    }
}
