"""Makes a nats-py JetStream context send the events that bundle.yaml checks."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
import functools
import hashlib
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nats.aio.msg import Msg
from nats.js.api import PubAck

import telltale

Context = TypeVar("Context")

_log = logging.getLogger("telltale")
_HOOKS = ("_api_request", "_jsm", "subscribe_bind", "pull_subscribe_bind")
_MOST_SKIPPED = 64
_MOST_CONSUMERS = 1024
# Well above the time for which the bundle remembers a publish.
_SHORTEST_MAX_AGE_NS = 3600 * 10**9
_CLOCK_SLACK = datetime.timedelta(seconds=1)
# After one of these, what is known of a stream's messages no longer holds.
_SWEEPING = ("STREAM.DELETE.", "STREAM.PURGE.", "STREAM.RESTORE.", "STREAM.UPDATE.")
_session = telltale.Session()


def wrap(js: Context, *, cluster: str = "") -> Context:
    """Makes a `JetStreamContext` or `JetStreamManager` report, and gives it back. Call it before subscribing.

    `cluster` tells apart streams of one name in different clusters, accounts or domains.
    """
    if telltale.is_enabled():
        try:
            if not all(hasattr(type(js), hook) for hook in (_HOOKS if hasattr(js, "publish") else _HOOKS[:1])):
                raise TypeError("it is not a JetStream context, or its version is not supported")
            _adopt(js, cluster)
        except Exception as error:
            _log.warning("the messages of this %s will not be checked: %s", type(js).__name__, error)
    return js


def _adopt(js: Any, cluster: str) -> None:
    """A subclass, unlike a stand-in, also sees the calls that the context makes to itself."""
    js.__class__ = _reporting(getattr(js, "_telltale_base", js.__class__), cluster)


@functools.cache
def _reporting(base: Any, cluster: str) -> type:
    known = _configurations(cluster)

    async def api_request(self: Any, req_subject: str, *args: Any, **options: Any) -> Any:
        request = req_subject[len(self._prefix) + 1 :]
        if request.startswith("STREAM.MSG.DELETE."):
            _report_deletion(cluster, request, *args)
        if request.startswith(("STREAM.UPDATE.", "STREAM.DELETE.")):
            known.keeps_all.discard(request.split(".")[2])
        with _gap(known) if request.startswith(_SWEEPING) else contextlib.nullcontext():
            response = await base._api_request(self, req_subject, *args, **options)
        with contextlib.suppress(Exception):
            known.learn(request, response)
        return response

    def manager(self: Any) -> Any:
        return wrap(base._jsm.fget(self), cluster=cluster)

    async def publish(self: Any, *args: Any, **options: Any) -> Any:
        sweeps = known.sweeps
        with _begin_publish(cluster, args, options) as operation:
            ack = await base.publish(self, *args, **options)
            _end_publish(operation, ack if known.sweeps == sweeps else None)
            return ack

    async def publish_async(self: Any, *args: Any, **options: Any) -> Any:
        def settle(future: asyncio.Future[PubAck]) -> None:
            # `exception()` would silence asyncio's warning that the application never looked at it.
            has_ack = not future.cancelled() and getattr(future, "_exception", None) is None
            _end_publish(operation, future.result() if has_ack and known.sweeps == sweeps else None)

        sweeps = known.sweeps
        operation = _begin_publish(cluster, args, options)
        future = await base.publish_async(self, *args, **options)
        future.add_done_callback(settle)
        return future

    async def subscribe_bind(self: Any, *args: Any, **options: Any) -> Any:
        return _listen(await base.subscribe_bind(self, *args, **options), cluster)

    async def pull_subscribe_bind(self: Any, *args: Any, **options: Any) -> Any:
        return _listen(await base.pull_subscribe_bind(self, *args, **options), cluster)

    hooks = {
        "_api_request": api_request,
        "_jsm": property(manager),
        **{hook.__name__: hook for hook in (publish, publish_async, subscribe_bind, pull_subscribe_bind)},
    }
    members = {name: hook for name, hook in hooks.items() if hasattr(base, name)}
    return type(base.__name__, (base,), {**members, "__module__": base.__module__, "_telltale_base": base})


def _digest(payload: bytes) -> str:
    return hashlib.blake2b(payload, digest_size=8).hexdigest()


def _stored(about: Msg.Metadata) -> datetime.datetime:
    """Older versions of nats-py give a local time with no zone."""
    return about.timestamp.astimezone(datetime.timezone.utc)


def _begin_publish(cluster: str, args: tuple[Any, ...], options: dict[str, Any]) -> telltale.Operation:
    try:
        named = {**dict(zip(("subject", "payload", "timeout", "stream", "headers"), args)), **options}
        headers = {name.strip(): value for name, value in (named.get("headers") or {}).items()}
        fields = {"cluster": cluster, "subject": named["subject"]}
        # A counter stores its sum, and not what was published.
        if "Nats-Incr" not in headers:
            fields["digest"] = _digest(named.get("payload", b""))
        if message_id := str(headers.get("Nats-Msg-Id", "")).strip():
            fields["id"] = message_id
        return _session.operation("publish", fields)
    except Exception:
        return telltale.Operation()  # No checker needs to see every publish.


def _end_publish(operation: telltale.Operation, ack: PubAck | None) -> None:
    """Even an error from the server may come after the message was stored, so there is no `fail`."""
    if isinstance(ack, PubAck) and ack.seq:
        operation.ok({"stream": ack.stream, "seq": ack.seq, "duplicate": bool(ack.duplicate)})
    else:
        operation.unknown()


def _report_deletion(cluster: str, request: str, body: bytes = b"", *_: object) -> None:
    """Before it is asked for, since a consumer may pass over the message before the answer comes."""
    with contextlib.suppress(Exception):
        _session.emit("delete", {"cluster": cluster, "stream": request.split(".")[3], "seq": json.loads(body)["seq"]})


@contextlib.contextmanager
def _gap(known: _Configurations) -> Iterator[None]:
    """No rule can reach every key, so this loses an event before and after. Verdicts wait in between."""
    # A gap dates from its session's previous event, so it is short only in a new session.
    session = telltale.Session()
    cycle: list[object] = []
    cycle.append(cycle)
    session.emit("reconfigure")
    session.emit("reconfigure", cycle)
    with session.operation("reconfigure", cycle):
        try:
            yield
        finally:
            known.sweeps += 1


@dataclass
class _Configurations:
    """What the server's answers to the application have told. The wrapper asks nothing of its own."""

    # A publish that was in flight across one may have been swept away, so its acknowledgement tells nothing.
    sweeps: int = 0
    keeps_all: set[str] = field(default_factory=set)
    # By stream and consumer. None is for one that leaves out messages which its filters match.
    filters: dict[tuple[str, str], list[str] | None] = field(default_factory=dict)

    def learn(self, request: str, response: dict[str, Any]) -> None:
        config = response["config"]
        if request.startswith("STREAM."):
            (self.keeps_all.add if _keeps_all(config) else self.keeps_all.discard)(config["name"])
        elif request.startswith("CONSUMER."):
            consumer = response["stream_name"], response["name"]
            self.filters.pop(consumer, None)
            filters = config.get("filter_subjects") or [config.get("filter_subject") or ">"]
            self.filters[consumer] = None if config.get("deliver_policy") == "last_per_subject" else filters
            if len(self.filters) > _MOST_CONSUMERS:
                del self.filters[next(iter(self.filters))]


