"""Reports an etcd client's calls, for the bundle beside this file.

It listens on the gRPC channel, so it also sees what locks, leases and raw stubs do. It sends nothing to etcd.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Iterator
from typing import Any, Optional, TypeVar, cast

import telltale_etcd_events as events
from telltale_etcd_facts import Json
from telltale_etcd_watch import Watches

import telltale

__all__ = ["wrap", "wrap_channel"]

T = TypeVar("T")
# Ends an operation, with a response or an error.
_End = Callable[[Any, Optional[BaseException]], None]


def wrap(client: T, *, cluster: str = "") -> T:
    """Makes a `pyetcd` or `etcd3` client report from now on, and gives it back.

    `cluster` tells apart clusters that have the same ID.
    """
    if telltale.is_enabled():
        try:
            _attach(client, cluster)
        except Exception:
            logging.getLogger("telltale").warning("cannot report the calls of this etcd client", exc_info=True)
    return client


def wrap_channel(channel: T, *, cluster: str = "") -> T:
    """Gives a stand-in for a blocking gRPC channel, from which to make etcd's stubs."""
    if not telltale.is_enabled() or isinstance(channel, _Channel):
        return channel
    return cast(T, _Channel(channel, _Reporter(cluster)))


def _attach(client: Any, cluster: str) -> None:
    is_multi = hasattr(client, "endpoints")
    owners = list(client.endpoints.values()) if is_multi else [client]
    if any(isinstance(owner.channel, _Channel) for owner in owners):
        return
    reporter = _Reporter(cluster)
    for owner in owners:
        owner.channel = _Channel(owner.channel, reporter)
    # Stubs that exist already have the bare channel.
    channel, stubs = (client.endpoint_in_use.channel, client._stubs) if is_multi else (client.channel, vars(client))
    for name in {"kvstub", "leasestub", "maintenancestub", "clusterstub"} & stubs.keys():
        stubs[name] = type(stubs[name])(channel)
    if watcher := stubs.get("watcher"):
        watcher._watch_stub = type(watcher._watch_stub)(channel)


class _Reporter:
    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self.watch_numbers: Iterator[int] = itertools.count(1)
        self._session = telltale.Session()
        # An error has no header, so it is taken to come from the cluster that last answered.
        self._last_answered: Json = {}

    def begin(self, method: str, request: Any) -> _End:
        """Neither this nor the function that it gives raises."""
        try:
            if call := events.modelled_call(method):
                return self._begin_operation(call, request)
            if kind := events.harmless_kind(method):
                self.skip(kind)
                return lambda response, error: None
        except Exception:
            pass
        # It may change any key, until it ends.
        self.report_loss()
        return lambda response, error: self.report_loss()

    def emit(self, op: str, args: Json, result: Json) -> None:
        self._session.emit(op, args, result)

    def skip(self, what: str) -> None:
        """Counts something that is left out and can explain no failure."""
        self._session.emit("etcd.skipped", {"what": what})

    def report_loss(self) -> None:
        """The client drops a value that has a cycle, and the sidecar sees a gap."""
        cycle: list[object] = []
        cycle.append(cycle)
        self._session.emit("etcd.lost", cycle)

    def _begin_operation(self, call: str, request: Any) -> _End:
        operation = self._session.operation(*events.describe_request(call, request))

        def end(response: Any, error: BaseException | None) -> None:
            with contextlib.suppress(Exception):
                if call in events.RECIPES:
                    self.skip("outcomes of etcd's own locks and elections")
                elif error is None:
                    result = events.describe_response(call, request, response, self.cluster)
                    self._last_answered = {"cluster": result["cluster"]}
                    operation.ok(result)
                    if "partial" in result:
                        self.skip("etcd replies with too many keys")
                elif refusal := events.describe_refusal(error):
                    operation.fail({**refusal, **self._last_answered})
            operation.unknown()

        return end


class _StandIn:
    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_target"), name)


