"""A client of Redis with the bundle's wrapper. It keeps a few keys busy, and does what the test lists in `todo`.

Its arguments are the node's address, the port of the server that is checked, and that of the one with the lists.
"""

import random
import signal
import socket
import sys
import threading
import time
import uuid

# Before the slow imports: a pod that missed the signal would be killed with a task in hand.
stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())

import redis  # noqa: E402
import telltale_redis  # noqa: E402
from redis.backoff import NoBackoff  # noqa: E402
from redis.retry import Retry  # noqa: E402

host, port, control_port = sys.argv[1:]
client = redis.Redis(host, int(port), socket_timeout=1, retry=Retry(NoBackoff(), 0))
telltale_redis.wrap(client, server="main")
control = redis.Redis(host, int(control_port), decode_responses=True)
# Every third pod goes on until it is killed at the end of its grace period.
lingers = control.incr("pods") % 3 == 0


def perform(task):
    """`write` makes a new key, and `read:KEY` reads one. Gives what the test is told."""
    if task == "write":
        key = uuid.uuid4().hex
        client.set(key, "kept")
        return key
    return "missing" if client.get(task.removeprefix("read:")) is None else "found"


# The readiness probe only connects, and the kernel answers it.
probe = socket.create_server(("", 8080), backlog=4096)
while lingers or not stopping.is_set():
    time.sleep(0.05)
    task = None if stopping.is_set() else control.lpop("todo")
    try:
        if task:
            control.rpush("done", perform(task))
    except redis.RedisError:
        control.rpush("todo", task)
    try:
        key = f"busy-{random.randrange(20)}"
        client.set(key, uuid.uuid4().hex)
        client.get(key)
    except redis.TimeoutError:
        control.incr("time-outs")
    except redis.ConnectionError:
        pass
