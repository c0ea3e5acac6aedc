//! Regular expressions, and what they cost.

use regex_automata::meta::{Config, Regex};

use super::cost::BYTES_WRITTEN_PER_UNIT;
use super::error::EvalError;

const MAX_CONSTANT_BYTES: usize = 1 << 20;
const MAX_COMPUTED_BYTES: usize = 256 << 10;
const CACHE_BYTES: usize = 16 * 1024;
const COST_PER_COMPILATION: usize = 2_000;
/// Three bytes such as `\pL` stand for hundreds of ranges.
const COST_PER_SOURCE_BYTE: usize = 200;
/// To ignore case, the compiler goes through every character in a class, and there can be a million.
const COST_PER_FOLDED_CLASS: usize = 100_000;
const HELD_BYTES_PER_FOLDED_CLASS: usize = 16 * 1024;

#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    /// One that is compiled with its checker, and counted against the bundle's allowance with `hold`.
    /// Work that leaves nothing behind counts too, so that no bundle takes minutes to compile.
    pub fn constant(source: &str, mut hold: impl FnMut(usize) -> Result<(), String>) -> Result<Pattern, String> {
        hold(folded_classes(source).saturating_mul(HELD_BYTES_PER_FOLDED_CLASS))?;
        match Pattern::compile(source, Regex::config().nfa_size_limit(Some(MAX_CONSTANT_BYTES))) {
            Ok(pattern) => hold(pattern.0.memory_usage() + CACHE_BYTES).map(|()| pattern),
            Err((cause, built_bytes)) => hold(built_bytes).and(Err(cause)),
        }
    }

    /// One that is compiled for a single search, and paid for with `spend`.
    pub fn computed(source: &str, mut spend: impl FnMut(usize) -> Result<(), EvalError>) -> Result<Pattern, EvalError> {
        spend(source.len().saturating_mul(COST_PER_SOURCE_BYTE).saturating_add(COST_PER_COMPILATION))?;
        spend(folded_classes(source).saturating_mul(COST_PER_FOLDED_CLASS))?;
        // What only makes later searches faster is not worth building.
        let once = Regex::config().dfa(false).onepass(false).hybrid(false).auto_prefilter(false);
        match Pattern::compile(source, once.nfa_size_limit(Some(MAX_COMPUTED_BYTES))) {
            Ok(pattern) => spend(pattern.0.memory_usage()).map(|()| pattern),
            Err((cause, built_bytes)) => spend(built_bytes).and(Err(EvalError::invalid(cause))),
        }
    }

    /// A failure comes with the bytes that were built before it.
    fn compile(source: &str, config: Config) -> Result<Pattern, (String, usize)> {
        let built = Regex::builder().configure(config.hybrid_cache_capacity(CACHE_BYTES)).build(source);
        built.map(Pattern).map_err(|error| {
            let cause = error.syntax_error().map_or("it is too large".into(), ToString::to_string);
            let cause = cause.lines().last().unwrap_or_default().replace("error: ", "");
            (format!("bad pattern: {cause}"), error.size_limit().unwrap_or(0))
        })
    }

    /// At worst, each byte is tried in each state of the pattern.
    pub fn search_cost(&self, text: &str) -> usize {
        text.len().saturating_mul(1 + self.0.memory_usage() / 1024) / BYTES_WRITTEN_PER_UNIT
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

/// At least as many as there are.
fn folded_classes(source: &str) -> usize {
    let sets_the_flag = |group: &str| group.chars().take_while(|c| !matches!(c, ')' | ':' | '<')).any(|c| c == 'i');
    if !source.split("(?").skip(1).any(sets_the_flag) {
        return 0;
    }
    ["[", "\\p", "\\P", "&&", "--", "~~"].iter().map(|opening| source.matches(opening).count()).sum()
}
