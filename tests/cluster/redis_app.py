"""A client of Redis with the bundle's wrapper. It keeps a few keys busy, and does what the test lists in `todo`.

Its arguments are the node's address, the port of the server that is checked, and that of the one with the lists.
"""

import random
import signal
import socket
import sys
import threading
import uuid

import redis
import telltale_redis
from redis.backoff import NoBackoff
from redis.retry import Retry

host, port, control_port = sys.argv[1:]
client = redis.Redis(host, int(port), socket_timeout=1, retry=Retry(NoBackoff(), 0))
telltale_redis.wrap(client, server="main")
control = redis.Redis(host, int(control_port), decode_responses=True)
stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())


def perform(task):
    """`write` makes a new key, and `read:KEY` reads one. Gives what the test is told."""
    if task == "write":
        key = uuid.uuid4().hex
        client.set(key, "kept")
        return key
    return "missing" if client.get(task.removeprefix("read:")) is None else "found"


# The readiness probe only connects, and the kernel answers it.
probe = socket.create_server(("", 8080), backlog=4096)
while not stopping.wait(0.05):
    task = control.lpop("todo")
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
