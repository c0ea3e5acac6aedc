//! A stand-in for the API server, for tests. It opens no socket.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

/// `answer` takes a request's method, URL and body. With `None`, no reply ever comes.
pub fn client(answer: impl FnMut(Method, &str, Json) -> Option<(u16, Json)> + Send + 'static) -> Client {
    let answer = Arc::new(Mutex::new(answer));
    let serve = move |method: Method, uri: Uri, body: Bytes| {
        let reply = answer.lock()(method, &uri.to_string(), serde_json::from_slice(&body).unwrap_or_default());
        async move {
            let Some((code, body)) = reply else { return std::future::pending().await };
            (StatusCode::from_u16(code).unwrap(), format!("{body}\n")).into_response()
        }
    };
    Client::new(Router::new().fallback(serve), "default")
}

pub fn refusal(code: u16) -> (u16, Json) {
    (code, json!({"kind": "Status", "status": "Failure", "code": code}))
}
