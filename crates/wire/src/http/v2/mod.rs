//! Cuts HTTP/2 into exchanges, one for each stream that the client opens.

mod frames;
mod hpack;

use frames::{Frame, Frames};

use super::exchange::{Exchange, Exchanges};
use super::head::{Headers, RequestHead, ResponseHead};
use crate::decoder::Stop;
use crate::reporter::Reporter;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub struct Http2 {
    requests: Frames,
    responses: Frames,
    has_preface: bool,
    last_stream: u64,
}

impl Http2 {
    pub fn new() -> Http2 {
        Http2 { requests: Frames::new(), responses: Frames::new(), has_preface: false, last_stream: 0 }
    }

    /// The client's first settings were in a header, which is not read. Its usual ones allow a table of 64 KiB at most.
    pub fn after_upgrade() -> Http2 {
        let mut http = Http2 { last_stream: 1, ..Http2::new() };
        http.responses.hpack.allow_table(64 << 10);
        http
    }

    pub fn weight(&self) -> usize {
        self.requests.weight() + self.responses.weight()
    }

    pub fn client<E: Exchange>(
        &mut self,
        bytes: &[u8],
        exchanges: &mut Exchanges<E>,
        shared: &E::Shared,
        out: &mut Reporter,
    ) -> Result<usize, Stop> {
        if !self.has_preface {
            self.has_preface = bytes.starts_with(PREFACE);
            return match self.has_preface {
                true => Ok(PREFACE.len()),
                false if PREFACE.starts_with(bytes) => Ok(0),
                false => Err(Stop::Malformed("a client that does not speak the server's HTTP/2")),
            };
        }
        let (frame, consumed) = self.requests.next(bytes)?;
        match frame {
            Frame::Headers { stream, headers, ends_stream } => {
                // On an older stream they are trailers.
                if stream > self.last_stream {
                    self.last_stream = stream;
                    exchanges.insert(stream, E::open(request_head(headers)?, shared, out))?;
                }
                if ends_stream {
                    exchanges.update(stream, |exchange| exchange.request_end(out));
                }
            }
            Frame::Data { stream, bytes, ends_stream } => exchanges.update(stream, |exchange| {
                exchange.request_data(bytes, out);
                if ends_stream {
                    exchange.request_end(out);
                }
            }),
            Frame::Reset { stream } => exchanges.abandon(stream, out),
            Frame::TableSize(bytes) => self.responses.hpack.allow_table(bytes),
            // A client's GOAWAY is about the streams that the server pushes.
            Frame::GoAway { .. } | Frame::Nothing => {}
        }
        Ok(consumed)
    }

    pub fn server<E: Exchange>(
        &mut self,
        bytes: &[u8],
        exchanges: &mut Exchanges<E>,
        out: &mut Reporter,
    ) -> Result<usize, Stop> {
        let (frame, consumed) = self.responses.next(bytes)?;
        match frame {
            Frame::Headers { stream, mut headers, ends_stream } => {
                if let Some(status) = headers.take(":status") {
                    let status = status.parse().map_err(|_| Stop::Malformed("a status that is not a number"))?;
                    let head = ResponseHead { status, headers };
                    if status >= 200 {
                        exchanges.update(stream, |exchange| exchange.response_head(&head, out));
                    }
                    headers = head.headers;
                }
                if ends_stream {
                    exchanges.finish(stream, &headers, out);
                }
            }
            Frame::Data { stream, bytes, ends_stream } => {
                exchanges.update(stream, |exchange| exchange.response_data(bytes, out));
                if ends_stream {
                    exchanges.finish(stream, &Headers::default(), out);
                }
            }
            Frame::Reset { stream } => exchanges.abandon(stream, out),
            Frame::GoAway { last_stream } => exchanges.abandon_from(last_stream + 1, out),
            Frame::TableSize(bytes) => self.requests.hpack.allow_table(bytes),
            Frame::Nothing => {}
        }
        Ok(consumed)
    }
}

fn request_head(mut headers: Headers) -> Result<RequestHead, Stop> {
    headers.take(":scheme");
    if let Some(host) = headers.take(":authority").filter(|_| headers.get("host").is_none()) {
        headers.add(b"host", host.as_bytes());
    }
    match (headers.take(":method"), headers.take(":path")) {
        (Some(method), _) if method == "CONNECT" => Err(Stop::Unsupported("a CONNECT tunnel")),
        (Some(method), Some(target)) => Ok(RequestHead { method: method.into(), target: target.into(), headers }),
        _ => Err(Stop::Malformed("a request with no method or no path")),
    }
}
