//! A bundle's own functions. A call is replaced by the function's body before anything else reads the expression.
//!
//! An argument goes where the body names its parameter. So `has(m.a)` still asks without reading, and an argument in
//! a branch that is not taken raises no error.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::functions::{Style, built_in_names};
use super::parse::CompileError;
use super::syntax::{Form, MAX_DEPTH, Macro, Node};

/// What the calls in one expression may expand to.
const MAX_PARTS: usize = 10_000;
/// A long name or literal counts as one more part for each this many bytes.
const BYTES_PER_PART: usize = 64;
const MAX_CALL_DEPTH: usize = 16;
/// Joins the name of a body's loop variable to a number. No name that is written can have it.
const RENAMED: char = '#';

#[derive(Debug, Default)]
pub struct UserFunctions(BTreeMap<Arc<str>, Definition>);

#[derive(Debug)]
struct Definition {
    parameters: Vec<String>,
    body: Node,
}

/// What inlining has used, also if it failed.
#[derive(Debug, Default)]
pub struct InlineUsage {
    pub functions: BTreeSet<Arc<str>>,
    pub parts: usize,
}

impl UserFunctions {
    pub fn define(&mut self, name: &str, parameters: Vec<String>, body: Node) -> Result<(), String> {
        if built_in_names().any(|known| known == name) {
            return Err(format!("`{name}` is a built-in function; choose another name"));
        }
        if self.0.contains_key(name) {
            return Err(format!("another function is called `{name}`"));
        }
        self.0.insert(name.into(), Definition { parameters, body });
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|name| &**name)
    }

    /// The tree with no call of these functions left. Each part of a body gets the position of the call.
    pub fn inline(&self, tree: &Node, usage: &mut InlineUsage) -> Result<Node, CompileError> {
        Inliner { functions: self, usage, open_calls: 0, depth: 0 }.node(tree, &Scope::default())
    }
}

/// A loop variable's name as its author wrote it.
pub(super) fn written_name(name: &str) -> &str {
    name.split(RENAMED).next().unwrap_or(name)
}

/// What names mean in the text that is being copied.
#[derive(Clone, Default)]
struct Scope<'a> {
    /// `None` outside any body.
    call: Option<&'a Call<'a>>,
    /// The body's loop variables, by their new names.
    variables: Vec<String>,
}

struct Call<'a> {
    name: &'a Arc<str>,
    parameters: &'a [String],
    arguments: &'a [Node],
    caller: &'a Scope<'a>,
    /// Of the outermost call.
    offset: usize,
}

impl Scope<'_> {
    /// `form`, in the place of `written`.
    fn node(&self, written: &Node, form: Form) -> Node {
        Node { offset: self.offset(written), form, function: self.call.map(|call| call.name.clone()) }
    }

    fn offset(&self, written: &Node) -> usize {
        self.call.map_or(written.offset, |call| call.offset)
    }

    /// The functions whose bodies led here, outermost first.
    fn callers(&self) -> Vec<&str> {
        let calls = std::iter::successors(self.call, |call| call.caller.call);
        let mut names: Vec<&str> = calls.map(|call| &**call.name).collect();
        names.reverse();
        names
    }

    fn fault(&self, written: &Node, message: String) -> CompileError {
        self.node(written, Form::List(Vec::new())).fault(message)
    }
}

struct Inliner<'a> {
    functions: &'a UserFunctions,
    usage: &'a mut InlineUsage,
    open_calls: usize,
    depth: usize,
}

