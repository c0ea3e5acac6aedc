//! Reads a message's contents.

use serde::de::DeserializeOwned;
use telltale_core::value::Value;

use super::protocol::Message;

pub fn digest(message: &Message) -> Option<Value> {
    message.payload.map(crate::digest::digest)
}

pub fn id(message: &Message) -> Option<Value> {
    let id = str::from_utf8(message.header("Nats-Msg-Id")?).ok()?;
    (!id.is_empty()).then(|| id.into())
}

/// The payload as a JSON object of at most `limit` bytes.
pub fn json<T: DeserializeOwned>(message: &Message, limit: usize) -> Option<T> {
    serde_json::from_slice(message.payload.filter(|it| it.len() <= limit && it.trim_ascii_start().starts_with(b"{"))?)
        .ok()
}
