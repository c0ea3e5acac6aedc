"""Drives the Python client for the conformance suite, whose conftest.py lists the commands."""

import sys
from concurrent.futures import ThreadPoolExecutor
from signal import SIG_DFL, SIGPIPE, signal

import telltale

signal(SIGPIPE, SIG_DFL)
session, operations = telltale.Session(), {}


def work(count):
    for _ in range(int(count)):
        session.operation("put", {"key": "raced"}).ok()


for line in sys.stdin:
    command, *words = line.split()
    if command == "begin":
        operations[words[0]] = session.operation("put", {"key": words[0]})
    elif command == "ok":
        operations.pop(words[0]).ok({"revision": 7})
    elif command == "emit":
        for _ in range(int(words[0])):
            session.emit("tick", {"fill": "x" * int(words[1])})
    else:
        with ThreadPoolExecutor(int(words[0])) as pool:
            list(pool.map(work, [words[1]] * int(words[0])))
    print("done", flush=True)
