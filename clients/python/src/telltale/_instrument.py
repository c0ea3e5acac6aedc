"""Turns the method calls of all of a class's objects into events."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Awaitable, Callable, Iterable
from types import CoroutineType, MethodType
from typing import Any

from . import _context, _sender
from ._follow import Closing
from ._session import Errors, Session
from ._wrap import REPORTS_ITSELF, Choice, Reporter, disguised, makes_generators, signature_of

# By `id`, since an object may have no hash, or be equal to another.
_sessions: dict[int, Session] = {}


def instrument(
    cls: type,
    *,
    methods: Iterable[str] | None = None,
    skip: Iterable[str] = (),
    fail: Errors = (),
    announce: bool = False,
    callbacks: bool = False,
    args: Callable[[str, dict[str, Any]], object] | None = None,
    result: Callable[[str, Any], object] | None = None,
    traceparent: Callable[[], str | None] | None = None,
) -> list[str]:
    """Changes `cls` so that each of its objects is a session, with the events that `wrap` would give it.

    A call made inside another reported call is left out. This gives the names of the methods that now report: none if
    there is no sidecar, or if the class cannot be changed.
    """
    if not _sender.is_enabled():
        return []
    choice, reporter = Choice(methods, skip), Reporter(fail, callbacks, args, result, traceparent)
    shared = Session()
    reported = []
    for name in dir(cls):
        try:
            function = inspect.getattr_static(cls, name)
            if _is_method(function) and choice.takes(name, function):
                setattr(cls, name, _reporting(name, function, reporter, shared))
            if hasattr(getattr(cls, name), REPORTS_ITSELF):
                reported.append(name)
        except Exception:
            continue
    constructor = inspect.getattr_static(cls, "__init__")
    if reported and inspect.isfunction(constructor) and not hasattr(constructor, REPORTS_ITSELF):
        cls.__init__ = _constructing(constructor)  # type: ignore[misc]
    return reported


def _is_method(member: object) -> bool:
    return inspect.isfunction(member) or type(member) is type(list.append)


def _reporting(name: str, function: Callable[..., Any], reporter: Reporter, shared: Session) -> Callable[..., Any]:
    signature = signature_of(MethodType(function, object()))
    yields = makes_generators(function)

    def call(target: object, /, *args: Any, **kwargs: Any) -> Any:
        if _context.is_in_call():
            _sender.active().passed_over += 1
            return function(target, *args, **kwargs)

        def outermost(*args: Any, **kwargs: Any) -> Any:
            with _context.in_call(True):
                value = function(target, *args, **kwargs)
            return _awaited_in_call(Closing(value)) if type(value) is CoroutineType else value

        return reporter.call(
            target, _session_of(target, shared), name, signature, outermost, args, kwargs, yields=yields
        )

    method = disguised(call, function)
    setattr(method, REPORTS_ITSELF, True)
    return method


def _constructing(constructor: Callable[..., Any]) -> Callable[..., Any]:
    """`wrap` is given a finished object, so it never sees the calls that made it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with _context.in_call(True):
            return constructor(*args, **kwargs)

    method = disguised(call, constructor)
    setattr(method, REPORTS_ITSELF, True)
    return method


async def _awaited_in_call(awaitable: Awaitable[Any]) -> Any:
    with _context.in_call(True):
        return await awaitable


def _session_of(target: object, shared: Session) -> Session:
    """Objects whose end cannot be noticed share a session, since their `id` may be used again."""
    session = _sessions.get(id(target))
    if session is not None:
        return session
    try:
        weakref.finalize(target, _sessions.pop, id(target), None)
    except TypeError:
        return shared
    return _sessions.setdefault(id(target), Session())
