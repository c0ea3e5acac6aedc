//! Takes `POST /v1/events`, and answers as the sidecar does.

use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value as Json, json};
use telltale_core::event::{Framer, MAX_EVENT_BYTES, Rejection};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::intake::Intake;
use super::ledger::Sender;
use super::socket::{ACCEPT_PAUSE, MAX_CONNECTIONS};

const MAX_REQUEST_BYTES: usize = 8 << 20;
const NAMED_REJECTIONS: usize = 10;
const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "a request was over 8 MiB");

type Refusal = (StatusCode, &'static str);

/// All requests are one sender's.
pub async fn serve(listener: TcpListener, intake: Intake) {
    let (sender, connections) = (intake.new_sender(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        match (listener.accept().await, connections.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(permit)) => {
                let intake = intake.clone();
                let service = service_fn(move |request| answer(request, intake.clone(), sender));
                let connection = http1::Builder::new().half_close(true).serve_connection(TokioIo::new(stream), service);
                tokio::spawn(async move { (connection.await, drop(permit)) });
            }
            (Ok(_), Err(_)) => intake.lose(sender, "a connection was refused, as too many were open"),
            (Err(_), _) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn answer(
    request: Request<Incoming>,
    intake: Intake,
    sender: Sender,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, body) = if request.method() != Method::POST || request.uri().path() != "/v1/events" {
        (StatusCode::NOT_FOUND, json!({"message": "telltale record takes only POST /v1/events"}))
    } else {
        match read(request).await {
            Ok(body) => take(&body, &intake, sender),
            Err((status, cause)) => {
                intake.lose(sender, cause);
                (status, json!({"message": cause}))
            }
        }
    };
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

async fn read(request: Request<Incoming>) -> Result<Vec<u8>, Refusal> {
    let coding = request.headers().get(CONTENT_ENCODING).map(|coding| coding.as_bytes().to_ascii_lowercase());
    let sent = match Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await {
        Ok(sent) => sent.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(TOO_LARGE),
        Err(_) => return Err((StatusCode::BAD_REQUEST, "a request was cut off")),
    };
    let reader: Box<dyn Read> = match coding.as_deref() {
        None | Some(b"identity") => return Ok(sent.into()),
        Some(b"gzip" | b"x-gzip") => Box::new(MultiGzDecoder::new(&sent[..])),
        Some(b"deflate") => Box::new(ZlibDecoder::new(&sent[..])),
        Some(_) => return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "a request was neither plain, gzip nor deflate")),
    };
    let mut whole = Vec::new();
    match reader.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut whole) {
        Ok(..=MAX_REQUEST_BYTES) => Ok(whole),
        Ok(_) => Err(TOO_LARGE),
        Err(_) => Err((StatusCode::BAD_REQUEST, "a request could not be decompressed")),
    }
}

fn take(body: &[u8], intake: &Intake, sender: Sender) -> (StatusCode, Json) {
    let (mut accepted, mut rejected, mut errors) = (0, 0, Vec::new());
    let mut count = |line: u64, piece: Result<&[u8], Rejection>| match intake.take(sender, piece) {
        Ok(()) => accepted += 1,
        Err(cause) => {
            rejected += 1;
            errors.extend((rejected <= NAMED_REJECTIONS).then(|| json!({"line": line, "message": cause.to_string()})));
        }
    };
    let mut framer = Framer::new(MAX_EVENT_BYTES);
    framer.feed(body, &mut count);
    framer.finish(&mut count);
    let status = if accepted == 0 && rejected > 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    (status, json!({"accepted": accepted, "rejected": rejected, "dropped": 0, "errors": errors}))
}
