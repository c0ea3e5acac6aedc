//! Tells from the bytes that a client has sent whether it has stopped in the middle of something. hyper has one
//! time-out for a request's head and for the idle time before it, and none for an HTTP/2 frame.

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;

#[derive(Debug)]
pub enum Framing {
    /// So many bytes have come, and they are the start of HTTP/2's preface.
    Undecided(usize),
    Http1,
    Http2(Frames),
}

#[derive(Debug, Default)]
pub struct Frames {
    header: Vec<u8>,
    payload_left: usize,
    /// The current frame, or the last one, leaves a request's headers unfinished.
    awaits_continuation: bool,
}

/// Where some bytes leave a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// They finished an HTTP/2 frame, or the preface.
    pub has_finished_one: bool,
    /// More must follow.
    pub is_partial: bool,
}

impl Framing {
    /// Where an HTTP/1 head ends is not looked for, since a request then begins.
    pub fn read(&mut self, bytes: &[u8], is_in_request: bool) -> Progress {
        match self {
            Framing::Http1 => Progress { has_finished_one: false, is_partial: !is_in_request },
            Framing::Http2(frames) => frames.read(bytes),
            Framing::Undecided(seen) => {
                let wanted = &HTTP2_PREFACE[*seen..];
                if let Some(rest) = bytes.strip_prefix(wanted) {
                    *self = Framing::Http2(Frames::default());
                    return Progress { has_finished_one: true, ..self.read(rest, is_in_request) };
                }
                *self =
                    if wanted.starts_with(bytes) { Framing::Undecided(*seen + bytes.len()) } else { Framing::Http1 };
                Progress { has_finished_one: false, is_partial: true }
            }
        }
    }
}

impl Frames {
    fn read(&mut self, mut bytes: &[u8]) -> Progress {
        let mut has_finished_one = false;
        while let Some((first, rest)) = bytes.split_first() {
            if self.payload_left > 0 {
                let skipped = self.payload_left.min(bytes.len());
                self.payload_left -= skipped;
                bytes = &bytes[skipped..];
            } else {
                self.read_header_byte(*first);
                bytes = rest;
            }
            has_finished_one |= !self.is_partial();
        }
        Progress { has_finished_one, is_partial: self.is_partial() }
    }

    fn read_header_byte(&mut self, byte: u8) {
        self.header.push(byte);
        if let Ok([high, middle, low, kind, flags, ..]) = <[u8; FRAME_HEADER_BYTES]>::try_from(&self.header[..]) {
            self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            self.awaits_continuation = matches!(kind, HEADERS | CONTINUATION) && flags & END_HEADERS == 0;
            self.header.clear();
        }
    }

    fn is_partial(&self) -> bool {
        !self.header.is_empty() || self.payload_left > 0 || self.awaits_continuation
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn http2_is_partial_just_inside_a_frame_or_a_block_of_headers_however_it_is_split() {
        let settings: &[u8] = &[0, 0, 0, 4, 0, 0, 0, 0, 0];
        let headers: &[u8] = &[0, 0, 2, HEADERS, 0, 0, 0, 0, 1, 7, 7];
        let continuation: &[u8] = &[0, 0, 1, CONTINUATION, END_HEADERS, 0, 0, 0, 1, 7];
        let sent = [HTTP2_PREFACE, settings, headers, continuation].concat();
        let boundaries = [HTTP2_PREFACE.len(), HTTP2_PREFACE.len() + settings.len(), sent.len()];
        for size in 1..=sent.len() {
            let mut framing = Framing::Undecided(0);
            let mut read = 0;
            for chunk in sent.chunks(size) {
                read += chunk.len();
                assert_eq!(framing.read(chunk, false).is_partial, !boundaries.contains(&read), "{read} by {size}");
            }
        }
    }
}
