//! Runs an expression, within a cost limit.

mod loops;

use std::cell::LazyCell;
use std::sync::Arc;

use smol_str::SmolStr;
use telltale_core::event::{Event, EventField, Lookup, Payload};
use telltale_core::text::shorten;
use telltale_core::value::{Cell, Map, Value};

use super::collections::insert_new;
use super::cost::{
    BYTES_READ_PER_UNIT, BYTES_WRITTEN_PER_UNIT, COST_PER_EVALUATION, Fuel, MAX_VALUE_BYTES, MAX_VALUE_DEPTH,
};
use super::error::{EvalError, Evaluated, MissingEntry, append, as_optional, both, expected, known, truth, undoubted};
use super::expr::{Entry, Expr};
use super::functions::Function;
use super::operators::{any, equal};
use super::pattern::Pattern;

pub trait Liveness {
    /// Whether the session's sender is still there, if that is known.
    fn alive(&self, session: &str) -> Option<bool>;
}

/// What is not to be believed of an operation that timed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    Nothing,
    Result,
    /// For an operation that is tried as if it had taken effect, at any time.
    ResultAndEnd,
}

/// All that an expression can see.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// With none, as in `params` and `initial`, the compiler has refused every use of it.
    pub event: Option<(&'a Event, &'a dyn Liveness)>,
    pub withheld: Withheld,
    pub state: &'a [Cell],
}

impl<'a> Frame<'a> {
    pub fn without_event(state: &'a [Cell]) -> Frame<'a> {
        Frame { event: None, withheld: Withheld::Nothing, state }
    }

    #[inline]
    pub fn eval(self, expr: &Expr, locals: &mut Vec<Evaluated>, fuel: &mut Fuel) -> Evaluated {
        let allowance = fuel.0.min(COST_PER_EVALUATION);
        let mut evaluator = Evaluator { frame: self, locals, allowance };
        let value = evaluator.eval(expr);
        fuel.0 -= allowance - evaluator.allowance;
        value
    }

    /// Answers from the event's slots, if `entry` is a fixed path into the event.
    #[inline(always)]
    fn lookup(&self, entry: &Entry) -> Lookup<'a> {
        let lookup = entry.event_path.as_ref().and_then(|path| Some(self.payload(path.field)?.lookup(&path.names)));
        lookup.unwrap_or(Lookup::Undecided)
    }

    /// Gives nothing for a field that is no payload, or whose value is lost or withheld.
    fn payload(&self, field: EventField) -> Option<&'a Payload> {
        let (event, _) = self.event?;
        match field {
            EventField::Args if !event.args_lost => Some(&event.args),
            EventField::Result if self.withheld == Withheld::Nothing => Some(&event.result),
            _ => None,
        }
    }
}

struct Evaluator<'a> {
    frame: Frame<'a>,
    locals: &'a mut Vec<Evaluated>,
    allowance: usize,
}

