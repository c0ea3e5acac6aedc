"""Forks, signal handlers, finalizers, and hosts that run no threads."""

import json

import pytest

HOOKLESS_FORK = "ctypes.PyDLL(None).fork()"


def connections(wire):
    """The lines of each connection, once their processes have ended."""
    wire.listener.setblocking(False)
    found = []
    while True:
        try:
            wire.accept()
        except BlockingIOError:
            return found
        found.append([json.loads(line) for line in wire.lines if line.endswith(b"\n")])


def numbered(lines):
    return [(line["op"], line.get("outcome"), line["seq"]) for line in lines if "seq" in line]


def test_a_forked_child_is_another_sender(wire, run):
    run(f"""
        import ctypes, multiprocessing, os, telltale
        session = telltale.Session("s")
        with session.operation("across") as across:
            child = multiprocessing.get_context("fork").Process(target=session.emit, args=["child"])
            child.start()
            child.join()
            for fork in (os.fork, lambda: {HOOKLESS_FORK}):
                if not fork():
                    across.fail()
                    session.emit("child")
                    os._exit(0)
                os.wait()
    """)
    parent, *children = connections(wire)
    assert numbered(parent) == [("across", "started", 1), ("across", "ok", 2)]
    assert [numbered(child) for child in children] == [[("child", "ok", 1)]] * 3
    for field in (lambda lines: lines[0]["args"]["name"], lambda lines: lines[1]["session"]):
        assert len({field(lines) for lines in (parent, *children)}) == 4
    assert children[-1][-1] == {"op": "telltale.vouch", "args": {"standing": True}}


def test_a_child_leaves_alone_a_file_that_took_the_inherited_number(wire, run):
    run(f"""
        import ctypes, os, telltale
        telltale.Session().emit("parent")
        if not {HOOKLESS_FORK}:
            os.closerange(3, 20)
            files = [open(os.devnull) for _ in range(10)]
            telltale.Session().emit("child")
            os._exit(any(file.read() for file in files))
        assert os.wait()[1] == 0
    """)
    assert [numbered(lines) for lines in connections(wire)] == [[("parent", "ok", 1)], [("child", "ok", 1)]]


def test_nothing_is_written_to_a_socket_that_took_the_number(wire, run):
    run("""
        import os, select, socket, telltale
        session = telltale.Session()
        session.emit("before")
        number = telltale._sender.current._connection.number
        own, peer = socket.socketpair()
        os.dup2(own.fileno(), number)
        session.emit("after")
        session.emit("later")
        assert not select.select([peer], [], [], 0)[0]
        assert os.path.sameopenfile(number, own.fileno())
    """)
    _, guard, again = connections(wire)
    assert guard[-1] == {"op": "telltale.queuing"} and numbered(again)[-1][0] == "later"


@pytest.mark.parametrize("has_thread", [True, False])
@pytest.mark.parametrize("drop", ["os.listdir(folder)", "os.close(lock._folder.number)"])
def test_the_process_lock_is_taken_again(wire, run, has_thread, drop):
    run(f"""
        import fcntl, os, struct, telltale
        from telltale import _host, _sender
        _host.can_run_threads = lambda **_: {has_thread}
        folder, lock = os.path.dirname(_sender.current.path), _sender.current._process_lock

        def is_held():
            if not os.fork():
                query = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, lock.byte, 1, 0)
                os._exit(fcntl.fcntl(os.open(folder, os.O_RDONLY), fcntl.F_GETLK, query)[0] == fcntl.F_UNLCK)
            return os.wait()[1] == 0

        with telltale.Session().operation("list"):
            assert is_held()
            {drop}
        assert {has_thread} or is_held()
        os.listdir(folder)
        while {has_thread} and not is_held():
            os.sched_yield()
    """)


def test_a_process_with_no_thread_gives_up_its_queue_as_a_gap_before_it_goes_idle(wire, run):
    run(f"""
        import ctypes, os, telltale
        if not {HOOKLESS_FORK}:
            session = telltale.Session()
            with session.operation("put"):
                while not telltale.stats().queued_bytes:
                    session.emit("tick", "x" * 100_000)
                assert not telltale.stats().dropped
            os._exit(telltale.stats().queued_bytes > 0 or not telltale.stats().dropped)
        assert os.wait()[1] == 0
    """)
    assert connections(wire)[1][-1] == {"op": "telltale.queuing"}


def test_vouches_go_on_while_a_greenlet_keeps_the_hub_waiting(run):
    run("""
        import gevent.monkey
        gevent.monkey.patch_all()
        import _socket, os, telltale
        listener = _socket.socket(_socket.AF_UNIX)
        listener.bind(os.environ["TELLTALE_SOCKET"])
        listener.listen()
        telltale.Session().emit("a")
        with open(listener._accept()[0], "rb") as lines:
            next(line for line in lines if b'vouch","time' in line)
    """)


INTERRUPTED = """
    import os, sys, threading, telltale
    from telltale import _sender
    session = telltale.Session("s")
    session.emit("first")

    def interrupt(handler):
        '''Runs it once, in the middle of the next report, as a signal or the garbage collector may.'''
        def trace(frame, *_):
            if frame.f_code is _sender.Sender._write.__code__:
                sys.settrace(None)
                handler()
        sys.settrace(trace)
"""


def test_a_handler_may_report_and_may_wait_for_a_thread_that_reports(wire, run):
    run(f"""{INTERRUPTED}
    def handler():
        session.operation("handler").ok()
        assert not telltale.flush(60)
        thread = threading.Thread(target=session.emit, args=["thread"])
        thread.start()
        thread.join()

    interrupt(handler)
    session.emit("outer")
    os._exit(0)
    """)
    sender, guard = connections(wire)
    assert [(op, seq) for op, _, seq in numbered(sender)] == list(
        zip(["first", "outer", "handler", "handler", "thread"], range(1, 6))
    )
    assert guard[-1] == {"op": "telltale.flushed"}


def test_a_handler_that_reports_and_exits_leaves_a_gap(wire, run):
    run(f"""{INTERRUPTED}
    interrupt(lambda: (session.emit("handler"), os._exit(0)))
    session.emit("outer")
    """)
    assert connections(wire)[1][-1] == {"op": "telltale.queuing"}


def test_a_handler_that_raises_leaves_a_gap_and_no_lock_held(wire, run):
    run(f"""{INTERRUPTED}
    interrupt(sys.exit)
    try:
        session.emit("outer")
    except SystemExit:
        thread = threading.Thread(target=session.emit, args=["after"])
        thread.start()
        thread.join()
    """)
    _, guard, again = connections(wire)
    assert guard[-1] == {"op": "telltale.queuing"} and numbered(again)[-1][0] == "after"


def test_a_signal_that_the_application_blocks_waits_for_it(wire, run):
    run("""
        import os, signal, time, telltale
        from telltale import _sender
        telltale.Session("s").emit("a")
        while not _sender.current._has_thread_run:
            time.sleep(0.001)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
        os.kill(os.getpid(), signal.SIGUSR1)
        assert signal.sigtimedwait({signal.SIGUSR1}, 10)
        telltale.Session("s").emit("received")
    """)
    assert [line["op"] for line in connections(wire)[0] if "seq" in line] == ["a", "received"]
