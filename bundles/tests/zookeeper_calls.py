"""The requests that kazoo has no method for."""

import struct
from dataclasses import dataclass

from kazoo.exceptions import EXCEPTIONS, ZookeeperError

CHILDREN, DATA, ANY = 1, 2, 3
WHO_AM_I = 107
NO_WATCHER = -121
_OPEN_ACL = struct.pack("!ii", 1, 31) + b"\0\0\0\5world\0\0\0\6anyone"


class _NoWatcherError(ZookeeperError):
    pass


# kazoo drops its connection at an error that it does not know.
EXCEPTIONS[NO_WATCHER] = _NoWatcherError


@dataclass
class _Request:
    type: int
    body: bytes

    def serialize(self):
        return self.body

    def deserialize(self, buffer, offset):
        return buffer[offset:]


def text(value):
    return struct.pack("!i", len(value)) + value.encode()


def call(client, code, body):
    reply = client.handler.async_result()
    client._call(_Request(code, body), reply)
    return reply.get()


def create_container(client, path):
    call(client, 19, text(path) + text("") + _OPEN_ACL + struct.pack("!i", 4))


def create_with_ttl(client, path, milliseconds):
    call(client, 21, text(path) + text("") + _OPEN_ACL + struct.pack("!iq", 5, milliseconds))


def get_ephemerals(client, prefix):
    call(client, 103, text(prefix))


def count_descendants(client, path):
    call(client, 104, text(path))


def multi_read(client, data_of, children_of):
    steps = [
        struct.pack("!i?i", code, False, -1) + text(path) + b"\0" for code, path in ((4, data_of), (8, children_of))
    ]
    call(client, 22, b"".join(steps) + struct.pack("!i?i", -1, True, -1))


def check_watches(client, path, kind):
    """Says whether the server has one."""
    try:
        call(client, 17, text(path) + struct.pack("!i", kind))
    except _NoWatcherError:
        return False
    return True


def remove_watches(client, path, kind):
    """Of one-shot watches. Only the calling thread may be setting any."""
    try:
        call(client, 18, text(path) + struct.pack("!i", kind))
    finally:
        (client._child_watchers if kind == CHILDREN else client._data_watchers).pop(path, None)
