"""The NATS bundle on three servers, whose elections are too slow for CI. `make bundles` runs the healthy one."""

import asyncio
import contextlib
import os
import signal
import time

import pytest
from harness import free_port, run_healthy, until, version
from nats.js.api import ConsumerConfig
from nats_workload import FAULTS, HORIZON, Janitor, Loop, Publisher, Puller, Reader, Shopper, start_nats

__test__ = "TELLTALE_CHECKS" in os.environ
# Longer than a follower waits before it calls an election.
ELECTION_SECONDS = 10
CATCH_UP_SECONDS = 30


@pytest.fixture
def servers(start_server, tmp_path):
    routes = [f"nats://127.0.0.1:{free_port()}" for _ in range(3)]
    # Clients that know of no other server keep to their proxies.
    options = ["--cluster_name", "shop", "--routes", ",".join(routes), "--no_advertise"]
    return [
        start_nats(start_server, tmp_path / f"store-{index}", "--name", f"n{index}", "--cluster", route, *options)
        for index, route in enumerate(routes)
    ]


def is_old():
    """2.9 lets updates race. Its replicas also come to differ if leaders change while it refuses duplicates."""
    return version("nats-server") < (2, 10)


@pytest.mark.parametrize("replicas", [3, 1], ids=["replicated", "control"])
def test_two_updates_of_one_revision(start_checking, servers, cleanup, replicas):
    """nats-server#4320. The leader compares revisions before it replicates, so both may pass."""
    sidecar = start_checking("nats", servers)
    loop = cleanup.enter_context(contextlib.closing(Loop()))
    js = loop.connect(servers[0].port, timeout=5)
    bucket = until(lambda: loop.run(js.create_key_value(bucket="locks", replicas=replicas)), ignoring=FAULTS)

    async def race():
        revision = await bucket.put("lock", b"free")
        updates = (bucket.update("lock", owner, last=revision) for owner in (b"a", b"b"))
        return sum(isinstance(result, int) for result in await asyncio.gather(*updates, return_exceptions=True))

    if replicas > 1 and is_old():
        until(lambda: loop.run(race()) == 2, "both updates to be taken")
        sidecar.catches_only("buckets-keep-the-last-value")
    else:
        assert {loop.run(race()) for _ in range(50)} == {1}
        sidecar.assert_silent(HORIZON, passing="buckets-keep-the-last-value")


def test_a_healthy_cluster(start_checking, servers, start_proxy, cleanup):
    sidecar = start_checking("nats", servers)
    loop = cleanup.enter_context(contextlib.closing(Loop()))
    proxies = [start_proxy(server.port) for server in servers]
    cleanup.callback(loop.disconnect)
    clients = [loop.connect(proxy.port, timeout=5) for proxy in proxies]
    config = {"name": "ORDERS", "subjects": ["orders.>"], "num_replicas": 3, "allow_direct": True}
    for js in clients:
        until(lambda js=js: loop.run(js.add_stream(**config)), "the cluster to form", ignoring=FAULTS)

    async def take(message):
        pass

    def patiently(make):
        return until(make, "a new group to elect its leader", ignoring=FAULTS)

    janitor = Janitor(loop, loop.connect(servers[0].port, timeout=5), replicas=3)
    steps = [janitor, patiently(lambda: Puller(loop, clients[0], "orders.paid.*", "filtered"))]
    for js in clients:
        steps.append(patiently(lambda js=js: Puller(loop, js, "orders.>", "shared")))
        steps.append(patiently(lambda js=js: Shopper(loop, js, replicas=1 if is_old() else 3)))
        steps += [Publisher(loop, js, retries=not is_old()), Reader(loop, js, "shared")]
    pushed = ConsumerConfig(ack_wait=1)
    patiently(lambda: loop.run(clients[1].subscribe("orders.new.>", durable="pushed", cb=take, config=pushed)))
    patiently(lambda: loop.run(clients[2].subscribe("orders.>", ordered_consumer=True, cb=take, idle_heartbeat=0.5)))

    def recover():
        due = time.monotonic() + CATCH_UP_SECONDS

        def is_current():
            nonlocal due
            group = loop.run(clients[0].stream_info("ORDERS")).cluster
            behind = [servers[int(replica.name[1:])] for replica in group.replicas or () if not replica.current]
            # A replica of 2.10.27 has been seen to stay behind for good.
            if group.leader and len(behind) == 1 and time.monotonic() > due:
                with janitor.lock:
                    behind[0].restart()
                due = time.monotonic() + CATCH_UP_SECONDS
            return group.leader and not behind

        until(is_current, "every replica to catch up", ignoring=FAULTS)

    def crash(choices):
        with janitor.lock:
            choices.choice(servers).restart()
        recover()

    def restart(choices):
        server = choices.choice(servers)
        with janitor.lock:
            server.stop()
            server.start()
        recover()

    def freeze(choices):
        process = choices.choice(servers).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(choices.uniform(0, ELECTION_SECONDS))
        process.send_signal(signal.SIGCONT)
        recover()

    def partition(choices):
        proxy = choices.choice(proxies)
        proxy.partition(*choices.choice([(True, True), (True, False), (False, True)]))
        time.sleep(choices.uniform(0, 3))
        if choices.random() < 0.5:
            proxy.cut()
        proxy.heal()

    faults = {"crash": crash, "freeze": freeze, "partition": partition, "restart": restart}
    run_healthy(sidecar, steps, faults, horizon=HORIZON)
