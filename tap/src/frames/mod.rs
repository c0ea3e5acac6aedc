//! What a tap and its sidecar say to each other on a Unix socket. Both come from one image, so there are no versions.
//!
//! A frame is its length, in four bytes, and then a kind and a body. An event is in binary, and all else is JSON.

mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use telltale_core::event::Event;
use telltale_core::gap::LostInterval;
use telltale_core::spec::{Outcome, WireProtocol};
use telltale_core::time::Time;
use telltale_wire::output::{Cause, Stop};

use self::values::Reader;
use crate::fault::Fault;

/// Of a frame from the tap. A larger event is a gap.
pub const MAX_FRAME_BYTES: usize = 2 << 20;
const LENGTH_BYTES: usize = 4;
const JSON: u8 = 0;
const EVENT: u8 = 1;

/// Where the sidecar that takes events on `socket` listens for its tap.
pub fn socket_beside(socket: &Path) -> PathBuf {
    socket.with_added_extension("tap")
}

/// What the sidecar wants to be told of. It replaces the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Counts from 1.
    pub number: u64,
    pub ports: BTreeMap<u16, Decoding>,
    /// The workload's pods, by address.
    pub peers: BTreeMap<IpAddr, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decoding {
    pub protocol: WireProtocol,
    pub descriptors: Vec<u8>,
}

#[derive(Debug)]
pub enum Frame {
    Event { port: u16, role: Role, event: Box<Event> },
    Notice(Notice),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A completion that also stands for its announcement.
    Whole,
    /// An announcement that is only for those who have just joined.
    Repeat,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The answer to an order. The operations that are open follow, as repeats, and then all that happens on `ports`.
    Watching {
        order: u64,
        ports: BTreeMap<u16, WireProtocol>,
        /// What came before this time is missing. `None` if all follows that the pod has ever had.
        missing_until: Option<Time>,
    },
    Gap {
        port: u16,
        lost: LostInterval,
        cause: Loss,
    },
    /// Each operation that began before this time has been announced, or lies in a gap that has been sent.
    Vouch(Time),
    Health(Health),
    /// No socket is left on the ports, and all has been sent.
    Ended,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Health {
    pub fault: Option<Fault>,
    pub allowed: BTreeSet<u16>,
    /// The allowed ports that have carried data.
    pub active: BTreeSet<u16>,
    pub listening: BTreeSet<u16>,
    /// By the kernel, since the last notice.
    pub dropped_packets: u64,
}

/// Why a tap has a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
pub enum Loss {
    #[error("the traffic is encrypted; tap behind TLS, such as on `lo` in a mesh, or use a client library")]
    Encrypted,
    #[error("the traffic is not of the source's protocol; check `protocol` and `port`")]
    WrongProtocol,
    #[error("connections that are older than the tap carry bytes; make their clients reconnect")]
    OldConnection,
    #[error(
        "packets were lost, and their connections cannot be read until their clients reconnect; give the tap more CPU"
    )]
    LostPackets,
    #[error("a connection has a feature or a message that the decoder cannot follow")]
    Unsupported,
    #[error("there are more connections, or they hold more, than the tap can follow")]
    Overload,
    #[error("the sidecar takes events more slowly than they come; give it more CPU")]
    QueueFull,
    #[error("the clock was set")]
    Clock,
    #[error("the tap, or its decoding, started again")]
    Restart,
    #[error("an operation may have changed data that it does not name")]
    Sweep,
}

impl Loss {
    pub const ALL: [Loss; 10] = [
        Loss::Encrypted,
        Loss::WrongProtocol,
        Loss::OldConnection,
        Loss::LostPackets,
        Loss::Unsupported,
        Loss::Overload,
        Loss::QueueFull,
        Loss::Clock,
        Loss::Restart,
        Loss::Sweep,
    ];

    pub fn as_label(self) -> &'static str {
        match self {
            Loss::Encrypted => "encrypted",
            Loss::WrongProtocol => "wrong_protocol",
            Loss::OldConnection => "old_connection",
            Loss::LostPackets => "lost_packets",
            Loss::Unsupported => "unsupported",
            Loss::Overload => "overload",
            Loss::QueueFull => "queue_full",
            Loss::Clock => "clock",
            Loss::Restart => "restart",
            Loss::Sweep => "sweep",
        }
    }
}

impl From<Cause> for Loss {
    fn from(cause: Cause) -> Loss {
        match cause {
            Cause::NoHandshake => Loss::OldConnection,
            Cause::MissingBytes | Cause::CutPacket | Cause::LostPackets => Loss::LostPackets,
            Cause::Overload => Loss::Overload,
            Cause::Stopped(Stop::Encrypted) => Loss::Encrypted,
            Cause::Stopped(Stop::Malformed(_)) => Loss::WrongProtocol,
            Cause::Stopped(_) => Loss::Unsupported,
            Cause::Sweep(_) => Loss::Sweep,
        }
    }
}

