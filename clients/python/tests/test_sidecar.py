"""The client against the real sidecar, frozen and killed."""

import signal

from real_sidecar import running, until

import telltale

SEQ_GAPS = 'telltale_gaps_total{cause="seq"}'
CONNECTION_GAPS = 'telltale_gaps_total{cause="connection"}'


def test_calls_return_while_the_sidecar_is_frozen_and_it_learns_of_the_loss(path):
    session = telltale.Session()
    with running(path) as sidecar:
        sidecar.signal(signal.SIGSTOP)
        for n in range(20_000):
            # Large ones fill the queue, so that the sidecar has few to catch up on.
            session.emit("tick", "x" * 10_000 if n < 700 else n)
            assert telltale.stats().queued_bytes <= 4 << 20
        assert telltale.stats().dropped > 19_000
        sidecar.signal(signal.SIGCONT)
        until(lambda: sidecar.metric(SEQ_GAPS))
        until(lambda: sidecar.catches_a_wrong_read(session))
        assert sidecar.metric('telltale_events_dropped_total{reason="malformed"}') == 0


def test_a_process_ends_while_the_sidecar_is_frozen_and_leaves_a_gap(path, run):
    with running(path) as sidecar:
        sidecar.signal(signal.SIGSTOP)
        run("import telltale; [telltale.Session().emit('big', 'x' * 1_000_000) for _ in range(3)]")
        sidecar.signal(signal.SIGCONT)
        until(lambda: sidecar.metric(CONNECTION_GAPS))


def test_calls_return_while_the_sidecar_is_stopped_and_checking_goes_on(path):
    session = telltale.Session()
    with running(path) as sidecar:
        until(lambda: sidecar.catches_a_wrong_read(session))
    for _ in range(1000):
        session.emit("tick", "x" * 10_000)
    assert telltale.stats().dropped > 0 and telltale.stats().queued_bytes <= 4 << 20
    with running(path) as sidecar:
        until(lambda: sidecar.catches_a_wrong_read(session))
        assert sidecar.metric(SEQ_GAPS) > 0
