"""The tap on a real Redis: its rights, its faults, and what it sees. Each store's own tests also run through it."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
import redis
from harness import Server, free_port, program, shipped, until
from harness.sidecar import CLI
from harness.tap import TAP, Host
from redis_workload import connect

KEPT = "acknowledged-writes-are-kept"
# From the last event to the last verdict.
HORIZON = 1


def bundle(*ports):
    """It gets over a tap's death in a second. The examples are written for the usual limits."""
    quick = shipped("redis", ports, maxDelay="100ms", maxDuration="1s", maxUnknown="1s")
    for checker in quick["spec"]["checkers"]:
        del checker["examples"]
    return quick


def plain(port):
    return redis.Redis("127.0.0.1", port, socket_timeout=60, retry=None)


def loses_a_write(sidecar, server):
    """Crashes a server that keeps nothing, until the sidecar has caught it."""

    def is_caught():
        passed = sidecar.counts().passed
        with plain(server.port) as client:
            until(lambda: client.set("lost", 1) and client.get("lost") and sidecar.counts().passed > passed, "a pass")
        server.restart()
        with plain(server.port) as client:
            assert client.get("lost") is None
        return sidecar.finish(HORIZON).live.violations

    until(is_caught, "the lost write to be caught")
    assert sidecar.violations(KEPT) == sidecar.violations()


@contextlib.contextmanager
def busy_client(port):
    """It reads its own writes, so a write that the tap misses in silence is a violation. No request may fail."""
    stop, errors = threading.Event(), []

    def work():
        try:
            with plain(port) as client:
                for value in iter(lambda: os.urandom(4).hex(), None):
                    client.set("key", value)
                    for _ in range(5):
                        assert client.get("key").decode() == value
                        if stop.wait(0.003):
                            return
        except Exception as error:
            errors.append(error)

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        stop.set()
        worker.join()
    assert not errors


@pytest.mark.parametrize("is_own", [True, False], ids=["in the sidecar", "apart"])
def test_a_crash_is_no_gap(start_tap, start_redis, is_own):
    server = start_redis()
    sidecar = start_tap(bundle(server.port), is_own=is_own)
    with plain(server.port) as client:
        # It fills packets of 64 KiB.
        client.set("large", os.urandom(1 << 20))
        client.get("large")
    loses_a_write(sidecar, server)
    assert not sidecar.gaps() and not sidecar.is_blind()


def test_a_killed_tap_is_blindness_and_then_a_gap(start_tap, start_redis):
    server = start_redis()
    sidecar = start_tap(bundle(server.port))
    with busy_client(server.port):
        until(lambda: sidecar.counts().passed, "a pass")
        sidecar.tap.kill()
        until(lambda: "no tap is connected" in sidecar.log(), "the absence to be told")
        assert sidecar.is_blind() and sidecar.tap_gaps("restart")
        sidecar.tap.start(wait=False)
        until(lambda: "older than the tap" in sidecar.log(), "the old connection to be told")
    assert sidecar.tap_gaps("old_connection")
    sidecar.assert_silent(HORIZON)
    loses_a_write(sidecar, server)


def test_a_frozen_tap_is_blindness_and_what_its_ring_drops_is_a_gap(start_tap, start_redis):
    server = start_redis()
    sidecar = start_tap(bundle(server.port))
    with busy_client(server.port), plain(server.port) as reader:
        reader.set("tail", "old")
        until(lambda: sidecar.counts().passed, "a pass")
        sidecar.tap.process.send_signal(signal.SIGSTOP)
        until(lambda: "stopped vouching" in sidecar.log(), "the freeze to be told")
        # The ring is full by now, and no sequence number will ever show this connection.
        with plain(server.port) as unseen:
            unseen.set("tail", "new")
        sidecar.tap.process.send_signal(signal.SIGCONT)
        until(lambda: sidecar.tap_gaps("lost_packets"), "a gap")
    with plain(server.port) as reader:
        assert reader.get("tail") == b"new"
    until(lambda: sidecar.metric("telltale_tap_dropped_packets_total"), "the drops to be counted")
    sidecar.assert_silent(HORIZON)


