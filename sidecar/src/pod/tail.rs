//! Shows whoever is watching each event as the checkers get it, and why one was dropped. It costs nothing otherwise.

use std::convert::Infallible;
use std::fmt::Display;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::header;
use axum::routing::get;
use futures::{Stream, StreamExt};
use serde_json::{Value as Json, json};
use telltale_core::text::shorten;
use telltale_receive::Origin;
use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;

const MAX_WAITING: usize = 256;
const MAX_LINE_BYTES: usize = 16 * 1024;

#[derive(Clone)]
pub struct Tail(broadcast::Sender<Bytes>);

impl Default for Tail {
    fn default() -> Tail {
        Tail(broadcast::Sender::new(MAX_WAITING))
    }
}

impl Tail {
    /// `entry` is built only if somebody is watching. It has an `event`, or why one was `dropped`.
    pub fn show(&self, entry: impl FnOnce() -> Json) {
        if self.0.receiver_count() == 0 {
            return;
        }
        let mut entry = entry();
        if entry.to_string().len() > MAX_LINE_BYTES {
            entry["event"] = shorten(entry["event"].to_string(), MAX_LINE_BYTES / 8).into();
        }
        drop(self.0.send(format!("{entry}\n").into()));
    }

    pub fn dropped(&self, origin: Origin, why: impl Display) {
        self.show(|| json!({"from": origin.name, "dropped": why.to_string()}));
    }

    pub fn route(&self) -> Router {
        let tail = self.clone();
        let respond = move || {
            let body = Body::from_stream(tail.watch().map(Ok::<_, Infallible>));
            std::future::ready(([(header::CONTENT_TYPE, "application/x-ndjson")], body))
        };
        Router::new().route("/v1/tail", get(respond))
    }

    /// JSON Lines. A watcher that is slow is told how many it has missed.
    fn watch(&self) -> impl Stream<Item = Bytes> + use<> {
        futures::stream::unfold(self.0.subscribe(), async |mut entries| {
            let line = match entries.recv().await {
                Ok(line) => line,
                Err(RecvError::Lagged(missed)) => format!("{}\n", json!({"skipped": missed})).into(),
                Err(RecvError::Closed) => return None,
            };
            Some((line, entries))
        })
    }
}