/// Adds an [`Order`] or a [`Notice`].
pub fn put_json(out: &mut Vec<u8>, message: &impl Serialize) {
    let start = begin(out, JSON);
    // These types have no value that JSON lacks, and a `Vec` takes every write.
    drop(serde_json::to_writer(&mut *out, message));
    end(out, start);
}

/// Returns false, and adds nothing, if the event is too large.
pub fn put_event(out: &mut Vec<u8>, port: u16, role: Role, event: &Event) -> bool {
    let start = begin(out, EVENT);
    out.extend_from_slice(&port.to_le_bytes());
    out.extend_from_slice(&[role as u8, event.outcome as u8, event.provenance.pipelined.into()]);
    out.extend_from_slice(&event.start.0.to_le_bytes());
    out.extend_from_slice(&event.end.0.to_le_bytes());
    values::put_text(out, &event.op);
    values::put_text(out, &event.session);
    for value in [&event.id, &event.args.to_value(), &event.result.to_value()] {
        values::put(out, value);
    }
    end(out, start);
    let fits = out.len() - start <= MAX_FRAME_BYTES;
    if !fits {
        out.truncate(start);
    }
    fits
}

fn begin(out: &mut Vec<u8>, kind: u8) -> usize {
    out.extend_from_slice(&[0, 0, 0, 0, kind]);
    out.len() - LENGTH_BYTES - 1
}

fn end(out: &mut [u8], start: usize) {
    let length = (out.len() - start - LENGTH_BYTES) as u32;
    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// Takes the first frame off `bytes`, if it is whole.
pub fn split<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (frame, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *bytes = rest;
    Some(frame)
}

pub fn read_json<T: DeserializeOwned>(frame: &[u8]) -> Option<T> {
    serde_json::from_slice(frame.strip_prefix(&[JSON])?).ok()
}

impl Frame {
    /// Gives nothing for one that is damaged.
    pub fn read(frame: &[u8]) -> Option<Frame> {
        let Some(body) = frame.strip_prefix(&[EVENT]) else { return read_json(frame).map(Frame::Notice) };
        let mut body = Reader(body);
        let port = u16::from_le_bytes(body.array()?);
        let [role, outcome, pipelined] = body.array()?;
        let role = [Role::Plain, Role::Whole, Role::Repeat].into_iter().find(|known| *known as u8 == role)?;
        let start = Time(i64::from_le_bytes(body.array()?));
        let end = Time(i64::from_le_bytes(body.array()?));
        let mut event = Box::new(Event::synthetic(body.text()?, body.text()?.into(), "".into(), end));
        event.start = start.min(end);
        event.outcome = Outcome::ALL.into_iter().find(|known| *known as u8 == outcome)?;
        (event.id, event.args, event.result) = (body.value()?, body.value()?.into(), body.value()?.into());
        (event.provenance.timed, event.provenance.pipelined) = (true, pipelined != 0);
        Some(Frame::Event { port, role, event })
    }
}

#[cfg(test)]
mod tests {
    use telltale_core::event::decode;

    use super::*;

    fn frame_of(line: &str) -> (Event, Vec<u8>) {
        let mut event = Event::clone(&decode(line.as_bytes()).unwrap().event);
        event.provenance.pipelined = true;
        let mut bytes = Vec::new();
        assert!(put_event(&mut bytes, 7, Role::Whole, &event));
        (event, bytes)
    }

    const LINE: &str = r#"{"op":"put","id":3,"session":"s","start":1,"end":2,"outcome":"fail","result":{},"args":{"a":
        [null,true,false,-1,18446744073709551615,123456789012345678901234567890,1.0,"é",[],{"telltale.digest":"ab"},"<Body>"]}}"#;

    #[test]
    fn an_event_keeps_its_values_and_their_types() {
        let (sent, bytes) = frame_of(LINE);
        let Some(Frame::Event { port: 7, role: Role::Whole, event }) = Frame::read(split(&mut &bytes[..]).unwrap())
        else {
            panic!("it is not read")
        };
        assert_eq!(event.to_json(), sent.to_json());
        let items = |event: &Event| format!("{:?}", event.args.to_value().member("a"));
        assert_eq!(items(&event), items(&sent));
        assert!(event.provenance.pipelined);
    }

    #[test]
    fn damage_is_refused_or_read_and_never_panics() {
        let (_, bytes) = frame_of(LINE);
        for index in LENGTH_BYTES..bytes.len() {
            assert!(split(&mut &bytes[..index]).is_none() && Frame::read(&bytes[LENGTH_BYTES..index]).is_none());
            for byte in (0..12).chain([255]) {
                let mut damaged = bytes.clone();
                damaged[index] = byte;
                Frame::read(&damaged[LENGTH_BYTES..]);
            }
        }
        assert!(Reader(&[7; 100_000]).value().is_none(), "endless nesting");
    }
}