def test_a_flood_behind_a_frozen_sidecar_is_a_gap(start_tap, start_redis):
    server = start_redis()
    sidecar = start_tap(bundle(server.port))
    with busy_client(server.port), plain(server.port) as flood:
        until(lambda: sidecar.counts().passed, "a pass")
        sidecar.server.process.send_signal(signal.SIGSTOP)
        # More than the ring and the tap's queue hold together.
        for _ in range(1000):
            flood.mset({f"{number:0250}": 1 for number in range(100)})
        sidecar.server.process.send_signal(signal.SIGCONT)
        until(lambda: sidecar.tap_gaps("queue_full") or sidecar.tap_gaps("lost_packets"), "a gap")
        until(sidecar.is_blind, "the loss to be told")
    sidecar.assert_silent(HORIZON)


def test_connections_are_still_followed_after_the_sidecar_restarts(start_tap, start_redis):
    server = start_redis()
    sidecar = start_tap(bundle(server.port))
    with busy_client(server.port):
        until(lambda: sidecar.counts().passed, "a pass")
        sidecar.server.restart()
        until(lambda: sidecar.counts().passed > 20, "passes on the same connection")
    sidecar.assert_silent(HORIZON)
    assert not sidecar.metric("telltale_tap_gaps_total")


@pytest.mark.parametrize(
    ("sent", "cause", "told"),
    [(b"\x16\x03\x01\x02\x00\x01", "encrypted", "is encrypted"), (b"*1\r\n:1\r\n", "wrong_protocol", "not of the")],
)
def test_what_cannot_be_read_is_named(start_tap, start_redis, sent, cause, told):
    server = start_redis()
    sidecar = start_tap(bundle(server.port))
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(sent)
        until(lambda: told in sidecar.log(), "the cause to be told")
    assert sidecar.tap_gaps(cause) and sidecar.is_blind()


def test_only_the_ports_of_its_arguments_are_read(start_tap, start_redis):
    server = start_redis()
    sidecar = start_tap(bundle(server.port), options=["--ports", free_port(), "--interface", "lo"], wait=False)
    until(lambda: f"started without port {server.port}" in sidecar.log(), "the refusal to be told")
    assert sidecar.is_blind()
    with plain(server.port) as client:
        client.set("key", 1)
    # As it ends, a tap sends all that it has read.
    sidecar.tap.stop()
    assert not sidecar.metric("telltale_events_total")


@pytest.mark.parametrize("has_capability", [True, False])
def test_it_needs_no_root_keeps_no_capability_and_runs_on_without_one(start_tap, start_redis, cleanup, has_capability):
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    folder.chmod(0o755)
    copy = shutil.copy(TAP, folder)
    subprocess.run(["setcap", "cap_net_raw+p", copy], check=True)
    user = ["setpriv", "--reuid=65532", "--regid=65532", "--clear-groups"]
    user += ["--bounding-set=-all,+net_raw" if has_capability else "--bounding-set=-all"]
    server = start_redis()
    sidecar = start_tap(bundle(server.port), launcher=user, program=copy, wait=False)
    Path(sidecar.socket).parent.chmod(0o777)
    until(lambda: ("no traffic" if has_capability else "lacks the NET_RAW") in sidecar.log(), "the tap to report")
    for thread in Path(f"/proc/{sidecar.tap.process.pid}/task").iterdir():
        assert "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000" in (thread / "status").read_text()
    assert sidecar.is_blind() != has_capability
    sidecar.tap.stop()
    assert sidecar.tap.process.returncode == 0


