"""What each fault may do. Whatever else is seen, the audit holds against Telltale."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cast import ADMISSION, APPS, SERVICE, SHARDS, SYSTEM, namespace_of
from ledger import Fault, Ledger, Reading

RECOVERY = 30
# For a container or a pod to come back, and for kube-proxy to hear of it. After a second death that takes up to 18 s.
COMEBACK = 20

FEED = "feed late dropped too_long"
# The causes of gaps in the sidecars that a fault is aimed at, and in the shards. Other faults may cause none.
GAPS = {
    "kill-sidecar": ("loaded seq late", FEED),
    "freeze-sidecar": ("stall late suspended", FEED),
    "kill-app": ("connection restart", "dropped"),
    "freeze-app": ("late", "late dropped too_long"),
    "replace-pod": ("loaded connection seq late", f"departure {FEED}"),
    "kill-shard": ("", f"loaded {FEED}"),
    "replace-shard": ("", f"loaded {FEED}"),
    "freeze-shard": ("", FEED),
    "cut-feeds": ("", FEED),
    "edit": ("loaded", f"loaded {FEED}"),
    "flood": ("dropped seq late stall suspended", f"suspended eviction {FEED}"),
    "costly": ("dropped seq late suspended", FEED),
    "grow": ("eviction", ""),
}
ON_THE_APP = ("kill-app", "freeze-app", "replace-pod")
FREEZES_A_POD = ("freeze-app", "freeze-sidecar")
NO_OPERATOR = (
    "kill-leader",
    "kill-operators",
    "freeze-leader",
    "freeze-operators",
    "restart-api",
    "cut-leader-from-api",
)
HARMLESS = ("stall-otlp", "renew-authority", "reword", "grow")


@dataclass(frozen=True)
class Gap:
    time: float
    pod: str
    cause: str
    # Empty if it is not known to be one bundle's.
    bundle: str = ""


def gaps(ledger: Ledger) -> Iterator[Gap]:
    """Each rise of a counter, and each load of a checker."""
    yield from (Gap(load.time, load.pod, "loaded", load.bundle) for load in ledger.loads if load.time > ledger.start)
    yield from (Gap(reading.time, reading.pod, cause) for reading, cause in rises(ledger, "gap "))


def rises(ledger: Ledger, prefix: str) -> Iterator[tuple[Reading, str]]:
    """Each reading in which a counter has risen, with what follows `prefix` in the counter's name."""
    before: dict[str, dict[str, float]] = {}
    for reading in ledger.readings:
        for name, count in reading.values.items():
            has_risen = count > before.get(reading.process, {}).get(name, 0)
            if name.startswith(prefix) and has_risen and reading.time > ledger.start:
                yield reading, name.removeprefix(prefix)
        before[reading.process] = reading.values


def is_aimed_at(fault: Fault, pod: str) -> bool:
    return fault.target == pod or (fault.kind == "edit" and namespace_of(fault.target) == namespace_of(pod))


def reaches(fault: Fault, namespace: str) -> bool:
    return namespace_of(fault.target) in (namespace, SYSTEM)


def heard_of_by(fault: Fault, faults: Iterable[Fault]) -> float:
    """News of a restart or an edit comes through the operator, so it waits for a link."""
    end = fault.end
    if fault.kind in ("kill-app", "kill-sidecar", "kill-shard", "edit"):
        for other in sorted(faults, key=lambda it: it.start):
            holds_up = other.kind in (*NO_OPERATOR, "cut-link", "freeze-sidecar", "freeze-shard")
            if holds_up and other.start < fault.end + RECOVERY and other.end > end:
                end = other.end
    return end + RECOVERY


def explaining(gap: Gap, faults: list[Fault]) -> Iterator[Fault]:
    for fault in faults:
        in_sidecar, in_shard = GAPS.get(fault.kind, ("", ""))
        causes = in_shard if gap.pod in SHARDS else in_sidecar if is_aimed_at(fault, gap.pod) else ""
        is_another_bundles = fault.kind == "edit" and gap.bundle not in ("", fault.target)
        if gap.cause in causes.split() and not is_another_bundles:
            if fault.start <= gap.time <= heard_of_by(fault, faults):
                yield fault


def may_fail(target: str, fault: Fault) -> bool:
    """Whether a request would fail for this fault if there were no Telltale."""
    if target == ADMISSION:
        return fault.kind == "restart-api"
    return fault.kind in ON_THE_APP and target in (fault.target, SERVICE)


def may_start(pod: str, container: str, fault: Fault) -> bool:
    if fault.kind in ("kill-leader", "kill-operators"):
        return container == "operator"
    is_its_container = fault.kind.startswith("kill-") and (fault.kind == "kill-app") == (container == "app")
    return fault.target == pod and (is_its_container or fault.kind.startswith("replace-"))


def may_interrupt(subject: str, fault: Fault) -> bool:
    """`subject` is a pod that checks, or a bundle whose evidence the operator gathers."""
    if fault.kind in HARMLESS:
        return False
    if fault.kind in NO_OPERATOR:
        return True
    if subject in (*APPS, *SHARDS):
        return is_aimed_at(fault, subject)
    if fault.target in SHARDS:
        return subject.endswith("-shared")
    return reaches(fault, namespace_of(subject))


def may_silence(fault: Fault) -> bool:
    """Whether it keeps its target from reporting, so that Workload checkers wait."""
    return fault.kind.startswith(("freeze-", "kill-", "replace-", "cut-"))


def may_unlink(pod: str, fault: Fault) -> bool:
    cuts = fault.kind in ("cut-link", "freeze-sidecar", "freeze-shard") or may_start(pod, "telltale", fault)
    return fault.kind in NO_OPERATOR or (cuts and fault.target == pod)
