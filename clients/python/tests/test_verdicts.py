"""With the manual's bundle and the real sidecar, a correct store is never accused, and a wrong one is."""

import contextlib
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from real_sidecar import CLIENTS, running, until

import telltale

MAX_DURATION = 0.2
WRITER = """
import ctypes, os, signal, sys, telltale
session = telltale.Session()
def put(value):
    return session.operation("put", {"key": "a", "value": value})
"""


def manual_bundle(folder, events=""):
    [bundle] = re.findall(r"```yaml\n(apiVersion.*?)```", (CLIENTS.parent / "docs/clients.md").read_text(), re.S)
    path = folder / "bundle.yaml"
    path.write_text(bundle.replace("\nspec:\n", f"\nspec:\n  events: {{{events}}}\n"))
    return path


@pytest.fixture
def sidecar(path, tmp_path):
    """No sender here may be waited for as one that cannot vouch, which would take an hour."""
    with running(path, manual_bundle(tmp_path, "maxDuration: 1h")) as sidecar:
        yield sidecar


@pytest.fixture
def impatient_sidecar(path, tmp_path):
    with running(path, manual_bundle(tmp_path, f"maxDuration: {MAX_DURATION}s")) as sidecar:
        yield sidecar


@pytest.fixture
def environment(path):
    return {**os.environ, "TELLTALE_SOCKET": path, "PYTHONPATH": str(CLIENTS / "python/src")}


