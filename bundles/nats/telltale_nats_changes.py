"""Reports the time in which a request may remove messages, or change a stream or a consumer."""

from __future__ import annotations

import asyncio

from telltale_nats_settings import Origin, catalog

import telltale

# Another process may get the acknowledgement of an earlier publish this long after the change's reply.
_LATE_ACKS_SECONDS = 1
# A request with no reply may still be carried out.
_UNANSWERED_SECONDS = 60
_UNKNOWN = "<Unknown>"
session = telltale.Session()


class Change:
    """It ends as `unknown` unless it surely did nothing, which makes checks doubtful from its start."""

    def __init__(self, op: str, args: dict[str, object]) -> None:
        self._op, self._args = op, args
        self._operations = [session.operation(op, args)]

    def end(self) -> None:
        for operation in self._operations:
            operation.unknown()

    def did_nothing(self) -> None:
        for operation in self._operations:
            operation.fail()

    def end_later(self) -> None:
        asyncio.get_running_loop().call_later(_UNANSWERED_SECONDS, self.end)


class StreamChange(Change):
    """`op` is `stream.purging`, `stream.updating` or `stream.deleting`.

    The bundle of release 0.1.0 knows none of those. Stand-ins whose keys are not known make it forget its state.
    """

    def __init__(self, op: str, origin: Origin, stream: str, **limits: object) -> None:
        super().__init__(op, origin.args(stream=stream, **limits))
        self._catalog, self._stream = catalog(origin.cluster), stream
        self._stand_in = {"cluster": origin.cluster, "stream": stream, "standIn": True}
        self._operations.append(session.operation("delete", {**self._stand_in, "seq": _UNKNOWN}))
        self._take_effect()

    def end(self) -> None:
        late = session.operation(self._op, {**self._args, "late": True})
        super().end()
        self._take_effect()
        asyncio.get_running_loop().call_later(_LATE_ACKS_SECONDS, late.unknown)

    def _take_effect(self) -> None:
        self._catalog.note_change(self._stream)
        if self._op != "stream.purging":
            self._catalog.forget(self._stream)
        if self._op == "stream.deleting":
            result = {"stream": _UNKNOWN, "seq": _UNKNOWN, "duplicate": False}
            session.emit("publish", {**self._stand_in, "id": _UNKNOWN}, result)
