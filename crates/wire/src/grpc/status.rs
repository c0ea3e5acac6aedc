//! How a gRPC call ended.

use crate::http::head::Headers;

/// The status code. Without one, something other than the gRPC server has answered, such as a proxy.
pub fn code(trailers: &Headers) -> Option<u32> {
    trailers.get("grpc-status")?.parse().ok()
}

pub fn message(trailers: &Headers) -> String {
    let escaped = trailers.get("grpc-message").unwrap_or_default();
    percent_encoding::percent_decode_str(escaped).decode_utf8_lossy().into_owned()
}
