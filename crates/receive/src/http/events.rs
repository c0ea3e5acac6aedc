//! `POST /v1/events`.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use telltale_sources::otlp::Encoding;
use tokio::sync::SemaphorePermit;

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
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk else {
            return (StatusCode::BAD_REQUEST, RequestError::CutOff.to_string()).into_response();
        };
        for piece in chunk.chunks(BYTES_BETWEEN_YIELDS) {
            reader.read(piece);
            // A flood on one connection must not keep the others, or the clock, waiting.
            tokio::task::yield_now().await;
        }
    }
    let receipt = reader.finish_request();
    // An error invites a retry, and repeating the events that were accepted would look like duplicates.
    let status = if receipt.accepted == 0 && receipt.rejected > 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    (status, Json(receipt)).into_response()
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
