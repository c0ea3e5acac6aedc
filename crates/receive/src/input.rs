//! What a source sends to its output.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use telltale_core::event::Decoded;
use telltale_core::sequence::SenderId;
use telltale_core::spec::SourceKind;
use telltale_core::time::Time;
use telltale_sources::LogLine;
use telltale_sources::otlp::{Encoding, Signal};

/// The one sender of all requests and log files, which have no lasting connection to tell processes apart.
pub const CONNECTIONLESS: SenderId = SenderId(0);

/// An id that no other sender in this process has, whatever its source.
pub fn new_sender() -> SenderId {
    static NEXT: AtomicU64 = AtomicU64::new(CONNECTIONLESS.0 + 1);
    SenderId(NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A number other than 0 that no other request has. Events with no time are in order only within their request.
pub fn new_request() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The way that input came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The `source` label of metrics, and `from` in the tail.
    pub name: &'static str,
    /// Set if the input is records that a bundle maps to events. A loss then concerns only bundles that rely on them.
    pub records: Option<SourceKind>,
}

impl Origin {
    pub const HTTP: Origin = Origin { name: "http", records: None };
    pub const SOCKET: Origin = Origin { name: "socket", records: None };
    pub const SPANS: Origin = Origin { name: "spans", records: Some(SourceKind::Spans) };
    pub const LOGS: Origin = Origin { name: "logs", records: Some(SourceKind::Logs) };
    pub const FILE: Origin = Origin { name: "file", records: Some(SourceKind::File) };
    pub const TAP: Origin = Origin { name: "tap", records: Some(SourceKind::Wire) };
    pub const ALL: &[Origin] = &[Origin::HTTP, Origin::SOCKET, Origin::TAP, Origin::SPANS, Origin::LOGS, Origin::FILE];
}

pub struct Input {
    pub origin: Origin,
    pub sender: SenderId,
    pub arrival: Time,
    pub data: Data,
}

pub enum Data {
    /// Events that are still JSON text. Their sender awaits no reply, so decoding is left to the output.
    Lines(Lines),
    Event(Decoded),
    Otlp(OtlpRequest),
    /// `path` is VOLUME/PATH.
    LogLine {
        path: Arc<str>,
        line: Box<LogLine>,
    },
    /// The sender has closed its connection.
    Closed,
}

/// An export request, decompressed but not decoded: its records would take ten times the memory.
pub struct OtlpRequest {
    pub signal: Signal,
    pub encoding: Encoding,
    pub body: Vec<u8>,
    /// A recent request had the same bytes. An SDK that gets no good reply sends its request again.
    pub is_repeat: bool,
}

/// Many lines in one allocation.
#[derive(Default)]
pub struct Lines {
    text: Vec<u8>,
    /// Each line's number, arrival and length.
    index: Vec<(u64, Time, usize)>,
    /// The places in `index` of the hellos and vouches, in order.
    about_sender: Vec<usize>,
}

impl Lines {
    pub fn push(&mut self, number: u64, arrival: Time, line: &[u8]) {
        self.text.extend_from_slice(line);
        self.index.push((number, arrival, line.len()));
    }

    /// Adds a hello or a vouch.
    pub fn push_about_sender(&mut self, number: u64, arrival: Time, line: &[u8]) {
        self.about_sender.push(self.index.len());
        self.push(number, arrival, line);
    }

    pub fn count(&self) -> u64 {
        self.index.len() as u64
    }

    /// Leaves out hellos and vouches.
    pub fn event_count(&self) -> u64 {
        self.count() - self.about_sender.len() as u64
    }

    /// The hellos and vouches alone.
    pub fn without_events(&self) -> Lines {
        let mut kept = Lines::default();
        for (place, (number, arrival, line)) in self.iter().enumerate() {
            if self.about_sender.binary_search(&place).is_ok() {
                kept.push_about_sender(number, arrival, line);
            }
        }
        kept
    }

    /// Each line's number, arrival and text.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Time, &[u8])> {
        let mut rest = &self.text[..];
        self.index
            .iter()
            .map_while(move |(number, arrival, length)| Some((*number, *arrival, rest.split_off(..*length)?)))
    }

    /// Roughly the bytes that the lines take.
    pub fn weight(&self) -> usize {
        self.text.capacity() + self.index.capacity() * size_of::<(u64, Time, usize)>()
    }
}
