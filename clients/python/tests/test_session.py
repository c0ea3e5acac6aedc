import asyncio
import threading

import pytest

import telltale
from telltale import _host


def test_with_no_sidecar_there_is_no_thread_and_no_proxy(run):
    code = """
        import telltale, threading
        with telltale.Session().operation("put", announce=True) as put:
            put.ok(1)
        client = []
        print(telltale.wrap(client) is client, threading.active_count(), telltale.flush(0), telltale.is_enabled())
    """
    assert run(code, socket="") == "True 1 True False\n"


def test_an_operation_copies_its_arguments_and_ends_once(wire):
    session, args = telltale.Session("s", node="n"), [1]
    with session.operation("put", args, announce=True, traceparent="t") as put:
        args.append(2)
        put.ok(None)
    session.operation("abandoned")
    started, ended, _, abandoned = wire.read(4, started=True)
    assert started["outcome"] == "started" and started["start"] <= ended["end"]
    assert ended == {**started, "outcome": "ok", "result": None, "seq": 2, "end": ended["end"]}
    assert [ended[field] for field in ("args", "session", "node", "traceparent", "id")] == [[1], "s", "n", "t", 1]
    assert abandoned["outcome"] == "unknown"


@pytest.mark.parametrize(
    "error, fail, outcome",
    [
        (KeyError, (), "unknown"),
        (KeyError, LookupError, "fail"),
        (TimeoutError, OSError, "unknown"),
        (asyncio.TimeoutError, Exception, "unknown"),
        (asyncio.CancelledError, BaseException, "unknown"),
        (ConnectionResetError, (OSError, ConnectionRefusedError), "unknown"),
        (ConnectionRefusedError, (OSError, ConnectionRefusedError), "fail"),
    ],
)
def test_an_error_is_unknown_unless_it_is_named(wire, error, fail, outcome):
    with pytest.raises(error), telltale.Session().operation("put", fail=fail):
        raise error
    assert wire.read(1, "outcome", "result") == [[outcome, {"error": error.__name__}]]


def test_arguments_with_a_cycle_leave_a_hole_and_hold_verdicts_until_then(wire):
    session, cycle = telltale.Session(), []
    cycle += [cycle, cycle]
    session.emit("a", cycle)
    put = session.operation("put", {"key": cycle})
    assert wire.read(1, "op", "seq") == [["telltale.ping", 2]]
    with wire.listener.accept()[0] as guard:
        assert guard.recv(4096).endswith(b'"telltale.queuing"}\n')
        put.ok()
        assert guard.recv(4096) == b'{"op":"telltale.flushed"}\n'
    assert wire.read(1, "op", "seq") == [["telltale.ping", 4]]
    assert telltale.stats().dropped == 2


def test_times_rise_through_a_short_step_back_of_the_clock(wire, monkeypatch):
    session = telltale.Session()
    session.emit("before")
    now = _host.now
    monkeypatch.setattr(_host, "now", lambda: now() - 500_000)
    session.operation("after").ok()
    times = [time for event in wire.read(2, "start", "end") for time in event]
    assert times[1] < times[2] < times[3]


def test_threads_that_share_a_name_send_in_order(wire):
    def work(session):
        for _ in range(1000):
            session.emit("tick")

    for session in [telltale.Session("s" * 300) for _ in range(4)]:
        threading.Thread(target=work, args=[session]).start()
    assert wire.read(4000, "seq") == [[seq] for seq in range(1, 4001)]
    assert len(session.name) == 256
