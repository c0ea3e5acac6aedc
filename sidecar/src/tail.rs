//! Shows whoever is watching each event as the checkers get it, and why one was dropped. It costs nothing otherwise.

use axum::body::Bytes;
use futures::Stream;
use serde_json::{Value as Json, json};
use telltale_core::text::shorten;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self};

use crate::metrics::Source;

const MAX_WAITING: usize = 256;
const MAX_LINE_BYTES: usize = 16 * 1024;

pub struct Tail(broadcast::Sender<Bytes>);

impl Default for Tail {
    fn default() -> Tail {
        Tail(broadcast::Sender::new(MAX_WAITING))
    }
}

impl Tail {
    /// `entry` has an `event`, or why one was `dropped`.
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

    pub fn dropped(&self, source: Source, why: &str) {
        self.show(|| json!({"from": source.as_label(), "dropped": why}));
    }

    /// JSON Lines. A watcher that is slow is told how many it has missed.
    pub fn watch(&self) -> impl Stream<Item = Bytes> + use<> {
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