@contextlib.contextmanager
def process_group(command, environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def writer(code, environment):
    return process_group([sys.executable, "-c", WRITER + textwrap.dedent(code)], environment)


class Store:
    def __init__(self):
        self.data = {}

    def put(self, key, value):
        self.data[key] = value

    def get(self, key):
        return {"value": self.data.get(key)}


def outlast_max_duration(sidecar):
    """Waits until the sidecar has passed a check that came well after all those so far."""
    time.sleep(5 * MAX_DURATION)
    passed, store = sidecar.checks("passed"), telltale.wrap(Store())
    store.put("later", 1)
    store.get("later")
    until(lambda: sidecar.checks("passed") > passed)


def assert_only_a_planted_fault_is_caught(sidecar, checks):
    """The fault shows that verdicts are not held back, and that all the earlier ones are in."""
    inner = Store()
    store = telltale.wrap(inner)
    store.put("planted", 1)
    inner.put("planted", 2)
    store.get("planted")
    until(lambda: sidecar.checks() == checks + 1)
    assert (sidecar.violations(), sidecar.metric("telltale_gaps_total")) == (1, 0)


def test_eight_threads_on_a_correct_store(path, tmp_path):
    class Remote(Store):
        def put(self, key, value):
            time.sleep(random.random() / 500)
            super().put(key, value)
            time.sleep(random.random() / 500)

        def get(self, key):
            time.sleep(random.random() / 500)
            result = super().get(key)
            time.sleep(random.random() / 500)
            return result

    def work(thread):
        rng = random.Random(thread)
        for n in range(150):
            store.put(f"k{rng.randrange(4)}", f"{thread}.{n}")
            store.get(f"k{rng.randrange(4)}")

    with running(path, manual_bundle(tmp_path)) as sidecar, ThreadPoolExecutor(8) as pool:
        store = telltale.wrap(Remote())
        list(pool.map(work, range(8)))
        until(lambda: sidecar.checks() == 1200)
        assert sidecar.violations() == 0 and sidecar.checks("passed") >= 0.9 * 1200


def test_a_write_whose_reply_is_very_slow(impatient_sidecar):
    class Slow(Store):
        def put(self, key, value):
            super().put(key, value)
            if value == "new":
                applied.set()
                replied.wait()

    applied, replied, store = threading.Event(), threading.Event(), telltale.wrap(Slow())
    store.put("a", "old")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(store.put, "a", "new")
        try:
            applied.wait()
            assert store.get("a") == {"value": "new"}
            outlast_max_duration(impatient_sidecar)
        finally:
            replied.set()
    assert_only_a_planted_fault_is_caught(impatient_sidecar, checks=2)


def test_a_writer_that_is_frozen_and_then_killed(impatient_sidecar, environment):
    inner = Store()
    store = telltale.wrap(inner)
    store.put("a", "old")
    with writer("with put('new'): os.kill(os.getpid(), signal.SIGSTOP)", environment) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        inner.put("a", "new")
        store.get("a")
        outlast_max_duration(impatient_sidecar)
    assert_only_a_planted_fault_is_caught(impatient_sidecar, checks=2)


@pytest.mark.parametrize("fork", ["os.fork()", "ctypes.PyDLL(None).fork()"])
def test_a_child_that_writes_and_exits_at_once(sidecar, run, fork):
    code = f"""
        put(0).ok()
        for value in range(1, 21):
            if not {fork}:
                put(value).ok()
                os._exit(0)
            os.wait()
            session.operation("get", {{"key": "a"}}).ok({{"value": value}})
    """
    run(WRITER + textwrap.dedent(code))
    assert_only_a_planted_fault_is_caught(sidecar, checks=20)
    assert sidecar.checks("passed") == 20


def test_an_idle_child_does_not_hide_the_death_of_its_parent(sidecar, environment):
    code = """
        from telltale import _sender
        put(0).ok()
        while not _sender.current._has_thread_run:
            os.sched_yield()
        if not ctypes.PyDLL(None).fork():
            sys.stdin.read()
        os._exit(0)
    """
    with writer(code, environment) as process:
        assert process.wait() == 0
        assert_only_a_planted_fault_is_caught(sidecar, checks=0)


def test_a_write_in_a_generator_method(sidecar):
    class Streaming(Store):
        def put(self, key, value):
            yield "sending"
            super().put(key, value)
            yield "stored"

    store = telltale.wrap(Streaming())
    for value in range(10):
        list(store.put("a", -1))
        for _ in store.put("a", value):
            store.get("a")
        store.get("a")
    assert_only_a_planted_fault_is_caught(sidecar, checks=30)
    assert sidecar.checks("passed") >= 27


@pytest.mark.parametrize("threads", [[], ["--enable-threads"]])
def test_uwsgi_forks_after_an_event(sidecar, environment, tmp_path, threads):
    uwsgi = shutil.which("uwsgi_python3") or pytest.skip("uwsgi_python3 is missing; run `scripts/tools senders`")
    app = """
        put(0).ok()
        def application(request, respond):
            key = str(os.getpid())
            session.operation("put", {"key": key, "value": 1}).ok()
            session.operation("get", {"key": key}).ok({"value": 1})
            respond("200 OK", [])
            return []
    """
    (tmp_path / "app.py").write_text(WRITER + textwrap.dedent(app))
    address = environment["TELLTALE_SOCKET"] + "-http"
    options = ["--master", "--processes=2", f"--http-socket={address}", f"--wsgi-file={tmp_path}/app.py", *threads]
    with process_group([uwsgi, *options], environment):
        until(lambda: sidecar.metric("telltale_events_total") and os.path.exists(address))
        for _ in range(50):
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(60)
                client.connect(address)
                client.sendall(b"GET / HTTP/1.0\r\n\r\n")
                assert b"200 OK" in client.recv(100)
        # The workers are idle now. Without threads they hold the GIL, and run nothing.
        assert_only_a_planted_fault_is_caught(sidecar, checks=50)
        assert sidecar.checks("passed") == 50


class Order:
    def __init__(self, total):
        self.total = total


@pytest.mark.parametrize("make", [Order, lambda n: f"{n}" * 20_000], ids=["object", "digest"])
def test_wrong_reads_of_objects_and_long_values_are_caught(sidecar, make):
    inner = Store()
    store = telltale.wrap(inner)
    for key in range(20):
        store.put(key, make(1))
        inner.put(key, make(1 + key % 2))
        store.get(key)
    until(lambda: sidecar.checks() == 20)
    assert (sidecar.violations(), sidecar.checks("passed")) == (10, 10)


def test_a_value_of_4_mib_is_inconclusive_and_no_gap(sidecar):
    store = telltale.wrap(Store())
    store.put("a", "x" * (4 << 20))
    store.get("a")
    assert_only_a_planted_fault_is_caught(sidecar, checks=1)
    assert sidecar.checks("inconclusive") == 1
