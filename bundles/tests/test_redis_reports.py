"""Failures that people have reported of Redis and redis-py, each with a control."""

import pytest
import redis
from harness import until
from redis_workload import connect, count_violations, unwrapped

CASES = pytest.mark.parametrize("fails", [True, False], ids=["as reported", "control"])


@CASES
@pytest.mark.parametrize("call", ["incr", "rpush"])
def test_a_call_that_is_retried_takes_effect_twice(start_sidecar, start_redis, start_proxy, call, fails):
    """redis/redis-py#261. The first try's reply is lost; in the control, the request is."""
    sidecar, server = start_sidecar("redis"), start_redis()
    slow = start_proxy(server.port)
    with connect(slow.port, retries=1) as client, unwrapped(server.port) as witness:
        read = {"incr": lambda: int(witness.get("x")), "rpush": lambda: witness.llen("x")}[call]
        client.set("x", 1) if call == "incr" else client.rpush("x", 1)
        slow.partition(requests=not fails)
        (connection,) = client.connection_pool._available_connections
        connection.port = server.port

        def time_out(*args, **options):
            del connection.read_response
            until(lambda: not fails or read() == 2, "the first try to land")
            raise redis.TimeoutError

        connection.read_response = time_out
        assert getattr(client, call)("x", 1) == 2 + fails
    assert count_violations(sidecar, fails) == fails


def test_a_pipeline_that_may_run_twice_is_retried_in_silence(start_sidecar, start_redis):
    sidecar = start_sidecar("redis")
    with connect(start_redis().port, retries=1) as client:
        client.rpush("x", 1)
        (connection,) = client.connection_pool._available_connections

        def time_out(*args, **options):
            del connection.read_response
            connection.read_response()
            raise redis.TimeoutError

        connection.read_response = time_out
        assert client.pipeline(transaction=False).delete("x").rpush("x", 1, 2).execute() == [1, 2]
        assert client.llen("x") == 2
    assert count_violations(sidecar, 0) == 0


@CASES
def test_a_restart_with_appendonly_ignores_the_snapshot(start_quickly, start_redis, fails):
    """redis/redis#12762."""
    server = start_redis()
    sidecar = start_quickly(server)
    with connect(server.port) as client:
        client.set("name", "kept")
        client.rpush("jobs", 1, 2)
        client.save()
    server.command += ["--appendonly", "yes"] * fails
    server.restart()
    until(lambda: unwrapped(server.port).ping(), "the data to load", ignoring=redis.BusyLoadingError)
    with connect(server.port) as client:
        assert (client.get("name"), client.llen("jobs")) == ((None, 0) if fails else (b"kept", 2))
    assert count_violations(sidecar, 2 * fails) == 2 * fails


@CASES
def test_a_flush_is_undone_by_a_restart(start_quickly, start_redis, fails):
    """redis/redis#142, which is long fixed. It is imitated by a snapshot from before the flush."""
    server = start_redis()
    with unwrapped(server.port) as earlier:
        earlier.set("old", 1)
        earlier.save()
    sidecar = start_quickly(server)
    with connect(server.port) as client:
        client.flushall()
        if not fails:
            client.save()
    server.restart()
    until(lambda: unwrapped(server.port).ping(), "the data to load", ignoring=redis.BusyLoadingError)
    with connect(server.port) as client:
        client.set("new", 1)
        assert bool(client.get("old")) == fails
    assert count_violations(sidecar, fails) == fails


@CASES
def test_a_reply_goes_to_the_next_call(start_sidecar, start_redis, fails):
    """redis/redis-py#2624, which is fixed. The call that was cancelled is imitated by a reply that nobody reads."""
    sidecar = start_sidecar("redis")
    with connect(start_redis().port, single_connection_client=True) as client:
        client.mset({"foo": "foo", "bar": "bar"})
        client.connection.send_command("GET", "foo")
        if not fails:
            client.connection.disconnect()
        assert client.get("bar") == (b"foo" if fails else b"bar")
    assert count_violations(sidecar, fails) == fails
