"""Sessions and their operations."""

from __future__ import annotations

import socket
import sys
from collections.abc import Callable
from types import MappingProxyType, TracebackType
from typing import Union

from . import _context, _sender, _values
from ._outbox import STARTED, Call, Counter

Errors = Union[type[BaseException], tuple[type[BaseException], ...]]
_EMPTY: object = MappingProxyType({})
# The rest of a line is for the result.
_MAX_ARGS_BYTES = _values.MAX_BYTES - 1024


class Session:
    """One client of the service under check, such as a connection. Threads and tasks may share it.

    By default it has a name that no other pod, process or run has. With `pipelined`, its operations take effect in the
    order in which they began, even where they overlap.
    """

    def __init__(self, name: str | None = None, *, node: str | None = None, pipelined: bool = False) -> None:
        sender = _sender.active()
        self._link = sender, sender.counter(sender.unique_name() if name is None else _sender.fitted(name))
        self._fields = b"" if node is None else b',"node":' + _values.quoted(_sender.fitted(node))
        self._fields += b',"pipelined":true' if pipelined else b""

    @property
    def name(self) -> str:
        """The `session` of its events. In a forked child it gains a suffix."""
        return self._linked()[1].name

    def emit(self, op: str, args: object = _EMPTY, result: object = _EMPTY, *, traceparent: str | None = None) -> None:
        """Reports something that takes no time, such as a notification."""
        if _sender.current.path:
            operation = Operation()
            operation._begin(self, op, lambda: args, _values.WHOLE, (), lambda: traceparent, takes_time=False)
            operation.ok(result)

    def operation(
        self,
        op: str,
        args: object = _EMPTY,
        *,
        fail: Errors = (),
        announce: bool = False,
        traceparent: str | None = None,
    ) -> Operation:
        """Begins an operation, and tells the sidecar of it. Call it before the request is sent.

        `fail` names the exceptions which mean that it had no effect. `announce` changes nothing, since every operation
        is announced.
        """
        operation = Operation()
        if _sender.current.path:
            operation._begin(self, op, lambda: args, _values.WHOLE, fail, lambda: traceparent)
        return operation

    def _linked(self) -> tuple[_sender.Sender, Counter]:
        link, sender = self._link, _sender.active()
        if link[0] is not sender:
            link = self._link = sender, sender.counter(_sender.fitted(f"{link[1].name}-{sender.tag}"))
        return link

    def __reduce__(self) -> tuple[type[Session], tuple[()], dict[str, bytes]]:
        """A copy may go to another process, so it gets a name and a count of its own."""
        return Session, (), {"_fields": self._fields}


class Operation:
    """An operation under way, from `Session.operation`. Only its first ending counts.

    A `with` block ends it as `ok`, or by the exception that leaves the block. If nothing ends it, it is `unknown`.
    """

    # It holds one item while the operation is open. Popping is atomic, so two threads cannot both end it.
    _open: list[_sender.Sender] | None = None

    def ok(self, result: object = _EMPTY) -> None:
        """It took effect."""
        if self._open:
            self._end(b"ok", self._encode(lambda: result, _values.WHOLE))

    def fail(self, result: object = _EMPTY) -> None:
        """It is known to have had no effect. A time-out or a broken connection is `unknown` instead."""
        if self._open:
            self._end(b"fail", self._encode(lambda: result, _values.WHOLE))

    def unknown(self) -> None:
        """It may take effect, now or later."""
        self._end(b"unknown", b"{}")

    def __enter__(self) -> Operation:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            self.ok()
        else:
            self._raised(kind)

    def __del__(self) -> None:
        if self._open:
            # The interpreter may be half torn down.
            try:
                self.unknown()
            except Exception:
                pass

    def _begin(
        self,
        session: Session,
        op: str,
        args: Callable[[], object],
        limits: _values.Limits,
        fail: Errors,
        traceparent: Callable[[], str | None] | None,
        *,
        takes_time: bool = True,
    ) -> None:
        sender, counter = session._linked()
        if _context.test is not None:
            _context.test.note_operation()
        self._fail = fail
        self._args_cost = 0
        name, fields = b'""', None
        try:
            name = _values.quoted(op) if type(op) is str else _values.encode(op, _values.CHEAP).json
            data, is_whole, self._args_cost = _values.encode(args(), limits, _MAX_ARGS_BYTES)
            fields = b',"args":%s%s%s' % (data, session._fields, _trace(traceparent))
            sender.uncaptured += not is_whole
        except Exception:
            pass  # Which keys it touches is not known, so it leaves a hole.
        self._call = Call(counter, name, next(sender.ids) if takes_time else None, fields)
        self._open = [sender]
        if takes_time:
            sender.push(self._call, STARTED)

    def _encode(self, result: Callable[[], object], limits: _values.Limits) -> bytes:
        if limits is _values.CHEAP and self._args_cost > _values.SCANT.room:
            limits = _values.SCANT
        try:
            data, is_whole, _ = _values.encode(result(), limits, _values.MAX_BYTES - len(self._call.head or b""))
        except Exception as error:
            return self._omit(type(error))
        if not is_whole:
            _sender.active().uncaptured += 1
        return data

    def _omit(self, kind: type) -> bytes:
        _sender.active().uncaptured += 1
        return _values.uncaptured(kind)

    def _raised(self, kind: type[BaseException], *, may_fail: bool = True) -> None:
        if self._open:
            outcome = b"fail" if may_fail and _had_no_effect(kind, self._fail) else b"unknown"
            self._end(outcome, b'{"error":%s}' % _values.quoted(kind.__name__))

    def _end(self, outcome: bytes, result: bytes) -> None:
        if not self._open:
            return
        try:
            sender = self._open.pop()
        except IndexError:
            return
        # One that began before a fork is the parent's to report.
        if sender is _sender.active():
            sender.push(self._call, outcome, result)


def _trace(traceparent: Callable[[], str | None] | None) -> bytes:
    """A bad trace context is not worth an event."""
    try:
        value = traceparent and traceparent()
        if isinstance(value, str) and value.isascii() and len(value) <= _sender.MAX_NAME_BYTES:
            return b',"traceparent":' + _values.quoted(value)
    except Exception:
        pass
    return b""


def _had_no_effect(kind: type[BaseException], fail: Errors) -> bool:
    """A broad class, such as OSError, does not take in time-outs, broken connections or cancellation."""
    doubtful: list[type] = [TimeoutError, socket.timeout, ConnectionError]
    for name in ("asyncio", "concurrent.futures"):
        module = sys.modules.get(name)
        doubtful += [getattr(module, error, TimeoutError) for error in ("TimeoutError", "CancelledError")]
    matches = [named for named in (fail if isinstance(fail, tuple) else (fail,)) if named in kind.__mro__]
    if issubclass(kind, tuple(doubtful)):
        return any(issubclass(named, tuple(doubtful)) for named in matches)
    return bool(matches) and issubclass(kind, Exception)
