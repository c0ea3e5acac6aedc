"""What a command does to a key, in the operations of bundle.yaml."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

Fields = dict[str, Any]
# Whether it took effect, and what it showed of the key. It is read from the reply as RESP2 has it, with strings as
# bytes. A reply of another shape raises an exception.
Reading = tuple[bool, Fields]

LONGEST_KEY = 256
_LONGEST_PREFIX = 200
_READS = frozenset(("get", "exists", "size", "members"))


class AnyKey(Exception):
    """The command may change any key of any server."""


@dataclass
class Step:
    op: str
    # A `flush` has none. Its `database` is a number or "all", unless it is the connection's own.
    key: bytes | None
    args: Fields = field(default_factory=dict)
    read: Callable[[Any], Reading] = lambda reply: (True, {})
    database: int | str | None = None
    # An error may come after some of its effect, as from a script.
    may_be_half_done: bool = False
    # To run it twice is not the same as to run it once.
    adds_up: bool = False

    @property
    def is_write(self) -> bool:
        return self.op not in _READS


def changes(keys: Iterable[bytes]) -> list[Step]:
    """Writes that are not modelled."""
    return [Step("change", key, may_be_half_done=True) for key in dict.fromkeys(keys)]


def flush(database: int | str | None = None, **args: Any) -> Step:
    return Step("flush", None, args, database=database, may_be_half_done="deletes" not in args)


def flush_prefix(prefix: bytes, database: int | str | None = None) -> Step:
    """The prefix ends before its first byte that is not ASCII, whose text depends on the bytes after it."""
    head = prefix[:_LONGEST_PREFIX]
    length = next((index for index, byte in enumerate(head) if byte > 127), len(head))
    return flush(database, prefix=key_text(head[:length]))


def key_text(key: bytes) -> str:
    """Different keys give different texts, and a prefix stays one."""
    text = key[:LONGEST_KEY].replace(b"\\", b"\\\\").decode(errors="backslashreplace")
    return text if len(key) <= LONGEST_KEY else f"{text}\\#{digest(key)}"


def digest(value: bytes) -> str:
    return hashlib.blake2b(value, digest_size=8).hexdigest()


def number(reply: Any) -> int:
    if type(reply) is not int:
        raise TypeError("the reply is not a number")
    return reply


def listed(reply: Any) -> list[Any]:
    if not isinstance(reply, list):
        raise TypeError("the reply is not a list")
    return reply


def is_done(reply: Any) -> bool:
    return {None: False, 0: False, 1: True, b"OK": True}[reply]
