//! What events say of a message's contents.

use telltale_core::value::Value;

use super::protocol::Message;

pub fn digest(message: &Message) -> Option<Value> {
    message.payload.map(crate::digest::digest)
}

pub fn id(message: &Message) -> Option<Value> {
    let id = str::from_utf8(message.header("Nats-Msg-Id")?).ok()?;
    (!id.is_empty()).then(|| id.into())
}
