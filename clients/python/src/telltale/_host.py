"""What the sender needs of the process, whatever server runs it and whatever a library has patched."""

from __future__ import annotations

import functools
import importlib
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any


def _unpatched(module: str, name: str) -> Any:
    """Under gevent, a real thread goes on while the application's greenlets keep the hub waiting."""
    gevent = sys.modules.get("gevent.monkey")
    return gevent.get_original(module, name) if gevent else getattr(importlib.import_module(module), name)


# In a `partial`, since tools that fake the clock replace each module's references to it.
_time_ns = functools.partial(time.time_ns)
sleep: Callable[[float], None] = _unpatched("time", "sleep")


def now() -> int:
    return _time_ns() // 1000


def program() -> str:
    words = getattr(sys, "argv", None) or [""]
    name = os.path.basename(words[0])
    return name if name and not name.startswith("-") else "python"


def can_run_threads(*, has_missed_fork: bool) -> bool:
    """After a fork that Python was not told of, its own locks may still count the parent's threads."""
    uwsgi: Any = sys.modules.get("uwsgi")
    if hasattr(uwsgi, "worker_id"):
        # A thread that waits for the GIL while the master forks would hang the new worker.
        return bool(getattr(uwsgi, "has_threads", False) and uwsgi.worker_id())
    return not has_missed_fork


def start_thread(run: Callable[[], None]) -> bool:
    """`threading` would wait for the thread, and take locks that a signal handler or a fork may find held."""

    def run_without_signals() -> None:
        # A signal that the application blocks later, to take it with `sigwait`, would otherwise go to this thread.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        run()

    try:
        _unpatched("_thread", "start_new_thread")(run_without_signals, ())
    except RuntimeError:
        return False
    return True
