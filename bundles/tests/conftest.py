"""Fixtures that start things, and end them with the test."""

import contextlib

import pytest

pytest.register_assert_rewrite("harness")

from harness import Proxy, Server, Sidecar, TappedSidecar, free_port, program, shipped  # noqa: E402
from redis_workload import quick_bundle  # noqa: E402


@pytest.fixture
def cleanup():
    """An ExitStack. What is added last ends first, so clients end before their servers."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_sidecar(cleanup, tmp_path):
    """`start_sidecar("etcd")` runs bundles/etcd/bundle.yaml."""
    return lambda system: cleanup.enter_context(contextlib.closing(Sidecar(system, tmp_path)))


@pytest.fixture
def start_tap(cleanup, tmp_path):
    """`start_tap(bundle)` runs a sidecar with a tap, which needs root."""
    return lambda bundle, **options: cleanup.enter_context(
        contextlib.closing(TappedSidecar(bundle, tmp_path, **options))
    )


@pytest.fixture(params=["wrapper", "tap"])
def start_checking(request, start_sidecar, start_tap):
    """`start_checking("etcd", servers)` checks the clients that connect after it: wrapped, or through a tap."""
    if request.param == "tap":
        return lambda system, servers: start_tap(shipped(system, [server.port for server in servers]))
    return lambda system, servers: start_sidecar(system)


@pytest.fixture(params=["wrapper", "tap"])
def start_quickly(request, start_sidecar, start_tap):
    """Like `start_checking`, for Redis, with a tap whose verdicts do not wait long."""
    if request.param == "tap":
        return lambda *servers: start_tap(quick_bundle(*(server.port for server in servers)))
    return lambda *servers: start_sidecar("redis")


@pytest.fixture
def start_redis(start_server):
    def start(*options):
        port = free_port()
        files = ["--dbfilename", f"{port}.rdb", "--appenddirname", f"aof-{port}", "--save", ""]
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--repl-diskless-sync-delay", 0]
        return start_server([*command, *files, *options], port)

    return start


@pytest.fixture
def start_server(cleanup, tmp_path):
    """`start_server(command, port)` runs it in `tmp_path`, and waits until it listens."""

    def start(command, port, wait=True):
        server = Server(command, port, tmp_path / f"server-{port}.log")
        cleanup.callback(server.kill)
        return server.start(wait)

    return start


@pytest.fixture
def start_proxy(cleanup):
    """`start_proxy(port)` gives a Proxy in front of that port."""
    return lambda target: cleanup.enter_context(contextlib.closing(Proxy(target)))
