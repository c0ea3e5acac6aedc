//! Pairs what the server sends with the replies that are due.

use super::call::{Call, is_never_run};
use super::resp::{Item, Message};
use super::subscriptions::{Subscription, Subscriptions, is_published};
use super::{Due, Redis, Servers, Transaction};
use crate::decoder::Stop;
use crate::reporter::Reporter;

const MISTAKEN: Stop = Stop::Unsupported("a refusal of SELECT, MULTI, RESET or CLIENT REPLY with commands behind it");

impl Redis {
    pub(super) fn reply(&mut self, message: Message, servers: &mut Servers, out: &mut Reporter) -> Result<(), Stop> {
        let reply = &message.item;
        if self.is_unasked(&message) {
            return Ok(());
        }
        if matches!(self.due.front(), Some((Due::Silence, _))) {
            // The error may be its refusal, and then the commands that were taken to be silent are not.
            if reply.is_error() {
                return Err(MISTAKEN);
            }
            self.take_due();
        }
        if self.take_confirmation(&message) {
            return Ok(());
        }
        let Some(due) = self.take_due() else {
            // Redis turns a client away with an error, as when it has too many.
            return if reply.is_error() { Ok(()) } else { Err(Stop::Malformed("a reply with no command")) };
        };
        match (due, reply.is_error()) {
            (Due::Call(call), _) if message.is_clipped && call.reads_reply() => {
                out.skip("replies that are too long to keep");
                self.answer(call, &Item::Other, servers, out)
            }
            (Due::Call(call), _) => self.answer(call, reply, servers, out),
            (Due::Hello(call), is_error) => {
                self.is_resp3 = if is_error { self.is_resp3 } else { message.kind == b'%' };
                call.answer(reply, servers, out);
            }
            (Due::Exec(transaction), _) => return self.execute(transaction, &message, servers, out),
            (Due::Reset, false) => (self.is_resp3, self.subscriptions) = (false, Subscriptions::default()),
            (Due::Monitor, false) => self.is_monitor = true,
            (Due::ReadOnly, true) => self.accepts_lag = false,
            (Due::Select(before), true) => self.undo(|redis| redis.database = before)?,
            (Due::Multi, true) => self.undo(|redis| redis.transaction = None)?,
            (Due::Reset | Due::Discard, true) => return Err(MISTAKEN),
            (Due::Queued, false) if !reply.is_text("QUEUED") => {
                return Err(Stop::Malformed("a command in a transaction that was not queued"));
            }
            (Due::Confirmations(..), false) => return Err(Stop::Malformed("a subscription that was not confirmed")),
            _ => {}
        }
        Ok(())
    }

    /// Whether it is a published message, an invalidation, or a line for a monitor.
    fn is_unasked(&self, message: &Message) -> bool {
        match &message.item {
            _ if message.kind == b'>' => Subscription::confirmed_by(message).is_none(),
            Item::Text(line) => {
                self.is_monitor && message.kind == b'+' && line.head().first().is_some_and(u8::is_ascii_digit)
            }
            _ => self.subscriptions.any() && !self.is_resp3 && is_published(message),
        }
    }

    /// Returns whether the message is one. Redis also ends subscriptions by itself, when a slot moves.
    fn take_confirmation(&mut self, message: &Message) -> bool {
        let Some((confirmed, count)) = Subscription::confirmed_by(message) else { return false };
        let is_last = match self.due.front_mut() {
            Some((Due::Confirmations(asked, left), _)) if *asked == confirmed => {
                *left = left.map(|left| left - 1);
                let is_none_left = self.subscriptions.confirm(confirmed, count);
                left.map_or(is_none_left, |left| left == 0)
            }
            _ if message.kind == b'>' || self.subscriptions.any() && !self.is_resp3 => {
                self.subscriptions.confirm(confirmed, count);
                false
            }
            _ => return false,
        };
        if is_last {
            self.take_due();
        }
        true
    }

    fn take_due(&mut self) -> Option<Due> {
        let (due, weight) = self.due.pop_front()?;
        self.due_weight -= weight;
        Some(due)
    }

    /// Takes back what a refused command was taken to do, if nothing has relied on it.
    fn undo(&mut self, undo: impl FnOnce(&mut Redis)) -> Result<(), Stop> {
        undo(self);
        if self.due.is_empty() { Ok(()) } else { Err(MISTAKEN) }
    }

    fn answer(&mut self, mut call: Call, reply: &Item, servers: &mut Servers, out: &mut Reporter) {
        if call.is_deferred() {
            let start = self.deferred.pop_front().unwrap_or(out.now());
            if is_never_run(reply) {
                return out.skip("commands and scripts that the server does not know");
            }
            call.announce(start, true, servers.view(&mut self.view, out.server(), call.database), out);
        }
        call.answer(reply, servers, out);
    }

    fn execute(
        &mut self,
        transaction: Transaction,
        message: &Message,
        servers: &mut Servers,
        out: &mut Reporter,
    ) -> Result<(), Stop> {
        let Transaction { calls, database_before, .. } = transaction;
        let (reply, replies) = (&message.item, message.item.items());
        let selects = calls.iter().any(|call| call.database != database_before);
        let is_aborted = *reply == Item::Null || is_never_run(reply);
        let is_whole = !message.is_clipped && replies.len() == calls.len() && matches!(reply, Item::List(_));
        for (index, call) in calls.into_iter().enumerate() {
            if is_aborted && call.is_deferred() {
                self.deferred.pop_front();
            } else if *reply == Item::Null {
                call.refuse("WatchError", false, out);
            } else if is_aborted {
                call.answer(reply, servers, out);
            } else if let Some(own) = replies.get(index).filter(|_| is_whole) {
                self.answer(call, own, servers, out);
            } else if call.is_deferred() {
                Call::abandon_unnamed(self.deferred.pop_front().unwrap_or(out.now()), out);
            } else {
                call.abandon(out);
            }
        }
        match reply {
            _ if is_aborted && selects => self.undo(|redis| redis.database = database_before),
            _ if selects && (!is_whole || replies.iter().any(Item::is_error)) => Err(MISTAKEN),
            _ => Ok(()),
        }
    }
}
