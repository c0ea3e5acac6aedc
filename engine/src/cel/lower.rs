//! From the parser's tree to ours. Names are resolved here, so that a wrong one is found before any event comes.

use std::collections::{BTreeMap, BTreeSet};

use cel::common::ast::{self, CallExpr, ComprehensionExpr, EntryExpr, IdedExpr, LiteralValue, SourceInfo, operators};
use regex_automata::meta::Regex;

use super::expr::{Entry, EventField, Expr, Loop, LoopBody};
use super::functions::{FUNCTIONS, Style};
use super::parse::{Fault, parse};
use crate::text::suggestion;
use crate::value::Value;

/// Bounds the evaluator's recursion.
const MAX_DEPTH: usize = 100;
const MAX_REGEX_BYTES: usize = 1 << 20;
const REGEX_CACHE_BYTES: usize = 16 * 1024;
/// For all of a bundle's params, initial values and patterns, which are outside a sidecar's memory budget.
const MAX_HELD_BYTES: usize = 16 << 20;

/// What an expression may read. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// `params`: nothing.
    Nothing,
    /// `initial`: params, and the state so far.
    Initial,
    /// `each` and `key`: params and the event.
    Event,
    Everything,
}

/// The names that one checker's expressions share.
#[derive(Debug, Default)]
pub struct Names {
    pub params: BTreeMap<String, Value>,
    pub used_params: BTreeSet<String>,
    /// State variables, by slot.
    pub variables: Vec<String>,
    pub reads_liveness: bool,
    /// What the bundle has compiled so far holds this much.
    pub held_bytes: usize,
    /// The evaluator's stack: each name, and whether its value comes from state.
    locals: Vec<(String, bool)>,
}

#[derive(Debug)]
pub struct Lowered {
    pub expr: Expr,
    /// Whether a lost event could change its value.
    pub reads_state: bool,
    pub readings: Vec<Reading>,
}

/// A value that an expression reads, to show in a violation's message.
#[derive(Clone, Debug)]
pub struct Reading {
    pub text: String,
    pub expr: Expr,
}

impl Names {
    pub fn hold(&mut self, bytes: usize) -> Result<(), Fault> {
        self.held_bytes = self.held_bytes.saturating_add(bytes);
        match self.held_bytes {
            ..=MAX_HELD_BYTES => Ok(()),
            _ => Err(Fault::new(0, "the bundle's params, initial values and patterns take over 16 MiB together")),
        }
    }

    pub fn new(params: BTreeMap<String, Value>, held_bytes: usize) -> Names {
        Names { params, held_bytes, ..Names::default() }
    }

    pub fn lower(&mut self, source: &str, access: Access) -> Result<Lowered, Fault> {
        self.hold(0)?;
        let (tree, positions) = parse(source)?;
        let outer_locals = self.locals.len();
        let mut lowering =
            Lowering { names: self, access, positions, outer_locals, depth: 0, state_reads: 0, readings: Vec::new() };
        let expr = lowering.expr(&tree);
        let Lowering { state_reads, readings, .. } = lowering;
        self.locals.truncate(outer_locals);
        Ok(Lowered { expr: expr?, reads_state: state_reads > 0, readings })
    }

    pub fn bind(&mut self, name: &str, from_state: bool) {
        self.locals.push((name.into(), from_state));
    }

    pub fn unbind_all(&mut self) {
        self.locals.clear();
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.visible().any(|known| known == name)
    }

    fn visible(&self) -> impl Iterator<Item = &str> {
        let fixed = EventField::NAMED.iter().map(|(name, _)| *name).chain(["state", "params"]);
        self.locals.iter().map(|(name, _)| name.as_str()).chain(fixed)
    }

    fn slot(&mut self, variable: &str) -> usize {
        self.variables.iter().position(|known| known == variable).unwrap_or_else(|| {
            self.variables.push(variable.into());
            self.variables.len() - 1
        })
    }
}

struct Lowering<'a> {
    names: &'a mut Names,
    access: Access,
    positions: SourceInfo,
    /// Locals from here on belong to loops inside this expression.
    outer_locals: usize,
    depth: usize,
    state_reads: usize,
    readings: Vec<Reading>,
}

