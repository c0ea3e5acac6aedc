//! CEL: parsed by the `cel` crate, lowered to a tree over slots, and run here.
//!
//! The crate's own evaluator has no cost limit and no unknowns, and a checker needs both.

mod calendar;
mod collections;
mod conversions;
mod cost;
mod error;
mod eval;
mod expr;
mod fold;
mod format;
mod functions;
mod inline;
mod lower;
mod operators;
mod parse;
mod pattern;
mod strings;
mod syntax;
#[cfg(test)]
mod tests;

pub use conversions::type_named;
pub use cost::{Fuel, MAX_VALUE_DEPTH};
pub use error::{EvalError, Evaluated, MissingEntry, WrongType, expected, truth};
pub use eval::{Frame, Liveness, Withheld};
pub use expr::{Expr, Loop, LoopBody};
pub use functions::{FUNCTIONS, Function, PRESENT_ENTRIES, Style};
pub use inline::{InlineUsage, UserFunctions};
pub use lower::{Access, Lowered, Names, ShownValue};
pub use parse::{CompileError, with_parser_stack};
pub use syntax::{Form, Macro, MacroKind, Node};
