"""Turns what one kazoo client sends, receives and dispatches into events."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import telltale_zookeeper_events as events
import telltale_zookeeper_requests as requests
from telltale_zookeeper_connection import Progress, Watch, Watches
from telltale_zookeeper_jute import Reader
from telltale_zookeeper_requests import Json, Read, Write

import telltale

_PING_XID = -2
_ABOUT_USERS = (16, 100, 102, 107)
_SET_WATCHES = (101, 105)


class Listener:
    def __init__(self, client: Any, ensemble: str) -> None:
        self.client = client
        self.ensemble = ensemble
        self.is_attached = False
        self.session = telltale.Session()
        self.session_id = 0
        self.timeout = 0
        # By xid: kazoo's request, and its operations. A multiRead has one for each step.
        self.pending: dict[int, tuple[Any, list[tuple[Read | Write, telltale.Operation]]]] = {}
        # kazoo sets no watch again when it reconnects, so watches belong to a connection, and these are numbered.
        self.watch_set = 0
        # Release 0.1.0's bundle knows no removal, so it is given a new `connection` after each.
        self.removals = 0
        self.watches = Watches(self.skip, is_partial=True)
        self.progress = Progress(self.skip)
        # Of the frame at hand: its zxid and, if it is a notification, the watches that were near its path.
        self.zxid = -1
        self.near: list[Watch] | None = None

    def hear(self, hook: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        if not self.is_attached:
            return
        try:
            hook(*args, **kwargs)
        except Exception:
            self.gap()

    def gap(self) -> None:
        self.forget_watches()
        # The client drops a value that has a cycle, and the sidecar sees a gap.
        cycle: list[object] = []
        cycle.append(cycle)
        self.session.emit("zk.lost", cycle)

    def skip(self, what: str) -> None:
        self.emit("zk.skipped", {"what": what}, {})

    def sending(self, request: Any, timeout: float, xid: int | None = None) -> None:
        code = request.type
        if not xid or xid == _PING_XID:
            return
        if self.client.client_state == "CONNECTED_RO":
            # Such a server may hold changes that were never committed.
            self.skip("requests to a read-only ZooKeeper server")
        elif code in _ABOUT_USERS:
            self.skip("ZooKeeper requests about users and members")
        elif code == requests.CHECK:
            self.skip("ZooKeeper reads that are not modelled")
        elif code in _SET_WATCHES:
            self.watches.lose_track()
        elif code in (*requests.READS, requests.MULTI_READ):
            reads = requests.parse_reads(code, Reader(request.serialize()))
            if reads is None:
                self.skip("ZooKeeper reads that are not modelled")
                self.watches.lose_track()
            else:
                self.pending[xid] = request, [(read, self.begin("zk.read", read.args())) for read in reads]
        elif code in (*requests.STEPS, requests.MULTI, requests.CLOSE) and (
            write := requests.parse_write(code, Reader(request.serialize()))
        ):
            self.pending[xid] = request, [(write, self.begin("zk.write", write.args()))]
        else:
            self.unknown_request(getattr(request, "path", None))

    def unknown_request(self, path: str | None) -> None:
        """It may do anything to its path, or with no path, to any."""
        self.skip("ZooKeeper requests of an unknown kind")
        if path is None:
            self.gap()
        else:
            self.forget_watches()
            self.begin("zk.write", {"call": "other", "path": path, "creates": [path], "deletes": [path]}).unknown()

    def answered(self, header: Any, buffer: bytes, offset: int) -> None:
        request, operations = self.pending.pop(header.xid, (None, []))
        reply, body = events.Reply(self.client._session_id, header.zxid, header.err), Reader(buffer, offset)
        try:
            for parsed, operation in operations:
                if isinstance(parsed, Write):
                    answer = events.describe_write(parsed, reply, body, self.skip)
                    self.complete(operation, answer, is_close=parsed.call == "close")
                elif request.type != requests.MULTI_READ or header.err:
                    self.read(request, parsed, operation, reply, body)
                else:
                    error = body.integer() if body.multi_header() == events.FAILED_STEP else 0
                    self.read(request, parsed, operation, reply._replace(error=error), body)
        finally:
            for _, operation in operations:
                operation.unknown()

    def read(self, request: Any, read: Read, operation: telltale.Operation, reply: events.Reply, body: Reader) -> None:
        modes, removes = read.modes or [], read.call == "removeWatches"
        self.removals += removes
        held = [mode for mode in modes if self.watches.has(read.path, mode)]
        if not self.complete(operation, events.describe_read(read, reply, body, held, self.skip)):
            # It may or may not have set or removed its watches.
            if removes:
                self.watch_set += 1
                self.watches.remove(read.path, modes)
            if removes or events.watch_set_by(read, 0):
                self.watches.lose_track()
        elif reply.error == events.NO_WATCHER or (removes and not reply.error):
            self.watches.remove(read.path, modes)
        elif mode := events.watch_set_by(read, reply.error):
            # kazoo's requests have a `watcher`, and those of `add_watch` a `callback`.
            self.watches.add(read.path, mode, getattr(request, "callback", getattr(request, "watcher", None)))

    def complete(self, operation: telltale.Operation, answer: events.Answer, is_close: bool = False) -> bool:
        """Says whether the outcome is known."""
        outcome, result = answer
        if outcome == "unknown" or self.zxid < 0:
            return False
        (operation.ok if outcome == "ok" else operation.fail)({**self.position(), **result})
        if not is_close:
            self.pass_on()
        return True

    def header_read(self, header: Any) -> None:
        self.zxid, self.near = header.zxid, None
        if header.xid == _PING_XID and not header.err and header.zxid > 0 and self.client.client_state == "CONNECTED":
            self.emit("zk.ping", {}, self.position())
            self.pass_on()

    def notified(self, buffer: bytes, offset: int) -> None:
        kind, path = Reader(buffer, offset).notification()
        result = self.on_connection()
        # Servers before 3.9 give -1.
        if self.zxid > 0:
            result["zxid"] = self.zxid
        if kind == "OTHER":
            self.skip("ZooKeeper notifications that are not modelled")
        else:
            self.near = self.watches.near(path)
            if self.near is not None:
                result["watches"] = [watch.describe() for watch in self.near]
                # A watch that is not known may be one that was restored, whose change can be long past.
                if after := self.progress.next_is_after():
                    result["after"] = after
        self.emit("zk.notify", {"type": kind, "path": path}, result)
        self.progress.notified(kind, path, self.zxid, self.watches)
        self.watches.fire(kind, path)

    def dispatching(self, callback: Any) -> None:
        """The client, and not the server, picks the callbacks that get a notification."""
        if callback.type != "watch" or self.near is None or callback.args[0].type == "NONE":
            return
        event = callback.args[0]
        path = (self.client.chroot + event.path).rstrip("/") or "/"
        watches = [watch.describe() for watch in self.near if callback.func in watch.callbacks]
        self.emit("zk.callback", {"type": event.type, "path": path, "watches": watches}, {})

    def invoked(self, reply: Any) -> None:
        """The reply to a handshake has the session's timeout, which may not be the one that was asked for."""
        if isinstance(reply, tuple) and getattr(reply[0], "time_out", 0) > 0:
            self.timeout = reply[0].time_out

    def state_changing(self, state: str) -> None:
        if state == self.client.client_state:
            return
        while self.pending:
            for _, operation in self.pending.popitem()[1][1]:
                operation.unknown()
        self.forget_watches(is_partial=state != "CONNECTED")
        # A wrong password gets the same answer, so only a session that this client has used counts.
        if state == "EXPIRED_SESSION" and self.session_id and self.session_id == self.client._session_id:
            self.emit("zk.expired", {}, {"sessionId": self.session_id, "timeout": self.timeout})

    def begin(self, op: str, args: Json) -> telltale.Operation:
        return self.session.operation(op, {**args, "ensemble": self.ensemble})

    def emit(self, op: str, args: Json, result: Json) -> None:
        self.session.emit(op, {**args, "ensemble": self.ensemble}, result)

    def on_connection(self) -> Json:
        return {"connection": self.watch_set + self.removals, "watchSet": self.watch_set}

    def position(self) -> Json:
        self.session_id = self.client._session_id
        return {"sessionId": self.session_id, **self.on_connection(), "zxid": self.zxid}

    def pass_on(self) -> None:
        span = self.progress.pass_to(self.zxid)
        if span and self.watches.persistent:
            watches = [{"path": path, "recursive": mode == "recursive"} for path, mode in self.watches.persistent]
            self.emit("zk.progress", {"watches": watches}, span)

    def forget_watches(self, is_partial: bool = True) -> None:
        self.watch_set += 1
        self.watches, self.progress, self.near = Watches(self.skip, is_partial), Progress(self.skip), None
