//! OTLP's replies, over gRPC, HTTP with protobuf, and HTTP with JSON.

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Full};
use prost::Message;
use serde_json::json;
use telltale_sources::otlp::{Encoding, Signal};

use crate::loss::RequestError;

const PROTOBUF: &str = "application/x-protobuf";
const GRPC: &str = "application/grpc";
const USAGE: &str = "POST events to /v1/events, and OTLP to /v1/traces or /v1/logs";

// gRPC's codes. For a request that is too large, RESOURCE_EXHAUSTED would have some SDKs send it again.
const INVALID_ARGUMENT: i32 = 3;
const DEADLINE_EXCEEDED: i32 = 4;
const UNIMPLEMENTED: i32 = 12;
const UNAVAILABLE: i32 = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtlpProtocol {
    Grpc,
    Http(Encoding),
}

/// The records of an accepted request that were rejected. Spans and log records use the same field numbers.
#[derive(Message)]
pub struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub rejected: i64,
    #[prost(string, tag = "2")]
    pub first_error: String,
}

/// `Export{Trace,Logs,Metrics}ServiceResponse`.
#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

impl OtlpProtocol {
    pub fn of(headers: &HeaderMap) -> Option<OtlpProtocol> {
        let content_type =
            headers.get(header::CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim().to_ascii_lowercase();
        match content_type.as_str() {
            GRPC | "application/grpc+proto" => Some(OtlpProtocol::Grpc),
            PROTOBUF | "application/protobuf" => Some(OtlpProtocol::Http(Encoding::Protobuf)),
            "application/json" => Some(OtlpProtocol::Http(Encoding::Json)),
            _ => None,
        }
    }

    pub fn success(self, signal: Option<Signal>, partial_success: Option<PartialSuccess>) -> Response {
        let response = ExportResponse { partial_success };
        match self {
            OtlpProtocol::Grpc => {
                let message = response.encode_to_vec();
                let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
                let trailers =
                    HeaderMap::from_iter([(header::HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
                let body = Full::new(Bytes::from(frame)).with_trailers(async { Some(Ok(trailers)) });
                ([(header::CONTENT_TYPE, GRPC)], Body::new(body)).into_response()
            }
            OtlpProtocol::Http(Encoding::Protobuf) => {
                ([(header::CONTENT_TYPE, PROTOBUF)], response.encode_to_vec()).into_response()
            }
            OtlpProtocol::Http(Encoding::Json) => {
                let name = if signal == Some(Signal::Logs) { "rejectedLogRecords" } else { "rejectedSpans" };
                let body = response.partial_success.map_or(json!({}), |PartialSuccess { rejected, first_error }| {
                    json!({"partialSuccess": {name: rejected.to_string(), "errorMessage": first_error}})
                });
                axum::Json(body).into_response()
            }
        }
    }

    /// Only `Busy` invites a retry, and over gRPC `TooSlow`.
    pub fn refusal(self, error: &RequestError) -> Response {
        let (status, code) = match error {
            RequestError::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, INVALID_ARGUMENT),
            RequestError::Busy => (StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE),
            RequestError::TooSlow => (StatusCode::REQUEST_TIMEOUT, DEADLINE_EXCEEDED),
            RequestError::UnsupportedCompression | RequestError::UnsupportedContentType => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, UNIMPLEMENTED)
            }
            RequestError::CutOff
            | RequestError::Decompression(_)
            | RequestError::GrpcFraming
            | RequestError::InvalidOtlp(_)
            | RequestError::Panicked => (StatusCode::BAD_REQUEST, INVALID_ARGUMENT),
        };
        self.failure(status, code, &error.to_string())
    }

    pub fn unavailable(self, why: &str) -> Response {
        self.failure(StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE, why)
    }

    pub fn not_found(self) -> Response {
        match self {
            OtlpProtocol::Http(Encoding::Json) => (StatusCode::NOT_FOUND, format!("{USAGE}\n")).into_response(),
            _ => self.failure(StatusCode::NOT_FOUND, UNIMPLEMENTED, USAGE),
        }
    }

    /// `code` is gRPC's, which replies over HTTP carry too.
    fn failure(self, status: StatusCode, code: i32, why: &str) -> Response {
        let mut response = match self {
            OtlpProtocol::Grpc => {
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
            OtlpProtocol::Http(Encoding::Protobuf) => {
                (status, [(header::CONTENT_TYPE, PROTOBUF)], Status { code, message: why.into() }.encode_to_vec())
                    .into_response()
            }
            OtlpProtocol::Http(Encoding::Json) => {
                (status, axum::Json(json!({"code": code, "message": why}))).into_response()
            }
        };
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_has_its_code_in_every_protocol_and_only_a_transient_one_invites_a_retry() {
        let replies = |protocol: OtlpProtocol| {
            let errors = [
                RequestError::TooLarge,
                RequestError::CutOff,
                RequestError::UnsupportedCompression,
                RequestError::Busy,
            ];
            let refusals = errors.map(|error| protocol.refusal(&error));
            refusals.into_iter().chain([protocol.unavailable("why"), protocol.not_found()])
        };
        for encoding in [Encoding::Protobuf, Encoding::Json] {
            let actual = replies(OtlpProtocol::Http(encoding))
                .map(|reply| (reply.status().as_u16(), reply.headers().contains_key(header::RETRY_AFTER)));
            let expected = [(413, false), (400, false), (415, false), (503, true), (503, true), (404, false)];
            assert_eq!(actual.collect::<Vec<_>>(), expected);
        }
        for (reply, code) in replies(OtlpProtocol::Grpc).zip(["3", "3", "12", "14", "14", "12"]) {
            assert!(reply.status() == StatusCode::OK && reply.headers()["grpc-status"] == code, "{reply:?}");
            assert!(reply.headers().contains_key("grpc-accept-encoding"));
        }
    }
}
