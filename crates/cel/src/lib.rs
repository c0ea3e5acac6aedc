//! CEL: parsed by the `cel` crate, lowered to a tree over slots, and run here.
//!
//! The crate's own evaluator has no cost limit and no unknowns, and a checker needs both.

mod calendar;
mod collections;
mod conversions;
mod error;
mod eval;
mod expr;
mod format;
mod functions;
mod lower;
mod operators;
mod parse;
mod pattern;
mod strings;
mod syntax;
#[cfg(test)]
mod tests;

pub use conversions::type_named;
pub use error::{EvalError, Evaluated, expected, truth};
pub use eval::{Frame, Fuel, Liveness, MAX_VALUE_DEPTH, Withheld};
pub use expr::{EventField, Expr};
pub use functions::{FUNCTIONS, Function, PRESENT_ENTRIES, Style};
pub use lower::{Access, Lowered, Names, Reading};
pub use parse::{Fault, with_parser_stack};
pub use syntax::{Form, Macro, MacroKind, Node};
