//! Decodes Redis, in RESP2 and RESP3, into the events of `bundles/redis/`.
//!
//! A command is announced when it is sent, which in a pipeline is before the replies to those in front of it. So a
//! `SELECT` or a `MULTI` is taken to succeed. If one does not, and commands were sent behind it, decoding stops.

mod call;
mod collections;
mod commands;
mod counters;
mod expiry;
mod flush;
mod inline;
mod lua;
mod members;
mod replies;
mod requests;
mod resp;
mod scripts;
mod sequences;
mod servers;
mod steps;
mod strings;
mod subscriptions;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use telltale_core::time::Time;

use self::call::Call;
use self::resp::{Item, RespReader};
use self::servers::View;
pub use self::servers::{HostNames, Servers};
use self::subscriptions::{Subscription, Subscriptions};
use crate::decoder::{Decoder, Stop};
use crate::reporter::Reporter;

/// An unknown command that has had no reply for this long is blocking, so the server knows it.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Redis {
    requests: RespReader,
    replies: RespReader,
    /// The replies that are due, each with its weight.
    due: VecDeque<(Due, usize)>,
    due_weight: usize,
    /// When each of the calls in `due` that are deferred was sent.
    deferred: VecDeque<Time>,
    /// As it will be once all that was sent has run.
    database: i64,
    transaction: Option<Transaction>,
    silence: Silence,
    subscriptions: Subscriptions,
    is_resp3: bool,
    is_monitor: bool,
    /// The client speaks HTTP. The reply shows whether it is mistaken, or the bundle is.
    is_http: bool,
    /// It has sent `READONLY`. A cluster's primary that becomes a replica then goes on serving its reads.
    accepts_lag: bool,
    view: Option<View>,
    /// Where a replica says that it takes clients.
    listening_port: Option<u16>,
}

/// `CLIENT REPLY`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Silence {
    #[default]
    None,
    Next,
    All,
}

/// The commands after a `MULTI`. They take effect, and are announced, at `EXEC`.
struct Transaction {
    calls: Vec<Call>,
    weight: usize,
    database_before: i64,
}

enum Due {
    Call(Call),
    Hello(Call),
    /// With the database before it.
    Select(i64),
    Multi,
    /// A command in a transaction. If it is refused, so is `EXEC`.
    Queued,
    Exec(Transaction),
    /// `DISCARD` in a transaction.
    Discard,
    Reset,
    Monitor,
    /// `READONLY`, on a connection that had not sent it.
    ReadOnly,
    /// With how many confirmations are left, or none if it ends all subscriptions of its family.
    Confirmations(Subscription, Option<usize>),
    /// `CLIENT REPLY OFF` or `SKIP`, which has a reply only if it is refused.
    Silence,
    /// `SYNC` or `PSYNC`.
    Replication,
    /// A reply that tells nothing.
    Other,
}

impl Decoder for Redis {
    type Shared = Servers;

    fn new(_: &mut Servers) -> Redis {
        Redis::default()
    }

    fn client(&mut self, bytes: &[u8], servers: &mut Servers, out: &mut Reporter) -> Result<usize, Stop> {
        if self.is_http {
            return Ok(bytes.len());
        }
        if self.requests.is_idle() && bytes.first() != Some(&b'*') {
            let Some((line, consumed)) = resp::line(bytes)? else { return Ok(0) };
            self.request(&inline::words(line)?, false, servers, out)?;
            return Ok(consumed);
        }
        let (consumed, message) = self.requests.read(bytes, true)?;
        if let Some(message) = message {
            let items = if let Item::List(items) = message.item { items } else { Vec::new() };
            let words = items.into_iter().map(|item| match item {
                Item::Text(word) => Ok(word),
                _ => Err(Stop::Malformed("a command that is not an array of strings")),
            });
            self.request(&words.collect::<Result<Vec<_>, _>>()?, message.is_clipped, servers, out)?;
        }
        Ok(consumed)
    }

    fn server(&mut self, bytes: &[u8], servers: &mut Servers, out: &mut Reporter) -> Result<usize, Stop> {
        if self.is_http {
            let is_http_server = self.replies.is_idle() && bytes.starts_with(b"H");
            return Err(if is_http_server {
                Stop::Malformed("a reply in HTTP")
            } else {
                Stop::Irrelevant("an HTTP request")
            });
        }
        let front = self.due.front().map(|(due, _)| due);
        // What a replica is sent first is not RESP.
        if matches!(front, Some(Due::Replication)) && self.replies.is_idle() && bytes.first() != Some(&b'-') {
            if let Some(port) = self.listening_port {
                servers.replicate((out.client().ip(), port).into(), Some(out.server()));
            }
            return Err(Stop::Irrelevant("a link to a replica"));
        }
        let is_wanted = self.subscriptions.any()
            || self.is_monitor
            || !matches!(front, Some(Due::Call(call)) if !call.reads_reply());
        let (consumed, message) = self.replies.read(bytes, is_wanted)?;
        if let Some(message) = message {
            self.reply(message, servers, out)?;
        }
        Ok(consumed)
    }

    fn weight(&self) -> usize {
        let queued = self.transaction.as_ref().map_or(0, |transaction| transaction.weight);
        self.requests.weight() + self.replies.weight() + self.due_weight + queued
    }

    fn unannounced_since(&self) -> Option<Time> {
        self.deferred.front().copied()
    }

    fn tick(&mut self, servers: &mut Servers, out: &mut Reporter) {
        if self.unannounced_since().is_none_or(|start| out.now() < start + LONGEST_DEFERRAL) {
            return;
        }
        for (due, _) in &mut self.due {
            let calls = match due {
                Due::Call(call) => std::slice::from_mut(call),
                Due::Exec(transaction) => &mut transaction.calls,
                _ => continue,
            };
            for call in calls.iter_mut().filter(|call| call.is_deferred()) {
                let start = self.deferred.pop_front().unwrap_or(out.now());
                call.announce(start, true, servers.view(&mut self.view, out.server(), call.database), out);
            }
        }
    }

    /// What is known under the data set's new name may be from an earlier primary, so a change of name is a gap.
    fn overhear(servers: &mut Servers, peer: SocketAddr, bytes: &[u8]) -> Option<&'static str> {
        let reply = bytes.trim_ascii_start();
        let is_sync = reply.starts_with(b"+FULLRESYNC ") || reply.starts_with(b"+CONTINUE");
        (is_sync && servers.follow(peer)).then_some("a replica's first sync with a primary")
    }

    fn close(&mut self, _: bool, _: &mut Servers, out: &mut Reporter) {
        if let Some(start) = self.unannounced_since() {
            Call::abandon_unnamed(start, out);
        }
    }
}
