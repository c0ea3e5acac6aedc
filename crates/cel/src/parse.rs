//! The `cel` crate's parser, made safe for any input.

use cel::common::ast::{IdedExpr, SourceInfo};
use cel::parser::{ParseError, Parser};
use telltale_core::text::shorten;

const MAX_EXPRESSION_BYTES: usize = 16 * 1024;
const MAX_NESTING: u16 = 48;
const PARSER_STACK_BYTES: usize = 256 << 20;

/// Why an expression does not compile, and at which byte.
#[derive(Debug)]
pub struct CompileError {
    pub offset: usize,
    pub message: String,
}

impl CompileError {
    pub fn new(offset: usize, message: impl Into<String>) -> CompileError {
        CompileError { offset, message: message.into() }
    }
}

/// Runs `work` where it may parse. The parser recurses deeply, with large frames; pages of the stack that it does
/// not reach cost nothing. A panic inside it becomes an error.
pub fn with_parser_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("cannot start the CEL parser: {error}"))?;
        thread.join().map_err(|_| "the CEL parser failed on one of the expressions".to_owned())
    })
}

pub fn parse(source: &str) -> Result<(IdedExpr, SourceInfo), CompileError> {
    if source.trim().is_empty() {
        return Err(CompileError::new(0, "the expression is empty"));
    }
    if source.len() > MAX_EXPRESSION_BYTES {
        return Err(CompileError::new(0, format!("the expression is longer than {MAX_EXPRESSION_BYTES} bytes")));
    }
    let parser =
        Parser::new().max_recursion_depth(MAX_NESTING).enable_optional_syntax(true).enable_ident_escape_syntax(true);
    parser.parse_with_source_info(source).map_err(|errors| match errors.errors.first() {
        Some(error) => CompileError::new(offset_of(error, source), reword(&error.msg)),
        None => CompileError::new(0, "syntax error"),
    })
}

/// The parser counts lines and characters from one.
fn offset_of(error: &ParseError, source: &str) -> usize {
    let [line, column] = [error.pos.0, error.pos.1].map(|n| usize::try_from(n - 1).unwrap_or(0));
    let start: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
    source[start..].char_indices().nth(column).map_or(source.len(), |(offset, _)| start + offset)
}

/// The parser lists every token that it would have taken, which helps nobody.
fn reword(message: &str) -> String {
    let message = message.trim_start_matches("Syntax error: ");
    let message = message.split(" expecting {").next().unwrap_or(message);
    if message.contains("input '<EOF>'") {
        return "syntax error: the expression ends too soon".into();
    }
    if message.starts_with("token recognition error at: '=") {
        return "syntax error: to compare, write `==`".into();
    }
    let message = message.replace("mismatched input", "unexpected").replace("extraneous input", "unexpected");
    format!("syntax error: {}", shorten(message, 200))
}