class _Channel(_StandIn):
    def __init__(self, channel: Any, reporter: _Reporter) -> None:
        super().__init__(channel)
        self._reporter = reporter

    def __enter__(self) -> _Channel:
        self._target.__enter__()
        return self

    def __exit__(self, *error: object) -> Any:
        return self._target.__exit__(*error)

    def unary_unary(self, method: str, *args: Any, **kwargs: Any) -> Any:
        send = self._target.unary_unary(method, *args, **kwargs)
        return _Unary(send, functools.partial(self._reporter.begin, method))

    def unary_stream(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._unfollowed(method, self._target.unary_stream(method, *args, **kwargs))

    def stream_stream(self, method: str, *args: Any, **kwargs: Any) -> Any:
        send, call = self._target.stream_stream(method, *args, **kwargs), events.modelled_call(method)
        if call is None:
            return self._unfollowed(method, send)

        def open_stream(request_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> _Responses:
            listener = Watches(self._reporter) if call == "Watch" else _Renewals(method, self._reporter)
            stream = _Stream(listener, self._reporter)
            return _Responses(send(_requests(request_iterator, stream), *args, **kwargs), stream)

        return open_stream

    def _unfollowed(self, method: str, send: Any) -> Any:
        """Only the start of such a stream is reported."""

        def open_stream(*args: Any, **kwargs: Any) -> Any:
            self._reporter.begin(method, None)
            return send(*args, **kwargs)

        return open_stream


class _Unary:
    def __init__(self, send: Any, begin: Callable[[Any], _End]) -> None:
        self._send = send
        self._begin = begin

    def __call__(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        return self.with_call(request, *args, **kwargs)[0]

    def with_call(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        end = self._begin(request)
        try:
            answer = self._send.with_call(request, *args, **kwargs)
        except BaseException as error:
            end(None, error)
            raise
        end(answer[0], None)
        return answer

    def future(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        # It counts as `unknown`, since the caller may change the request or the response before a callback runs.
        self._begin(request)(None, NotImplementedError())
        return self._send.future(request, *args, **kwargs)


class _Renewals:
    def __init__(self, method: str, reporter: _Reporter) -> None:
        self._begin = functools.partial(reporter.begin, method)
        self._waiting: collections.deque[_End] = collections.deque()

    def sent(self, request: Any) -> None:
        self._waiting.append(self._begin(request))

    def received(self, response: Any) -> None:
        self._waiting.popleft()(response, None)

    def ended(self) -> None:
        """Those that still wait end as `unknown` when they are dropped."""


class _Stream:
    """Listens to both directions of a stream. After a fault of its own it stops, as it may pair them wrongly."""

    def __init__(self, listener: Watches | _Renewals, reporter: _Reporter) -> None:
        self.listener = listener
        self._reporter = reporter
        self._is_over = False

    def hear(self, handle: Callable[..., None], *message: Any) -> None:
        if not self._is_over:
            try:
                handle(*message)
            except Exception:
                self._is_over = True
                self._reporter.report_loss()

    def end(self) -> None:
        self.hear(self.listener.ended)


def _requests(requests: Iterator[Any], stream: _Stream) -> Iterator[Any]:
    for request in requests:
        stream.hear(stream.listener.sent, request)
        yield request


class _Responses(_StandIn):
    def __init__(self, responses: Any, stream: _Stream) -> None:
        super().__init__(responses)
        self._stream = stream

    def __iter__(self) -> _Responses:
        return self

    def __next__(self) -> Any:
        try:
            response = next(self._target)
        except Exception:
            self._stream.end()
            raise
        self._stream.hear(self._stream.listener.received, response)
        return response

    next = __next__

    def cancel(self) -> Any:
        was_cancelled = self._target.cancel()
        if was_cancelled:
            self._stream.end()
        return was_cancelled

    def __del__(self) -> None:
        # gRPC cancels a stream that is dropped. The interpreter may be half torn down.
        try:
            self._stream.end()
        except Exception:
            pass
