//! Buffers and decompresses, within limits, a request that must be whole before it can be understood.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures::{StreamExt, stream};
use telltale_net::STALL_TIMEOUT;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use crate::limits::MAX_REQUEST_BYTES;
use crate::loss::RequestError;

/// On loopback the largest request takes milliseconds. One that has taken this long gives up its memory to another.
const SLOW_UPLOAD: Duration = Duration::from_secs(1);
/// How long a request waits for slow ones to do that.
const ROOM_TIMEOUT: Duration = Duration::from_millis(100);

/// The memory that all buffered requests share.
pub struct BodyBudget {
    /// One permit for each byte.
    bytes: Arc<Semaphore>,
    /// Wakes slow uploads when another request has found no room.
    is_full: Notify,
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
        BodyBudget {
            bytes: Arc::new(Semaphore::new(max_bytes)),
            is_full: Notify::new(),
            decompression: Semaphore::new(1),
        }
    }

    /// Stops reading when the budget runs out, or the body comes too slowly.
    pub async fn buffer(&self, body: Body) -> BufferedBody {
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let mut permit = None::<OwnedSemaphorePermit>;
        let began = Instant::now();
        let unread = loop {
            let next = tokio::select! {
                biased;
                next = chunks.next() => next,
                () = sleep_until(began + STALL_TIMEOUT) => break Some((Body::from_stream(chunks), RequestError::TooSlow)),
                () = self.room_needed(began), if permit.is_some() => {
                    break Some((Body::from_stream(chunks), RequestError::Busy));
                }
            };
            let chunk = match next {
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
            match (self.reserve(chunk.len() as u32).await, permit.as_mut()) {
                (Some(more), Some(first)) => first.merge(more),
                (Some(first), None) => permit = Some(first),
                (None, _) => break Some((Body::from_stream(chunks), RequestError::Busy)),
            }
        };
        BufferedBody { bytes: bytes.into(), unread, permit }
    }

    async fn reserve(&self, bytes: u32) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.bytes.clone().try_acquire_many_owned(bytes) {
            return Some(permit);
        }
        self.is_full.notify_waiters();
        timeout(ROOM_TIMEOUT, self.bytes.clone().acquire_many_owned(bytes)).await.ok()?.ok()
    }

    /// Waits until an upload that `began` then is slow, and another request needs its room.
    async fn room_needed(&self, began: Instant) {
        loop {
            self.is_full.notified().await;
            if began.elapsed() >= SLOW_UPLOAD {
                return;
            }
        }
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

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// So many bytes at once, and then one at each `interval`, for ever.
    fn trickle(bytes: usize, interval: Duration) -> Body {
        let rest = stream::repeat(()).then(move |()| async move {
            sleep(interval).await;
            vec![0]
        });
        Body::from_stream(stream::iter([vec![0_u8; bytes]]).chain(rest).map(Ok::<_, std::io::Error>))
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_trickles_in_times_out() {
        let began = Instant::now();
        let buffered = BodyBudget::new(1000).buffer(trickle(1, Duration::from_secs(7))).await;
        assert!(matches!(buffered.whole(), Err(RequestError::TooSlow)) && began.elapsed() == STALL_TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn uploads_give_up_their_room_once_they_are_slow_and_can_still_be_forwarded() {
        let budget = Arc::new(BodyBudget::new(1000));
        let uploads = [(); 3].map(|()| {
            let budget = budget.clone();
            tokio::spawn(async move { budget.buffer(trickle(330, Duration::from_secs(7))).await.into_body() })
        });
        sleep(SLOW_UPLOAD / 2).await;
        assert!(matches!(budget.buffer(vec![0_u8; 100].into()).await.whole(), Err(RequestError::Busy)));
        sleep(SLOW_UPLOAD).await;
        assert_eq!(budget.buffer(vec![0_u8; 100].into()).await.whole().unwrap().len(), 100);
        for upload in uploads {
            let chunks = upload.await.unwrap().into_data_stream();
            assert_eq!(chunks.take(2).map(|chunk| chunk.unwrap().len()).collect::<Vec<_>>().await, [330, 1]);
        }
    }
}
