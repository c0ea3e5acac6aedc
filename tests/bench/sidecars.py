"""A real sidecar, fed over its socket at the pace of the events' own times."""

import contextlib
import http.client
import itertools
import json
import random
import socket
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import events
import replays
from events import Trace
from rig import (
    Command,
    Rig,
    Row,
    WrongResult,
    bench_checker,
    cpu_seconds,
    expect,
    free_port,
    peak_memory,
    run,
    serving,
    until,
)

MAX_DELAY_MS = 100
# As often as the clients write.
WRITES_PER_SECOND = 200


class Metrics:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)

    def total(self, name: str, label: str = "") -> float:
        try:
            self.connection.request("GET", "/metrics")
            lines = self.connection.getresponse().read().decode().splitlines()
        except OSError:
            self.connection.close()
            raise
        return sum(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(name) and label in line)


@dataclass(frozen=True)
class Sidecar:
    pid: int
    path: Path
    metrics: Metrics

    def connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self.path))
        return connection


@contextlib.contextmanager
def sidecar(rig: Rig, options: Command) -> Iterator[Sidecar]:
    port, path = free_port(), rig.folder / "events.sock"
    path.unlink(missing_ok=True)
    command: Command = [
        rig.programs / "telltale-sidecar",
        f"--listen=127.0.0.1:{port}",
        f"--socket={path}",
        "--pod-name=bench",
    ]
    # The budget that the chart's default limit gives.
    with serving([*command, "--memory-budget=48Mi", *options], rig.folder / "sidecar.log") as pid:
        until("the sidecar listens", path.exists)
        yield Sidecar(pid, path, Metrics(port))


@contextlib.contextmanager
def alone(rig: Rig) -> Iterator[Sidecar]:
    with sidecar(rig, ["--bundle", rig.bundle("usual", [bench_checker()])]) as running:
        until("the checker runs", lambda: running.metrics.total("telltale_checkers_loaded"))
        yield running


def play(trace: Trace, connection: socket.socket, first_second: int) -> None:
    """Sends each event just after its end, with the trace moved to begin at `first_second`."""
    size = events.PER_SECOND // WRITES_PER_SECOND
    with trace.path.open("rb") as lines:
        for write in itertools.count():
            if not (chunk := b"".join(itertools.islice(lines, size))):
                return
            second = write // WRITES_PER_SECOND
            chunk = chunk.replace(b":%d" % (events.FIRST_SECOND + second), b":%d" % (first_second + second))
            time.sleep(max(0, first_second + (write + 1) / WRITES_PER_SECOND - time.time()))
            connection.sendall(chunk)


def over_its_socket(rig: Rig) -> Iterator[Row]:
    trace = events.trace(rig.folder, events.store, replays.EVENTS, replays.KEYS)
    with trace.path.open() as lines:
        gets = sum('"op":"get"' in line for line in lines)
    with alone(rig) as running, running.connect() as connection:
        before = cpu_seconds(running.pid)
        time.sleep(5)
        idle_cpu, idle_memory = (cpu_seconds(running.pid) - before) / 5, peak_memory(running.pid)
        before = cpu_seconds(running.pid)
        play(trace, connection, int(time.time()) + 1)
        until("every get is checked", lambda: running.metrics.total("telltale_checks_total") >= gets)
        cost = replays.Cost(1e9 * (cpu_seconds(running.pid) - before) / trace.events, peak_memory(running.pid))
        expect("the sidecar's violations", running.metrics.total("telltale_violations_total"), trace.planted)
        expect("the sidecar's gaps", running.metrics.total("telltale_gaps_total"), 0)
    yield replays.ratio(
        "The sidecar over its socket, against check", cost, replays.by_turns(replays.usual(rig))[0], 1.5
    )
    yield Row("The sidecar's resident memory, idle", idle_memory, "MiB", f"and {1000 * idle_cpu:.1f} millicores", 12)
    yield Row("The sidecar's resident memory, at its peak", cost.memory, "MiB", "100,000 events a second", 32)


def detection(rig: Rig) -> Iterator[Row]:
    rng = random.Random(1)
    delays: list[float] = []

    def send(op: str, args: dict[str, str], result: dict[str, object]) -> None:
        connection.sendall(json.dumps({"op": op, "args": args, "result": result, "time": time.time()}).encode() + b"\n")

    with alone(rig) as running, running.connect() as connection:
        connection.sendall(b'{"op":"telltale.vouch","args":{"standing":true}}\n')
        send("put", {"key": "k", "value": "v"}, {"revision": 1})
        while len(delays) < 101:
            # So that it does not fall in step with the sidecar's clock.
            time.sleep(rng.uniform(0, 0.02))
            sent = time.monotonic()
            send("get", {"key": "k"}, {"value": "lost", "revision": 1})
            until("it shows", lambda: running.metrics.total("telltale_violations_total") > len(delays), pause=0.0002)
            delays.append(1000 * (time.monotonic() - sent))
    detail = f"the median of {len(delays)}; the slowest took {max(delays):.0f} ms"
    yield Row("From a violating event to its metric", statistics.median(delays), "ms", detail, MAX_DELAY_MS + 10)


def beside_etcd(rig: Rig) -> Iterator[Row]:
    address, peer, seconds = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", 30
    with tempfile.TemporaryDirectory(dir=rig.folder) as data, alone(rig) as running:
        command = ["etcd", f"--data-dir={data}", f"--listen-peer-urls={peer}", f"--initial-cluster=default={peer}"]
        command += [f"--initial-advertise-peer-urls={peer}"]
        command += [f"--{kind}-client-urls=http://{address}" for kind in ("listen", "advertise")]
        with serving(command, rig.folder / "etcd.log") as etcd:
            until("etcd serves", lambda: urllib.request.urlopen(f"http://{address}/health", timeout=5).status == 200)
            before = cpu_seconds(etcd), cpu_seconds(running.pid)
            load: Command = [rig.programs / "telltale-bench", "etcd", address, str(seconds)]
            client = json.loads(run(["env", f"TELLTALE_SOCKET={running.path}", *load]).output)
            time.sleep(2 * MAX_DELAY_MS / 1000)
            server, checking = cpu_seconds(etcd) - before[0], cpu_seconds(running.pid) - before[1]
        operations = client["operations"]
        expect("the events from etcd's client", running.metrics.total("telltale_events_total"), 2 * operations)
        expect("the gaps in etcd's events", running.metrics.total("telltale_gaps_total"), 0)
        if running.metrics.total("telltale_checks_total", 'verdict="passed"') < operations / 4:
            raise WrongResult("too few of etcd's reads were checked")
        expect("etcd's violations", running.metrics.total("telltale_violations_total"), 0)
    parts = {"the workload": client["own"] + server, "the client library": client["reporting"], "the sidecar": checking}
    detail = ", ".join(f"{name} {1e6 * cpu / operations:.1f} µs" for name, cpu in parts.items())
    share = 100 * (client["reporting"] + checking) / parts["the workload"]
    detail += f" for each of {operations / seconds:,.0f} operations a second"
    yield Row("The Rust client and the sidecar, of an etcd workload's CPU", share, "%", detail, 2)
