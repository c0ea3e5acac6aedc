//! What a sidecar tells the operator of its pod's tap.

use serde::{Deserialize, Serialize};

/// Why a checker with a Wire source sees nothing, or not everything, of one port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TapTrouble {
    pub port: u16,
    pub cause: TapCause,
    /// The cause and its remedy, as a sentence with no capital and no full stop. It has no bytes from the network.
    pub message: String,
}

/// In the order in which they are to be mended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TapCause {
    /// No tap is connected to the sidecar.
    Absent,
    /// The tap is connected, and has stopped vouching.
    Stalled,
    /// The tap lacks `NET_RAW`.
    NoCapability,
    /// The tap cannot capture for another reason.
    CannotCapture,
    /// The port is not among the tap's arguments.
    PortNotAllowed,
    Encrypted,
    WrongProtocol,
    /// Connections that are older than the tap carry bytes.
    OldConnections,
    /// Packets or events have lately been lost.
    Losing,
    /// The port has had no traffic, and nothing listens on it. The message lists the ports that do listen.
    NotListening,
    /// Something listens on the port, which has had no traffic. Nothing is missed.
    NoTraffic,
    #[serde(other)]
    Other,
}
