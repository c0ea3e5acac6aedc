"""The Python client: what a call costs its caller, and how soon a violation shows."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rig import Json, Rig, Row, bench_checker, until
from sidecars import sidecar

HERE = Path(__file__).parent


def in_application(rig: Rig, checker: Json, task: str) -> Json:
    with sidecar(rig, ["--bundle", rig.bundle("python", [checker])]) as running:
        until("the checker runs", lambda: running.metrics.total("telltale_checkers_loaded"))
        env = {"TELLTALE_SOCKET": str(running.path), "PYTHONPATH": str(HERE.parents[1] / "clients/python/src")}
        command = [sys.executable, "-B", str(HERE / "python_app.py"), task, str(running.metrics.connection.port)]
        return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def detection(rig: Rig) -> Iterator[Row]:
    for order in ("Sequential", "Linearizable"):
        median, slowest = in_application(rig, bench_checker(order=order), "detection")
        detail = f"the median of 51; the slowest took {slowest:.0f} ms"
        yield Row(f"From a violating call in Python to its metric, {order}", median, "ms", detail, 150)


def call_cost(rig: Rig) -> Iterator[Row]:
    for name, median in in_application(rig, bench_checker(), "cost").items():
        yield Row(f"A wrapped call that takes and returns {name}", median, "ms", "the median of 51", 1)
