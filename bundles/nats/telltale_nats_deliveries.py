"""Reports what a subscription is given."""

from __future__ import annotations

import datetime

from nats.aio.msg import Msg
from telltale_nats_changes import session
from telltale_nats_settings import Origin, age, catalog, digest

_MOST_SKIPPED = 64
_CLOCK_SLACK = datetime.timedelta(seconds=1)


def _stored(about: Msg.Metadata) -> datetime.datetime:
    """Older versions of nats-py give a local time with no zone."""
    return about.timestamp.astimezone(datetime.timezone.utc)


class Deliveries:
    """Reports a subscription's messages, and says which are known to be next in line.

    That is known only within a run: deliveries with consecutive consumer sequence numbers, on one connection and with
    one filter. Around it, messages may have gone to other workers or been lost on the way, and a server that crashed
    may have gone back. An ordered consumer promises to mend all that itself, so it has one run.
    """

    def __init__(self, subscribed: int, *, is_ordered: bool) -> None:
        self._subscribed = subscribed
        self._is_ordered = is_ordered
        self._began = datetime.datetime.now(datetime.timezone.utc)
        self.forget()

    def forget(self) -> None:
        self._next: tuple[object, int] | None = None
        self._pending = 0
        # The run's first and highest messages, of those that were surely new to the consumer.
        self._span: tuple[int, int] | None = None
        self._previous: Msg.Metadata | None = None

    def report(self, message: Msg, origin: Origin, reconnects: int) -> None:
        if not message.reply.startswith("$JS.ACK."):
            return  # A status or a heartbeat.
        about, headers, known = message.metadata, message.headers or {}, catalog(origin.cluster)
        args = origin.args(stream=about.stream, consumer=about.consumer)
        result = {
            "seq": about.sequence.stream,
            "subject": message.subject,
            "attempt": about.num_delivered,
            "stored": _stored(about),
            "settings": known.fields(origin, about.stream),
        }
        # A consumer of headers has no payload to compare, and a stream's sources do not share their ids.
        if "Nats-Msg-Size" not in headers:
            result["digest"] = digest(message.data)
        if headers.get("Nats-Msg-Id") and "Nats-Stream-Source" not in headers:
            result["id"] = headers["Nats-Msg-Id"]
        if self._is_ordered and self._previous:
            result["dropped"] = _dropped(self._previous, about)
        filters, settings = known.filters(about.stream, about.consumer), known.settings(origin, about.stream)
        after = self._advance(about, (reconnects, filters))
        self._previous = about
        if after is not None:
            result["after"] = after
            if filters and settings and settings.keeps_recent():
                args.update(filters=filters, wholeStream=settings.is_within(filters))
                result["skipped"] = list(range(after + 1, about.sequence.stream)[:_MOST_SKIPPED])
        session.emit("deliver", {**args, "age": age(self._subscribed)}, result)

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


def _dropped(previous: Msg.Metadata, about: Msg.Metadata) -> int:
    """nats-py starts a new consumer if the wire skips a number. So one that is missing here, it has itself dropped."""
    goes_on = about.consumer == previous.consumer and about.sequence.consumer > previous.sequence.consumer
    return int(about.sequence.consumer - 1 - (previous.sequence.consumer if goes_on else 0))
