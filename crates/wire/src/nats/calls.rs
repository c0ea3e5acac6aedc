//! Reports one call to JetStream's API, from its request to its reply.

use serde::Deserialize;
use smol_str::SmolStr;
use telltale_core::time::Time;
use telltale_core::value::Value;

use super::api::{Outdates, StreamCall};
use super::catalog::{Catalog, Version};
use super::changes::{Change, StreamChange};
use super::claims::{self, ConsumerInfo, Found, NO_CONSUMER, NO_MESSAGE, NO_STREAM, Status, StreamInfo, StreamList};
use super::payload::json;
use super::peer::Peer;
use super::protocol::Message;
use super::settings::{self, ConsumerConfig, StreamSettings};
use super::shared::Shared;
use crate::reporter::{Fields, Operation, Reporter};

pub const UNMODELLED: &str = "calls to JetStream's API that are not modelled";
const MAX_REQUEST_BYTES: usize = 4096;
const MAX_JSON_BYTES: usize = 256 << 10;

pub struct ApiCall {
    stream: SmolStr,
    expects: Expects,
    operation: Option<Operation>,
    change: Option<Change>,
    asked: Time,
    version: Version,
}

enum Expects {
    Success,
    Stream,
    /// With the settings from before.
    UpdatedStream(Option<StreamSettings>),
    Streams,
    Message,
    DirectMessage,
    Consumer,
}

/// The body of a purge, a message's deletion or a list.
#[derive(Default, Deserialize)]
struct Selection {
    seq: Option<i64>,
    filter: Option<SmolStr>,
    keep: Option<i64>,
    subject: Option<SmolStr>,
}

/// Other fields ask for batches, or for messages by time.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct GetRequest {
    seq: Option<i64>,
    last_by_subj: Option<SmolStr>,
    next_by_subj: Option<SmolStr>,
}

#[derive(Deserialize)]
struct ConsumerRequest {
    config: ConsumerConfig,
}

fn selection(message: &Message) -> Option<Selection> {
    let is_empty = message.payload.is_some_and(|payload| payload.trim_ascii().is_empty());
    if is_empty { Some(Selection::default()) } else { json(message, MAX_REQUEST_BYTES) }
}

fn text(text: Option<SmolStr>) -> Option<Value> {
    text.filter(|text| !text.is_empty()).map(Value::String)
}

fn number(number: Option<i64>, least: i64) -> Option<Value> {
    number.filter(|number| *number >= least).map(Value::Int)
}

impl ApiCall {
    fn new(stream: &str, expects: Expects, catalog: &Catalog, out: &Reporter) -> ApiCall {
        let (asked, version) = (out.now(), catalog.version());
        ApiCall { stream: stream.into(), expects, operation: None, change: None, asked, version }
    }

    /// A call of which only the change is reported.
    pub fn changing(change: Change, catalog: &Catalog, out: &Reporter) -> ApiCall {
        ApiCall { change: Some(change), ..ApiCall::new("", Expects::Success, catalog, out) }
    }

    pub fn list(message: &Message, peer: &Peer, catalog: &Catalog, out: &mut Reporter) -> Option<ApiCall> {
        let args = peer.args(Fields::new().with_some("subject", text(selection(message)?.subject)));
        let operation = Some(out.begin("stream.list", args));
        Some(ApiCall { operation, ..ApiCall::new("", Expects::Streams, catalog, out) })
    }

    /// A call to another domain or account may still reach a local stream, under whatever name.
    pub fn foreign(stream: &str, call: StreamCall, catalog: &mut Catalog, out: &mut Reporter) -> Option<ApiCall> {
        let kind = match call {
            StreamCall::Purge => StreamChange::Purge,
            StreamCall::Update => StreamChange::Update,
            StreamCall::Delete => StreamChange::Deletion,
            StreamCall::DeleteMessage => {
                out.gap("a message's deletion");
                return None;
            }
            StreamCall::DeleteConsumer(consumer) | StreamCall::ResetConsumer(consumer) => {
                catalog.reset_consumer(stream, consumer);
                return None;
            }
            _ => return None,
        };
        let change = Change::of_any_stream(kind, &stream.into(), catalog, out);
        Some(ApiCall::changing(change, catalog, out))
    }

