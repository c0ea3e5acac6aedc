"""What the API server holds, and what an upgrade must keep of it. It does no I/O."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

# The operator works these out again at each step. The counts show whether `cursors` were kept.
DERIVED = frozenset({"waiting", "sight", "blind", "cursors", "filed"})
# A Finding's record in a CheckerRollout need not keep these, since the Finding is compared too.
IN_THE_FINDING = frozenset({"samples", "pods", "traceIds"})
# Traffic adds to these, in the checkers that it reaches.
GROWING = frozenset({"passed", "inconclusive"})


@dataclass(frozen=True)
class Stored:
    # By checker.
    rollouts: dict[str, Json]
    # By name.
    findings: dict[str, Json]

    def status(self, checker: str) -> Json:
        status: Json = self.rollouts.get(checker, {}).get("status", {})
        return status

    def newest(self, checker: str) -> Json:
        revision: Json = self.status(checker).get("newest", {})
        return revision

    def records(self, checker: str) -> list[Json]:
        return list(self.status(checker).get("findings", []))

    def violations(self, checker: str, mode: str) -> int:
        return sum(it["status"]["violations"] for it in self.records(checker) if it["stage"]["mode"] == mode)

    def passed(self, checker: str, namespace: str) -> int:
        evidence = self.newest(checker).get("evidence", [])
        return sum(it["checks"].get("passed", 0) for it in evidence if it["namespace"] == namespace)

    def finding_status(self, name: str) -> Json:
        status: Json = self.findings.get(name, {}).get("status", {})
        return status


def differences(
    old: Any, new: Any, path: str, ignored: Collection[str] = (), growing: Collection[str] = ()
) -> Iterator[str]:
    """Where `new` lacks something of `old`. It may have more fields, but not more items."""
    if isinstance(old, dict) and isinstance(new, dict):
        for field, value in old.items():
            is_count = field in growing and type(value) is int
            if field not in ignored and not (is_count and new.get(field, 0) >= value):
                yield from differences(value, new.get(field), f"{path}.{field}", ignored, growing)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]", ignored, growing)
    elif old != new:
        yield f"{path} was {old!r}, and is {new!r}"


def rollout_losses(before: Stored, after: Stored, flowing: Collection[str]) -> Iterator[str]:
    for checker, old in before.rollouts.items():
        kept = {"metadata": {"uid": old["metadata"]["uid"]}, "spec": old["spec"], "status": old["status"]}
        growing = GROWING if checker in flowing else ()
        ignored = DERIVED | IN_THE_FINDING | {"observedGeneration"}
        yield from differences(kept, after.rollouts.get(checker), checker, ignored, growing)


def finding_losses(before: Stored, after: Stored) -> Iterator[str]:
    """Each Finding must have all that it had, and whatever its record had that was newer."""
    for name, old in before.findings.items():
        metadata = {field: old["metadata"][field] for field in ("uid", "namespace", "labels")}
        yield from differences({"metadata": metadata, "spec": old["spec"]}, after.findings.get(name), name)
    for checker in before.rollouts:
        for record in before.records(checker):
            name = record["name"]
            expected = before.finding_status(name) | record["status"]
            yield from differences(expected, after.finding_status(name), f"{name}.status")


def samples_in_rollouts(stored: Stored) -> Iterator[str]:
    for checker, rollout in stored.rollouts.items():
        if _has_samples(rollout):
            yield f"the CheckerRollout of {checker} holds a sample"


def _has_samples(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value.get("samples")) or any(map(_has_samples, value.values()))
    return isinstance(value, list) and any(map(_has_samples, value))
