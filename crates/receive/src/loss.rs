//! Input that a source could not deliver, and why.

use std::io;
use std::sync::Arc;

use telltale_core::event::Rejection;
use telltale_core::sequence::SenderId;
use telltale_core::time::Time;

use crate::clock;
use crate::input::Origin;
use crate::limits::{MAX_CONNECTIONS, MAX_REQUEST_BYTES};

#[derive(Debug)]
pub struct InputLoss {
    pub origin: Origin,
    pub sender: SenderId,
    /// The lost input arrived, or would have, between these times.
    pub since: Time,
    pub until: Time,
    pub cause: LossCause,
}

impl InputLoss {
    pub fn now(origin: Origin, sender: SenderId, cause: LossCause) -> InputLoss {
        let now = clock::now();
        InputLoss { origin, sender, since: now, until: now, cause }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LossCause {
    #[error("rejected an event, on line {line}: {rejection}")]
    Rejected { line: u64, rejection: Rejection },
    #[error("a connection was closed: there are {MAX_CONNECTIONS} already")]
    TooManyConnections,
    #[error("a sender was cut off")]
    CutOff,
    #[error("a sender ended without flushing")]
    Unflushed,
    #[error("a request was refused: {0}")]
    Request(RequestError),
    #[error(transparent)]
    File(FileError),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request is over {MAX_REQUEST_BYTES} bytes, as sent or once decompressed; send smaller batches")]
    TooLarge,
    #[error("requests come faster than they can be checked")]
    Busy,
    #[error("only gzip and deflate can be decompressed")]
    UnsupportedCompression,
    #[error("the Content-Type must be application/x-protobuf or application/json")]
    UnsupportedContentType,
    #[error("the request was cut off")]
    CutOff,
    #[error("the request was sent too slowly")]
    TooSlow,
    #[error("cannot decompress the request: {0}")]
    Decompression(Arc<io::Error>),
    #[error("the request is not one gRPC message")]
    GrpcFraming,
    #[error("{0}")]
    InvalidOtlp(Rejection),
    #[error("a bug in Telltale stopped it from reading the request")]
    Panicked,
}

/// Each `path` and `folder` begins with its volume.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("what the log files held before they were followed is not read")]
    Skipped,
    #[error("a line of {path} is over 1 MiB")]
    LineTooLong { path: Arc<str> },
    #[error("{path} was truncated, and its last lines may not have been read")]
    Truncated { path: Arc<str> },
    #[error("{path} is not read: there are over {limit} files to follow")]
    TooManyFiles { path: String, limit: usize },
    #[error("logs are written faster than they can be checked")]
    Lagging,
    #[error("cannot read {path}: {error}")]
    Read { path: Arc<str>, error: io::Error },
    /// Reported at every poll, for as long as it lasts.
    #[error("cannot read {path}: {error}")]
    Open { path: String, error: io::Error },
    /// Reported at every poll, for as long as it lasts.
    #[error("cannot follow the logs in {folder}: {error}")]
    List { folder: String, error: io::Error },
}
