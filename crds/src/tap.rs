//! What a bundle asks of the tap.

use std::collections::BTreeMap;

use telltale_core::spec::{SourceSpec, WireProtocol};

/// The name of the tap's container.
pub const CONTAINER: &str = "telltale-tap";

/// The ports that Wire sources read. With none, no tap is needed.
pub type TapPorts = BTreeMap<u16, WireProtocol>;

pub fn ports(sources: &[SourceSpec]) -> TapPorts {
    let port = |source: &SourceSpec| {
        let protocol = source.protocol?;
        Some((source.port.map_or(protocol.usual_port(), |port| port.try_into().ok())?, protocol))
    };
    sources.iter().filter_map(port).collect()
}
