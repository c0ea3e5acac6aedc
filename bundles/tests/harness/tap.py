"""The real tap and the real sidecar, on the traffic of clients that know nothing of Telltale."""

import contextlib
import http.client
import json
import socket
import subprocess
import tempfile
import threading
import time

import yaml

from .process import PATIENCE, Server, free_port, until
from .sidecar import BUNDLES, SIDECAR, Sidecar, Verdicts

TAP = SIDECAR.with_name("telltale-tap")
PROTOCOLS = {"redis": "Redis", "etcd": "Etcd", "zookeeper": "ZooKeeper", "nats": "NATS"}


def shipped(system, ports, **events):
    """The ready-made bundle, with a Wire source for each port."""
    bundle = yaml.safe_load((BUNDLES / system / "bundle.yaml").read_text())
    sources = [{"name": f"p{port}", "type": "Wire", "protocol": PROTOCOLS[system], "port": port} for port in ports]
    bundle["spec"]["events"].update(events, sources=sources)
    return bundle


class TappedSidecar(Sidecar):
    """It reads loopback. Connect clients after it has started, since older connections cannot be read.

    With `is_own`, the sidecar runs the tap itself. Otherwise `tap` is a process, which `launcher` may start.
    """

    def __init__(self, bundle, folder, *, is_own=False, launcher=(), program=TAP, options=(), wait=True):
        self.system = bundle["metadata"]["name"]
        self.bundle = folder / "tapped.json"
        self.bundle.write_text(json.dumps(bundle))
        self.recording = folder / "tapped.log"
        self._sockets = tempfile.TemporaryDirectory()
        self.socket, port = f"{self._sockets.name}/events", free_port()
        command = [SIDECAR, "--bundle", self.bundle, "--listen", f"127.0.0.1:{port}"]
        command += ["--tap", "lo"] if is_own else ["--socket", self.socket]
        self.server = Server(command, port, self.recording, env={}).start()
        ports = ",".join(str(source["port"]) for source in bundle["spec"]["events"]["sources"])
        options = options or ["--ports", ports, "--interface", "lo"]
        self.tap = Server([*launcher, program, "--socket", self.socket, *options], None, folder / "tap.log")
        if not is_own:
            self.tap.start(wait=False)
        if wait:
            until(lambda: "has had no traffic" in self.log(), "the tap to report")

    def close(self):
        self.tap.kill()
        self.server.kill()
        self._sockets.cleanup()

    def log(self):
        return self.recording.read_text()

    def is_blind(self):
        return self.metric("telltale_tap_blind") == 1

    def tap_gaps(self, cause):
        return self.metric("telltale_tap_gaps_total", cause=cause)

    def catches_only(self, checker):
        self.catches(checker)
        assert self.finish(0).live.violations == self.violations(checker), self.log()

    def idle_checkers(self):
        """There is no recording to replay."""
        return []

    def finish(self, horizon=15.0):
        """Gives the verdicts once `horizon` has passed and the counts stand still. The clients must be quiet."""
        due, last = time.monotonic() + horizon, None

        def is_settled():
            nonlocal last
            time.sleep(0.3)
            previous, last = last, self.counts()
            return time.monotonic() > due and last.passed and previous in (last, None) or last.violations

        with contextlib.suppress(AssertionError):
            until(is_settled, timeout=horizon + 5)
        return Verdicts(self.counts(), {}, [])

    @contextlib.contextmanager
    def tail(self):
        """Gives a list, to which the completed events are added as they come."""
        events = []

        def follow():
            with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
                for entry in map(json.loads, response):
                    if entry.get("event", {"outcome": "started"}).get("outcome") != "started":
                        events.append(entry["event"])

        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=PATIENCE)
        connection.request("GET", "/v1/tail")
        stream, response = connection.sock, connection.getresponse()
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield events
        finally:
            stream.shutdown(socket.SHUT_RDWR)
            follower.join()
            connection.close()


class Host:
    """A network namespace, which has no route out. `enter` goes before a command that is to run in it."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], **pipes)
        self._holder.stdout.readline()
        self.enter = ["nsenter", "--net", "--target", str(self._holder.pid)]
        self.run("ip", "link", "set", "lo", "up")

    def run(self, *command):
        return subprocess.run([*self.enter, *map(str, command)], check=True, stdout=subprocess.PIPE, text=True).stdout

    def join(self, other):
        """This becomes 10.9.0.1 and fd09::1, and the other 10.9.0.2 and fd09::2."""
        self.run("ip", "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", other._holder.pid)
        for number, host in enumerate((self, other), 1):
            host.run("ip", "address", "add", f"10.9.0.{number}/24", "dev", "eth0")
            host.run("ip", "address", "add", f"fd09::{number}/64", "dev", "eth0", "nodad")
            host.run("ip", "link", "set", "eth0", "up")

    def close(self):
        self._holder.communicate()
