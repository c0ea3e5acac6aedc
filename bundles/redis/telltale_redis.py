"""Makes a redis-py client send the events that bundle.yaml checks.

It hooks in below the client's retries, so that each try is an operation: one that timed out may still take effect.
"""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import redis
import telltale_redis_commands as commands
from redis.exceptions import NoScriptError, OutOfMemoryError, ReadOnlyError

import telltale

Client = TypeVar("Client")
Command = Sequence[Any]

_log = logging.getLogger("telltale")
_SEND = "_send_command_parse_response"
_SEND_MANY = ("_execute_transaction", "_execute_pipeline")
_GIVE_VALUES = frozenset(("GET", "MGET", "GETSET", "GETDEL", "GETEX"))
# After one of these, a connection's commands go to another database, or their replies are not theirs.
_LEAD_ASTRAY = frozenset(("SELECT", "MULTI", "RESET"))
_session = telltale.Session()


def wrap(client: Client, *, server: str) -> Client:
    """Makes a `redis.Redis` or `redis.asyncio.Redis` report its commands, and gives it back.

    `server` names the data set. Every pod must use the same name for it, whichever address the primary has.
    """
    if telltale.is_enabled():
        try:
            pipeline = type(client.pipeline())  # type: ignore[attr-defined]
            if not all(hasattr(pipeline, hook) for hook in (_SEND, *_SEND_MANY)):
                raise TypeError("it is not a client for one primary, or its version is not supported")
            _adopt(client, server)
        except Exception as error:
            _log.warning("the commands of this %s will not be checked: %s", type(client).__name__, error)
    return client


def _adopt(client: Any, server: str) -> None:
    """A subclass, unlike a stand-in, also sees the calls that locks, scripts and transactions make."""
    client.__class__ = _reporting(getattr(client, "_telltale_base", client.__class__), server)


@functools.lru_cache(maxsize=256)
def _reporting(base: Any, server: str) -> type:
    def hook(name: str, batch: Callable[[tuple[Any, ...]], list[Command]]) -> Any:
        def call(self: Any, connection: Any, /, *args: Any, **options: Any) -> Any:
            with _Try(self, connection, server, lambda: batch(args), is_batch=name != _SEND) as attempt:
                return attempt.answered(getattr(base, name)(self, connection, *args, **options))

        async def call_async(self: Any, connection: Any, /, *args: Any, **options: Any) -> Any:
            with _Try(self, connection, server, lambda: batch(args), is_batch=name != _SEND) as attempt:
                return attempt.answered(await getattr(base, name)(self, connection, *args, **options))

        return call_async if inspect.iscoroutinefunction(getattr(base, name)) else call

    def pipeline(self: Any, *args: Any, **options: Any) -> Any:
        made = base.pipeline(self, *args, **options)
        _adopt(made, server)
        return made

    members = {"__module__": base.__module__, "_telltale_base": base, "pipeline": pipeline}
    members[_SEND] = hook(_SEND, lambda args: [args[1:]])
    for name in _SEND_MANY:
        if hasattr(base, name):
            members[name] = hook(name, lambda args: [command for command, _ in args[0]])
    return type(base.__name__, (base,), members)


class _Try:
    """One sending of a command, or of a pipeline's commands."""

    def __init__(
        self, client: Any, connection: Any, server: str, batch: Callable[[], list[Command]], *, is_batch: bool
    ) -> None:
        self._is_batch = is_batch
        self._open: list[tuple[int, commands.Step, telltale.Operation]] = []
        self._flush: _Flush | None = None
        try:
            self._begin(client, connection, server, batch())
        except redis.DataError:
            pass  # The client will refuse it too.
        except Exception:
            self._flush = _Flush()

    def _begin(self, client: Any, connection: Any, server: str, batch: list[Command]) -> None:
        pool = client.connection_pool
        self._encoder = pool.get_encoder()
        # A replica, or a cache in the client, may lag.
        is_current = getattr(pool, "is_master", True) and getattr(pool, "cache", None) is None
        parsed = [self._parse(command) for command in batch]
        if any(name in _LEAD_ASTRAY for name, _ in parsed):
            connection._telltale_is_astray = True
        is_astray = getattr(connection, "_telltale_is_astray", False)
        steps = []
        for index, (name, words) in enumerate(parsed):
            is_converted = name in _GIVE_VALUES and name in client.response_callbacks
            is_plain = is_current and not is_astray and not is_converted
            steps += [(index, step) for step in commands.steps(name, words, is_plain=is_plain)]
        if is_astray and steps:
            raise commands.AnyKey
        space = f"{server}/{int(pool.connection_kwargs.get('db') or 0)}"
        for index, step in steps:
            args = {"space": space, "key": commands.key_text(step.key), **step.args}
            self._open.append((index, step, _session.operation(step.op, args)))

    def _parse(self, command: Command) -> tuple[str, list[bytes]]:
        first, *rest = (bytes(self._encoder.encode(word)) for word in command)
        name, *subcommand = first.split()
        return name.decode().upper(), subcommand + rest

    def answered(self, reply: Any) -> Any:
        for index, step, operation in self._open:
            try:
                own = reply[index] if self._is_batch else reply
                if isinstance(own, Exception):
                    _end_by_error(step, operation, own)
                else:
                    took_effect, result = step.read(self._as_sent(own))
                    (operation.ok if took_effect else operation.fail)(result)
            except Exception:
                operation.unknown()
        return reply

    def _as_sent(self, reply: Any) -> Any:
        if isinstance(reply, list):
            return [self._as_sent(item) for item in reply]
        # Any other way of handling errors may have lost bytes.
        if isinstance(reply, str) and self._encoder.encoding_errors in ("strict", "surrogateescape"):
            return self._encoder.encode(reply)
        return reply

    def __enter__(self) -> _Try:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._flush:
            self._flush.end(is_over=error is None or isinstance(error, NoScriptError) or _was_not_run(error))
        if error is not None:
            for _, step, operation in self._open:
                # A batch's error may be that of just one of its commands.
                if self._is_batch and not _was_not_run(error):
                    operation.unknown()
                else:
                    _end_by_error(step, operation, error)


def _end_by_error(step: commands.Step, operation: telltale.Operation, error: BaseException) -> None:
    """Other errors may come from a proxy that timed out, or from a script that was half done."""
    is_refusal = isinstance(error, (ReadOnlyError, OutOfMemoryError)) or (
        isinstance(error, redis.ResponseError) and "WRONGTYPE" in str(error)
    )
    if _was_not_run(error) or isinstance(error, NoScriptError) or is_refusal and step.op != "change":
        operation.fail({"error": type(error).__name__})
    else:
        operation.unknown()


def _was_not_run(error: BaseException) -> bool:
    if isinstance(error, (redis.ConnectionError, redis.TimeoutError)):
        # redis-py has no class for a failure to connect.
        return " connecting to " in str(error)
    return isinstance(error, redis.WatchError)


class _Flush:
    """A command that may change any key. No rule can reach every key, so it is made a gap."""

    def __init__(self) -> None:
        # A gap dates from its session's previous event, so it is short only in a new session.
        session = telltale.Session()
        self._operation = session.operation("flush")
        cycle: list[object] = []
        cycle.append(cycle)
        session.emit("flush", cycle)
        # Verdicts wait until this ends, and then it is a second gap.
        self._lost = session.operation("flush", cycle)

    def end(self, *, is_over: bool) -> None:
        self._lost.unknown()
        (self._operation.ok if is_over else self._operation.unknown)()
