"""The application that python_client.py measures. It prints its figures as JSON."""

import json
import random
import statistics
import sys
import time
from types import SimpleNamespace

from rig import expect, until
from sidecars import Metrics

import telltale

ROUNDS = 51
VALUES: dict[str, object] = {
    "a short string": "value",
    "50 rows": [{"id": n, "name": f"row {n}", "price": n / 3} for n in range(50)],
    "30 objects": [SimpleNamespace(id=n, name=f"row {n}") for n in range(30)],
    "600 rows": [{"id": n, "name": f"row {n}", "price": n / 3} for n in range(600)],
    "10,000 rows": [{"id": n, "name": f"row {n}", "price": n / 3} for n in range(10_000)],
    "250 KiB of text": "x" * (250 << 10),
    "4 MiB of text": "x" * (4 << 20),
}


class LosingStore:
    def put(self, key: str, value: object) -> dict[str, int]:
        return {"revision": 1}

    def get(self, key: str) -> dict[str, object]:
        return {"value": "lost", "revision": 1}

    def echo(self, key: str, value: object) -> object:
        return value


def detection(store: LosingStore, metrics: Metrics) -> list[float]:
    rng = random.Random(1)
    delays: list[float] = []
    while len(delays) < ROUNDS:
        key = f"k{len(delays)}"
        store.put(key, "v")
        # So that it does not fall in step with the vouches.
        time.sleep(rng.uniform(0, 0.05))
        store.get(key)
        ended = time.monotonic()
        until("it shows", lambda: metrics.total("telltale_violations_total") > len(delays), pause=0.001)
        delays.append(1000 * (time.monotonic() - ended))
    return [statistics.median(delays), max(delays)]


def cost(store: LosingStore, value: object) -> float:
    times = []
    for _ in range(ROUNDS):
        time.sleep(0.002)
        began = time.perf_counter()
        store.echo("k", value)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def main(task: str, port: str) -> None:
    store = telltale.wrap(LosingStore())
    if task == "detection":
        print(json.dumps(detection(store, Metrics(int(port)))))
    else:
        print(json.dumps({name: cost(store, value) for name, value in VALUES.items()}))
    expect("the events that the client dropped", telltale.stats().dropped, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
