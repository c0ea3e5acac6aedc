//! A bundle's `functions`: their signatures, and the faults that their bodies have wherever they are called.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use telltale_cel::{Access, Names, Node, UserFunctions};
use telltale_core::diagnostic::{Diagnostic, Diagnostics};

use super::statement::is_identifier;

const MAX_FUNCTIONS: usize = 256;
const MAX_PARAMETERS: usize = 16;
const MAX_SIGNATURE_BYTES: usize = 256;

/// `name(parameters)`.
pub struct Signature<'a> {
    pub name: &'a str,
    pub parameters: Vec<&'a str>,
}

impl<'a> Signature<'a> {
    pub fn parse(text: &'a str) -> Result<Signature<'a>, String> {
        let form = "write a function's name and its parameters, as in `checked(name)` or `limit()`";
        let (name, list) = text.trim().strip_suffix(')').and_then(|text| text.split_once('(')).ok_or(form)?;
        let name = name.trim();
        let parameters: Vec<_> = list.split(',').map(str::trim).filter(|_| !list.trim().is_empty()).collect();
        if !is_identifier(name) || !parameters.iter().copied().all(is_identifier) {
            return Err(form.into());
        }
        if parameters.len() > MAX_PARAMETERS || text.len() > MAX_SIGNATURE_BYTES {
            return Err(format!("a signature has at most {MAX_PARAMETERS} parameters and {MAX_SIGNATURE_BYTES} bytes"));
        }
        let mut taken = BTreeSet::from(["state", "params"]);
        match parameters.iter().find(|parameter| !taken.insert(parameter)) {
            Some(parameter) => Err(format!("the name `{parameter}` is already in use")),
            None => Ok(Signature { name, parameters }),
        }
    }
}

pub fn function_field(signature: &str) -> String {
    format!("spec.functions.{signature}")
}

/// Gives the functions to `names`, which has the bundle's params.
pub(super) fn define(sources: &BTreeMap<String, String>, names: &mut Names) -> Result<(), Diagnostics> {
    if sources.len() > MAX_FUNCTIONS {
        return Err(Diagnostic::new("spec.functions", format!("there are more than {MAX_FUNCTIONS}")).into());
    }
    let mut faults = Diagnostics::default();
    let mut functions = UserFunctions::default();
    for (signature, source) in sources {
        faults.note(define_one(signature, source, &mut functions));
    }
    // A function that is missing would be a fault in each of its callers too.
    names.functions = Arc::new(faults.or(functions)?);
    let mut faults = Diagnostics::default();
    for (signature, source) in sources {
        for parameter in Signature::parse(signature).iter().flat_map(|signature| &signature.parameters) {
            names.bind(parameter, false);
        }
        let lowered = names.lower(source, Access::Everything);
        names.unbind_all();
        faults.note(lowered.map_err(|it| Diagnostic::new(function_field(signature), it.message).at(source, it.offset)));
    }
    faults.or(())
}

fn define_one(signature: &str, source: &str, functions: &mut UserFunctions) -> Result<(), Diagnostic> {
    let fault = |message| Diagnostic::new(function_field(signature), message);
    let Signature { name, parameters } = Signature::parse(signature).map_err(fault)?;
    let body = Node::parse(source).map_err(|error| fault(error.message).at(source, error.offset))?;
    functions.define(name, parameters.into_iter().map(String::from).collect(), body).map_err(fault)
}

/// Those of `sources` that have one of these names.
pub(super) fn named(sources: &BTreeMap<String, String>, names: &BTreeSet<Arc<str>>) -> BTreeMap<String, String> {
    let is_named = |text: &str| Signature::parse(text).is_ok_and(|signature| names.contains(signature.name));
    sources.iter().filter(|(text, _)| is_named(text)).map(|(text, body)| (text.clone(), body.clone())).collect()
}
