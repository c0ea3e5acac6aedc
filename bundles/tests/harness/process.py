"""Finds programs and runs them as servers."""

import functools
import os
import random
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

TOOLS = Path(os.environ.get("TELLTALE_TOOLS", Path.home() / ".cache/telltale-tools"))
PATIENCE = 120
# By the value of TELLTALE_SERVERS.
_FOLDERS = {"": f"{TOOLS}/servers/bin:{TOOLS}/bin", "newest": f"{TOOLS}/newest/bin"}
_given_ports = set()


def program(name):
    servers = os.environ.get("TELLTALE_SERVERS", "")
    assert servers in _FOLDERS, "TELLTALE_SERVERS must be empty or newest"
    path = shutil.which(name, path=_FOLDERS[servers])
    assert path, f"{name} is missing; run scripts/tools and scripts/servers {servers}"
    return path


@functools.cache
def version(name):
    """The version of the server that `program(name)` runs, such as `(3, 5, 16)`."""
    ask = "org.apache.zookeeper.version.VersionInfoMain" if name == "zookeeper-java" else "--version"
    said = subprocess.run([program(name), ask], capture_output=True, text=True, check=True).stdout
    return tuple(int(part) for part in re.search(r"(\d+)\.(\d+)\.(\d+)", said).groups())


def until(condition, what="a condition", *, ignoring=(), timeout=PATIENCE):
    """Gives the first true value of `condition()`. The exceptions in `ignoring` mean "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = condition()
            if value:
                return value
        except ignoring as error:
            value = error
        assert time.monotonic() < deadline, f"gave up waiting for {what}; last: {value!r}"
        time.sleep(0.02)


def free_port():
    """It is below the range for outgoing connections, so none takes it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(10_000, 24_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given_ports:
            _given_ports.add(port)
            return port


class Server:
    """A process that listens on `port`, and appends its output to `log`."""

    def __init__(self, command, port, log, env=None):
        self.command = [str(word) for word in command]
        self.port = port
        self.log = Path(log)
        self.env = env
        self.process = None

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.log.parent, env=self.env
            )
        if wait:
            self.wait_for_port()
        return self

    def wait_for_port(self):
        def is_listening():
            assert self.process.poll() is None, f"{self.command[0]} ended:\n{self.log.read_text()[-3000:]}"
            socket.create_connection(("127.0.0.1", self.port), timeout=5).close()
            return True

        until(is_listening, f"{self.command[0]} to listen", ignoring=OSError)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """Lets it shut down cleanly."""
        self.process.terminate()
        self.process.wait(PATIENCE)

    def restart(self, wait=True):
        """A crash, and a start with the same data."""
        self.kill()
        self.start(wait)
