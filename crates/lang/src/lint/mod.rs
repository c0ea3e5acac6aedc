//! Mistakes in a checker that compiles: misspelt names, impossible types, and checks that could never fail.
//!
//! An error is something that cannot work for any event. What only might be wrong is a warning. A `Program` is compiled
//! without this, so a stricter version never stops a checker that was already admitted.

mod comparisons;
mod inference;
mod names;
mod outline;
mod redactions;
mod rules;
mod signatures;
#[cfg(test)]
mod tests;
mod truth;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use inference::Fact;
use outline::Outline;
pub use redactions::misspelt_redactions;
use telltale_cel::{Form, Fuel};
use telltale_core::diagnostic::{Diagnostic, Diagnostics};
use telltale_core::spec::CheckerSpec;
use telltale_core::value::Value;

/// Of each kind, for one checker.
const MAX_FINDINGS: usize = 50;

/// For one bundle. It must run inside `with_parser_stack`.
pub struct Linter {
    params: BTreeMap<String, Fact>,
    unused_params: BTreeSet<String>,
    /// For working out constants. When it is spent, less is found.
    fuel: Fuel,
}

impl Linter {
    pub fn new(params: &BTreeMap<String, Value>) -> Linter {
        Linter {
            params: params.iter().map(|(name, value)| (name.clone(), Fact::constant(value))).collect(),
            unused_params: params.keys().cloned().collect(),
            fuel: Fuel::full(),
        }
    }

    /// The warnings for a checker that has compiled, or else its errors.
    pub fn check(&mut self, spec: &CheckerSpec) -> Result<Vec<Diagnostic>, Diagnostics> {
        let outline = Outline::of(spec);
        for reference in outline.expressions().flat_map(|expression| expression.tree.references()) {
            if let Form::Param(name) = &reference.form {
                self.unused_params.remove(name);
            }
        }
        let mut findings = Findings::default();
        names::check(&outline, &self.params, &mut findings);
        rules::check(&outline, &self.params, &mut self.fuel, &mut findings);
        let named = |found: Vec<Diagnostic>| found.into_iter().map(|found| found.in_checker(&spec.name)).collect();
        Diagnostics(named(findings.errors)).or(named(findings.warnings))
    }

    /// Rewords the faults of a checker that has not compiled, where the rest of it shows what was meant.
    pub fn explain(&self, spec: &CheckerSpec, mut faults: Diagnostics) -> Diagnostics {
        for better in names::misplaced(&Outline::of(spec), &self.params).take(MAX_FINDINGS) {
            if let Some(fault) = faults.0.iter_mut().find(|fault| fault.field == better.field) {
                *fault = better.in_checker(&spec.name);
            }
        }
        faults
    }

    /// Those that no checker so far has read.
    pub fn unused_params(&self) -> impl Iterator<Item = Diagnostic> {
        self.unused_params.iter().take(MAX_FINDINGS).map(|name| {
            Diagnostic::new(
                format!("spec.params.{name}"),
                format!("no checker reads `params.{name}`; use it or remove it"),
            )
        })
    }
}

#[derive(Default)]
struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

impl Findings {
    fn error(&mut self, error: Diagnostic) {
        if self.errors.len() < MAX_FINDINGS {
            self.errors.push(error);
        }
    }

    fn warn(&mut self, warning: Diagnostic) {
        if self.warnings.len() < MAX_FINDINGS {
            self.warnings.push(warning);
        }
    }
}