impl Evaluator<'_> {
    fn spend(&mut self, cost: usize) -> Result<(), EvalError> {
        let left = self.allowance.checked_sub(cost);
        self.allowance = left.unwrap_or(0);
        left.map(drop).ok_or(EvalError::TooCostly)
    }

    fn read(&mut self, value: &Value) -> Result<(), EvalError> {
        self.spend(value.weight() / BYTES_READ_PER_UNIT)
    }

    fn built(&mut self, value: Value) -> Evaluated {
        if value.weight() > MAX_VALUE_BYTES || value.depth() > MAX_VALUE_DEPTH {
            return Err(EvalError::TooCostly);
        }
        Ok(value)
    }

    /// Evaluates the commonest expressions inline, and leaves the rest to `eval_any`.
    #[inline(always)]
    fn eval(&mut self, expr: &Expr) -> Evaluated {
        self.spend(1)?;
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::State(slot) if let Some(Cell::Set(value)) = self.frame.state.get(*slot) => Ok(value.clone()),
            Expr::Entry(entry) if let Lookup::Found(value) = self.frame.lookup(entry) => Ok(value.clone()),
            _ => self.eval_any(expr),
        }
    }

    fn eval_any(&mut self, expr: &Expr) -> Evaluated {
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Field(field) => self.field(*field),
            Expr::Local(place) => self.locals.get(*place).cloned().unwrap_or(Err(EvalError::Unknown)),
            Expr::State(_) | Expr::Entry(_) => self.find(expr)?.ok_or(EvalError::Unknown),
            Expr::Optional(path) => present(self.ask(path)?).map(Value::optional),
            Expr::Has(path) => self.ask(path)?.presence().map(Value::Bool).ok_or(EvalError::Unknown),
            Expr::In(operands) => self.contains(&operands[1], &operands[0]).map(Value::Bool),
            Expr::And(operands) => self.decide(false, operands.iter(), Self::eval),
            Expr::Or(operands) => self.decide(true, operands.iter(), Self::eval),
            Expr::Conditional(parts) => {
                let branch = if truth(self.eval(&parts[0]))? { 1 } else { 2 };
                self.eval(&parts[branch])
            }
            Expr::OrValue(operands) => match self.optional(&operands[0])? {
                Some(value) => Ok(Arc::unwrap_or_clone(value)),
                None => self.eval(&operands[1]),
            },
            Expr::OrOptional(operands) => match self.optional(&operands[0])? {
                None => self.optional(&operands[1]).map(Value::Optional),
                first => Ok(Value::Optional(first)),
            },
            Expr::FlatMap(operands) => match self.optional(&operands[0])? {
                Some(value) => {
                    as_optional(self.eval_with([Ok(Arc::unwrap_or_clone(value))], &operands[1])).map(Value::Optional)
                }
                None => Ok(Value::Optional(None)),
            },
            Expr::List(elements) => {
                let items = self.operands(elements, true)?;
                self.built(Value::list(items))
            }
            Expr::Map(parts) => self.map(parts),
            Expr::Loop(looping) => self.run_loop(looping),
            Expr::Call(function, operands) => self.call(function, operands),
            Expr::Matches(text, pattern) => self.eval(text).and_then(|text| self.search(&text, pattern)),
            Expr::MatchesComputed(operands) => self.matches_computed(operands),
            Expr::Alive(session) => {
                let session = known(self.eval(session))?;
                let name = session.as_text().ok_or_else(|| expected("a session's name", &session))?;
                let alive = self.frame.event.and_then(|(_, sessions)| sessions.alive(name));
                alive.map(Value::Bool).ok_or(EvalError::Unknown)
            }
        }
    }

    fn optional(&mut self, expr: &Expr) -> Result<Option<Arc<Value>>, EvalError> {
        as_optional(self.eval(expr))
    }

    fn call(&mut self, function: &Function, operands: &[Expr]) -> Evaluated {
        let whole = !function.takes_doubt;
        match operands {
            [left, right] => {
                let (left, right) = both(self.operand(left, whole), self.operand(right, whole))?;
                self.apply(function, &[left, right])
            }
            [only] => self.operand(only, whole).and_then(|only| self.apply(function, &[only])),
            _ => self.operands(operands, whole).and_then(|operands| self.apply(function, &operands)),
        }
    }

    #[inline(always)]
    fn apply(&mut self, function: &Function, operands: &[Value]) -> Evaluated {
        for operand in operands {
            if operand.is_opaque() && !function.takes_opaque {
                return Err(EvalError::Unknown);
            }
            if !function.is_shallow || matches!(operand, Value::String(_)) {
                self.read(operand)?;
            }
        }
        self.spend(function.surcharge(operands))?;
        let value = function.apply(operands);
        if matches!(value, Err(EvalError::TooCostly)) {
            // It may have worked up to the limit before it gave up.
            self.allowance = 0;
        }
        let value = value?;
        self.spend(function.bytes_written(&value) / BYTES_WRITTEN_PER_UNIT)?;
        self.built(value)
    }

    fn matches_computed(&mut self, [text, pattern]: &[Expr; 2]) -> Evaluated {
        match both(self.eval(text), self.eval(pattern))? {
            (text, Value::String(source)) => {
                let pattern = Pattern::computed(&source, |cost| self.spend(cost))?;
                self.search(&text, &pattern)
            }
            (_, other) => Err(expected("a string as the pattern", &other)),
        }
    }

    fn search(&mut self, text: &Value, pattern: &Pattern) -> Evaluated {
        let Value::String(text) = text else { return Err(expected("a string to match", text)) };
        self.spend(pattern.search_cost(text))?;
        Ok(Value::Bool(pattern.is_match(text)))
    }

    fn field(&mut self, field: EventField) -> Evaluated {
        let (event, _) = self.frame.event.ok_or(EvalError::Unknown)?;
        Ok(match field {
            EventField::Op => name(&event.op),
            EventField::Args | EventField::Result => {
                let payload = self.frame.payload(field).ok_or(EvalError::Unknown)?;
                let value = payload.to_value();
                self.spend(if payload.is_decoded_on_demand() { value.weight() / BYTES_WRITTEN_PER_UNIT } else { 0 })?;
                value
            }
            EventField::End if self.frame.withheld == Withheld::ResultAndEnd => return Err(EvalError::Unknown),
            EventField::Outcome => event.outcome.as_str().into(),
            EventField::Start => Value::Timestamp(event.start.timestamp()),
            EventField::End => Value::Timestamp(event.end.timestamp()),
            EventField::Session => name(&event.session),
            EventField::Node => name(&event.node),
            EventField::Id => event.id.clone(),
            EventField::Seq => event.seq.map_or(Value::Null, |n| n.try_into().map_or(Value::Uint(n), Value::Int)),
            EventField::Traceparent => Value::String(event.traceparent.clone().unwrap_or_default()),
        })
    }

    /// Like `eval`, but tells state that is known to be absent (`None`) from state that is not known.
    fn find(&mut self, expr: &Expr) -> Result<Option<Value>, EvalError> {
        match expr {
            Expr::State(_) => value_in(self.ask(expr)?),
            Expr::Entry(entry) if let Lookup::Found(value) = self.frame.lookup(entry) => Ok(Some(value.clone())),
            Expr::Entry(entry) if self.frame.lookup(entry) == Lookup::Absent => {
                Err(missing(entry, &self.eval(&entry.key)?, None))
            }
            Expr::Entry(_) if let Some(value) = self.in_local(expr) => Ok(Some(value.clone())),
            Expr::Entry(entry) => match self.container_and_key(entry)? {
                (None, _) => Ok(None),
                (Some(Value::Optional(container)), key) => {
                    let cell = container.map_or(Ok(Cell::Absent), |container| cell_of(&container, &key, entry))?;
                    present(cell).map(|value| Some(Value::optional(value)))
                }
                (Some(container), key) => match cell_of(&container, &key, entry)? {
                    Cell::Absent if !entry.in_state || matches!(container, Value::List(_)) => {
                        Err(missing(entry, &key, None))
                    }
                    cell => value_in(cell),
                },
            },
            other => self.eval(other).map(Some),
        }
    }

    /// What is known of a path, without reading it.
    fn ask(&mut self, path: &Expr) -> Result<Cell, EvalError> {
        if let Expr::Entry(entry) = path {
            match self.frame.lookup(entry) {
                Lookup::Found(value) => return Ok(Cell::Set(value.clone())),
                Lookup::Absent => return Ok(Cell::Absent),
                Lookup::Undecided => {}
            }
        }
        match path {
            Expr::State(slot) => Ok(self.frame.state.get(*slot).cloned().unwrap_or(Cell::Doubtful)),
            Expr::Entry(_) if let Some(value) = self.in_local(path) => Ok(Cell::Set(value.clone())),
            Expr::Entry(entry) => match self.container_and_key(entry)? {
                (None | Some(Value::Null | Value::Optional(None)), _) => Ok(Cell::Absent),
                (Some(Value::Optional(Some(container))), key) => cell_of(&container, &key, entry),
                (Some(container), key) => cell_of(&container, &key, entry),
            },
            other => self.eval(other).map(Cell::Set),
        }
    }

    /// The value at a fixed path in a local, such as `span.status.code`, if it is there. No map on the way is copied.
    fn in_local(&self, path: &Expr) -> Option<&Value> {
        match path {
            Expr::Local(place) => self.locals.get(*place)?.as_ref().ok(),
            Expr::Entry(entry) if let Expr::Constant(name @ Value::String(_)) = &entry.key => {
                let Value::Map(map) = self.in_local(&entry.container)? else { return None };
                if let Cell::Set(value) = map.get(name) { Some(value) } else { None }
            }
            _ => None,
        }
    }

    fn container_and_key(&mut self, entry: &Entry) -> Result<(Option<Value>, Value), EvalError> {
        let (container, key) = both(self.find(&entry.container), known(self.eval(&entry.key)))?;
        self.read(&key)?;
        Ok((container, key))
    }

    fn contains(&mut self, container: &Expr, item: &Expr) -> Result<bool, EvalError> {
        let (item, container) = both(known(self.eval(item)), self.find(container))?;
        self.read(&item)?;
        match &container {
            None => Ok(false),
            Some(Value::Map(map)) => map.find(&item).presence().ok_or(EvalError::Unknown),
            Some(whole @ Value::List(list)) => {
                self.read(whole)?;
                // A list that has the item's type among others is mixed on purpose, so another type is no mistake.
                let is_mixed = LazyCell::new(|| list.items.iter().any(|other| other.type_name() == item.type_name()));
                any(list.items.iter().map(|candidate| match equal(candidate, &item) {
                    Err(EvalError::InvalidArgument(_)) if *is_mixed => Ok(false),
                    same => same,
                }))
            }
            Some(other) => Err(expected("a list or a map after `in`", other)),
        }
    }

    /// Evaluates every operand. With `whole`, one that is partly in doubt is unknown.
    fn operands(&mut self, exprs: &[Expr], whole: bool) -> Result<Vec<Value>, EvalError> {
        let mut values = Ok(Vec::with_capacity(exprs.len()));
        for expr in exprs {
            values = append(values, self.operand(expr, whole));
        }
        values
    }

    #[inline(always)]
    fn operand(&mut self, expr: &Expr, whole: bool) -> Evaluated {
        let value = self.eval(expr);
        if whole { undoubted(value) } else { value }
    }

    fn map(&mut self, parts: &[Expr]) -> Evaluated {
        let mut map = Map::default();
        for [key, value] in self.operands(parts, true)?.as_chunks().0 {
            self.read(key)?;
            insert_new(&mut map, key, value)?;
        }
        self.built(map.into())
    }

    /// `||` and `exists` when `decisive` is true, `&&` and `all` when it is false. A decisive operand wins wherever
    /// it stands. An unknown one might have been decisive, so it wins over an error.
    fn decide<T>(
        &mut self,
        decisive: bool,
        operands: impl Iterator<Item = T>,
        mut eval: impl FnMut(&mut Self, T) -> Evaluated,
    ) -> Evaluated {
        let mut undecided = None;
        for operand in operands {
            match truth(eval(self, operand)) {
                Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
                Ok(_) => {}
                Err(EvalError::TooCostly) => return Err(EvalError::TooCostly),
                Err(EvalError::Unknown) => undecided = Some(EvalError::Unknown),
                Err(error) => undecided = undecided.or(Some(error)),
            }
        }
        undecided.map_or(Ok(Value::Bool(!decisive)), Err)
    }

    /// Evaluates `expr` with more locals.
    fn eval_with(&mut self, locals: impl IntoIterator<Item = Evaluated>, expr: &Expr) -> Evaluated {
        let outside = self.locals.len();
        self.locals.extend(locals);
        let value = self.eval(expr);
        self.locals.truncate(outside);
        value
    }
}

