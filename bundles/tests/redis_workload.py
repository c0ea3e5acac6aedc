"""An application that uses Redis in every way that the wrapper tells apart."""

import contextlib
import time
import uuid

import redis
import telltale_redis
from harness import shipped, until
from redis.backoff import ConstantBackoff
from redis.retry import Retry
from redis_commands import KINDS, pick, send

KEYS = 40


def connect(port, *, retries=0, timeout=60, **options):
    client = redis.Redis(
        "127.0.0.1", port, socket_timeout=timeout, retry=Retry(ConstantBackoff(0.02), retries), **options
    )
    return telltale_redis.wrap(client, server="main")


def unwrapped(port):
    return redis.Redis("127.0.0.1", port, socket_timeout=60)


def quick_bundle(*ports):
    """For the tap. After a flush, verdicts wait for `maxDuration`. The examples are written for the usual limits."""
    quick = shipped("redis", ports, maxDelay="100ms", maxDuration="500ms")
    for checker in quick["spec"]["checkers"]:
        del checker["examples"]
    return quick


def count_violations(sidecar, expected):
    """Of a replay, where there is one. There may be no checker's error."""
    if hasattr(sidecar, "tap"):
        until(lambda: sidecar.violations() >= expected, f"{expected} violations; see {sidecar.recording}")
        counted = [sidecar.finish(1).live]
    else:
        counted = sidecar.finish(0).checkers.values()
    assert not any(counts.errors for counts in counted) and any(counts.passed + counts.violations for counts in counted)
    return sum(counts.violations for counts in counted)


def unique():
    return uuid.uuid4().hex


class Worker:
    """`once` never retries. Its commands, such as INCR, would take effect twice, which is a true violation."""

    def __init__(self, client, once):
        self.client = client
        self.once = once
        self.errors = 0
        self.append = client.register_script("return redis.call('append', KEYS[1], ARGV[1])")

    def __call__(self, choices):
        actions = (self.use_a_string, self.use_a_ttl, self.use_a_lock, self.use_a_type, self.use_the_rest)
        try:
            choices.choices(actions, weights=(10, 5, 2, 10, 1))[0](choices)
        except (redis.ConnectionError, redis.TimeoutError):
            self.errors += 1
            time.sleep(0.02)
        time.sleep(choices.uniform(0, 0.01))

    def use_a_string(self, choices):
        client, (key, other) = self.client, (f"key:{n}" for n in choices.sample(range(KEYS), 2))
        reads = [lambda: client.get(key), lambda: client.mget(key, other), lambda: client.exists(key)]
        writes = [
            lambda: client.set(key, unique()),
            lambda: client.set(key, choices.randbytes(8).hex(), xx=True),
            lambda: client.set(key, unique(), get=True),
            lambda: client.mset({key: unique(), other: unique()}),
            lambda: client.delete(key),
            lambda: client.getdel(key),
        ]
        choices.choice(reads if choices.random() < 0.7 else writes)()

    def use_a_ttl(self, choices):
        client, key, ttl = self.client, f"cache:{choices.randrange(KEYS)}", choices.choice((20, 300, 1500, 60_000))
        reads = [lambda: client.get(key), lambda: client.pttl(key), lambda: client.ttl(key)]
        writes = [
            lambda: client.set(key, unique(), px=ttl),
            lambda: client.psetex(key, ttl, unique()),
            lambda: client.set(key, unique(), pxat=int(time.time() * 1000) + ttl),
            lambda: client.set(key, unique(), keepttl=True),
            lambda: client.pexpire(key, ttl, gt=choices.random() < 0.3),
            lambda: client.getex(key, px=ttl),
            lambda: client.persist(key),
        ]
        choices.choice(reads if choices.random() < 0.6 else writes)()

    def use_a_lock(self, choices):
        lock = self.client.lock(f"lock:{choices.randrange(KEYS // 4)}", timeout=choices.choice((0.005, 0.2, 1)))
        if lock.acquire(blocking=False):
            with contextlib.suppress(redis.exceptions.LockNotOwnedError):
                choices.choice((lock.owned, lock.reacquire, lambda: lock.extend(0.2)))()
                if choices.random() < 0.9:
                    lock.release()

    def use_a_type(self, choices):
        kind = choices.choice(KINDS)
        keys = [f"{kind}:of:{n}" for n in choices.sample(range(KEYS // 4), 2)]
        batch = self.once.pipeline(transaction=choices.random() < 0.3)
        for _ in range(choices.choice((1, 1, 3))):
            send(batch, pick(kind, *keys, choices))
        batch.execute(raise_on_error=False)

    def use_the_rest(self, choices):
        client, (key, other) = self.once, (f"key:{n}" for n in choices.sample(range(KEYS), 2))
        counter, queue = f"counter:{choices.randrange(4)}", f"queue:{choices.randrange(4)}"

        def copy(pipeline):
            value = pipeline.get(key)
            pipeline.multi()
            pipeline.set(other, value or "none")

        actions = [
            lambda: client.pipeline(transaction=False).incr(counter).get(counter).incr(counter).execute(),
            lambda: client.pipeline().set(key, unique()).get(other).append(key, "+").execute(),
            lambda: client.pipeline().rpush(queue, 1).expire(queue, 5).mget(queue).lpop(queue).exists(queue).execute(),
            lambda: client.transaction(copy, key),
            lambda: client.copy(key, other, replace=True),
            lambda: self.append([key], ["-"]),
            lambda: client.get(counter),
        ]
        choices.choice(actions)()