    /// `None` if there is nothing to learn from its reply.
    pub fn begin(
        stream: &str,
        call: StreamCall,
        message: &Message,
        peer: &Peer,
        shared: &mut Shared,
        out: &mut Reporter,
    ) -> Option<ApiCall> {
        let name = &SmolStr::from(stream);
        let args = |fields: Fields| peer.args(fields).with("stream", stream);
        let called = |call: &str| args(Fields::new().with("call", call));
        let mut change = None;
        let earlier = shared.catalog.version();
        let (expects, event) = match call {
            StreamCall::Create => (Expects::Stream, Some(("stream.info", called("create")))),
            StreamCall::Info => (Expects::Stream, Some(("stream.info", called("info")))),
            StreamCall::Update => {
                let before = shared.catalog.settings(&peer.view, name).cloned();
                change = Some(Change::of_stream(StreamChange::Update, name, Fields::new(), peer, shared, out));
                (Expects::UpdatedStream(before), Some(("stream.info", called("update"))))
            }
            StreamCall::Purge => {
                // Some servers take a purge below number 1 for one of everything, and others for one of nothing.
                let limits = selection(message).filter(|purge| purge.seq != Some(1)).map(|purge| {
                    Fields::new()
                        .with_some("below", number(purge.seq, 2))
                        .with_some("filter", text(purge.filter))
                        .with_some("keep", number(purge.keep, 1))
                });
                let known = limits.clone().unwrap_or_default();
                change = Some(Change::of_stream(StreamChange::Purge, name, known, peer, shared, out));
                (Expects::Success, limits.map(|limits| ("stream.purge", args(limits))))
            }
            StreamCall::Delete => {
                change = Some(Change::of_stream(StreamChange::Deletion, name, Fields::new(), peer, shared, out));
                (Expects::Success, Some(("stream.delete", args(Fields::new()))))
            }
            StreamCall::DeleteMessage => {
                let seq = announce_deletion(stream, message, peer, shared, out)?;
                (Expects::Success, Some(("message.delete", args(Fields::new().with("seq", seq)))))
            }
            StreamCall::Get => {
                (Expects::Message, Some(("get", args(get_args(json(message, MAX_REQUEST_BYTES)?, false)))))
            }
            StreamCall::DirectGet(subject) => {
                let request = match subject {
                    None => json(message, MAX_REQUEST_BYTES)?,
                    Some(_) if message.payload.is_none_or(|payload| !payload.is_empty()) => return None,
                    Some(subject) => GetRequest { last_by_subj: Some(subject.into()), ..GetRequest::default() },
                };
                (Expects::DirectMessage, Some(("get", args(get_args(request, true)))))
            }
            StreamCall::ConsumerInfo(consumer) => {
                (Expects::Consumer, Some(("consumer.info", called("info").with("consumer", consumer))))
            }
            StreamCall::CreateConsumer => {
                let Some(ConsumerRequest { config }) = json(message, MAX_JSON_BYTES) else {
                    shared.catalog.change(stream, &Outdates::LimitsAndConsumers(name.clone()));
                    return None;
                };
                shared.catalog.create_consumer(&peer.view, stream, &config);
                let consumer = config.name().map(SmolStr::as_str);
                change = consumer.map(|consumer| {
                    Change::of_consumer(args(Fields::new().with("consumer", consumer)), false, peer, shared, out)
                });
                (Expects::Consumer, Some(("consumer.info", called("create").with_some("consumer", consumer))))
            }
            StreamCall::DeleteConsumer(consumer) => {
                shared.catalog.reset_consumer(stream, consumer);
                let args = args(Fields::new().with("consumer", consumer));
                change = Some(Change::of_consumer(args, true, peer, shared, out));
                (Expects::Success, None)
            }
            StreamCall::ResetConsumer(consumer) => {
                shared.catalog.reset_consumer(stream, consumer);
                return None;
            }
        };
        let operation = event.map(|(op, args)| out.begin(op, args));
        // A consumer's new filter is not learned from the change's own reply, which older deliveries may follow.
        let version = if matches!(expects, Expects::Consumer) { earlier } else { shared.catalog.version() };
        Some(ApiCall { operation, change, version, ..ApiCall::new(stream, expects, &shared.catalog, out) })
    }

    pub fn is_change(&self) -> bool {
        self.change.is_some()
    }

    pub fn weight(&self) -> usize {
        size_of::<ApiCall>() + self.stream.len() + self.change.as_ref().map_or(0, Change::weight)
    }