impl Inliner<'_> {
    fn node(&mut self, node: &Node, scope: &Scope) -> Result<Node, CompileError> {
        if self.open_calls > 0 {
            self.usage.parts += 1 + text_bytes(&node.form) / BYTES_PER_PART;
            if self.usage.parts > MAX_PARTS {
                let problem = format!("with its functions written out, the expression has over {MAX_PARTS} parts");
                return Err(scope.fault(node, problem + "; split it with `let`"));
            }
            if self.depth >= MAX_DEPTH {
                let problem = "with its functions written out, the expression is nested too deeply";
                return Err(scope.fault(node, format!("{problem}; split it with `let`")));
            }
        }
        match &node.form {
            Form::Name(name) if let Some(call) = scope.call => self.name_in_body(node, name, call, scope),
            Form::Call { name, style: Style::Global, operands }
                if let Some(function) = self.functions.0.get_key_value(name.as_str()) =>
            {
                self.call(node, function, operands, scope)
            }
            form => {
                self.depth += 1;
                let form = self.form(form, scope)?;
                self.depth -= 1;
                Ok(scope.node(node, form))
            }
        }
    }

    fn name_in_body(&mut self, node: &Node, name: &str, call: &Call, scope: &Scope) -> Result<Node, CompileError> {
        if let Some(variable) = scope.variables.iter().rfind(|variable| written_name(variable) == name) {
            return Ok(scope.node(node, Form::Name(variable.clone())));
        }
        match call.parameters.iter().zip(call.arguments).find(|(parameter, _)| *parameter == name) {
            Some((_, argument)) => self.node(argument, call.caller),
            None => Ok(scope.node(node, Form::Global(name.into()))),
        }
    }

    fn call(
        &mut self,
        node: &Node,
        (name, Definition { parameters, body }): (&Arc<str>, &Definition),
        arguments: &[Node],
        scope: &Scope,
    ) -> Result<Node, CompileError> {
        if parameters.len() != arguments.len() {
            let signature = format!("{name}({})", parameters.join(", "));
            let message = format!("`{signature}` takes {} argument(s), not {}", parameters.len(), arguments.len());
            return Err(scope.fault(node, message));
        }
        let offset = scope.offset(node);
        let callers = scope.callers();
        if let Some(first) = callers.iter().position(|caller| *caller == &**name) {
            let cycle = callers[first..].join(" -> ");
            return Err(CompileError::new(offset, format!("`{name}` calls itself ({cycle} -> {name}), and may not")));
        }
        if callers.len() >= MAX_CALL_DEPTH {
            return Err(scope.fault(node, format!("functions call each other more than {MAX_CALL_DEPTH} deep")));
        }
        self.usage.functions.insert(name.clone());
        let call = Call { name, parameters, arguments, caller: scope, offset };
        self.open_calls += 1;
        let inlined = self.node(body, &Scope { call: Some(&call), variables: Vec::new() });
        self.open_calls -= 1;
        inlined
    }

    fn form(&mut self, form: &Form, scope: &Scope) -> Result<Form, CompileError> {
        let mut all = |nodes: &[Node]| nodes.iter().map(|node| self.node(node, scope)).collect::<Result<Vec<_>, _>>();
        Ok(match form {
            Form::Literal(_) | Form::Name(_) | Form::Global(_) | Form::State(_) | Form::Param(_) => form.clone(),
            Form::List(elements) => Form::List(all(elements)?),
            Form::Map(parts) => Form::Map(all(parts)?),
            Form::Call { name, style, operands } => {
                Form::Call { name: name.clone(), style: *style, operands: all(operands)? }
            }
            Form::Entry { container, key, dotted } => Form::Entry {
                container: self.node(container, scope)?.into(),
                key: self.node(key, scope)?.into(),
                dotted: *dotted,
            },
            Form::Has(path) => Form::Has(self.node(path, scope)?.into()),
            Form::Optional(path) => Form::Optional(self.node(path, scope)?.into()),
            Form::Macro(call) => Form::Macro(self.looping(call, scope)?.into()),
        })
    }

    /// A body's loop variables are renamed, so that they hide no name in an argument.
    fn looping(&mut self, call: &Macro, scope: &Scope) -> Result<Macro, CompileError> {
        let mut variables = call.variables.clone();
        let mut inside = scope.clone();
        if scope.call.is_some() {
            variables = variables.iter().map(|name| format!("{name}{RENAMED}{}", self.depth)).collect();
            inside.variables.extend(variables.iter().cloned());
        }
        Ok(Macro {
            kind: call.kind,
            range: self.node(&call.range, scope)?,
            variables,
            keep: call.keep.as_ref().map(|keep| self.node(keep, &inside)).transpose()?,
            body: self.node(&call.body, &inside)?,
        })
    }
}

fn text_bytes(form: &Form) -> usize {
    match form {
        Form::Literal(value) => value.weight(),
        Form::Name(name) | Form::Global(name) | Form::State(name) | Form::Param(name) => name.len(),
        Form::Call { name, .. } => name.len(),
        Form::Macro(call) => call.variables.iter().map(String::len).sum(),
        Form::Entry { .. } | Form::Has(_) | Form::Optional(_) | Form::List(_) | Form::Map(_) => 0,
    }
}
