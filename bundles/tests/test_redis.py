"""The Redis bundle and its wrapper, against real servers."""

import asyncio
import signal
import time

import pytest
import redis
import redis.asyncio
import telltale_redis
import telltale_redis_steps
from harness import run_healthy, until
from harness.workload import CHECKS, LONGEST_FAULT
from redis_workload import KEYS, Worker, connect, unwrapped

import telltale

# From the last event to the last verdict: maxDelay, and some to spare.
HORIZON = 3


@pytest.fixture
def sidecar(start_sidecar):
    return start_sidecar("redis")


@pytest.mark.parametrize("lags", [True, False], ids=["to a replica that lags", "control"])
def test_failover(start_checking, start_redis, start_proxy, lags):
    primary, replica = start_redis(), start_redis()
    link = start_proxy(primary.port)
    sidecar = start_checking("redis", [primary, replica])
    unwrapped(replica.port).replicaof("127.0.0.1", link.port)
    with connect(primary.port) as old, connect(replica.port) as new:
        old.set("balance", 1)
        until(lambda: unwrapped(replica.port).get("balance"), "the replica to sync", ignoring=redis.BusyLoadingError)
        if lags:
            link.partition()
        old.set("balance", 2)
        old.set("session", "s", ex=3600)
        assert old.lock("lock", timeout=3600).acquire(blocking=False)
        if not lags:
            until(lambda: unwrapped(replica.port).exists("lock"), "the replica to catch up")
        primary.kill()
        new.replicaof("NO", "ONE")

        seen = new.get("balance"), new.get("session"), new.lock("lock", timeout=3600).acquire(blocking=False)
    if lags:
        assert seen == (b"1", None, True)
        for checker in ("acknowledged-writes-are-kept", "keys-expire-on-time", "a-lock-has-one-holder"):
            sidecar.catches(checker)
    else:
        assert seen == (b"2", b"s", False)
        sidecar.assert_silent(HORIZON)


def test_a_try_that_timed_out_may_land_after_its_retry(sidecar, start_redis, start_proxy):
    server = start_redis()
    slow = start_proxy(server.port)
    with connect(slow.port, retries=1000, timeout=0.2) as retrying, connect(server.port) as direct:
        retrying.ping()
        slow.partition()
        # The first try stays held, and the second takes another route.
        for connection in retrying.connection_pool._available_connections:
            connection.port = server.port
        retrying.set("key", "first")
        direct.set("key", "second")
        slow.heal()
        until(lambda: direct.get("key") == b"first", "the held write to land")
    sidecar.assert_silent(HORIZON)


def test_an_instant_of_expiry_holds_however_late_its_command_is_sent(sidecar, start_redis, monkeypatch):
    """As in a long pipeline, or a process that is paused."""
    key_text = telltale_redis_steps.key_text
    with connect(start_redis().port) as client:
        with monkeypatch.context() as patch:
            patch.setattr("telltale_redis_calls.key_text", lambda key: time.sleep(0.3) or key_text(key))
            client.set("key", 1, pxat=int(time.time() * 1000) + 600_000)
        assert client.pttl("key") > 0
    assert sidecar.assert_silent(HORIZON).checkers["keys-expire-on-time"].passed


def test_changes_that_are_not_modelled_accuse_nobody(sidecar, start_redis):
    server = start_redis()
    changes = [
        lambda client: client.incr("key"),
        lambda client: client.pipeline().setrange("key", 0, "x").execute(),
        lambda client: client.pipeline(transaction=False).incr("key").lpush("key", 1).execute(raise_on_error=False),
        lambda client: client.eval("redis.call('del', KEYS[1])", 1, "key"),
        lambda client: client.rename("key", "other"),
        lambda client: client.sunionstore("key", ["none"]),
        lambda client: client.execute_command(b"set", b"key", b"\xff", b"get"),
        lambda client: client.set("key", 2, ex=10**12),
        lambda client: client.eval("redis.call('del', ARGV[1])", 0, "key"),
        lambda client: client.swapdb(0, 1),
        lambda client: client.flushdb(),
    ]
    with connect(server.port) as client, connect(server.port, db=2) as elsewhere:
        for change in changes:
            client.set("key", 1, ex=3600)
            elsewhere.set("key", "apart")
            assert client.get("key") == b"1"
            change(client)
            assert client.get("key") != b"1"
        with connect(server.port, single_connection_client=True) as selecting:
            client.set("key", 1)
            selecting.select(2)
            assert selecting.get("key") == b"apart"
            selecting.set("key", "changed")
            assert elsewhere.get("key") == b"changed"
    sidecar.assert_silent(HORIZON)
    assert sidecar.metric("telltale_violations_total") == 0


