//! Reports what consumers deliver on one connection, and says which messages are known to be next in line.
//!
//! That is known only within a run: deliveries with consecutive consumer sequence numbers, and with one filter. Around
//! it, messages may have gone to other workers or been lost on the way, and a server that crashed may have gone back.

use std::time::Duration;

use hashlink::LruCache;
use smol_str::SmolStr;
use telltale_core::time::Time;
use telltale_core::value::Value;

use super::api::MAX_NAME_BYTES;
use super::catalog::{Catalog, Version};
use super::payload;
use super::peer::Peer;
use super::protocol::Message;
use super::settings::{self, Subjects};
use crate::reporter::{Fields, Reporter};

const MAX_SKIPPED: usize = 64;
const MAX_RUNS: usize = 1024;
const RUN_WEIGHT: usize = 256;
const MAX_SUBSCRIPTIONS: usize = 1024;
const MAX_ID_BYTES: usize = 32;
const SUBSCRIPTION_WEIGHT: usize = 128;
/// How far the server's clock may be ahead of the tap's.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// What a delivery's reply subject says.
pub struct Metadata<'a> {
    /// Empty if there is none, and `None` if the subject does not say.
    domain: Option<&'a str>,
    stream: SmolStr,
    consumer: SmolStr,
    attempt: i64,
    seq: i64,
    consumer_seq: i64,
    stored: Time,
    pending: i64,
}

impl Metadata<'_> {
    pub fn parse(reply: &str) -> Option<Metadata<'_>> {
        let tokens: Vec<&str> = reply.strip_prefix("$JS.ACK.")?.split('.').take(9).collect();
        let (domain, tokens) = match tokens[..] {
            [domain, _account, ref rest @ ..] if rest.len() == 7 => {
                (Some(if domain == "_" { "" } else { domain }), rest)
            }
            _ => (None, &tokens[..]),
        };
        let &[stream, consumer, attempt, seq, consumer_seq, stored, pending] = tokens else { return None };
        let name = |name: &str| (name.len() <= MAX_NAME_BYTES).then(|| name.into());
        let number = |digits: &str| digits.parse().ok().filter(|&number: &i64| number >= 0);
        Some(Metadata {
            domain,
            stream: name(stream)?,
            consumer: name(consumer)?,
            attempt: number(attempt)?,
            seq: number(seq)?,
            consumer_seq: number(consumer_seq)?,
            stored: Time(number(stored)?),
            // Some servers let this count wrap below zero.
            pending: number(pending).unwrap_or(-1),
        })
    }
}

pub struct Deliveries {
    /// By stream and consumer.
    runs: LruCache<[SmolStr; 2], Run>,
    /// When each was made, by its id.
    subscriptions: LruCache<Box<[u8]>, Time>,
}

struct Run {
    generation: Version,
    filters: Option<Subjects>,
    began: Time,
    consumer_seq: i64,
    pending: i64,
    /// The run's first and highest messages, of those that were surely new to the consumer.
    span: Option<(i64, i64)>,
}

impl Deliveries {
    pub fn new() -> Deliveries {
        Deliveries { runs: LruCache::new(MAX_RUNS), subscriptions: LruCache::new(MAX_SUBSCRIPTIONS) }
    }

    pub fn weight(&self) -> usize {
        RUN_WEIGHT * self.runs.len() + SUBSCRIPTION_WEIGHT * self.subscriptions.len()
    }

    pub fn subscribed(&mut self, id: &[u8], now: Time) {
        // The server ignores an id that is in use.
        if id.len() <= MAX_ID_BYTES && !self.subscriptions.contains_key(id) {
            self.subscriptions.insert(id.into(), now);
        }
    }

    pub fn report(
        &mut self,
        message: &Message,
        about: &Metadata,
        peer: &Peer,
        catalog: &mut Catalog,
        out: &mut Reporter,
    ) {
        if peer.uses_foreign_api || about.domain.is_some_and(|domain| domain != peer.domain) {
            return out.skip("deliveries that may be from another JetStream domain or account");
        }
        // One that is not known may be of any age.
        let subscribed = self.subscriptions.get(message.subscription).copied().unwrap_or(Time(0));
        let mut args = peer
            .args(Fields::new())
            .with("age", settings::duration(out.now().since(subscribed)))
            .with("stream", about.stream.as_str())
            .with("consumer", about.consumer.as_str());
        // A consumer of headers has no payload to compare, and a stream's sources do not share their ids.
        let is_headers_only = match peer.takes_headers {
            true => message.header("Nats-Msg-Size").is_some(),
            false => message.payload.is_some_and(<[u8]>::is_empty),
        };
        let mut result = Fields::new()
            .with("seq", Value::Int(about.seq))
            .with("subject", message.subject)
            .with("settings", catalog.settings_value(&peer.view, &about.stream, out.now()))
            .with("attempt", Value::Int(about.attempt))
            .with("stored", about.stored.timestamp().to_string().as_str())
            .with_some("digest", payload::digest(message).filter(|_| !is_headers_only))
            .with_some("id", payload::id(message).filter(|_| message.header("Nats-Stream-Source").is_none()));
        let filters = catalog.filters(&peer.view, &about.stream, &about.consumer);
        let generation = catalog.generation(&about.stream, &about.consumer);
        if let Some(after) = self.advance(about, generation, &filters, out.now()) {
            result.set("after", Value::Int(after));
            let stream = catalog.settings(&peer.view, &about.stream).filter(|stream| stream.keeps_recent());
            if let Some((filters, stream)) = filters.zip(stream) {
                args.set("filters", settings::list(&filters));
                args.set("wholeStream", Value::Bool(stream.is_within(&filters)));
                result.set(
                    "skipped",
                    Value::list((after..about.seq).skip(1).take(MAX_SKIPPED).map(Value::Int).collect()),
                );
            } else {
                out.skip("checks for skipped messages, where settings were not seen or let messages go");
            }
        }
        out.emit("deliver", args, result);
    }

    /// Gives the stream sequence number that this delivery must come next after, if that is known.
    fn advance(&mut self, about: &Metadata, generation: Version, filters: &Option<Subjects>, now: Time) -> Option<i64> {
        let key = [about.stream.clone(), about.consumer.clone()];
        let goes_on = |run: &Run| {
            run.consumer_seq == about.consumer_seq - 1 && run.generation == generation && run.filters == *filters
        };
        let mut run = self.runs.remove(&key).filter(goes_on).unwrap_or_else(|| Run {
            generation,
            filters: filters.clone(),
            began: now,
            consumer_seq: 0,
            pending: -1,
            span: None,
        });
        let after = run.advance(about);
        self.runs.insert(key, run);
        after
    }
}

impl Run {
    fn advance(&mut self, about: &Metadata) -> Option<i64> {
        // A message that the server could not hand over comes again as a first attempt, and out of order.
        let is_surely_new = about.consumer_seq == 1
            || (0..self.pending).contains(&about.pending)
            || about.stored > self.began + CLOCK_SLACK;
        let is_first_attempt = about.attempt <= 1;
        self.consumer_seq = about.consumer_seq;
        self.pending = about.pending;
        let Some((first, highest)) = self.span else {
            self.span = (is_first_attempt && is_surely_new).then_some((about.seq, about.seq));
            return None;
        };
        self.span = Some((first, highest.max(about.seq)));
        (is_first_attempt && about.seq >= first).then_some(highest)
    }
}
