"""A healthy workload through Sentinel's failovers. Each takes seconds, so only `make bundles` runs it."""

import os

import redis
import telltale_redis
from harness import free_port, program, run_healthy, until
from harness.workload import CHECKS
from redis.backoff import ConstantBackoff
from redis.retry import Retry
from redis_workload import Worker, unwrapped

__test__ = "TELLTALE_CHECKS" in os.environ


def test_a_healthy_workload_with_sentinel(start_checking, start_redis, start_server, cleanup, tmp_path):
    servers = [start_redis(), start_redis()]
    sidecar = start_checking("redis", servers)
    commands = {server: list(server.command) for server in servers}
    unwrapped(servers[1].port).replicaof("127.0.0.1", servers[0].port)
    port, settings = free_port(), tmp_path / "sentinel.conf"
    settings.write_text(
        f"bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {servers[0].port} 1\n"
        "sentinel down-after-milliseconds main 5000\nsentinel failover-timeout main 5000\n"
    )
    start_server([program("redis-server"), settings, "--sentinel"], port)
    sentinel = redis.Sentinel([("127.0.0.1", port)], socket_timeout=60)

    def connect(retries):
        client = sentinel.master_for("main", retry=Retry(ConstantBackoff(0.02), retries))
        return cleanup.enter_context(telltale_redis.wrap(client, server="main"))

    def fail_over(choices):
        """The primary takes no more writes, and dies once the replica has them all."""
        old, new = servers
        with unwrapped(old.port) as primary, unwrapped(new.port) as replica:
            until(lambda: (("127.0.0.1", new.port)) in sentinel.discover_slaves("main"), "Sentinel to see the replica")
            until(lambda: replica.info()["master_link_status"] == "up", "the replica", ignoring=redis.BusyLoadingError)
            primary.client_pause(600_000, all=False)
            offset = primary.info()["master_repl_offset"]
            until(lambda: replica.info()["slave_repl_offset"] >= offset, "the replica to catch up")
        old.kill()
        until(lambda: sentinel.discover_master("main")[1] == new.port, "a failover", ignoring=redis.ConnectionError)
        old.command = [*commands[old], "--replicaof", "127.0.0.1", str(new.port)]
        old.start()
        servers.reverse()

    workers = [Worker(connect(retries), connect(0)) for retries in (0, 2, 2, 2)]
    run_healthy(sidecar, workers, {"failover": fail_over}, steps_between_faults=max(500, CHECKS // 10), horizon=3)