fn cell_of(container: &Value, key: &Value, entry: &Entry) -> Result<Cell, EvalError> {
    match (container, key.as_whole()) {
        (Value::Map(map), _) => Ok(map.find(key).clone()),
        (Value::List(list), Some(index)) => {
            let item = usize::try_from(index).ok().and_then(|index| list.items.get(index));
            Ok(item.cloned().map_or(Cell::Absent, Cell::Set))
        }
        _ if container.is_opaque() || key.is_opaque() => Err(EvalError::Unknown),
        _ => Err(missing(entry, key, Some(container.type_name()))),
    }
}

fn missing(entry: &Entry, key: &Value, container_type: Option<&'static str>) -> EvalError {
    let container = entry.container_text.as_deref().unwrap_or("the value").into();
    let key = shorten(key.to_string(), 60);
    let is_key_constant = matches!(entry.key, Expr::Constant(_));
    EvalError::MissingEntry(Box::new(MissingEntry { container, key, is_key_constant, container_type }))
}

/// An event keeps its names as text, also when they are redacted.
fn name(text: &SmolStr) -> Value {
    if text.is_heap_allocated() { Value::from_name(text) } else { Value::String(text.clone()) }
}

fn value_in(cell: Cell) -> Result<Option<Value>, EvalError> {
    match cell {
        Cell::Set(value) => Ok(Some(value)),
        Cell::Absent => Ok(None),
        Cell::Doubtful => Err(EvalError::Unknown),
    }
}

/// Like `value_in`, for those who go on to tell whether there is a value.
fn present(cell: Cell) -> Result<Option<Value>, EvalError> {
    cell.presence().ok_or(EvalError::Unknown)?;
    value_in(cell)
}