@functools.cache
def _configurations(cluster: str) -> _Configurations:
    return _Configurations()


def _keeps_all(config: dict[str, Any]) -> bool:
    """Whether a recent message can leave the stream only if it is deleted."""
    is_capped = any(config.get(limit, -1) > 0 for limit in ("max_msgs", "max_bytes"))
    return (
        config["retention"] == "limits"
        and not 0 < config.get("max_age", 0) < _SHORTEST_MAX_AGE_NS
        and not (is_capped and config.get("discard") != "new")
        and config.get("max_msgs_per_subject", -1) <= 0
        and not any(config.get(option) for option in ("allow_rollup_hdrs", "allow_msg_ttl", "subject_transform"))
    )


def _listen(subscription: Any, cluster: str) -> Any:
    """Every way of reading goes through one queue, where messages are in their order of arrival."""

    def put(message: Msg) -> None:
        enqueue(message)
        try:
            deliveries.report(message, connection.stats["reconnects"])
        except Exception:
            deliveries.forget()

    try:
        inner = subscription._sub
        connection, queue = inner._conn, inner._pending_queue
        deliveries = _Deliveries(cluster, is_ordered=bool(inner._jsi and inner._jsi._ordered))
        enqueue, queue.put_nowait = queue.put_nowait, put
    except Exception as error:
        _log.warning("this subscription's messages will not be checked: %s", error)
    return subscription


