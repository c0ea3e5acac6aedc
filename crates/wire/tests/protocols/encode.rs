//! Writes HTTP/2, gRPC and protobuf.

use std::io::Write;

use flate2::write::GzEncoder;
use prost::encoding::encode_varint;

use crate::play::{Step, client, server};

pub const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let payload = payload.as_ref();
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Literal fields, which leave the table alone.
pub fn block(fields: &[(&str, &str)]) -> Vec<u8> {
    let string = |text: &str| [&loona_hpack::encoder::encode_integer(text.len(), 7), text.as_bytes()].concat();
    fields.iter().flat_map(|(name, value)| [vec![0], string(name), string(value)].concat()).collect()
}

pub fn headers(stream: u32, flags: u8, fields: &[(&str, &str)]) -> Vec<u8> {
    frame(1, flags | END_HEADERS, stream, block(fields))
}

/// The server speaks first, as gRPC's does.
pub fn http2(steps: impl IntoIterator<Item = Step>) -> Vec<Step> {
    let settings = frame(4, 0, 0, []);
    [server(&settings), client(PREFACE), client(&settings)].into_iter().chain(steps).collect()
}

pub fn open(stream: u32, path: &str) -> Step {
    let fields = [(":method", "POST"), (":path", path), ("content-type", "application/grpc"), ("token", "sesame")];
    client(headers(stream, 0, &fields))
}

pub fn message(stream: u32, bytes: &[u8]) -> Vec<u8> {
    frame(0, 0, stream, [&[0][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat())
}

pub fn accept(stream: u32) -> Step {
    server(headers(stream, 0, &[(":status", "200")]))
}

pub fn status(stream: u32, code: u32) -> Step {
    server(headers(stream, END_STREAM, &[("grpc-status", &code.to_string())]))
}

pub fn unary(stream: u32, path: &str, request: &[u8], response: &[u8]) -> Vec<Step> {
    let request = client([message(stream, request), frame(0, END_STREAM, stream, [])].concat());
    vec![open(stream, path), request, accept(stream), server(message(stream, response)), status(stream, 0)]
}

pub fn int(tag: u64, value: i64) -> Vec<u8> {
    let mut field = Vec::new();
    encode_varint(tag << 3, &mut field);
    encode_varint(value as u64, &mut field);
    field
}

pub fn bytes(tag: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    encode_varint(tag << 3 | 2, &mut field);
    encode_varint(value.as_ref().len() as u64, &mut field);
    [&field, value.as_ref()].concat()
}

pub fn nested(tag: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    bytes(tag, fields.concat())
}