impl Lowering<'_> {
    fn fault(&self, node: &IdedExpr, message: impl Into<String>) -> Fault {
        Fault::new(self.positions.offset_for(node.id).map_or(0, |(start, _)| start as usize), message)
    }

    fn expr(&mut self, node: &IdedExpr) -> Result<Expr, Fault> {
        if self.depth == MAX_DEPTH {
            return Err(self.fault(node, "the expression is nested too deeply; split it with `let`"));
        }
        let readings_before = self.readings.len();
        self.depth += 1;
        let expr = self.node(node)?;
        self.depth -= 1;
        if let Some(text) = self.path_text(node, true).filter(|_| !matches!(node.expr, ast::Expr::Literal(_))) {
            // Of `args.a.b`, show only the whole.
            self.readings.truncate(readings_before);
            if !self.readings.iter().any(|reading| reading.text == text) {
                self.readings.push(Reading { text, expr: expr.clone() });
            }
        }
        Ok(expr)
    }

    /// Lowers `node`, and tells whether it reads state.
    fn traced(&mut self, node: &IdedExpr) -> Result<(Expr, bool), Fault> {
        let before = self.state_reads;
        Ok((self.expr(node)?, self.state_reads > before))
    }

    fn all<'n>(&mut self, nodes: impl IntoIterator<Item = &'n IdedExpr>) -> Result<Vec<Expr>, Fault> {
        nodes.into_iter().map(|node| self.expr(node)).collect()
    }

    fn node(&mut self, node: &IdedExpr) -> Result<Expr, Fault> {
        match &node.expr {
            ast::Expr::Literal(literal) => Ok(Expr::Constant(constant(literal))),
            ast::Expr::Ident(name) => self.name(node, name),
            ast::Expr::Select(select) if select.test => self.has(node, &select.operand, &select.field),
            ast::Expr::Select(select) => self.select(node, &select.operand, &select.field),
            ast::Expr::Call(call) => self.call(node, call),
            ast::Expr::Comprehension(comprehension) => self.expanded_macro(node, comprehension),
            ast::Expr::List(list) if list.optional_indices.is_empty() => self.all(&list.elements).map(Expr::List),
            ast::Expr::Map(map) => {
                let pairs = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) if !entry.optional => Ok([&entry.key, &entry.value]),
                    _ => Err(self.fault(node, "optional entries are not supported")),
                });
                let pairs: Vec<_> = pairs.collect::<Result<_, _>>()?;
                self.all(pairs.into_iter().flatten()).map(Expr::Map)
            }
            ast::Expr::List(_) => Err(self.fault(node, "optional elements are not supported")),
            ast::Expr::Struct(_) | ast::Expr::Unspecified => {
                Err(self.fault(node, "there are no message types; use a map"))
            }
        }
    }

    fn local(&self, name: &str) -> Option<usize> {
        self.names.locals.iter().rposition(|(known, _)| known == name)
    }

    fn name(&mut self, node: &IdedExpr, name: &str) -> Result<Expr, Fault> {
        if let Some(place) = self.local(name) {
            self.state_reads += usize::from(self.names.locals[place].1);
            return Ok(Expr::Local(place));
        }
        let message = match (EventField::named(name), name) {
            (Some(field), _) if self.access >= Access::Event => return Ok(Expr::Field(field)),
            (Some(_), _) => format!("`{name}` belongs to an event, and there is none here"),
            (None, "state" | "params") => format!("write `{name}.NAME`"),
            (None, "item" | "index") => format!("`{name}` is bound only in a rule with `each`"),
            (None, "time") => "an event's times are `start` and `end`".to_owned(),
            (None, _) => format!("unknown name `{name}`{}", suggestion(name, self.names.visible())),
        };
        Err(self.fault(node, message))
    }

    fn is_global(&self, node: &IdedExpr, global: &str) -> bool {
        matches!(&node.expr, ast::Expr::Ident(name) if name == global && self.local(name).is_none())
    }

    fn select(&mut self, node: &IdedExpr, container: &IdedExpr, field: &str) -> Result<Expr, Fault> {
        if self.is_global(container, "state") {
            if !matches!(self.access, Access::Initial | Access::Everything) {
                return Err(self.fault(container, "state cannot be read here"));
            }
            self.state_reads += 1;
            return Ok(Expr::State(self.names.slot(field)));
        }
        if self.is_global(container, "params") {
            if self.access == Access::Nothing {
                return Err(self.fault(container, "a param cannot read another"));
            }
            let Some(value) = self.names.params.get(field).cloned() else {
                let hint = suggestion(field, self.names.params.keys().map(String::as_str));
                return Err(self.fault(node, format!("`{field}` is not in spec.params{hint}")));
            };
            self.names.used_params.insert(field.into());
            return Ok(Expr::Constant(value));
        }
        self.entry(container, |_| Ok(Expr::Constant(field.into())))
    }

    fn entry(&mut self, of: &IdedExpr, key: impl FnOnce(&mut Self) -> Result<Expr, Fault>) -> Result<Expr, Fault> {
        let (container, in_state) = self.traced(of)?;
        let container_text = self.path_text(of, false);
        Ok(Expr::Entry(Box::new(Entry { container, key: key(self)?, in_state, container_text })))
    }

    fn has(&mut self, node: &IdedExpr, container: &IdedExpr, field: &str) -> Result<Expr, Fault> {
        Ok(Expr::Has(Box::new(self.select(node, container, field)?)))
    }

    fn index(&mut self, node: &IdedExpr, container: &IdedExpr, key: &IdedExpr) -> Result<Expr, Fault> {
        match string_literal(key) {
            Some(field) => self.select(node, container, field),
            None => self.entry(container, |this| this.expr(key)),
        }
    }

    fn call(&mut self, node: &IdedExpr, call: &CallExpr) -> Result<Expr, Fault> {
        let name = call.func_name.as_str();
        if let Some(target) = call.target.as_deref().filter(|target| self.is_global(target, "optional")) {
            return self.function(target, &format!("optional.{name}"), None, &call.args);
        }
        Ok(match (name, call.target.as_deref(), call.args.as_slice()) {
            (operators::LOGICAL_AND, None, [a, b]) => Expr::And(Box::new([self.expr(a)?, self.expr(b)?])),
            (operators::LOGICAL_OR, None, [a, b]) => Expr::Or(Box::new([self.expr(a)?, self.expr(b)?])),
            (operators::IN, None, [a, b]) => Expr::In(Box::new([self.expr(a)?, self.expr(b)?])),
            (operators::CONDITIONAL, None, [condition, a, b]) => {
                Expr::Conditional(Box::new([self.expr(condition)?, self.expr(a)?, self.expr(b)?]))
            }
            (operators::INDEX, None, [container, key]) => self.index(node, container, key)?,
            (operators::OPT_INDEX | operators::OPT_SELECT, None, [container, key]) => {
                Expr::Optional(Box::new(self.index(node, container, key)?))
            }
            ("orValue", Some(a), [b]) => Expr::OrValue(Box::new([self.expr(a)?, self.expr(b)?])),
            ("all", Some(range), [key, value, test]) => self.two_variables(range, [key, value], test, LoopBody::All)?,
            ("exists", Some(range), [key, value, test]) => {
                self.two_variables(range, [key, value], test, LoopBody::Exists)?
            }
            ("matches", Some(text), [pattern]) | ("matches", None, [text, pattern]) => self.matches(text, pattern)?,
            ("alive", None, [session]) if self.access == Access::Everything => {
                self.state_reads += 1;
                self.names.reads_liveness = true;
                Expr::Alive(Box::new(self.expr(session)?))
            }
            ("alive", None, [_]) => return Err(self.fault(node, "`alive` cannot be called here")),
            (_, target, arguments) => self.function(node, name, target, arguments)?,
        })
    }

    fn function(
        &mut self,
        node: &IdedExpr,
        name: &str,
        target: Option<&IdedExpr>,
        arguments: &[IdedExpr],
    ) -> Result<Expr, Fault> {
        const SPECIAL: [&str; 9] =
            ["alive", "all", "exists", "exists_one", "filter", "has", "map", "matches", "orValue"];
        let style = if target.is_some() { Style::Method } else { Style::Global };
        let operands = arguments.len() + usize::from(target.is_some());
        if let Some(function) = FUNCTIONS.iter().find(|function| function.accepts(name, style, operands)) {
            return Ok(Expr::Call(function, self.all(target.into_iter().chain(arguments))?));
        }
        let known = || FUNCTIONS.iter().map(|function| function.name).chain(SPECIAL);
        let message = if known().any(|known| known == name) {
            let receiver = if target.is_some() { "on a value " } else { "" };
            format!("`{name}` cannot be called {receiver}with {} argument(s)", arguments.len())
        } else {
            format!("unknown or unsupported function `{name}`{}", suggestion(name, known()))
        };
        // A call's position is that of its parenthesis.
        let fault = self.fault(node, message);
        Err(Fault { offset: fault.offset.saturating_sub(name.len()), ..fault })
    }

    fn matches(&mut self, text: &IdedExpr, pattern: &IdedExpr) -> Result<Expr, Fault> {
        let text = self.expr(text)?;
        let Expr::Constant(Value::String(source)) = self.expr(pattern)? else {
            return Err(self.fault(pattern, "the pattern must be a string literal or a param"));
        };
        let limits = Regex::config().nfa_size_limit(Some(MAX_REGEX_BYTES)).hybrid_cache_capacity(REGEX_CACHE_BYTES);
        let regex = Regex::builder().configure(limits).build(&source).map_err(|error| {
            let cause = error.syntax_error().map_or("it is too large".into(), ToString::to_string);
            self.fault(
                pattern,
                format!("bad pattern: {}", cause.lines().last().unwrap_or_default().replace("error: ", "")),
            )
        })?;
        self.names
            .hold(regex.memory_usage() + REGEX_CACHE_BYTES)
            .map_err(|fault| self.fault(pattern, fault.message))?;
        Ok(Expr::Matches(Box::new(text), regex))
    }

    fn two_variables(
        &mut self,
        range: &IdedExpr,
        variables: [&IdedExpr; 2],
        test: &IdedExpr,
        body: fn(Expr) -> LoopBody,
    ) -> Result<Expr, Fault> {
        match variables.map(|variable| &variable.expr) {
            [ast::Expr::Ident(key), ast::Expr::Ident(value)] if key != value => {
                self.looping(range, &[key, value], |this| this.expr(test).map(body))
            }
            _ => Err(self.fault(variables[0], "the first two arguments must be two different names")),
        }
    }

    /// The parser expands macros into general folds. Knowing which macro it was lets `all` stop early and `map`
    /// run in linear time.
    fn expanded_macro(&mut self, node: &IdedExpr, fold: &ComprehensionExpr) -> Result<Expr, Fault> {
        self.looping(&fold.iter_range, &[&fold.iter_var], |this| {
            let (keep, step) = match operator(&fold.loop_step) {
                Some((operators::LOGICAL_AND, [_, test])) => return this.expr(test).map(LoopBody::All),
                Some((operators::LOGICAL_OR, [_, test])) => return this.expr(test).map(LoopBody::Exists),
                Some((operators::CONDITIONAL, [test, step, _])) => (Some(this.expr(test)?), step),
                _ => (None, &fold.loop_step),
            };
            let added = match operator(step) {
                Some((operators::ADD, [_, added])) => &added.expr,
                _ => &ast::Expr::Unspecified,
            };
            match (keep, added) {
                (Some(test), ast::Expr::Literal(_)) => Ok(LoopBody::ExistsOne(test)),
                (keep, ast::Expr::List(list)) if list.elements.len() == 1 => {
                    Ok(LoopBody::Collect { keep, element: this.expr(&list.elements[0])? })
                }
                _ => Err(this.fault(node, "this macro is not supported")),
            }
        })
    }

    fn looping(
        &mut self,
        range: &IdedExpr,
        variables: &[&String],
        body: impl FnOnce(&mut Self) -> Result<LoopBody, Fault>,
    ) -> Result<Expr, Fault> {
        let (range, from_state) = self.traced(range)?;
        let outside = self.names.locals.len();
        variables.iter().for_each(|variable| self.names.bind(variable, from_state));
        let body = body(self)?;
        self.names.locals.truncate(outside);
        Ok(Expr::Loop(Box::new(Loop { range, two_variables: variables.len() == 2, body })))
    }

    /// How `node` is written, if it is a plain path such as `state.a[args.b]`.
    /// With `outside_loops`, only if it has a value outside the loops that it is in.
    fn path_text(&self, node: &IdedExpr, outside_loops: bool) -> Option<String> {
        match (&node.expr, operator(node)) {
            (ast::Expr::Literal(literal), _) => Some(constant(literal).to_string()),
            (ast::Expr::Ident(name), _) => {
                let in_loop = self.local(name).is_some_and(|place| place >= self.outer_locals);
                (!(outside_loops && in_loop)).then(|| name.clone())
            }
            (ast::Expr::Select(select), _) => {
                let path = format!("{}.{}", self.path_text(&select.operand, outside_loops)?, select.field);
                Some(if select.test { format!("has({path})") } else { path })
            }
            (_, Some((operators::INDEX, [container, key]))) => {
                Some(format!("{}[{}]", self.path_text(container, outside_loops)?, self.path_text(key, outside_loops)?))
            }
            _ => None,
        }
    }
}

fn operator(node: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    match &node.expr {
        ast::Expr::Call(call) => Some((&call.func_name, &call.args)),
        _ => None,
    }
}

fn string_literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        ast::Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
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
