"""What is known of one connection: its watches, their callbacks, and how far it has come."""

from __future__ import annotations

from typing import NamedTuple

from telltale_zookeeper_events import Skip
from telltale_zookeeper_requests import Json

_MAX_ONE_SHOT = 1000
_MAX_CALLBACKS = 100
# These bound what one event costs to check.
_MAX_PERSISTENT = 20
_MAX_TOLD = 1000
_ONE_SHOT = ("data", "children")
# The modes of the one-shot watches that each type of notification ends.
_FIRES = {"CREATED": ["data"], "CHANGED": ["data"], "CHILD": ["children"], "DELETED": ["data", "children"]}


class Watch(NamedTuple):
    path: str
    mode: str
    callbacks: list[object]

    def describe(self) -> Json:
        return {"path": self.path, "mode": self.mode}


class Watches:
    """Those that have been set, and have neither fired nor been removed. If it `is_partial`, there may be others."""

    def __init__(self, skip: Skip, is_partial: bool) -> None:
        self._skip = skip
        self._is_partial = is_partial
        self._one_shot: dict[tuple[str, str], Watch] = {}
        self.persistent: dict[tuple[str, str], Watch] = {}

    def has(self, path: str, mode: str) -> bool:
        return (path, mode) in self._one_shot or (path, mode) in self.persistent

    def add(self, path: str, mode: str, callback: object) -> None:
        watches, limit = (self._one_shot, _MAX_ONE_SHOT) if mode in _ONE_SHOT else (self.persistent, _MAX_PERSISTENT)
        if (path, mode) not in watches and len(watches) >= limit:
            self.lose_track()
            return
        callbacks = watches.setdefault((path, mode), Watch(path, mode, [])).callbacks
        if len(callbacks) >= _MAX_CALLBACKS:
            self.lose_track()
        elif callback not in callbacks:
            callbacks.append(callback)

    def lose_track(self) -> None:
        """A watch may have been set that is not held here."""
        self._is_partial = True
        self._skip("ZooKeeper watches that are not followed")

    def remove(self, path: str, modes: list[str]) -> None:
        for mode in modes:
            self._one_shot.pop((path, mode), None)
            self.persistent.pop((path, mode), None)

    def fire(self, kind: str, path: str) -> None:
        self.remove(path, _FIRES.get(kind, []))

    def near(self, path: str) -> list[Watch] | None:
        """Every watch on a path, and the persistent ones above it. None if there may be more."""
        if self._is_partial:
            return None
        one_shot = [self._one_shot[path, mode] for mode in _ONE_SHOT if (path, mode) in self._one_shot]
        return one_shot + [it for it in self.persistent.values() if f"{path}/".startswith(it.path.rstrip("/") + "/")]


class Progress:
    """Counts what persistent watches are told between two replies."""

    def __init__(self, skip: Skip) -> None:
        self._skip = skip
        self._told: dict[str, int] = {}
        self._reached = 0
        self._last_told = 0

    def next_is_after(self) -> int:
        """The zxid after which the next notification's change must be, or 0. The changes of a multi share a zxid."""
        return max(self._reached, self._last_told - 1)

    def notified(self, kind: str, path: str, zxid: int, watches: Watches) -> None:
        self._last_told = max(self._last_told, zxid)
        if watches.persistent and len(self._told) <= _MAX_TOLD:
            self._told[f"{kind} {path}"] = self._told.get(f"{kind} {path}", 0) + 1

    def pass_to(self, zxid: int) -> Json | None:
        """A reply comes after the notifications of every change up to its zxid. Gives the span that it ends."""
        if zxid <= self._reached:
            return None
        span: Json = {"after": self._reached, "through": zxid, "told": self._told}
        self._reached, self._told = zxid, {}
        if len(span["told"]) > _MAX_TOLD:
            self._skip("spans with too many ZooKeeper notifications")
            return None
        return span
