"""`telltale check`: against the baseline, and against itself as the input grows."""

import json
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import events
from events import Trace
from rig import Json, Rig, Row, WrongResult, bench_checker, expect, run

EVENTS = 1_000_000
KEYS = 10_000
ROUNDS = 5


@dataclass(frozen=True)
class Cost:
    nanoseconds: float
    memory: float


Contestant = Callable[[], Cost]


def check(rig: Rig, bundle: Path, trace: Trace) -> Contestant:
    def once() -> Cost:
        done = run([rig.programs / "telltale", "check", "--output=json", bundle, trace.path], subprocess.DEVNULL)
        checkers = json.loads(done.output)["checkers"]
        expect(f"violations in {trace.path.name}", sum(checker["violations"] for checker in checkers), trace.planted)
        expect(f"errors in {trace.path.name}", sum(checker["errors"] for checker in checkers), 0)
        if sum(checker["passed"] - 2 * checker["inconclusive"] for checker in checkers) <= 0:
            raise WrongResult(f"too many checks in {trace.path.name} were inconclusive")
        return Cost(1e9 * done.cpu / trace.events, done.memory)

    return once


def baseline(rig: Rig, trace: Trace) -> Contestant:
    def once() -> Cost:
        done = run([rig.programs / "telltale-bench", "baseline", trace.path])
        expect("the baseline's violations", json.loads(done.output)["violations"], trace.planted)
        return Cost(1e9 * done.cpu / trace.events, done.memory)

    return once


def by_turns(*contestants: Contestant, rounds: int = ROUNDS) -> list[Cost]:
    """The median of each. They take turns, so that a change in the machine's speed reaches all alike."""
    results = zip(*([contestant() for contestant in contestants] for _ in range(rounds)), strict=True)
    return [
        Cost(statistics.median(cost.nanoseconds for cost in costs), statistics.median(cost.memory for cost in costs))
        for costs in results
    ]


def ratio(measure: str, cost: Cost, against: Cost, at_most: float | None) -> Row:
    detail = f"{cost.nanoseconds:,.0f} ns against {against.nanoseconds:,.0f} ns per event"
    detail += f"; {cost.memory:,.0f} MiB against {against.memory:,.0f} MiB"
    return Row(measure, cost.nanoseconds / against.nanoseconds, "times", detail, at_most)


def usual(rig: Rig, count: int = EVENTS, keys: int = KEYS) -> Contestant:
    return check(rig, rig.bundle("usual", [bench_checker()]), events.trace(rig.folder, events.store, count, keys))


def against_baseline(rig: Rig) -> Iterator[Row]:
    rows: list[tuple[events.Kind, str, float | None]] = [
        (events.store, "check, against the checker written by hand", 1.5),
        (events.numbered, "  with seq", None),
        (events.nested, "  with a list among the arguments", None),
    ]
    for kind, measure, at_most in rows:
        trace = events.trace(rig.folder, kind, EVENTS, KEYS)
        own, by_hand = by_turns(check(rig, rig.bundle("usual", [bench_checker()]), trace), baseline(rig, trace))
        yield ratio(measure, own, by_hand, at_most)


def linearizable(rig: Rig) -> Iterator[Row]:
    bundles = [rig.bundle(order, [bench_checker(order=order)]) for order in ("Linearizable", "Sequential")]
    for count, keys, measure, at_most in [
        (EVENTS, KEYS, "Linearizable against Sequential, 16 clients overlapping", 3),
        (EVENTS // 4, 10, "  on 10 keys, where most operations overlap another", None),
    ]:
        trace = events.trace(rig.folder, events.overlapping, count, keys)
        searched, in_order = by_turns(*(check(rig, bundle, trace) for bundle in bundles), rounds=3)
        yield ratio(measure, searched, in_order, at_most)


def more_events(rig: Rig) -> Iterator[Row]:
    many, few = by_turns(usual(rig, 10 * EVENTS), usual(rig), rounds=3)
    yield Row("10 times the events: time", 10 * many.nanoseconds / few.nanoseconds, "times", "", 11)
    detail = f"{many.memory:.0f} MiB against {few.memory:.0f} MiB"
    yield Row("10 times the events: memory", many.memory / few.memory, "times", detail, 1.1)


def more_keys(rig: Rig) -> Iterator[Row]:
    # So many reach 98% of the keys.
    many, few = by_turns(usual(rig, 4 * EVENTS, 1_000_000), usual(rig), rounds=3)
    yield ratio("1,000,000 keys against 10,000", many, few, 2.5)


def deadlines(rig: Rig) -> Iterator[Row]:
    def waiting(unanswered: int, key: str, count: int = EVENTS) -> Contestant:
        rules: list[Json] = [
            {
                "ops": ["request"],
                "within": f"{events.DEADLINE_SECONDS}s",
                "assert": "state.?last.orValue(-1) == args.id",
            },
            {"ops": ["reply"], "update": ["state.last = args.id"]},
            {"ops": ["reply"], "update": ["delete state.last"]},
        ]
        bundle = rig.bundle(f"deadlines-{key}", [{"name": "requests-get-replies", "key": key, "rules": rules}])
        return check(rig, bundle, events.trace(rig.folder, events.requests, count, unanswered))

    many, few = by_turns(waiting(100_000, "args.id"), waiting(100, "args.id"))
    yield ratio("100,000 open deadlines against 100, one per key", many, few, 2.5)
    yield ratio("1,000 open deadlines on one key, against the same 100", waiting(1_000, "0", 320_000)(), few, None)


def more_checkers(rig: Rig) -> Iterator[Row]:
    def idle(number: int) -> Json:
        checker = bench_checker(name=f"idle-{number}")
        for rule in checker["rules"]:
            rule["ops"] = [f"{op}-{number}" for op in rule["ops"]]
        return checker

    bundle = rig.bundle("crowd", [*map(idle, range(499)), bench_checker()])
    many, one = by_turns(check(rig, bundle, events.trace(rig.folder, events.store, EVENTS, KEYS)), usual(rig))
    yield ratio("500 checkers of which one matches, against that one", many, one, 1.3)
