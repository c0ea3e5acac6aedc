//! Decodes HTTP/1.1, and HTTP/2 in clear.
//!
//! A [`Connection`] cuts either version into exchanges. What an exchange means is up to an [`Exchange`]: here it is an
//! `http` operation, and the decoders for gRPC and etcd have their own.

pub(crate) mod body;
mod call;
pub(crate) mod connection;
pub(crate) mod exchange;
mod framing;
pub(crate) mod head;
pub(crate) mod secrets;
mod target;
mod v1;
mod v2;
mod websocket;

pub use connection::Connection;
pub use exchange::Exchange;

/// Reports each exchange as the operation `http`, with the request as `args` and the response as `result`.
pub type Http = Connection<call::Call>;