def test_checking_goes_on_after_a_flush_and_with_asyncio(sidecar, start_redis):
    server = start_redis()

    async def use():
        client = redis.asyncio.Redis(host="127.0.0.1", port=server.port, decode_responses=True)
        async with telltale_redis.wrap(client, server="main"):
            await client.flushall()
            assert await client.pipeline().set("key", "é").rpush("list", "é").execute() == [True, 1]
            assert await client.register_script("return redis.call('llen', 'list')")() == 1
            unwrapped(server.port).mset({"key": "behind its back"})
            unwrapped(server.port).lset("list", 0, "behind its back")
            await client.get("key")
            await client.rpop("list")

    asyncio.run(asyncio.wait_for(use(), 120))
    assert sidecar.accusers(sidecar.events()) == {"acknowledged-writes-are-kept", "collections-keep-their-elements"}


def test_the_client_behaves_as_before(sidecar, start_redis, caplog):
    client = connect(start_redis().port)
    assert isinstance(client, redis.Redis) and telltale_redis.wrap(client, server="main") is client
    client.set("password", "secret")
    with pytest.raises(redis.ResponseError, match="not an integer"):
        client.incr("password")
    with pytest.raises(redis.DataError):
        client.set("key", object())
    assert [event["op"] for event in sidecar.events()[:-1]] == ["set", "set", "change", "change"]
    assert "secret" not in sidecar.recording.read_text() and telltale.stats().dropped == 0

    other = object()
    assert telltale_redis.wrap(other, server="main") is other and "will not be checked" in caplog.text


def test_the_reply_to_many_keys_is_read_once(sidecar, start_redis, monkeypatch):
    client, keys = connect(start_redis().port, decode_responses=True), [f"key:{n}" for n in range(100)]
    client.mset(dict.fromkeys(keys, "value"))
    encode, encoded = type(client.get_encoder()).encode, []
    monkeypatch.setattr(type(client.get_encoder()), "encode", lambda self, it: encoded.append(it) or encode(self, it))
    assert client.mget(keys) == ["value"] * len(keys)
    assert encoded.count("value") == len(keys)


def test_a_healthy_workload(start_checking, start_redis, start_proxy, cleanup):
    # With no fsync a write is in the file before it is acknowledged, which is enough for a crash of the process.
    server = start_redis("--appendonly", "yes", "--appendfsync", "no")
    with unwrapped(server.port) as earlier:
        earlier.mset({f"key:{n}": "from before" for n in range(KEYS)})
    sidecar = start_checking("redis", [server])
    proxies = [start_proxy(server.port) for _ in range(2)]
    workers = [
        Worker(*(cleanup.enter_context(connect(proxy.port, timeout=0.3, retries=n, **options)) for n in (retries, 0)))
        for proxy in proxies
        for retries, options in ((0, {}), (2, {"protocol": 2}), (2, {"decode_responses": True}))
    ]

    def outlast_a_call(side, choices):
        witness = workers[3 * side]
        errors = witness.errors
        until(lambda: witness.errors > errors, "a client to time out")
        time.sleep(choices.random() ** 4 * LONGEST_FAULT)

    def partition(choices):
        side = choices.randrange(2)
        proxies[side].partition(*choices.choice([(True, True), (True, False), (False, True)]))
        outlast_a_call(side, choices)
        proxies[side].heal()

    def freeze(choices):
        server.process.send_signal(signal.SIGSTOP)
        outlast_a_call(0, choices)
        server.process.send_signal(signal.SIGCONT)

    faults = {
        "crash": lambda choices: server.restart(),
        "cut": lambda choices: choices.choice(proxies).cut(),
        "freeze": freeze,
        "partition": partition,
    }
    run_healthy(sidecar, workers, faults, steps_between_faults=max(150, CHECKS // 200), horizon=HORIZON)
