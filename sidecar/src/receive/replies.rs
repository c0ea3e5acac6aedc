//! OTLP's replies, in each of its three dialects.

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Full};
use serde_json::json;
use telltale_sources::otlp::{Encoding, Signal};

use super::body::Refusal;

const PROTOBUF: &str = "application/x-protobuf";
const GRPC: &str = "application/grpc";
const USAGE: &str = "POST events to /v1/events, and OTLP to /v1/traces or /v1/logs";

// gRPC's codes. For a request that is too large, RESOURCE_EXHAUSTED would have some SDKs send it again.
const INVALID_ARGUMENT: u64 = 3;
const UNIMPLEMENTED: u64 = 12;
const UNAVAILABLE: u64 = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Grpc,
    Http(Encoding),
}

/// The records of a request that was taken which were not, and why the first was not.
#[derive(Debug, Default)]
pub struct Rejected {
    pub count: u64,
    pub cause: String,
}

impl Dialect {
    pub fn of(headers: &HeaderMap) -> Option<Dialect> {
        let content_type =
            headers.get(header::CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim().to_ascii_lowercase();
        match content_type.as_str() {
            GRPC | "application/grpc+proto" => Some(Dialect::Grpc),
            PROTOBUF | "application/protobuf" => Some(Dialect::Http(Encoding::Protobuf)),
            "application/json" => Some(Dialect::Http(Encoding::Json)),
            _ => None,
        }
    }

    pub fn success(self, signal: Option<Signal>, Rejected { count, cause }: Rejected) -> Response {
        let message = if count == 0 { Vec::new() } else { delimited(1, &number_and_text(count, &cause)) };
        match self {
            Dialect::Grpc => {
                let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
                let trailers =
                    HeaderMap::from_iter([(header::HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
                let body = Full::new(Bytes::from(frame)).with_trailers(async { Some(Ok(trailers)) });
                ([(header::CONTENT_TYPE, GRPC)], Body::new(body)).into_response()
            }
            Dialect::Http(Encoding::Protobuf) => ([(header::CONTENT_TYPE, PROTOBUF)], message).into_response(),
            Dialect::Http(Encoding::Json) if count == 0 => axum::Json(json!({})).into_response(),
            Dialect::Http(Encoding::Json) => {
                let name = if signal == Some(Signal::Logs) { "rejectedLogRecords" } else { "rejectedSpans" };
                axum::Json(json!({"partialSuccess": {name: count.to_string(), "errorMessage": cause}})).into_response()
            }
        }
    }

    /// Only `Busy` invites a retry.
    pub fn refusal(self, refusal: &Refusal) -> Response {
        let (status, code) = match refusal {
            Refusal::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, INVALID_ARGUMENT),
            Refusal::Malformed(_) => (StatusCode::BAD_REQUEST, INVALID_ARGUMENT),
            Refusal::Unsupported(_) => (StatusCode::UNSUPPORTED_MEDIA_TYPE, UNIMPLEMENTED),
            Refusal::Busy => (StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE),
        };
        self.failure(status, code, &refusal.to_string())
    }

    pub fn unavailable(self, why: &str) -> Response {
        self.failure(StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE, why)
    }

    pub fn no_such_route(self) -> Response {
        match self {
            Dialect::Http(Encoding::Json) => (StatusCode::NOT_FOUND, format!("{USAGE}\n")).into_response(),
            _ => self.failure(StatusCode::NOT_FOUND, UNIMPLEMENTED, USAGE),
        }
    }

    /// `code` is gRPC's, which the HTTP dialects carry too.
    fn failure(self, status: StatusCode, code: u64, why: &str) -> Response {
        let mut response = match self {
            Dialect::Grpc => {
                let escape = |byte: u8| {
                    if matches!(byte, b' '..=b'$' | b'&'..=b'~') {
                        char::from(byte).into()
                    } else {
                        format!("%{byte:02X}")
                    }
                };
                let headers = [
                    ("content-type", GRPC.into()),
                    ("grpc-accept-encoding", "identity,gzip,deflate".into()),
                    ("grpc-status", code.to_string()),
                    ("grpc-message", why.bytes().map(escape).collect()),
                ];
                return headers.into_response();
            }
            Dialect::Http(Encoding::Protobuf) => {
                (status, [(header::CONTENT_TYPE, PROTOBUF)], number_and_text(code, why)).into_response()
            }
            Dialect::Http(Encoding::Json) => {
                (status, axum::Json(json!({"code": code, "message": why}))).into_response()
            }
        };
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}

/// A partial success and a `google.rpc.Status` both have a number in field 1 and a text in field 2.
fn number_and_text(number: u64, text: &str) -> Vec<u8> {
    [vec![1 << 3], varint(number), delimited(2, text.as_bytes())].concat()
}

fn delimited(field: u8, bytes: &[u8]) -> Vec<u8> {
    [&[field << 3 | 2][..], &varint(bytes.len() as u64), bytes].concat()
}

fn varint(number: u64) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_has_its_code_in_every_dialect_and_only_a_passing_one_invites_a_retry() {
        let replies = |dialect: Dialect| {
            let [malformed, unsupported] =
                [Refusal::Malformed, Refusal::Unsupported].map(|refusal| refusal("why".into()));
            let refusals = [Refusal::TooLarge, malformed, unsupported, Refusal::Busy].map(|it| dialect.refusal(&it));
            refusals.into_iter().chain([dialect.unavailable("why"), dialect.no_such_route()])
        };
        for encoding in [Encoding::Protobuf, Encoding::Json] {
            let said = replies(Dialect::Http(encoding))
                .map(|reply| (reply.status().as_u16(), reply.headers().contains_key(header::RETRY_AFTER)));
            let expected = [(413, false), (400, false), (415, false), (503, true), (503, true), (404, false)];
            assert_eq!(said.collect::<Vec<_>>(), expected);
        }
        for (reply, code) in replies(Dialect::Grpc).zip(["3", "3", "12", "14", "14", "12"]) {
            assert!(reply.status() == StatusCode::OK && reply.headers()["grpc-status"] == code, "{reply:?}");
            assert!(reply.headers().contains_key("grpc-accept-encoding"));
        }
    }
}
