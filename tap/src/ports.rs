//! The ports that a tap may read, as a command line gives them.

use std::str::FromStr;

use telltale_core::spec::WireProtocol;

/// The kernel's filter has one short jump for each.
pub const MAX_PORTS: usize = 64;
const PROTOCOLS: [WireProtocol; 6] = [
    WireProtocol::Redis,
    WireProtocol::Etcd,
    WireProtocol::ZooKeeper,
    WireProtocol::Nats,
    WireProtocol::Http,
    WireProtocol::Grpc,
];

/// `PORT` or `PORT=PROTOCOL`. A protocol's usual port stands for that protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub number: u16,
    pub protocol: Option<WireProtocol>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PortError {
    #[error("`{0}` is not a port from 1 to 65535")]
    Number(String),
    #[error("`{0}` is not Redis, Etcd, ZooKeeper, NATS, HTTP or GRPC")]
    Protocol(String),
}

impl FromStr for Port {
    type Err = PortError;

    fn from_str(text: &str) -> Result<Port, PortError> {
        let (digits, name) = text.split_once('=').map_or((text, None), |(digits, name)| (digits, Some(name.trim())));
        let number = digits.trim().parse().ok().filter(|number| *number > 0).ok_or(PortError::Number(digits.into()))?;
        let mut protocols = PROTOCOLS.into_iter();
        let protocol = match name {
            Some(name) => Some(
                protocols
                    .find(|known| known.name().eq_ignore_ascii_case(name))
                    .ok_or(PortError::Protocol(name.into()))?,
            ),
            None => protocols.find(|known| known.usual_port() == Some(number)),
        };
        Ok(Port { number, protocol })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_has_the_protocol_that_is_named_or_usual() {
        for (text, expected) in [
            ("6379", Ok(Some(WireProtocol::Redis))),
            ("6379=http", Ok(Some(WireProtocol::Http))),
            (" 9000", Ok(None)),
            ("0", Err(PortError::Number("0".into()))),
            ("65536=Redis", Err(PortError::Number("65536".into()))),
            ("1=SQL", Err(PortError::Protocol("SQL".into()))),
        ] {
            assert_eq!(text.parse::<Port>().map(|port| port.protocol), expected, "{text}");
        }
    }
}
