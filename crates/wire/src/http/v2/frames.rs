//! Reads one direction's HTTP/2 frames, as RFC 9113 defines them in its sections 4 and 6.

use super::hpack::Hpack;
use crate::decoder::Stop;
use crate::http::head::{Headers, MAX_HEAD_BYTES};

const HEADER_BYTES: usize = 9;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
const GOAWAY: u8 = 7;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 0x01;
const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;

const HEADER_TABLE_SIZE: [u8; 2] = [0, 1];
const BAD_FRAME: Stop = Stop::Malformed("a frame that is not valid HTTP/2");

/// What a frame, or a piece of one, says.
pub enum Frame<'a> {
    Headers {
        stream: u64,
        headers: Headers,
        ends_stream: bool,
    },
    Data {
        stream: u64,
        bytes: &'a [u8],
        ends_stream: bool,
    },
    Reset {
        stream: u64,
    },
    GoAway {
        last_stream: u64,
    },
    /// The size that the other direction's header table may have.
    TableSize(usize),
    Nothing,
}

pub struct Frames {
    pub hpack: Hpack,
    has_settings: bool,
    /// A DATA frame may have 16 MiB, so it is passed on in pieces.
    data: Option<Data>,
    /// A header block that awaits a CONTINUATION.
    block: Option<Block>,
    /// What is left of padding, or of a frame that does not matter.
    ignored: usize,
}

struct Data {
    stream: u64,
    left: usize,
    padding: usize,
    ends_stream: bool,
}

struct Block {
    first: FrameHeader,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
struct FrameHeader {
    kind: u8,
    flags: u8,
    stream: u64,
}

impl FrameHeader {
    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

impl Frames {
    pub fn new() -> Frames {
        Frames { hpack: Hpack::new(), has_settings: false, data: None, block: None, ignored: 0 }
    }

    pub fn weight(&self) -> usize {
        self.hpack.weight() + self.block.as_ref().map_or(0, |block| block.bytes.capacity())
    }

    /// Also gives the number of bytes consumed.
    pub fn next<'a>(&mut self, bytes: &'a [u8]) -> Result<(Frame<'a>, usize), Stop> {
        const NOT_WHOLE: Result<(Frame, usize), Stop> = Ok((Frame::Nothing, 0));
        if let Some(data) = self.data.take() {
            return Ok(self.read_data(data, bytes));
        }
        if self.ignored > 0 {
            let consumed = self.ignored.min(bytes.len());
            self.ignored -= consumed;
            return Ok((Frame::Nothing, consumed));
        }
        let Some((&[a, b, c, kind, flags, stream @ ..], rest)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
            return NOT_WHOLE;
        };
        let length = u32::from_be_bytes([0, a, b, c]) as usize;
        let header = FrameHeader { kind, flags, stream: stream_id(stream) };
        self.has_settings |= kind == SETTINGS;
        let continued = self.block.as_ref().map(|block| block.first.stream);
        if !self.has_settings || continued != (kind == CONTINUATION).then_some(header.stream) {
            return Err(BAD_FRAME);
        }
        match kind {
            DATA => {
                let skipped = usize::from(header.has(PADDED));
                let Some(padding) = rest.get(..skipped) else { return NOT_WHOLE };
                let padding = padding.first().map_or(0, |&length| length.into());
                let left = length.checked_sub(skipped + padding).ok_or(BAD_FRAME)?;
                let data = Data { stream: header.stream, left, padding, ends_stream: header.has(END_STREAM) };
                let (frame, consumed) = self.read_data(data, &rest[skipped..]);
                Ok((frame, HEADER_BYTES + skipped + consumed))
            }
            HEADERS | PUSH_PROMISE | CONTINUATION | RST_STREAM | SETTINGS | GOAWAY => match rest.get(..length) {
                _ if length > MAX_HEAD_BYTES => Err(Stop::TooLarge("an HTTP/2 frame")),
                Some(payload) => Ok((self.read_whole(header, payload)?, HEADER_BYTES + length)),
                None => NOT_WHOLE,
            },
            _ => {
                self.ignored = length;
                Ok((Frame::Nothing, HEADER_BYTES))
            }
        }
    }

    fn read_data<'a>(&mut self, mut data: Data, bytes: &'a [u8]) -> (Frame<'a>, usize) {
        let bytes = &bytes[..data.left.min(bytes.len())];
        data.left -= bytes.len();
        let frame = Frame::Data { stream: data.stream, bytes, ends_stream: data.ends_stream && data.left == 0 };
        if data.left == 0 {
            self.ignored = data.padding;
        } else {
            self.data = Some(data);
        }
        (frame, bytes.len())
    }

    fn read_whole(&mut self, header: FrameHeader, payload: &[u8]) -> Result<Frame<'static>, Stop> {
        Ok(match header.kind {
            RST_STREAM => Frame::Reset { stream: header.stream },
            GOAWAY => Frame::GoAway { last_stream: stream_id(*payload.first_chunk().ok_or(BAD_FRAME)?) },
            SETTINGS => {
                let table_size = |&[a, b, value @ ..]: &[u8; 6]| {
                    ([a, b] == HEADER_TABLE_SIZE).then_some(u32::from_be_bytes(value) as usize)
                };
                payload.as_chunks().0.iter().filter_map(table_size).max().map_or(Frame::Nothing, Frame::TableSize)
            }
            _ => self.read_block(header, fragment(header, payload).ok_or(BAD_FRAME)?)?,
        })
    }

    fn read_block(&mut self, header: FrameHeader, fragment: &[u8]) -> Result<Frame<'static>, Stop> {
        let mut block = self.block.take().unwrap_or(Block { first: header, bytes: Vec::new() });
        block.bytes.extend_from_slice(fragment);
        if block.bytes.len() > MAX_HEAD_BYTES {
            return Err(Stop::TooLarge("an HTTP head"));
        }
        if !header.has(END_HEADERS) {
            self.block = Some(block);
            return Ok(Frame::Nothing);
        }
        // A promise is no request from a client, but its headers change the table too.
        let headers = self.hpack.decode(&block.bytes)?;
        Ok(match block.first.kind {
            HEADERS => Frame::Headers { stream: header.stream, headers, ends_stream: block.first.has(END_STREAM) },
            _ => Frame::Nothing,
        })
    }
}

/// The part of a frame that belongs to a header block.
fn fragment(header: FrameHeader, payload: &[u8]) -> Option<&[u8]> {
    let before = match header.kind {
        CONTINUATION => return Some(payload),
        PUSH_PROMISE => 4,
        _ if header.has(PRIORITY) => 5,
        _ => 0,
    };
    let (&padding, payload) = if header.has(PADDED) { payload.split_first()? } else { (&0, payload) };
    payload.get(before..payload.len().checked_sub(padding.into())?)
}

fn stream_id(bytes: [u8; 4]) -> u64 {
    (u32::from_be_bytes(bytes) & (u32::MAX >> 1)).into()
}
