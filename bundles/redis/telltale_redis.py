"""Makes a redis-py client send the events that bundle.yaml checks."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import redis
import telltale_redis_commands
import telltale_redis_scripts
from telltale_redis_calls import Call, Try, replies_of

import telltale

Client = TypeVar("Client")

_log = logging.getLogger("telltale")
# The methods that make one try.
_SEND = "_send_command_parse_response"
_SEND_PIPELINE = "_execute_pipeline"
_SEND_TRANSACTION = "_execute_transaction"


def wrap(client: Client, *, server: str) -> Client:
    """Makes a `redis.Redis` or `redis.asyncio.Redis` report its commands, and gives it back.

    `server` names the data set. Every pod must use the same name for it, whichever address the primary has.
    """
    if telltale.is_enabled():
        try:
            pipeline = type(client.pipeline())  # type: ignore[attr-defined]
            if not all(hasattr(pipeline, hook) for hook in (_SEND, _SEND_PIPELINE, _SEND_TRANSACTION)):
                raise TypeError("it is not a client for one primary, or its version is not supported")
            _adopt(client, server)
        except Exception as error:
            _log.warning("the commands of this %s will not be checked: %s", type(client).__name__, error)
    return client


def not_modelled() -> dict[str, int]:
    """How often this process has sent each command that is not checked. Such a write puts its keys in doubt."""
    return dict(telltale_redis_commands.not_modelled)


def _adopt(client: Any, server: str) -> None:
    """A subclass, unlike a stand-in, also sees the calls that locks, scripts and transactions make."""
    client.__class__ = _reporting(getattr(client, "_telltale_base", client.__class__), server)


@functools.lru_cache(maxsize=256)
def _reporting(base: Any, server: str) -> type:
    def within(name: str, context: Callable[..., Any]) -> Any:
        def call(self: Any, /, *args: Any, **options: Any) -> Any:
            with context(self, *args):
                return getattr(base, name)(self, *args, **options)

        async def call_async(self: Any, /, *args: Any, **options: Any) -> Any:
            with context(self, *args):
                return await getattr(base, name)(self, *args, **options)

        return call_async if inspect.iscoroutinefunction(getattr(base, name)) else call

    def one(client: Any, connection: Any, *args: Any) -> Try:
        return Try(client, connection, server, lambda: [args[1:]], "command")

    def many(kind: str, client: Any, connection: Any, *args: Any) -> Try:
        return Try(client, connection, server, lambda: [command for command, _ in args[0]], kind)

    def parse_response(self: Any, connection: Any, /, *args: Any, **options: Any) -> Any:
        return base.parse_response(self, replies_of(connection), *args, **options)

    def pipeline(self: Any, *args: Any, **options: Any) -> Any:
        made = base.pipeline(self, *args, **options)
        _adopt(made, server)
        return made

    def register_script(self: Any, *args: Any, **options: Any) -> Any:
        script = base.register_script(self, *args, **options)
        _learn(self, script)
        return script

    def evalsha(self: Any, *args: Any, **options: Any) -> Any:
        # A Script may be from before `wrap`, or from another client. It sends only its SHA-1, and is the caller.
        _learn(self, sys._getframe(1).f_locals.get("self"))
        return base.evalsha(self, *args, **options)

    members: dict[str, Any] = {it.__name__: it for it in (parse_response, pipeline, register_script, evalsha)}
    members[_SEND] = within(_SEND, one)
    is_pipeline = hasattr(base, _SEND_PIPELINE)
    if is_pipeline:
        members[_SEND_PIPELINE] = within(_SEND_PIPELINE, functools.partial(many, "pipeline"))
        members[_SEND_TRANSACTION] = within(_SEND_TRANSACTION, functools.partial(many, "transaction"))
    for name in ("execute", "immediate_execute_command") if is_pipeline else ("execute_command",):
        members[name] = within(name, lambda *_: Call())
    return type(base.__name__, (base,), {**members, "__module__": base.__module__, "_telltale_base": base})


def _learn(client: Any, script: object) -> None:
    if isinstance(script, (redis.commands.core.Script, redis.commands.core.AsyncScript)):
        with contextlib.suppress(Exception):
            if not telltale_redis_scripts.is_known(script.sha.encode()):
                telltale_redis_scripts.learn(bytes(client.get_encoder().encode(script.script)))