    /// Gives the operations that must stay open a little longer.
    #[must_use]
    pub fn answered(
        mut self,
        reply: &Message,
        peer: &Peer,
        catalog: &mut Catalog,
        out: &mut Reporter,
    ) -> Vec<Operation> {
        let status: Option<Status> = match self.expects {
            Expects::DirectMessage => None,
            _ => json(reply, usize::MAX),
        };
        let code = match self.expects {
            Expects::DirectMessage => reply.has_status("404").then_some(NO_MESSAGE),
            _ => status.as_ref().and_then(|status| status.error.as_ref()?.err_code),
        };
        // Any error but a "not found" may come after the request took effect.
        if let Some(code @ (NO_STREAM | NO_CONSUMER | NO_MESSAGE)) = code {
            self.not_found(code, peer, catalog, out);
            return Vec::new();
        }
        let mut late = Vec::new();
        let mut updated = None;
        let result = match &self.expects {
            Expects::Success => status.filter(|status| status.success).map(|_| Fields::new()),
            Expects::Stream => json(reply, MAX_JSON_BYTES).map(|info| self.learn_stream(&info, peer, catalog, out)),
            Expects::UpdatedStream(_) => {
                updated = json::<StreamInfo>(reply, MAX_JSON_BYTES);
                updated.as_ref().map(|info| info.result(out.now().since(self.asked)))
            }
            Expects::Streams => self.learn_streams(reply, peer, catalog, out),
            Expects::Message | Expects::DirectMessage => {
                let found = match self.expects {
                    Expects::Message => json(reply, usize::MAX).and_then(|found: Found| found.result()),
                    _ => claims::found_directly(reply, &self.stream),
                };
                found.map(|found| found.with("settings", catalog.settings_value(&peer.view, &self.stream, out.now())))
            }
            Expects::Consumer => {
                // The reply tells what holds after the change.
                late.extend(self.change.take().into_iter().flat_map(|change| change.end(catalog, out)));
                json(reply, MAX_JSON_BYTES).map(|info: ConsumerInfo| {
                    catalog.learn_consumer(&peer.view, [&self.stream, &info.name], &info.config, self.version);
                    info.result()
                })
            }
        };
        match (self.operation, result) {
            (Some(operation), Some(result)) => out.ok(operation, result),
            (Some(operation), None) => {
                out.skip("replies of JetStream's API that are errors, or cannot be read");
                out.unknown(operation);
            }
            (None, _) => {}
        }
        let is_current = !catalog.has_changed(&self.stream, self.version);
        let after = updated.as_ref().and_then(|info| info.config.settings());
        let is_same = matches!(&self.expects, Expects::UpdatedStream(before) if before.is_some() && *before == after);
        match self.change {
            Some(change) if is_same => change.did_nothing(out),
            Some(change) => late.extend(change.end(catalog, out)),
            None => {}
        }
        if let Some(info) = updated.filter(|_| is_current) {
            catalog.learn_stream(&peer.view, &info.config, out.now(), catalog.version());
        }
        late
    }

    pub fn give_up(self, catalog: &mut Catalog, out: &mut Reporter) {
        if let Some(operation) = self.operation {
            out.unknown(operation);
        }
        if let Some(change) = self.change {
            change.give_up(catalog, out);
        }
    }

    fn not_found(self, code: i64, peer: &Peer, catalog: &mut Catalog, out: &mut Reporter) {
        if code == NO_STREAM {
            catalog.forget(&Outdates::Limits(self.stream.clone()));
        }
        if let Some(operation) = self.operation {
            let settings = catalog.settings_value(&peer.view, &self.stream, out.now());
            out.fail(operation, Fields::new().with("error", Value::Int(code)).with("settings", settings));
        }
        if let Some(change) = self.change {
            change.did_nothing(out);
        }
    }

    fn learn_stream(&self, info: &StreamInfo, peer: &Peer, catalog: &mut Catalog, out: &Reporter) -> Fields {
        catalog.learn_stream(&peer.view, &info.config, self.asked, self.version);
        info.result(out.now().since(self.asked))
    }

    /// A list has either names, or all that a request for each stream would tell.
    fn learn_streams(&self, reply: &Message, peer: &Peer, catalog: &mut Catalog, out: &mut Reporter) -> Option<Fields> {
        if let Some(names) = json::<StreamList<SmolStr>>(reply, MAX_JSON_BYTES) {
            return Some(names.result(|name| name));
        }
        let list: StreamList<StreamInfo> = json(reply, MAX_JSON_BYTES)?;
        for info in list.entries() {
            let args = Fields::new().with("stream", info.config.name.as_str()).with("call", "list");
            let args = peer.args(args).with("age", settings::duration(out.now().since(self.asked)));
            let result = self.learn_stream(info, peer, catalog, out);
            out.emit("stream.info", args, result);
        }
        Some(list.result(|info| &info.config.name))
    }
}

/// A consumer may pass over the message before the reply comes. Gives its number.
fn announce_deletion(
    stream: &str,
    message: &Message,
    peer: &Peer,
    shared: &Shared,
    out: &mut Reporter,
) -> Option<Value> {
    let seq = selection(message).and_then(|deletion| deletion.seq).map(Value::Int);
    let Some((seq, clusters)) = seq.zip(shared.clusters_of(peer)) else {
        out.gap("a message's deletion");
        return None;
    };
    for cluster in clusters {
        let args = Fields::new().with("cluster", cluster.as_str()).with("stream", stream);
        out.emit("delete", args.with("seq", seq.clone()), Fields::new());
    }
    Some(seq)
}

fn get_args(request: GetRequest, is_direct: bool) -> Fields {
    Fields::new()
        .with("direct", Value::Bool(is_direct))
        .with_some("seq", number(request.seq, 1))
        .with_some("lastOf", text(request.last_by_subj))
        .with_some("nextOf", text(request.next_by_subj))
}
