//! Reports an application's operations to its Telltale sidecar. Only [`Client::flush`] waits, and nothing fails.
//!
//! ```
//! use serde_json::json;
//!
//! let client = telltale_client::Client::from_env();
//! let session = client.session();
//!
//! let put = session.operation("put", json!({"key": "a", "value": "1"}));
//! // Make the call here. An early return or a panic reports the outcome as unknown.
//! put.ok(json!({"revision": 7}));
//!
//! client.flush(std::time::Duration::from_secs(1));
//! ```
#![warn(missing_docs)]

mod line;
mod names;
mod queue;
mod writer;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use line::Line;
use queue::Counter;
use serde::Serialize;
use writer::Sender;

/// One connection to the sidecar, with its queue and its thread. Clones share them.
#[derive(Clone)]
pub struct Client(Option<Arc<Sender>>);

/// How a client's queue is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The size of the events that wait to be written. It is never over 4 MiB.
    pub queued_bytes: usize,
    /// Events that did not fit in the queue, or could not be serialized.
    pub dropped: u64,
}

impl Client {
    /// Sends to `$TELLTALE_SOCKET`. If that is unset or empty, the client does nothing and has no thread.
    pub fn from_env() -> Client {
        Client::new(std::env::var_os("TELLTALE_SOCKET").unwrap_or_default())
    }

    /// Sends to a Unix socket, which need not exist yet. With an empty path, the client does nothing.
    pub fn new(socket: impl Into<PathBuf>) -> Client {
        let socket = socket.into();
        Client(if socket.as_os_str().is_empty() { None } else { Sender::start(socket).map(Arc::new) })
    }

    /// Whether it has a socket to send to. If not, there is no need to build arguments.
    pub fn is_enabled(&self) -> bool {
        self.0.is_some()
    }

    /// A session with a name that no other pod, process or run has.
    pub fn session(&self) -> Session {
        self.named_session(&names::unique())
    }

    /// A session whose name the caller keeps unique. A name over 256 bytes is shortened.
    pub fn named_session(&self, name: &str) -> Session {
        let name = names::fitted(name);
        let link = self.0.clone().map(|sender| {
            let counter = sender.queue.counter(&name);
            Link { sender, counter }
        });
        Session(Arc::new(Identity { name, node: None, link }))
    }

    /// Waits until all that is queued has been written, and says whether it was. Call it before the process ends.
    ///
    /// If time runs out, it takes up to 100 ms more to tell the sidecar of a gap, since the rest may never come.
    pub fn flush(&self, timeout: Duration) -> bool {
        self.0.as_ref().is_none_or(|sender| sender.flush(timeout))
    }

    /// The queue's size and losses.
    pub fn stats(&self) -> Stats {
        self.0.as_ref().map(|sender| sender.queue.stats()).unwrap_or_default()
    }
}

/// One client of the service under check, such as a connection. Clones are the same session, on any thread.
#[derive(Clone)]
pub struct Session(Arc<Identity>);

struct Identity {
    name: String,
    node: Option<String>,
    link: Option<Link>,
}

#[derive(Clone)]
struct Link {
    sender: Arc<Sender>,
    counter: Arc<Counter>,
}

impl Session {
    /// The `session` of its events.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The same session, with a `node` on the events that are sent through the returned handle.
    #[must_use]
    pub fn with_node(&self, node: &str) -> Session {
        let node = Some(names::fitted(node));
        Session(Arc::new(Identity { name: self.0.name.clone(), node, link: self.0.link.clone() }))
    }

    /// Reports something that takes no time, such as a notification.
    pub fn emit(&self, op: &str, args: impl Serialize, result: impl Serialize) {
        self.operation(op, args).ok(result);
    }

    /// Begins an operation, and serializes its arguments. Call it before the request is sent.
    pub fn operation(&self, op: &str, args: impl Serialize) -> Operation {
        Operation(self.0.link.is_some().then(|| {
            let mut line = Line::new(op);
            line.value("args", &args);
            if let Some(node) = &self.0.node {
                line.value("node", node);
            }
            Open { session: self.clone(), line, start: line::now(), is_announced: false, is_traced: false }
        }))
    }

    fn send(&self, line: &Line) {
        if let Some(link) = &self.0.link {
            link.sender.queue.push(&link.counter, line);
        }
    }
}

/// An operation under way. If it is dropped, as by `?`, a panic or a cancelled future, its outcome is `unknown`.
#[must_use = "an operation that is dropped is reported as unknown"]
pub struct Operation(Option<Open>);

struct Open {
    session: Session,
    line: Line,
    start: u64,
    is_announced: bool,
    is_traced: bool,
}

impl Operation {
    /// Sets the W3C trace context. Only the first counts, and one that is too long is left out.
    pub fn with_traceparent(mut self, traceparent: &str) -> Operation {
        if let Some(open) = self.0.as_mut().filter(|open| !open.is_traced && traceparent.len() <= names::MAX_BYTES) {
            open.line.value("traceparent", traceparent);
            open.is_traced = true;
        }
        self
    }

    /// Sends a `started` event now, so that checkers know of the operation even if it hangs or the process dies.
    pub fn announce(mut self) -> Operation {
        if let Some(open) = self.0.as_mut().filter(|open| !open.is_announced) {
            open.line.value("id", &names::next_id());
            open.is_announced = true;
            let mut started = open.line.clone();
            started.outcome("started", open.start, open.start);
            open.session.send(&started);
        }
        self
    }

    /// It took effect.
    pub fn ok(mut self, result: impl Serialize) {
        self.end("ok", Some(result));
    }

    /// It is known to have had no effect. A time-out or a broken connection is [`unknown`](Self::unknown) instead.
    pub fn fail(mut self, result: impl Serialize) {
        self.end("fail", Some(result));
    }

    /// It may take effect, now or later.
    pub fn unknown(self) {
        drop(self);
    }

    fn end(&mut self, outcome: &str, result: Option<impl Serialize>) {
        let Some(mut open) = self.0.take() else { return };
        // The clock may have been set back.
        open.line.outcome(outcome, open.start, line::now().max(open.start));
        if let Some(result) = result {
            open.line.value("result", &result);
        }
        open.session.send(&open.line);
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        self.end("unknown", None::<()>);
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("is_enabled", &self.is_enabled()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("name", &self.0.name).field("node", &self.0.node).finish_non_exhaustive()
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").finish_non_exhaustive()
    }
}
