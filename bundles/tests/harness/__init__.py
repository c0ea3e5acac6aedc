"""Real servers, the real sidecar and a faulty network, all on loopback."""

from .process import Server, free_port, program, until, version
from .proxy import Proxy
from .sidecar import Counts, Sidecar, Verdicts
from .tap import TappedSidecar, shipped
from .workload import run_healthy

__all__ = [
    "Counts",
    "Proxy",
    "Server",
    "Sidecar",
    "TappedSidecar",
    "Verdicts",
    "free_port",
    "program",
    "run_healthy",
    "shipped",
    "until",
    "version",
]
