"""The process's one sender. Callers write their own events; a thread vouches, and writes what had to be queued."""

from __future__ import annotations

import _thread
import atexit
import collections
import contextlib
import hashlib
import itertools
import os
import socket
import sys
import time
import weakref
from dataclasses import dataclass
from typing import Any

from . import _host, _values
from ._connection import Connection, ProcessLock, connect, load_libc
from ._outbox import MAX_BYTES, Call, Counter, Outbox

MAX_NAME_BYTES = 256
_VOUCH_SECONDS = 0.05
_DRAIN_SECONDS = 0.002
# The lock's holder may be running a signal handler or a finalizer that waits for this thread.
_LOCK_SECONDS = 0.05
_WRITE_BYTES = 64 << 10
_QUEUING = b'{"op":"telltale.queuing"}\n'
_FLUSHED = b'{"op":"telltale.flushed"}\n'
_STANDING_VOUCH = b'{"op":"telltale.vouch","args":{"standing":true}}\n'


@dataclass(frozen=True)
class Stats:
    """The size of the events that wait, and counts of all that this process did not report in full."""

    queued_bytes: int
    # Events that did not fit, or whose arguments could not be serialized.
    dropped: int
    # Events with a value that was not captured.
    uncaptured: int = 0
    # Calls that are `unknown` since they returned something whose end cannot be seen.
    unfollowed: int = 0
    # Calls that were left out, such as those made inside another instrumented call.
    passed_over: int = 0


def fitted(name: str) -> str:
    """Long names that differ stay different."""
    data = _values.text(str(name)).encode()
    if len(data) <= MAX_NAME_BYTES:
        return data.decode()
    return f"{data[: MAX_NAME_BYTES - 17].decode(errors='ignore')}-{hashlib.sha256(data).hexdigest()[:16]}"


