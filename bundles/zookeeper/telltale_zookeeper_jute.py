"""Reads Jute, the encoding of the records in ZooKeeper's `zookeeper.jute`."""

from __future__ import annotations

import hashlib
import struct
from typing import Any

_READ_PERMISSION = 1
_NOTIFICATIONS = {1: "CREATED", 2: "DELETED", 3: "CHANGED", 4: "CHILD"}
CHILD_FIELDS = ("childMod", "childVersion", "childCount")
_STAT_FIELDS = ("created", "mod", "version", "childVersion", "owner", "length", "childCount", "childMod")


class Reader:
    def __init__(self, buffer: bytes, offset: int = 0) -> None:
        self._buffer = memoryview(buffer)
        self._offset = offset

    def flag(self) -> bool:
        return bool(self._unpack("!?")[0])

    def integer(self) -> int:
        return int(self._unpack("!i")[0])

    def long(self) -> int:
        return int(self._unpack("!q")[0])

    def buffer(self) -> memoryview:
        """A null one, whose length is -1, counts as empty."""
        length = max(self.integer(), 0)
        self._offset += length
        return self._buffer[self._offset - length : self._offset]

    def text(self) -> str:
        return str(self.buffer(), errors="replace")

    def texts(self, limit: int) -> tuple[int, list[str] | None]:
        """The length of a vector of strings, and the strings if there are at most `limit`."""
        count = max(self.integer(), 0)
        if count <= limit:
            return count, [self.text() for _ in range(count)]
        for _ in range(count):
            self.buffer()
        return count, None

    def acl_is_open(self) -> bool:
        """Whether an ACL lets everyone read. Nothing else is kept, since its ids may be hashes of passwords."""
        entries = [(self.integer(), self.text(), self.text()) for _ in range(self.integer())]
        return any(perms & _READ_PERMISSION and (scheme, who) == ("world", "anyone") for perms, scheme, who in entries)

    def stat(self) -> dict[str, int]:
        """By the names that facts have. The times and the ACL's version are left out."""
        return dict(zip(_STAT_FIELDS, self._unpack("!qq16xii4xqiiq")))

    def multi_header(self) -> int | None:
        """The next step's code, or None after the last step."""
        code, is_done, _ = self._unpack("!i?i")
        return None if is_done else int(code)

    def notification(self) -> tuple[str, str]:
        """Its type and its path."""
        kind, _state = self._unpack("!ii")
        return _NOTIFICATIONS.get(kind, "OTHER"), self.text()

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(layout, self._buffer, self._offset)
        self._offset += struct.calcsize(layout)
        return values


def digest(data: memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
