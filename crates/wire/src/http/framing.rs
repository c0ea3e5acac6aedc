//! Finds where an HTTP/1 body ends, as RFC 9112 says in its sections 6 and 7.

use httparse::Status;

use super::head::{Headers, MAX_HEAD_BYTES};
use crate::decoder::Stop;

const MAX_CHUNK_LINE_BYTES: usize = 4096;
const BAD_CHUNK: Stop = Stop::Malformed("a chunk that is not valid HTTP");

/// What comes next in a body.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Bytes(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
    UntilClose,
    Done,
}

impl Framing {
    /// `unstated` is for a message whose headers give no length.
    pub fn of(headers: &Headers, unstated: Framing) -> Result<Framing, Stop> {
        if let Some(coding) = headers.items("transfer-encoding").last() {
            return match unstated {
                _ if coding.eq_ignore_ascii_case("chunked") => Ok(Framing::ChunkSize),
                Framing::UntilClose => Ok(unstated),
                _ => Err(Stop::Malformed("a request whose length cannot be told")),
            };
        }
        let Some(first) = headers.items("content-length").next() else { return Ok(unstated) };
        match first.parse().ok().filter(|_| headers.items("content-length").all(|other| other == first)) {
            Some(0) => Ok(Framing::Done),
            Some(length) => Ok(Framing::Bytes(length)),
            None => Err(Stop::Malformed("a Content-Length that is not one number")),
        }
    }

    /// Gives the number of bytes consumed, and those of them that are the body's own.
    pub fn advance<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, &'a [u8]), Stop> {
        let (next, consumed) = match *self {
            Framing::Bytes(left) => return Ok(self.take(bytes, left, Framing::Bytes, Framing::Done)),
            Framing::Chunk(left) => return Ok(self.take(bytes, left, Framing::Chunk, Framing::ChunkEnd)),
            Framing::UntilClose => return Ok((bytes.len(), bytes)),
            Framing::ChunkSize => match httparse::parse_chunk_size(bytes).map_err(|_| BAD_CHUNK)? {
                Status::Complete((consumed, 0)) => (Framing::Trailer, consumed),
                Status::Complete((consumed, size)) => (Framing::Chunk(size), consumed),
                Status::Partial if bytes.len() > MAX_CHUNK_LINE_BYTES => {
                    return Err(Stop::TooLarge("a chunk's header"));
                }
                Status::Partial => (*self, 0),
            },
            Framing::ChunkEnd => match bytes {
                [b'\r', b'\n', ..] => (Framing::ChunkSize, 2),
                [b'\r'] => (*self, 0),
                _ => return Err(BAD_CHUNK),
            },
            Framing::Trailer => match memchr::memchr(b'\n', bytes) {
                Some(end) if matches!(&bytes[..end], b"" | b"\r") => (Framing::Done, end + 1),
                Some(end) => (*self, end + 1),
                None if bytes.len() > MAX_HEAD_BYTES => return Err(Stop::TooLarge("a trailer")),
                None => (*self, 0),
            },
            Framing::Done => (*self, 0),
        };
        *self = next;
        Ok((consumed, &[]))
    }

    fn take<'a>(&mut self, bytes: &'a [u8], left: u64, more: fn(u64) -> Framing, then: Framing) -> (usize, &'a [u8]) {
        let length = left.min(bytes.len() as u64);
        *self = if length == left { then } else { more(left - length) };
        (length as usize, &bytes[..length as usize])
    }
}
