//! One process's connection. Callers write their own events; a thread vouches, and writes what had to be queued.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use crate::connection::Connection;
use crate::outbox::{Counter, Outbox};
use crate::{Stats, names};

const VOUCH_EVERY: Duration = Duration::from_millis(50);
const DRAIN_EVERY: Duration = Duration::from_millis(2);
const QUEUING: &str = "{\"op\":\"telltale.queuing\"}\n";
const FLUSHED: &[u8] = b"{\"op\":\"telltale.flushed\"}\n";
const STANDING_VOUCH: &[u8] = b"{\"op\":\"telltale.vouch\",\"args\":{\"standing\":true}}\n";

pub struct Sender {
    pub pid: u32,
    /// Tells this process's sessions from those of the process that it was forked from.
    pub tag: String,
    path: PathBuf,
    name: String,
    state: Mutex<State>,
    /// Takes over in a forked child, where the lock may be held by a thread that is gone.
    in_child: OnceLock<Arc<Sender>>,
}

#[derive(Default)]
struct State {
    outbox: Outbox,
    connection: Option<Connection>,
    /// A second connection, which has said `queuing`. While it is open, this process's death is a gap.
    guard: Option<Connection>,
    has_begun: bool,
    has_thread: bool,
}

impl Sender {
    pub fn new(path: PathBuf, pid: u32) -> Arc<Sender> {
        let name = format!("{} (pid {pid})", names::program());
        Arc::new(Sender { pid, tag: names::random(), path, name, state: Mutex::default(), in_child: OnceLock::new() })
    }

    /// The sender of the process with this id, which is another after a fork.
    pub fn in_process(self: &Arc<Sender>, pid: u32) -> &Arc<Sender> {
        if self.pid == pid {
            return self;
        }
        let child = self.in_child.get_or_init(|| {
            // The sidecar must see the parent's connections close when the parent ends.
            if let Ok(mut state) = self.state.try_lock() {
                state.connection = None;
                state.guard = None;
            }
            Sender::new(self.path.clone(), pid)
        });
        child.in_process(pid)
    }

    pub fn counter(&self, name: &str) -> Arc<Counter> {
        self.lock().outbox.counter(name)
    }

    pub fn stats(&self) -> Stats {
        self.lock().outbox.stats()
    }

    /// When this returns, what `add` added is in the socket, or the sidecar has been told that events are queued.
    /// `add` is given the time, which is read under the lock so that no vouch can pass it.
    pub fn push(self: &Arc<Sender>, add: impl FnOnce(&mut Outbox, u64)) {
        let mut state = self.lock();
        let now = now();
        add(&mut state.outbox, now);
        state.has_begun = true;
        if !state.has_thread {
            let sender = self.clone();
            state.has_thread = thread::Builder::new().name("telltale".into()).spawn(move || sender.run()).is_ok();
        }
        let is_up_to_date = self.catch_up(&mut state, now);
        if state.has_thread {
            return;
        }
        // With no thread, a timed vouch or a queue would keep verdicts waiting until the next call.
        if is_up_to_date {
            self.vouch(&mut state, STANDING_VOUCH);
        } else if state.connection.is_some() && !state.outbox.has_open_operations() {
            self.break_off(&mut state);
        }
    }

    pub fn flush(&self, timeout: Duration) -> bool {
        let began = Instant::now();
        loop {
            let mut state = self.lock();
            if state.has_begun {
                self.catch_up(&mut state, now());
            }
            let is_empty = state.outbox.unwritten().is_empty();
            if is_empty || began.elapsed() >= timeout {
                return is_empty;
            }
            drop(state);
            thread::sleep(DRAIN_EVERY);
        }
    }

    /// Ends once the application has dropped all of its handles, and what is left has been written or cannot be.
    fn run(self: Arc<Sender>) {
        loop {
            let is_abandoned = Arc::strong_count(&self) == 1;
            let mut state = self.lock();
            let now = now();
            if self.catch_up(&mut state, now) {
                let line = format!("{{\"op\":\"telltale.vouch\",\"time\":{}}}\n", state.outbox.date(now));
                self.vouch(&mut state, line.as_bytes());
            }
            let is_draining = state.connection.is_some() && !state.outbox.unwritten().is_empty();
            if is_abandoned && !is_draining {
                return;
            }
            drop(state);
            thread::sleep(if is_draining { DRAIN_EVERY } else { VOUCH_EVERY });
        }
    }

    /// Writes what the socket takes, and says whether the sidecar then has every operation that has begun.
    fn catch_up(&self, state: &mut State, now: u64) -> bool {
        if self.write(state, now).is_err() {
            self.break_off(state);
            // If this fails too, the next call finds it broken.
            drop(self.write(state, now));
        }
        if state.connection.is_none() {
            return false;
        }
        if state.outbox.is_behind() {
            self.open_guard(state);
            return false;
        }
        if let Some(guard) = state.guard.take() {
            drop(guard.send(FLUSHED));
        }
        true
    }

    fn write(&self, state: &mut State, now: u64) -> io::Result<()> {
        if state.connection.is_none() {
            state.connection = Connection::open(&self.path, self.hello().as_bytes());
        }
        let Some(connection) = &state.connection else { return Ok(()) };
        loop {
            state.outbox.recover(now);
            let unwritten = state.outbox.unwritten();
            match if unwritten.is_empty() { 0 } else { connection.send(unwritten)? } {
                0 => return Ok(()),
                sent => state.outbox.written(sent),
            }
        }
    }

    /// A vouch that finds no room is left out, so that an idle process queues nothing.
    fn vouch(&self, state: &mut State, line: &[u8]) {
        let Some(connection) = &state.connection else { return };
        if !connection.send(line).is_ok_and(|sent| sent == 0 || sent == line.len()) {
            self.break_off(state);
        }
    }

    /// The kernel takes a new connection and its first lines even for a frozen sidecar.
    fn open_guard(&self, state: &mut State) {
        if state.guard.is_none() {
            state.guard = Connection::open(&self.path, (self.hello() + QUEUING).as_bytes());
        }
    }

    /// Ends the connection as a gap, and gives up what is queued.
    fn break_off(&self, state: &mut State) {
        self.open_guard(state);
        state.guard = None;
        state.connection = None;
        state.outbox.restart();
    }

    fn hello(&self) -> String {
        format!("{{\"op\":\"telltale.hello\",\"args\":{},\"time\":{}}}\n", json!({"name": self.name}), now())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Unix time in microseconds.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_child_closes_the_connection_that_it_inherits_and_makes_its_own() {
        let folder = tempfile::TempDir::new().unwrap();
        let listener = UnixListener::bind(folder.path().join("s")).unwrap();
        let parent = Sender::new(folder.path().join("s"), 1);
        assert!(parent.catch_up(&mut parent.lock(), 0));
        for pid in [2, 3] {
            let child = parent.in_process(pid);
            assert!(child.catch_up(&mut child.lock(), 0) && child.tag != parent.tag);
            let mut sent = String::new();
            listener.accept().unwrap().0.read_to_string(&mut sent).unwrap();
            assert!(sent.contains(&format!("(pid {})", pid - 1)), "{sent}");
        }
    }
}
