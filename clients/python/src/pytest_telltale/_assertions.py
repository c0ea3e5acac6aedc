"""Reports the `assert` statements that passed."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading

import pytest

from telltale import Session, _context, _values

_MAX_FOR_A_TEST = 1000
_MAX_VALUES = 16
_MAX_BYTES = 4096


def enable(config: pytest.Config) -> None:
    """pytest gives a plugin no public way to do this. If these private ones go, traces only lack their assertions."""
    getattr(config, "_inicache", {})["enable_assertion_pass_hook"] = True
    # pytest's cached bytecode does not say whether it calls the hook, so a recording needs its own.
    rewrite = sys.modules.get("_pytest.assertion.rewrite")
    if rewrite and not getattr(rewrite, "PYC_TAIL", ".telltale").startswith(".telltale"):
        vars(rewrite)["PYC_TAIL"] = ".telltale" + rewrite.PYC_TAIL


class _Compared(threading.local):
    def __init__(self) -> None:
        self.values: collections.deque[object] = collections.deque(maxlen=_MAX_VALUES)


class Assertions:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.compared = _Compared()
        self.room = 0

    def pytest_runtest_logstart(self) -> None:
        self.compared = _Compared()
        self.room = _MAX_FOR_A_TEST

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        """pytest asks this of each comparison in an assertion, just before it says that the assertion passed."""
        for value in (left, right) if self.room > 0 else ():
            with contextlib.suppress(Exception):
                copy = _values.snapshot(value, _values.CHEAP)
                data = _values.encode(copy, _values.WHOLE).json
                # Two values that were not captured would look equal.
                is_captured = _values.UNCAPTURED.encode() not in data
                if is_captured and len(data) <= _MAX_BYTES and copy not in self.compared.values:
                    self.compared.values.append(copy)

    def pytest_assertion_pass(self, orig: str) -> None:
        values = list(self.compared.values)
        self.compared.values.clear()
        if self.room > 0 and _context.test is not None:
            self.room -= 1
            self.session.emit("telltale.test.assert", {"source": orig[:_MAX_BYTES], "values": values})
