//! Describes the errors which say that nothing was done.

use crate::grpc::status;
use crate::http::head::Headers;
use crate::reporter::Fields;

/// The ends of etcd's messages, and the `reason` for each. Other text is left out, since it may quote a request.
const REASONS: [(&str, &str); 3] = [
    ("required revision has been compacted", "compacted"),
    ("required revision is a future revision", "future revision"),
    ("requested lease not found", "lease not found"),
];

/// RESOURCE_EXHAUSTED is no refusal: etcd applies the write that fills its quota, and then says that it is full.
pub fn describe_refusal(trailers: &Headers) -> Option<Fields> {
    let error = match status::code(trailers)? {
        3 => "INVALID_ARGUMENT",
        5 => "NOT_FOUND",
        7 => "PERMISSION_DENIED",
        9 => "FAILED_PRECONDITION",
        11 => "OUT_OF_RANGE",
        16 => "UNAUTHENTICATED",
        _ => return None,
    };
    let message = status::message(trailers);
    let reason = REASONS.iter().find(|(end, _)| message.ends_with(end)).map(|(_, reason)| *reason);
    Some(Fields::new().with("error", error).with_some("reason", reason))
}
