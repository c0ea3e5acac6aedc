"""Draws the faults of a run from its seed."""

import random
from collections import defaultdict
from dataclasses import dataclass

from cast import BUSY, CHECKERS, MORTALS, SHARDS, STRAINED

EDITED = tuple(f"busy-{checker}" for checker in CHECKERS)


@dataclass(frozen=True)
class Kind:
    targets: tuple[str, ...] = ("",)
    seconds: tuple[float, float] = (0, 0)
    # It takes the operator or the API server away, or needs both to get a new pod its sidecar. These do not overlap.
    control: bool = False
    # Only in the first half, so that the second shows whether the memory of what it kills is flat.
    early: bool = False


KINDS = {
    "kill-sidecar": Kind(MORTALS),
    "freeze-sidecar": Kind(BUSY, (2, 25)),
    "kill-app": Kind(MORTALS),
    "freeze-app": Kind(BUSY, (2, 12)),
    "replace-pod": Kind(MORTALS, control=True),
    "kill-shard": Kind(SHARDS, early=True),
    "replace-shard": Kind(SHARDS, control=True, early=True),
    "freeze-shard": Kind(SHARDS, (2, 15)),
    "kill-leader": Kind(control=True, early=True),
    "kill-operators": Kind(control=True, early=True),
    # Long enough to lose the Lease, and too short for the liveness probe.
    "freeze-leader": Kind(seconds=(10, 22), control=True),
    "freeze-operators": Kind(seconds=(5, 22), control=True),
    "restart-api": Kind(seconds=(1, 15), control=True),
    "cut-leader-from-api": Kind(seconds=(8, 25), control=True),
    "cut-link": Kind(BUSY + SHARDS, (7, 25)),
    "cut-feeds": Kind(BUSY, (3, 25)),
    "stall-otlp": Kind(seconds=(15, 40)),
    "flood": Kind((STRAINED,), (10, 20)),
    "costly": Kind((STRAINED,), (10, 20)),
    "renew-authority": Kind(),
    "edit": Kind(EDITED),
    "reword": Kind(EDITED),
}

# Between two faults on one target, and between two of the control plane.
TARGET_REST = 8
CONTROL_REST = 25


@dataclass(frozen=True)
class Planned:
    at: float
    kind: str
    target: str
    seconds: float


def plan(seed: int, seconds: float, count: int) -> list[Planned]:
    """Faults at even steps, dealt from a shuffled deck, so that every kind has its turn. They overlap."""
    rng = random.Random(seed)
    planned: list[Planned] = []
    deck: list[str] = []
    free_at: defaultdict[str, float] = defaultdict(float)

    def free_targets(name: str, at: float) -> list[str]:
        kind = KINDS[name]
        if (kind.control and free_at["control"] > at) or (kind.early and at > seconds * 0.45):
            return []
        return [target for target in kind.targets if free_at[target or name] <= at]

    for step in range(count):
        at = (step + rng.random() / 2) * seconds / count
        if not any(free_targets(name, at) for name in deck):
            deck += rng.sample([name for name in KINDS if name not in deck], len(KINDS) - len(deck))
        name = next((name for name in deck if free_targets(name, at)), None)
        if name is None:
            raise ValueError(f"{count} faults do not fit into {seconds:g} seconds")
        deck.remove(name)
        fault = Planned(at, name, rng.choice(free_targets(name, at)), rng.uniform(*KINDS[name].seconds))
        free_at[fault.target or name] = at + fault.seconds + TARGET_REST
        if KINDS[name].control:
            free_at["control"] = at + fault.seconds + CONTROL_REST
        planned.append(fault)
    return planned
