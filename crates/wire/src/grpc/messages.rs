//! Cuts one direction of a gRPC call into its messages.

use crate::http::body::Coding;
use crate::http::head::Headers;

/// A flag for compression, and a length.
const PREFIX_BYTES: usize = 5;

pub fn is_grpc(headers: &Headers) -> bool {
    matches!(headers.media_type().as_str(), "application/grpc" | "application/grpc+proto")
}

/// A message's bytes, or `None` if it is over the limit or cannot be decompressed.
pub type Message = Option<Vec<u8>>;

pub struct Messages {
    limit: usize,
    coding: Coding,
    prefix: [u8; PREFIX_BYTES],
    /// Of the message at hand, with its prefix.
    received: usize,
    bytes: Vec<u8>,
}

impl Messages {
    pub fn new(limit: usize) -> Messages {
        Messages { limit, coding: Coding::Identity, prefix: [0; PREFIX_BYTES], received: 0, bytes: Vec::new() }
    }

    pub fn with_head(mut self, headers: &Headers) -> Messages {
        self.coding = Coding::of(headers.items("grpc-encoding"));
        self
    }

    pub fn weight(&self) -> usize {
        self.bytes.capacity()
    }

    /// Takes bytes from `input`, until a message is whole or none are left.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Message> {
        while self.received < PREFIX_BYTES {
            self.prefix[self.received] = *input.split_off_first()?;
            self.received += 1;
        }
        let [is_compressed, length @ ..] = self.prefix;
        let length = u32::from_be_bytes(length) as usize;
        let missing = length - (self.received - PREFIX_BYTES);
        let piece = input.split_off(..missing.min(input.len()))?;
        self.received += piece.len();
        if length <= self.limit {
            self.bytes.extend_from_slice(piece);
        }
        if piece.len() < missing {
            return None;
        }
        self.received = 0;
        let bytes = std::mem::take(&mut self.bytes);
        Some(match is_compressed {
            _ if length > self.limit => None,
            0 => Some(bytes),
            1 if self.coding != Coding::Identity => self.coding.decode(bytes, self.limit),
            _ => None,
        })
    }
}
