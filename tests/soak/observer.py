"""Watches Telltale as its users can: through metrics, logs and the API."""

import contextlib
import http.client
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cast import APPS, BUNDLES, SHARDS
from cluster import TELLTALE, Cluster, direct
from ledger import Ledger, Load, Reading, Start, Stored, Violation

SERIES = re.compile(r"^telltale_(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
FIELD = re.compile(r'(\w+)="?([^", ]*)')
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# The reasons for which a check is given up with no gap at that time. A suspension's gap is counted when it begins.
GIVEN_UP = {"sender_behind": "unanswered", "open_operation": "unanswered", "suspended": "skipped"}


def condense(metrics: str) -> dict[str, float]:
    """Sums the series that the audit reads, under short names."""
    values: dict[str, float] = {}
    for metric, label_text, value in SERIES.findall(metrics):
        labels = dict(FIELD.findall(label_text))
        bundle, has_passed = labels.get("bundle"), labels.get("verdict") == "passed"
        names = {
            "events_total": ["received"],
            "gaps_total": [f"gap {labels.get('cause')}"],
            "checks_total": [f"checks {bundle}", *[f"passed {bundle}"] * has_passed],
            "violations_total": [f"violations {bundle}"],
            "inconclusive_checks_total": [f"{kind} {bundle}"]
            if (kind := GIVEN_UP.get(labels.get("reason", "")))
            else [],
            "checkers_current": ["linked"],
            "checker_checks_total": [f"evidence {bundle}"] * has_passed,
            "coverage_ratio": [f"coverage {bundle}"],
            "operator_leader": ["leader"],
        }
        for name in names.get(metric, []) if float(value) else []:
            values[name] = values.get(name, 0) + float(value)
    return values


def memory_of(pid: int) -> dict[str, float]:
    sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return {"resident": int(sizes["VmRSS"]) * 1024, "peak": int(sizes["VmHWM"]) * 1024}


class Observer:
    def __init__(self, cluster: Cluster, ledger: Ledger, folder: Path) -> None:
        self.cluster, self.ledger, self.folder = cluster, ledger, folder
        self._seen = {container.id for container in cluster.containers()}
        # Held open, since the kubelet deletes the logs of dead containers.
        self._logs: dict[Path, BinaryIO] = {}
        self._stopped = threading.Event()
        # A thread for each, so that one that is frozen holds up no other.
        jobs: list[Callable[[], None]] = [partial(self._scrape, pod) for pod in (*APPS, *SHARDS, *cluster.operators())]
        jobs += [self._note_starts, self._read_logs]
        self._threads = [threading.Thread(target=self._repeat, args=[job], daemon=True) for job in jobs]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join()
        self._read_logs()

    def _repeat(self, job: Callable[[], None]) -> None:
        while not self._stopped.wait(1):
            job()

    def _scrape(self, pod: str) -> None:
        if container := self.cluster.find(pod):
            url = f"http://{container.address}:{24771 if pod in APPS else 8080}/metrics"
            with (
                contextlib.suppress(OSError, http.client.HTTPException, KeyError),
                direct.open(url, timeout=3) as reply,
            ):
                values = condense(reply.read().decode()) | memory_of(container.pid)
                self.ledger.readings.append(Reading(time.time(), pod, container.id[:12], values))

    def _note_starts(self) -> None:
        for container in self.cluster.containers():
            if container.id not in self._seen:
                self._seen.add(container.id)
                self.ledger.starts.append(Start(time.time(), container.pod, container.name))

    def _read_logs(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            for path in set(self.cluster.state.glob("pod-logs/*/*/*.log")) - set(self._logs):
                self._logs[path] = path.open("rb")
        for path, log in self._logs.items():
            namespace, name, _ = path.parent.parent.name.split("_")
            data = log.read()
            whole = data[: data.rfind(b"\n") + 1]
            log.seek(len(whole) - len(data), 1)
            text = COLOUR.sub("", whole.decode(errors="replace"))
            with (self.folder / f"{namespace}.{name}.{path.parent.name}.log").open("a") as copy:
                copy.write(text)
            if (pod := f"{namespace}/{name}") in (*APPS, *SHARDS):
                for line in text.splitlines():
                    self._take_line(pod, line)

    def _take_line(self, pod: str, line: str) -> None:
        at, labels = datetime.fromisoformat(line.split()[0]).timestamp(), dict(FIELD.findall(line))
        bundle = labels.get("bundle", "")
        if " running bundle=" in line:
            self.ledger.loads.append(Load(at, pod, bundle))
        elif " violation: " in line:
            request = re.search(r"violation: request (\d+)", line)
            self.ledger.violations.append(Violation(at, pod, bundle, int(request[1]) if request else 0))


def observed_generations(cluster: Cluster) -> dict[str, int]:
    rollouts = cluster.insist("GET", f"{TELLTALE}/checkerrollouts")["items"]
    return {
        it["spec"]["bundle"]: it["status"]["observedGeneration"] for it in rollouts if it["spec"]["bundle"] in BUNDLES
    }


def stored(cluster: Cluster) -> list[Stored]:
    checks, passed, violations = (Counter[str]() for _ in range(3))
    for rollout in cluster.insist("GET", f"{TELLTALE}/checkerrollouts")["items"]:
        status = rollout["status"]
        for revision in status["newest"], *status.get("retired", []):
            for evidence in revision.get("evidence", []):
                checks[rollout["spec"]["bundle"]] += sum(evidence.get("checks", {}).values())
                passed[rollout["spec"]["bundle"]] += evidence.get("checks", {}).get("passed", 0)
    for finding in cluster.insist("GET", f"{TELLTALE}/findings")["items"]:
        violations[finding["spec"]["bundle"]] += finding.get("status", {}).get("violations", 0)
    return [Stored(bundle, checks[bundle], passed[bundle], violations[bundle]) for bundle in BUNDLES]
