"""Turns calls of the functions that a method was given into events."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from . import _context, _sender, _values
from ._proxy import proxy
from ._session import Operation, Session

# Not all that is callable: a class, or an object with `__call__`, is as likely to be data.
_KINDS = (types.FunctionType, types.MethodType, types.BuiltinFunctionType, functools.partial)


def masked(arguments: dict[str, Any]) -> dict[str, Any]:
    """An event does not depend on which kind of function it was."""
    return {name: "<callback>" if type(value) in _KINDS else value for name, value in arguments.items()}


def reporting(
    session: Session,
    method: str,
    signature: inspect.Signature | None,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    arguments: Callable[[], object],
    limits: _values.Limits,
    shape: Callable[[str, Any], object] | None,
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The same arguments, with a stand-in for each function. A stand-in equals its function, so it can be removed."""
    if not any(type(value) in _KINDS for value in (*args, *kwargs.values())):
        return args, kwargs
    registered: list[object] = []
    # If this fails, so does each event, which leaves a hole.
    with contextlib.suppress(Exception):
        registered.append(_values.snapshot(arguments(), limits))
    test = _context.test

    def stand_in(parameter: str, function: Any) -> Any:
        op = f"{method}.{parameter}"

        def call(*args: Any, **kwargs: Any) -> Any:
            # A test's trace must not hold the answer to another test's request.
            if _context.test is test:
                given = {"args": args, **kwargs} if kwargs else args[0] if len(args) == 1 else args
                operation = Operation()
                operation._begin(session, op, lambda: registered[0], _values.WHOLE, (), None, takes_time=False)
                if shape:
                    operation._end(b"ok", operation._encode(lambda: shape(op, given), _values.WHOLE))
                else:
                    operation._end(b"ok", operation._encode(lambda: given, _values.CHEAP))
            else:
                _sender.active().passed_over += 1
            with _context.in_call(False):
                return function(*args, **kwargs)

        if type(function) not in _KINDS:
            return function
        return proxy(function, lambda name, member: call if name == "__call__" else member)

    parameters = signature.parameters.values() if signature else ()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return (
        tuple(stand_in(names[index] if index < len(names) else "args", value) for index, value in enumerate(args)),
        {name: stand_in(name, value) for name, value in kwargs.items()},
    )
