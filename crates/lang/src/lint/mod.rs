//! Mistakes in a checker that compiles: misspelt names, impossible types, and checks that could never fail.
//!
//! An error is something that cannot work for any event. What only might be wrong is a warning. A `Program` is compiled
//! without this, so a stricter version never stops a checker that was already admitted.

mod comparisons;
mod inference;
mod live;
mod names;
mod parsed;
mod redactions;
mod rules;
mod signatures;
#[cfg(test)]
mod tests;
mod truth;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use inference::Fact;
pub use live::live_warnings;
use parsed::ParsedChecker;
pub use redactions::misspelt_redactions;
use telltale_cel::{Form, Fuel, UserFunctions};
use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::spec::CheckerSpec;

use crate::checker::{Settings, Signature, function_field};

/// The most errors, and the most warnings, for one checker.
const MAX_DIAGNOSTICS: usize = 50;

/// Lints the checkers of one bundle. It must run inside `with_parser_stack`.
pub struct Linter {
    params: BTreeMap<String, Fact>,
    unused_params: BTreeSet<String>,
    functions: Arc<UserFunctions>,
    used_functions: BTreeSet<Arc<str>>,
    /// Bounds constant folding. Once it is spent, fewer mistakes are found.
    fuel: Fuel,
}

impl Linter {
    pub fn new(Settings { params, functions, .. }: &Settings) -> Linter {
        Linter {
            params: params.iter().map(|(name, value)| (name.clone(), Fact::constant(value))).collect(),
            unused_params: params.keys().cloned().collect(),
            functions: functions.clone(),
            used_functions: BTreeSet::new(),
            fuel: Fuel::full(),
        }
    }

    /// The warnings for a checker that has compiled, or else its errors.
    pub fn check(&mut self, spec: &CheckerSpec) -> Result<Vec<Diagnostic>, Diagnostics> {
        let parsed = ParsedChecker::of(spec, &self.functions);
        self.used_functions.extend(parsed.expressions().flat_map(|expression| expression.functions.iter().cloned()));
        for reference in parsed.expressions().flat_map(|expression| expression.tree.references()) {
            if let Form::Param(name) = &reference.form {
                self.unused_params.remove(name);
            }
        }
        let mut lints = Lints::default();
        names::check(&parsed, &self.params, &mut lints);
        rules::check(&parsed, &self.params, &mut self.fuel, &mut lints);
        let named = |found: Vec<Diagnostic>| found.into_iter().map(|found| found.in_checker(&spec.name)).collect();
        Diagnostics(named(lints.errors)).or(named(lints.warnings))
    }

    /// Rewords the faults of a checker that has not compiled, where the rest of it shows what was meant.
    pub fn explain(&self, spec: &CheckerSpec, mut faults: Diagnostics) -> Diagnostics {
        // Nothing is inlined, since the fault may be that the functions expand to too much.
        let parsed = ParsedChecker::of(spec, &UserFunctions::default());
        for better in names::misplaced(&parsed, &self.params).take(MAX_DIAGNOSTICS) {
            if let Some(fault) = faults.0.iter_mut().find(|fault| fault.field == better.field) {
                *fault = better.in_checker(&spec.name);
            }
        }
        faults
    }

    /// Warnings for the params that no checker so far has read.
    pub fn unused_params(&self) -> impl Iterator<Item = Diagnostic> {
        self.unused_params.iter().take(MAX_DIAGNOSTICS).map(|name| {
            Diagnostic::new(
                format!("spec.params.{name}"),
                format!("no checker reads `params.{name}`; use it or remove it"),
            )
        })
    }

    /// Warnings for those of the bundle's functions that no checker so far has called.
    pub fn unused_functions(&self, sources: &BTreeMap<String, String>) -> Vec<Diagnostic> {
        let unused = sources.keys().filter_map(|text| {
            let name = Signature::parse(text).ok()?.name;
            let message = format!("no checker calls `{name}`; use it or remove it");
            (!self.used_functions.contains(name)).then(|| Diagnostic::new(function_field(text), message))
        });
        unused.take(MAX_DIAGNOSTICS).collect()
    }
}

#[derive(Default)]
struct Lints {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

impl Lints {
    fn error(&mut self, error: Diagnostic) {
        if self.errors.len() < MAX_DIAGNOSTICS {
            self.errors.push(error);
        }
    }

    fn warn(&mut self, warning: Diagnostic) {
        if self.warnings.len() < MAX_DIAGNOSTICS {
            self.warnings.push(warning);
        }
    }
}
