"""The NATS bundle and its wrapper, against a real server."""

import contextlib
import shutil
import signal
import time

import pytest
from harness import run_healthy, until
from harness.workload import LONGEST_FAULT
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig
from nats_workload import FAULTS, HORIZON, Janitor, Loop, Publisher, Puller, Reader, Shopper, start_nats


@pytest.fixture
def sidecar(start_sidecar):
    return start_sidecar("nats")


@pytest.fixture
def server(start_server, tmp_path):
    return start_nats(start_server, tmp_path / "store")


@pytest.fixture
def loop(server, cleanup):
    return cleanup.enter_context(contextlib.closing(Loop()))


def fetch(loop, subscription, count):
    return [loop.run(subscription.fetch(1, timeout=60))[0].metadata.sequence.stream for _ in range(count)]


@pytest.mark.parametrize("window", [0.2, 120], ids=["after the window", "control"])
def test_a_retried_publish(start_checking, server, loop, window):
    sidecar = start_checking("nats", [server])
    js = loop.connect(server.port)
    loop.run(js.add_stream(name="ORDERS", subjects=["orders"], duplicate_window=window))

    def is_stored():
        return not loop.run(js.publish("orders", b"one", headers={"Nats-Msg-Id": "order-1"})).duplicate

    assert is_stored()
    if window < 1:
        until(is_stored, "the server to forget the id")
        sidecar.catches("one-id-one-message")
    else:
        assert not is_stored()
        assert fetch(loop, loop.run(js.pull_subscribe("orders", "billing")), 1) == [1]
        sidecar.assert_silent(HORIZON, passing="one-id-one-message", times=2)


def test_a_stream_that_loses_its_tail(sidecar, server, loop, tmp_path):
    js = loop.connect(server.port)
    loop.run(js.add_stream(name="ORDERS", subjects=["orders"]))
    loop.run(js.publish("orders", b"kept"))
    shutil.copytree(tmp_path / "store", tmp_path / "synced")
    loop.run(js.publish("orders", b"lost"))
    # As when the power fails before the file is synced.
    server.kill()
    shutil.rmtree(tmp_path / "store")
    shutil.move(tmp_path / "synced", tmp_path / "store")
    server.start()

    js = loop.connect(server.port)
    assert until(lambda: loop.run(js.publish("orders", b"next")), ignoring=FAULTS).seq <= 2
    sidecar.catches("a-sequence-holds-one-message")
    sidecar.catches("publishes-are-stored-in-order")


def test_a_message_that_vanishes_and_one_that_comes_twice(sidecar, server, loop):
    js, outsider = loop.connect(server.port), loop.connect(server.port, wrapped=False)
    loop.run(js.add_stream(name="ORDERS", subjects=["orders.>"]))
    for region in ("eu", "us", "eu", "eu"):
        loop.run(js.publish(f"orders.new.{region}"))
    # It shows that no mapping has taken the message out of the consumer's filter.
    loop.run(js.get_msg("ORDERS", 3))
    loop.run(outsider.delete_msg("ORDERS", 3))
    subscription = loop.run(js.pull_subscribe("orders.*.eu", "billing"))
    assert fetch(loop, subscription, 2) == [1, 4]

    # No healthy server does this, so it is planted in the client.
    subscription._sub._pending_queue.put_nowait(Msg(js._nc, "orders.new.eu", "$JS.ACK.ORDERS.billing.1.4.3.0.0"))
    assert fetch(loop, subscription, 1) == [4]
    sidecar.catches("deliveries-are-in-order")
    assert sidecar.violations("consumers-skip-no-message") == 1


def test_an_acknowledgement_that_comes_after_its_stream_was_deleted(sidecar, server, loop, start_proxy, cleanup):
    proxy = start_proxy(server.port)
    cleanup.callback(loop.disconnect)
    slow, js = loop.connect(proxy.port), loop.connect(server.port)
    loop.run(js.add_stream(name="ORDERS", subjects=["orders"]))
    proxy.partition(requests=False)
    ack = loop.run(slow.publish_async("orders", b"old"))
    until(lambda: loop.run(js.stream_info("ORDERS")).state.messages, "the message to be stored")
    loop.run(js.delete_stream("ORDERS"))
    loop.run(js.add_stream(name="ORDERS", subjects=["orders"]))
    proxy.heal()
    until(ack.done, "the acknowledgement")
    assert loop.run(js.publish("orders", b"new")).seq == ack.result().seq
    sidecar.assert_silent(HORIZON)


def test_a_healthy_workload(start_checking, server, loop, start_proxy, cleanup):
    before = loop.connect(server.port, wrapped=False)
    loop.run(before.add_stream(name="ORDERS", subjects=["orders.>"], allow_direct=True))
    for _ in range(20):
        loop.run(before.publish("orders.new.eu", b"from before"))
    loop.disconnect()

    sidecar = start_checking("nats", [server])
    proxies = [start_proxy(server.port) for _ in range(2)]
    cleanup.callback(loop.disconnect)
    publishers = [Publisher(loop, loop.connect(proxy.port)) for proxy in proxies * 2]
    first, second = (loop.connect(proxy.port, timeout=5) for proxy in proxies)
    loop.run(first.stream_info("ORDERS"))
    pullers = [
        Puller(loop, first, "orders.>", "shared"),
        Puller(loop, second, "orders.>", "shared"),
        Puller(loop, first, "orders.paid.*", "filtered"),
    ]

    janitor = Janitor(loop, loop.connect(server.port, timeout=10))
    others = [janitor, Reader(loop, first, "shared"), *(Shopper(loop, js) for js in (first, second))]

    async def take(message):
        pass

    loop.run(first.subscribe("orders.new.>", durable="pushed", cb=take, config=ConsumerConfig(ack_wait=1)))
    loop.run(second.subscribe("orders.>", ordered_consumer=True, cb=take, idle_heartbeat=0.5))

    def outlast_a_call(side, choices):
        errors = publishers[side].errors
        until(lambda: publishers[side].errors > errors, "a publish to time out")
        time.sleep(choices.random() ** 4 * LONGEST_FAULT)

    def partition(choices):
        side = choices.randrange(2)
        proxies[side].partition(*choices.choice([(True, True), (True, False), (False, True)]))
        outlast_a_call(side, choices)
        if choices.random() < 0.5:
            proxies[side].cut()
        proxies[side].heal()

    def freeze(choices):
        server.process.send_signal(signal.SIGSTOP)
        outlast_a_call(0, choices)
        server.process.send_signal(signal.SIGCONT)

    def restart(choices):
        with janitor.lock:
            server.stop()
            server.start()

    def crash(choices):
        with janitor.lock:
            server.restart()

    faults = {"crash": crash, "freeze": freeze, "partition": partition, "restart": restart}
    run_healthy(sidecar, publishers + pullers + others, faults, horizon=HORIZON)