class _Deliveries:
    """Reports a subscription's messages, and says which are known to be next in line.

    That is known only within a run: deliveries with consecutive consumer sequence numbers, on one connection and with
    one filter. Around it, messages may have gone to other workers or been lost on the way, and a server that crashed
    may have gone back. An ordered consumer mends all that itself, so it has one run.
    """

    def __init__(self, cluster: str, *, is_ordered: bool) -> None:
        self._cluster = cluster
        self._is_ordered = is_ordered
        self._began = datetime.datetime.now(datetime.timezone.utc)
        self.forget()

    def forget(self) -> None:
        self._next: tuple[object, int] | None = None
        self._pending = 0
        # The run's first and highest messages, of those that were surely new to the consumer.
        self._span: tuple[int, int] | None = None

    def report(self, message: Msg, reconnects: int) -> None:
        if not message.reply.startswith("$JS.ACK."):
            return  # A status or a heartbeat.
        about, headers = message.metadata, message.headers or {}
        args: dict[str, object] = {"cluster": self._cluster, "stream": about.stream, "consumer": about.consumer}
        result = {"seq": about.sequence.stream, "attempt": about.num_delivered, "stored": _stored(about)}
        # A consumer of headers has no payload to compare, and a stream's sources do not share their ids.
        if "Nats-Msg-Size" not in headers:
            result["digest"] = _digest(message.data)
        if headers.get("Nats-Msg-Id") and "Nats-Stream-Source" not in headers:
            result["id"] = headers["Nats-Msg-Id"]
        known = _configurations(self._cluster)
        filters = known.filters.get((about.stream, about.consumer))
        after = self._advance(about, (reconnects, filters))
        if after is not None:
            result["after"] = after
            if filters and about.stream in known.keeps_all:
                args["filters"] = filters
                result["skipped"] = list(range(after + 1, about.sequence.stream)[:_MOST_SKIPPED])
        _session.emit("deliver", args, result)

    def _advance(self, about: Msg.Metadata, circumstances: object) -> int | None:
        """Gives the stream sequence number that this delivery must come next after, if that is known."""
        seq = about.sequence.stream
        if not self._is_ordered and self._next != (circumstances, about.sequence.consumer):
            self.forget()
            self._began = datetime.datetime.now(datetime.timezone.utc)
        # A message that the server could not hand over comes again as a first attempt, and out of order.
        is_surely_new = (
            self._is_ordered
            or about.sequence.consumer == 1
            or about.num_pending < self._pending
            or _stored(about) > self._began + _CLOCK_SLACK
        )
        self._next, self._pending = (circumstances, about.sequence.consumer + 1), about.num_pending
        is_first_attempt = about.num_delivered <= 1
        if self._span is None:
            self._span = (seq, seq) if is_first_attempt and is_surely_new else None
            return None
        first, highest = self._span
        self._span = first, max(highest, seq)
        return highest if is_first_attempt and (self._is_ordered or seq >= first) else None
