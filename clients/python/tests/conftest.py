import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from telltale import _sender


@pytest.fixture
def path(monkeypatch):
    """Where the client sends. It is short, as a socket's path must be."""
    with tempfile.TemporaryDirectory() as folder:
        sender = _sender.Sender(f"{folder}/s")
        monkeypatch.setattr(_sender, "current", sender)
        yield sender.path
        sender.disconnect()


class Wire:
    def __init__(self, listener):
        self.listener = listener
        self.lines = None

    def accept(self):
        """Closes the connection, if there is one, and moves on to the next."""
        if self.lines:
            self.lines.close()
        with self.listener.accept()[0] as connection:
            connection.settimeout(60)
            self.lines = connection.makefile("rb")

    def read(self, count, *fields, started=False):
        """The next events, with or without the announcements."""
        if not self.lines:
            self.accept()
        numbered = (event for event in map(json.loads, self.lines) if "seq" in event)
        wanted = (event for event in numbered if started or event.get("outcome") != "started")
        events = [next(wanted) for _ in range(count)]
        return [[event.get(field) for field in fields] for event in events] if fields else events


@pytest.fixture
def wire(path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(60)
        listener.bind(path)
        listener.listen(1024)
        wire = Wire(listener)
        yield wire
        if wire.lines:
            wire.lines.close()


@pytest.fixture
def run(path):
    """Runs a program to its end, which must be clean."""

    def run(code, socket=path):
        env = {**os.environ, "TELLTALE_SOCKET": socket, "PYTHONPATH": str(Path(__file__).parents[1] / "src")}
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(code)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
