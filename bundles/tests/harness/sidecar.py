"""The real sidecar, alone, with a bundle as it is shipped."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import telltale
from telltale import _sender

from .process import PATIENCE, Server, free_port, until
from .recorder import Recorder

BUNDLES = Path(__file__).parents[2]
SIDECAR = Path(os.environ.get("TELLTALE_TEST_SIDECAR", BUNDLES.parent / "target/debug/telltale-sidecar")).absolute()
CLI = Path(os.environ.get("TELLTALE_TEST_CLI", BUNDLES.parent / "target/debug/telltale")).absolute()


@dataclass(frozen=True)
class Counts:
    passed: int
    violations: int
    inconclusive: int
    errors: int


@dataclass(frozen=True)
class Verdicts:
    live: Counts
    # The sidecar counts passes only by bundle, so these two come from a replay of what it was sent.
    checkers: dict[str, Counts]
    violations: list[dict]


class Sidecar:
    """While it runs, this process's client sends to it. Make sessions and wrappers after it has started.

    Give other processes `socket` as their $TELLTALE_SOCKET.
    """

    def __init__(self, system, folder):
        assert SIDECAR.exists() and CLI.exists(), f"{SIDECAR} or {CLI} is missing; run `cargo build`"
        self.system = system
        self.bundle = BUNDLES / system / "bundle.yaml"
        self.recording = folder / "events.ndjson"
        # A socket's path must be short.
        self._sockets = tempfile.TemporaryDirectory()
        self.socket, own_socket = f"{self._sockets.name}/recorder", f"{self._sockets.name}/sidecar"
        port = free_port()
        command = [SIDECAR, "--bundle", self.bundle, "--listen", f"127.0.0.1:{port}", "--socket", own_socket]
        self.server = Server(command, port, folder / "sidecar.log", env={})
        self._recorder = Recorder(self.socket, own_socket, self.recording)
        self.server.start()
        until(lambda: self.metric("telltale_checkers_loaded") and os.path.exists(own_socket), "the checkers to load")
        _sender.current = _sender.Sender(self.socket)

    def close(self):
        telltale.flush()
        _sender.current.disconnect()
        _sender.current = _sender.Sender("")
        self._recorder.close()
        self.server.kill()
        self._sockets.cleanup()

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return _total(self._scrape(), name, **labels)

    def counts(self):
        """So far. Withdrawn violations count as inconclusive."""
        lines = self._scrape()
        passed, violations, inconclusive, errors = (
            _total(lines, "telltale_checks_total", verdict=verdict)
            for verdict in ("passed", "violation", "inconclusive", "error")
        )
        return Counts(passed, violations - _total(lines, "telltale_violations_withdrawn_total"), inconclusive, errors)

    def violations(self, checker=None):
        """So far, less those withdrawn."""
        lines, labels = self._scrape(), {"checker": checker} if checker else {}
        raised = _total(lines, "telltale_violations_total", **labels)
        return raised - _total(lines, "telltale_violations_withdrawn_total", **labels)

    def gaps(self):
        found = (re.fullmatch(r'telltale_gaps_total\{cause="(\w+)"\} (\d+)', line) for line in self._scrape())
        return {match[1]: int(match[2]) for match in found if match and match[2] != "0"}

    def catches(self, checker):
        until(lambda: self.violations(checker), f"a violation of {checker}; see {self.recording}")

    def catches_only(self, checker):
        self.catches(checker)
        assert self.accusers(self.events()) == {checker}

    def events(self):
        """All that this process has sent so far, and what has come from others."""
        assert telltale.flush(PATIENCE)
        self._wait_for_delivery()
        return [json.loads(line) for line in self._recorder.read().splitlines()]

    def accusers(self, events):
        """The checkers that find a violation in a replay of these events, which may have been edited."""
        lines = (json.dumps({**event, "seq": None}).encode() + b"\n" for event in events)
        checkers, _ = self._replay(b"".join(lines))
        assert not any(counts.errors for counts in checkers.values()), checkers
        return {name for name, counts in checkers.items() if counts.violations}

    def idle_checkers(self):
        return [name for name, counts in self._replay(self._recorder.read())[0].items() if not counts.passed]

    def finish(self, horizon=15.0):
        """Gives the verdicts on all that was sent. Call it once the clients are quiet.

        The sidecar is done when it has made as many checks as the replay. After a gap it may make fewer, so the wait
        also ends at `horizon`: the seconds from the last event until the bundle's last verdict is due.
        """
        assert telltale.flush(PATIENCE)
        due = time.monotonic() + horizon
        self._wait_for_delivery()
        checkers, violations = self._replay(self._recorder.read())
        expected = sum(_checks(counts) for counts in checkers.values())
        until(lambda: _checks(self.counts()) >= expected or time.monotonic() > due, timeout=horizon + PATIENCE)
        return Verdicts(self.counts(), checkers, violations)

    def assert_silent(self, horizon=15.0, passing=None, times=None):
        """No violation, checker error or bad event, live or replayed, and some check passed.

        Where there is a replay, the checker `passing` must have passed in it: at all, or so many `times`.
        """
        verdicts = self.finish(horizon)
        if passing and verdicts.checkers:
            passed = verdicts.checkers[passing].passed
            assert passed == times if times else passed, verdicts.checkers
        details = f"{verdicts.checkers}\n{json.dumps(verdicts.violations[:3], indent=1)}\n{self.recording}\n"
        details += self.server.log.read_text()[-3000:]
        for counts in (verdicts.live, *verdicts.checkers.values()):
            assert (counts.violations, counts.errors) == (0, 0), f"{counts}\n{details}"
        assert self.metric("telltale_events_dropped_total", reason="malformed") == 0, details
        assert verdicts.live.passed, details
        return verdicts

    def _wait_for_delivery(self):
        marker = telltale.Session()
        marker.emit("harness.end")
        until(lambda: marker.name.encode() in self._recorder.read()[-(1 << 22) :], "the recorder to catch up")
        sent = self._recorder.lines
        until(lambda: self.metric("telltale_events_total") >= sent, "the sidecar to read every event")

    def _replay(self, events):
        # The last event makes every deadline due.
        events += b'{"op":"harness.end","time":%d}\n' % (time.time() + 3600)
        done = subprocess.run([CLI, "check", self.bundle, "-", "-o", "json"], input=events, capture_output=True)
        assert done.stdout, done.stderr.decode()
        report = json.loads(done.stdout)
        assert report["rejected"] == 0, done.stderr.decode()
        checkers = {
            row["name"]: Counts(row["passed"], row["violations"], row["inconclusive"], row["errors"])
            for row in report["checkers"]
        }
        return checkers, report["violations"]

    def _scrape(self):
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=PATIENCE)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode().splitlines()


def _checks(counts):
    return counts.passed + counts.violations + counts.inconclusive + counts.errors


def _total(lines, name, **labels):
    series = (line for line in lines if line.startswith((name + "{", name + " ")))
    return sum(int(line.split()[-1]) for line in series if all(f'{k}="{v}"' in line for k, v in labels.items()))
