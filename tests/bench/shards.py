"""Real shards of the aggregator, fed by a real sidecar. Only the operator is a stand-in."""

import contextlib
import hashlib
import json
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import events
import replays
from rig import Command, Json, Rig, Row, bench_checker, cpu_seconds, expect, free_port, serving, until
from sidecars import Metrics, play, sidecar
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

NAMESPACE, TICKET, HOST = "bench", "ticket", "localhost"


def _certificate(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def _orders(ports: list[int], certificate: Path, key: Path) -> dict[str, Json]:
    """By the token of each caller."""
    program = {"checker": bench_checker(scope="Workload")}
    assignment = {
        "bundle": "bench",
        "bundleNamespace": NAMESPACE,
        "revision": "r",
        "mode": "Alerting",
        "program": program,
    }
    feeds = {"shards": [f"127.0.0.1:{port}" for port in ports], "serverName": HOST, "ticket": TICKET}
    orders: dict[str, Json] = {"sidecar": {"assignments": [assignment | {"id": "a"}], "feeds": feeds}}
    pod = {"uid": "u", "name": "bench", "ticketHash": hashlib.sha256(TICKET.encode()).hexdigest()}
    for index in range(len(ports)):
        shard = {
            "shard": {"index": index, "count": len(ports)},
            "credentials": {"certificate": certificate.read_text(), "key": key.read_text()},
            "workloads": [{"namespace": NAMESPACE, "pods": [pod], "assignments": ["a"]}],
        }
        orders[f"shard-{index}"] = {"assignments": [assignment | {"id": f"{NAMESPACE}/a"}], "shard": shard}
    return orders


@contextlib.contextmanager
def _operator(orders: dict[str, Json], certificate: Path, key: Path) -> Iterator[int]:
    """Gives its port."""

    def link(connection: ServerConnection) -> None:
        assert connection.request
        token = connection.request.headers["authorization"].removeprefix("Bearer ")
        with contextlib.suppress(ConnectionClosed):
            connection.send(json.dumps({"type": "orders"} | orders[token]))
            for _ in connection:
                connection.send(json.dumps({"type": "heartbeat"}))

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serve(link, "127.0.0.1", 0, ssl=tls) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


def _cpu_of_each(rig: Rig, count: int, trace: events.Trace) -> tuple[list[float], float]:
    """That of each shard, and the sidecar's."""
    certificate, key = _certificate(rig.folder)
    ports = [free_port() for _ in range(count)]
    with contextlib.ExitStack() as stack:
        operator = stack.enter_context(_operator(_orders(ports, certificate, key), certificate, key))

        def linked(token: str) -> list[str]:
            (rig.folder / token).write_text(token)
            options = [f"--operator={HOST}:{operator}", f"--operator-ca={certificate.read_text()}"]
            return [*options, f"--token-file={rig.folder / token}"]

        pids, metrics = [], []
        for index, port in enumerate(ports):
            metrics_port, name = free_port(), f"shard-{index}"
            command: Command = [rig.programs / "telltale-sidecar", "--aggregator", f"--feed-port={port}", *linked(name)]
            pids.append(
                stack.enter_context(serving([*command, f"--metrics-port={metrics_port}"], rig.folder / f"{name}.log"))
            )
            metrics.append(Metrics(metrics_port))

        def total(name: str) -> float:
            return sum(shard.total(name) for shard in metrics)

        until("the shards have their checker", lambda: total("telltale_checkers_loaded") == count)
        feeder = stack.enter_context(sidecar(rig, linked("sidecar")))
        until("the feeds are up", lambda: total('telltale_gaps_total{cause="feed"}') == count)
        before = [cpu_seconds(pid) for pid in [*pids, feeder.pid]]
        play(trace, stack.enter_context(feeder.connect()), int(time.time()) + 2)
        until("every event has come", lambda: total("telltale_events_total") == trace.events)
        # The last of them wait for any that might overtake them.
        time.sleep(1)
        # This sender does not vouch, so failures wait for maxDuration.
        until("the verdicts are final", lambda: total("telltale_violations_total") >= trace.planted, pause=0.5)
        *shards, relaying = [cpu_seconds(pid) - cpu for pid, cpu in zip([*pids, feeder.pid], before, strict=True)]
        expect("the shards' violations", total("telltale_violations_total"), trace.planted)
        return shards, relaying


def two_against_one(rig: Rig) -> Iterator[Row]:
    trace = events.trace(rig.folder, events.store, replays.EVENTS, replays.KEYS)
    ([one], _), (two, relaying) = (_cpu_of_each(rig, count, trace) for count in (1, 2))
    each = [f"{1e9 * cpu / trace.events:,.0f} ns" for cpu in (*two, one, relaying)]
    detail = f"{each[0]} and {each[1]} against {each[2]} per event; the sidecar took {each[3]} to relay it"
    yield Row("The busier of two shards, against one", max(two) / one, "times", detail, 0.6)
