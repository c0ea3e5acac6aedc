"""Follows the watches of one stream. A watch's start and end are `etcd.watch`, and what it is told is `etcd.notify`."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import telltale_etcd_facts as facts
from telltale_etcd_facts import MAX_FACTS, Json

_NO_PUT, _NO_DELETE = 0, 1
_DELETE = 1
# The id in a progress notice that the client asked for.
_ALL_WATCHES = -1


class Output(Protocol):
    cluster: str
    # etcd's own ids start again on each stream.
    watch_numbers: Iterator[int]

    def emit(self, op: str, args: Json, result: Json) -> None: ...

    def skip(self, what: str) -> None: ...


class Watches:
    """Pairs the responses on one stream with its watches."""

    def __init__(self, out: Output) -> None:
        self._out = out
        # etcd answers requests to create in the order in which they came.
        self._requested: collections.deque[_Watch] = collections.deque()
        self._by_id: dict[int, _Watch] = {}
        self._highest_ended: int | None = None
        self._progress_requests = 0
        self._progress_notices = 0
        self._has_ended = False

    def sent(self, request: Any) -> None:
        kind = request.WhichOneof("request_union")
        if kind == "create_request":
            self._requested.append(_Watch(request.create_request, self._progress_requests, self._out))
        elif kind == "progress_request":
            self._progress_requests += 1
        elif kind == "cancel_request" and (watch := self._by_id.get(request.cancel_request.watch_id)):
            watch.is_cancelled = True

    def received(self, response: Any) -> None:
        watch_id = response.watch_id
        if response.created:
            self._begin(self._requested.popleft(), response)
        elif response.canceled or response.compact_revision:
            self._highest_ended = watch_id if self._highest_ended is None else max(self._highest_ended, watch_id)
            self._end(watch_id, response)
        elif watch_id == _ALL_WATCHES and not response.events:
            self._notify_all(response)
        elif watch := self._by_id.get(watch_id):
            watch.advance(response)
        else:
            self._out.skip("etcd notices for a watch that is not followed")
        # Another thread has cancelled the stream meanwhile, and a watch's end must be its last event.
        if self._has_ended:
            self._end_all()

    def ended(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._end_all()

    def _end_all(self) -> None:
        for watch in list(self._by_id.values()):
            watch.end(None)

    def _begin(self, watch: _Watch, response: Any) -> None:
        # Events of an earlier watch with this id may still be on their way.
        is_old_id = self._highest_ended is not None and response.watch_id <= self._highest_ended
        if response.canceled or (watch.has_chosen_id and is_old_id) or watch.start < 0:
            self._out.skip("etcd watches that are refused or not followed")
            return
        self._end(response.watch_id, None)
        watch.begin(response)
        self._by_id[response.watch_id] = watch

    def _end(self, watch_id: int, response: Any) -> None:
        if watch := self._by_id.pop(watch_id, None):
            watch.end(response)

    def _notify_all(self, response: Any) -> None:
        self._progress_notices += 1
        watches = list(self._by_id.values())
        if len(watches) > MAX_FACTS:
            self._out.skip("etcd progress notices for too many watches")
        for watch in watches[:MAX_FACTS]:
            if not watch.is_cancelled and watch.is_covered_by(self._progress_notices, response.header.revision):
                watch.advance(response)


class _Change(NamedTuple):
    revision: int
    fact: Json
    previous: Json | None


class _Watch:
    def __init__(self, request: Any, earlier_progress_requests: int, out: Output) -> None:
        self.start = request.start_revision
        # Some clients' messages lack the fields that etcd 3.4 added.
        self.has_chosen_id = bool(getattr(request, "watch_id", 0))
        # The client has asked to end it. etcd then makes notices without it, and they may overtake the reply.
        self.is_cancelled = False
        self._args = {
            **facts.key_range(request),
            "puts": _NO_PUT not in request.filters,
            "deletes": _NO_DELETE not in request.filters,
            "start": self.start,
            "watch": next(out.watch_numbers),
        }
        self._out = out
        self._earlier_progress_requests = earlier_progress_requests
        self._created_at = 0
        # It has had every change up to this revision.
        self._reached = 0
        # Since 3.5.22 and 3.6.2, etcd reads the revision for its reply after it has started a watch at "now".
        self._may_start_earlier = self.start == 0
        # The last revision of a fragment, which the next fragment may go on with.
        self._unfinished: list[_Change] = []

    def begin(self, response: Any) -> None:
        self._created_at = response.header.revision
        self._reached = self.start - 1 if self.start else self._created_at
        result = {**facts.origin(response, self._out.cluster), "open": True, "through": self._reached}
        self._out.emit("etcd.watch", self._args, result)

    def end(self, response: Any) -> None:
        """There is no response if the whole stream has ended."""
        result: Json = {"open": False}
        if response is not None:
            result.update(facts.origin(response, self._out.cluster))
            result.update(facts.without_defaults(compacted=response.compact_revision))
        self._out.emit("etcd.watch", self._args, result)

    def is_covered_by(self, notice: int, revision: int) -> bool:
        """The reply that creates a watch may overtake a notice for the whole stream that was made before it.

        `notice` counts those from 1. Not every request gets one, so a later revision also shows that it is newer.
        """
        return notice > self._earlier_progress_requests or revision > self._created_at

    def advance(self, response: Any) -> None:
        changes = self._unfinished + [_change(event) for event in response.events]
        if not changes:
            self._start_by(response.header.revision)
            self._notify(response, response.header.revision, [])
            return
        self._start_by(changes[0].revision - 1)
        revisions = [list(group) for _, group in itertools.groupby(changes, lambda change: change.revision)]
        self._unfinished = revisions.pop()[: MAX_FACTS + 1] if getattr(response, "fragment", False) else []
        for batch in _batches(revisions):
            through = max(change.revision for change in batch)
            if len(batch) <= MAX_FACTS:
                self._notify(response, through, batch)
            else:
                self._out.skip("etcd revisions with too many changes")
                self._reached = max(self._reached, through)
                self._notify(response, self._reached, [])

    def _start_by(self, revision: int) -> None:
        if self._may_start_earlier:
            self._reached = min(self._reached, revision)
            self._may_start_earlier = False

    def _notify(self, response: Any, through: int, changes: list[_Change]) -> None:
        result = facts.origin(response, self._out.cluster)
        result.update(after=self._reached, through=through, facts=_lasting(changes))
        result.update(facts.without_defaults(previous=[change.previous for change in changes if change.previous]))
        self._out.emit("etcd.notify", self._args, result)
        self._reached = max(self._reached, through)


def _change(event: Any) -> _Change:
    revision = event.kv.mod_revision
    fact = facts.deleted(event.kv.key, revision) if event.type == _DELETE else facts.present(event.kv, revision)
    return _Change(revision, fact, facts.present(event.prev_kv, revision - 1) if event.HasField("prev_kv") else None)


def _lasting(changes: list[_Change]) -> list[Json]:
    """etcd lets some transactions both put and delete a key. Only the last change is its state at that revision."""
    last = {(revision, fact["key"], fact["exists"]): index for index, (revision, fact, _) in enumerate(changes)}
    return [
        fact
        for index, (revision, fact, _) in enumerate(changes)
        if last.get((revision, fact["key"], not fact["exists"]), -1) < index
    ]


def _batches(revisions: list[list[_Change]]) -> Iterator[list[_Change]]:
    """Each holds whole revisions, and is over the limit only if one revision is."""
    batch: list[_Change] = []
    for revision in revisions:
        if batch and len(batch) + len(revision) > MAX_FACTS:
            yield batch
            batch = []
        batch += revision
    if batch:
        yield batch
