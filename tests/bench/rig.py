"""What every measurement needs: the programs, their CPU and memory, and a row to report in."""

import contextlib
import ctypes
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

MIB = 1 << 20
Command = Sequence[str | Path]
Json = Any


class WrongResult(Exception):
    """A figure is worth nothing if the verdicts behind it are wrong."""


def expect(what: str, found: float, wanted: float) -> None:
    if found != wanted:
        raise WrongResult(f"{what}: {found:g}, not {wanted:g}")


@dataclass(frozen=True)
class Row:
    measure: str
    figure: float
    unit: str
    detail: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        if self.at_most is not None:
            target = f"at most {self.at_most:g}: {'met' if self.figure <= self.at_most else 'MISSED'}"
        elif self.at_least is not None:
            target = f"at least {self.at_least:g}: {'met' if self.figure >= self.at_least else 'MISSED'}"
        else:
            target = ""
        return f"{self.measure:<58}{self.figure:>8.2f} {self.unit:<6}{target:<22}{self.detail}"


@dataclass(frozen=True)
class Rig:
    programs: Path
    folder: Path

    def bundle(self, name: str, checkers: list[Json], events: Json = None) -> Path:
        manifest = bench_bundle()
        manifest["spec"]["events"] = events
        manifest["spec"]["checkers"] = checkers
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(manifest))
        return path


def bench_bundle() -> Json:
    return yaml.safe_load(Path(__file__).with_name("bundle.yaml").read_text())


def bench_checker(**changes: Json) -> Json:
    return bench_bundle()["spec"]["checkers"][0] | changes


def cpu_seconds(pid: int) -> float:
    """Of all its threads, in user and system mode. It can be read until the process has been waited for."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def peak_memory(pid: int) -> float:
    """Resident, in MiB. It is 0 once the process has ended."""
    found = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


@dataclass(frozen=True)
class Run:
    cpu: float
    memory: float
    output: str


def run(command: Command, stderr: int | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as output, subprocess.Popen(command, stdout=output, stderr=stderr) as process:
        # The peak that `wait4` gives would count this process's own.
        memory = 0.0
        while peak := peak_memory(process.pid):
            memory = peak
            time.sleep(0.005)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        cpu = cpu_seconds(process.pid)
        output.seek(0)
        return Run(cpu, memory, output.read())


@contextlib.contextmanager
def serving(command: Command, log: Path) -> Iterator[int]:
    """Gives its process id."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def until(what: str, holds: Callable[[], object], seconds: float = 60, pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if holds():
                return
        time.sleep(pause)
    raise TimeoutError(f"gave up waiting until {what}")
