//! How an evaluation ends without a value, and which cause wins when there are two.

use std::sync::Arc;

use telltale_core::value::Value;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EvalError {
    /// It needs state that is not known.
    Unknown,
    Error(String),
    /// An error that `&&` and `||` cannot absorb.
    TooCostly,
}

impl EvalError {
    /// What to tell the checker's author, unless the checker is not at fault.
    pub fn into_error(self) -> Option<String> {
        match self {
            EvalError::Unknown => None,
            EvalError::Error(message) => Some(message),
            EvalError::TooCostly => Some("the cost limit is exceeded".into()),
        }
    }
}

pub type Evaluated = Result<Value, EvalError>;

pub(super) fn error(message: impl Into<String>) -> EvalError {
    EvalError::Error(message.into())
}

pub(super) fn known(value: Evaluated) -> Evaluated {
    value.and_then(|value| if value.is_known() { Ok(value) } else { Err(EvalError::Unknown) })
}

/// Where both operands are needed, an error wins over an unknown: no state would have mended it.
pub(super) fn both<A, B>(a: Result<A, EvalError>, b: Result<B, EvalError>) -> Result<(A, B), EvalError> {
    match (a, b) {
        (Ok(a), Ok(b)) => Ok((a, b)),
        (_, Err(cause @ EvalError::TooCostly)) | (Ok(_) | Err(EvalError::Unknown), Err(cause)) | (Err(cause), _) => {
            Err(cause)
        }
    }
}

pub(super) fn append(values: Result<Vec<Value>, EvalError>, value: Evaluated) -> Result<Vec<Value>, EvalError> {
    let (mut values, value) = both(values, value)?;
    values.push(value);
    Ok(values)
}

pub(super) fn as_optional(value: Evaluated) -> Result<Option<Arc<Value>>, EvalError> {
    match value? {
        Value::Optional(inner) => Ok(inner),
        other => Err(expected("an optional", &other)),
    }
}

pub fn truth(value: Evaluated) -> Result<bool, EvalError> {
    match value? {
        Value::Bool(flag) => Ok(flag),
        other => Err(expected("true or false", &other)),
    }
}

pub fn expected(wanted: &str, found: &Value) -> EvalError {
    EvalError::Error(format!("expected {wanted}, found a value of type {}", found.type_name()))
}
