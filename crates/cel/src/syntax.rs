//! An expression as it is written, with its macros whole and a position for each part. Lowering and lint both read it.

use std::sync::Arc;

use cel::common::ast::{self, CallExpr, ComprehensionExpr, EntryExpr, IdedExpr, LiteralValue, SourceInfo, operators};
use telltale_core::value::Value;

use super::conversions::type_named;
use super::functions::{PRESENT_ENTRIES, Style};
use super::parse::{CompileError, parse};

/// Bounds the recursion of all that walks an expression.
pub(super) const MAX_DEPTH: usize = 100;

#[derive(Clone, Debug)]
pub struct Node {
    /// The byte to point at: an operator's sign, a function's name, or else the first.
    pub offset: usize,
    pub form: Form,
    /// The bundle's function from whose body it was copied.
    pub function: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub enum Form {
    Literal(Value),
    Name(String),
    /// A name in a function's body that no local of the caller hides.
    Global(String),
    State(String),
    Param(String),
    /// `a.b` or `a[b]`.
    Entry {
        container: Box<Node>,
        key: Box<Node>,
        dotted: bool,
    },
    Has(Box<Node>),
    /// `a.?b` or `a[?b]`, around the path without its `?`.
    Optional(Box<Node>),
    List(Vec<Node>),
    /// Keys and values by turns.
    Map(Vec<Node>),
    /// An operator too. A method's receiver is the first operand.
    Call {
        name: String,
        style: Style,
        operands: Vec<Node>,
    },
    Macro(Box<Macro>),
}

/// `range.kind(variables, keep, body)`.
#[derive(Clone, Debug)]
pub struct Macro {
    pub kind: MacroKind,
    pub range: Node,
    pub variables: Vec<String>,
    pub keep: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MacroKind {
    All,
    Exists,
    ExistsOne,
    /// `filter`, `map` and `transformList`.
    ToList,
    /// `transformMap`.
    ToMap,
    /// `transformMapEntry`.
    ToEntries,
    OptMap,
    OptFlatMap,
}

impl Node {
    fn new(offset: usize, form: Form) -> Node {
        Node { offset, form, function: None }
    }

    /// Must run inside `with_parser_stack`.
    pub fn parse(source: &str) -> Result<Node, CompileError> {
        let (tree, positions) = parse(source)?;
        Reader { positions, depth: 0, loop_variables: Vec::new() }.node(&tree)
    }

    pub fn fault(&self, message: impl Into<String>) -> CompileError {
        CompileError::new(self.offset, self.naming_function(message.into()))
    }

    /// Says which function a message is about, since the position is only that of a call.
    pub fn naming_function(&self, message: String) -> String {
        match &self.function {
            Some(function) => format!("in the function `{function}`: {message}"),
            None => message,
        }
    }

