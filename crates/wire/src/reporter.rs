//! How a decoder reports operations. Times, ids and sessions are filled in here.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use smol_str::SmolStr;
use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_core::value::{Map, Value};

use crate::output::{Cause, Outbox, Output};

/// An operation that has been announced. Only the first call that ends it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operation(i64);

/// Builds `args` or a `result`: `Fields::new().with("key", key).with_some("ttl", ttl)`.
#[derive(Clone, Debug, Default)]
pub struct Fields(Map);

impl Fields {
    pub fn new() -> Fields {
        Fields::default()
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Fields {
        self.set(name, value);
        self
    }

    pub fn with_some(self, name: &str, value: Option<impl Into<Value>>) -> Fields {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }
}

impl From<Fields> for Value {
    fn from(fields: Fields) -> Value {
        fields.0.into()
    }
}

/// When the bytes at hand were sent. The two differ only if packets were captured out of order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    pub earliest: Time,
    pub latest: Time,
}

impl Sent {
    pub fn at(time: Time) -> Sent {
        Sent { earliest: time, latest: time }
    }
}

/// One connection's names and open operations.
#[derive(Debug)]
pub(crate) struct Ledger {
    pub client: SocketAddr,
    pub server: SocketAddr,
    session: SmolStr,
    open: BTreeMap<Operation, Open>,
    pub weight: usize,
}

#[derive(Debug)]
struct Open {
    started: Box<Event>,
    sweep: Option<&'static str>,
}

impl Ledger {
    /// `number` tells apart connections that use the same client port in turn.
    pub fn new(client: SocketAddr, server: SocketAddr, number: u64) -> Ledger {
        Ledger { client, server, session: format!("{client}#{number}").into(), open: BTreeMap::new(), weight: 0 }
    }
}

pub struct Reporter<'a> {
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) outbox: &'a mut Outbox,
    pub(crate) sent: Sent,
}

impl Reporter<'_> {
    /// The time of the packet at hand.
    pub fn now(&self) -> Time {
        self.sent.earliest
    }

    pub fn client(&self) -> SocketAddr {
        self.ledger.client
    }

    pub fn server(&self) -> SocketAddr {
        self.ledger.server
    }

    /// The session of the operations that begin from now on. At first it is a name that only this connection has.
    pub fn session(&self) -> &SmolStr {
        &self.ledger.session
    }

    pub fn set_session(&mut self, session: impl Into<SmolStr>) {
        self.ledger.session = session.into();
    }

    /// Announces an operation. Call it with the packet that lets the server act on the request.
    pub fn begin(&mut self, op: &str, args: impl Into<Value>) -> Operation {
        self.begin_since(self.now(), op, args)
    }

    /// For a request that the server may have acted on since `start`, before it was whole.
    pub fn begin_since(&mut self, start: Time, op: &str, args: impl Into<Value>) -> Operation {
        self.announce(start, op, args.into(), None)
    }

    /// Announces an operation that may change data which it does not name. There is a gap from now until it ends.
    /// `what` names it for users, such as "a stream's purge".
    pub fn begin_sweep(&mut self, op: &str, what: &'static str) -> Operation {
        self.gap(what);
        self.announce(self.now(), op, Fields::new().into(), Some(what))
    }

    pub fn ok(&mut self, operation: Operation, result: impl Into<Value>) {
        self.end(operation, Outcome::Ok, result);
    }

    /// The operation surely took no effect.
    pub fn fail(&mut self, operation: Operation, result: impl Into<Value>) {
        self.end(operation, Outcome::Fail, result);
    }

    pub fn unknown(&mut self, operation: Operation) {
        self.end(operation, Outcome::Unknown, Fields::new());
    }

    pub fn end(&mut self, operation: Operation, outcome: Outcome, result: impl Into<Value>) {
        let Some(Open { started: mut event, sweep }) = self.ledger.open.remove(&operation) else { return };
        self.ledger.weight -= event.weight();
        event.outcome = outcome;
        event.result = result.into().into();
        event.end = event.end.max(self.sent.latest);
        if let Some(what) = sweep {
            let gap = if outcome == Outcome::Unknown { Gap::Crash } else { Gap::Loss };
            self.lose(LostInterval { since: event.start, until: event.end, gap }, Cause::Sweep(what));
        }
        self.put(event);
    }

    /// Reports something that takes no time, such as a notification.
    pub fn emit(&mut self, op: &str, args: impl Into<Value>, result: impl Into<Value>) {
        let mut event = self.event(op, args.into(), self.sent.latest);
        event.result = result.into().into();
        self.put(event);
    }

    /// Something has happened that no event can tell, though the connection can still be followed.
    pub fn gap(&mut self, what: &'static str) {
        let Sent { earliest, latest } = self.sent;
        self.lose(LostInterval { since: earliest, until: latest, gap: Gap::Loss }, Cause::Sweep(what));
    }

    /// Counts something that is left out and can explain no failure. `what` is plural, such as "reads from a replica".
    pub fn skip(&mut self, what: &'static str) {
        *self.outbox.skipped.entry((self.ledger.server.port(), what)).or_default() += 1;
    }

    pub(crate) fn abandon_all(&mut self) {
        while let Some(&operation) = self.ledger.open.keys().next() {
            self.unknown(operation);
        }
    }

    fn announce(&mut self, start: Time, op: &str, args: Value, sweep: Option<&'static str>) -> Operation {
        self.outbox.last_id += 1;
        let operation = Operation(self.outbox.last_id);
        let mut started = self.event(op, args, self.sent.latest);
        started.start = start.min(started.end);
        started.outcome = Outcome::Started;
        started.id = Value::Int(operation.0);
        self.put(started.clone());
        self.ledger.weight += started.weight();
        self.ledger.open.insert(operation, Open { started, sweep });
        operation
    }

    fn event(&self, op: &str, args: Value, time: Time) -> Box<Event> {
        let mut event = Box::new(Event::synthetic(op, self.ledger.session.clone(), SmolStr::default(), time));
        event.args = args.into();
        event.provenance.timed = true;
        event
    }

    fn put(&mut self, event: Box<Event>) {
        self.outbox.outputs.push(Output::Event { port: self.ledger.server.port(), event });
    }

    fn lose(&mut self, lost: LostInterval, cause: Cause) {
        self.outbox.outputs.push(Output::Gap { port: self.ledger.server.port(), lost, cause });
    }
}
