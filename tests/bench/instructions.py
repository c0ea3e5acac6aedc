"""The instructions that `telltale check` runs for an event, by the event's shape. Unlike time, they do not vary."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import events
from rig import Json, Rig, Row, WrongResult, bench_checker, expect

# The difference between two runs leaves the start-up out.
FEW, MANY = 20_480, 61_440
KEYS = 10_000
SPANS = {"name": "spans", "type": "Spans", "complete": True}
MAPPING = {
    "args": "{'key': span.telltale.args.key, ?'value': span.telltale.args.?value}",
    "result": "{'revision': span.telltale.result.revision, ?'value': span.telltale.result.?value}",
    "session": "span.telltale.session",
}


def count(rig: Rig, bundle: Path, trace: events.Trace) -> int:
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={trace.path}.profile"]
    check = [rig.programs / "telltale", "check", "--output=json", bundle, trace.path]
    done = subprocess.run([*valgrind, *map(str, check)], capture_output=True, text=True, check=False)
    total = re.search(r"I\s+refs:\s+([\d,]+)", done.stderr)
    if not total or not done.stdout:
        raise WrongResult(f"{trace.path.name} was not checked: {done.stderr}")
    expect(f"violations in {trace.path.name}", json.loads(done.stdout)["checkers"][0]["violations"], trace.planted)
    return int(total[1].replace(",", ""))


def per_event(rig: Rig, kind: events.Kind, source: Json = None) -> float:
    bundle = rig.bundle("instructions", [bench_checker()], source and {"sources": [source]})
    few, many = (count(rig, bundle, events.trace(rig.folder, kind, size, KEYS)) for size in (FEW, MANY))
    return (many - few) / (MANY - FEW)


def by_shape(rig: Rig) -> Iterator[Row]:
    flat = per_event(rig, events.store)
    yield Row("check: instructions for a flat event", flat, "", "")
    shapes: list[tuple[str, events.Kind, Json, float]] = [
        ("with a list that no rule reads", events.nested, None, 1.3),
        ("with an unknown field", events.unknown_field, None, 1.3),
        ("with an escape", events.escaped, None, 1.3),
        ("as an OTLP/JSON span, through a mapping", events.spans, SPANS | {"event": MAPPING}, 5),
        ("as an OTLP/JSON span", events.spans, SPANS, 5),
    ]
    for measure, kind, source, at_most in shapes:
        cost = per_event(rig, kind, source)
        yield Row(f"  {measure}", cost / flat, "times", f"{cost:,.0f} instructions", at_most)