    /// The text, if it is a string literal.
    pub fn as_text(&self) -> Option<&str> {
        match &self.form {
            Form::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    /// Every `Name`, `State` and `Param` in it, but for the variables of its own macros.
    pub fn references(&self) -> Vec<&Node> {
        match &self.form {
            Form::Literal(_) | Form::Global(_) => Vec::new(),
            Form::Name(_) | Form::State(_) | Form::Param(_) => vec![self],
            Form::Entry { container, key, .. } => [container.references(), key.references()].concat(),
            Form::Has(path) | Form::Optional(path) => path.references(),
            Form::List(parts) | Form::Map(parts) | Form::Call { operands: parts, .. } => {
                parts.iter().flat_map(Node::references).collect()
            }
            Form::Macro(call) => {
                let is_bound = |node: &&Node| matches!(&node.form, Form::Name(name) if call.variables.contains(name));
                let inside = call.keep.iter().chain([&call.body]).flat_map(Node::references);
                call.range.references().into_iter().chain(inside.filter(|node| !is_bound(node))).collect()
            }
        }
    }

    fn inside_call(self, function: &str) -> Node {
        Node::new(self.offset, Form::Call { name: function.into(), style: Style::Global, operands: vec![self] })
    }
}

struct Reader {
    positions: SourceInfo,
    depth: usize,
    /// They may hide `state` and `params`.
    loop_variables: Vec<String>,
}

impl Reader {
    fn offset(&self, node: &IdedExpr) -> usize {
        self.positions.offset_for(node.id).map_or(0, |(start, _)| start as usize)
    }

    fn node(&mut self, node: &IdedExpr) -> Result<Node, CompileError> {
        let offset = self.offset(node);
        if self.depth == MAX_DEPTH {
            return Err(CompileError::new(offset, "the expression is nested too deeply; split it with `let`"));
        }
        self.depth += 1;
        let read = self.read(offset, node);
        self.depth -= 1;
        read
    }

    fn read(&mut self, offset: usize, node: &IdedExpr) -> Result<Node, CompileError> {
        let at = |form| Node::new(offset, form);
        match &node.expr {
            ast::Expr::Literal(literal) => Ok(at(Form::Literal(constant(literal)))),
            ast::Expr::Ident(name) => Ok(at(Form::Name(name.clone()))),
            ast::Expr::Select(select) => {
                if let Some(named_type) = protobuf_type(select) {
                    return Ok(at(Form::Literal(named_type)));
                }
                let path =
                    self.entry(offset, &select.operand, at(Form::Literal(select.field.as_str().into())), true)?;
                Ok(if select.test { Node::new(path.offset, Form::Has(Box::new(path))) } else { path })
            }
            ast::Expr::Call(call) => self.call(offset, call),
            ast::Expr::Comprehension(fold) => self.expanded_macro(offset, fold).map(at),
            ast::Expr::List(list) => self.list(offset, list),
            ast::Expr::Map(map) => self.map(offset, map),
            ast::Expr::Struct(_) | ast::Expr::Unspecified => Err(no_messages(offset)),
        }
    }

    fn entry(&mut self, offset: usize, container: &IdedExpr, key: Node, dotted: bool) -> Result<Node, CompileError> {
        let global = identifier(container).filter(|name| !self.loop_variables.contains(name));
        let (offset, form) = match (global.map(String::as_str), key.as_text()) {
            (Some("state"), Some(name)) => (self.offset(container), Form::State(name.into())),
            (Some("params"), Some(name)) => (self.offset(container), Form::Param(name.into())),
            _ => (offset, Form::Entry { container: Box::new(self.node(container)?), key: Box::new(key), dotted }),
        };
        Ok(Node::new(offset, form))
    }

    /// `[a, ?b]` is read as `optional.unwrap([optional.of(a), b])`.
    fn list(&mut self, offset: usize, list: &ast::ListExpr) -> Result<Node, CompileError> {
        let sparse = !list.optional_indices.is_empty();
        let elements = list.elements.iter().enumerate().map(|(index, element)| {
            let wrap = sparse && list.optional_indices.binary_search(&index).is_err();
            self.node(element).map(|element| if wrap { element.inside_call("optional.of") } else { element })
        });
        let list = Node::new(offset, Form::List(elements.collect::<Result<_, _>>()?));
        Ok(if sparse { list.inside_call("optional.unwrap") } else { list })
    }

    /// A map with a `?key` is read in the same way as such a list.
    fn map(&mut self, offset: usize, map: &ast::MapExpr) -> Result<Node, CompileError> {
        let sparse =
            map.entries.iter().any(|entry| matches!(&entry.expr, EntryExpr::MapEntry(entry) if entry.optional));
        let mut parts = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(no_messages(offset)) };
            let (key, value) = (self.node(&entry.key)?, self.node(&entry.value)?);
            parts.extend([key, if sparse && !entry.optional { value.inside_call("optional.of") } else { value }]);
        }
        let map = Node::new(offset, Form::Map(parts));
        Ok(if sparse { map.inside_call(PRESENT_ENTRIES) } else { map })
    }

    fn call(&mut self, offset: usize, call: &CallExpr) -> Result<Node, CompileError> {
        let (name, target) = (call.func_name.as_str(), call.target.as_deref());
        if let (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [container, key]) =
            (name, &call.args[..])
        {
            let key = self.node(key)?;
            let path = self.entry(offset, container, key, name == operators::OPT_SELECT)?;
            return Ok(if name == operators::INDEX { path } else { Node::new(offset, Form::Optional(Box::new(path))) });
        }
        // The parser gives the position of a call's parenthesis.
        let is_named = name.starts_with(|c: char| c.is_ascii_alphabetic());
        let offset = if is_named { offset.saturating_sub(name.len()) } else { offset };
        if let Some((range, (kind, variables))) = target.zip(macro_named(name, call.args.len())) {
            return self.written_macro(kind, range, call.args.split_at(variables)).map(|form| Node::new(offset, form));
        }
        let namespace = target.and_then(identifier).filter(|namespace| is_in_namespace(namespace, name));
        let (name, target) = match namespace {
            Some(namespace) => (format!("{namespace}.{name}"), None),
            None => (name.to_owned(), target),
        };
        let style = if target.is_some() { Style::Method } else { Style::Global };
        let operands = target.into_iter().chain(&call.args).map(|operand| self.node(operand));
        Ok(Node::new(offset, Form::Call { name, style, operands: operands.collect::<Result<_, _>>()? }))
    }

