"""Dates and numbers events, holds their lines within a bound, and makes every loss show. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterable

from . import _values

MAX_BYTES = 4 << 20
STARTED = b"started"
# Kept free for ending the operations that were announced before the queue filled.
_RESERVED_BYTES = 256 << 10
# One ping is enough to show a gap. The others only keep the same loss from showing again later.
_MAX_OWED = 1024
# The sidecar takes a longer step of the clock for a gap, and then goes by the new time.
_MAX_STEP_MICROSECONDS = 1_000_000
_EVENT = b'%s,"outcome":"%s","result":%s,"start":%d,"end":%d'


class Counter:
    """A session's count."""

    def __init__(self, name: str, seq: int = 0) -> None:
        self.name = name
        self.quoted = _values.quoted(name)
        self.seq = seq


class Call:
    """What the events of one operation share. One that takes no time has no `id`."""

    __slots__ = ("counter", "head", "id", "is_announced", "is_taken", "op", "start")

    def __init__(self, counter: Counter, op: bytes, id: int | None, fields: bytes | None) -> None:
        """`fields` is None if the arguments could not be serialized."""
        self.counter = counter
        self.id = id
        self.op = b'{"op":%s,"id":%d' % (op, id) if id else b'{"op":' + op
        self.head = None if fields is None else self.op + fields
        self.start = 0
        # The sender has the announcement; and it has been queued for the present connection.
        self.is_taken = False
        self.is_announced = False


class Outbox:
    def __init__(self, name: str) -> None:
        self.lines = bytearray()
        self.dropped = 0
        self.open: dict[int | None, Call] = {}
        # Holds from a loss until its news is queued, so that no event overtakes that.
        self.has_lost = False
        self._name = name
        self._gaps = 0
        # Sessions that are owed a ping, to show a hole even if they never send again.
        self._owed: dict[Counter, None] = {}
        self._unserialized: set[Call] = set()
        self._latest = 0

    def is_behind(self) -> bool:
        """Whether an operation has begun that the sidecar may not know of."""
        return bool(self.lines or self.has_lost or self._unserialized)

    def date(self, time: int) -> int:
        """Times rise in the order of the lines, also between threads and when the clock is set back."""
        self._latest = self._latest + 1 if 0 <= self._latest - time < _MAX_STEP_MICROSECONDS else time
        return self._latest

    def add(self, call: Call, outcome: bytes, result: bytes, time: int) -> None:
        self.recover(time)
        time = self.date(time)
        if outcome is STARTED:
            self._begin(call, time)
        elif call.id is None:
            call.start = time
            self._end(call, outcome, result, time)
        else:
            self._unserialized.discard(call)
            self.open.pop(call.id, None)
            self._end(call, outcome, result, max(time, call.start))

    def recover(self, time: int) -> None:
        """Once there is room after a loss, shows it, and announces what is still under way."""
        if not self.has_lost or len(self.lines) > MAX_BYTES // 2:
            return
        for counter in list(self._owed):
            if not self._append(counter, b'{"op":"telltale.ping","time":%d' % self.date(time)):
                return
            del self._owed[counter]
        calls = [call for call in self.open.values() if not call.is_announced]
        self.has_lost = not all(self._announce(call, max(self.date(time), call.start)) for call in calls)

    def lose_unnumbered(self, count: int) -> None:
        """A count that begins at 2 is a gap. It stands for events whose sessions cannot be pinged."""
        self.dropped += count
        self.has_lost = True
        if len(self._owed) <= _MAX_OWED:
            self._gaps += 1
            self._owed[Counter(f"{self._name}-gap-{self._gaps}", 1)] = None

    def restart(self, sessions: Iterable[Counter]) -> None:
        """For a new connection. Any session's last events may have been lost with the old one."""
        self._owed.clear()
        self.lose_unnumbered(self.lines.count(b"\n"))
        self.lines.clear()
        self._owed.update(dict.fromkeys(counter for counter in sessions if counter.seq))
        for call in self.open.values():
            call.is_announced = False

    def _begin(self, call: Call, time: int) -> None:
        call.start = time
        if call.head is None:
            self._unserialized.add(call)
            return
        self.open[call.id] = call
        if self.has_lost or not self._announce(call, time):
            self._lose(call.counter)

    def _announce(self, call: Call, time: int) -> bool:
        call.is_announced = self._append(
            call.counter, b'%s,"outcome":"started","start":%d,"end":%d' % (call.head, call.start, time)
        )
        return call.is_announced

    def _end(self, call: Call, outcome: bytes, result: bytes, time: int) -> None:
        may_send = call.head is not None and not self.has_lost and (call.is_announced or call.id is None)
        if may_send and self._append(call.counter, _EVENT % (call.head, outcome, result, call.start, time)):
            return
        self._lose(call.counter)
        if call.is_announced:
            self._append(call.counter, _EVENT % (call.op, b"unknown", b"{}", call.start, time), MAX_BYTES)
        self.recover(time)

    def _lose(self, counter: Counter) -> None:
        counter.seq += 1
        self.dropped += 1
        self.has_lost = True
        if len(self._owed) < _MAX_OWED:
            self._owed[counter] = None

    def _append(self, counter: Counter, event: bytes, limit: int = MAX_BYTES - _RESERVED_BYTES) -> bool:
        line = b'%s,"session":%s,"seq":%d}\n' % (event, counter.quoted, counter.seq + 1)
        if len(self.lines) + len(line) > limit:
            return False
        counter.seq += 1
        self.lines += line
        return True
