"""All that was done and seen in a run. Times are Unix seconds."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import get_args


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    start: float
    end: float


@dataclass(frozen=True)
class Request:
    id: int
    target: str
    start: float
    end: float
    # The checker that it was asked to violate.
    plant: str = ""
    error: str = ""
    # The pod that answered. For an admission, Telltale's namespace if the pod got its sidecar.
    served_by: str = ""


@dataclass(frozen=True)
class Reading:
    """One scrape of one process. `observer.condense` names the values."""

    time: float
    pod: str
    process: str
    values: dict[str, float]


@dataclass(frozen=True)
class Start:
    """A container that began during the run."""

    time: float
    pod: str
    container: str


@dataclass(frozen=True)
class Load:
    """A checker began to run, which is a gap."""

    time: float
    pod: str
    bundle: str


@dataclass(frozen=True)
class Violation:
    time: float
    pod: str
    bundle: str
    request: int


@dataclass(frozen=True)
class Stored:
    """What the API server has for a bundle at the end: its evidence, and the sums of its Findings."""

    bundle: str
    checks: int
    passed: int
    violations: int


@dataclass
class Ledger:
    start: float = 0
    end: float = 0
    span_requests: int = 0
    # Faults that could not be injected.
    mishaps: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    starts: list[Start] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    stored: list[Stored] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def open(cls, path: Path) -> "Ledger":
        saved = json.loads(path.read_text())
        for column in fields(cls):
            for row in get_args(column.type):
                saved[column.name] = [row(**it) if isinstance(it, dict) else it for it in saved[column.name]]
        return cls(**saved)
