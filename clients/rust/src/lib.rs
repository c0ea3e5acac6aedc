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

mod connection;
mod line;
mod names;
mod outbox;
mod sender;

use std::fmt;
use std::path::PathBuf;
use std::process;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use outbox::{Call, Counter};
use sender::Sender;
use serde::Serialize;

/// One connection to the sidecar, with its queue and its thread. Clones share them.
#[derive(Clone)]
pub struct Client(Option<Arc<Sender>>);

/// How a client's queue is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The size of the events that wait to be written. It is never over 4 MiB.
    pub queued_bytes: usize,
    /// Events that did not fit in the queue, or whose arguments could not be serialized.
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
        Client((!socket.as_os_str().is_empty()).then(|| Sender::new(socket, process::id())))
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
        let link = self.sender().map(|sender| Link::new(sender, name.clone()));
        Session(Arc::new(Identity { name, node: None, link }))
    }

    /// Waits until all that is queued has been written, and says whether it was. Call it before the process ends.
    ///
    /// If the process ends before the rest is written, the sidecar sees a gap.
    pub fn flush(&self, timeout: Duration) -> bool {
        self.sender().is_none_or(|sender| sender.flush(timeout))
    }

    /// The queue's size and losses.
    pub fn stats(&self) -> Stats {
        self.sender().map(|sender| sender.stats()).unwrap_or_default()
    }

    fn sender(&self) -> Option<&Arc<Sender>> {
        Some(self.0.as_ref()?.in_process(process::id()))
    }
}

/// One client of the service under check, such as a connection. Clones are the same session, on any thread.
#[derive(Clone)]
pub struct Session(Arc<Identity>);

struct Identity {
    name: String,
    node: Option<String>,
    link: Option<Arc<Link>>,
}

/// A session in one process.
struct Link {
    name: String,
    sender: Arc<Sender>,
    counter: Arc<Counter>,
    in_child: OnceLock<Arc<Link>>,
}

impl Link {
    fn new(sender: &Arc<Sender>, name: String) -> Arc<Link> {
        Arc::new(Link { counter: sender.counter(&name), name, sender: sender.clone(), in_child: OnceLock::new() })
    }

    fn in_process(&self, pid: u32) -> &Link {
        if self.sender.pid == pid {
            return self;
        }
        let child = self.in_child.get_or_init(|| {
            let sender = self.sender.in_process(pid);
            Link::new(sender, names::fitted(&format!("{}-{}", self.name, sender.tag)))
        });
        child.in_process(pid)
    }
}

impl Session {
    /// The `session` of its events. In a forked child it gains a suffix.
    pub fn name(&self) -> &str {
        self.link().map_or(&self.0.name, |link| &link.name)
    }

    /// The same session, with a `node` on the events that are sent through the returned handle.
    #[must_use]
    pub fn with_node(&self, node: &str) -> Session {
        let node = Some(names::fitted(node));
        Session(Arc::new(Identity { name: self.0.name.clone(), node, link: self.0.link.clone() }))
    }

    /// Reports something that takes no time, such as a notification.
    pub fn emit(&self, op: &str, args: impl Serialize, result: impl Serialize) {
        let Some(link) = self.link() else { return };
        let call = self.call(link, op, None, &args);
        let mut fields = Vec::new();
        line::add_result(&mut fields, &result, room_after(&call));
        link.sender.push(|outbox, now| outbox.emit(&call, &fields, now));
    }

    /// Begins an operation, and tells the sidecar of it. Call it before the request is sent.
    pub fn operation(&self, op: &str, args: impl Serialize) -> Operation {
        Operation(self.link().map(|link| {
            let id = names::next_id();
            let call = Arc::new(self.call(link, op, Some(id), &args));
            let room = room_after(&call);
            link.sender.push(|outbox, now| outbox.begin(id, call, now));
            Open { sender: link.sender.clone(), id, fields: Vec::new(), room }
        }))
    }

    fn link(&self) -> Option<&Link> {
        Some(self.0.link.as_ref()?.in_process(process::id()))
    }

    fn call(&self, link: &Link, op: &str, id: Option<u64>, args: &impl Serialize) -> Call {
        let mut head = Vec::with_capacity(256);
        let is_named = line::add_field(&mut head, "op", op, line::MAX_BYTES)
            && id.is_none_or(|id| line::add_field(&mut head, "id", &id, line::MAX_BYTES));
        if let Some(comma) = head.first_mut() {
            *comma = b'{';
        }
        let short_head = head.len();
        let is_whole = is_named
            && line::add_field(&mut head, "args", args, line::MAX_BYTES)
            && self.0.node.as_ref().is_none_or(|node| line::add_field(&mut head, "node", node, line::MAX_BYTES));
        Call { counter: link.counter.clone(), head: is_whole.then_some(head), short_head }
    }
}

fn room_after(call: &Call) -> usize {
    line::MAX_BYTES - call.head.as_ref().map_or(0, Vec::len)
}

/// An operation under way. If it is dropped, as by `?`, a panic or a cancelled future, its outcome is `unknown`.
#[must_use = "an operation that is dropped is reported as unknown"]
pub struct Operation(Option<Open>);

struct Open {
    sender: Arc<Sender>,
    id: u64,
    /// The fields that only the completion has, and the most bytes that those may take.
    fields: Vec<u8>,
    room: usize,
}

impl Operation {
    /// Sets the W3C trace context. Only the first counts, and one that is too long is left out.
    pub fn with_traceparent(mut self, traceparent: &str) -> Operation {
        if let Some(open) =
            self.0.as_mut().filter(|open| open.fields.is_empty() && traceparent.len() <= names::MAX_BYTES)
        {
            line::add_field(&mut open.fields, "traceparent", traceparent, open.room);
        }
        self
    }

    /// Changes nothing, since every operation is announced.
    pub fn announce(self) -> Operation {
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
        // One that began before a fork is the parent's to report.
        let Some(mut open) = self.0.take().filter(|open| open.sender.pid == process::id()) else { return };
        if let Some(result) = result {
            line::add_result(&mut open.fields, &result, open.room);
        }
        open.sender.push(|outbox, now| outbox.end(open.id, outcome, &open.fields, now));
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
