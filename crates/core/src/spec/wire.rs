//! The protocols that a Wire source can read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WireProtocol {
    Redis,
    Etcd,
    ZooKeeper,
    #[serde(rename = "NATS")]
    Nats,
    #[serde(rename = "HTTP")]
    Http,
    #[serde(rename = "GRPC")]
    Grpc,
}

impl WireProtocol {
    /// As a bundle writes it.
    pub fn name(self) -> &'static str {
        match self {
            WireProtocol::Redis => "Redis",
            WireProtocol::Etcd => "Etcd",
            WireProtocol::ZooKeeper => "ZooKeeper",
            WireProtocol::Nats => "NATS",
            WireProtocol::Http => "HTTP",
            WireProtocol::Grpc => "GRPC",
        }
    }

    pub fn usual_port(self) -> Option<u16> {
        match self {
            WireProtocol::Redis => Some(6379),
            WireProtocol::Etcd => Some(2379),
            WireProtocol::ZooKeeper => Some(2181),
            WireProtocol::Nats => Some(4222),
            WireProtocol::Http | WireProtocol::Grpc => None,
        }
    }

    /// Whether a source's `if` and `event` make its events.
    pub fn is_mapped(self) -> bool {
        matches!(self, WireProtocol::Http | WireProtocol::Grpc)
    }
}
