"""Reports a kazoo client's requests, replies, notifications and callbacks, for the bundle beside this file.

It listens on kazoo's connection thread, so events have the order of the wire, and it also sees what recipes and
`*_async` calls do. It sends nothing to ZooKeeper.
"""

from __future__ import annotations

import contextvars
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from telltale_zookeeper_listener import Listener

import telltale

__all__ = ["wrap"]

T = TypeVar("T")

# Clients may share a handler, so each connection's thread or greenlet says whose callbacks it dispatches.
_reading: contextvars.ContextVar[Listener | None] = contextvars.ContextVar("telltale_zookeeper", default=None)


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
    listener, wire, handler = Listener(client, ensemble), client._connection, client.handler

    def header_read(reply: tuple[Any, bytes, int]) -> None:
        _reading.set(listener)
        listener.header_read(reply[0])

    hooks: list[tuple[Any, str, Callable[..., Any], Callable[..., None]]] = [
        (wire, "_submit", _before, listener.sending),
        (wire, "_invoke", _after, listener.invoked),
        (wire, "_read_header", _after, header_read),
        (wire, "_read_response", _before, listener.answered),
        (wire, "_read_watch_event", _before, listener.notified),
        (client, "_session_callback", _before, listener.state_changing),
    ]
    # All are found before any is replaced: to hear replies and not notifications would be to accuse wrongly.
    methods = [getattr(owner, name) for owner, name, _, _ in hooks]
    if not hasattr(handler, "_telltale"):
        handler.dispatch_callback = functools.partial(_dispatch, handler.dispatch_callback)
        handler._telltale = True
    for (owner, name, when, hook), method in zip(hooks, methods):
        setattr(owner, name, functools.partial(when, listener, hook, method))
    client._telltale = listener
    # Nothing counts until now, since a running client may have been between two of the hooks.
    listener.is_attached = True


def _before(listener: Listener, hook: Callable[..., None], method: Any, /, *args: Any, **kwargs: Any) -> Any:
    listener.hear(hook, *args, **kwargs)
    return method(*args, **kwargs)


def _after(listener: Listener, hook: Callable[..., None], method: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = method(*args, **kwargs)
    listener.hear(hook, result)
    return result


def _dispatch(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    listener = _reading.get()
    return _before(listener, listener.dispatching, method, *args, **kwargs) if listener else method(*args, **kwargs)
