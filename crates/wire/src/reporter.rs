//! How a decoder reports operations. Times, ids and sessions are filled in here.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use smol_str::SmolStr;
use telltale_core::event::Event;
use telltale_core::gap::{Gap, LostInterval};
use telltale_core::spec::Outcome;
use telltale_core::time::Time;
use telltale_core::value::{Map, Value};

use crate::output::{Cause, Outbox, Output};

/// A sweep holds back vouches, so after this long it is taken to have timed out.
const LONGEST_SWEEP: Duration = Duration::from_secs(60);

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
    /// Their announcements.
    open: BTreeMap<Operation, Box<Event>>,
    /// Those of them that are sweeps, with their starts and names.
    sweeps: BTreeMap<Operation, (Time, &'static str)>,
    pub weight: usize,
}

impl Ledger {
    /// `number` tells apart connections that use the same client port in turn.
    pub fn new(client: SocketAddr, server: SocketAddr, number: u64) -> Ledger {
        let session = format!("{client}#{number}").into();
        Ledger { client, server, session, open: BTreeMap::new(), sweeps: BTreeMap::new(), weight: 0 }
    }

    pub fn open_operations(&self) -> impl Iterator<Item = &Event> {
        self.open.values().map(|started| &**started)
    }

    pub fn sweeping_since(&self) -> Option<Time> {
        self.sweeps.values().next().map(|(start, _)| *start)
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
        self.outbox.last_id += 1;
        let operation = Operation(self.outbox.last_id);
        let mut started = self.event(op, args.into(), start.min(self.sent.latest));
        started.outcome = Outcome::Started;
        started.id = Value::Int(operation.0);
        self.put(started.clone());
        self.ledger.weight += started.weight();
        self.ledger.open.insert(operation, started);
        operation
    }

    /// Announces an operation that may change data which it does not name. There is a gap from now until it ends.
    /// `what` names it for users, such as "a stream's purge".
    pub fn begin_sweep(&mut self, op: &str, what: &'static str) -> Operation {
        self.begin_sweep_since(self.now(), op, what)
    }

    pub fn begin_sweep_since(&mut self, start: Time, op: &str, what: &'static str) -> Operation {
        self.gap(what);
        let operation = self.begin_since(start, op, Fields::new());
        self.ledger.sweeps.insert(operation, (start, what));
        operation
    }

    /// The server runs it after the connection's earlier operations that are marked so, though they overlap it.
    pub fn keep_order(&mut self, operation: Operation) {
        if let Some(started) = self.ledger.open.get_mut(&operation) {
            started.provenance.pipelined = true;
        }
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
        let Some(mut event) = self.ledger.open.remove(&operation) else { return };
        let (weight, result) = (event.weight(), result.into());
        self.ledger.weight -= weight;
        self.outbox.ended_weight += weight + result.weight();
        event.outcome = outcome;
        event.result = result.into();
        event.end = event.end.max(self.sent.latest);
        if let Some((_, what)) = self.ledger.sweeps.remove(&operation) {
            let gap = if outcome == Outcome::Unknown { Gap::Crash } else { Gap::Loss };
            self.lose(LostInterval { since: event.start, until: event.end, gap }, Cause::Sweep(what));
        }
        self.put(event);
    }

    /// Reports something that takes no time, such as a notification.
    pub fn emit(&mut self, op: &str, args: impl Into<Value>, result: impl Into<Value>) {
        let mut event = self.event(op, args.into(), self.sent.latest);
        event.result = result.into().into();
        self.outbox.ended_weight += event.weight();
        self.put(event);
    }

    /// Something has happened that no event can tell, though the connection can still be followed.
    pub fn gap(&mut self, what: &'static str) {
        let Sent { earliest, latest } = self.sent;
        self.outbox.count(self.ledger.server.port(), Cause::Sweep(what));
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

    pub(crate) fn abandon_old_sweeps(&mut self) {
        while let Some((&operation, &(start, _))) = self.ledger.sweeps.first_key_value()
            && start + LONGEST_SWEEP < self.now()
        {
            self.unknown(operation);
        }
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
