//! The connections, within their limits.

use std::collections::BTreeSet;

use hashlink::LinkedHashMap;
use telltale_core::event::Event;
use telltale_core::time::Time;

use super::connection::Connection;
use super::translation::Endpoints;
use crate::limits::{MAX_CONNECTIONS, MAX_TOTAL_BYTES};
use crate::output::{Cause, Outbox};

/// Ended connections are remembered, so that their last packets are not taken for those of an unseen one.
const MAX_ENDED: usize = 4096;

#[derive(Default)]
pub struct Table {
    /// The one that has been idle for longest is first.
    open: LinkedHashMap<Endpoints, Connection>,
    ended: LinkedHashMap<Endpoints, Connection>,
    /// The open ones that depend on time, so that time can pass without a visit to every connection.
    waiting: BTreeSet<Endpoints>,
    weight: usize,
}

impl Table {
    pub fn get(&self, key: &Endpoints) -> Option<&Connection> {
        self.open.get(key).or_else(|| self.ended.get(key))
    }

    /// Abandons any earlier connection between the same ports.
    pub fn insert(&mut self, key: Endpoints, connection: Connection, now: Time, outbox: &mut Outbox) {
        self.remove(key, now, outbox);
        if self.open.len() >= MAX_CONNECTIONS
            && let Some(&idlest) = self.open.keys().next()
        {
            self.update(idlest, |connection| connection.give_up(Cause::Overload, now, now, outbox));
            self.remove(idlest, now, outbox);
        }
        self.weight += connection.weight();
        self.open.insert(key, connection);
    }

    /// Returns whether there is such a connection.
    pub fn update(&mut self, key: Endpoints, change: impl FnOnce(&mut Connection)) -> bool {
        let Some(connection) = self.open.to_back(&key) else { return self.ended.get_mut(&key).map(change).is_some() };
        let (weight, was_waiting) = (connection.weight(), connection.depends_on_time());
        change(connection);
        self.weight = self.weight - weight + connection.weight();
        match (was_waiting, connection.depends_on_time()) {
            (false, true) => self.waiting.insert(key),
            (true, false) => self.waiting.remove(&key),
            _ => false,
        };
        if connection.has_ended() {
            self.ended.extend(self.open.remove_entry(&key));
            if self.ended.len() > MAX_ENDED {
                self.ended.pop_front();
            }
        }
        true
    }

    /// Gives up the heaviest connections. It frees more than it must, so that it is seldom needed.
    pub fn stay_within_budget(&mut self, now: Time, outbox: &mut Outbox) {
        if self.weight <= MAX_TOTAL_BYTES {
            return;
        }
        let mut weights: Vec<_> = self.open.iter().map(|(key, connection)| (connection.weight(), *key)).collect();
        weights.sort_unstable();
        while self.weight > MAX_TOTAL_BYTES - MAX_TOTAL_BYTES / 8
            && let Some((_, key)) = weights.pop()
        {
            self.update(key, |connection| connection.give_up(Cause::Overload, now, now, outbox));
        }
    }

    /// Gives the earliest that an operation which is yet to be announced can have begun.
    pub fn advance(&mut self, now: Time, outbox: &mut Outbox) -> Time {
        let mut held = now;
        for key in self.waiting.clone() {
            self.update(key, |connection| {
                connection.advance(now, outbox);
                held = held.min(connection.held_since().unwrap_or(now));
            });
        }
        held
    }

    pub fn tick(&mut self, now: Time, outbox: &mut Outbox) {
        for key in self.open.keys().copied().collect::<Vec<_>>() {
            self.update(key, |connection| connection.tick(now, outbox));
        }
    }

    pub fn abandon_all(&mut self, now: Time, outbox: &mut Outbox) {
        for (_, mut connection) in std::mem::take(self).open {
            connection.abandon(now, outbox);
        }
    }

    pub fn open_operations(&self) -> impl Iterator<Item = (u16, &Event)> {
        self.open.iter().flat_map(|(key, connection)| connection.open_operations().map(|event| (key.1.port(), event)))
    }

    pub fn remove(&mut self, key: Endpoints, now: Time, outbox: &mut Outbox) {
        self.ended.remove(&key);
        self.waiting.remove(&key);
        if let Some(mut connection) = self.open.remove(&key) {
            self.weight -= connection.weight();
            connection.abandon(now, outbox);
        }
    }
}
