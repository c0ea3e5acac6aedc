"""The real sidecar, alone."""

import contextlib
import http.client
import os
import subprocess
import threading
import time
from pathlib import Path

CLIENTS = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("TELLTALE_TEST_SIDECAR", CLIENTS.parent / "target/debug/telltale-sidecar"))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Sidecar:
    def __init__(self, process):
        self.signal = process.send_signal
        self.address = next(line for line in process.stderr if "events on http://" in line).split("//")[1].strip()
        self.reader = threading.Thread(target=process.stderr.read)
        self.reader.start()

    def metric(self, prefix, label=""):
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return sum(int(line.split()[-1]) for line in lines if line.startswith(prefix) and label in line)

    def checks(self, verdict=""):
        return self.metric("telltale_checks_total", verdict and f'verdict="{verdict}"')

    def violations(self):
        return self.metric("telltale_violations_total")

    def catches_a_wrong_read(self, session):
        """`until` repeats the fault, since a check that is close to a gap is inconclusive."""
        session.emit("put", {"value": 1})
        session.emit("get", result=2)
        return self.violations() > 0


@contextlib.contextmanager
def running(path, bundle=CLIENTS / "register.yaml"):
    assert PROGRAM.exists(), f"{PROGRAM} is missing; run `cargo build -p telltale-sidecar`"
    command = [PROGRAM, "--bundle", bundle, "--listen", "127.0.0.1:0", "--socket", path]
    with subprocess.Popen(command, env={}, stderr=subprocess.PIPE, text=True) as process:
        try:
            sidecar = Sidecar(process)
            until(lambda: sidecar.metric("telltale_checkers_loaded") and os.path.exists(path))
            yield sidecar
        finally:
            process.kill()
