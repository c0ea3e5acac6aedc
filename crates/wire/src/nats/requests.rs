//! Reports what a client sends, and pairs it with the replies that come to its inboxes.

use std::time::Duration;

use hashlink::LinkedHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use smol_str::{SmolStr, format_smolstr};
use telltale_core::time::Time;
use telltale_core::value::Value;

use super::api::{self, Call, Outdates};
use super::payload;
use super::peer::Peer;
use super::protocol::Message;
use super::settings::ConsumerInfo;
use super::shared::Shared;
use crate::reporter::{Fields, Operation, Reporter};

const MAX_PENDING: usize = 8192;
/// The wire does not show when a client stops waiting.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ACK_BYTES: usize = 1024;
const MAX_JSON_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Requests {
    /// By reply subject, oldest first.
    pending: LinkedHashMap<SmolStr, Pending>,
    weight: usize,
}

struct Pending {
    deadline: Time,
    awaits: Awaits,
}

/// `sweeps` and `changes` are the catalog's counts when the request was sent.
enum Awaits {
    Ack {
        operation: Operation,
        sweeps: u64,
    },
    Stream {
        changes: u64,
    },
    Consumer {
        changes: u64,
    },
    Sweep {
        operation: Operation,
        outdates: Outdates<SmolStr>,
        changes: Option<u64>,
    },
    /// Several requests have had this reply subject at once, so its replies cannot be paired.
    Nothing,
}

#[derive(Deserialize)]
struct Ack {
    stream: SmolStr,
    seq: i64,
    #[serde(default)]
    duplicate: bool,
    #[serde(default)]
    domain: SmolStr,
    /// The number in a batch's acknowledgement may be that of an earlier message.
    batch: Option<SmolStr>,
}

#[derive(Deserialize)]
struct Deletion {
    seq: i64,
}

fn json<T: DeserializeOwned>(message: &Message, limit: usize) -> Option<T> {
    serde_json::from_slice(message.payload.filter(|it| it.len() <= limit && it.trim_ascii_start().starts_with(b"{"))?)
        .ok()
}

impl Requests {
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn sent(&mut self, message: &Message, peer: &mut Peer, shared: &mut Shared, out: &mut Reporter) {
        let (call, is_foreign) = api::classify(message.subject, &peer.domain);
        peer.uses_foreign_api |= is_foreign;
        let catalog = &mut shared.catalog;
        let changes = catalog.changes;
        let awaits = match call {
            Call::Publish if message.reply.is_some() => {
                Awaits::Ack { operation: out.begin("publish", publish_args(message, peer)), sweeps: catalog.sweeps }
            }
            Call::Publish => {
                if json::<Ack>(message, MAX_ACK_BYTES).is_some() {
                    shared.note_relayed(message.subject);
                }
                return out.skip("NATS messages that ask for no reply");
            }
            Call::StreamInfo => Awaits::Stream { changes },
            Call::ConsumerInfo => Awaits::Consumer { changes },
            Call::CreateConsumer { stream } => {
                match json(message, MAX_JSON_BYTES).and_then(|request: ConsumerInfo| request.config) {
                    Some(config) => catalog.create_consumer(&peer.view, stream, &config),
                    None => catalog.sweep(&Outdates::LimitsAndConsumers(stream.into())),
                }
                Awaits::Consumer { changes }
            }
            Call::ResetConsumer { stream, consumer } => return catalog.reset_consumer(stream, consumer),
            // It is reported before it is done, since a consumer may pass over the message before the reply comes.
            Call::DeleteMessage { stream } => {
                // Another user's events may have the same stream under another `cluster`.
                let may_be_shared = shared.has_several_accounts || peer.is_clustered && !peer.account.is_empty();
                return match json(message, MAX_ACK_BYTES).filter(|_| !may_be_shared && !is_foreign) {
                    Some(Deletion { seq }) => {
                        let args = Fields::new().with("cluster", peer.account.as_str()).with("stream", stream);
                        out.emit("delete", args.with("seq", Value::Int(seq)), Fields::new());
                    }
                    None => out.gap("a message's deletion"),
                };
            }
            Call::Sweep(sweep) => {
                let outdates = sweep.outdates.map(SmolStr::from);
                catalog.sweep(&outdates);
                let changes = (!is_foreign).then_some(catalog.changes);
                Awaits::Sweep { operation: out.begin_sweep("reconfigure", sweep.what), outdates, changes }
            }
            Call::Harmless => return,
        };
        if !is_foreign || matches!(awaits, Awaits::Sweep { .. }) {
            self.await_reply(message.reply, awaits, shared, out);
        }
    }

