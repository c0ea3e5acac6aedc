"""Persistent watches, which ZooKeeper has had since 3.6 and kazoo 2.11 lacks. This needs no sidecar."""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable
from typing import Any

from kazoo.protocol.paths import _prefix_root
from kazoo.protocol.states import Callback, WatchedEvent
from telltale_zookeeper_jute import Reader
from telltale_zookeeper_requests import ADD_WATCH, RECURSIVE

__all__ = ["add_watch"]

_lock = threading.Lock()


def add_watch(client: Any, path: str, callback: Callable[[Any], object], *, recursive: bool = False) -> None:
    """Calls `callback` with a `WatchedEvent` for each change at `path`, or with `recursive`, at or under it.

    Like kazoo's own watches, it ends when the connection is lost, with an event of the type `NONE`.
    """
    with _lock:
        if not hasattr(client, "_persistent_watches"):
            client._persistent_watches = _Dispatcher(client)
    reply = client.handler.async_result()
    client._call(_AddWatch(_prefix_root(client.chroot, path), recursive, callback, client._persistent_watches), reply)
    reply.get()


class _AddWatch:
    type = ADD_WATCH

    def __init__(self, path: str, recursive: bool, callback: Callable[[Any], object], dispatcher: _Dispatcher) -> None:
        self.path = path
        self.mode = RECURSIVE if recursive else 0
        self.callback = callback
        self._dispatcher = dispatcher

    def serialize(self) -> bytes:
        path = self.path.encode()
        return struct.pack("!i", len(path)) + path + struct.pack("!i", self.mode)

    def deserialize(self, buffer: bytes, offset: int) -> None:
        """kazoo calls this on success, before it reads on, so the watch misses no notification."""
        self._dispatcher.watches.append(self)

    def covers(self, kind: str, path: str) -> bool:
        if self.mode != RECURSIVE:
            return path == self.path
        return kind != "CHILD" and f"{path}/".startswith(self.path.rstrip("/") + "/")


class _Dispatcher:
    def __init__(self, client: Any) -> None:
        self.watches: list[_AddWatch] = []
        self._client = client
        self._read_watch_event = client._connection._read_watch_event
        self._reset_watchers = client._reset_watchers
        client._connection._read_watch_event = self._notify
        client._reset_watchers = self._reset

    def _notify(self, buffer: bytes, offset: int) -> None:
        self._read_watch_event(buffer, offset)
        kind, path = Reader(buffer, offset).notification()
        for watch in self.watches:
            if watch.covers(kind, path):
                self._call(watch, kind, self._client.unchroot(path))

    def _reset(self) -> None:
        self._reset_watchers()
        ended, self.watches = self.watches, []
        for watch in ended:
            self._call(watch, "NONE", None)

    def _call(self, watch: _AddWatch, kind: str, path: str | None) -> None:
        event = WatchedEvent(kind, self._client.client_state, path)
        self._client.handler.dispatch_callback(Callback("watch", watch.callback, (event,)))
