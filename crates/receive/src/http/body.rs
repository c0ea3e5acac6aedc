//! Buffers and decompresses, within limits, a request that must be whole before it can be understood.

use std::io::Read;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures::{StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits::MAX_REQUEST_BYTES;
use crate::loss::RequestError;

/// The memory that all buffered requests share.
pub struct BodyBudget {
    /// One permit for each byte.
    bytes: Arc<Semaphore>,
    /// One request is decompressed at a time, since that takes a thread and as much memory again.
    pub decompression: Semaphore,
}

/// The start of a body, or all of it.
pub struct BufferedBody {
    bytes: Bytes,
    /// What was not read, and why.
    unread: Option<(Body, RequestError)>,
    /// Counts `bytes` against the budget until it is dropped.
    pub permit: Option<OwnedSemaphorePermit>,
}

impl BodyBudget {
    pub fn new(max_bytes: usize) -> BodyBudget {
        BodyBudget { bytes: Arc::new(Semaphore::new(max_bytes)), decompression: Semaphore::new(1) }
    }

    /// Stops reading when the budget runs out, and never waits for room.
    pub async fn buffer(&self, body: Body) -> BufferedBody {
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let mut permit = None::<OwnedSemaphorePermit>;
        let unread = loop {
            let chunk = match chunks.next().await {
                None => break None,
                Some(Err(error)) => {
                    break Some((Body::from_stream(stream::iter([Err::<Bytes, _>(error)])), RequestError::CutOff));
                }
                Some(Ok(chunk)) => chunk,
            };
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REQUEST_BYTES {
                break Some((Body::from_stream(chunks), RequestError::TooLarge));
            }
            match (self.bytes.clone().try_acquire_many_owned(chunk.len() as u32), permit.as_mut()) {
                (Ok(more), Some(first)) => first.merge(more),
                (Ok(first), None) => permit = Some(first),
                (Err(_), _) => break Some((Body::from_stream(chunks), RequestError::Busy)),
            }
        };
        BufferedBody { bytes: bytes.into(), unread, permit }
    }
}

impl BufferedBody {
    /// All of the body, or why it could not be buffered.
    pub fn whole(&self) -> Result<Bytes, RequestError> {
        match &self.unread {
            None => Ok(self.bytes.clone()),
            Some((_, error)) => Err(error.clone()),
        }
    }

    /// The body as it was sent, whether or not all of it was buffered.
    pub fn into_body(self) -> Body {
        match self.unread {
            None => self.bytes.into(),
            Some((rest, _)) => Body::from_stream(stream::iter([Ok(self.bytes)]).chain(rest.into_data_stream())),
        }
    }
}

/// `coding` is a Content-Encoding or a grpc-encoding.
pub fn decompress(bytes: &[u8], coding: &str) -> Result<Vec<u8>, RequestError> {
    let reader: Box<dyn Read> = match coding.to_ascii_lowercase().as_str() {
        "" | "identity" => return Ok(bytes.into()),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(bytes)),
        "deflate" => Box::new(ZlibDecoder::new(bytes)),
        _ => return Err(RequestError::UnsupportedCompression),
    };
    let mut whole = Vec::new();
    match reader.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut whole) {
        Ok(..=MAX_REQUEST_BYTES) => Ok(whole),
        Ok(_) => Err(RequestError::TooLarge),
        Err(error) => Err(RequestError::Decompression(error.into())),
    }
}
