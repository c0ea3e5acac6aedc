"""Reports an etcd client's calls, for the bundle beside this file.

It listens on the gRPC channel, so it also sees what locks, leases and raw stubs do. It sends nothing to etcd.
"""

from __future__ import annotations

import collections
import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import telltale_etcd_events as events

import telltale

__all__ = ["wrap", "wrap_channel"]

T = TypeVar("T")

# RESOURCE_EXHAUSTED is not here: etcd applies the write that fills its quota, and then says that it is full.
_REFUSALS = {
    "FAILED_PRECONDITION",
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "OUT_OF_RANGE",
    "PERMISSION_DENIED",
    "UNAUTHENTICATED",
}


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
    for name in {"kvstub", "leasestub"} & stubs.keys():
        stubs[name] = type(stubs[name])(channel)
    if watcher := stubs.get("watcher"):
        watcher._watch_stub = type(watcher._watch_stub)(channel)


class _Reporter:
    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self.session = telltale.Session()

    def begin(self, call: str, request: Any) -> Callable[[Any, BaseException | None], None]:
        """Gives the function that ends the operation, with a response or an error. Neither raises."""
        try:
            op, args = events.describe_request(call, request)
            operation = self.session.operation(op, args)
        except Exception:
            self.report_loss()
            return lambda response, error: None

        def end(response: Any, error: Any) -> None:
            with contextlib.suppress(Exception):
                if error is None:
                    operation.ok(events.describe_response(call, request, response, self.cluster))
                elif error.code().name in _REFUSALS:
                    operation.fail({"error": error.code().name})
            operation.unknown()

        return end

    def report_loss(self) -> None:
        """The client drops a value that has a cycle, and the sidecar sees a gap."""
        cycle: list[object] = []
        cycle.append(cycle)
        self.session.emit("etcd.lost", cycle)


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
        send, call = self._target.unary_unary(method, *args, **kwargs), method.rpartition("/")[2]
        return _Unary(send, call, self._reporter) if call in events.CALLS else send

    def stream_stream(self, method: str, *args: Any, **kwargs: Any) -> Any:
        send = self._target.stream_stream(method, *args, **kwargs)
        kind = {"Watch": _Watches, "LeaseKeepAlive": _Renewals}.get(method.rpartition("/")[2])
        if kind is None:
            return send

        def open_stream(request_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> _Responses:
            listener = kind(self._reporter)
            return _Responses(send(_requests(request_iterator, listener), *args, **kwargs), listener)

        return open_stream


class _Unary:
    def __init__(self, send: Any, call: str, reporter: _Reporter) -> None:
        self._send = send
        self._call = call
        self._reporter = reporter

    def __call__(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        return self.with_call(request, *args, **kwargs)[0]

    def with_call(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        end = self._reporter.begin(self._call, request)
        try:
            answer = self._send.with_call(request, *args, **kwargs)
        except BaseException as error:
            end(None, error)
            raise
        end(answer[0], None)
        return answer

    def future(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        # It counts as `unknown`, since the caller may change the request or the response before a callback runs.
        self._reporter.begin(self._call, request)(None, NotImplementedError())
        return self._send.future(request, *args, **kwargs)


class _Stream:
    """Listens to both directions of a stream. After a fault of its own it stops, as it may pair them wrongly."""

    def __init__(self, reporter: _Reporter) -> None:
        self.reporter = reporter
        self.is_broken = False
        self.waiting: collections.deque[Any] = collections.deque()

    def hear(self, handle: Callable[[Any], None], message: Any) -> None:
        if not self.is_broken:
            try:
                handle(message)
            except Exception:
                self.is_broken = True
                self.reporter.report_loss()

    def sent(self, request: Any) -> None:
        raise NotImplementedError

    def received(self, response: Any) -> None:
        raise NotImplementedError


class _Renewals(_Stream):
    def sent(self, request: Any) -> None:
        self.waiting.append(self.reporter.begin("LeaseKeepAlive", request))

    def received(self, response: Any) -> None:
        self.waiting.popleft()(response, None)


class _Watches(_Stream):
    def __init__(self, reporter: _Reporter) -> None:
        super().__init__(reporter)
        self.watches: dict[int, events.Watch] = {}

    def sent(self, request: Any) -> None:
        if request.HasField("create_request"):
            self.waiting.append(events.Watch(request.create_request))

    def received(self, response: Any) -> None:
        # etcd answers requests to create in the order in which they came.
        if response.created:
            new = self.waiting.popleft()
            if not response.canceled:
                new.begin(response)
                self.watches[response.watch_id] = new
        elif response.canceled or response.compact_revision:
            self.watches.pop(response.watch_id, None)
        elif watch := self.watches.get(response.watch_id):
            for result in watch.advance(response, self.reporter.cluster):
                self.reporter.session.emit("etcd.notify", watch.args, result)


def _requests(requests: Iterator[Any], stream: _Stream) -> Iterator[Any]:
    for request in requests:
        stream.hear(stream.sent, request)
        yield request


class _Responses(_StandIn):
    def __init__(self, responses: Any, stream: _Stream) -> None:
        super().__init__(responses)
        self._stream = stream

    def __iter__(self) -> _Responses:
        return self

    def __next__(self) -> Any:
        response = next(self._target)
        self._stream.hear(self._stream.received, response)
        return response
