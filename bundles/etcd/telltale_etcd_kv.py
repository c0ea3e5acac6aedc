"""Describes reads, writes and transactions as `etcd.read` and `etcd.write`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import telltale_etcd_facts as facts
from telltale_etcd_facts import MAX_FACTS, Json

_STEPS = {"request_range": "Range", "request_put": "Put", "request_delete_range": "DeleteRange", "request_txn": "Txn"}
# By the numbers of CompareResult and CompareTarget. A target has its name in events, and its field in the message.
_RELATIONS = ("==", ">", "<", "!=")
_TARGETS = (
    ("version", "version"),
    ("created", "create_revision"),
    ("mod", "mod_revision"),
    ("value", "value"),
    ("lease", "lease"),
)


def describe_request(call: str, request: Any) -> tuple[str, Json]:
    """The `args` of a write tell what it may do, whichever of its branches is taken."""
    if call == "Range":
        options = facts.without_defaults(
            revision=max(request.revision, 0), limit=max(request.limit, 0), serializable=request.serializable
        )
        return "etcd.read", {"call": call, **facts.key_range(request), **options}
    effects = _effects(_possible_steps(call, request))
    return ("etcd.write", {"call": call, **effects}) if any(effects.values()) else ("etcd.read", {"call": call})


def describe_response(call: str, request: Any, response: Any) -> Json:
    steps = list(_steps_taken(call, request, response))
    held = request.compare if call == "Txn" and response.succeeded else []
    evidence = _Evidence(response.header.revision, held, steps)
    # etcd serves a transaction locally if all that it holds is serializable, and so also if it holds nothing.
    is_local = all(kind == "Range" and step.serializable for kind, step in _possible_steps(call, request))
    result: Json = {"changed": evidence.changed, "linearizable": not is_local, "facts": evidence.facts}
    if evidence.is_partial:
        result["partial"] = True
    if call == "Range":
        result["count"] = response.count
        if request.range_end and _is_whole(request, response) and not evidence.is_partial:
            result["listedAt"] = evidence.read_at(request)
    elif call == "DeleteRange":
        result["count"] = response.deleted
    elif call == "Txn":
        effects = _effects((kind, step) for kind, step, _ in steps)
        conditions = _conditions(request.compare, response.succeeded, evidence.before)
        result.update(conditions=conditions, removes=effects["removes"], ranges=effects["ranges"])
    return result


def _effects(steps: Iterable[tuple[str, Any]]) -> Json:
    puts, removes, ranges, leases = [], [], [], set()
    for kind, step in steps:
        if kind == "Put":
            puts.append({"key": facts.text(step.key), "value": None if step.ignore_value else facts.digest(step.value)})
            leases.add(step.lease)
            if step.lease or step.ignore_lease:
                removes.append(facts.text(step.key))
        elif kind == "DeleteRange" and step.range_end:
            ranges.append(facts.key_range(step))
        elif kind == "DeleteRange":
            removes.append(facts.text(step.key))
    return {"puts": puts, "removes": removes, "ranges": ranges, **facts.without_defaults(leases=sorted(leases - {0}))}


def _possible_steps(call: str, request: Any) -> Iterator[tuple[str, Any]]:
    if call != "Txn":
        yield call, request
        return
    for step in (*request.success, *request.failure):
        if field := step.WhichOneof("request"):
            yield from _possible_steps(_STEPS[field], getattr(step, field))


def _steps_taken(call: str, request: Any, response: Any) -> Iterator[tuple[str, Any, Any]]:
    if call != "Txn":
        yield call, request, response
        return
    for step, reply in zip(request.success if response.succeeded else request.failure, response.responses):
        if field := step.WhichOneof("request"):
            yield from _steps_taken(_STEPS[field], getattr(step, field), getattr(reply, reply.WhichOneof("response")))


def _conditions(compares: Any, held: bool, at: int) -> list[Json]:
    """Those on one key whose outcome is known. If one of several has failed, the reply does not say which."""
    known = [compare for compare in compares if not compare.range_end] if held or len(compares) == 1 else []
    return [{**_condition(compare), "held": held, "at": at} for compare in known[:MAX_FACTS]]


def _condition(compare: Any) -> Json:
    name, field = _TARGETS[compare.target]
    operand = facts.digest(compare.value) if name == "value" else getattr(compare, field)
    return {"key": facts.text(compare.key), "field": name, "relation": _RELATIONS[compare.result], "operand": operand}


def _is_whole(request: Any, response: Any) -> bool:
    """Whether the reply has every key of the range."""
    bounds = (
        request.min_mod_revision,
        request.max_mod_revision,
        request.min_create_revision,
        request.max_create_revision,
    )
    return not (any(bounds) or request.count_only or response.more)


class _Evidence:
    """Collects the facts of one reply. `held` are the conditions that are known to have held."""

    def __init__(self, revision: int, held: Any, steps: list[tuple[str, Any, Any]]) -> None:
        self._revision = revision
        self._has_deleted = any(kind == "DeleteRange" and reply.deleted for kind, _, reply in steps)
        self.changed = self._has_deleted or any(kind == "Put" for kind, _, _ in steps)
        self.before = revision - 1 if self.changed else revision
        self.is_partial = False
        self.facts: list[Json] = []
        for compare in held:
            self._compared(compare)
        for kind, step, reply in steps:
            {"Range": self._read, "Put": self._put, "DeleteRange": self._delete}[kind](step, reply)

    def read_at(self, request: Any) -> int:
        return int(request.revision) if request.revision > 0 else self.before

    def _add(self, fact: Json) -> None:
        if len(self.facts) < MAX_FACTS:
            self.facts.append(fact)
        else:
            self.is_partial = True

    def _supersede(self, key: str, end: str) -> None:
        """etcd lets some transactions both put and delete a key. Only the last change is its state at that revision."""
        self.facts = [fact for fact in self.facts if fact["at"] != self._revision or not key <= fact["key"] < end]

    def _compared(self, compare: Any) -> None:
        condition = _condition(compare)
        if condition["relation"] != "==" or compare.range_end:
            return
        if condition["field"] in ("version", "created", "mod") and condition["operand"] == 0:
            self._add(facts.absent(compare.key, self.before))
        elif condition["field"] == "mod":
            self._add(facts.exists(compare.key, compare.mod_revision, self.before))

    def _put(self, request: Any, response: Any) -> None:
        fact = facts.exists(request.key, self._revision, self._revision)
        self._supersede(fact["key"], fact["key"] + "\0")
        if response.HasField("prev_kv"):
            self._add(facts.present(response.prev_kv, self.before))
        if not request.ignore_value:
            fact["value"] = facts.digest(request.value)
        if not request.ignore_lease:
            fact["lease"] = request.lease
        self._add(fact)

    def _delete(self, request: Any, response: Any) -> None:
        if response.deleted:
            self._supersede(**facts.key_range(request))
        for kv in response.prev_kvs[:MAX_FACTS]:
            if kv.mod_revision < self._revision:
                self._add(facts.present(kv, self.before))
            if request.range_end:
                self._add(facts.deleted(kv.key, self._revision))
        if not request.range_end:
            self._add((facts.deleted if response.deleted else facts.absent)(request.key, self._revision))

    def _read(self, request: Any, response: Any) -> None:
        """A read in a transaction sees the store as it was before, and the transaction's own earlier writes."""
        read_at = self.read_at(request)
        for kv in response.kvs[: MAX_FACTS + 1]:
            is_own_write = self.changed and kv.mod_revision == self._revision
            at = max(read_at, kv.mod_revision) if is_own_write else read_at
            self._add(facts.listed(kv, at) if request.keys_only else facts.present(kv, at))
        if not (request.range_end or response.kvs or self._has_deleted) and _is_whole(request, response):
            self._add(facts.absent(request.key, read_at))
