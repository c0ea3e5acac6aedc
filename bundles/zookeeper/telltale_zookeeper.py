"""Reports a kazoo client's requests, replies and notifications, for the bundle beside this file.

It listens on kazoo's connection thread, so events have the order of the wire, and it also sees what recipes and
`*_async` calls do. It sends nothing to ZooKeeper.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar

import telltale_zookeeper_events as events

import telltale

__all__ = ["wrap"]

T = TypeVar("T")

_PING_XID = -2
# These bound what one event costs to check.
_MAX_WATCHES = 20
_MAX_TOLD = 1000


def wrap(client: T, *, ensemble: str = "") -> T:
    """Makes a `KazooClient` report from now on, and gives it back. Call it before `start`.

    ZooKeeper does not say which ensemble it is, so name each `ensemble` if the workload uses several.
    """
    if telltale.is_enabled():
        try:
            _attach(client, ensemble)
        except Exception:
            logging.getLogger("telltale").warning("cannot report the calls of this ZooKeeper client", exc_info=True)
    return client


def _attach(client: Any, ensemble: str) -> None:
    if hasattr(client, "_telltale"):
        return
    listener, wire = _Listener(client, ensemble), client._connection
    hooks: list[tuple[Any, str, Callable[..., None]]] = [
        (wire, "_submit", listener.sending),
        (wire, "_read_response", listener.answered),
        (wire, "_read_watch_event", listener.notified),
        (client, "_session_callback", listener.state_changing),
    ]
    # All are found before any is replaced: to hear replies and not notifications would be to accuse wrongly.
    methods = [getattr(owner, name) for owner, name, _ in hooks]
    read_header = wire._read_header

    def hear_pings(*args: Any, **kwargs: Any) -> Any:
        reply = read_header(*args, **kwargs)
        listener.hear(listener.header_read, reply)
        return reply

    for (owner, name, hook), method in zip(hooks, methods):
        setattr(owner, name, functools.partial(_before, listener, hook, method))
    wire._read_header = hear_pings
    client._telltale = listener
    # Nothing counts until now, since a running client may have been between two of the hooks.
    listener.is_attached = True


def _before(listener: _Listener, hook: Callable[..., None], method: Any, /, *args: Any, **kwargs: Any) -> Any:
    listener.hear(hook, *args, **kwargs)
    return method(*args, **kwargs)


class _Listener:
    def __init__(self, client: Any, ensemble: str) -> None:
        self.client = client
        self.ensemble = ensemble
        self.is_attached = False
        self.session = telltale.Session()
        self.pending: dict[int, tuple[Any, telltale.Operation]] = {}
        # kazoo sets no watch again when it reconnects, so watches belong to a connection, and these are numbered.
        self.connection = 0
        self.session_id = 0
        self.persistent: dict[str, bool] = {}
        self.told: dict[str, int] = {}
        self.reached = 0

    def hear(self, hook: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        if not self.is_attached:
            return
        try:
            hook(*args, **kwargs)
        except Exception:
            self.forget_watches()
            # The client drops a value that has a cycle, and the sidecar sees a gap.
            cycle: list[object] = []
            cycle.append(cycle)
            self.session.emit("zk.lost", cycle)

    def sending(self, request: Any, timeout: float, xid: int | None = None) -> None:
        # A read-only server may hold changes that were never committed.
        if not xid or xid < 0 or self.client.client_state == "CONNECTED_RO":
            return
        if described := events.describe_request(request):
            op, args = described
            args["ensemble"] = self.ensemble
            self.pending[xid] = request, self.session.operation(op, args)

    def answered(self, header: Any, buffer: bytes, offset: int) -> None:
        if header.xid not in self.pending:
            return
        request, operation = self.pending.pop(header.xid)
        try:
            outcome, result = events.describe_reply(request, header, buffer, offset, self.client._session_id)
            if request.type == events.REMOVE_WATCHES:
                self.forget_watches()
            if outcome == "unknown":
                return
            (operation.ok if outcome == "ok" else operation.fail)({**self.position(header), **result})
        finally:
            operation.unknown()
        if request.type != events.CLOSE:
            self.pass_to(header)
        if request.type == events.ADD_WATCH and outcome == "ok" and len(self.persistent) < _MAX_WATCHES:
            self.persistent[request.path] = request.mode == events.RECURSIVE
        elif request.type == events.ADD_WATCH:
            self.persistent.pop(request.path, None)

    def header_read(self, reply: tuple[Any, bytes, int]) -> None:
        header = reply[0]
        if header.xid == _PING_XID and not header.err and header.zxid > 0 and self.client.client_state == "CONNECTED":
            self.session.emit("zk.ping", {"ensemble": self.ensemble}, self.position(header))
            self.pass_to(header)

    def notified(self, buffer: bytes, offset: int) -> None:
        kind, path = events.read_notification(buffer, offset)
        args = {"ensemble": self.ensemble, "type": kind, "path": path}
        self.session.emit("zk.notify", args, {"connection": self.connection})
        if self.persistent and len(self.told) <= _MAX_TOLD:
            self.told[f"{kind} {path}"] = self.told.get(f"{kind} {path}", 0) + 1

    def state_changing(self, state: str) -> None:
        if state == self.client.client_state:
            return
        while self.pending:
            self.pending.popitem()[1][1].unknown()
        self.forget_watches()
        # A wrong password gets the same answer, so only a session that this client has used counts.
        if state == "EXPIRED_SESSION" and self.session_id and self.session_id == self.client._session_id:
            self.session.emit("zk.expired", {"ensemble": self.ensemble}, {"sessionId": self.session_id})

    def position(self, header: Any) -> events.Json:
        self.session_id = self.client._session_id
        return {"sessionId": self.session_id, "connection": self.connection, "zxid": header.zxid}

    def pass_to(self, header: Any) -> None:
        """A reply comes after the notifications of every change up to its zxid."""
        if header.zxid <= self.reached:
            return
        if self.persistent and len(self.told) <= _MAX_TOLD:
            watches = [{"path": path, "recursive": recursive} for path, recursive in self.persistent.items()]
            result = {"after": self.reached, "through": header.zxid, "told": self.told}
            self.session.emit("zk.progress", {"ensemble": self.ensemble, "watches": watches}, result)
        self.reached, self.told = header.zxid, {}

    def forget_watches(self) -> None:
        self.connection += 1
        self.persistent, self.told, self.reached = {}, {}, 0
