//! Pub/sub, whose confirmations and messages do not pair with commands one to one.

use super::resp::{Item, Message};

/// Of channels, of patterns and of shard channels.
const COMMANDS: [[&str; 2]; 3] =
    [["subscribe", "unsubscribe"], ["psubscribe", "punsubscribe"], ["ssubscribe", "sunsubscribe"]];

/// A command that subscribes or unsubscribes. Its confirmations have its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Subscription {
    family: usize,
    name: &'static str,
}

impl Subscription {
    pub fn named(name: &[u8]) -> Option<Subscription> {
        let all =
            COMMANDS.iter().enumerate().flat_map(|(family, names)| names.map(|name| Subscription { family, name }));
        all.into_iter().find(|each| name.eq_ignore_ascii_case(each.name.as_bytes()))
    }

    /// Which command a message confirms, with the count that it gives.
    pub fn confirmed_by(message: &Message) -> Option<(Subscription, i64)> {
        let [Item::Text(name), _, Item::Int(count)] = message.item.items() else { return None };
        Some((Subscription::named(name.head())?, *count))
    }
}

/// How many of each family a connection has.
#[derive(Default)]
pub struct Subscriptions([i64; 3]);

impl Subscriptions {
    /// Returns whether none of that family is left. Redis counts channels and patterns together.
    pub fn confirm(&mut self, subscription: Subscription, count: i64) -> bool {
        let others = [self.0[1], self.0[0], 0][subscription.family];
        self.0[subscription.family] = count.saturating_sub(others).max(0);
        self.0[subscription.family] == 0
    }

    pub fn any(&self) -> bool {
        self.0 != [0; 3]
    }
}

pub fn is_published(message: &Message) -> bool {
    let kind = message.item.items().first();
    kind.is_some_and(|kind| ["message", "pmessage", "smessage"].iter().any(|name| kind.is_text(name)))
}
