"""What the tap costs beside Redis, with its decoding and no checking. It needs root."""

import contextlib
import json
import os
import socket
import statistics
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import Rig, Row, cpu_seconds, expect, free_port, peak_memory, run, serving, until

SERVERS = Path(os.environ.get("TELLTALE_TOOLS", Path.home() / ".cache/telltale-tools")) / "servers"
REQUESTS = 300_000
ROUNDS = 5
# The kinds of frame and an event's outcome, as in tap/src/frames/mod.rs.
NOTICE, EVENT, OK = 0, 1, 0


def beside_redis(rig: Rig) -> Iterator[Row]:
    ratios, shares, memory = [], [], 0.0
    for _ in range(ROUNDS):
        alone = load(rig, free_port())
        both, own, peak = load_with_a_tap(rig, free_port())
        ratios.append(100 * ((both + own) / alone - 1))
        shares.append(100 * own / alone)
        memory = max(memory, peak)
    detail = f"{min(ratios):.0f}% to {max(ratios):.0f}%; its own process is {statistics.median(shares):.0f}%"
    yield Row("The tap, added to the CPU of Redis and its client", statistics.median(ratios), "%", detail, at_most=20)
    yield Row("The tap's resident memory", memory, "MiB", "with its ring", at_most=48)


def load(rig: Rig, port: int) -> float:
    """The CPU of Redis and of 50 clients that set and get. It includes the kernel's copies into a tap's ring."""
    with serving(
        [SERVERS / "bin/redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""],
        rig.folder / "redis.log",
    ) as redis:
        until("Redis listens", lambda: is_listening(port))
        libraries = ":".join(map(str, SERVERS.glob("usr/lib/*-linux-gnu*")))
        options = f"-h 127.0.0.1 -p {port} -n {REQUESTS} -r 10000 -d 64 -t set,get --csv".split()
        client = run(["env", f"LD_LIBRARY_PATH={libraries}", SERVERS / "usr/bin/redis-benchmark", *options])
        return client.cpu + cpu_seconds(redis)


def is_listening(port: int) -> bool:
    with socket.create_connection(("127.0.0.1", port)):
        return True


def load_with_a_tap(rig: Rig, port: int) -> tuple[float, float, float]:
    """Gives the CPU of the load, and the tap's CPU and memory. This process stands in for the sidecar."""
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(tempfile.TemporaryDirectory()) + "/events"
        listener = stack.enter_context(socket.create_server(f"{path}.tap", family=socket.AF_UNIX))
        listener.settimeout(60)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        options = f"--ports {port} --interface lo --socket {path}".split()
        tap = stack.enter_context(
            subprocess.Popen([rig.programs / "telltale-tap", *options], stderr=subprocess.DEVNULL)
        )
        stack.callback(tap.terminate)
        connection = listener.accept()[0]
        order = json.dumps({"number": 1, "ports": {port: {"protocol": "Redis", "descriptors": []}}, "peers": {}})
        connection.sendall(struct.pack("<IB", len(order) + 1, NOTICE) + order.encode())
        received = pool.submit(connection.makefile("rb").read)
        cpu = load(rig, port)
        own, memory = cpu_seconds(tap.pid), peak_memory(tap.pid)
    connection.close()
    expect("requests that the tap reported", completions(received.result()), 2 * REQUESTS)
    return cpu, own, memory


def completions(frames: bytes) -> int:
    at = count = 0
    while at < len(frames):
        length, kind, _port, _role, outcome = struct.unpack_from("<IBHBB", frames, at)
        count += (kind, outcome) == (EVENT, OK)
        at += 4 + length
    return count