    pub fn received(&mut self, message: &Message, peer: &Peer, shared: &mut Shared, out: &mut Reporter) {
        if self.pending.get(message.subject).is_none_or(|pending| matches!(pending.awaits, Awaits::Nothing)) {
            return;
        }
        let is_relayed = shared.was_relayed(message.subject);
        let catalog = &mut shared.catalog;
        match self.remove(message.subject) {
            // Even an error from the server may come after the message was stored, so there is no `fail`.
            Some(Awaits::Ack { operation, sweeps }) => match ack_result(message, peer) {
                Some(result) if !is_relayed && sweeps == catalog.sweeps => out.ok(operation, result),
                _ => unacknowledged(operation, out),
            },
            Some(Awaits::Stream { changes }) => {
                if let Some(info) = json(message, MAX_JSON_BYTES).filter(|_| changes == catalog.changes) {
                    catalog.learn_stream(&peer.view, info);
                }
            }
            Some(Awaits::Consumer { changes }) => {
                if let Some(info) = json(message, MAX_JSON_BYTES).filter(|_| changes == catalog.changes) {
                    catalog.learn_consumer(&peer.view, info);
                }
            }
            Some(Awaits::Sweep { operation, outdates, changes }) => {
                let is_current = changes == Some(catalog.changes);
                catalog.sweep(&outdates);
                if let Some(info) = json(message, MAX_JSON_BYTES).filter(|_| is_current) {
                    catalog.learn_stream(&peer.view, info);
                }
                out.ok(operation, Fields::new());
            }
            Some(Awaits::Nothing) | None => {}
        }
    }

    /// Stops waiting for the replies that are due by then.
    pub fn expire(&mut self, now: Time, shared: &mut Shared, out: &mut Reporter) {
        let due: Vec<_> =
            self.pending.iter().filter(|(_, it)| it.deadline <= now).map(|(reply, _)| reply.clone()).collect();
        for reply in due {
            self.give_up(&reply, shared, out);
        }
    }

    fn await_reply(&mut self, reply: Option<&str>, awaits: Awaits, shared: &mut Shared, out: &mut Reporter) {
        let is_ambiguous = reply.is_some_and(|reply| self.pending.contains_key(reply));
        if let Some(reply) = reply.filter(|_| is_ambiguous) {
            if let Some(earlier) = self.remove(reply) {
                self.await_reply(None, earlier, shared, out);
            }
            self.insert(reply.into(), Awaits::Nothing, shared, out);
        }
        match (reply.filter(|_| !is_ambiguous), awaits) {
            (Some(reply), awaits) => self.insert(reply.into(), awaits, shared, out),
            // With no reply to end it, a sweep lasts for its whole time. No subject has a space.
            (None, awaits @ Awaits::Sweep { operation, .. }) => {
                self.insert(format_smolstr!(" {operation:?}"), awaits, shared, out)
            }
            (None, Awaits::Ack { operation, .. }) => unacknowledged(operation, out),
            (None, _) => {}
        }
    }

    fn insert(&mut self, reply: SmolStr, awaits: Awaits, shared: &mut Shared, out: &mut Reporter) {
        if self.pending.len() >= MAX_PENDING
            && let Some(oldest) = self.pending.front().map(|(reply, _)| reply.clone())
        {
            self.give_up(&oldest, shared, out);
        }
        let timeout = if matches!(awaits, Awaits::Sweep { .. }) { SWEEP_TIMEOUT } else { REPLY_TIMEOUT };
        self.weight += weight(&reply, &awaits);
        self.pending.insert(reply, Pending { deadline: out.now() + timeout, awaits });
    }

    fn remove(&mut self, reply: &str) -> Option<Awaits> {
        let awaits = self.pending.remove(reply)?.awaits;
        self.weight -= weight(reply, &awaits);
        Some(awaits)
    }

    fn give_up(&mut self, reply: &str, shared: &mut Shared, out: &mut Reporter) {
        match self.remove(reply) {
            Some(Awaits::Ack { operation, .. }) => unacknowledged(operation, out),
            Some(Awaits::Sweep { operation, outdates, .. }) => {
                shared.catalog.sweep(&outdates);
                out.unknown(operation);
            }
            _ => {}
        }
    }
}

fn weight(reply: &str, awaits: &Awaits) -> usize {
    let stream = match awaits {
        Awaits::Sweep { outdates: Outdates::Limits(name) | Outdates::LimitsAndConsumers(name), .. } => name.len(),
        _ => 0,
    };
    2 * size_of::<Pending>() + reply.len() + stream
}

fn publish_args(message: &Message, peer: &Peer) -> Fields {
    Fields::new()
        .with("cluster", peer.account.as_str())
        .with("subject", message.subject)
        // A counter stores its sum, and not what was published.
        .with_some("digest", payload::digest(message).filter(|_| message.header("Nats-Incr").is_none()))
        .with_some("id", payload::id(message))
}

fn ack_result(message: &Message, peer: &Peer) -> Option<Fields> {
    let ack = json(message, MAX_ACK_BYTES)
        .filter(|ack: &Ack| ack.seq > 0 && ack.domain == peer.domain && ack.batch.is_none())?;
    let result = Fields::new().with("stream", Value::String(ack.stream)).with("seq", Value::Int(ack.seq));
    Some(result.with("duplicate", Value::Bool(ack.duplicate)))
}

fn unacknowledged(operation: Operation, out: &mut Reporter) {
    out.skip("NATS requests with no usable acknowledgement from a stream");
    out.unknown(operation);
}
