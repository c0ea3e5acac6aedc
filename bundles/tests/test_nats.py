"""The NATS bundle and its wrapper, against a real server."""

import contextlib
import shutil
import signal
import time

import nats
import pytest
from harness import free_port, program, run_healthy, until
from harness.workload import LONGEST_FAULT
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig
from nats_workload import FAULTS, Loop, Publisher, Puller

# From the last event to the last verdict: maxDelay, and some to spare.
HORIZON = 3


@pytest.fixture
def sidecar(start_sidecar):
    return start_sidecar("nats")


@pytest.fixture
def server(start_server, tmp_path):
    port = free_port()
    return start_server([program("nats-server"), "-a", "127.0.0.1", "-p", port, "-js", "-sd", tmp_path / "store"], port)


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
    loop.run(outsider.delete_msg("ORDERS", 3))
    subscription = loop.run(js.pull_subscribe("orders.*.eu", "billing"))
    assert fetch(loop, subscription, 2) == [1, 4]

    # No healthy server does this, so it is planted in the client.
    subscription._sub._pending_queue.put_nowait(Msg(js._nc, reply="$JS.ACK.ORDERS.billing.1.4.3.0.0"))
    assert fetch(loop, subscription, 1) == [4]
    sidecar.catches("deliveries-are-in-order")
    assert sidecar.violations("consumers-skip-no-message") == 1


def test_messages_that_go_on_purpose_accuse_nobody(sidecar, server, loop):
    js = loop.connect(server.port)

    def fill(name, subjects="abcd", **limits):
        loop.run(js.add_stream(name=name, subjects=[f"{name}.*"], **limits))
        for subject in subjects:
            loop.run(js.publish(f"{name}.{subject}", subject.encode()))

    def read(name, count, **config):
        return fetch(loop, loop.run(js.pull_subscribe(f"{name}.*", config=ConsumerConfig(**config))), count)

    fill("deleted")
    loop.run(js.delete_msg("deleted", 2))
    assert read("deleted", 3) == [1, 3, 4]
    fill("limited", "abbc", max_msgs_per_subject=1)
    assert read("limited", 3) == [1, 3, 4]
    fill("latest", "abbc")
    assert read("latest", 3, deliver_policy="last_per_subject") == [1, 3, 4]
    fill("purged")
    loop.run(js.purge_stream("purged", subject="purged.b"))
    assert read("purged", 3) == [1, 3, 4]
    loop.run(js.delete_stream("purged"))
    fill("purged", "dcba")
    assert read("purged", 4, headers_only=True) == [1, 2, 3, 4]
    with pytest.raises(nats.js.errors.NoStreamResponseError):
        loop.run(js.publish("nowhere"))

    sidecar.assert_silent(HORIZON)
    assert sidecar.metric("telltale_violations_total") == 0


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
    until(lambda: sidecar.gaps().get("seq"), "a gap")
    proxy.heal()
    until(ack.done, "the acknowledgement")
    assert loop.run(js.publish("orders", b"new")).seq == ack.result().seq
    sidecar.assert_silent(HORIZON)


def test_a_healthy_workload(start_checking, server, loop, start_proxy, cleanup):
    before = loop.connect(server.port, wrapped=False)
    loop.run(before.add_stream(name="ORDERS", subjects=["orders.>"]))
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
        server.stop()
        server.start()

    faults = {"crash": lambda choices: server.restart(), "freeze": freeze, "partition": partition, "restart": restart}
    run_healthy(sidecar, publishers + pullers, faults, horizon=HORIZON)