class Sender:
    def __init__(self, path: str, *, has_missed_fork: bool = False) -> None:
        self.path = path
        self.pid = os.getpid()
        # A pid is not enough: a restarted container has the same one.
        self.tag = os.urandom(6).hex()
        self.ids = itertools.count(1)
        self.uncaptured = self.unfollowed = self.passed_over = 0
        self.children: dict[int, Sender] = {}
        self._has_missed_fork = has_missed_fork
        self._sessions: weakref.WeakValueDictionary[str, Counter] = weakref.WeakValueDictionary()
        self._sessions_lock = _thread.RLock()
        # Events go through this, so that one can be handed over without the lock.
        self._inbox: collections.deque[tuple[Call, bytes, bytes, int]] = collections.deque()
        self._refused = 0
        # Connections that have said `queuing`. While one is open, this process's death is a gap.
        self._guards: list[Connection] = []
        self._is_stuck = False
        self._is_closed = False
        if path:
            load_libc()
        self._process_lock = ProcessLock(path)
        self._lock: Any = _thread.RLock()
        # The lock covers the rest.
        self._outbox = Outbox(self.tag)
        self._connection: Connection | None = None
        self._is_broken = False
        self._has_begun = False
        self._has_thread = False
        self._has_thread_run = False
        self._is_standing = False

    def unique_name(self) -> str:
        return fitted(f"{socket.gethostname()}-{self.tag}-{next(self.ids)}")

    def counter(self, name: str) -> Counter:
        """Sessions with one name share a count, or each would look like a hole in the other."""
        try:
            self._sessions_lock.acquire(timeout=_LOCK_SECONDS)
            return self._sessions.setdefault(name, Counter(name))
        finally:
            with contextlib.suppress(RuntimeError):
                self._sessions_lock.release()

    def push(self, call: Call, outcome: bytes, result: bytes = b"") -> None:
        """When this returns, the event is in the socket, or the sidecar has been told that some are queued."""
        size = max(len(call.head or b"") + len(result), 256)
        if call.is_taken or len(self._inbox) * size <= MAX_BYTES:
            call.is_taken = True
            self._inbox.append((call, outcome, result, _host.now()))
        else:
            call.head = None
            self._refused += 1
        self._work()
        # Renewing lets go of the GIL, so callers leave it to the thread where there is one.
        if not self._has_thread_run:
            self._process_lock.renew()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self._has_begun or self._inbox:
            self._work()
            if not (self._inbox or self._outbox.lines):
                break
            # A signal handler cannot wait for the code that it interrupted.
            if time.monotonic() >= deadline or self._lock._is_owned() or self._is_closed:
                return False
            time.sleep(_DRAIN_SECONDS)
        return True

    def stats(self) -> Stats:
        dropped = self._outbox.dropped + self._refused
        return Stats(len(self._outbox.lines), dropped, self.uncaptured, self.unfollowed, self.passed_over)

    def disconnect(self) -> None:
        """For good. It takes no lock, since in a forked child the lock's holder may be gone."""
        self._is_closed = True
        self._close_connections()
        self._process_lock.close()

    def _work(self, *, vouches: bool = False) -> None:
        if self._is_closed:
            return
        if self._lock._is_owned():
            return self._guard()  # A signal handler or a finalizer. The interrupted code takes its event.
        try:
            if not self._lock.acquire(timeout=0 if self._is_stuck else _LOCK_SECONDS):
                if not vouches:
                    self._is_stuck = True
                    self._guard()
                return
            # If a signal handler raises, it is not known what was written.
            was_broken, self._is_broken = self._is_broken, True
            if was_broken:
                self._break()
            self._step(vouches)
            if self._inbox and self._guards:
                self._step(False)
            self._is_broken = False
        finally:
            try:
                self._lock.release()
            except RuntimeError:
                pass

    def _step(self, vouches: bool) -> None:
        if not self._has_thread:
            self._start()
        # An event that is handed over after this is dated after the vouch, and its call has yet to begin.
        now = _host.now()
        self._is_stuck = False
        for _ in range(len(self._inbox)):
            self._outbox.add(*self._inbox[0])
            self._inbox.popleft()
        if self._refused:
            refused, self._refused = self._refused, 0
            self._outbox.lose_unnumbered(refused)
        if not self._write(now):
            self._break()
            self._write(now)
        if self._connection is None:
            return
        if self._outbox.is_behind():
            self._guard()
            # With no thread, nothing would write the queue until the next call, and verdicts would wait for that.
            if not self._has_thread and self._outbox.lines and not self._outbox.open:
                self._break()
            return
        if self._guards:
            self._end_guards()
        if vouches:
            self._has_thread_run = True
            self._vouch(b'{"op":"telltale.vouch","time":%d}\n' % self._outbox.date(now))
        elif not (self._has_thread_run or self._is_standing):
            self._outbox.lines += _STANDING_VOUCH
            self._is_standing = True
            self._step(False)

    def _write(self, now: int) -> bool:
        """Writes what the socket takes. Gives False if the connection broke."""
        outbox = self._outbox
        connection = self._connection = self._connection or connect(self.path, self._hello())
        while connection:
            outbox.recover(now)
            sent = connection.send(bytes(outbox.lines[:_WRITE_BYTES])) if outbox.lines else 0
            if not sent:
                return sent is not None
            del outbox.lines[:sent]
        return True

    def _vouch(self, line: bytes) -> None:
        """A vouch that finds no room is left out, so that an idle process queues nothing."""
        sent = self._connection.send(line) if self._connection else 0
        if sent not in (0, len(line)):
            self._break()

    def _hello(self) -> bytes:
        args = b'"name":' + _values.quoted(f"{_host.program()[:100]} (pid {self.pid})")
        if (inode := self._process_lock.take()) is not None:
            args += b',"lock":{"inode":%d,"byte":%d}' % (inode, self._process_lock.byte)
        return b'{"op":"telltale.hello","args":{%s},"time":%d}\n' % (args, _host.now())

    def _guard(self) -> None:
        """It needs no lock. The kernel takes a new connection and its first lines even for a frozen sidecar."""
        if not self._guards and (guard := connect(self.path, self._hello() + _QUEUING)):
            self._guards.append(guard)

    def _end_guards(self) -> None:
        # In this order, so that a caller without the lock either finds no guard, or has its event noticed.
        guards, self._guards = self._guards, []
        if self._inbox or self._refused:
            self._guards += guards
            return
        self._is_standing = False
        for guard in guards:
            guard.send(_FLUSHED)
            guard.close()

    def _break(self) -> None:
        """Ends the connection as a gap, and gives up what is queued."""
        self._guard()
        self._close_connections()
        self._is_standing = False
        live = [ref() for ref in self._sessions.valuerefs()]
        self._outbox.restart(counter for counter in live if counter)

    def _close_connections(self) -> None:
        connections = [*self._guards, self._connection]
        self._guards, self._connection = [], None
        for connection in filter(None, connections):
            connection.close()

    def _start(self) -> None:
        if _host.can_run_threads(has_missed_fork=self._has_missed_fork):
            self._has_thread = _host.start_thread(self._run)
        # A child of multiprocessing ends without running atexit.
        if not self._has_begun and (util := sys.modules.get("multiprocessing.util")):
            util.Finalize(None, _flush_child, exitpriority=-100)
        self._has_begun = True

    def _run(self) -> None:
        # A green thread lives on in a forked child.
        while not self._is_closed and self.pid == os.getpid():
            with contextlib.suppress(Exception):
                self._process_lock.renew()
                self._work(vouches=True)
            _host.sleep(_DRAIN_SECONDS if self._guards and self._outbox.lines else _VOUCH_SECONDS)


current = Sender(os.environ.get("TELLTALE_SOCKET", ""))


def active() -> Sender:
    """This process's sender. Some servers, such as uWSGI, fork without running Python's hooks."""
    sender = current
    return sender if sender.pid == os.getpid() else _after_fork(sender, has_missed_fork=True)


def is_enabled() -> bool:
    """Whether `$TELLTALE_SOCKET` was set when this package was imported. If not, nothing here does anything."""
    return bool(current.path)


def flush(timeout: float = 1.0) -> bool:
    """Waits until all that is queued has been written, and says whether it was. It also runs at exit.

    If the process ends before the rest is written, the sidecar sees a gap.
    """
    return active().flush(timeout)


def stats() -> Stats:
    """The queue's size and losses, in this process."""
    return active().stats()


def _flush_child() -> None:
    if sys.modules["multiprocessing"].parent_process():
        flush()


def _after_fork(parent: Sender, *, has_missed_fork: bool) -> Sender:
    """The queue is the parent's to send, and the sidecar must see the parent's connection close when it does."""
    global current
    parent.disconnect()
    # Two threads may notice the fork at once.
    current = parent.children.setdefault(os.getpid(), Sender(parent.path, has_missed_fork=has_missed_fork))
    return current


atexit.register(flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _after_fork(current, has_missed_fork=False))
