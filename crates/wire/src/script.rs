//! Plays a scripted conversation into a decoder, for tests and fuzzing.
//!
//! ```text
//! let mut script = Script::<Redis>::new(Default::default());
//! script.client("GET a\r\n").server("$-1\r\n");
//! assert_eq!(script.events(), [json!({"op": "get", "args": {..}, "outcome": "ok", "result": {..}})]);
//! ```

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value as Json, json};
use telltale_core::event::Event;
use telltale_core::spec::Outcome;
use telltale_core::time::Time;

use crate::conversation::{Conversation, Side};
use crate::decoder::{Decoder, Stop};
use crate::output::{Cause, Outbox, Output};
use crate::reporter::{Ledger, Sent};

/// Each step comes a millisecond after the one before.
pub struct Script<D: Decoder> {
    pub shared: D::Shared,
    pub now: Time,
    /// The server that new connections go to.
    pub server: SocketAddr,
    /// A step's bytes are given in pieces of this size.
    pub piece: usize,
    /// Why connections were given up, in order.
    pub stops: Vec<Stop>,
    /// `None` once a connection has ended.
    connections: BTreeMap<u8, Option<Conversation<D>>>,
    current: u8,
    outbox: Outbox,
}

impl<D: Decoder> Script<D> {
    pub const START: Time = Time(1_700_000_000_000_000_000);

    pub fn new(shared: D::Shared) -> Script<D> {
        Script {
            shared,
            now: Self::START,
            server: ([10, 0, 1, 1], 1000).into(),
            piece: usize::MAX,
            stops: Vec::new(),
            connections: BTreeMap::new(),
            current: 0,
            outbox: Outbox::default(),
        }
    }

    /// Goes on with the connection from 10.0.0.`number`, which opens with its first bytes. The first is 0.
    pub fn on(&mut self, number: u8) -> &mut Self {
        self.current = number;
        self
    }

    pub fn client(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.send(Side::Client, bytes.as_ref())
    }

    pub fn server(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.send(Side::Server, bytes.as_ref())
    }

    /// Lets time pass, and then ticks every connection once.
    pub fn wait(&mut self, duration: Duration) -> &mut Self {
        self.now = self.now + duration;
        for conversation in self.connections.values_mut().flatten() {
            conversation.tick(self.now, &mut self.shared, &mut self.outbox);
        }
        self
    }

    /// How far the tap could vouch, if that is not until now.
    pub fn held_since(&self) -> Option<Time> {
        self.connections.values().flatten().filter_map(Conversation::held_since).min()
    }

    /// The server closes the connection in good order.
    pub fn close(&mut self) -> &mut Self {
        self.end(true)
    }

    pub fn reset(&mut self) -> &mut Self {
        self.end(false)
    }

    pub fn outputs(&self) -> &[Output] {
        &self.outbox.outputs
    }

    /// The completions and instants so far.
    pub fn ended(&self) -> impl Iterator<Item = &Event> {
        self.outputs().iter().filter_map(|output| match output {
            Output::Event { event, .. } if event.outcome != Outcome::Started => Some(&**event),
            _ => None,
        })
    }

    /// The `op`, `args`, `outcome` and `result` of each of [`Script::ended`].
    pub fn events(&self) -> Vec<Json> {
        let brief = |it: &Event| json!({"op": it.op, "args": it.args, "outcome": it.outcome, "result": it.result});
        self.ended().map(brief).collect()
    }

    /// The gaps that the decoder itself has reported.
    pub fn gaps(&self) -> Vec<Cause> {
        let cause = |output: &Output| if let Output::Gap { cause, .. } = output { Some(*cause) } else { None };
        self.outputs().iter().filter_map(cause).collect()
    }

    pub fn skipped(&self) -> Vec<(&'static str, u64)> {
        self.outbox.skipped.iter().map(|(&(_, what), &count)| (what, count)).collect()
    }

    fn send(&mut self, side: Side, bytes: &[u8]) -> &mut Self {
        self.now = self.now + Duration::from_millis(1);
        let connection = self.connections.entry(self.current).or_insert_with(|| {
            let ledger = Ledger::new(([10, 0, 0, self.current], 50_000).into(), self.server, self.current.into());
            Some(Conversation::new(ledger, &mut self.shared))
        });
        let Some(conversation) = connection else { return self };
        let mut take = |piece| {
            self.outbox.start_packet();
            conversation.take(side, piece, Sent::at(self.now), &mut self.shared, &mut self.outbox)
        };
        if let Err(stop) = bytes.chunks(self.piece.max(1)).try_for_each(&mut take) {
            self.stops.push(stop);
            self.reset();
        }
        self
    }

    fn end(&mut self, is_whole: bool) -> &mut Self {
        self.now = self.now + Duration::from_millis(1);
        if let Some(Some(conversation)) = self.connections.insert(self.current, None) {
            conversation.close(is_whole, Sent::at(self.now), &mut self.shared, &mut self.outbox);
        }
        self
    }
}
