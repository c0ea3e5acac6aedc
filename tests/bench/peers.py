"""RTLola and Reelay, on the same events. Both slow down sharply with keys, so they get only the first of them."""

import itertools
import json
import time
from collections.abc import Iterator
from pathlib import Path

import events
import reelay
import replays
from rig import Json, Rig, Row, expect, run

# By the number of keys. Each has planted violations in it.
PREFIXES = {10: 200_000, 10_000: 10_000}
# Reelay cannot compare two values, so it checks half of what the others do.
PATTERN = """
forall[k, v]. ({op: get, key: *k, value: *v} implies (!{op: put, key: *k} since {op: put, key: *k, value: *v}))
"""


def _prefix(keys: int) -> tuple[list[Json], int]:
    """Flat events, and how many are planted violations."""
    lines = list(itertools.islice(events.store(replays.EVENTS, keys), PREFIXES[keys]))
    decoded = (json.loads(line) for line, _ in lines)
    return [{"op": event["op"], **event["args"], **event["result"]} for event in decoded], sum(
        is_planted for _, is_planted in lines
    )


def _rtlola(rig: Rig, flat: list[Json]) -> tuple[float, int]:
    """Its CPU seconds and its violations."""
    path = rig.folder / "events.csv"
    with path.open("w") as file:
        file.write("is_put,key,value,revision,time\n")
        for number, event in enumerate(flat):
            value = 0 if event["value"] == "lost" else 1 + int(event["value"][1:])
            file.write(
                f"{json.dumps(event['op'] == 'put')},{event['key'][1:]},{value},{event['revision']},{number}.0\n"
            )
    specification = Path(__file__).with_name("register.lola")
    program = rig.folder / "bin" / "rtlola-cli"
    done = run(
        [program, "monitor", "--offline", "relative", "--csv-in", path, "--verbosity", "violations", specification]
    )
    return done.cpu, done.output.count("violation")


def _reelay(_: Rig, flat: list[Json]) -> tuple[float, int]:
    """Likewise. Its events are decoded already."""
    monitor = reelay.discrete_timed_monitor(PATTERN, condense=False)
    rows = [{name: event[name] for name in ("op", "key", "value")} for event in flat]
    began = time.process_time()
    violations = sum(not monitor.update(row)["value"] for row in rows)
    return time.process_time() - began, violations


def against_the_faster(rig: Rig) -> Iterator[Row]:
    rates = {}
    for keys in PREFIXES:
        flat, planted = _prefix(keys)
        for name, peer in {"RTLola": _rtlola, "Reelay": _reelay}.items():
            cpu, violations = peer(rig, flat)
            expect(f"{name}'s violations", violations, planted)
            rates[name, keys] = len(flat) / cpu
            detail = f"the first {len(flat):,} events, with {planted} violations"
            yield Row(f"{name}, {keys:,} keys: thousands of events a second", rates[name, keys] / 1000, "", detail)
    name, keys = max(rates, key=lambda peer: rates[peer])
    rate = 1e9 / replays.by_turns(replays.usual(rig, keys=keys))[0].nanoseconds
    detail = f"{rate:,.0f} events a second against {name}'s {rates[name, keys]:,.0f}, at {keys:,} keys"
    yield Row("check, against the faster peer", rate / rates[name, keys], "times", detail, at_least=5)