def test_a_pods_server_has_one_name_at_every_address_and_its_own_calls_are_left_out(start_tap, cleanup, tmp_path):
    pod, peer = (cleanup.enter_context(contextlib.closing(Host())) for _ in range(2))
    pod.join(peer)
    options = ["--ports", "6379", "--pod-name", "redis-0"]
    sidecar = start_tap(bundle(6379), launcher=pod.enter, options=options)
    assert "nothing listens on it" in sidecar.log()

    def send(host, address, command):
        code = "import socket, sys; s = socket.create_connection((sys.argv[1], 6379)); "
        code += "s.sendall(sys.argv[2].encode() + b'\\r\\n'); print(s.recv(999).decode().split()[-1])"
        return host.run(sys.executable, "-c", code, address, command).strip()

    for name, host in (("pod", pod), ("peer", peer)):
        command = [*host.enter, program("redis-server"), "--save", "", "--protected-mode", "no"]
        server = Server([*command, "--repl-diskless-sync-delay", 0], None, tmp_path / f"{name}.log")
        cleanup.callback(server.start(wait=False).kill)
        until(lambda host=host: send(host, "127.0.0.1", "PING"), ignoring=subprocess.CalledProcessError)

    with sidecar.tail() as events:
        send(pod, "10.9.0.2", "SET key of-the-peer")
        for host, address in ((peer, "10.9.0.1"), (peer, "fd09::1"), (pod, "127.0.0.1"), (pod, "10.9.0.1")):
            send(host, address, f"SET key {address}")
        send(pod, "::1", "REPLICAOF 10.9.0.2 6379")
        until(lambda: send(pod, "::1", "GET key") == "of-the-peer", "the replica to sync")
        send(pod, "::1", "REPLICAOF NO ONE")
        send(pod, "::1", "DEL key")
        until(lambda: any(event["op"] == "del" for event in events), "the last event")
    seen = [(event["op"], event["args"]["space"]) for event in events if event["op"] in ("set", "get", "del")]
    assert seen == 4 * [("set", "redis-0:6379/0")] + [("del", "10.9.0.2:6379/0")]
    assert sidecar.tap_gaps("sweep") == sidecar.metric("telltale_tap_gaps_total") > 0


def test_its_events_equal_the_wrappers(start_tap, start_sidecar, start_redis):
    server = start_redis()
    tapped, wrapped = start_tap(bundle(server.port)), start_sidecar("redis")
    with tapped.tail() as from_tap, connect(server.port) as client:
        client.set("a", "1")
        client.set("a", "2", nx=True)
        client.set("b", "2", px=60_000, get=True)
        client.mset({"c": "1", "d": "3"})
        client.mget("a", "b", "none")
        client.exists("a")
        client.pexpire("a", 90_000)
        client.persist("a")
        client.incr("n")
        client.pipeline().set("a", "3").get("a").execute()
        client.getdel("c")
        with client.lock("lock", timeout=60) as lock:
            lock.extend(5)
        client.delete("last")
        until(lambda: any(event["args"].get("key") == "last" for event in from_tap), "the last event")
    from_wrapper = [event for event in wrapped.events()[:-1] if event["outcome"] != "started"]

    def comparable(events):
        """The two have their own names for the data set, and their own digests."""
        digests = {}

        def fields(part):
            kept = {name: value for name, value in (part or {}).items() if name != "space"}
            return kept | {
                it: digests.setdefault(kept[it], len(digests)) for it in ("value", "was", "now") if kept.get(it)
            }

        return [(e["op"], e.get("outcome", "ok"), fields(e["args"]), fields(e.get("result"))) for e in events]

    assert comparable(from_tap) == comparable(from_wrapper) and len(from_tap) > 15


def test_record_keeps_the_traffic_of_a_command(start_redis, tmp_path):
    port = start_redis().port
    code = f"import redis; client = redis.Redis('127.0.0.1', {port}); client.set('a', 1); client.get('a'); exit(3)"
    record = [CLI, "record", "--out", tmp_path / "traces", "--tap", f"{port}=Redis", "--tap-interface", "lo"]
    done = subprocess.run([*record, sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 3 and "Recorded 2 events" in done.stderr and "warning" not in done.stderr, done.stderr
    [trace] = (tmp_path / "traces").iterdir()
    events = [json.loads(line) for line in trace.read_text().splitlines()]
    assert [event["op"] for event in events if "id" in event and event.get("outcome") != "started"] == ["set", "get"]
