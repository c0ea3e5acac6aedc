"""Sends the events that bundle.yaml checks. A block that raises is `unknown`, unless `fail` names the exception."""

from __future__ import annotations

import contextlib
import hashlib
import json
import uuid
from collections.abc import Iterator
from typing import Union

import telltale

Errors = Union[type[BaseException], tuple[type[BaseException], ...]]
Key = Union[str, bytes, int, uuid.UUID, tuple["Key", ...], None]

_session = telltale.Session()


class Request:
    """A request with an idempotency key, from `request`."""

    def __init__(self, operation: telltale.Operation) -> None:
        self._operation = operation

    def answered(self, response: object) -> None:
        """Takes the part of the response that a retry must repeat, as bytes or JSON's types. Only a digest is sent."""
        if not telltale.is_enabled():
            return
        try:
            data = response if isinstance(response, bytes) else json.dumps(response, sort_keys=True).encode()
            self._operation.ok({"response": hashlib.blake2b(data, digest_size=8).hexdigest()})
        except Exception:
            self._operation.ok()  # With no response it is a checker error, which is seen.


class Audit:
    """A reading of a total, from `audit`."""

    def __init__(self, operation: telltale.Operation) -> None:
        self._operation = operation

    def found(self, total: int) -> None:
        """Takes the sum over one consistent snapshot."""
        self._operation.ok(_whole("total", total))


@contextlib.contextmanager
def request(name: str, key: Key) -> Iterator[Request]:
    """Surrounds the making or the serving of a request. It is checked only if the block calls `answered`."""
    operation = _begin("request", name, key)
    try:
        yield Request(operation)
    finally:
        operation.unknown()


def effect(name: str, key: Key, *, fail: Errors = ()) -> telltale.Operation:
    """Surrounds something that must not happen twice for `key`, up to its commit."""
    return _begin("effect", name, key, fail)


def adjust(name: str, amount: int, *, fail: Errors = ()) -> telltale.Operation:
    """Surrounds a change of the total, up to its commit. A withdrawal is negative."""
    return _session.operation("adjust", {"name": name, **_whole("amount", amount)}, fail=fail)


@contextlib.contextmanager
def audit(name: str) -> Iterator[Audit]:
    """Surrounds a reading of the total, from before its snapshot is taken. The block calls `found`."""
    operation = _session.operation("audit", {"name": name})
    try:
        yield Audit(operation)
    finally:
        operation.unknown()


def beat(name: str, *, within: float) -> None:
    """Says that this process's loop `name` is running, and will say so again within that many seconds."""
    args: dict[str, object] = {"name": name}
    with contextlib.suppress(Exception):
        args["within"] = round(float(within) * 1000)
    _session.emit("beat", args)


def stop(name: str) -> None:
    """Says that the loop has ended on purpose."""
    _session.emit("stop", {"name": name})


def _begin(op: str, name: str, key: Key, fail: Errors = ()) -> telltale.Operation:
    """Requests with no key, or with one that the client cannot tell from others, would all look like one."""
    if _is_plain(key) and (key or key == 0):
        return _session.operation(op, {"name": name, "key": key}, fail=fail)
    return telltale.Operation()


def _is_plain(key: object) -> bool:
    if isinstance(key, tuple):
        return all(_is_plain(part) for part in key)
    return isinstance(key, (str, bytes, int, uuid.UUID))


def _whole(field: str, number: object) -> dict[str, int]:
    """Rounding would look like a leak. A fraction is left out, which is a checker error and no violation."""
    with contextlib.suppress(Exception):
        whole = int(number)  # type: ignore[call-overload]
        if whole == number and abs(whole) < 1 << 63:
            return {field: whole}
    return {}
