"""Parses a request's bytes, so that one which kazoo has no method for is understood too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from telltale_zookeeper_jute import Reader, digest

Json = dict[str, Any]
T = TypeVar("T")

# The numbers of `ZooDefs.OpCode`.
CREATE, GET_CHILDREN_2, CHECK, MULTI, CREATE_TTL, MULTI_READ, ADD_WATCH, CLOSE = 1, 12, 13, 14, 21, 22, 106, -11
READS = {
    3: "exists",
    4: "getData",
    6: "getACL",
    8: "getChildren",
    9: "sync",
    GET_CHILDREN_2: "getChildren",
    17: "checkWatches",
    18: "removeWatches",
    103: "getEphemerals",
    104: "getAllChildrenNumber",
    ADD_WATCH: "addWatch",
}
STEPS = {
    CREATE: "create",
    2: "delete",
    5: "setData",
    7: "setACL",
    CHECK: "check",
    15: "create",
    19: "create",
    CREATE_TTL: "create",
}
RECURSIVE = 1
# The numbers of `WatcherType`. Any other may name any watch.
_WATCHER_TYPES = {1: ["children"], 2: ["data"], 4: ["persistent"], 5: ["recursive"]}
_ALL_MODES = ["data", "children", "persistent", "recursive"]
_MAX_READS = 128
_MAX_STEPS = 20_000


@dataclass
class Read:
    call: str
    path: str
    has_stat: bool
    sets_watch: bool = False
    # The kinds of watch that it adds, checks or removes.
    modes: list[str] | None = None

    def args(self) -> Json:
        modes = {"modes": self.modes} if self.modes else {}
        return {"call": self.call, "path": self.path, "watch": self.sets_watch, **modes}


@dataclass
class Step:
    code: int
    call: str
    path: str
    # The version that the node's data must have.
    version: int | None = None
    # It gives the node an ACL that does not let everyone read.
    restricts: bool = False
    value: str = ""
    length: int = 0
    is_plain: bool = True
    is_ephemeral: bool = False
    is_sequential: bool = False
    ttl: int | None = None


@dataclass
class Write:
    call: str
    steps: list[Step]

    def args(self) -> Json:
        restricts = [step.path for step in self.steps if step.restricts]
        return {
            "call": self.call,
            "path": None if self.call in ("multi", "close") else self.steps[0].path,
            "creates": [step.path for step in self.steps if step.call == "create"],
            "deletes": [step.path for step in self.steps if step.call == "delete"],
            **({"restricts": restricts} if restricts else {}),
        }


def parse_reads(code: int, body: Reader) -> list[Read] | None:
    """None for a multiRead that has too many steps, or one of an unknown kind."""
    return _multi(body, _MAX_READS, READS, _read) if code == MULTI_READ else [_read(code, body)]


def parse_write(code: int, body: Reader) -> Write | None:
    """None for a multi that has too many steps, or one of an unknown kind."""
    if code == CLOSE:
        return Write("close", [])
    if code != MULTI:
        return Write(STEPS[code], [_step(code, body)])
    steps = _multi(body, _MAX_STEPS, STEPS, _step)
    return None if steps is None else Write("multi", steps)


def _multi(body: Reader, limit: int, known: dict[int, str], parse: Callable[[int, Reader], T]) -> list[T] | None:
    steps: list[T] = []
    while (code := body.multi_header()) is not None:
        if code not in known or len(steps) == limit:
            return None
        steps.append(parse(code, body))
    return steps


def _read(code: int, body: Reader) -> Read:
    read = Read(READS[code], body.text(), has_stat=code == GET_CHILDREN_2)
    if read.call in ("exists", "getData", "getChildren"):
        read.sets_watch = body.flag()
    elif read.call == "addWatch":
        read.modes = ["recursive" if body.integer() == RECURSIVE else "persistent"]
    elif read.call in ("checkWatches", "removeWatches"):
        read.modes = _WATCHER_TYPES.get(body.integer(), _ALL_MODES)
    return read


def _step(code: int, body: Reader) -> Step:
    step = Step(code, STEPS[code], body.text())
    if step.call in ("create", "setData"):
        data = body.buffer()
        step.value, step.length = digest(data), len(data)
    if step.call in ("create", "setACL"):
        step.restricts = not body.acl_is_open()
    number = body.integer()
    if step.call == "create":
        # The numbers of `CreateMode`. The server itself deletes containers and nodes with a TTL, which come after 3.
        step.is_plain = number < 4
        step.is_ephemeral = number in (1, 3)
        step.is_sequential = number in (2, 3, 6)
        step.ttl = body.long() if code == CREATE_TTL else None
    # A setACL names the version of the ACL, and -1 is any version.
    elif step.call != "setACL" and number != -1:
        step.version = number
    return step
