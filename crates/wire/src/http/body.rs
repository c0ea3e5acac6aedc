//! Collects a body up to a limit, and turns it into a value.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;
use telltale_core::value::{HASH_BYTES, OpaqueKind, Value};

use super::head::Headers;
use super::secrets;
use crate::reporter::Reporter;

/// A request's body and its response's must fit in one event.
pub const MAX_BODY_BYTES: usize = 256 << 10;
pub const MAX_VALUE_WEIGHT: usize = 2 << 20;

/// How a body or a gRPC message is compressed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Coding {
    #[default]
    Identity,
    Gzip,
    Deflate,
    Other,
}

impl Coding {
    pub fn of<'a>(names: impl Iterator<Item = &'a str>) -> Coding {
        names.fold(Coding::Identity, |inner, name| match (inner, name.to_ascii_lowercase().as_str()) {
            (_, "identity" | "chunked") => inner,
            (Coding::Identity, "gzip" | "x-gzip") => Coding::Gzip,
            (Coding::Identity, "deflate") => Coding::Deflate,
            _ => Coding::Other,
        })
    }

    /// The size is also held to a multiple of the input's, since one packet can carry many bodies.
    pub fn decode(self, bytes: Vec<u8>, limit: usize) -> Option<Vec<u8>> {
        let limit = limit.min(4096 + 64 * bytes.len());
        let mut plain = Vec::new();
        let read = match self {
            Coding::Identity => return Some(bytes),
            Coding::Gzip => MultiGzDecoder::new(&*bytes).take(limit as u64 + 1).read_to_end(&mut plain),
            Coding::Deflate => ZlibDecoder::new(&*bytes).take(limit as u64 + 1).read_to_end(&mut plain),
            Coding::Other => return None,
        };
        read.is_ok_and(|length| length <= limit).then_some(plain)
    }
}

/// Stands for a body that cannot be shown, and counts it. A check that needs it is inconclusive.
pub fn unread(why: &'static str, out: &mut Reporter) -> Value {
    out.skip(why);
    Value::opaque(OpaqueKind::Uncaptured, "<Body>")
}

/// Text as it is, and other bytes as a digest.
pub fn text_or_digest(bytes: &[u8]) -> Value {
    str::from_utf8(bytes)
        .map_or_else(|_| Value::digest(&hex::encode(&Sha256::digest(bytes)[..HASH_BYTES])), Value::from)
}

pub struct Body {
    media_type: SmolStr,
    coding: Coding,
    /// `None` once it has passed the limit.
    bytes: Option<Vec<u8>>,
}

impl Body {
    pub fn new(headers: &Headers) -> Body {
        let coding = Coding::of(headers.items("content-encoding").chain(headers.items("transfer-encoding")));
        Body { media_type: headers.media_type(), coding, bytes: Some(Vec::new()) }
    }

    pub fn add(&mut self, piece: &[u8]) {
        self.bytes.take_if(|bytes| bytes.len() + piece.len() > MAX_BODY_BYTES);
        if let Some(bytes) = &mut self.bytes {
            bytes.extend_from_slice(piece);
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes.is_none()
    }

    pub fn weight(&self) -> usize {
        self.media_type.len() + self.bytes.as_ref().map_or(0, Vec::capacity)
    }

    /// An empty body has no value.
    pub fn into_value(self, out: &mut Reporter) -> Option<Value> {
        self.read().unwrap_or_else(|why| Some(unread(why, out)))
    }

    fn read(self) -> Result<Option<Value>, &'static str> {
        const TOO_LARGE: &str = "bodies that are too large";
        let sent = self.bytes.ok_or(TOO_LARGE)?;
        if sent.is_empty() {
            return Ok(None);
        }
        let max_weight = MAX_VALUE_WEIGHT.min(4096 + 256 * sent.len());
        let plain = self.coding.decode(sent, MAX_BODY_BYTES).ok_or("bodies that could not be decompressed")?;
        if plain.is_empty() {
            return Ok(None);
        }
        let value = parse(&plain, &self.media_type)?;
        if value.weight() > max_weight { Err(TOO_LARGE) } else { Ok(Some(value)) }
    }
}

fn parse(bytes: &[u8], media_type: &str) -> Result<Value, &'static str> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // Many clients and servers send JSON under another type, and a value must read the same both ways.
    let looks_like_json = matches!(bytes.trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']']);
    let is_json = media_type.ends_with("/json") || media_type.ends_with("+json");
    if is_json || looks_like_json {
        // As text it could show a secret, or be a reply that a crash cut short.
        return Value::from_json(bytes).map(secrets::hide).map_err(|_| "bodies that are not valid JSON");
    }
    if media_type.starts_with("multipart/") {
        return Err("multipart bodies");
    }
    let text = String::from_utf8_lossy(bytes);
    if secrets::text_has_secret(&text) {
        return Err("forms and texts with a secret");
    }
    Ok(text_or_digest(bytes))
}