    /// One that the parser takes for a call.
    fn written_macro(
        &mut self,
        kind: MacroKind,
        range: &IdedExpr,
        (variables, rest): (&[IdedExpr], &[IdedExpr]),
    ) -> Result<Form, CompileError> {
        let names: Option<Vec<String>> = variables.iter().map(|variable| identifier(variable).cloned()).collect();
        match (names.filter(|names| names.first() != names.get(1)), rest.split_last()) {
            (Some(names), Some((body, keep))) => self.macro_form(kind, range, names, keep.first(), body),
            _ if variables.len() == 1 => {
                Err(CompileError::new(self.offset(&variables[0]), "the first argument must be a name"))
            }
            _ => Err(CompileError::new(
                self.offset(&variables[0]),
                "the first two arguments must be two different names",
            )),
        }
    }

    /// The parser expands the standard macros into general folds. Knowing which macro it was lets `all` stop early
    /// and `map` run in linear time.
    fn expanded_macro(&mut self, offset: usize, fold: &ComprehensionExpr) -> Result<Form, CompileError> {
        let (keep, step) = match operator(&fold.loop_step) {
            Some((operators::CONDITIONAL, [test, step, _])) => (Some(test), step),
            _ => (None, &fold.loop_step),
        };
        let (kind, keep, body) = match (operator(step), keep) {
            (Some((operators::LOGICAL_AND, [_, test])), None) => (MacroKind::All, None, test),
            (Some((operators::LOGICAL_OR, [_, test])), None) => (MacroKind::Exists, None, test),
            (Some((operators::ADD, [_, IdedExpr { expr: ast::Expr::Literal(_), .. }])), Some(test)) => {
                (MacroKind::ExistsOne, None, test)
            }
            (Some((operators::ADD, [_, IdedExpr { expr: ast::Expr::List(added), .. }])), _)
                if added.elements.len() == 1 =>
            {
                (MacroKind::ToList, keep, &added.elements[0])
            }
            _ => return Err(CompileError::new(offset, "this macro is not supported")),
        };
        self.macro_form(kind, &fold.iter_range, vec![fold.iter_var.clone()], keep, body)
    }

    fn macro_form(
        &mut self,
        kind: MacroKind,
        range: &IdedExpr,
        variables: Vec<String>,
        keep: Option<&IdedExpr>,
        body: &IdedExpr,
    ) -> Result<Form, CompileError> {
        let range = self.node(range)?;
        let outside = self.loop_variables.len();
        self.loop_variables.extend(variables);
        let keep = keep.map(|keep| self.node(keep)).transpose()?;
        let body = self.node(body)?;
        let variables = self.loop_variables.split_off(outside);
        Ok(Form::Macro(Box::new(Macro { kind, range, variables, keep, body })))
    }
}

/// The macro that a method call is, and how many of its arguments are variables.
fn macro_named(name: &str, arguments: usize) -> Option<(MacroKind, usize)> {
    Some(match (name, arguments) {
        ("all", 3) => (MacroKind::All, 2),
        ("exists", 3) => (MacroKind::Exists, 2),
        ("existsOne" | "exists_one", 3) => (MacroKind::ExistsOne, 2),
        ("transformList", 3 | 4) => (MacroKind::ToList, 2),
        ("transformMap", 3 | 4) => (MacroKind::ToMap, 2),
        ("transformMapEntry", 3 | 4) => (MacroKind::ToEntries, 2),
        ("optMap", 2) => (MacroKind::OptMap, 1),
        ("optFlatMap", 2) => (MacroKind::OptFlatMap, 1),
        _ => return None,
    })
}

/// A variable may be called `strings` or `optional` too, and then it has the usual methods.
fn is_in_namespace(namespace: &str, function: &str) -> bool {
    match namespace {
        "optional" => function.starts_with("of") || matches!(function, "none" | "unwrap"),
        "strings" => function == "quote",
        _ => false,
    }
}

/// `google.protobuf.Timestamp` or `google.protobuf.Duration`.
fn protobuf_type(select: &ast::SelectExpr) -> Option<Value> {
    let ast::Expr::Select(package) = &select.operand.expr else { return None };
    let root = identifier(&package.operand).filter(|_| !select.test && !package.test)?;
    type_named(&format!("{root}.{}.{}", package.field, select.field))
}

fn no_messages(offset: usize) -> CompileError {
    CompileError::new(offset, "there are no message types; use a map")
}

fn identifier(node: &IdedExpr) -> Option<&String> {
    match &node.expr {
        ast::Expr::Ident(name) => Some(name),
        _ => None,
    }
}

fn operator(node: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    match &node.expr {
        ast::Expr::Call(call) => Some((&call.func_name, &call.args)),
        _ => None,
    }
}

fn constant(literal: &LiteralValue) -> Value {
    match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(flag) => Value::Bool(*flag.inner()),
        LiteralValue::Int(n) => Value::Int(*n.inner()),
        LiteralValue::UInt(n) => Value::Uint(*n.inner()),
        LiteralValue::Double(x) => Value::Double(*x.inner()),
        LiteralValue::String(text) => text.inner().into(),
        LiteralValue::Bytes(bytes) => Value::Bytes(bytes.inner().into()),
    }
}
