//! `POST /v1/events`.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use telltale_net::STALL_TIMEOUT;
use telltale_sources::otlp::Encoding;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep_until};

use super::body::{BodyBudget, decompress};
use super::replies::OtlpProtocol;
use crate::input::{CONNECTIONLESS, Origin};
use crate::limits::MemoryLimits;
use crate::loss::{InputLoss, LossCause, RequestError};
use crate::reader::EventReader;
use crate::source::Output;

const BYTES_BETWEEN_YIELDS: usize = 16 * 1024;

pub struct EventsEndpoint {
    pub output: Arc<dyn Output>,
    pub bodies: Arc<BodyBudget>,
    pub limits: MemoryLimits,
}

pub async fn handle(State(endpoint): State<Arc<EventsEndpoint>>, headers: HeaderMap, body: Body) -> Response {
    let coding =
        headers.get(header::CONTENT_ENCODING).map(|coding| String::from_utf8_lossy(coding.as_bytes()).into_owned());
    let (body, _permit) = match coding.filter(|coding| coding != "identity") {
        None => (body, None),
        Some(coding) => match decompressed(&endpoint.bodies, body, coding).await {
            Ok(whole) => whole,
            Err(error) => {
                let reply = OtlpProtocol::Http(Encoding::Json).refusal(&error);
                endpoint.output.report_loss(InputLoss::now(Origin::HTTP, CONNECTIONLESS, LossCause::Request(error)));
                return reply;
            }
        },
    };
    let mut reader = EventReader::for_request(&*endpoint.output, &endpoint.limits);
    if let Err(error) = read(&mut reader, body, headers.contains_key(header::CONTENT_LENGTH)).await {
        let is_slow = matches!(error, RequestError::TooSlow);
        let status = if is_slow { StatusCode::REQUEST_TIMEOUT } else { StatusCode::BAD_REQUEST };
        return (status, error.to_string()).into_response();
    }
    let receipt = reader.finish_request();
    // An error invites a retry, and repeating the events that were accepted would look like duplicates.
    let status = if receipt.accepted == 0 && receipt.rejected > 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    (status, Json(receipt)).into_response()
}

/// Each line must end in time. A body of no stated length may be a stream, which can rest between its lines.
async fn read(reader: &mut EventReader<'_>, body: Body, has_length: bool) -> Result<(), RequestError> {
    let mut chunks = body.into_data_stream();
    let mut line_began = Instant::now();
    loop {
        let lines = reader.line_count();
        let may_rest = !has_length && lines > 0 && !reader.has_partial_line();
        let chunk = tokio::select! {
            biased;
            chunk = chunks.next() => chunk,
            () = sleep_until(line_began + STALL_TIMEOUT), if !may_rest => return Err(RequestError::TooSlow),
        };
        let Some(chunk) = chunk else { return Ok(()) };
        for piece in chunk.map_err(|_| RequestError::CutOff)?.chunks(BYTES_BETWEEN_YIELDS) {
            reader.read(piece);
            // A flood on one connection must not keep the others, or the clock, waiting.
            tokio::task::yield_now().await;
        }
        if may_rest || reader.line_count() > lines {
            line_began = Instant::now();
        }
    }
}

/// Also gives the permit that keeps other requests from being decompressed while this one is in memory.
async fn decompressed(
    bodies: &BodyBudget,
    body: Body,
    coding: String,
) -> Result<(Body, Option<SemaphorePermit<'_>>), RequestError> {
    let buffered = bodies.buffer(body).await;
    let bytes = buffered.whole()?;
    let permit = bodies.decompression.acquire().await.ok();
    let whole = tokio::task::spawn_blocking(move || decompress(&bytes, &coding)).await;
    Ok((whole.unwrap_or(Err(RequestError::Panicked))?.into(), permit))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::stream;
    use parking_lot::Mutex;

    use super::*;
    use crate::input::Input;
    use crate::source::{Backpressure, SendError};

    #[derive(Default)]
    struct Losses(Mutex<Vec<String>>);

    impl Output for Losses {
        fn send(&self, _: Input) -> Result<(), SendError> {
            Ok(())
        }

        fn report_loss(&self, loss: InputLoss) {
            self.0.lock().push(loss.cause.to_string());
        }

        fn backpressure(&self) -> Backpressure {
            Backpressure::None
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_times_out_within_a_line_and_a_stream_may_rest_between_lines() {
        const LINE: &str = "{\"op\":\"a\"}\n";
        // Each piece comes so many seconds after the one before.
        for (pieces, has_length, status) in [
            (vec![(0, LINE), (3600, "{\"op\":"), (20, "\"a\"}\n")], false, 200),
            (vec![(20, LINE); 9], true, 200),
            (vec![(0, LINE), (31, LINE)], true, 408),
            (vec![(31, LINE)], false, 408),
            (vec![(0, LINE), (0, "{"), (20, "\"op\""), (20, ":\"a\"}\n")], false, 408),
        ] {
            let body = stream::iter(pieces.clone()).then(|(seconds, piece)| async move {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                Ok::<_, std::io::Error>(piece)
            });
            let losses = Arc::new(Losses::default());
            let bodies = Arc::new(BodyBudget::new(0));
            let endpoint = EventsEndpoint { output: losses.clone(), bodies, limits: MemoryLimits::small() };
            let headers = HeaderMap::from_iter(has_length.then(|| (header::CONTENT_LENGTH, 999.into())));
            let reply = handle(State(Arc::new(endpoint)), headers, Body::from_stream(body)).await;
            assert_eq!(
                (reply.status().as_u16(), losses.0.lock().len()),
                (status, usize::from(status == 408)),
                "{pieces:?}"
            );
        }
    }
}
